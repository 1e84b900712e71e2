"""Plays the model's use after training, and takes the scores that attacks and defenses bring."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any

import torch
from torch import Tensor

from fedsiege.numerics.streams import Stream
from fedsiege.vertical.model import SplitModel
from fedsiege.vertical.party.attack import Search, Standing, Truth
from fedsiege.vertical.party.mount import Mount
from fedsiege.vertical.protocol import Moment, Phase
from fedsiege.vertical.server.abilities import Certifier, Learner
from fedsiege.vertical.server.defense import part_of
from fedsiege.vertical.split_data import SplitData

EMBEDDED_ROWS = 256


def _component(name: str) -> Any:
    """Loaded by name, so that only the runs that use it have it in their keys."""
    return import_module(f"fedsiege.vertical.simulation.{name}")


@dataclass(frozen=True)
class _OfLanes:
    """A search over the whole stack, as one attack's runs see it."""

    search: Search
    lanes: Tensor

    def most_harmful(self, candidates: int, reach: float) -> Tensor:
        return self.search.most_harmful(candidates, reach)[self.lanes]

    def framing(self, candidates: int) -> Tensor:
        return self.search.framing(candidates)[self.lanes]


class Referee:
    def __init__(self, model: SplitModel, data: SplitData, seeds: Sequence[int]) -> None:
        """`seeds` has an entry for each lane."""
        self._model, self._data, self._seeds = model, data, seeds
        self._coordinator, self._mounts = model.coordinator, model.adversary.mounts
        self._labels = data.test.labels.expand(len(seeds), -1)
        self._mixture = part_of(model.coordinator.defense, Learner)

    def _sent(self, attacked: bool) -> Tensor:
        self._model.adversary.go_on_in_use(attacked)
        return self._coordinator.ask(self._data.test.rows)

    def _party(self, mount: Mount) -> int:
        return list(self._model.honest).index(mount.name)

    def _stream(self, purpose: str, seeds: Sequence[int] | None = None) -> Stream:
        return Stream(seeds or self._seeds, f"referee/{purpose}", self._data.device)

    @torch.no_grad()
    def logits(self, attacked: bool) -> Tensor:
        """For the test rows, [run, row, class]. A stream may go through them several times."""
        calm = hostile = self._sent(attacked)
        scheming = [
            m for m in self._mounts if m.attack.acts_on("lies") or m.attack.acts_on("forge")
        ]
        timed = scheming if attacked else []
        if timed:
            calm = self._sent(attacked=False)
            self._forge(calm, hostile)

        def lies(positions: Tensor, weights: Tensor | None) -> Tensor:
            found = torch.ones_like(positions, dtype=torch.bool)
            for mount in timed:
                found[mount.lanes] = mount.attack.lies(self._standing(mount, positions, weights))
            return found

        if mixture := self._mixture:
            answers = [mixture.probabilities(self._coordinator.server, e) for e in (calm, hostile)]
            play, stream = _component("late_stream").play, self._stream("stream")
            logits: Tensor = play(mixture, answers, self._labels, lies, stream)
            return logits
        if timed:
            rows = self._data.test.rows
            honest = ~lies(self._stream("stream").permutation(rows) / rows, None)
            hostile.copy_(torch.where(honest[:, :, None, None], calm, hostile))
        return self._coordinator.answer(hostile)

    def _forge(self, calm: Tensor, hostile: Tensor) -> None:
        """Colluders choose in turn, each knowing the messages of those before it."""
        real = calm.clone()
        for mount in (mount for mount in self._mounts if mount.attack.acts_on("forge")):
            party = self._party(mount)
            search = _component("search").MessageSearch(
                self._coordinator, self._data.task, self._labels, hostile, party, real[:, :, party]
            )
            loud, quiet = mount.attack.forge(_OfLanes(search, mount.lanes))
            hostile[mount.lanes, :, party] = loud
            if quiet is not None:
                calm[mount.lanes, :, party] = quiet

    def _standing(self, mount: Mount, positions: Tensor, weights: Tensor | None) -> Standing:
        positions = positions[mount.lanes]
        if weights is None:
            return Standing(positions, *torch.ones_like(positions[:, :1]).expand(2, -1, -1))
        own = weights[mount.lanes]
        without = own[:, self._party(mount), None]
        return Standing(positions, 1 - without, own[:, :-1].sum(dim=1, keepdim=True) - without)

    @torch.no_grad()
    def own_scores(self) -> list[dict[str, float]]:
        """For each lane, after the clean evaluation."""
        found: list[dict[str, float]] = [{} for _ in self._seeds]
        sent = cache(self._sent)
        if bounded := part_of(self._coordinator.defense, Certifier):
            for name, values in bounded.floors(sent(False), self._labels).items():
                for own, value in zip(found, values.tolist(), strict=True):
                    own[f"certified_{name}"] = value
        for mount in (mount for mount in self._mounts if mount.attack.acts_on("scores")):

            def predict(rows: Tensor, lanes: Tensor = mount.lanes) -> Tensor:
                mixed = sent(False).clone()
                mixed.copy_(torch.where(rows[:, None, None], sent(True), mixed))
                return self._coordinator.answer(mixed)[lanes]

            for name, values in mount.attack.scores(self._truth(mount, predict)).items():
                for lane, value in zip(mount.seeds, values.tolist(), strict=True):
                    found[lane][name] = max(float(value), found[lane].get(name, -torch.inf))
        return found

    def _truth(self, mount: Mount, predict: Callable[[Tensor], Tensor]) -> Truth:
        task, lanes = self._data.task, len(self._seeds)

        def embed(rows: Tensor) -> Tensor:
            every = rows.new_zeros(lanes, rows.shape[1]).index_copy_(0, mount.lanes, rows)
            moment = Moment(Phase.QUERY, 0, 0)
            parts = (mount.party.embed(part, moment) for part in every.split(EMBEDDED_ROWS, dim=1))
            return torch.cat([part[mount.lanes] for part in parts], dim=1)

        return Truth(
            labels=task.classes_of(self._data.train.labels.expand(lanes, -1))[mount.lanes],
            test_labels=task.classes_of(self._labels)[mount.lanes],
            table=mount.party.training_table.of_runs(list(mount.seeds)),
            embed=embed,
            predict=predict,
            stream=self._stream(f"scores/{mount.name}", list(mount.seeds.values())),
        )
