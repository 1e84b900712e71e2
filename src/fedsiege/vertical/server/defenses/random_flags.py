"""CC-VFed with its choice of party taken away, to show what that choice is worth."""

from torch import Tensor

from fedsiege.settings.vertical.defenses import RandomFlags
from fedsiege.vertical.server.defense import Batch, Defense, Setup
from fedsiege.vertical.server.defenses.cc_vfed import ContributionDefense


class ShuffledFlags(ContributionDefense):
    def flag(self, counts: Tensor, batch: Batch) -> Tensor:
        order = batch.stream.uniform(counts.shape[1]).argsort(dim=1, stable=True)
        return super().flag(counts, batch).gather(1, order)


def build(settings: RandomFlags, setup: Setup) -> Defense:
    return ShuffledFlags(settings, setup)
