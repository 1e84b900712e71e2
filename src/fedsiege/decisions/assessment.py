"""The study that `fedsiege assess` writes for a user's files."""

import io
import os
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError
from ruamel.yaml import YAML

from fedsiege.data.tables import labels, splits
from fedsiege.data.tables.matching import Matched, read_sheets
from fedsiege.data.tables.preparation import Preparation
from fedsiege.decisions.party_files import from_flags
from fedsiege.errors import UserError, suggest
from fedsiege.plan.graph import Outline, StudyOutline
from fedsiege.report import manifest
from fedsiege.settings.table_files import LABELS, Tables, folded
from fedsiege.settings.vertical.study import VerticalStudy
from fedsiege.store.store import write_atomically

ATTACKS = ("none", "random", {"name": "sign_flip", "c": 0.1}, "sleeper", "cluster_swap", "ambush")
DEFENSES = ("none", "oracle", "alone", "cc_vfed", "median_vote", "audit")
FOLDS = 5
IMBALANCE = 2
"""Accuracy misleads once the commonest class has this many times the rows of the rarest."""
REPEATS = ((2e6, 3), (1e7, 2), (np.inf, 1))
"""Rounds of cross-validation, up to so many rows x features x classes."""
MOST_GAPS = 6
"""Only the commonest sets of missing partners get models of their own."""
HEADER = "# Written by fedsiege assess. To run it again: fedsiege run study.yaml --out .\n"
_ANY_ASSESSMENT = Outline(
    suite=None,
    studies={"study": StudyOutline(kind="vertical", preset=None, departures="", rows=[])},
    keys={},
)


@dataclass(frozen=True)
class Question:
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

    def settings(self, folder: Path | None = None) -> dict[str, Any]:
        """The data set, with paths from `folder`."""

        def entry(role: str) -> object:
            path, reading = self.files[role], self.readings.get(role)
            place = os.path.relpath(path.resolve(), folder.resolve()) if folder else str(path)
            place = f"./{place}" if place.startswith("~") else place
            return {"path": place, **reading} if reading else place

        own: dict[str, Any] = {
            "name": "tables",
            "files": {r: entry(r) for r in self.files if r != LABELS},
        }
        own |= {LABELS: entry(LABELS)} if LABELS in self.files else {}
        return own | {**self.dataset, "unmatched": "keep", "features": "robust"}

    def with_label_file(self, role: str) -> "Question":
        files = {LABELS if own == role else own: path for own, path in self.files.items()}
        readings = {LABELS if own == role else own: r for own, r in self.readings.items()}
        return replace(self, files=files, readings=readings)

    def with_settings(self, **more: object) -> "Question":
        return replace(self, dataset={**self.dataset, **more})


def _notify(text: str) -> None:
    print(text, file=sys.stderr)


def _read(question: Question) -> tuple[Question, Preparation]:
    """Settles what the user left open: the file of labels, the task and the folds."""
    settings = Tables.model_validate(question.settings())
    sheets = read_sheets(settings, settings.sources())
    for role, file in settings.files.items() if not settings.label_file else ():
        roles = (*(file.id or settings.id), settings.label, settings.time, settings.group_by)
        if sheets[role].names.keys() == {folded(name) for name in roles if name}:
            return _read(question.with_label_file(role))
    matched = Matched(settings, sheets)
    quantity = labels.only_a_quantity(sheets[matched.holder], matched.label_text)
    if quantity and "task" not in question.dataset:
        _notify(f'"{settings.label}" looks like a quantity, so the task is regression.')
        question = question.with_settings(task="regression")
    if not settings.time and question.folds != 1:
        matched.settings = Tables.model_validate(question.settings())
        target = matched.rows().labels
        rarest = int(np.bincount(target.codes).min()) if target.classes else FOLDS
        question = question.with_settings(folds=question.folds or min(FOLDS, rarest))
    elif (question.folds or 1) > 1:
        raise UserError("--folds: a test on the latest rows has no folds. Remove it, or --time.")
    matched.settings = Tables.model_validate(question.settings())
    return question, Preparation(matched)


def _score(prepared: Preparation) -> str:
    target = prepared.rows.labels
    if not target.classes:
        return "r2"
    counts = np.bincount(target.codes)
    if counts.max() < IMBALANCE * counts.min():
        return "accuracy"
    return "auc" if len(counts) == 2 else "balanced_accuracy"


def _decision(question: Question, prepared: Preparation) -> dict[str, Any]:
    parties, known = prepared.settings.parties, prepared.known()
    work = len(known) * prepared.width * max(2, len(prepared.rows.labels.classes))
    repeats = next(rounds for most, rounds in REPEATS if work <= most)
    decision: dict[str, Any] = {
        "own": [party for party in parties if party == prepared.holder],
        "repeats": repeats if prepared.settings.folds else FOLDS,
    }
    patterns, counts = np.unique(known[~known.all(axis=1)], axis=0, return_counts=True)
    gaps = Counter(
        {tuple(np.array(parties)[~own]): n for own, n in zip(patterns, counts, strict=True)}
    )
    if gaps:
        decision["gaps"] = [list(map(str, gap)) for gap, _ in gaps.most_common(MOST_GAPS)]
    return decision | ({} if question.min_gain is None else {"min_gain": question.min_gain})


def _threats(question: Question, settings: Tables, holder: str) -> dict[str, Any]:
    for name in (name for name in question.trust if name not in settings.parties):
        raise UserError(f'--trust: there is no party "{name}". {suggest(name, settings.parties)}')
    attackers = [party for party in settings.parties if party not in question.trust]
    if question.value_only or not attackers:
        return {}
    defenses: list[object] = list(DEFENSES) if settings.parties[1:] else ["none", "audit"]
    if settings.is_regression:
        _notify("cc_vfed, bounded and label_privacy need classes, so they are left out.")
        defenses = [own for own in defenses if own != "cc_vfed"]
        defenses.append({"name": "gradient_noise", "combine": "audit", "label": "noisy_audit"})
    else:
        trusted = [party for party in settings.parties if party in (holder, *question.trust)]
        defenses += [
            {"name": "bounded", "trusted": trusted, "label": "bounded"},
            {"name": "label_privacy", "combine": "audit", "label": "private_audit"},
        ]
    threats = {"attacks": [*ATTACKS, "label_inference"], "defenses": defenses}
    return threats | ({"attackers": attackers} if question.trust else {})


def _study(question: Question, out: Path) -> dict[str, Any]:
    question, prepared = _read(question)
    settings, decision = prepared.settings, _decision(question, prepared)
    seeds = question.seeds or settings.folds or FOLDS
    for seed in range(max(seeds, decision["repeats"] * settings.folds) if settings.folds else 1):
        splits.split(prepared.rows, settings, seed)
    study = {
        "kind": "vertical",
        "dataset": question.settings(out),
        "score": _score(prepared),
        "decision": decision,
        **_threats(question, settings, prepared.holder),
        "seeds": seeds,
    }
    VerticalStudy.model_validate(study)
    return study


def write_study(question: Question, out: Path) -> Path:
    """Reads the files once, so that a mistake in them shows before anything is written."""
    if len(question.files) < 2:
        raise UserError(
            "assess needs a partner's file, and another with the label. For one file with groups "
            "of columns, write a study file: see docs/tables.md."
        )
    manifest.refuse_inputs(question.files.values(), [out / "study.yaml"])
    manifest.refuse_inputs_in(out, _ANY_ASSESSMENT, question.files.values())
    try:
        study = _study(question, out)
    except ValidationError as error:
        raise from_flags(error) from None
    yaml, text = YAML(), io.StringIO()
    yaml.default_flow_style, yaml.width = None, 10_000
    yaml.representer.ignore_aliases = lambda _: True
    yaml.dump(study, text)
    return _write(out / "study.yaml", (HEADER + text.getvalue()).encode())


def _write(file: Path, content: bytes) -> Path:
    """An earlier study that differs may have been edited by hand, so it is kept."""
    if file.is_file() and file.read_bytes() != content:
        _notify(f"The earlier {file} is now {manifest.set_aside(file)}")
    write_atomically(file, content)
    return file
