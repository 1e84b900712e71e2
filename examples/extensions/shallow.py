"""A party network: an ordinary module, with no run axis."""

import math

from torch import nn


def build(row_shape: tuple[int, ...], embedding: int, options: dict) -> nn.Module:
    hidden = options.get("hidden", 16)
    return nn.Sequential(
        nn.Flatten(),
        nn.Linear(math.prod(row_shape), hidden),
        nn.BatchNorm1d(hidden),
        nn.Tanh(),
        nn.Linear(hidden, embedding),
    )
