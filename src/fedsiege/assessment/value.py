"""The one rule by which a partner helps, hurts, brings no gain or stays undecided."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fedsiege.analysis.statistics import Estimate
from fedsiege.assessment.comparison import Comparison

FEWEST_POSITIVES = 20
"""With fewer tested rows of the rarer of two classes, no interval is trusted."""
POWER = (1.96 + 0.84) / 1.96
"""An effect of this many margins is found in four studies of five."""

Verdict = Literal["helps", "hurts", "no_gain", "undecided"]
Doubt = Literal["interval", "covered rows", "positives", "boosting", "not tested"]
Advice = Literal["take it", "decline it", "get more data"]


@dataclass(frozen=True)
class Value:
    gain: Estimate
    """On all rows, given the other parties."""
    covered: Estimate | None
    """On the rows that the partner has."""
    boosting: Estimate
    """The gain on all rows, by gradient boosting."""
    positives: int | None
    """With two classes, the tested rows of the rarer one."""
    min_gain: float
    tested: bool = True
    """Whether the partner has any tested row."""

    @classmethod
    def of(cls, comparison: Comparison, score: str, party: str, min_gain: float) -> "Value":
        gain = comparison.gain(score, "network", party, covered=False)
        boosting = comparison.gain(score, "boosting", party, covered=False)
        assert gain, "the labels vary among every seed's test rows"
        assert boosting
        labels, positives = comparison.tested_labels(), None
        if score != "r2" and len(counts := np.bincount(labels)) == 2:
            positives = int(counts.min())
        covered = comparison.gain(score, "network", party, covered=True)
        return cls(gain, covered, boosting, positives, min_gain, comparison.tests(party))

    @property
    def doubt(self) -> Doubt | None:
        """Why the partner is undecided, if it is."""
        if not self.tested:
            return "not tested"
        if self.positives is not None and self.positives < FEWEST_POSITIVES:
            return "positives"
        if self.gain.is_a_gain:
            return None
        if self.gain.high >= self.min_gain:
            return "interval"
        if self.boosting.is_a_gain and self.boosting.high >= self.min_gain:
            return "boosting"
        if self.gain.high >= 0 and not (self.covered and self.covered.high < self.min_gain):
            return "covered rows"
        return None

    @property
    def verdict(self) -> Verdict:
        if self.doubt:
            return "undecided"
        return "helps" if self.gain.is_a_gain else "hurts" if self.gain.high < 0 else "no_gain"

    @property
    def is_negligible(self) -> bool:
        """Whether even a real gain is shown to be too small, also where the partner has rows."""
        return all(gain and gain.high < self.min_gain for gain in (self.gain, self.covered))

    @property
    def advice(self) -> Advice:
        if self.doubt:
            return "get more data"
        return "take it" if self.verdict == "helps" and not self.is_negligible else "decline it"

    def rows_needed(self, rows: int) -> int | None:
        """About how many rows would decide it, if the gain stays as it was measured.

        The margin falls with the root of the rows, until it clears 0 or `min_gain`.
        """
        if self.doubt in (None, "not tested"):
            return None
        open_gain = self.covered if self.doubt == "covered rows" and self.covered else self.gain
        room = max(open_gain.mean, self.min_gain - open_gain.mean)
        factor = max(2.0, (POWER * open_gain.margin / room) ** 2)
        if self.doubt == "positives":
            factor = max(factor, FEWEST_POSITIVES / max(1, self.positives or 0))
        needed = factor * rows
        return int(round(needed, 1 - math.floor(math.log10(needed))))
