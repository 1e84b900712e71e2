"""One attack, as one party mounts it in some runs of a stack: when it acts, and what it sees."""

from collections.abc import Mapping
from importlib import import_module
from inspect import getmembers, isclass
from typing import Any

import torch
from torch import Tensor

from fedsiege.numerics.streams import Stream
from fedsiege.settings.vertical.attacks import ActiveAttack
from fedsiege.vertical.party.attack import Attack, AttackSetup, View
from fedsiege.vertical.party.honest import HonestParty
from fedsiege.vertical.protocol import Moment, Phase


def build_attack(settings: ActiveAttack, runs: int) -> Attack[Any]:
    module = import_module(f"fedsiege.vertical.party.attacks.{settings.name}")
    defined = [own for _, own in getmembers(module, isclass) if own.__module__ == module.__name__]
    (kind,) = (own for own in defined if issubclass(own, Attack))
    return kind(settings, runs)


class Mount:
    def __init__(
        self,
        settings: ActiveAttack,
        name: str,
        party: HonestParty,
        seeds: Mapping[int, int],
        setup: AttackSetup | None,
    ) -> None:
        """`name` is the party's, and `seeds` gives each run's seed by its lane."""
        table = party.training_table
        self.attack = build_attack(settings, len(seeds))
        if setup:
            self.attack.prepare(setup)
        self.attack.to(table.values.device, table.dtype)
        self.name, self.seeds, self.party = name, seeds, party
        self.lanes = torch.tensor(list(seeds), device=table.values.device)
        self.goes_on_in_use = False
        """The simulation's choice, for the evaluation in progress."""
        self._settings = settings
        self._training_table = table.of_runs(list(seeds))
        self._test_table = party.test_table.of_runs(list(seeds))
        self._pass: tuple[Moment, Stream] | None = None
        self._requests: list[Tensor] = []
        """The server's requests in the latest epoch of training."""
        self._requested: Tensor | None = None

    def view(self, rows: Tensor, moment: Moment) -> View | None:
        """What the attack knows of a request, or None while it lies low."""
        if not self._acts(moment):
            return None
        if not (self._pass and self._pass[0] is moment):
            self._pass = moment, self._begin(moment)
        own = rows.index_select(0, self.lanes)
        return View(
            table=self._test_table if moment.phase is Phase.USE else self._training_table,
            rows=own,
            epoch=moment.epoch,
            epochs=moment.epochs,
            training=moment.training,
            stream=self._pass[1],
            training_table=self._training_table,
            requested=self._note_request(own, moment),
        )

    def _acts(self, moment: Moment) -> bool:
        """A party treats the server's queries as it treats real ones, unless it can tell."""
        if moment.training:
            return moment.epoch >= (self._settings.start_epoch or 0)
        return self.goes_on_in_use or (
            moment.phase is Phase.QUERY and self._settings.answers_audits
        )

    def _begin(self, moment: Moment) -> Stream:
        if moment.training:
            self._requests, self._requested = [], None
        table = self._training_table
        purpose = f"attack/{self.name}/{moment.epoch if moment.training else 'inference'}"
        return Stream(list(self.seeds.values()), purpose, table.values.device, table.dtype)

    def _note_request(self, rows: Tensor, moment: Moment) -> Tensor:
        """Which of these rows training asked for. The party knows that only by remembering."""
        if moment.training:
            self._requests.append(rows)
        if moment.phase is not Phase.QUERY:
            return torch.full_like(rows, moment.training, dtype=torch.bool)
        if self._requested is None:
            size = (len(rows), self._training_table.rows)
            self._requested = rows.new_zeros(size, dtype=torch.bool)
            for earlier in self._requests:
                self._requested.scatter_(1, earlier, True)
        return self._requested.gather(1, rows)
