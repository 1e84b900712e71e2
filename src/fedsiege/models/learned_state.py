"""The file that keeps what a `late_labels` model has learned in use."""

from pathlib import Path

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from fedsiege.errors import UserError
from fedsiege.store.files import write_atomically

RUN, WEIGHTS = "fedsiege.state_of", "weights"
"""The metadata entry with the run's key, and the name of the one tensor."""


def _read(file: Path) -> tuple[str, Tensor]:
    try:
        with safe_open(file, "pt") as stored:
            return stored.metadata()[RUN], stored.get_tensor(WEIGHTS)
    except (OSError, SafetensorError, KeyError, TypeError):
        raise UserError(
            f"{file}: is missing, damaged, or no file that save_state wrote. Name another."
        ) from None


def save(file: Path, key: str, weights: Tensor) -> None:
    if file.is_file() and file.stat().st_size:
        try:
            _read(file)
        except UserError:
            raise UserError(f"{file}: exists, and is no saved state. Name another file.") from None
    content = safetensors.torch.save({WEIGHTS: weights.cpu().contiguous()}, {RUN: key})
    write_atomically(file, content, private=True)


def load(file: Path, key: str, shape: torch.Size) -> Tensor:
    run, weights = _read(file)
    if run != key:
        raise UserError(
            f"{file}: holds what the run {run!r} has learned, and this is the run {key!r}. Load "
            "the model that it was saved from."
        )
    if not (weights.shape == shape and (weights >= 0).all() and abs(weights.sum() - 1) < 1e-3):
        raise UserError(f"{file}: is damaged. Restore it from a copy, or go on without it.")
    return weights
