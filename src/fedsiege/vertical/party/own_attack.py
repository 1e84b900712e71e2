"""The class that a user's attack can extend."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn

from fedsiege.vertical.party.attack import AttackSetup, Truth, View


class Attack(nn.Module):
    """An honest party. An attack overrides the steps that it acts on.

    Its buffers have a leading run axis, and are checkpointed with the run.
    """

    def __init__(self, options: dict[str, Any], setup: AttackSetup) -> None:
        super().__init__()
        self.options, self.setup = options, setup

    def inputs(self, inputs: Tensor, view: View) -> Tensor:
        """What the party feeds its network, [run, row, ...]."""
        return inputs

    def embeddings(self, embeddings: Tensor, view: View) -> Tensor:
        """What the party sends, [run, row, width]. It learns through this function."""
        return embeddings

    def gradients(self, gradients: Tensor, view: View) -> Tensor:
        """What the party learns from, given the server's gradients for what it sent."""
        return gradients

    def scores(self, truth: Truth) -> Mapping[str, Tensor]:
        """Its own scores after training, each [run]. They become columns of results.csv."""
        return {}
