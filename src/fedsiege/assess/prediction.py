"""`fedsiege predict`: finds a stored run, and scores new files with it."""

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from fedsiege.analysis.statistics import SCORE_NAMES
from fedsiege.assess import party_files
from fedsiege.data.tables import new_rows
from fedsiege.data.tables.encoding import Column
from fedsiege.data.tables.join import JOINT
from fedsiege.errors import UserError, suggest
from fedsiege.report import manifest
from fedsiege.report.formats import csv_bytes
from fedsiege.settings.fields import counted
from fedsiege.settings.table_files import Tables
from fedsiege.settings.vertical.cell import PARTY_NAMES
from fedsiege.store.records import Record
from fedsiege.store.store import PIPELINE_STORE, Store, write_atomically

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


def _write(out: Path, content: bytes, store: Store) -> list[str]:
    """Earlier predictions are replaced only as they were written, which the store remembers."""
    written, lines = store.root / "predictions", []
    earlier = out.read_bytes() if out.is_file() else content
    if earlier != content and not (written / manifest.content_id(earlier)).exists():
        lines = [f"{out} is not as fedsiege wrote it, so it is now {manifest.set_aside(out)}"]
    write_atomically(out, content)
    with suppress(OSError):  # a store may be someone else's
        written.mkdir(exist_ok=True)
        (written / manifest.content_id(content)).touch()
    return lines


def _refuse_overwrite(out: Path, inputs: Iterable[Path]) -> None:
    manifest.refuse_inputs(inputs, [out])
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

    files, store = party_files.named_files(arguments), chosen.store
    _refuse_overwrite(out, files.values())
    run = store.record(chosen.key)
    if run.result["diverged"]:
        raise UserError(f"The run ({chosen.title}) diverged. Choose another --seed or --defense.")
    partition, arrays = store.read(run.parents["data"])
    facts, settings = partition.result, Tables.model_validate(partition.settings["dataset"])
    used, classes = _used(run, settings.parties), facts["classes"]
    sources = party_files.as_in_training(
        party_files.roles(files, settings, used), settings, reading
    )
    encodings = {p: [Column(**column) for column in facts["encodings"][p]] for p in used}
    only = json.loads(arrays["test/ids"].tobytes()) if test_rows else None
    rows = new_rows.read(settings, sources, encodings, classes, only)
    features = [rows.features.get(party) for party in settings.parties]
    found = infer(store, chosen.key, features, rows.labels, code)

    ids = pd.DataFrame([id.split(JOINT) for id in rows.ids], columns=list(settings.id) or ["row"])
    guesses = pd.Series([classes[best] for best in found.probabilities.argmax(1)], name=PREDICTION)
    odds = pd.DataFrame(found.probabilities, columns=[f"probability_{c}" for c in classes])
    moved = _write(out, csv_bytes(pd.concat([ids, guesses, odds], axis=1)), store)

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
    return [*lines, *moved, f"Wrote {counted(len(ids), 'prediction')} to {out}"]
