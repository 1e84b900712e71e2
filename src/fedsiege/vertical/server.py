"""The server: it joins the embeddings, holds the labels and sends gradients back."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from fedsiege.sgd import Sgd
from fedsiege.vertical.networks.layers import BatchNorm


@dataclass(frozen=True)
class Lesson:
    """What one batch taught the server."""

    logits: Tensor
    """[run, row, class]."""
    loss: Tensor
    """[run]."""
    gradients: Tensor
    """The loss's gradient for the embeddings, [run, row, party, width]."""


def predicted(logits: Tensor) -> Tensor:
    """The class with the highest score, [run, row]. `max` is far quicker here than `argmax`."""
    return logits.mT.max(dim=1).indices


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """Each run's mean loss over its rows, [run]."""
    return -functional.log_softmax(logits.mT, dim=1).gather(1, labels.unsqueeze(1)).mean((1, 2))


class Server:
    def __init__(self, network: nn.Module, optimizer: Sgd, log_softmax: bool) -> None:
        self.network = network
        self.optimizer = optimizer
        self.log_softmax = log_softmax
        """Whether the paper's network ends in a log-softmax. `network` stops before it."""
        self._norms = [layer for layer in network.modules() if isinstance(layer, BatchNorm)]

    def __call__(self, embeddings: Tensor) -> Tensor:
        """Logits [run, row, class] from embeddings [run, row, party, width]."""
        logits: Tensor = self.network(embeddings)
        return logits

    def learn(self, embeddings: Tensor, labels: Tensor, update: bool = True) -> Lesson:
        """A forward and a backward pass, and unless `update` is off, a step of the optimizer."""
        embeddings = embeddings.detach().requires_grad_()
        logits = self(embeddings)
        loss = cross_entropy(logits, labels)
        weights = self.optimizer.parameters if update else []
        gradients = torch.autograd.grad(loss.sum(), [embeddings, *weights])
        if update:
            self.optimizer.step(gradients[1:])
        return Lesson(logits.detach(), loss.detach(), gradients[0])

    @contextmanager
    def mode(self, mode: Literal["train", "eval"], statistics: bool = False) -> Iterator[None]:
        """Normalize by the batch (train) or by the running statistics (eval), for a while.

        The running statistics stay as they are, unless `statistics` asks to update them.
        """
        before = [(norm.training, norm.updates_statistics) for norm in self._norms]
        for norm in self._norms:
            norm.training, norm.updates_statistics = mode == "train", statistics
        try:
            yield
        finally:
            for norm, state in zip(self._norms, before, strict=True):
                norm.training, norm.updates_statistics = state
