"""What an attack is, what it knows, and the pieces that several attacks share."""

from dataclasses import dataclass
from typing import ClassVar, Generic, TypeVar

import torch
from torch import Tensor, nn

from fedsiege.numerics.streams import Stream
from fedsiege.settings.vertical.attacks import ActiveAttack
from fedsiege.vertical.split_data import Table

S = TypeVar("S", bound=ActiveAttack)


@dataclass(frozen=True)
class View:
    """All that an attacker knows: no labels, weights or other parties' features."""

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
    overheard: Tensor | None = None
    """The mean of the other parties' embeddings, for an attack whose threat model grants it."""


class Attack(nn.Module, Generic[S]):
    """What a hostile party changes. An attack overrides the steps that it acts on.

    One object serves the runs of a stack in which one party mounts it. Its buffers have a leading
    axis of these runs, and are checkpointed with them.
    """

    overhears: ClassVar[bool] = False
    """Whether it listens in on the other parties, which the protocol itself does not allow."""

    def __init__(self, settings: S, runs: int) -> None:
        super().__init__()
        self.settings = settings
        self.runs = runs

    def inputs(self, inputs: Tensor, view: View) -> Tensor:
        """What the party feeds its network, [run, row, ...]. The range check comes after this."""
        return inputs

    def embeddings(self, embeddings: Tensor, view: View) -> Tensor:
        """What the party sends, [run, row, width]. It learns through this function."""
        return embeddings

    def gradients(self, gradients: Tensor, view: View) -> Tensor:
        """What the party learns from, given the server's gradients for what it sent."""
        return gradients

    def acts_on(self, step: str) -> bool:
        return getattr(type(self), step) is not getattr(Attack, step)


def flipped(inputs: Tensor, view: View, c: float) -> Tensor:
    """`-c x` for standardized columns, and `1 - c x` for pixels."""
    return 1 - c * inputs if view.table.is_image else -c * inputs


def on_rows(chosen: Tensor, changed: Tensor, inputs: Tensor) -> Tensor:
    """`changed` on the rows that `chosen` [run, row] marks, and `inputs` on the others."""
    return torch.where(chosen.view(*chosen.shape, *[1] * (inputs.dim() - 2)), changed, inputs)


def on_share(share: float, changed: Tensor, inputs: Tensor, view: View) -> Tensor:
    """`changed` on each row with the probability `share`."""
    return on_rows(view.stream.uniform(inputs.shape[1]) < share, changed, inputs)
