"""The one file format of the store: safetensors, with a JSON record in its header."""

import hashlib
import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, ConfigDict
from safetensors import SafetensorError, safe_open

from fedsiege.errors import UserError
from fedsiege.identity.digests import digest
from fedsiege.plan.graph import FORMAT

if TYPE_CHECKING:
    from fedsiege.data.arrays import Array


RECORD, SEAL = "fedsiege", "fedsiege.sha256"
"""The header's two entries: the record, and a checksum of its text."""


class DamagedFile(UserError):
    def __init__(self, file: Path, reason: object) -> None:
        super().__init__(file, str(reason))
        self.file, self.reason = file, str(reason)

    def __str__(self) -> str:
        return (
            f"{self.file}: damaged ({self.reason}). Delete it and run the same command to compute "
            "it again."
        )


def require_known_format(file: Path, version: int) -> None:
    if version > FORMAT:
        raise UserError(
            f"{file}: has format {version}, and this version of fedsiege reads up to {FORMAT}. "
            "Upgrade fedsiege."
        )


class Record(BaseModel):
    """What a stored node says about itself."""

    model_config = ConfigDict(ser_json_inf_nan="constants")

    format: int = FORMAT
    key: str
    task: str
    settings: dict[str, Any]
    seed: int | None
    parents: dict[str, str]
    result: dict[str, Any] = {}
    curves: dict[str, list[float]] = {}
    """One point for each finished epoch."""
    provenance: dict[str, str]
    started: float
    saved: float
    checksum: str = ""
    """Of the tensors' names and bytes."""
    layout: str = ""
    """A digest of their types and shapes. Format 1 has none."""

    @property
    def progress(self) -> int:
        return max(map(len, self.curves.values()), default=0)


def _checksum(arrays: Mapping[str, "Array"]) -> str:
    total = hashlib.sha256()
    for name in sorted(arrays):
        total.update(name.encode())
        total.update(arrays[name].ravel().data)
    return total.hexdigest()


@cache
def _name(dtype: Any) -> str:
    """NumPy works it out anew each time, at a quarter of the cost of storing a small run."""
    return str(dtype.name)


def _layout(arrays: Mapping[str, "Array"]) -> str:
    return digest({name: [_name(array.dtype), array.shape] for name, array in arrays.items()})


def _seal(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def encode(record: Record, arrays: Mapping[str, "Array"]) -> bytes:
    import numpy as np
    from safetensors.numpy import save

    packed = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    facts = {"format": FORMAT, "checksum": _checksum(packed), "layout": _layout(packed)}
    text = record.model_copy(update=facts).model_dump_json()
    return save(packed, {RECORD: text, SEAL: _seal(text)})


def read_record(file: Path) -> Record:
    """Reads the header alone."""
    try:
        with safe_open(file, "numpy") as stored:
            header = stored.metadata() or {}
        text = header[RECORD]
        if SEAL in header and header[SEAL] != _seal(text):
            raise DamagedFile(file, "its record does not match its checksum")
        fields = json.loads(text)
        require_known_format(file, fields["format"])
        record = Record.model_validate(fields)
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise DamagedFile(file, str(error).splitlines()[0]) from None
    if record.format > 1 and SEAL not in header:
        raise DamagedFile(file, "its record has lost its checksum")
    if record.key != file.stem:
        raise DamagedFile(file, "it holds another key than its name says")
    return record


def is_whole(file: Path) -> bool:
    """safetensors checks that its header accounts for every byte."""
    try:
        with safe_open(file, "numpy"):
            return True
    except SafetensorError:
        return False


def read(file: Path) -> tuple[Record, dict[str, "Array"]]:
    from safetensors.numpy import load_file

    record, arrays = read_record(file), load_file(file)
    if _checksum(arrays) != record.checksum or record.layout not in ("", _layout(arrays)):
        raise DamagedFile(file, "its checksum does not match")
    return record, arrays
