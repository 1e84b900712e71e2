"""Finds the header among the first lines of a text file or a workbook."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from fedsiege.errors import UserError
from fedsiege.settings.table_files import TableFile, folded
from fedsiege.tables.columns import NoRows

HEAD_ROWS = 100
"""The separator and the header are looked for in this many rows."""

Line = tuple[int, list[str]]
"""A row's line number, and its cells."""


def find_header(path: Path, head: Sequence[Line], file: TableFile, anchors: Sequence[str]) -> Line:
    """`head` has the first lines that are not blank. A title or notes can stand above a header."""
    if len(head) < 2:
        raise NoRows.in_file(path)
    if file.header_row:
        named = [line for line in head if line[0] == file.header_row]
        if not named:
            raise UserError(f"{path}, line {file.header_row}: is empty. Correct header_row.")
        return named[0]
    widths = Counter(len(cells) for _, cells in head)
    usual_width = max(widths, key=lambda width: (widths[width], width))
    wanted = {folded(anchor) for anchor in anchors}
    wide = [line for line in head if 2 * sum(map(bool, line[1])) > usual_width]
    anchored = [line for line in head if wanted & {*map(folded, line[1])}]
    number, cells = ([line for line in anchored if line in wide] or anchored or wide or head)[0]
    if not anchored and all(re.fullmatch(r"[-+\d.,eE ]*", cell) for cell in cells):
        raise UserError(
            f"{path}, line {number}: holds numbers where column names were expected. Add a "
            f"header, or set header_row: {number} if this is one."
        )
    return number, cells
