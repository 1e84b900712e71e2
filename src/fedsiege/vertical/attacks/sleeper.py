"""A flip that starts so late that a defense's history vouches for the attacker."""

from torch import Tensor

from fedsiege.study.attacks import Sleeper
from fedsiege.vertical.attacks import View, flipped


def attack(inputs: Tensor, view: View, settings: Sleeper) -> Tensor:
    """The waiting lies in its `start_epoch`."""
    return flipped(inputs, view, settings.c)
