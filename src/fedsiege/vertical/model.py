"""The parties, the server and the defense of a stack of runs, and one step of split learning."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from types import ModuleType

import torch
from torch import Tensor, nn

from fedsiege.custom import implementation
from fedsiege.errors import UserError
from fedsiege.sgd import Sgd
from fedsiege.streams import Stream
from fedsiege.study.cell import PARTY_NAMES, VerticalCell
from fedsiege.vertical.defenses import Batch, Defense, Setup
from fedsiege.vertical.link import Link
from fedsiege.vertical.party import Party
from fedsiege.vertical.server import Lesson, Server
from fedsiege.vertical.tables import SplitData

VELOCITY = "velocity."
"""The prefix of the optimizers' state, which only an unfinished run needs."""


def network_module(cell: VerticalCell) -> ModuleType:
    return import_module(f"fedsiege.vertical.networks.{cell.network.name}")


def _build_defense(cell: VerticalCell, setup: Setup) -> Defense:
    build, settings = implementation("fedsiege.vertical.defenses", cell.defense, "build")
    defense = build(settings, setup)
    if not isinstance(defense, Defense):
        raise UserError(f"{cell.defense.title}: build must return a fedsiege.extend.Defense.")
    for name, value in defense.state_dict().items():
        if value.shape[:1] != (setup.runs,):
            raise UserError(
                f"{cell.defense.title}: {name} has the shape {list(value.shape)}. "
                "Give every parameter and buffer a first axis of length setup.runs."
            )
    return defense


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
        setup = Setup(
            seeds=tuple(seeds),
            parties=cell.parties,
            width=cell.network.embedding,
            classes=data.classes,
            rows=len(data.train.labels),
            images=tables[0].is_image,
            clean_epochs=training.clean_epochs,
        )
        self.defense = _build_defense(cell, setup)

        bottoms = {name: p.network for name, p in zip(PARTY_NAMES, self.parties, strict=False)}
        self._modules = nn.ModuleDict(
            {"party": nn.ModuleDict(bottoms), "server": top, "defense": self.defense}
        ).to(data.device, data.dtype)

        def optimizer(part: str) -> Sgd:
            weights = dict(self._modules[part].named_parameters(prefix=part))
            return Sgd(weights, training.momentum, training.weight_decay)

        self._party_optimizer = optimizer("party")
        self.server = Server(top, optimizer("server"), network.LOG_SOFTMAX)
        self.defense._optimizer = optimizer("defense")
        self._optimizers = (self._party_optimizer, self.server.optimizer, self.defense._optimizer)
        self.replays: dict[tuple[int, int], Callable[[Tensor], Tensor]] = {}
        """Recorded training passes, by party and number of rows. A GPU's worker fills this."""

    def begin_training(self, rate: float) -> None:
        self._modules.train()
        for optimizer in self._optimizers:
            optimizer.rate = rate

    def begin_inference(self) -> None:
        self._modules.eval()

    def embed(self, inputs: Sequence[Tensor], link: Link) -> Tensor:
        """The parties' embeddings, [run, row, party, width]. Rows are adjacent in memory."""
        replays = self.replays if self._modules.training else {}
        each = [
            replays.get((index, x.shape[1]), party)(x).mT
            for index, (party, x) in enumerate(zip(self.parties, inputs, strict=True))
        ]
        return link(each).permute(0, 3, 1, 2)

    def step(self, batch: Batch) -> tuple[Lesson, Tensor]:
        """One round of split learning (CC-VFed, section 2.1), with no wait for the device."""
        embeddings = batch.embeddings
        received = replace(batch, embeddings=embeddings.detach())
        lesson, flagged = self.defense.train_batch(self.server, received)
        weights = self._party_optimizer.parameters
        self._party_optimizer.step(torch.autograd.grad(embeddings, weights, lesson.gradients))
        return lesson, flagged

    def state(self) -> dict[str, Tensor]:
        """The live tensors that training changes, each with its run axis."""
        velocities = {VELOCITY + n: v for o in self._optimizers for n, v in o.velocities.items()}
        return self._modules.state_dict() | velocities

    def only_for_training(self, name: str) -> bool:
        return name.startswith((VELOCITY, *(f"defense.{start}" for start in self.defense.scratch)))

    def load(self, runs: Sequence[Mapping[str, Tensor]]) -> None:
        """Take each run's state. What pretraining or a finished run lacks stays as it was built."""
        for name, tensor in self.state().items():
            if name in runs[0] or not name.startswith(("defense.", VELOCITY)):
                tensor.copy_(torch.stack([run[name] for run in runs]))
