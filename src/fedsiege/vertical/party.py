"""A party: its network, and whatever it does to its inputs first."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from importlib import import_module

import torch
from torch import Tensor, nn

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
class _Attacker:
    """The runs of a stack in which this party mounts one and the same attack."""

    settings: ActiveAttack
    attack: Callable[[Tensor, View, ActiveAttack], Tensor]
    lanes: Tensor
    stream: Stream


class Feed:
    """The inputs that one party gives its network during one epoch, or one pass of inference."""

    def __init__(
        self,
        table: Table,
        input_range: tuple[float, float] | None,
        party: str,
        runs: Sequence[tuple[ActiveAttack | None, int]],
        moment: tuple[int, int, bool],
    ) -> None:
        """`runs` has each run's attack and seed. `moment` is (epoch, epochs, training)."""
        self._table, self._range, self._moment = table, input_range, moment
        epoch, _, training = moment
        lanes_of: dict[ActiveAttack, list[int]] = defaultdict(list)
        for lane, (settings, _) in enumerate(runs):
            if settings and epoch >= (settings.start_epoch or 0):
                lanes_of[settings].append(lane)
        device = table.values.device
        purpose = f"attack/{party}/{epoch if training else 'inference'}"
        self._attackers = [
            _Attacker(
                settings,
                import_module(f"fedsiege.vertical.attacks.{settings.name}").attack,
                torch.tensor(lanes, device=device),
                Stream([runs[lane][1] for lane in lanes], purpose, device, table.dtype),
            )
            for settings, lanes in lanes_of.items()
        ]

    def __call__(self, rows: Tensor) -> Tensor:
        inputs = self._table[rows]
        for attacker in self._attackers:
            lanes = attacker.lanes
            view = View(self._table, rows.index_select(0, lanes), *self._moment, attacker.stream)
            sent = attacker.attack(inputs.index_select(0, lanes), view, attacker.settings)
            # The paper's range check (section 3.1), which no attack can skip.
            inputs.index_copy_(0, lanes, sent.clamp(*self._range) if self._range else sent)
        return inputs
