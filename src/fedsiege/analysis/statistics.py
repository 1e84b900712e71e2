"""Summaries over seeds."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from fedsiege.settings.table_files import Tables
from fedsiege.settings.vertical.cell import VerticalCell
from fedsiege.store.outcomes import RunOutcome

SCORE_NAMES = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "auc": "AUC",
    "r2": "R²",
    "mae": "mean absolute error",
}
COLLAPSE_MARGIN = 0.02
"""A run has collapsed if it beats always guessing the commonest class by no more than this."""
ROUNDING = 0.00005
"""CC-VFed prints hundredths of a percent."""


def points(share: float, sign: str = "") -> str:
    """In percent or percentage points, and never as -0.0."""
    return f"{100 * share:{sign}z.1f}"


@dataclass(frozen=True)
class Estimate:
    mean: float
    margin: float
    """Half the width of Student's 95% interval for the mean. NaN for a single seed."""
    sample: tuple[float, ...]
    overlap: float = 0.0
    """For folds, the test rows over the training rows.

    Folds share rows, so their mean is less sure than that of independent samples. Nadeau and Bengio
    (2003) correct its variance by this share of one fold's.
    """

    @classmethod
    def of(cls, values: Iterable[float], level: float = 0.95, overlap: float = 0.0) -> "Estimate":
        sample = np.fromiter(values, float)
        if len(sample) < 2:
            return cls(float(sample[0]), math.nan, tuple(sample), overlap)
        error = sample.std(ddof=1) / math.sqrt(len(sample)) * math.sqrt(1 + len(sample) * overlap)
        margin = float(stdtrit(len(sample) - 1, (1 + level) / 2) * error)
        return cls(float(sample.mean()), margin, tuple(sample), overlap)

    def less(self, other: "Estimate", level: float = 0.95) -> "Estimate":
        """The difference seed by seed. Both samples have the same seeds, in the same order."""
        differences = (a - b for a, b in zip(self.sample, other.sample, strict=True))
        return Estimate.of(differences, level, self.overlap)

    @property
    def low(self) -> float:
        return self.mean - self.margin

    @property
    def high(self) -> float:
        return self.mean + self.margin

    @property
    def is_a_gain(self) -> bool:
        """The one rule by which a party helps: the whole interval of what it adds is above zero."""
        return self.low > 0

    def percent(self, sign: str = "") -> str:
        """Two seeds give a uselessly wide interval, so then both values are shown instead."""
        mean = points(self.mean, sign)
        if len(self.sample) == 2:
            return f"{mean} ({', '.join(points(value, sign) for value in self.sample)})"
        return mean if math.isnan(self.margin) else f"{mean} ± {100 * self.margin:.1f}"

    def bounds(self) -> tuple[float, float]:
        """The interval, cut to the range of a share. Only an R² can lie under 0."""
        low, high = np.clip([self.low, self.high], 0 if min(self.sample) >= 0 else None, 1)
        return float(low), float(high)


def fold_overlap(cell: VerticalCell) -> float:
    """`Estimate.overlap` for this cell's runs."""
    folds = cell.dataset.folds if isinstance(cell.dataset, Tables) else None
    return 1 / (folds - 1) if folds else 0.0


def describe_mean(seed_counts: Iterable[int]) -> str:
    """What `Estimate.percent` shows for cells with these many seeds."""
    counts = sorted(set(seed_counts) - {0}) or [0]
    if counts[-1] < 3:
        return "the mean of 2 seeds, with both in brackets" if counts[-1] == 2 else "one seed"
    seeds = " to ".join(map(str, dict.fromkeys([counts[0], counts[-1]])))
    return f"the mean over {seeds} seeds ± its 95% interval"


def guessing(outcome: RunOutcome, score: str) -> float:
    """The score of always guessing the commonest class or the mean, from any run's outcome."""
    chance = {"r2": 0.0, "auc": 0.5, "balanced_accuracy": 1 / outcome.classes}
    return float(chance.get(score, outcome.majority))


def blind_guess(score: str) -> str:
    return "the mean" if score in ("r2", SCORE_NAMES["r2"]) else "the commonest class"


def collapsed(outcome: RunOutcome, score: str) -> bool:
    return outcome.scores[score] <= guessing(outcome, score) + COLLAPSE_MARGIN


@dataclass(frozen=True)
class CellScores:
    """The scores of one cell's runs, by seed. Empty for a cell that was not run."""

    accuracy: dict[int, float]
    collapsed: int = 0
    diverged: int = 0
    published: float | None = None
    overlap: float = 0.0

    @property
    def estimate(self) -> Estimate:
        return Estimate.of(self.accuracy.values(), overlap=self.overlap)

    @property
    def covers_published(self) -> bool | None:
        if self.published is None or not self.accuracy:
            return None
        scores = self.accuracy.values()
        return min(scores) - ROUNDING <= self.published <= max(scores) + ROUNDING

    @property
    def percentile(self) -> float | None:
        """The percentage of our seeds under the published value. One that equals it counts half."""
        if self.published is None or not self.accuracy:
            return None
        gaps = self.published - np.array(list(self.accuracy.values()))
        return float(100 * np.where(abs(gaps) <= ROUNDING, 0.5, gaps > 0).mean())

    def numbers(self) -> dict[str, object]:
        """The cell as CSV columns."""
        ours: dict[str, object] = dict.fromkeys(
            ["mean", "ci_low", "ci_high", "min", "max", "collapsed", "diverged"], "not run"
        )
        if self.accuracy:
            estimate, scores = self.estimate, self.accuracy.values()
            ours = {
                "mean": estimate.mean,
                "ci_low": estimate.bounds()[0],
                "ci_high": estimate.bounds()[1],
                "min": min(scores),
                "max": max(scores),
                "collapsed": self.collapsed / len(scores),
                "diverged": self.diverged / len(scores),
            }
        theirs = {"published": self.published, "published_in_range": self.covers_published}
        theirs["published_percentile"] = self.percentile
        return {"seeds": len(self.accuracy)} | ours | theirs
