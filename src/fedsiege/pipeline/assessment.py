"""The study that `fedsiege assess` writes for a user's files."""

import io
import os
import sys
from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError
from ruamel.yaml import YAML

from fedsiege.data.tables import Prepared, prepare
from fedsiege.errors import UserError
from fedsiege.store.store import write_atomically
from fedsiege.study.tables import Tables

ATTACKS = ("none", "random", {"name": "sign_flip", "c": 0.1}, "sleeper", "cluster_swap", "ambush")
DEFENSES = ("none", "oracle", "alone", "cc_vfed", "median_vote", "audit")
IMBALANCE = 2
"""Accuracy misleads once the commonest class has this many times the rows of the rarest."""
HEADER = "# Written by fedsiege assess. To run it again: fedsiege run study.yaml --out .\n"
_FLAGS = {"files": "FILES", "id": "--id", "label": "--label", "label_file": "--label-file"}


def named_files(arguments: Sequence[str]) -> dict[str, Path]:
    """Each party's file, from `FILE` or `NAME=FILE`."""
    files: dict[str, Path] = {}
    for argument in arguments:
        name, _, rest = argument[1:].partition("=")
        name = argument[:1] + name
        if Path(argument).exists() or not rest:
            name, rest = Path(argument).stem, argument
        path = Path(rest).expanduser()
        if not path.exists():
            raise UserError(f"{path}: there is no such file. Check its name and folder.")
        if name in files:
            raise UserError(
                f'{files[name]} and {path} would both be the party "{name}". '
                f"Give each a name: first={files[name]} second={path}"
            )
        files[name] = path
    return files


def from_flags(error: ValidationError) -> UserError:
    """Words a mistake in settings that came from the command line."""
    found = error.errors()[0]
    keys = [*found["loc"], *found.get("ctx", {}).get("place", ())]
    own = [str(key) for key in keys if key in ("encoding", "decimal", "separator", "header_row")]
    key = own[-1] if own else str(keys[0]) if keys else "files"
    text = found["msg"].replace("write align: position", "use --by-position")
    return UserError(f"{_FLAGS.get(key, '--' + key.replace('_', '-'))}: {text}")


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
        spares = (file.with_name(f"{file.name}.old{number}") for number in count(1))
        spare = file.rename(next(spare for spare in spares if not spare.exists()))
        print(f"The earlier {file} is now {spare}", file=sys.stderr)
    write_atomically(file, content)
    return file
