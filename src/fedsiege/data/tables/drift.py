"""Finds the columns in which new rows are unlike the training rows."""

from collections.abc import Mapping, Sequence

import numpy as np

from fedsiege.data.arrays import Array
from fedsiege.data.tables.encoding import Column

LARGE_SHIFT = 0.5
"""In the training rows' standard deviations."""
LARGE_SHARE = 0.3
CLEAR = 5.0
"""In standard errors, so that a few rows that differ by chance raise nothing."""


def blanks(column: Column, values: Array) -> Array:
    return np.asarray(values == "" if column.median is None else np.isnan(values))


def blank_share(column: Column) -> float:
    """In training. Blanks among categories count only if they were common enough for a feature."""
    if column.median is None:
        return column.mean[column.categories.index("")] if "" in column.categories else 0.0
    return column.mean[-1] if column.marks_blanks else 0.0


def _differs(now: Array, before: Array, rows: int) -> Array:
    gap, error = abs(now - before), np.sqrt(before * (1 - before) / rows)
    return np.asarray((gap > LARGE_SHARE) & (gap > CLEAR * error))


def _change(column: Column, values: Array) -> str | None:
    blank, before = blanks(column, values), blank_share(column)
    if blank.mean() > before and _differs(np.array(blank.mean()), np.array(before), len(values)):
        return f"is blank in {blank.mean():.0%} of the rows, against {before:.0%}"
    if column.median is None:
        shares, trained = column.raw(values).mean(axis=0), np.array(column.mean)
        differ = _differs(shares, trained, len(values))
        if differ[-1] and shares[-1] > trained[-1]:
            return f"holds categories that were rare or absent in {shares[-1]:.0%} of the rows"
        return "has its categories in other shares" if differ.any() else None
    if column.how.kind == "date" or blank.all():  # new rows are expected to have later dates
        return None
    filled = values[~blank]
    shift = abs(column.features(filled)[:, 0].mean())
    if shift > LARGE_SHIFT and shift * np.sqrt(len(filled)) > CLEAR:
        return f"has a median of {np.median(filled):,.6g}, against {column.median:,.6g}"
    return None


def warnings(
    source: str,
    columns: Sequence[Column],
    values: Mapping[str, Array],
    spellings: Mapping[str, str],
) -> list[str]:
    changes = ((c.name, _change(c, values[c.name])) for c in columns if len(values[c.name]))
    return [
        f'{source}: "{spellings.get(name, name)}" is unlike the training rows: it {change}. '
        "Check the export."
        for name, change in changes
        if change
    ]


def empty_rows(columns: Sequence[Column], values: Mapping[str, Array]) -> Array:
    """The rows that are blank in every column, if training had none such."""
    empty = np.all([blanks(column, values[column.name]) for column in columns], axis=0)
    return np.asarray(empty & any(blank_share(column) == 0 for column in columns))
