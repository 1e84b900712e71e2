"""What the models with and without each partner score, with intervals that cover the rows."""

from collections.abc import Collection, Mapping, Sequence
from typing import Literal

import numpy as np

from fedsiege.analysis.row_scores import scorer
from fedsiege.analysis.statistics import Estimate
from fedsiege.data.arrays import Array
from fedsiege.settings.vertical.cell import PARTY_NAMES
from fedsiege.tables.routing import route

RESAMPLES = 400
LEAST_FOLDS = 2

Learner = Literal["network", "boosting"]


class Comparison:
    """Each row is answered as in use: by the largest model whose parties all have it."""

    def __init__(
        self, seeds: Sequence[Mapping[str, Array]], parties: Sequence[str], folds: int | None
    ) -> None:
        """`seeds` has the arrays of `worker/compare_models.py`. Without folds, they share rows."""
        self._seeds, self._parties, self._folds = seeds, list(parties), folds
        names = [name.partition("/") for name in seeds[0]]
        self._absences = sorted(absent for kind, _, absent in names if kind == "network")
        letters = PARTY_NAMES[: len(parties)]
        self._uses = np.array(
            [[letter not in absent for letter in letters] for absent in self._absences]
        )

    def tested_labels(self) -> Array:
        """Of every row that is tested, once."""
        return np.concatenate([seed["labels"] for seed in self._seeds[: self._folds or 1]])

    def tests(self, party: str) -> bool:
        return any(seed["known"][:, self._parties.index(party)].any() for seed in self._seeds)

    def score(self, name: str, learner: Learner, without: Collection[str] = ()) -> Estimate:
        found = self._estimate(self._trials(name, learner, without, None))
        assert found, "the labels vary among every seed's test rows"
        return found

    def gain(self, name: str, learner: Learner, party: str, covered: bool) -> Estimate | None:
        """Given all the others. None if the rows that it `covered` are too few for the score."""
        among = party if covered else None
        joint, rest = (self._trials(name, learner, without, among) for without in ((), [party]))
        return self._estimate(joint - rest)

    def _answers(self, seed: Mapping[str, Array], learner: str, without: Collection[str]) -> Array:
        known = seed["known"] & [party not in without for party in self._parties]
        # A party that every model uses counts as present, so that every row has a model.
        known |= self._uses.all(axis=0)
        each = np.stack([seed[f"{learner}/{absent}"] for absent in self._absences])
        return np.asarray(each[route(known, self._uses), np.arange(len(known))])

    def _trials(
        self, name: str, learner: str, without: Collection[str], among: str | None
    ) -> Array:
        """The score of each seed. On a single split, those of resampled rows follow."""
        scorers, weights = [], []
        for seed in self._seeds:
            scorers.append(scorer(name, self._answers(seed, learner, without), seed["labels"]))
            everyone = np.ones(len(seed["labels"]))
            weights.append(seed["known"][:, self._parties.index(among)] if among else everyone)
        trials = [
            score(counts.astype(float)) for score, counts in zip(scorers, weights, strict=True)
        ]
        if not self._folds:
            groups = np.unique(self._seeds[0]["groups"], return_inverse=True)[1]
            random, count = np.random.default_rng(0), groups.max() + 1
            for turn in range(RESAMPLES):
                drawn = np.bincount(random.integers(count, size=count), minlength=count)
                trials.append(scorers[turn % len(scorers)](weights[0] * drawn[groups] * 1.0))
        return np.array(trials)

    def _estimate(self, trials: Array) -> Estimate | None:
        seeds, resampled = (part[~np.isnan(part)] for part in np.split(trials, [len(self._seeds)]))
        if self._folds:
            enough = len(seeds) >= max(LEAST_FOLDS, len(self._seeds) / 2)
            return Estimate.of(seeds, overlap=1 / (self._folds - 1)) if enough else None
        if 2 * len(resampled) < RESAMPLES:
            return None
        return Estimate(float(seeds.mean()), float(1.96 * resampled.std(ddof=1)), tuple(seeds))
