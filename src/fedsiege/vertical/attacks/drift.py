"""A flip reached in small steps, so that the model follows and no batch looks wrong."""

import math

import torch
from torch import Tensor

from fedsiege.study.attacks import Drift
from fedsiege.vertical.attacks import View


def rotated(values: Tensor, angle: float) -> Tensor:
    """Turns each pair of adjacent features. An odd last one is scaled by the cosine."""
    pairs = values.shape[2] // 2
    x, y = values[..., : 2 * pairs].unflatten(2, (pairs, 2)).unbind(3)
    cos, sin = math.cos(angle), math.sin(angle)
    turned = torch.stack([cos * x - sin * y, sin * x + cos * y], dim=3).flatten(2)
    return torch.cat([turned, cos * values[..., 2 * pairs :]], dim=2)


def attack(inputs: Tensor, view: View, settings: Drift) -> Tensor:
    """At 180 degrees it ends as the sign flip, after the share `span` of the attacked epochs."""
    start = settings.start_epoch or 0
    progress = min(1.0, (view.epoch - start + 1) / (settings.span * (view.epochs - start)))
    scale: float = settings.c**progress
    before, after = (0.5, 1 - scale / 2) if view.table.is_image else (0.0, 0.0)
    turned = rotated(inputs.flatten(2) - before, math.radians(settings.degrees) * progress)
    return (scale * turned + after).view(inputs.shape)
