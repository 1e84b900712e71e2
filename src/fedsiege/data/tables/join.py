"""Matches the rows of several files, by ID or by position."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import pandas as pd

from fedsiege.data.tables.files import Sheet
from fedsiege.errors import UserError

JOINT = "\x1f"
"""Stands between the parts of an ID of several columns."""


@dataclass(frozen=True)
class Joined:
    ids: list[str]
    """In an order that the files' own does not change. Without IDs, the row numbers."""
    cells: dict[str, pd.DataFrame]
    """Each file's matched rows, in that order and still indexed by line."""
    notices: list[str]


def shown(id: str) -> str:
    return '"' + id.replace(JOINT, ", ")[:60] + '"'


def _ids(sheet: Sheet, names: Sequence[str]) -> "pd.Series[str]":
    columns = [sheet.require(name, "the ID") for name in names]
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
        loose = lost.str.lower().str.replace(r"\b0+(\d)", r"\1", regex=True)
        return dict(zip(loose.str.replace(r"\.0+\b|[ ,']", "", regex=True), lost, strict=True))

    first, *rest = ids
    found = []
    for other in rest:
        ours, theirs = unmatched(first, other), unmatched(other, first)
        if alike := sorted(ours.keys() & theirs.keys()):
            found.append(
                f"IDs are compared as text, and {len(alike):,} differ only in spelling: "
                f"{shown(ours[alike[0]])} in {sheets[first].path.name} is not "
                f"{shown(theirs[alike[0]])} in {sheets[other].path.name}."
            )
    return found


def by_id(sheets: Mapping[str, Sheet], columns: Sequence[str]) -> Joined:
    ids = {role: _ids(sheet, columns) for role, sheet in sheets.items()}
    shared = sorted(set.intersection(*map(set, ids.values())))
    notices = _lookalikes(sheets, ids)
    if not shared:
        examples = ", ".join(f"{sheets[r].path} has {shown(own.min())}" for r, own in ids.items())
        raise UserError(
            f'No value of column "{", ".join(columns)}" is in every file: {examples}. '
            f"{' '.join(notices)}{' ' * bool(notices)}Spell the IDs alike, or name another column."
        )
    kept = pd.Index(shared)
    cells = {r: sheets[r].cells.iloc[pd.Index(own).get_indexer(kept)] for r, own in ids.items()}
    return Joined(shared, cells, notices)


def by_position(sheets: Mapping[str, Sheet]) -> Joined:
    counts = {len(sheet.cells) for sheet in sheets.values()}
    if len(counts) > 1:
        sizes = ", ".join(f"{sheet.path} has {len(sheet.cells):,}" for sheet in sheets.values())
        raise UserError(
            f"Rows are matched by position, but their numbers differ: {sizes}. Blank rows do not "
            "count. Give every file the same rows, or match them by an ID."
        )
    numbers = [str(row + 1) for row in range(counts.pop())]
    return Joined(numbers, {role: sheet.cells for role, sheet in sheets.items()}, [])
