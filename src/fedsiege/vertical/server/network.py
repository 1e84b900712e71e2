"""The server's own network, as a defense gets to use it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from fedsiege.numerics.sgd import Sgd
from fedsiege.vertical.networks.layers import BatchNorm
from fedsiege.vertical.task import cross_entropy


@dataclass(frozen=True)
class Lesson:
    """What one batch taught the server."""

    logits: Tensor
    """[run, row, class]."""
    loss: Tensor
    """[run]."""
    gradients: Tensor
    """The loss's gradient for the embeddings, [run, row, party, width]."""


class Server:
    def __init__(
        self,
        network: nn.Module,
        optimizer: Sgd,
        log_softmax: bool,
        loss: Callable[[Tensor, Tensor], Tensor] = cross_entropy,
    ) -> None:
        self._loss = loss
        self.network = network
        self.optimizer = optimizer
        self.log_softmax = log_softmax
        """Whether the paper's network ends in a log-softmax. `network` stops before it."""
        self._norms = [layer for layer in network.modules() if isinstance(layer, BatchNorm)]
        self._plain_norms = [
            layer
            for layer in network.modules()
            if isinstance(layer, nn.modules.batchnorm._BatchNorm)
        ]
        """Those of a user's network."""

    def __call__(self, embeddings: Tensor) -> Tensor:
        """Logits [run, row, class] from embeddings [run, row, party, width]."""
        logits: Tensor = self.network(embeddings)
        return logits

    def learn(self, embeddings: Tensor, labels: Tensor, update: bool = True) -> Lesson:
        """A forward and a backward pass, and unless `update` is off, a step of the optimizer."""
        embeddings = embeddings.detach().requires_grad_()
        logits = self(embeddings)
        loss = self._loss(logits, labels)
        weights = self.optimizer.parameters if update else []
        gradients = torch.autograd.grad(loss.sum(), [embeddings, *weights], materialize_grads=True)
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
        plain = [(norm.training, norm.momentum) for norm in self._plain_norms]
        for own in self._plain_norms:
            own.training, own.momentum = mode == "train", own.momentum if statistics else 0.0
        try:
            yield
        finally:
            for own, earlier in zip(self._plain_norms, plain, strict=True):
                own.training, own.momentum = earlier
            for norm, state in zip(self._norms, before, strict=True):
                norm.training, norm.updates_statistics = state
