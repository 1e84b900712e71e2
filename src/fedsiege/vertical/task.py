"""What the model is for: its outputs, its loss and its scores.

A row whose logits are not finite counts as wrong.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional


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

    def loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        """[run], from each run's own labels [run, row]."""
        return cross_entropy(logits, labels)

    def hits(self, logits: Tensor, labels: Tensor) -> Tensor:
        """[run, row], from labels [row]."""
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
