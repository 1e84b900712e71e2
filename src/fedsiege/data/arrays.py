"""The form in which data passes from a source to a partition."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass(frozen=True)
class Samples:
    inputs: Array
    """A table, [row, column], or images, uint8 [row, channel, height, column]."""
    labels: Array

    def take(self, rows: Array) -> "Samples":
        return Samples(self.inputs[rows], self.labels[rows])


@dataclass(frozen=True)
class Source:
    train: Samples
    test: Samples
    classes: list[str]
    origin: str = "official"
    """Anything but "official" is shown beside every figure that is measured on this data."""
