"""Matches the rows of several files, by ID or by position."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pandas as pd

from fedsiege.data.arrays import Array
from fedsiege.data.tables.files import Sheet
from fedsiege.errors import UserError

JOINT = "\x1f"
"""Stands between the parts of an ID of several columns."""
_GARBLED = "[ÂÃÄÅÐÑ][^\x00-\x7fÀ-ÿ]"
"""What the two bytes of a letter in UTF-8 become in Windows' encoding."""


@dataclass(frozen=True)
class Joined:
    ids: list[str]
    """In an order that the files' own does not change. Without IDs, the row numbers."""
    cells: dict[str, pd.DataFrame]
    """Each file's matched rows, in that order and still indexed by line."""
    notices: list[str]
    known: dict[str, Array]
    """Which of the IDs each file has."""


def shown(id: str) -> str:
    return '"' + id.replace(JOINT, ", ")[:60] + '"'


def _ids(sheet: Sheet, names: Sequence[str]) -> "pd.Series[str]":
    cure = f"A file can have its own name for the ID: --id {sheet.path.stem}=COLUMN."
    columns = [sheet.require(name, "the ID", cure) for name in names]
    for column in columns:
        values = sheet.cells[column]
        if (blank := values == "").any():
            raise UserError(
                f"{sheet.place(column, blank.idxmax())}: the ID is blank ({blank.sum():,} in "
                "all). Fill it in, or remove the row if it is a total or a note."
            )
        if (rounded := values.str.fullmatch(r"\d[.,]\d+E\+\d\d")).any():
            raise UserError(
                f"{sheet.place(column, rounded.idxmax())}: a spreadsheet has rounded the ID to "
                f"{shown(values[rounded].iloc[0])}. Export that column as text."
            )
    ids = reduce(lambda a, b: a + JOINT + b, (sheet.cells[column] for column in columns))
    ids = ids.str.normalize("NFC")
    if len(repeated := ids[ids.duplicated(keep=False)]):
        first, count = repeated.iloc[0], repeated.nunique()
        lines = " and ".join(map(str, repeated.index[repeated == first][:2]))
        title = ", ".join(sheet.names[column] for column in columns)
        raise UserError(
            f'{sheet.path}: {count:,} ID{"s" * (count > 1)} in column "{title}" '
            f"occur{'s' * (count == 1)} more than once (first: {shown(first)}, lines {lines}). "
            "Give each party one row per ID."
        )
    return ids


def _lookalikes(sheets: Mapping[str, Sheet], ids: Mapping[str, "pd.Series[str]"]) -> list[str]:
    """IDs are text, so 007 is not 7. But where that is why rows are lost, the user should know."""

    def unmatched(own: str, other: str) -> dict[str, str]:
        # With this many strings to look for, `isin` takes ten times as long.
        lost = ids[own][pd.Index(ids[other]).get_indexer(pd.Index(ids[own])) < 0]
        if lost.empty:
            return {}
        loose = lost.str.lower().str.replace(r"\b0+(\d)", r"\1", regex=True)
        loose = loose.str.replace(r"\.0+\b|[ ,']|[^\x00-\x7f]", "", regex=True)
        return {key: id for key, id in zip(loose, lost, strict=True) if key}

    first, *rest = ids
    found = []
    for other in rest:
        ours, theirs = unmatched(first, other), unmatched(other, first)
        if alike := sorted(ours.keys() & theirs.keys()):
            pair = {sheets[first].path: ours[alike[0]], sheets[other].path: theirs[alike[0]]}
            named = " is not ".join(f"{shown(id)} in {path.name}" for path, id in pair.items())
            text = f"IDs are compared as text, and {len(alike):,} differ only in spelling: {named}."
            if garbled := [path for path, id in pair.items() if re.search(_GARBLED, id)]:
                text += (
                    f" {garbled[0].name} looks like UTF-8 that was read as something else. Give "
                    "each file its own encoding (--encoding NAME=cp1252)."
                )
            found.append(text)
    return found


def by_id(
    sheets: Mapping[str, Sheet],
    columns: Mapping[str, Sequence[str]],
    leading: Sequence[str],
    strict: bool = True,
) -> Joined:
    """Keeps the rows that every `leading` file has, or without one, those that any file has.

    If `strict`, every file must have some of them.
    """
    ids = {role: _ids(sheet, columns[role]) for role, sheet in sheets.items()}
    each = [set(ids[role].tolist()) for role in leading or ids]
    kept = sorted(set.intersection(*each) if leading else set.union(*each))
    notices = _lookalikes(sheets, ids)
    places = {role: pd.Index(own).get_indexer(pd.Index(kept)) for role, own in ids.items()}
    strangers = [role for role, own in places.items() if (own < 0).all()]
    if strangers and (strict or not kept):
        examples = ", ".join(f"{sheets[r].path} has {shown(own.min())}" for r, own in ids.items())
        raise UserError(
            f'No value of column "{", ".join(next(iter(columns.values())))}" is in every file: '
            f"{examples}. {' '.join(notices)}{' ' * bool(notices)}Spell the IDs alike, or name "
            "another column."
        )
    notices += [f"{sheets[role].path.name} has none of the other IDs." for role in strangers]
    cells = {role: sheets[role].cells.iloc[own[own >= 0]] for role, own in places.items()}
    return Joined(kept, cells, notices, {role: own >= 0 for role, own in places.items()})


def by_position(sheets: Mapping[str, Sheet]) -> Joined:
    counts = {len(sheet.cells) for sheet in sheets.values()}
    if len(counts) > 1:
        sizes = ", ".join(f"{sheet.path} has {len(sheet.cells):,}" for sheet in sheets.values())
        raise UserError(
            f"Rows are matched by position, but their numbers differ: {sizes}. Blank rows do not "
            "count. Give every file the same rows, or match them by an ID."
        )
    numbers = [str(row + 1) for row in range(counts.pop())]
    cells = {role: sheet.cells for role, sheet in sheets.items()}
    return Joined(numbers, cells, [], dict.fromkeys(sheets, np.ones(len(numbers), bool)))
