"""A flip of some rows, so that most of the party's contributions stay right."""

from torch import Tensor

from fedsiege.study.attacks import PartialFlip
from fedsiege.vertical.attacks import View, flipped, on_share


def attack(inputs: Tensor, view: View, settings: PartialFlip) -> Tensor:
    return on_share(settings.share, flipped(inputs, view, settings.c), inputs, view)
