"""Finds the columns in which new rows are unlike the training rows."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import xlogy

from fedsiege.data.arrays import Array
from fedsiege.tables.encoder import ColumnEncoder, Encoder
from fedsiege.tables.id_parts import ends_in_a_period, words_of
from fedsiege.tables.readings import Values

NOTABLE_GAP = 0.2
LARGE_GAP = 0.3
"""Between the shares of the new rows and of the training rows that have some kind of value."""
FALSE_ALARMS = 5e-5
"""The chance of a gap in one range of values, over all columns. Many ranges are tried."""
_AMOUNT_WORDS = frozenset(["per", "a", "each", "last", "this", "avg", "mean", "total"])
_QUANTILES = (0, 0.01, *np.linspace(0.05, 0.95, 19), 0.99, 1)


@dataclass(frozen=True)
class Change:
    column: ColumnEncoder
    kind: Literal["blanks", "unknown categories", "categories", "numbers"]
    share: float
    """Of the new rows."""
    share_in_training: float
    values: Array
    """The new ones."""
    category: str = ""
    """The one whose share has changed most."""

    @property
    def is_large(self) -> bool:
        return abs(self.share - self.share_in_training) > LARGE_GAP


def blanks(column: ColumnEncoder, values: Array) -> Array:
    return np.asarray(values == "" if column.is_category else np.isnan(values))


def blank_share(column: ColumnEncoder) -> float:
    """In training. Blanks among categories count only if they were common enough for a feature."""
    if column.is_category:
        return column.mean[column.categories.index("")] if "" in column.categories else 0.0
    return column.mean[-1] if column.marks_blanks else 0.0


def empty_rows(encoder: Encoder, values: Values) -> Array:
    """The rows that are blank in every column, if training had none such."""
    empty = np.all([blanks(column, values[column.key]) for column in encoder.columns], axis=0)
    return np.asarray(empty & any(blank_share(column) == 0 for column in encoder.columns))


class _Histogram:
    """Counts numbers between the training rows' quantiles, and on each of those."""

    def __init__(self, training: Array) -> None:
        self._edges = np.unique(np.quantile(training, _QUANTILES, method="nearest"))
        self.rows, self.shares = len(training), self.range_shares(training)

    def range_shares(self, numbers: Array) -> Array:
        """The share of the numbers in every run of neighboring bins."""
        bins = np.searchsorted(self._edges, numbers) + np.searchsorted(
            self._edges, numbers, "right"
        )
        counts = np.bincount(bins, minlength=2 * len(self._edges) + 1)
        below = np.concatenate([[0], counts.cumsum()]) / len(numbers)
        return np.asarray((below[None, :] - below[:, None])[np.triu_indices(len(below), 1)])


class DriftCheck:
    """Compares new rows of one party with its training rows."""

    def __init__(
        self, encoder: Encoder, training: Array, rows_per_entity: float, all_columns: int
    ) -> None:
        """`training` has its features, [row, feature]. `all_columns` counts every party's."""
        self._encoder, self._rows = encoder, len(training)
        # The rows of one entity are alike, so they are not that many pieces of evidence.
        self._needed = rows_per_entity * math.log(all_columns / FALSE_ALARMS)
        self._histograms = {}
        for column, place in zip(encoder.columns, encoder.slices(), strict=True):
            if column.reading.kind == "number":
                features = training[:, place]
                marks = features[:, -1]
                filled = marks == marks.min() if column.marks_blanks else slice(None)
                self._histograms[column.key] = _Histogram(features[filled, 0])

    def changes(self, values: Values) -> list[Change]:
        """At most one for each column: the one with the largest gap."""
        found = []
        for column in self._encoder.columns:
            if len(new := values[column.key]) > 1:
                each = filter(None, (self._in_blanks(column, new), self._in_values(column, new)))
                found += sorted(each, key=lambda c: -abs(c.share - c.share_in_training))[:1]
        return found

    def _in_blanks(self, column: ColumnEncoder, values: Array) -> Change | None:
        now, before = blanks(column, values).mean(keepdims=True), np.array([blank_share(column)])
        if now > before and self._largest_gap(now, len(values), before, self._rows) is not None:
            return Change(column, "blanks", now[0], before[0], values)
        return None

    def _in_values(self, column: ColumnEncoder, values: Array) -> Change | None:
        filled = values[~blanks(column, values)]
        if not len(filled) or _is_a_later_period(column, filled):
            return None
        if column.is_category:
            now, before = column.unscaled(values).mean(axis=0), np.array(column.mean)
            if (place := self._largest_gap(now, len(values), before, self._rows)) is None:
                return None
            if now[-1] - before[-1] > NOTABLE_GAP:
                return Change(column, "unknown categories", now[-1], before[-1], filled)
            category = [*column.categories, "a rare category"][place]
            return Change(column, "categories", now[place], before[place], filled, category)
        if not (histogram := self._histograms.get(column.key)):
            return None
        numbers, limits = column.features(filled)[:, 0], self._encoder.input_range
        now = histogram.range_shares(numbers.clip(*limits) if limits else numbers)
        place = self._largest_gap(now, len(filled), histogram.shares, histogram.rows)
        if place is None:
            return None
        return Change(column, "numbers", now[place], histogram.shares[place], filled)

    def _largest_gap(self, now: Array, rows: int, before: Array, rows_before: int) -> int | None:
        """The place of the shares that differ most, among those that differ beyond chance.

        The evidence is the log-likelihood ratio of the G-test.
        """
        pooled = (rows * now + rows_before * before) / (rows + rows_before)
        evidence = (rows + rows_before) * _entropy(pooled)
        evidence -= rows * _entropy(now) + rows_before * _entropy(before)
        gaps = np.where(evidence > self._needed, abs(now - before), 0)
        return int(gaps.argmax()) if gaps.max() > NOTABLE_GAP else None


def _is_a_later_period(column: ColumnEncoder, values: Array) -> bool:
    """New rows rightly differ in a column such as "order_month". "pay_per_month" is an amount."""
    if not ends_in_a_period(column.name) or _AMOUNT_WORDS.intersection(words_of(column.name)):
        return False
    return column.is_category or bool(np.median(values) < 30 * max(column.median, 1))


def _entropy(shares: Array) -> Array:
    shares = shares.clip(0, 1)
    return np.asarray(-xlogy(shares, shares) - xlogy(1 - shares, 1 - shares))
