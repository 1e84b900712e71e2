"""Scores from each row's answer, with weights on the rows. They agree with the trainer's.

A weight of 0 leaves a row out, and whole numbers make a bootstrap sample. A score is NaN where the
weighted rows cannot give it, as with an AUC of one class.
"""

from collections.abc import Callable

import numpy as np

from fedsiege.data.arrays import Array

Scorer = Callable[[Array], float]
"""From the weights [row] to the score."""


def _mean(values: Array, weights: Array) -> float:
    total = weights.sum()
    return float(values @ weights / total) if total else np.nan


def _defined_mean(values: list[float]) -> float:
    defined = [value for value in values if not np.isnan(value)]
    return float(np.mean(defined)) if defined else np.nan


def _auc(scores: Array, members: Array) -> Scorer:
    distinct, ranks = np.unique(scores, return_inverse=True)

    def score(weights: Array) -> float:
        others = np.bincount(ranks, weights * ~members, len(distinct))
        beaten = (others.cumsum() - others / 2)[ranks]
        return _mean(beaten, weights * members) / others.sum() if others.any() else np.nan

    return score


def _r2(errors: Array, labels: Array) -> Scorer:
    def score(weights: Array) -> float:
        variance = _mean((labels - _mean(labels, weights)) ** 2, weights)
        return 1 - _mean(errors**2, weights) / variance if variance > 1e-12 else np.nan

    return score


def scorer(name: str, outputs: Array, labels: Array) -> Scorer:
    """`outputs` are log-probabilities [row, class], or numbers [row, 1]."""
    if name in ("r2", "mae"):
        errors = outputs[:, 0].astype(float) - labels
        return _r2(errors, labels) if name == "r2" else lambda weights: _mean(abs(errors), weights)
    classes = np.unique(labels)
    if name == "auc":
        each = [_auc(outputs[:, own], labels == own) for own in classes]
        return lambda weights: _defined_mean([score(weights) for score in each])
    hits = outputs.argmax(axis=1) == labels
    if name == "accuracy":
        return lambda weights: _mean(hits, weights)
    return lambda weights: _defined_mean([_mean(hits, weights * (labels == c)) for c in classes])
