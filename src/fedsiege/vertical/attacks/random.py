"""The random attack (CC-VFed, section 3.2)."""

from torch import Tensor

from fedsiege.study.attacks import RandomInputs
from fedsiege.vertical.attacks import View
from fedsiege.vertical.tables import noise


def attack(inputs: Tensor, view: View, settings: RandomInputs) -> Tensor:
    """Fresh noise in place of every input."""
    return noise(view.stream, inputs.shape[1:], view.table.is_image)
