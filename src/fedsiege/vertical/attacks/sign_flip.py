"""The sign-flipping attack (CC-VFed, sections 3.2 and 3.3.2)."""

from torch import Tensor

from fedsiege.study.attacks import SignFlip
from fedsiege.vertical.attacks import View, flipped


def attack(inputs: Tensor, view: View, settings: SignFlip) -> Tensor:
    return flipped(inputs, view, settings.c)
