"""Defenses at the server, one module for each. Each module defines `build(settings, setup)`.

A defense sees embeddings, row IDs and labels, and never a party's inputs or who attacks.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from fedsiege.streams import Stream
from fedsiege.vertical.server import Lesson, Server


@dataclass(frozen=True)
class Setup:
    """What the server knows before training."""

    seeds: tuple[int, ...]
    parties: int
    images: bool


@dataclass(frozen=True)
class Batch:
    embeddings: Tensor
    """[run, row, party, width]."""
    rows: Tensor
    """Row IDs, [run, row]."""
    labels: Tensor
    stream: Stream
    """The defense's own random stream for this epoch."""


class Defense(nn.Module):
    """Plain split learning. A defense overrides the parts that it changes.

    Its buffers and parameters have a leading run axis, and are checkpointed with the run.
    """

    def training_rows(self, rows: Tensor) -> Tensor:
        """Which of the rows [run, row] to train on. Every run must keep equally many."""
        return rows

    def train_batch(self, server: Server, batch: Batch) -> tuple[Lesson, Tensor]:
        """Update the server. The lesson's gradients go to the parties.

        The second result says which parties were flagged in this batch, [run, party].
        """
        runs, _, parties, _ = batch.embeddings.shape
        nobody = batch.embeddings.new_zeros((runs, parties), dtype=torch.bool)
        return server.learn(batch.embeddings, batch.labels), nobody

    def finish(self, server: Server, query: Callable[[Tensor], Batch]) -> None:
        """Act after the last epoch. `query` sends training rows through the inference path."""

    def predict(self, server: Server, embeddings: Tensor) -> Tensor:
        """Logits [run, row, class] at inference."""
        return server(embeddings)
