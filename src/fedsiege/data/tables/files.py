"""Reads one CSV, TSV, Parquet or xlsx file as text cells under a header."""

import csv
import io
import re
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from fedsiege.errors import UserError, suggest
from fedsiege.settings.limits import MAX_BYTES, MAX_CELLS, MAX_COLUMNS, MAX_ROWS
from fedsiege.settings.table_files import TableFile, folded

SEPARATORS = ",;\t|"
HEAD_ROWS = 100
"""The separator and the header are looked for in this many rows."""

Line = tuple[int, list[str]]


class NoRows(UserError):
    """A file that holds at most a header."""


def _no_rows(path: Path, encoding: str = "utf-8") -> NoRows:
    also = f", and that it is {encoding} text" * (encoding != "utf-8")
    return NoRows(f"{path}: holds no rows under a header. Check that it is the right file{also}.")


@dataclass(frozen=True)
class Sheet:
    path: Path
    cells: pd.DataFrame
    """Trimmed text. The index holds line numbers, and the columns their folded names."""
    names: dict[str, str]
    """Each column as the file spells it."""
    decimal: str | None
    """The decimal mark, if the settings give it."""
    likely_decimal: str | None
    """The mark that the format implies, for numbers that could be read either way."""
    notices: list[str]
    typed: frozenset[str] = frozenset()
    """The columns whose numbers were stored as numbers, and so have a decimal point."""

    def require(self, column: str, role: str, cure: str = "") -> str:
        if folded(column) not in self.names:
            known = list(self.names.values())
            hint = suggest(column, known, most=12) + (f" {cure}" if cure else "")
            raise UserError(f'{self.path}: has no column "{column}" ({role}). {hint}')
        return folded(column)

    def place(self, column: str, line: object) -> str:
        return f'{self.path}, line {line}, column "{self.names[column]}"'


def read(file: TableFile, anchors: Sequence[str]) -> Sheet:
    """`anchors` are columns that the header is expected to hold."""
    path = file.path or Path()
    if path.is_dir():
        raise UserError(f"{path}: is a folder. Name a CSV, TSV, Parquet or xlsx file.")
    _within(path, path.stat().st_size, MAX_BYTES, "bytes")
    kind, likely = path.suffix.lower(), "."
    if kind in (".xls", ".ods", ".numbers", ".json", ".gz", ".xz", ".zip", ".bz2"):
        raise UserError(f"{path}: {kind} files are not read. Save it as CSV, xlsx or Parquet.")
    if kind in (".parquet", ".pq"):
        return of_arrow(path, _parquet(path), file.decimal)
    if kind in (".xlsx", ".xlsm"):
        lines = _workbook(path, file.sheet, anchors)
        sheet = _sheet(path, *_under_header(path, lines, file, anchors), file.decimal, likely)
        return replace(sheet, typed=frozenset(sheet.names))
    lines, separator = _delimited(path, file)
    names, cells = _under_header(path, lines, file, anchors)
    return _sheet(path, names, cells, file.decimal, likely if separator == "," else None)


def _within(path: Path, count: int, limit: int, what: str) -> None:
    if count > limit:
        raise UserError(f"{path}: has over {limit:,} {what}, the limit. Use a smaller part of it.")


def _fits(path: Path, rows: int, columns: int) -> None:
    _within(path, rows, MAX_ROWS, "rows")
    _within(path, columns, MAX_COLUMNS, "columns")
    _within(path, rows * columns, MAX_CELLS, "cells")


def _parquet(path: Path) -> pa.Table:
    from pyarrow import parquet

    try:
        stored = parquet.ParquetFile(path)
        _fits(path, stored.metadata.num_rows, stored.metadata.num_columns)
        _refuse_expansion(path, stored)
        return stored.read()
    except (pa.ArrowException, OSError) as error:
        raise UserError(f"{path}: {error}. Save it as Parquet with plain columns.") from None


def _refuse_expansion(path: Path, stored: Any) -> None:
    """Parquet stores a repeated text once, so only reading it tells its size."""
    groups = [stored.metadata.row_group(n) for n in range(stored.metadata.num_row_groups)]
    chunks = [group.column(n) for group in groups for n in range(group.num_columns)]
    _within(path, sum(c.total_uncompressed_size for c in chunks), MAX_BYTES, "bytes unpacked")
    texts = [c for c in chunks if "BYTE_ARRAY" in c.physical_type]
    longest_row = sum(c.total_uncompressed_size for c in texts)
    columns, size = list({c.path_in_schema for c in texts}), 0
    for batch in stored.iter_batches(MAX_BYTES // longest_row, columns=columns) if texts else ():
        size += sum(_plain(column).nbytes for column in batch.columns)
        _within(path, size, MAX_BYTES, "bytes unpacked")


def _plain(column: Any) -> Any:
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


def of_arrow(path: Path, table: pa.Table, decimal: str | None = None) -> Sheet:
    """`path` names the table in messages."""
    try:
        texts = [column.cast(pa.string()).fill_null("").to_pandas() for column in table.columns]
    except pa.ArrowException as error:
        raise UserError(f"{path}: {error}. Give it plain columns.") from None
    cells = pd.DataFrame(dict(enumerate(texts)))
    sheet = _sheet(path, table.column_names, cells.set_axis(range(1, len(cells) + 1)), decimal, ".")
    numeric = (pa.types.is_floating, pa.types.is_integer, pa.types.is_decimal)
    typed = {folded(own.name) for own in table.schema if any(test(own.type) for test in numeric)}
    return replace(sheet, typed=frozenset(typed))


def _workbook(path: Path, name: str | None, anchors: Sequence[str]) -> list[Line]:
    from openpyxl import load_workbook

    try:
        with zipfile.ZipFile(path) as archive:
            _within(path, sum(m.file_size for m in archive.infolist()), MAX_BYTES, "bytes unpacked")
        book = load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
        sheets = {sheet.title: sheet for sheet in book.worksheets}
        for sheet in sheets.values():
            sheet.reset_dimensions()  # many programs store wrong ones
        if name is not None and name not in sheets:
            raise UserError(f'{path}: has no sheet "{name}". {suggest(name, sheets)}')
        lines = _sheet_lines(path, sheets[name or _sheet_with_data(path, sheets, anchors)].values)
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError, OSError) as error:
        raise UserError(f"{path}: not a readable workbook ({error}). Save it as xlsx.") from None
    width = max((len(row) for _, row in lines), default=0)
    return [(number, row + [""] * (width - len(row))) for number, row in lines]


def _sheet_with_data(path: Path, sheets: Mapping[str, Any], anchors: Sequence[str]) -> str:
    """The only sheet that holds anything, or else the only one whose header has the anchors."""
    heads = {
        title: [{folded(str(c)) for c in row if c is not None} for row in islice(sheet.values, 50)]
        for title, sheet in sheets.items()
    }
    filled = [title for title, head in heads.items() if any(head)]
    wanted = {*map(folded, anchors)}
    anchored = [title for title in filled if any(wanted <= row for row in heads[title])]
    if len(choices := anchored or filled) > 1:
        raise UserError(
            f"{path}: has the sheets {', '.join(choices)}. Set sheet to one "
            f"(--sheet {path.stem}={choices[0]})."
        )
    return (choices or list(sheets))[0]


def _sheet_lines(path: Path, rows: Iterable[Sequence[object]]) -> list[Line]:
    """The limits are checked row by row. Empty cells on the right count for nothing."""
    lines, width = list[Line](), 0
    for number, row in enumerate(islice(rows, MAX_ROWS + HEAD_ROWS), 1):
        beyond = row[MAX_COLUMNS:]
        if beyond.count(None) + beyond.count("") < len(beyond):
            _fits(path, 0, len(row))
        cells = [_cell_text(cell) for cell in row[:MAX_COLUMNS]]
        while cells and not cells[-1].strip():
            cells.pop()
        if cells:
            lines.append((number, cells))
            width = max(width, len(cells))
            _fits(path, len(lines) - 1, width)
    return lines


def _cell_text(value: object) -> str:
    whole = isinstance(value, float) and value.is_integer()
    return "" if value is None else f"{value:.0f}" if whole else str(value)


def _filled(lines: Iterable[Line]) -> list[Line]:
    return [(number, row) for number, row in lines if any(map(str.strip, row))]


def _delimited(path: Path, file: TableFile) -> tuple[list[Line], str]:
    cure = (
        "Save it as CSV in UTF-8, or set encoding for this file, such as "
        f"--encoding {path.stem}=cp1252. Windows also writes utf-16."
    )
    try:
        text = path.read_bytes().decode(file.encoding).removeprefix("\ufeff")
    except UnicodeError as error:
        raise UserError(f"{path}: is not {file.encoding} text ({error}). {cure}") from None
    if "\0" in text:
        raise UserError(f"{path}: is not {file.encoding} text (it holds zero bytes). {cure}")
    _within(path, text.count("\n") - HEAD_ROWS, MAX_ROWS, "rows")
    declared = re.match(r'"?sep=(.)"?[\r\n]', text)  # Excel's hint

    def split(text: str, separator: str) -> Iterator[Line]:
        lines = io.StringIO(text, newline="")
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        start = 1
        for row in reader:
            if not (declared and start == 1):
                yield start, row
            start = reader.line_num + 1

    def regularity(separator: str) -> tuple[int, int]:
        head = islice(split(text[:2_000_000], separator), HEAD_ROWS)
        widths = Counter(len(row) for _, row in _filled(head) if len(row) > 1)
        return max(((rows, width) for width, rows in widths.items()), default=(0, 0))

    try:
        separator = file.separator or (declared[1] if declared else max(SEPARATORS, key=regularity))
        _fits(path, text.count("\n") - HEAD_ROWS, regularity(separator)[1])
        return _filled(split(text, separator)), separator
    except (csv.Error, ValueError) as error:
        raise UserError(f"{path}: not CSV ({error}). Look for a quote left open.") from None


def _header(path: Path, lines: list[Line], file: TableFile, anchors: Sequence[str]) -> int:
    """The header's place among the lines. Above it there can be a title or notes."""
    head = lines[:HEAD_ROWS]
    if file.header_row:
        found = [place for place, (number, _) in enumerate(lines) if number == file.header_row]
        if not found:
            raise UserError(f"{path}, line {file.header_row}: is empty. Correct header_row.")
        return found[0]
    widths = Counter(len(row) for _, row in head)
    width = max(widths, key=lambda width: (widths[width], width))
    wide = [p for p, (_, row) in enumerate(head) if 2 * sum(map(bool, row)) > width]
    wanted = {folded(anchor) for anchor in anchors}
    anchored = [p for p, (_, row) in enumerate(head) if wanted & {*map(folded, row)}]
    place = ([p for p in anchored if p in wide] or anchored or wide or [0])[0]
    number, row = head[place]
    if not anchored and all(re.fullmatch(r"[-+\d.,eE ]*", cell) for cell in row):
        raise UserError(
            f"{path}, line {number}: holds numbers where column names were expected. Add a "
            f"header, or set header_row: {number} if this is one."
        )
    return place


def _under_header(
    path: Path, lines: list[Line], file: TableFile, anchors: Sequence[str]
) -> tuple[list[str], pd.DataFrame]:
    if len(lines) < 2:
        raise _no_rows(path, file.encoding)
    place = _header(path, lines, file, anchors)
    header = lines[place][1]
    body = [(number, row) for number, row in lines[place + 1 :] if row != header]
    named = max(index for index, name in enumerate(header) if name.strip()) + 1
    width = len(header)
    for number, row in body:
        if len(row) != width:
            if len(row) < named or any(map(str.strip, row[width:])):
                raise UserError(
                    f"{path}, line {number}: has {len(row)} fields, and the header (line "
                    f"{lines[place][0]}) has {width}. Remove notes, "
                    "quote values that hold the separator, or set separator or header_row."
                )
            row[:] = (row + [""] * width)[:width]
    _fits(path, len(body), width)
    rows, numbers = [row for _, row in body], [number for number, _ in body]
    return header, pd.DataFrame(rows, numbers, range(width), dtype="str")


def _sheet(
    path: Path, header: list[str], cells: pd.DataFrame, decimal: str | None, likely: str | None
) -> Sheet:
    if cells.empty:
        raise _no_rows(path)
    columns, names, notices = {}, {}, []
    for index, name in enumerate(header):
        values, key = cells[index].str.strip(), folded(name)
        if not key or re.fullmatch(r"unnamed: \d+|index level \d+", key):  # pandas' row numbers
            if (values != "").any():
                notices.append(f"{path.name}: column {index + 1} has no name, and is left out.")
        elif key in names:
            raise UserError(f'{path}: two columns are named "{name.strip()}". Rename one.')
        else:
            columns[key], names[key] = values, " ".join(name.split())
    return Sheet(path, pd.DataFrame(columns), names, decimal, likely, notices)
