"""What the model is for: its outputs, its loss and its scores.

A row whose logits are not finite counts as wrong. In regression it counts as the training mean.
"""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn import functional

HUBER = 3.0
"""Regression's loss is squared up to an error of this many standard deviations, and then linear."""
CURVATURE = 0.25
"""It is scaled to bend as much as the logistic loss, so that the same learning rates suit both."""


def predicted(logits: Tensor) -> Tensor:
    """The class with the highest score, [run, row]. `max` is far quicker here than `argmax`."""
    return logits.mT.max(dim=1).indices


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """Each run's mean loss over its rows, [run]."""
    return -functional.log_softmax(logits.mT, dim=1).gather(1, labels.unsqueeze(1)).mean((1, 2))


def answered(logits: Tensor) -> Tensor:
    """[run, row]: whether a row's logits are finite."""
    return logits.mT.sum(dim=1).isfinite()


def auc(scores: Tensor, members: Tensor) -> Tensor:
    """The chance that a member outscores another row, with ties as halves (Mann and Whitney).

    `scores` is [run, row] and `members` is [row].
    """
    others = scores[:, ~members].sort(dim=1).values
    own = scores[:, members].contiguous()
    beaten = torch.searchsorted(others, own) + torch.searchsorted(others, own, right=True)
    return beaten.sum(dim=1).double() / (2 * own.shape[1] * others.shape[1])


def _mean(each: list[Tensor]) -> Tensor:
    return sum(each[1:], each[0]) / len(each)


@dataclass(frozen=True)
class Task:
    """Classification. Logits are [run, row, class]."""

    outputs: int
    """One for each class."""

    main_score: ClassVar[str] = "accuracy"
    """It has a curve in every run."""

    def loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        """[run], from each run's own labels [run, row]."""
        return cross_entropy(logits, labels)

    def merits(self, logits: Tensor, labels: Tensor) -> Tensor:
        """[run, row], whose mean over the training rows is their main score."""
        return predicted(logits) == labels

    def classes_of(self, labels: Tensor) -> Tensor:
        return labels

    def errors(self, logits: Tensor, labels: Tensor) -> Tensor:
        """How wrong each answer is, [run, row]: by how much another class leads the true one."""
        own = functional.one_hot(labels, self.outputs).bool()
        return (
            logits.masked_fill(own, -torch.inf).amax(dim=2)
            - logits.gather(2, labels[:, :, None])[:, :, 0]
        )

    def hits(self, logits: Tensor, labels: Tensor) -> Tensor:
        """[run, row], from labels [row] or [run, row]."""
        return (predicted(logits) == labels) & answered(logits)

    def scores(self, logits: Tensor, labels: Tensor) -> dict[str, Tensor]:
        """Each [run]. The last two are means over the classes that occur, one against the rest."""
        correct = self.hits(logits, labels).double()
        odds = functional.log_softmax(logits.double().mT, dim=1).nan_to_num(0)
        classes = labels.unique().tolist()
        return {
            "accuracy": correct.mean(dim=1),
            "balanced_accuracy": _mean([correct[:, labels == c].mean(dim=1) for c in classes]),
            "auc": _mean([auc(odds[:, c], labels == c) for c in classes]),
        }


@dataclass(frozen=True)
class Regression(Task):
    """A number. Labels and the one output are in standard deviations from the training mean."""

    outputs: int = 1
    scale: float = 1.0
    """That standard deviation, in the label's own unit."""

    main_score: ClassVar[str] = "r2"

    def loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        size = (logits[:, :, 0] - labels).abs()
        near = size.clamp(max=HUBER)
        return CURVATURE * (near * (size - near / 2)).mean(dim=1)

    def merits(self, logits: Tensor, labels: Tensor) -> Tensor:
        return 1 - self._errors(logits, labels).square()

    def classes_of(self, labels: Tensor) -> Tensor:
        """Under or over the mean, for whatever needs classes."""
        return (labels > 0).long()

    def errors(self, logits: Tensor, labels: Tensor) -> Tensor:
        return self._errors(logits, labels).abs().to(logits.dtype)

    def scores(self, logits: Tensor, labels: Tensor) -> dict[str, Tensor]:
        """R², and the mean absolute error in the label's unit."""
        errors = self._errors(logits, labels)
        variance = labels.double().var(correction=0)
        return {
            "r2": 1 - errors.square().mean(dim=1) / variance,
            "mae": self.scale * errors.abs().mean(dim=1),
        }

    @staticmethod
    def _errors(logits: Tensor, labels: Tensor) -> Tensor:
        return logits[:, :, 0].double().nan_to_num(0, 0, 0) - labels
