"""The sign-flipping attack (CC-VFed, sections 3.2 and 3.3.2)."""

from torch import Tensor

from fedsiege.study.attacks import SignFlip
from fedsiege.vertical.attacks import View


def attack(inputs: Tensor, view: View, settings: SignFlip) -> Tensor:
    """`-c x` for standardized columns, and `1 - c x` for pixels."""
    return 1 - settings.c * inputs if view.table.is_image else -settings.c * inputs
