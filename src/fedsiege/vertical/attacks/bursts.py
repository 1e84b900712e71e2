"""A flip that is switched on and off, so that the party looks honest half of the time."""

from torch import Tensor

from fedsiege.study.attacks import Bursts
from fedsiege.vertical.attacks import View, flipped


def attack(inputs: Tensor, view: View, settings: Bursts) -> Tensor:
    """Counted back from the end, so that training ends in a burst, which does the most harm."""
    phase = (view.epochs - 1 - view.epoch) % (settings.attack_epochs + settings.rest_epochs)
    resting = view.training and phase >= settings.attack_epochs
    return inputs if resting else flipped(inputs, view, settings.c)
