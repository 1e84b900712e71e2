"""An attack on `audit`: earn the model's trust, and misbehave only on real queries."""

import torch
from torch import Tensor

from fedsiege.settings.vertical.attacks import Ambush
from fedsiege.vertical.party.attack import Attack, View, flipped, on_share


class Ambusher(Attack[Ambush]):
    def inputs(self, inputs: Tensor, view: View) -> Tensor:
        """In `disguise`, it sends the real row nearest to the flipped one, so none looks odd."""
        if view.table is view.training_table:
            return inputs
        changed = flipped(inputs, view, self.settings.c)
        if self.settings.disguise:
            real = view.training_table.sample()
            nearest = [
                torch.cdist(run.flatten(1), real.flatten(1)).argmin(dim=1) for run in changed
            ]
            changed = real[torch.stack(nearest)]
        return on_share(self.settings.share, changed, inputs, view)
