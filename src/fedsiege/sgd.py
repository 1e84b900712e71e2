"""SGD with momentum, in one pass over the weights."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor
from torch.optim.sgd import sgd


def stepped_rate(initial: float, milestones: Sequence[int], finished: int) -> float:
    """The learning rate after `finished` epochs or rounds: a tenth at each milestone."""
    return initial * 0.1 ** sum(finished >= milestone for milestone in milestones)


class Sgd:
    """PyTorch's update rule without `torch.optim.SGD`, whose first use costs a second of imports.

    The rule acts on each value alone, so it serves a stack of runs as it serves one.
    """

    def __init__(self, named: Mapping[str, Tensor], momentum: float, weight_decay: float) -> None:
        self.parameters = list(named.values())
        self.velocities = {name: torch.zeros_like(value) for name, value in named.items()}
        self.rate = 0.0
        self._momentum = momentum
        self._weight_decay = weight_decay

    def step(self, gradients: Sequence[Tensor]) -> None:
        with torch.no_grad():
            sgd(
                self.parameters,
                # The fused kernel walks raw memory, so all three must be laid out alike.
                [gradient.contiguous() for gradient in gradients],
                list(self.velocities.values()) if self._momentum else [],
                foreach=False,
                fused=not self.parameters[0].is_meta,
                lr=self.rate,
                momentum=self._momentum,
                weight_decay=self._weight_decay,
                dampening=0.0,
                nesterov=False,
                maximize=False,
            )
