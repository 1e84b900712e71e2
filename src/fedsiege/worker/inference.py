"""Runs a stored vertical model on new features."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from fedsiege.data.arrays import Array
from fedsiege.errors import UserError
from fedsiege.identity.digests import plugin_digest
from fedsiege.numerics.repeatability import make_repeatable
from fedsiege.settings.vertical.cell import VerticalCell
from fedsiege.store.records import Record
from fedsiege.store.store import Store
from fedsiege.vertical.model import Run, Snapshot
from fedsiege.vertical.split_data import SplitData
from fedsiege.vertical.trainer import Trainer
from fedsiege.worker.isolation import blaming
from fedsiege.worker.stored_tensors import as_tensors, loading


@dataclass(frozen=True)
class Inference:
    probabilities: Array
    """[row, class]."""
    scores: dict[str, float]
    """Empty without labels of at least two classes."""
    set_aside: list[bool]
    """The parties that the defense did without, because of what they sent now."""


def stored_cell(record: Record, code: Sequence[Path]) -> VerticalCell:
    """A store holds only the digest of a user's code, so the user names the file again."""
    try:
        files = {plugin_digest(file.read_bytes()): file for file in code}
    except (OSError, SyntaxError, ValueError) as error:
        raise UserError(f"--code: {error}. Give the Python file that the study named.") from None
    own = {}
    for role in ("network", "defense"):
        if (settings := record.settings[role])["name"] == "custom":
            if settings["code"] not in files:
                raise UserError(
                    f"This run has a custom {role}. Give its file, as it was in training, with "
                    "--code, or with code=[FILE] in Python."
                )
            own[role] = settings | {"file": files[settings["code"]]}
    cell = VerticalCell.model_validate(record.settings | own)
    return cell.clean().model_copy(update={"absent": cell.absent})


def infer(
    store: Store,
    key: str,
    features: Sequence[Array | None],
    labels: Array | None,
    code: Sequence[Path],
) -> Inference:
    """`features` is None for a party that the model does not use."""
    make_repeatable()
    record, weights = store.read(key)
    partition, arrays = store.read(record.parents["data"])
    cell, facts = stored_cell(record, code), partition.result
    rows = next(len(own) for own in features if own is not None)
    arrays["test/labels"] = np.zeros(rows, np.int64)  # they only say how many rows there are
    for party, own in enumerate(features):
        nothing = np.zeros((rows, arrays[f"train/party{party}"].shape[1]), np.float32)
        arrays[f"test/party{party}"] = nothing if own is None else own
    data = SplitData.on_device(
        as_tensors(arrays),
        len(facts["classes"]),
        facts["input_range"],
        torch.device("cpu"),
        cell.training.precision,
    )
    with blaming([str(plugin.file) for plugin in cell.plugins().values()]):
        trainer = Trainer([Run(cell, record.seed or 0)], data)
        with loading(store.file(key)):
            trainer.load([as_tensors(weights)], Snapshot.RESULT)
        logits = trainer.logits(attacked=False)
    set_aside = trainer.model.coordinator.defense.set_aside
    scorable = labels is not None and len(set(labels)) > 1
    measured = data.task.scores(logits, torch.tensor(labels)) if scorable else {}
    return Inference(
        logits[0].double().softmax(dim=1).numpy(),
        {name: value.item() for name, value in measured.items()},
        [False] * cell.parties if set_aside is None else set_aside[0].tolist(),
    )
