"""Scores of a stack's predictions. A row whose logits are not finite counts as wrong."""

import torch
from torch import Tensor
from torch.nn import functional

from fedsiege.vertical.server import predicted


def answered(logits: Tensor) -> Tensor:
    """[run, row]: whether a row's logits are finite."""
    return logits.mT.sum(dim=1).isfinite()


def hits(logits: Tensor, labels: Tensor) -> Tensor:
    """[run, row], from logits [run, row, class] and labels [row]."""
    return (predicted(logits) == labels) & answered(logits)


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


def scores(logits: Tensor, labels: Tensor) -> dict[str, Tensor]:
    """Each [run]. The last two are means over the classes that occur, one against the rest."""
    correct = hits(logits, labels).double()
    odds = functional.log_softmax(logits.double().mT, dim=1).nan_to_num(0)
    classes = labels.unique().tolist()
    return {
        "accuracy": correct.mean(dim=1),
        "balanced_accuracy": _mean([correct[:, labels == c].mean(dim=1) for c in classes]),
        "auc": _mean([auc(odds[:, c], labels == c) for c in classes]),
    }
