"""An attack on `audit`: earn the model's trust, and misbehave only on real queries."""

import torch
from torch import Tensor

from fedsiege.study.attacks import Ambush
from fedsiege.vertical.attacks import View, flipped, on_share


def attack(inputs: Tensor, view: View, settings: Ambush) -> Tensor:
    """In `disguise`, it sends the real row nearest to the flipped one, so that none looks odd."""
    if view.table is view.training_table:
        return inputs
    changed = flipped(inputs, view, settings.c)
    if settings.disguise:
        real = view.training_table.sample()
        nearest = [torch.cdist(run.flatten(1), real.flatten(1)).argmin(dim=1) for run in changed]
        changed = real[torch.stack(nearest)]
    return on_share(settings.share, changed, inputs, view)
