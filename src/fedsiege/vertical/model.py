"""The parties, the server and the defense of a stack of runs, and one step of split learning."""

from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from types import ModuleType

import torch
from torch import Tensor, nn

from fedsiege.sgd import Sgd
from fedsiege.streams import Stream
from fedsiege.study.vertical import PARTY_NAMES, VerticalCell
from fedsiege.vertical.defenses import Batch, Defense, Setup
from fedsiege.vertical.party import Party
from fedsiege.vertical.server import Lesson, Server
from fedsiege.vertical.tables import SplitData

VELOCITY = "velocity."
"""The prefix of the optimizers' state, which only an unfinished run needs."""


def network_module(cell: VerticalCell) -> ModuleType:
    return import_module(f"fedsiege.vertical.networks.{cell.network.name}")


class SplitModel:
    def __init__(self, cell: VerticalCell, seeds: Sequence[int], data: SplitData) -> None:
        network, training, tables = network_module(cell), cell.training, data.train.tables
        # Starting weights are drawn on the CPU, so that they are the same on every device.
        self.parties = [
            Party(
                network.party(cell.network, table.row_shape, Stream(seeds, f"weights/{name}")),
                mixed_precision=training.precision == "bfloat16",
            )
            for name, table in zip(PARTY_NAMES, tables, strict=False)
        ]
        joined = cell.parties * cell.network.embedding
        top = network.server(joined, data.classes, cell.activation, Stream(seeds, "weights/server"))
        self.defense: Defense = import_module(
            f"fedsiege.vertical.defenses.{cell.defense.name}"
        ).build(cell.defense, Setup(tuple(seeds), cell.parties, tables[0].is_image))

        bottoms = {name: p.network for name, p in zip(PARTY_NAMES, self.parties, strict=False)}
        self._modules = nn.ModuleDict(
            {"party": nn.ModuleDict(bottoms), "server": top, "defense": self.defense}
        ).to(data.device, data.dtype)

        def optimizer(part: str) -> Sgd:
            weights = dict(self._modules[part].named_parameters(prefix=part))
            return Sgd(weights, training.momentum, training.weight_decay)

        self._party_optimizer = optimizer("party")
        self.server = Server(top, optimizer("server"), network.LOG_SOFTMAX)
        self.replays: dict[tuple[int, int], Callable[[Tensor], Tensor]] = {}
        """Recorded training passes, by party and number of rows. A GPU's worker fills this."""

    def begin_training(self, rate: float) -> None:
        self._modules.train()
        self._party_optimizer.rate = self.server.optimizer.rate = rate

    def begin_inference(self) -> None:
        self._modules.eval()

    def embed(self, inputs: Sequence[Tensor]) -> Tensor:
        """The parties' embeddings, [run, row, party, width]. Rows are adjacent in memory."""
        replays = self.replays if self._modules.training else {}
        each = [
            replays.get((index, x.shape[1]), party)(x).mT
            for index, (party, x) in enumerate(zip(self.parties, inputs, strict=True))
        ]
        return torch.stack(each, dim=1).permute(0, 3, 1, 2)

    def step(
        self, inputs: Sequence[Tensor], rows: Tensor, labels: Tensor, stream: Stream
    ) -> tuple[Lesson, Tensor]:
        """One round of split learning (CC-VFed, section 2.1), with no wait for the device."""
        embeddings = self.embed(inputs)
        batch = Batch(embeddings.detach(), rows, labels, stream)
        lesson, flagged = self.defense.train_batch(self.server, batch)
        weights = self._party_optimizer.parameters
        self._party_optimizer.step(torch.autograd.grad(embeddings, weights, lesson.gradients))
        return lesson, flagged

    def state(self) -> dict[str, Tensor]:
        """The live tensors that training changes, each with its run axis."""
        velocities = self._party_optimizer.velocities | self.server.optimizer.velocities
        return self._modules.state_dict() | {VELOCITY + n: v for n, v in velocities.items()}

    def load(self, runs: Sequence[Mapping[str, Tensor]]) -> None:
        """Take each run's state. A defense that was absent from pretraining starts afresh."""
        for name, tensor in self.state().items():
            if name in runs[0] or not name.startswith("defense."):
                tensor.copy_(torch.stack([run[name] for run in runs]))
