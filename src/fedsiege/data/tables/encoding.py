"""From columns to a party's features. scikit-learn fits it, and plain numbers store it."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from pydantic import BaseModel
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from fedsiege.data.arrays import Array
from fedsiege.data.tables.values import FEW, Numbers, categories

MAX_CATEGORIES = 50
"""Rarer ones share a feature, with those that training never saw."""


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

    def raw(self, values: pd.Series) -> Array:
        if self.median is None:
            codes = pd.Index(self.categories).get_indexer(pd.Index(values))
            return np.eye(len(self.categories) + 1)[codes]  # an unknown one, -1, takes the last
        return np.column_stack([values.fillna(self.median), *[values.isna()] * self.marks_blanks])

    def features(self, values: pd.Series) -> Array:
        return np.asarray((self.raw(values) - self.mean) / self.scale)


def why_useless(name: str, values: pd.Series, categorical: bool) -> str | None:
    """`values` are the training rows' numbers or categories."""
    numeric = values.dtype.kind == "f"
    filled = values.dropna() if numeric else values[values != ""]
    distinct = filled.nunique()
    if not distinct:
        return "is empty"
    if distinct == 1 and len(filled) == len(values):
        return "is constant"
    if distinct <= FEW or categorical:
        return None
    if not numeric:
        if filled.str.match(r"\d{1,4}[-./]\d{1,2}[-./]\d{1,4}").all():
            return "holds dates (turn them into numbers, such as an age in days)"
        return "is free text or an ID" if distinct > len(filled) / 2 else None
    serial = filled.max() - filled.min() < 4 * distinct or re.search(r"\b(id|no|key)$", name)
    unique_whole = distinct == len(filled) and (filled % 1 == 0).all()
    return "looks like an ID or a row number" if unique_whole and serial else None


def fit(name: str, values: pd.Series) -> Column:
    table = values.to_numpy().reshape(-1, 1)
    if values.dtype.kind == "f":
        imputer = SimpleImputer(strategy="median").fit(table)
        column = Column(name=name, median=imputer.statistics_[0], marks_blanks=values.hasnans)
    else:
        encoder = OneHotEncoder(min_frequency=2, max_categories=MAX_CATEGORIES + 1).fit(table)
        rare = encoder.infrequent_categories_[0]
        common = set(encoder.categories_[0]) - set(() if rare is None else rare)
        column = Column(name=name, categories=sorted(common))
    scaler = StandardScaler().fit(column.raw(values))
    column.mean = scaler.mean_.tolist()
    # Indicators are only centered: scaling would blow a rare one up.
    column.scale = [1.0] * len(column.mean)
    if column.median is not None:
        column.scale[0] = float(scaler.scale_[0])
    return column


def encode(columns: Sequence[Column], cells: pd.DataFrame, numbers: Numbers) -> Array:
    """[row, feature]."""
    features = [
        c.features(categories(cells[c.name]) if c.median is None else numbers.read(c.name))
        for c in columns
    ]
    return np.hstack(features).astype(np.float32)
