"""Puts the attacks of a stack's runs around its honest parties."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from torch import Tensor

from fedsiege.settings.vertical.attacks import ActiveAttack
from fedsiege.settings.vertical.cell import VerticalCell
from fedsiege.vertical.party.attack import AttackSetup
from fedsiege.vertical.party.honest import HonestParty
from fedsiege.vertical.party.hostile import HostileInputs, HostileMessages, Tapped
from fedsiege.vertical.party.mount import Mount
from fedsiege.vertical.protocol import Party


class Adversary:
    def __init__(
        self,
        honest: Mapping[str, HonestParty],
        cells: Sequence[VerticalCell],
        seeds: Sequence[int],
        input_range: tuple[float, float] | None,
        brief: Callable[[str, Mapping[int, int]], AttackSetup] | None = None,
    ) -> None:
        """`cells` and `seeds` have an entry for each lane.

        `brief` takes a party and its seeds. Only attacks that keep a state need it.
        """
        self.mounts = [
            Mount(settings, name, party, own, brief(name, own) if brief else None)
            for name, party in honest.items()
            for settings, own in _attacks_by(name, cells, seeds).items()
        ]
        inner: dict[str, Party] = {}
        for name, party in honest.items():
            mounts = self._acting(name, "inputs")
            inner[name] = HostileInputs(party, mounts, input_range) if mounts else party
        tapped = any(mount.attack.overhears for mount in self.mounts)
        if tapped:
            inner = {name: Tapped(party) for name, party in inner.items()}
        self.parties: list[Party] = []
        """The parties as the server meets them."""
        for name, wrapped in inner.items():
            mounts = self._acting(name, "embeddings", "gradients")
            others = [other for other in inner.values() if tapped and other is not wrapped]
            self.parties.append(HostileMessages(wrapped, mounts, others) if mounts else wrapped)

    def _acting(self, name: str, *steps: str) -> list[Mount]:
        return [m for m in self.mounts if m.name == name and any(map(m.attack.acts_on, steps))]

    def go_on_in_use(self, goes_on: bool) -> None:
        for mount in self.mounts:
            mount.goes_on_in_use = goes_on

    def state(self, lane: int) -> dict[str, Tensor]:
        """The live tensors that one run's attacks keep."""
        return {
            f"attack.{mount.name}.{name}": value[list(mount.seeds).index(lane)]
            for mount in self.mounts
            if lane in mount.seeds
            for name, value in mount.attack.state_dict().items()
        }


def _attacks_by(
    party: str, cells: Sequence[VerticalCell], seeds: Sequence[int]
) -> dict[ActiveAttack, dict[int, int]]:
    """For each attack that the party mounts, the seeds of its runs by their lanes."""
    found: dict[ActiveAttack, dict[int, int]] = defaultdict(dict)
    for lane, (cell, seed) in enumerate(zip(cells, seeds, strict=True)):
        if party in cell.attackers and isinstance(cell.attack, ActiveAttack):
            found[cell.attack][lane] = seed
    return found
