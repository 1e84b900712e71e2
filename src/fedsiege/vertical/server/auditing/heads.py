"""Linear heads on any subset of the parties, and the search for the subset to keep.

Embeddings here are standardized, [run, party, width, row].
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

PENALTY = 2.0
"""The weights' L2 penalty, in rows: scikit-learn's 1 / C."""
STEPS = 60
SIGNIFICANT = 2.0
"""A party is left out if that lowers the held-out loss by this many standard errors."""
LARGEST_ERROR = 3.0
"""In regression, no held-out row counts as more standard deviations off."""


@dataclass(frozen=True)
class Sample:
    embeddings: Tensor
    labels: Tensor
    classes: int
    numbers: Tensor | None = None
    """In regression, the labels that a head predicts."""

    def one_hot(self) -> Tensor:
        """[run, class, row]."""
        return functional.one_hot(self.labels, self.classes).mT.to(self.embeddings).contiguous()


def _features(embeddings: Tensor) -> Tensor:
    """The joined embeddings and a constant, [run, feature, row]."""
    return functional.pad(embeddings.flatten(1, 2), (0, 0, 0, 1), value=1.0)


def logits(head: Tensor, embeddings: Tensor) -> Tensor:
    """[run, class, row] from a head [run, class, feature]."""
    return head @ _features(embeddings)


def fit(sample: Sample, parties: Tensor, steps: int = STEPS) -> Tensor:
    """Logistic regression on the `parties` [run, party]. The others' weights are zero.

    For numbers it is ridge regression, which takes one step.

    Böhning's (1992) bound on the Hessian, half the Gram matrix, is the same at every step, so it
    is inverted once. Nesterov's momentum makes up for the bound's slack.
    """
    x, targets = _features(sample.embeddings * parties[:, :, None, None]), sample.one_hot()
    identity = torch.eye(x.shape[1], dtype=x.dtype, device=x.device)
    if sample.numbers is not None:
        ridge = torch.linalg.inv_ex(x @ x.mT + PENALTY * identity).inverse
        head: Tensor = sample.numbers.unsqueeze(1) @ x.mT @ ridge
        return head
    inverse = torch.linalg.inv_ex(x @ x.mT / 2 + PENALTY * identity).inverse
    whitened = x.mT @ inverse
    head = ahead = x.new_zeros(len(x), sample.classes, x.shape[1])
    for step in range(steps):
        errors = (ahead @ x).softmax(dim=1) - targets
        moved = ahead - errors @ whitened - PENALTY * ahead @ inverse
        head, ahead = moved, moved + step / (step + 3) * (moved - head)
    return head


def brier(scores: Tensor, sample: Sample) -> Tensor:
    """Each row's squared error of the probabilities, [run, row]. One bad row cannot dominate."""
    if sample.numbers is not None:
        return (scores[:, 0] - sample.numbers).square().clamp(max=LARGEST_ERROR**2)
    return (scores.softmax(dim=1) - sample.one_hot()).square().sum(dim=1)


def t_statistic(values: Tensor) -> Tensor:
    """The mean along the last axis, in standard errors."""
    error = (values.var(dim=-1) / values.shape[-1]).sqrt()
    return values.mean(dim=-1) / (error + 1e-9)


def select(trained: Sample, held: Sample, allowed: Tensor) -> tuple[Tensor, Tensor]:
    """Backward elimination: at most P rounds of P + 1 fits, where all subsets would be 2^P.

    Returns the parties to use, and heads [run, party + 1, class, feature]: one without each of
    them, and last the one with all of them.
    """
    count = allowed.shape[1]
    lacking = torch.eye(count + 1, count, dtype=torch.bool, device=allowed.device)
    while True:
        heads = torch.stack([fit(trained, allowed & ~lacks) for lacks in lacking], dim=1)
        losses = torch.stack([brier(logits(h, held.embeddings), held) for h in heads.unbind(1)], 1)
        gain = t_statistic(losses[:, -1:] - losses[:, :-1]).nan_to_num(0) * allowed
        best = gain.max(dim=1, keepdim=True)
        leaves = (best.values > SIGNIFICANT) & (allowed.sum(dim=1, keepdim=True) > 1)
        if not leaves.any():
            return allowed, heads
        allowed = allowed & ~(lacking[best.indices[:, 0]] & leaves)
