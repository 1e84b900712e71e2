"""Attacks on a party's own inputs (CC-VFed, section 3), one module for each.

Each module defines `attack(inputs, view, settings)`. It gets the honest inputs [run, row, ...]
and returns what the party feeds its network instead. The range check comes after it.
"""

from dataclasses import dataclass

from torch import Tensor

from fedsiege.streams import Stream
from fedsiege.vertical.tables import Table


@dataclass(frozen=True)
class View:
    """All that an attacker knows: no labels, weights, gradients or other parties' features."""

    table: Table
    rows: Tensor
    """The batch's row IDs in `table`, [run, row]."""
    epoch: int
    epochs: int
    training: bool
    """False at inference."""
    stream: Stream
