"""What a user asks `fedsiege assess`, and the study that answers it."""

import io
import os
import shlex
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError
from ruamel.yaml import YAML

from fedsiege.errors import UserError, suggest
from fedsiege.plan.graph import Outline, StudyOutline
from fedsiege.plan.planner import require_run_count
from fedsiege.settings.files import flag_error
from fedsiege.settings.table_files import LABELS, Tables
from fedsiege.settings.vertical.study import VerticalStudy
from fedsiege.store import manifest, model_index
from fedsiege.store.files import write_atomically
from fedsiege.tables import splits
from fedsiege.tables.joined import JoinedTables, read_tables
from fedsiege.tables.preparation import Preparation

STUDY_FILE = "study.yaml"
ATTACKS = ("none", "random", {"name": "sign_flip", "c": 0.1}, "sleeper", "cluster_swap", "ambush")
DEFENSES = ("none", "oracle", "alone", "cc_vfed", "median_vote", "audit")
FOLDS = 5
IMBALANCE = 2
"""Accuracy misleads once the commonest class has this many times the rows of the rarest."""
REPEATS = ((2e6, 3), (1e7, 2), (np.inf, 1))
"""Rounds of cross-validation, up to so many rows x features x classes."""
MOST_GAPS = 6
"""Only the commonest sets of missing partners get models of their own."""
_ANY_ASSESSMENT = Outline(
    suite=None,
    studies={"study": StudyOutline(kind="vertical", preset=None, departures="", rows=[])},
    keys={},
)


@dataclass(frozen=True)
class AssessmentRequest:
    files: Mapping[str, Path]
    """By role: a party's name, or `label_file`."""
    dataset: Mapping[str, Any]
    """Settings of the tables."""
    readings: Mapping[str, Mapping[str, object]] = field(default_factory=dict)
    """Settings of each file, by its role."""
    folds: int | None = None
    seeds: int | None = None
    trust: Sequence[str] = ()
    value_only: bool = False
    min_gain: float | None = None

    def dataset_settings(self, folder: Path | None = None) -> dict[str, Any]:
        """The data set as a study in `folder` names it."""

        def entry(role: str) -> object:
            path, reading = self.files[role], self.readings.get(role)
            place = _relative(path, folder) if folder else str(path)
            place = f"./{place}" if place.startswith("~") else place
            return {"path": place, **reading} if reading else place

        files = {role: entry(role) for role in self.files if role != LABELS}
        label_file = {LABELS: entry(LABELS)} if LABELS in self.files else {}
        return {"name": "tables", "files": files, **label_file, **self.dataset}

    def tables(self) -> Tables:
        return Tables.model_validate(self.dataset_settings())

    def with_label_file(self, party: str) -> "AssessmentRequest":
        files = {LABELS if role == party else role: path for role, path in self.files.items()}
        readings = {LABELS if role == party else role: r for role, r in self.readings.items()}
        return replace(self, files=files, readings=readings)

    def with_settings(self, **more: object) -> "AssessmentRequest":
        return replace(self, dataset={**self.dataset, **more})


def _relative(path: Path, folder: Path) -> str:
    """Links in the path stay, so that the study follows them to a new version of the data."""
    parts = path.absolute().parts
    if ".." in parts:  # which leads out of a link's target, and not out of the link
        after_the_last = len(parts) - parts[::-1].index("..")
        path = Path(*parts[:after_the_last]).resolve().joinpath(*parts[after_the_last:])
    return os.path.relpath(path, folder.resolve())


def _notify(text: str) -> None:
    print(text, file=sys.stderr)


def _read(request: AssessmentRequest) -> tuple[AssessmentRequest, Preparation]:
    """Reads the files, and settles what the user left open: the file of labels and the task."""
    settings = request.tables()
    tables = read_tables(settings, settings.sources())
    for party in () if settings.label_file else settings.files:
        if tables[party].columns.keys() == settings.special_columns(party):
            request, tables[LABELS] = request.with_label_file(party), tables.pop(party)
            break
    joined = JoinedTables(request.tables(), tables)
    if "task" not in request.dataset and joined.label_column().is_a_quantity():
        _notify(f'"{settings.label}" looks like a quantity, so the task is regression.')
        request = request.with_settings(task="regression")
    return request, Preparation(joined, request.tables())


def _with_folds(request: AssessmentRequest, prepared: Preparation) -> AssessmentRequest:
    """Every fold needs the rarest class, so there are no more folds than it has entities."""
    if prepared.settings.time or request.folds == 1:
        return request
    rows, folds = prepared.rows, FOLDS
    groups = np.arange(len(rows.complete)) if rows.groups is None else rows.groups
    for code in range(len(rows.labels.classes)):
        folds = min(folds, len(np.unique(groups[rows.labels.codes == code])))
    return request.with_settings(folds=request.folds or max(2, folds))


def _score(prepared: Preparation) -> str:
    if not prepared.labels.classes:
        return "r2"
    counts = np.bincount(prepared.labels.codes)
    if counts.max() < IMBALANCE * counts.min():
        return "accuracy"
    return "auc" if len(counts) == 2 else "balanced_accuracy"


def _decision(request: AssessmentRequest, prepared: Preparation) -> dict[str, Any]:
    settings, known = request.tables(), prepared.known()
    work = len(known) * prepared.width * max(2, len(prepared.labels.classes))
    repeats = next(rounds for most, rounds in REPEATS if work <= most)
    decision: dict[str, Any] = {
        "own": [party for party in settings.parties if party == prepared.holder],
        "repeats": repeats if settings.folds else FOLDS,
    }
    parties = np.array(settings.parties)
    patterns, counts = np.unique(known[~known.all(axis=1)], axis=0, return_counts=True)
    gaps = Counter({tuple(parties[~has]): n for has, n in zip(patterns, counts, strict=True)})
    if gaps:
        decision["gaps"] = [list(map(str, gap)) for gap, _ in gaps.most_common(MOST_GAPS)]
    return decision | ({} if request.min_gain is None else {"min_gain": request.min_gain})


def _threats(request: AssessmentRequest, holder: str) -> dict[str, Any]:
    settings = request.tables()
    for name in request.trust:
        if name not in settings.parties:
            hint = suggest(name, settings.parties)
            raise UserError(f'--trust: there is no party "{name}". {hint}')
    attackers = [party for party in settings.parties if party not in request.trust]
    if request.value_only or not attackers:
        return {}
    defenses: list[object] = list(DEFENSES) if settings.parties[1:] else ["none", "audit"]
    if settings.is_regression:
        _notify("cc_vfed, bounded and label_privacy need classes, so they are left out.")
        defenses = [defense for defense in defenses if defense != "cc_vfed"]
        defenses.append({"name": "gradient_noise", "combine": "audit", "label": "noisy_audit"})
    else:
        trusted = [party for party in settings.parties if party in (holder, *request.trust)]
        defenses += [
            {"name": "bounded", "trusted": trusted, "label": "bounded"},
            {"name": "label_privacy", "combine": "audit", "label": "private_audit"},
        ]
    threats = {"attacks": [*ATTACKS, "label_inference"], "defenses": defenses}
    return threats | ({"attackers": attackers} if request.trust else {})


def _check_numbers(request: AssessmentRequest) -> None:
    """Before any file is read, so that a number past its limit is refused at once."""
    if (request.folds or 1) > 1:
        if request.dataset.get("time"):
            raise UserError(
                "--folds: a test on the latest rows has no folds. Remove it, or --time."
            )
        request = request.with_settings(folds=request.folds)
    request.tables()
    decision = {} if request.min_gain is None else {"min_gain": request.min_gain}
    given = {"dataset": request.dataset_settings(), "seeds": request.seeds or 1}
    VerticalStudy.model_validate(given | {"decision": decision})


def _study(request: AssessmentRequest, out: Path) -> dict[str, Any]:
    _check_numbers(request)
    request, prepared = _read(request)
    request = _with_folds(request, prepared)
    settings, decision = request.tables(), _decision(request, prepared)
    seeds = request.seeds or settings.folds or FOLDS
    study = {
        "kind": "vertical",
        "dataset": request.dataset_settings(out),
        "score": _score(prepared),
        "decision": decision,
        **_threats(request, prepared.holder),
        "seeds": seeds,
    }
    require_run_count(VerticalStudy.model_validate(study).run_count(), "--seeds")
    for seed in range(decision["repeats"] * settings.folds if settings.folds else 1):
        splits.split(prepared.rows, settings, seed)
    return study


def study_for(request: AssessmentRequest, out: Path) -> dict[str, Any]:
    """The settings of the study in `out`. A mistake shows here, and nothing is written."""
    if len(request.files) < 2:
        raise UserError(
            "assess needs a partner's file, and another with the label. For one file with groups "
            "of columns, write a study file: see docs/tables.md."
        )
    manifest.refuse_inputs(request.files.values(), [out / STUDY_FILE])
    manifest.refuse_inputs_in(out, _ANY_ASSESSMENT, request.files.values())
    try:
        return _study(request, out)
    except ValidationError as error:
        raise flag_error(error) from None


def run_command(study: Path, out: Path, store: Path | None, track: bool) -> str:
    """The command that runs a study as the assessment did."""
    words = ["fedsiege", "run", str(study), "--out", str(out)]
    words += ["--store", str(store)] if store else []
    return shlex.join(words if track else [*words, "--no-track"])


def write_study(study: Mapping[str, Any], out: Path, store: Path | None, track: bool) -> Path:
    """An earlier study that differs may have been edited by hand, so it is kept."""
    yaml, text = YAML(), io.StringIO()
    yaml.default_flow_style, yaml.width = None, 10_000
    yaml.representer.ignore_aliases = lambda _: True
    yaml.dump(study, text)
    store = Path(_relative(store, out)) if store else None
    command = " ".join(run_command(Path(STUDY_FILE), Path(), store, track).splitlines())
    header = "# Written by fedsiege assess. To run it again: "
    file, body = out / STUDY_FILE, text.getvalue().encode()
    earlier = file.read_bytes() if file.is_file() else b""
    if not (earlier.startswith(header.encode()) and earlier.partition(b"\n")[2] == body):
        write_atomically(out / model_index.UNFINISHED, b"")
        if earlier:
            _notify(f"The earlier {file} is now {manifest.set_aside(file)}")
    write_atomically(file, f"{header}{command}\n".encode() + body)
    return file
