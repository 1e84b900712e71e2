"""Finds the label, turns it into classes or numbers, and makes sure that no party holds a copy."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fedsiege.data.arrays import Array
from fedsiege.data.tables.files import Sheet
from fedsiege.data.tables.values import Numbers, categories
from fedsiege.errors import UserError, suggest
from fedsiege.settings.limits import MAX_CLASSES, MIN_CLASS_ROWS
from fedsiege.settings.table_files import LABELS, folded

FEW_CODES = 5
"""Among up to this many numbers, a rare one is more likely a slip than a sign of a quantity."""


@dataclass(frozen=True)
class Labels:
    classes: list[str]
    """As the file most often spells them. Regression has none."""
    codes: Array
    """Each row's class, or its number."""

    def take(self, rows: Array) -> "Labels":
        return Labels(self.classes, self.codes[rows])


def holder(sheets: Mapping[str, Sheet], label: str, excluded: set[tuple[str, str]]) -> str:
    """The role of the one file whose column counts as the label."""
    column = folded(label)
    if LABELS in sheets:
        sheets[LABELS].require(label, "the label")
    roles = [
        r for r, sheet in sheets.items() if column in sheet.names and (r, column) not in excluded
    ]
    if not roles:
        known = [name for sheet in sheets.values() for name in sheet.names.values()]
        files = ", ".join(str(sheet.path) for sheet in sheets.values())
        raise UserError(
            f'No file has the column "{label}" (the label): {files}. {suggest(label, known, 12)}'
        )
    first = LABELS if LABELS in sheets else roles[0]
    if copies := [role for role in roles if role != first]:
        sheet = sheets[copies[0]]
        line = sheet.cells.index[0]
        raise UserError(
            f'{sheet.place(column, line)}: holds the label ("{sheet.cells[column].iloc[0]}"), as '
            f"{sheets[first].path} does. A party must not have it among its features. Remove "
            f'the column, or exclude "{copies[0]}.{label}".'
        )
    return first


def _refuse_blanks(sheet: Sheet, text: "pd.Series[str]", blank: "pd.Series[bool]") -> None:
    if blank.any():
        line = text.index[blank].min()
        raise UserError(
            f'{sheet.place(str(text.name), line)}: the label is missing ("{text[line]}"; '
            f"{blank.sum():,} in all). Fill it in, or remove those rows."
        )


def as_numbers(sheet: Sheet, cells: pd.DataFrame, column: str) -> Labels:
    """The file's other `cells` help to tell the decimal mark."""
    numbers = Numbers(sheet, cells)
    where = f'{sheet.path}, column "{sheet.names[column]}"'
    if not numbers.is_numeric(column):
        raise UserError(f"{where}: regression needs numbers. Set task to classes (--task).")
    values = numbers.read(column)
    _refuse_blanks(sheet, cells[column], values.isna())
    if values.nunique() == 1:
        raise UserError(f"{where}: every matched row has the same label. Use data where it varies.")
    return Labels([], values.to_numpy())


def could_be_quantity(sheet: Sheet, text: "pd.Series[str]") -> bool:
    numeric = Numbers(sheet, text.to_frame()).is_numeric(str(text.name))
    return numeric and categories(text).nunique() > 2


def only_a_quantity(sheet: Sheet, text: "pd.Series[str]") -> bool:
    """Whether the label holds numbers that are too many, or too rare, to be classes."""
    counts = categories(text).value_counts().drop("", errors="ignore")
    unfit = len(counts) > MAX_CLASSES or (len(counts) > FEW_CODES and counts.min() < MIN_CLASS_ROWS)
    return bool(unfit) and could_be_quantity(sheet, text)


def as_classes(sheet: Sheet, text: "pd.Series[str]") -> Labels:
    column, values = str(text.name), categories(text)
    _refuse_blanks(sheet, text, values == "")
    counts = values.value_counts().sort_index()
    where = f'{sheet.path}, column "{sheet.names[column]}"'
    if len(counts) == 1:
        raise UserError(
            f'{where}: every matched row has the label "{text.iloc[0]}". '
            "Use data with at least two classes."
        )
    if only_a_quantity(sheet, text):
        raise UserError(
            f"{where}: looks like a quantity, with {len(counts):,} different numbers. Set task to "
            "regression (--task), or group its values into classes."
        )
    if len(counts) > MAX_CLASSES:
        raise UserError(
            f'{where}: has {len(counts):,} different labels, such as "{text.iloc[0][:40]}", and '
            f"the limit is {MAX_CLASSES}. The label must be a class. Group its values."
        )
    if counts.min() < MIN_CLASS_ROWS:
        line = values.index[values == counts.idxmin()].min()
        raise UserError(
            f"{sheet.place(column, line)}: only {counts.min()} matched rows have the label "
            f'"{text[line]}", and a class needs {MIN_CLASS_ROWS}. Mend its spelling, merge it '
            "with another class, or remove those rows."
        )
    order = list(counts.index)
    if values.str.fullmatch(r"-?\d+").all():
        order.sort(key=int)
    spelled = [str(text[values == value].mode().iloc[0]) for value in order]
    return Labels(spelled, pd.Index(order).get_indexer(pd.Index(values)).astype(np.int64))


def refuse_copy(sheet: Sheet, text: "pd.Series[str]", labels: Labels) -> None:
    """A copy has one value for each class, under any name and in any coding."""
    if not labels.classes or text.nunique() > 3 * len(labels.classes) + 3:
        return
    values = categories(text)
    filled = (values != "").to_numpy()
    pairs = pd.DataFrame({"value": values[filled], "label": labels.codes[filled]}).drop_duplicates()
    one_to_one = len(pairs) == pairs.value.nunique() == pairs.label.nunique() == len(labels.classes)
    if one_to_one and filled.mean() > 0.5:
        line = pairs.index.min()
        raise UserError(
            f'{sheet.place(str(text.name), line)}: is a copy of the label: "{text[line]}" always '
            f'goes with "{labels.classes[pairs.label[line]]}". Remove the column, or exclude it.'
        )
