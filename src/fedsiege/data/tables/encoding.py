"""From columns to a party's features. scikit-learn fits it, and plain numbers store it."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
import pandas as pd
from pydantic import BaseModel

from fedsiege.data.arrays import Array
from fedsiege.data.tables.readings import Reading
from fedsiege.data.tables.values import FEW
from fedsiege.settings.fields import added_later, counted

MAX_CATEGORIES = {"plain": 50, "robust": 500}
"""Rarer ones share a feature, with those that training never saw."""
SQUASH = 4.0
"""Robust features approach this many spreads from the median, and never pass it."""
DAYS_A_YEAR = 365.2425


class Column(BaseModel):
    """How one column becomes features."""

    name: str
    """Folded."""
    median: float | None = None
    """Stands in for a blank number. None for a column of categories."""
    marks_blanks: bool = False
    categories: list[str] = []
    mean: list[float] = []
    scale: list[float] = []
    spread: float | None = added_later(None)
    """If set, distances from the median are squashed in units of this."""
    reading: Reading | None = added_later(None)

    @property
    def how(self) -> Reading:
        return self.reading or Reading(kind="category" if self.median is None else "number")

    def in_words(self) -> str:
        how = self.how
        if how.kind == "category":
            return f"category, with {counted(len(self.categories), 'value')}"
        details = [f'in "{how.unit}"'] * bool(how.unit) + ["decimal comma"] * (how.decimal == ",")
        details += [how.format] * ("%" in how.format) + ["with blanks"] * self.marks_blanks
        return ", ".join([how.kind, *details])

    @cached_property
    def _codes(self) -> pd.Index:
        return pd.Index(self.categories)

    def raw(self, values: Array) -> Array:
        """[row, feature]. A number comes first, and the mark of a blank last."""
        if self.median is None:
            hot = np.zeros((len(values), len(self.categories) + 1))
            hot[np.arange(len(values)), self._codes.get_indexer(pd.Index(values))] = 1
            return hot  # an unknown one, -1, takes the last
        blank = np.isnan(values)
        filled = np.where(blank, self.median, values)
        first = squashed((filled - self.median) / self.spread) if self.spread else filled
        seasons = calendar(filled) if self.reading and self.reading.kind == "date" else []
        return np.column_stack([first, *seasons, *[blank] * self.marks_blanks])

    def features(self, values: Array) -> Array:
        return np.asarray((self.raw(values) - self.mean) / self.scale)


def squashed(distance: Array) -> Array:
    """The smooth clipping of Holzmüller et al. (2024), as in skrub's `SquashingScaler`."""
    return np.asarray(distance / np.sqrt(1 + (distance / SQUASH) ** 2))


def calendar(days: Array) -> list[Array]:
    """The time of year, and whether it is a weekend. Day 0 was a Thursday."""
    angle = 2 * np.pi * days / DAYS_A_YEAR
    return [np.sin(angle), np.cos(angle), (np.floor(days) + 3) % 7 >= 5]


def why_useless(name: str, values: pd.Series, declared: bool) -> str | None:
    """`values` are the training rows'. A column of a `declared` type is taken for no ID."""
    numeric = values.dtype.kind == "f"
    filled = values.dropna() if numeric else values[values != ""]
    distinct = filled.nunique()
    if not distinct:
        return "is empty"
    if distinct == 1 and len(filled) == len(values):
        return "is constant"
    if distinct <= FEW or declared:
        return None
    if not numeric:
        if filled.str.match(r"\d{1,4}[-./]\d{1,2}[-./]\d{1,4}").all():
            return "holds dates (turn them into numbers, such as an age in days)"
        return "is free text or an ID" if distinct > len(filled) / 2 else None
    serial = filled.max() - filled.min() < 4 * distinct or re.search(r"\b(id|no|key)$", name)
    unique_whole = distinct == len(filled) and (filled % 1 == 0).all()
    return "looks like an ID or a row number" if unique_whole and serial else None


def fit(name: str, values: pd.Series, reading: Reading | None, features: str) -> Column:
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    own, column = values.to_numpy(), Column(name=name, reading=reading)
    if values.dtype.kind == "f":
        column.median, column.marks_blanks = float(np.nanmedian(own)), values.hasnans
        if features == "robust":
            column.spread = _spread(own[~np.isnan(own)])
    else:
        encoder = OneHotEncoder(min_frequency=2, max_categories=MAX_CATEGORIES[features] + 1)
        rare = encoder.fit(own.reshape(-1, 1)).infrequent_categories_[0]
        column.categories = sorted(set(encoder.categories_[0]) - set(() if rare is None else rare))
    scaler = StandardScaler().fit(column.raw(own))
    column.mean = scaler.mean_.tolist()
    # Indicators are only centered: scaling would blow a rare one up.
    column.scale = [1.0] * len(column.mean)
    if column.median is not None:
        column.scale[0] = float(scaler.scale_[0])
    return column


def _spread(values: Array) -> float:
    """The standard deviation of a normal column with these quartiles.

    Where those are equal, it is the typical distance of the other values.
    """
    low, median, high = np.quantile(values, [0.25, 0.5, 0.75])
    others = np.abs(values[values != median] - median)
    return float((high - low) / 1.349 or (np.median(others) if len(others) else 1))


def encode(columns: Sequence[Column], values: Mapping[str, Array]) -> Array:
    """[row, feature]."""
    return np.hstack([c.features(values[c.name]).astype(np.float32) for c in columns])


def slices(columns: Sequence[Column]) -> list[slice]:
    """Where each column's features lie."""
    ends = np.cumsum([len(column.mean) for column in columns]).tolist()
    return [slice(end - len(c.mean), end) for c, end in zip(columns, ends, strict=True)]


def widened(features: Array, known: Array, width: int) -> Array:
    """Features for every row, from those of the `known` rows.

    Zeros fill the width, so that the folds of a table have one shape. The last feature is 1 for a
    row that the party lacks.
    """
    wide = np.zeros((len(known), width), np.float32)
    wide[known, : features.shape[1]] = features
    wide[~known, -1] = 1
    return wide
