"""`fedsiege predict`: finds a stored run, and scores new files with it."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from pydantic import ValidationError

from fedsiege.data.tables import new_rows
from fedsiege.data.tables.encoding import Column
from fedsiege.data.tables.join import JOINT
from fedsiege.errors import UserError, suggest
from fedsiege.pipeline.assessment import from_flags, named_files
from fedsiege.report.formats import csv_bytes
from fedsiege.report.statistics import SCORE_NAMES
from fedsiege.store.records import Record
from fedsiege.store.store import PIPELINE_STORE, Store, write_atomically
from fedsiege.study.cell import PARTY_NAMES
from fedsiege.study.fields import counted
from fedsiege.study.tables import LABELS, TableFile, Tables

PREDICTION = "prediction"


@dataclass(frozen=True)
class ChosenRun:
    store: Store
    key: str
    title: str


def choose_run(
    folder: Path, store: Path | None, defense: str | None, seed: int | None, key: str | None
) -> ChosenRun:
    file = folder / "results.csv"
    try:
        columns = ["dataset", "attack", "attacker", "defense", "seed", "key"]
        rows = pd.read_csv(file, dtype=str, keep_default_na=False, usecols=columns)
    except (OSError, ValueError):
        raise UserError(
            f"{file}: is missing, or not the results of a vertical study. Give the folder that "
            "assess or run wrote."
        ) from None
    if (rows.dataset != "tables").any():
        raise UserError(f"{file}: its study uses {rows.dataset[0]}. predict needs one on tables.")
    rows = rows if key else rows[rows.attacker == ""]
    if rows.empty:
        raise UserError(f"{file}: every run has an attacker. Choose one with --key.")
    known = list(rows.defense.unique())
    if not (key or defense) and len(known) > 1:
        if "audit" not in known:
            raise UserError(f"{file}: say which run to take, with --defense {'|'.join(known)}.")
        defense = "audit"
    for column, wanted in (("key", key), ("defense", defense), ("seed", seed)):
        if wanted is not None:
            matches = rows[column].str.removeprefix("'") == str(wanted)
            if not matches.any():
                hint = suggest(wanted, rows[column], most=12)
                raise UserError(f'{file}: has no run with the {column} "{wanted}". {hint}')
            rows = rows[matches]
    row, own = rows.iloc[0], folder / "store"
    runs = Store(store or (own if own.is_dir() else PIPELINE_STORE))
    if row.key not in runs.finished():
        raise UserError(f"{runs.root}: lacks the run {row.key}. Name its store with --store.")
    attack = f"{row.attack} by {row.attacker}" if row.attacker else "no attack"
    return ChosenRun(runs, row.key, f"defense {row.defense}, seed {row.seed}, {attack}")


def _used(record: Record, parties: Sequence[str]) -> list[str]:
    verdicts = record.result.get("verdicts") or [{"used": True}] * len(parties)
    each = zip(parties, PARTY_NAMES, verdicts, strict=False)
    return [p for p, letter, own in each if own["used"] and letter not in record.settings["absent"]]


def _sources(
    settings: Tables, arguments: Sequence[str], reading: Mapping[str, object], used: Sequence[str]
) -> dict[str, TableFile]:
    """Each file is read as its party's was in training, unless `reading` says otherwise."""
    trained, files = settings.sources(), named_files(arguments)
    if settings.file and "file" not in files:
        files = {"file": files.pop(next(iter(files)))} | files
    strangers = [name for name in files if name not in trained]
    if len(strangers) == 1 and LABELS in trained and set(used) <= {*files, *settings.groups}:
        files[LABELS] = files.pop(strangers.pop())
    if strangers:
        raise UserError(
            f'{files[strangers[0]]}: the model has no party "{strangers[0]}". Its parties are '
            f"{', '.join(settings.parties)}. Say whose file this is: "
            f"{settings.parties[0]}={files[strangers[0]]}"
        )
    if missing := [party for party in used if party not in files and not settings.file]:
        raise UserError(f"The model needs a file from {', '.join(missing)}. Add it.")
    try:
        return {
            role: TableFile.model_validate(trained[role].model_dump() | {"path": path, **reading})
            for role, path in files.items()
        }
    except ValidationError as error:
        raise from_flags(error) from None


def _refuse_overwrite(out: Path) -> None:
    if out.exists() and not (
        out.is_file() and f",{PREDICTION},probability_".encode() in out.read_bytes()[:10_000]
    ):
        raise UserError(f"{out}: exists, and holds no predictions. Choose another --out.")


def predict(
    chosen: ChosenRun,
    arguments: Sequence[str],
    reading: Mapping[str, object],
    code: Sequence[Path],
    test_rows: bool,
    out: Path,
) -> list[str]:
    """Writes the predictions, and returns what there is to say about them."""
    from fedsiege.worker.inference import infer

    _refuse_overwrite(out)
    run = chosen.store.read(chosen.key)
    if run[0].result["diverged"]:
        raise UserError(f"The run ({chosen.title}) diverged. Choose another --seed or --defense.")
    partition = chosen.store.read(run[0].parents["data"])
    facts, settings = partition[0].result, Tables.model_validate(partition[0].settings["dataset"])
    used, classes = _used(run[0], settings.parties), facts["classes"]
    sources = _sources(settings, arguments, reading, used)
    encodings = {p: [Column(**column) for column in facts["encodings"][p]] for p in used}
    only = json.loads(partition[1]["test/ids"].tobytes()) if test_rows else None
    rows = new_rows.read(settings, sources, encodings, classes, only)
    found = infer(run, partition, [*map(rows.features.get, settings.parties)], rows.labels, code)

    ids = pd.DataFrame([id.split(JOINT) for id in rows.ids], columns=list(settings.id) or ["row"])
    guesses = pd.Series([classes[best] for best in found.probabilities.argmax(1)], name=PREDICTION)
    odds = pd.DataFrame(found.probabilities, columns=[f"probability_{c}" for c in classes])
    write_atomically(out, csv_bytes(pd.concat([ids, guesses, odds], axis=1)))

    lines = [f"Run {chosen.key}: {chosen.title}.", *rows.notices]
    lines += [
        f"This model does not use {party}." for party in settings.parties if party not in used
    ]
    lines += [
        f"Warning: what {party} sent is unlike what it sent in the audit, so it was left out."
        for party, aside in zip(settings.parties, found.set_aside, strict=True)
        if aside
    ]
    if found.scores:
        listed = ", ".join(f"{SCORE_NAMES[name]} {x:.4f}" for name, x in found.scores.items())
        caution = "" if test_rows else " Rows that the model was trained on flatter it."
        lines.append(f"Against the labels in these files: {listed}.{caution}")
    return [*lines, f"Wrote {counted(len(ids), 'prediction')} to {out}"]
