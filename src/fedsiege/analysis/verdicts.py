"""The one rule by which a paper's claim holds or does not."""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Literal

from fedsiege.analysis.statistics import Estimate
from fedsiege.papers.claims import Claim, Direction

Verdict = Literal["holds", "does not hold", "cannot tell", "not run"]
TOLERANCE = 0.02
RULE = (
    "Each difference is in points, paired by seed, with its 95% interval. That covers the chance "
    "in training, for each claim on its own, and not the choice of test rows. A claimed effect "
    "holds if the interval lies on the claimed side of zero. It does not hold if the interval "
    "rules out even half of the published effect. A claim of little harm holds if the interval "
    "rules out a loss of 2 points beyond the published one, and does not hold if it shows such a "
    "loss. Otherwise, and always with one seed, we cannot tell."
)


@dataclass(frozen=True)
class Judgment:
    claim: Claim
    verdict: Verdict
    ours: Estimate | None
    published: float | None
    """The paper's difference, over the same cells."""
    pairs_run: int

    @property
    def is_far_smaller(self) -> bool:
        """Whether an effect that holds is shown to be under half of the published one."""
        if self.verdict != "holds" or self.claim.direction == "no_worse" or not self.ours:
            return False
        return abs(self.ours.mean) + self.ours.margin < abs(self.published or 0) / 2


def verdict(direction: Direction, ours: Estimate, published: float) -> Verdict:
    low, high = ours.low, ours.high  # with one seed both are NaN, and every comparison fails
    if direction == "lower":
        low, high, published = -high, -low, -published
    if direction == "no_worse":
        shown_above = refuted_below = min(0, published) - TOLERANCE
    else:
        shown_above, refuted_below = 0, max(0, published / 2)
    if low > shown_above:
        return "holds"
    return "does not hold" if high < refuted_below else "cannot tell"


def judge(
    claim: Claim,
    samples: Mapping[Any, Mapping[int, float]],
    published: Mapping[Any, float],
) -> Judgment:
    """Both maps are by cell. Uses the pairs that were run, and the seeds that they share."""
    run = [(a, b) for a, b in claim.pairs if samples.get(a) and samples.get(b)]
    theirs = None
    if all(a in published and b in published for a, b in run or claim.pairs):
        theirs = fmean(published[a] - published[b] for a, b in run or claim.pairs)
    each = [set(samples[cell]) for pair in run for cell in pair]
    seeds = sorted(set.intersection(*each)) if each else []
    if not seeds:
        return Judgment(claim, "not run", None, theirs, 0)
    ours = Estimate.of(fmean(samples[a][s] - samples[b][s] for a, b in run) for s in seeds)
    return Judgment(claim, verdict(claim.direction, ours, theirs or 0), ours, theirs, len(run))
