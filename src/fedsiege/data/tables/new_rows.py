"""Reads new rows as training read its own, from a file's cells or from a DataFrame."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from fedsiege.data.arrays import Array
from fedsiege.data.tables import readings
from fedsiege.data.tables.encoding import Column
from fedsiege.data.tables.files import Sheet
from fedsiege.data.tables.values import Numbers, categories
from fedsiege.errors import UserError, suggest
from fedsiege.settings.table_files import folded


@dataclass(frozen=True)
class NewRows:
    """What one party has of the rows to score."""

    source: str
    """Its file or frame, for messages."""
    known: Array
    """Which of the rows it has."""
    values: dict[str, Array]
    """For those rows, by the column's folded name."""

    def only(self, kept: Array) -> "NewRows":
        """As if it had only those of its rows that `kept` marks among all."""
        values = {name: own[kept[self.known]] for name, own in self.values.items()}
        return NewRows(self.source, self.known & kept, values)


def of_cells(sheet: Sheet, cells: pd.DataFrame, columns: Sequence[Column]) -> dict[str, Array]:
    for column in columns:
        sheet.require(column.name, "which the model uses")
    cleaned = pd.DataFrame({c.name: c.how.cleaned(cells[c.name]) for c in columns})
    marks = {c.name: c.how.decimal for c in columns if c.how.decimal}
    numeric = [column.name for column in columns if column.how.kind == "number"]
    numbers, values = Numbers(sheet, cleaned[numeric], marks), {}
    for column in columns:
        name = column.name
        if name in numeric and name not in marks and numbers.could_be_either(name):
            either = [numbers.read(name, mark).to_numpy() for mark in ".,"]
            values[name] = min(either, key=lambda own: _distance(own, column))
        else:
            values[name] = readings.read(sheet, cleaned, numbers, name, column.how).to_numpy()
    return values


def _distance(values: Array, column: Column) -> float:
    """Where training kept no decimal mark, the right one gives numbers of training's size."""
    size = abs(column.median or 0) + (column.spread or column.scale[0])
    return float(np.nanmedian(abs(np.log((abs(values) + size / 100) / size))))


def spellings(source: str, frame: pd.DataFrame) -> dict[str, str]:
    """Each column's name in the frame, by its folded name."""
    names = {folded(str(name)): name for name in frame.columns}
    if len(names) < len(frame.columns):
        raise UserError(f"{source}: two columns have the same name. Rename one.")
    return names


def of_frame(source: str, frame: pd.DataFrame, columns: Sequence[Column]) -> dict[str, Array]:
    """Gives what `of_cells` would. Only the columns that need it go through text, one by one."""
    names, values, texts = spellings(source, frame), {}, {}
    for column in columns:
        if column.name not in names:
            hint = suggest(column.name, map(str, frame.columns), most=12)
            raise UserError(
                f'{source}: has no column "{column.name}", which the model uses. {hint}'
            )
        own, how = frame[names[column.name]], column.how
        if how.kind == "number" and own.dtype.kind in "iuf" and not how.missing:
            values[column.name] = own.to_numpy(float, na_value=np.nan)
            if np.isinf(values[column.name]).any():
                raise UserError(f'{source}: "{own.name}" holds an infinity. Mend it, or blank it.')
        elif how.kind == "date" and own.dtype.kind == "M":
            since = pd.to_datetime(own, utc=True) - pd.Timestamp(0, tz="UTC")
            values[column.name] = (since / pd.Timedelta(days=1)).to_numpy()
        else:
            texts[column.name] = own.astype("str").to_numpy(object, na_value="")
    plain = [c.name for c in columns if c.how.kind == "category" and not c.how.missing]
    if plain:
        joined = pd.Series(np.concatenate([texts[name] for name in plain]), dtype="str")
        read = categories(joined.str.strip()).to_numpy().reshape(len(plain), -1)
        values |= dict(zip(plain, read, strict=True))
    if rest := [column for column in columns if column.name not in values]:
        lines = range(1, len(frame) + 1)
        cells = pd.DataFrame(
            {c.name: pd.Series(texts[c.name], lines, "str").str.strip() for c in rest}
        )
        typed = frozenset(c.name for c in rest if frame[names[c.name]].dtype.kind in "iuf")
        spelled = {column.name: str(names[column.name]) for column in rest}
        values |= of_cells(Sheet(Path(source), cells, spelled, None, ".", [], typed), cells, rest)
    return values
