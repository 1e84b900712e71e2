"""What a defense is, and what it knows.

A defense sees embeddings, row IDs and labels, and never a party's inputs or who attacks.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, TypeVar

import torch
from torch import Tensor, nn

from fedsiege.numerics.sgd import Sgd
from fedsiege.numerics.streams import Stream
from fedsiege.vertical.server.network import Lesson, Server
from fedsiege.vertical.task import Regression, Task

LARGEST = 1e6
D = TypeVar("D", bound="Defense")


@dataclass(frozen=True)
class Setup:
    """What the server knows before training."""

    seeds: tuple[int, ...]
    """One for each run of the stack."""
    parties: int
    width: int
    """Of one party's embedding."""
    classes: int
    """The model's outputs. In regression there is one."""
    rows: int
    """Training rows."""
    images: bool
    clean_epochs: int
    task: Task = field(default_factory=lambda: Task(2))
    """For its loss."""
    label_shifts: Tensor | None = None
    """For `label_privacy`, the noise that was drawn from the user's secret, [row] or [run, row]."""

    @property
    def regression(self) -> bool:
        """Whether labels are numbers, in standard deviations from their mean, and not classes."""
        return isinstance(self.task, Regression)

    @property
    def runs(self) -> int:
        return len(self.seeds)

    def stream(self, purpose: str) -> Stream:
        """Random numbers on the CPU, for starting weights and the like."""
        return Stream(self.seeds, f"defense/setup/{purpose}")


@dataclass(frozen=True)
class Batch:
    embeddings: Tensor
    """[run, row, party, width]."""
    rows: Tensor
    """Row IDs, [run, row]."""
    labels: Tensor
    stream: Stream
    """The defense's own random stream for this epoch."""
    epoch: float
    """How many epochs have passed, with the finished part of this one."""


@dataclass(frozen=True)
class Evidence:
    """What a built-in defense found, as data. `store/outcomes.py` lists the findings."""

    finding: str
    value: float | None = None


@dataclass(frozen=True)
class Verdict:
    """What a defense has concluded about one party in one run."""

    standing: Literal["trusted", "useless", "distrusted"]
    since_epoch: float | None
    evidence: str | Evidence
    """Why. A defense of your own says that in words."""
    used: bool
    """Whether predictions depend on the party."""


class Defense(nn.Module):
    """Plain split learning. A defense overrides the parts that it changes.

    Its buffers and parameters have a leading run axis, and are checkpointed with the run.
    """

    scratch: tuple[str, ...] = ()
    """The start of the names of buffers that a finished run need not keep."""
    set_aside: Tensor | None = None
    """The parties that the last `predict` did without, because of what they sent, [run, party]."""
    _optimizer: Sgd

    def training_rows(self, rows: Tensor) -> Tensor:
        """Which of the rows [run, row] to train on. Every run must keep equally many."""
        return rows

    def train_batch(self, server: Server, batch: Batch) -> tuple[Lesson, Tensor]:
        """Update the server. The lesson's gradients go to the parties.

        The second result says which parties were flagged in this batch, [run, party].
        """
        return server.learn(batch.embeddings, batch.labels), nobody(batch.embeddings)

    def finish(self, server: Server, query: Callable[[Tensor], Batch]) -> None:
        """Act after the last epoch. `query` sends training rows through the inference path.

        It is called once for each evaluation, and a call must not depend on an earlier one.
        """

    def predict(self, server: Server, embeddings: Tensor) -> Tensor:
        """Logits [run, row, class] at inference, for all of the queried rows at once."""
        return server(embeddings)

    def verdicts(self) -> list[list[Verdict]] | None:
        """For each run and party, after `predict`. Without them, reports go by the flags."""
        return None

    def descend(self, loss: Tensor, *inputs: Tensor) -> tuple[Tensor, ...]:
        """One step on the defense's own parameters. Returns the gradients of `inputs`."""
        gradients = torch.autograd.grad(loss.sum(), [*inputs, *self._optimizer.parameters])
        self._optimizer.step(gradients[len(inputs) :])
        return gradients[: len(inputs)]


def give_optimizer(defense: Defense, optimizer: Sgd) -> None:
    """Lets it `descend`. Its parameters exist only once a subclass's constructor has run."""
    for own in defense.modules():
        if isinstance(own, Defense):
            own._optimizer = optimizer


def received(embeddings: Tensor) -> Tensor:
    """[run, party, width, row], with no value that could overflow the server's statistics."""
    return rows_last(embeddings).nan_to_num(0).clamp(-LARGEST, LARGEST)


def part_of(defense: nn.Module, kind: type[D]) -> D | None:
    """The defense of this kind, if it is this one or one that this is combined with."""
    return next((own for own in defense.modules() if isinstance(own, kind)), None)


def nobody(embeddings: Tensor) -> Tensor:
    """No flags, [run, party]."""
    return embeddings.new_zeros((len(embeddings), embeddings.shape[2]), dtype=torch.bool)


def rows_last(embeddings: Tensor) -> Tensor:
    """[run, row, party, width] as [run, party, width, row], the order that it has in memory."""
    return embeddings.permute(0, 2, 3, 1)


def rows_first(embeddings: Tensor) -> Tensor:
    return embeddings.permute(0, 3, 1, 2)
