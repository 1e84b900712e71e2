"""SGD with momentum, in one pass over the weights.

The rule acts on each value alone, so it serves a stack of models as it serves one. It is
PyTorch's, called without `torch.optim.SGD`, whose first use costs a second of imports.
"""

from collections.abc import Iterable, Mapping, Sequence

import torch
from torch import Tensor
from torch.optim.sgd import sgd


def stepped_rate(initial: float, milestones: Sequence[int], finished: int) -> float:
    """The learning rate after `finished` epochs or rounds: a tenth at each milestone."""
    return initial * 0.1 ** sum(finished >= milestone for milestone in milestones)


def sgd_step(
    parameters: list[Tensor],
    gradients: Sequence[Tensor],
    velocities: Sequence[Tensor],
    rate: float,
    momentum: float,
    weight_decay: float,
) -> None:
    with torch.no_grad():
        sgd(
            parameters,
            # The fused kernel walks raw memory, so all three must be laid out alike.
            [gradient.contiguous() for gradient in gradients],
            list(velocities) if momentum else [None] * len(parameters),
            foreach=False,
            fused=not parameters[0].is_meta,
            lr=rate,
            momentum=momentum,
            weight_decay=weight_decay,
            dampening=0.0,
            nesterov=False,
            maximize=False,
        )


class Sgd:
    """A fixed set of parameters, with their momentum."""

    def __init__(self, named: Mapping[str, Tensor], momentum: float, weight_decay: float) -> None:
        self.parameters = list(named.values())
        self.velocities = {name: torch.zeros_like(value) for name, value in named.items()}
        self.rate = 0.0
        self._rule = (momentum, weight_decay)
        self._apart: tuple[list[Tensor], list[Tensor]] | None = None

    def step_each_run_apart(self) -> None:
        """The kernel rounds a tensor's last values in its own way. Apart, each run has the same."""
        self._apart = _each_run(self.parameters), _each_run(self.velocities.values())

    def step(self, gradients: Sequence[Tensor]) -> None:
        parameters, velocities = self._apart or (self.parameters, list(self.velocities.values()))
        gradients = _each_run(gradients) if self._apart else gradients
        sgd_step(parameters, gradients, velocities, self.rate, *self._rule)


def _each_run(stacked: Iterable[Tensor]) -> list[Tensor]:
    return [own for tensor in stacked for own in tensor.detach().unbind()]
