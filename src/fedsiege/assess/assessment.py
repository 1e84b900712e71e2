"""The study that `fedsiege assess` writes for a user's files."""

import io
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError
from ruamel.yaml import YAML

from fedsiege.assess.party_files import from_flags, named_files
from fedsiege.data.tables.preparation import Prepared, prepare
from fedsiege.errors import UserError
from fedsiege.plan.graph import Outline, StudyOutline
from fedsiege.report import manifest
from fedsiege.settings.table_files import Tables
from fedsiege.store.store import write_atomically

ATTACKS = ("none", "random", {"name": "sign_flip", "c": 0.1}, "sleeper", "cluster_swap", "ambush")
DEFENSES = ("none", "oracle", "alone", "cc_vfed", "median_vote", "audit")
IMBALANCE = 2
"""Accuracy misleads once the commonest class has this many times the rows of the rarest."""
HEADER = "# Written by fedsiege assess. To run it again: fedsiege run study.yaml --out .\n"
_ANY_ASSESSMENT = Outline(
    suite=None,
    studies={"study": StudyOutline(kind="vertical", preset=None, departures="", rows=[])},
    keys={},
)


def _score(prepared: Prepared) -> str:
    counts = np.bincount(prepared.arrays["train/labels"])
    if counts.max() < IMBALANCE * counts.min():
        return "accuracy"
    return "auc" if len(counts) == 2 else "balanced_accuracy"


def _seeds(prepared: Prepared, parties: int) -> int:
    work = len(prepared.arrays["train/labels"]) * parties**2
    return 10 if work < 5_000 else 5 if work < 30_000 else 3


def write_study(
    arguments: Sequence[str],
    label_file: Path | None,
    reading: Mapping[str, object],
    settings: Mapping[str, object],
    seeds: int | None,
    out: Path,
) -> Path:
    """Reads the files once, so that a mistake in them shows before anything is written."""
    files = named_files(arguments)
    if len(files) < 2:
        raise UserError(
            "assess compares parties, so it needs two files or more. For one file with groups of "
            "columns, write a study file: see docs/tables.md."
        )
    if label_file and not label_file.exists():
        raise UserError(f"{label_file}: there is no such file. Check --label-file.")
    inputs = [*files.values(), *([label_file] if label_file else [])]
    manifest.refuse_inputs(inputs, [out / "study.yaml"])
    manifest.refuse_inputs_in(out, _ANY_ASSESSMENT, inputs)

    def dataset(folder: Path | None) -> dict[str, Any]:
        def entry(path: Path) -> object:
            place = os.path.relpath(path.resolve(), folder.resolve()) if folder else str(path)
            place = f"./{place}" if place.startswith("~") else place
            return {"path": place, **reading} if reading else place

        own = {"name": "tables", "files": {name: entry(path) for name, path in files.items()}}
        return {**own, **settings, **({"label_file": entry(label_file)} if label_file else {})}

    try:
        prepared = prepare(Tables.model_validate(dataset(None)))
    except ValidationError as error:
        raise from_flags(error) from None
    study = {
        "kind": "vertical",
        "dataset": dataset(out),
        "score": _score(prepared),
        "attacks": list(ATTACKS),
        "defenses": list(DEFENSES),
        "seeds": seeds or _seeds(prepared, len(files)),
    }
    yaml, text = YAML(), io.StringIO()
    yaml.default_flow_style, yaml.width = None, 10_000
    yaml.dump(study, text)
    return _write(out / "study.yaml", (HEADER + text.getvalue()).encode())


def _write(file: Path, content: bytes) -> Path:
    """An earlier study that differs may have been edited by hand, so it is kept."""
    if file.is_file() and file.read_bytes() != content:
        print(f"The earlier {file} is now {manifest.set_aside(file)}", file=sys.stderr)
    write_atomically(file, content)
    return file
