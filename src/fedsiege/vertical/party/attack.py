"""What an attack is, what it knows, and the pieces that several attacks share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import ClassVar, Generic, Protocol, TypeVar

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


@dataclass(frozen=True)
class AttackSetup:
    """What an attacker knows before training."""

    runs: int
    rows: int
    """Training rows."""
    row_shape: tuple[int, ...]
    width: int
    """Of its embedding."""
    classes: int
    """In regression there are two: under and over the mean."""
    examples: Tensor
    """A few training rows of each class, [run, class, example]. To use them is to know labels."""
    stream: Stream
    """Random numbers on the CPU, for what it chooses once."""


@dataclass(frozen=True)
class Truth:
    """What the simulation knows after training. It is for scoring an attack, not for making one."""

    labels: Tensor
    """The classes of the training rows, [run, row]."""
    test_labels: Tensor
    table: Table
    """The party's training rows."""
    embed: Callable[[Tensor], Tensor]
    """Its honest embeddings of the training rows [run, row]."""
    predict: Callable[[Tensor], Tensor]
    """Logits for the test rows, [run, row, class], with the attack on in those marked [row]."""
    stream: Stream


@dataclass(frozen=True)
class Standing:
    """How an attacker stands while the model is in use."""

    position: Tensor
    """How much of the model's use has passed at each row, from 0 to 1, [run, row]."""
    trust: Tensor
    """The weight of the models that listen to it, [run, 1]."""
    doubt: Tensor
    """The weight of those that leave another party out. It is 1 if no weight ever moves."""


class Search(Protocol):
    """What a white-box attacker can do in use, with the server's weights and the true labels."""

    def most_harmful(self, candidates: int, reach: float) -> Tensor:
        """For each test row, [run, row, width]."""

    def framing(self, candidates: int) -> Tensor:
        """Those that make the models without another party right, and the joint one wrong."""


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

    def prepare(self, setup: AttackSetup) -> None:
        """Registers its buffers."""

    def inputs(self, inputs: Tensor, view: View) -> Tensor:
        """What the party feeds its network, [run, row, ...]. The range check comes after this."""
        return inputs

    def embeddings(self, embeddings: Tensor, view: View) -> Tensor:
        """What the party sends, [run, row, width]. It learns through this function."""
        return embeddings

    def gradients(self, gradients: Tensor, view: View) -> Tensor:
        """What the party learns from, given the server's gradients for what it sent."""
        return gradients

    def lies(self, standing: Standing) -> Tensor:
        """On which rows it goes on in use, [run, row]."""
        return torch.ones_like(standing.position, dtype=torch.bool)

    def forge(self, search: Search) -> tuple[Tensor, Tensor | None]:
        """A white-box attacker's messages in use: those where it `lies`, and any for the rest."""
        raise NotImplementedError

    def scores(self, truth: Truth) -> Mapping[str, Tensor]:
        """Its own, each [run]. Of several attackers, the highest counts."""
        return {}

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


def remember(memory: Tensor, rows: Tensor, values: Tensor) -> None:
    """Adds values [run, row, width] to the `rows` of a memory [run, training row, width]."""
    memory.scatter_add_(1, rows.unsqueeze(2).expand_as(values), values.nan_to_num(0, 0, 0))


def first_seen(examples: Tensor, seen: Tensor) -> Tensor:
    """Of each class's examples, the first that training asked for, [run, class]."""
    asked = seen.gather(1, examples.flatten(1)).view(examples.shape)
    return examples.gather(2, asked.int().argmax(dim=2, keepdim=True))[:, :, 0]
