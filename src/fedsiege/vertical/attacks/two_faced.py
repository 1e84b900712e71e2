"""An attack on `audit`: keep up the flip wherever the server could compare."""

from torch import Tensor

from fedsiege.study.attacks import TwoFaced
from fedsiege.vertical.attacks import View, flipped, on_rows


def attack(inputs: Tensor, view: View, settings: TwoFaced) -> Tensor:
    """A party that knows only which rows were requested takes held-out rows for real ones."""
    changed = flipped(inputs, view, settings.c)
    if settings.recognizes == "requested_rows":
        return on_rows(view.requested, changed, inputs)
    return changed if view.table is view.training_table else inputs
