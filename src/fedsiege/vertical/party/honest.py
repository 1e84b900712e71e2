"""A party that follows the protocol."""

from collections.abc import Callable
from contextlib import ExitStack

import torch
from torch import Tensor, nn

from fedsiege.settings.vertical.cell import Training
from fedsiege.vertical.protocol import Moment, Phase
from fedsiege.vertical.schedule import learning_rate, optimizer
from fedsiege.vertical.split_data import Table


class Encoder(nn.Module):
    """Turns inputs [run, row, ...] into embeddings [run, row, width]."""

    def __init__(self, network: nn.Module, mixed_precision: bool) -> None:
        super().__init__()
        self.network = network
        self.mixed_precision = mixed_precision

    def forward(self, inputs: Tensor) -> Tensor:
        with ExitStack() as precision:
            if self.mixed_precision:
                cast = torch.autocast(inputs.device.type, torch.bfloat16, cache_enabled=False)
                precision.enter_context(cast)
            embeddings: Tensor = self.network(inputs)
        return embeddings.to(inputs.dtype)


class HonestParty:
    def __init__(
        self, network: nn.Module, training_table: Table, test_table: Table, training: Training
    ) -> None:
        self.network = network
        self.training_table, self.test_table = training_table, test_table
        self.encoder = Encoder(network, mixed_precision=training.precision == "bfloat16")
        self.optimizer = optimizer(training, network)
        self.replays: dict[int, Callable[[Tensor], Tensor]] = {}
        """Recorded training passes, by their number of rows. A GPU's worker fills this."""
        self._training = training
        self._moment: Moment | None = None
        self._sent: Tensor | None = None

    def table(self, moment: Moment) -> Table:
        return self.test_table if moment.phase is Phase.USE else self.training_table

    def embed(self, rows: Tensor, moment: Moment) -> Tensor:
        return self.encode(self.table(moment)[rows], moment)

    def encode(self, inputs: Tensor, moment: Moment) -> Tensor:
        """The second half of `embed`, for a party that has changed its inputs."""
        if moment is not self._moment:
            self._moment = moment
            self.encoder.train(moment.training)
            self.optimizer.rate = learning_rate(self._training, moment.epoch)
        if not moment.training:
            with torch.no_grad():
                embeddings: Tensor = self.encoder(inputs)
            return embeddings
        self._sent = sent = self.replays.get(inputs.shape[1], self.encoder)(inputs)
        return sent.detach()

    def learn(self, gradients: Tensor) -> None:
        sent, self._sent = self._sent, None
        assert sent is not None, "gradients answer embeddings"
        if weights := self.optimizer.parameters:
            self.optimizer.step(
                torch.autograd.grad(sent, weights, gradients, materialize_grads=True)
            )
