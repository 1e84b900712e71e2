"""Attacks, one module for each.

An attack on inputs (CC-VFed, section 3) defines `attack(inputs, view, settings)`. It gets the
honest inputs [run, row, ...] and returns what the party feeds its network instead. The range
check comes after it.

An attack on outputs (section 2.2) defines `tamper(own, others, stream, settings)`. It gets the
party's embeddings and the mean of the other parties', both [run, width, row].
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from fedsiege.streams import Stream
from fedsiege.vertical.tables import Table


@dataclass(frozen=True)
class View:
    """All that an attacker knows: no labels, weights, gradients or other parties' features."""

    table: Table
    rows: Tensor
    """The batch's row IDs in `table`, [run, row]."""
    epoch: int
    epochs: int
    training: bool
    """False at inference."""
    stream: Stream
    training_table: Table
    """At inference, `table` is this one only if the server asks about training rows."""
    requested: Tensor
    """Which of the batch's rows the server requests in training, [run, row]."""


def flipped(inputs: Tensor, view: View, c: float) -> Tensor:
    """`-c x` for standardized columns, and `1 - c x` for pixels."""
    return 1 - c * inputs if view.table.is_image else -c * inputs


def on_rows(chosen: Tensor, changed: Tensor, inputs: Tensor) -> Tensor:
    """`changed` on the rows that `chosen` [run, row] marks, and `inputs` on the others."""
    return torch.where(chosen.view(*chosen.shape, *[1] * (inputs.dim() - 2)), changed, inputs)


def on_share(share: float, changed: Tensor, inputs: Tensor, view: View) -> Tensor:
    """`changed` on each row with the probability `share`."""
    return on_rows(view.stream.uniform(inputs.shape[1]) < share, changed, inputs)
