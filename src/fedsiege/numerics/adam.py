"""Adam for a stack of runs, as `torch.optim.Adam` computes it for one."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from fedsiege.numerics.sgd import Sgd

SECOND_BETA, LEAST_ROOT = 0.999, 1e-8


class Adam(Sgd):
    """Each operation rounds alike in vector and in scalar code, so a run's lane does not matter."""

    def __init__(self, named: Mapping[str, Tensor], momentum: float, weight_decay: float) -> None:
        super().__init__(named, momentum, weight_decay)
        self._means = list(self.velocities.values())
        self._squares = [torch.zeros_like(value) for value in self.parameters]
        self.velocities |= {f"{n}.square": s for n, s in zip(named, self._squares, strict=True)}
        if named:
            first = self.parameters[0]
            self._decayed = self.velocities["decayed"] = first.new_ones(len(first), 2)
            """The two betas, to the power of the steps so far."""
            self._betas = first.new_tensor([momentum, SECOND_BETA])

    def step_each_run_apart(self) -> None:
        pass

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor]) -> None:
        beta, weight_decay = self._rule
        first, second = 1 - self._decayed.mul_(self._betas)[0]
        each = zip(self.parameters, gradients, self._means, self._squares, strict=True)
        for value, gradient, mean, square in each:
            slope = gradient + weight_decay * value
            mean.mul_(beta).add_((1 - beta) * slope)
            square.mul_(SECOND_BETA).add_((1 - SECOND_BETA) * slope * slope)
            value.sub_(self.rate / first * mean / ((square / second).sqrt() + LEAST_ROOT))
