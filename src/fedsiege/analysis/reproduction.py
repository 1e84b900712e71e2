"""How close our seeds come to a published table, which is one run for each cell."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fedsiege.analysis.statistics import CellScores

CLOSE = 0.05
ENOUGH_SEEDS = 19
"""With these, a table like ours is the farthest of all in one case of 20."""
RULE = (
    "A gap is the distance to the published value in points, averaged over a table's cells. The "
    "cells of one seed go together, so each seed's table is also compared on its own. A table "
    "reproduces if our means are within 5 points. Failing that, it matches one seed if a single "
    "seed is. It does not reproduce if it also lies farther from our means than each of at least "
    "19 seeds lies from the means of the others. Otherwise we cannot tell."
)

Outcome = Literal["reproduces", "matches one seed", "does not reproduce", "cannot tell"]


@dataclass(frozen=True)
class Match:
    mean_gap: float
    """Between our means and the published values."""
    nearest_seed: int
    nearest_gap: float
    seeds_as_far: int
    """How many seeds lie at least as far from the others as the published table does from all."""
    seeds: int

    @property
    def outcome(self) -> Outcome:
        if self.mean_gap <= CLOSE:
            return "reproduces"
        if self.nearest_gap <= CLOSE:
            return "matches one seed"
        stands_out = self.seeds >= ENOUGH_SEEDS and not self.seeds_as_far
        return "does not reproduce" if stands_out else "cannot tell"


def match(table: Iterable[CellScores]) -> Match | None:
    """None unless the paper gives every cell, and some seed has run them all."""
    cells = list(table)
    seeds = sorted(set.intersection(*(set(cell.accuracy) for cell in cells)))
    if not seeds or any(cell.published is None for cell in cells):
        return None
    ours = np.array([[cell.accuracy[seed] for cell in cells] for seed in seeds])  # [seed, cell]
    published = np.array([cell.published for cell in cells], float)
    mean_gap = float(abs(ours.mean(axis=0) - published).mean())
    gaps = abs(ours - published).mean(axis=1)
    others = (ours.sum(axis=0) - ours) / max(1, len(seeds) - 1)
    as_far = int((abs(ours - others).mean(axis=1) >= mean_gap).sum())
    return Match(mean_gap, seeds[gaps.argmin()], float(gaps.min()), as_far, len(seeds))
