"""The one file format of the store: safetensors, with a JSON record in its header."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, ConfigDict
from safetensors import SafetensorError, safe_open

from fedsiege.errors import UserError
from fedsiege.plan.graph import FORMAT

if TYPE_CHECKING:
    from fedsiege.data.arrays import Array


class DamagedFile(UserError):
    def __init__(self, file: Path, reason: object) -> None:
        super().__init__(
            f"{file}: damaged ({reason}). Delete it and run the same command to compute it again."
        )
        self.reason = str(reason)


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
    """Of the tensors."""

    @property
    def progress(self) -> int:
        return max(map(len, self.curves.values()), default=0)


def _checksum(arrays: Mapping[str, "Array"]) -> str:
    total = hashlib.sha256()
    for name in sorted(arrays):
        total.update(name.encode())
        total.update(arrays[name].ravel().data)
    return total.hexdigest()


def encode(record: Record, arrays: Mapping[str, "Array"]) -> bytes:
    import numpy as np
    from safetensors.numpy import save

    packed = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    sealed = record.model_copy(update={"checksum": _checksum(packed)})
    return save(packed, {"fedsiege": sealed.model_dump_json()})


def read_record(file: Path) -> Record:
    """Reads the header alone."""
    try:
        with safe_open(file, "numpy") as stored:
            fields = json.loads((stored.metadata() or {})["fedsiege"])
        if fields["format"] > FORMAT:
            raise UserError(
                f"{file}: has format {fields['format']}, and this version of fedsiege reads up to "
                f"{FORMAT}. Upgrade fedsiege."
            )
        return Record.model_validate(fields)
    except (SafetensorError, KeyError, ValueError) as error:
        raise DamagedFile(file, str(error).splitlines()[0]) from None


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
    if _checksum(arrays) != record.checksum:
        raise DamagedFile(file, "its checksum does not match")
    return record, arrays
