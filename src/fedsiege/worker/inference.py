"""Runs a stored vertical model on new features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from fedsiege.data.arrays import Array
from fedsiege.errors import UserError
from fedsiege.numerics import make_repeatable
from fedsiege.plan.keys import digest, syntax
from fedsiege.store.records import Record
from fedsiege.study.cell import VerticalCell
from fedsiege.vertical.scores import scores
from fedsiege.vertical.tables import SplitData
from fedsiege.vertical.trainer import Run, Trainer


@dataclass(frozen=True)
class Inference:
    probabilities: Array
    """[row, class]."""
    scores: dict[str, float]
    """Empty without labels of at least two classes."""
    set_aside: list[bool]
    """The parties that the defense did without, because of what they sent now."""


def _cell(record: Record, code: Sequence[Path]) -> VerticalCell:
    """A store holds only the digest of a user's code, so the user names the file again."""
    try:
        files = {digest(syntax(file.read_bytes())): file for file in code}
    except (OSError, SyntaxError, ValueError) as error:
        raise UserError(f"--code: {error}. Give the Python file that the study named.") from None
    own = {}
    for role in ("network", "defense"):
        if (settings := record.settings[role])["name"] == "custom":
            if settings["code"] not in files:
                raise UserError(
                    f"This run has a custom {role}. Give its file, as it was in training, with "
                    "--code."
                )
            own[role] = settings | {"file": files[settings["code"]]}
    cell = VerticalCell.model_validate(record.settings | own)
    return cell.clean().model_copy(update={"absent": cell.absent})


def infer(
    run: tuple[Record, Mapping[str, Array]],
    partition: tuple[Record, Mapping[str, Array]],
    features: Sequence[Array | None],
    labels: Array | None,
    code: Sequence[Path],
) -> Inference:
    """`features` is None for a party that the model does not use."""
    make_repeatable()
    cell, facts, arrays = _cell(run[0], code), partition[0].result, dict(partition[1])
    rows = next(len(own) for own in features if own is not None)
    arrays["test/labels"] = np.zeros(rows, np.int64)  # they only say how many rows there are
    for party, own in enumerate(features):
        nothing = np.zeros((rows, arrays[f"train/party{party}"].shape[1]), np.float32)
        arrays[f"test/party{party}"] = nothing if own is None else own
    data = SplitData.on_device(
        {name: torch.tensor(array) for name, array in arrays.items()},
        len(facts["classes"]),
        facts["input_range"],
        torch.device("cpu"),
        cell.training.precision,
    )
    trainer = Trainer([Run(cell, run[0].seed or 0)], data)
    trainer.load([{name: torch.tensor(array) for name, array in run[1].items()}])
    logits, set_aside = trainer.logits(attacked=False), trainer.model.defense.set_aside
    scorable = labels is not None and len(set(labels)) > 1
    measured = scores(logits, torch.tensor(labels)) if scorable else {}
    return Inference(
        logits[0].double().softmax(dim=1).numpy(),
        {name: value.item() for name, value in measured.items()},
        [False] * cell.parties if set_aside is None else set_aside[0].tolist(),
    )
