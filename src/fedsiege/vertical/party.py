"""A party: its network, and whatever it does to its inputs first."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from fedsiege.custom import implementation
from fedsiege.errors import UserError
from fedsiege.streams import Stream
from fedsiege.study.attacks import ActiveAttack
from fedsiege.vertical.attacks import View
from fedsiege.vertical.tables import Table


class Party(nn.Module):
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


@dataclass(frozen=True)
class Moment:
    """One epoch, or one pass of inference."""

    epoch: int
    epochs: int
    requested: Tensor
    """Which rows of the tables in use the server requests in training, [run, row]."""

    @property
    def training(self) -> bool:
        return self.epoch < self.epochs


@dataclass(frozen=True)
class Attacker:
    """The runs of a stack in which one party mounts one and the same attack."""

    title: str
    function: Callable[..., Tensor]
    settings: Any
    lanes: Tensor
    stream: Stream


def attackers(
    party: str, runs: Iterable[tuple[ActiveAttack | None, int]], moment: Moment, dtype: torch.dtype
) -> list[Attacker]:
    """Groups the runs, each given as its attack and seed, whose attack has started."""
    members: dict[ActiveAttack, dict[int, int]] = defaultdict(dict)
    for lane, (settings, seed) in enumerate(runs):
        if settings and moment.epoch >= (settings.start_epoch or 0):
            members[settings][lane] = seed
    device = moment.requested.device
    purpose = f"attack/{party}/{moment.epoch if moment.training else 'inference'}"
    return [
        Attacker(
            settings.title,
            *implementation(
                "fedsiege.vertical.attacks",
                settings,
                "tamper" if settings.scope == "outputs" else "attack",
            ),
            torch.tensor(list(seeds), device=device),
            Stream(list(seeds.values()), purpose, device, dtype),
        )
        for settings, seeds in members.items()
    ]


@dataclass(frozen=True)
class Feed:
    """The inputs that one party gives its network at one moment."""

    table: Table
    training_table: Table
    input_range: tuple[float, float] | None
    attackers: Sequence[Attacker]
    moment: Moment

    def __call__(self, rows: Tensor) -> Tensor:
        inputs, moment = self.table[rows], self.moment
        requested = moment.requested.gather(1, rows) if self.attackers else rows
        for attacker in self.attackers:
            lanes = attacker.lanes
            view = View(
                self.table,
                rows.index_select(0, lanes),
                *(moment.epoch, moment.epochs, moment.training),
                attacker.stream,
                self.training_table,
                requested.index_select(0, lanes),
            )
            honest = inputs.index_select(0, lanes)
            sent = attacker.function(honest, view, attacker.settings)
            if not isinstance(sent, Tensor) or sent.shape != honest.shape:
                raise UserError(
                    f"The attack {attacker.title} must return a tensor shaped like its inputs, "
                    f"{list(honest.shape)}, not {getattr(sent, 'shape', sent)}."
                )
            # The paper's range check (section 3.1), which no attack can skip.
            checked = sent.clamp(*self.input_range) if self.input_range else sent
            inputs.index_copy_(0, lanes, checked.to(inputs.dtype))
        return inputs
