"""Reads a user's files, and matches their rows with each other and with the labels."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from fedsiege.data.arrays import Array
from fedsiege.data.tables import dates, files, join, labels
from fedsiege.data.tables.files import Sheet
from fedsiege.data.tables.readings import Declared, Reader
from fedsiege.data.tables.splits import Rows
from fedsiege.data.tables.values import categories
from fedsiege.errors import UserError, suggest
from fedsiege.settings.limits import MIN_ROWS
from fedsiege.settings.table_files import EVERY_COLUMN, TableFile, Tables, folded

Place = tuple[str, str]
"""A file's role, and a column's folded name."""


def read_sheets(settings: Tables, sources: Mapping[str, TableFile]) -> dict[str, Sheet]:
    grouped = [column for columns in settings.groups.values() for column in columns]
    anchors = settings.id or (settings.label, *grouped)
    return {role: files.read(file, file.id or anchors) for role, file in sources.items()}


def id_columns(settings: Tables, sources: Mapping[str, TableFile]) -> dict[str, Sequence[str]]:
    return {role: file.id or settings.id for role, file in sources.items()}


def named(names: Iterable[str], sheets: Mapping[str, Sheet], key: str) -> set[Place]:
    """What `column` or `party.column` names."""
    found = set()
    for name in names:
        pairs = {
            (role, column)
            for role, sheet in sheets.items()
            for column in sheet.names
            if name == EVERY_COLUMN or folded(name) in (column, folded(f"{role}.{column}"))
        }
        if not pairs:
            known = [spelled for sheet in sheets.values() for spelled in sheet.names.values()]
            raise UserError(f'{key}: no file has a column "{name}". {suggest(name, known, 12)}')
        found |= pairs
    return found


def in_order(settings: Tables, joined: join.Joined) -> join.Joined:
    """The rows of one file without IDs are sorted, so that their order does not matter."""
    if settings.id or len(settings.sources()) > 1:
        return joined
    ((role, cells),) = joined.cells.items()
    order = cells.reset_index(drop=True).sort_values(sorted(cells.columns)).index
    ids = [joined.ids[row] for row in order]
    return replace(joined, ids=ids, cells={role: cells.iloc[order]})


class Matched:
    """The rows that a study uses."""

    def __init__(self, settings: Tables, sheets: Mapping[str, Sheet]) -> None:
        self.settings, self.sheets = settings, sheets
        self.excluded = named(settings.exclude, sheets, "exclude")
        self.holder = labels.holder(sheets, settings.label, self.excluded)
        """The role of the file with the labels."""
        if settings.id:
            leading = [self.holder] if settings.unmatched == "keep" else list(sheets)
            joined = join.by_id(sheets, id_columns(settings, settings.sources()), leading)
        else:
            joined = join.by_position(sheets)
        self.joined = in_order(settings, joined)
        self._require_rows()
        self.label_text = self.joined.cells[self.holder][folded(settings.label)]

    def _require_rows(self) -> None:
        fewest = min(len(cells) for cells in self.joined.cells.values())
        if fewest < MIN_ROWS:
            sizes = ", ".join(f"{own.path} has {len(own.cells):,}" for own in self.sheets.values())
            raise UserError(
                f"Only {fewest} rows are in every file ({sizes}), and training needs "
                f"{MIN_ROWS}. {' '.join(self.joined.notices) or 'Use more rows.'}"
            )

    def declared(self, role: str) -> Declared:
        settings, types, missing = self.settings, dict[str, str](), dict[str, list[str]]()
        kinds = dict.fromkeys(settings.categorical, "category") | settings.types
        for name, kind in kinds.items():
            key = "types" if name in settings.types else "categorical"
            types |= {own: kind for r, own in named([name], self.sheets, key) if r == role}
        for name, words in settings.missing.items():
            for column in (own for r, own in named([name], self.sheets, "missing") if r == role):
                missing.setdefault(column, []).extend(words)
        return Declared(types, missing, infers=settings.features == "robust")

    def rows(self) -> Rows:
        sheet, settings = self.sheets[self.holder], self.settings
        if settings.task == "regression":
            cells = self.joined.cells[self.holder]
            target = labels.as_numbers(sheet, cells, folded(settings.label))
        else:
            target = labels.as_classes(sheet, self.label_text)
        complete = np.all(list(self.joined.known.values()), axis=0)
        return Rows(target, complete, self._groups(), self._times())

    def beside_the_label(self, name: str, role: str) -> "pd.Series[str]":
        """A column of the label's file that has no blank."""
        sheet = self.sheets[self.holder]
        column = sheet.require(name, role, "It must be in the file with the label.")
        text = self.joined.cells[self.holder][column]
        if (blank := categories(text) == "").any():
            raise UserError(
                f"{sheet.place(column, text.index[blank].min())}: {role} is blank "
                f"({blank.sum():,} in all). Fill it in, or remove those rows."
            )
        return text

    def _groups(self) -> Array | None:
        if not self.settings.group_by:
            return None
        text = self.beside_the_label(self.settings.group_by, "the group")
        codes, groups = pd.factorize(categories(text), sort=True)
        if len(groups) < (needed := self.settings.folds or 2):
            raise UserError(
                f'{self.sheets[self.holder].path}: "{self.settings.group_by}" has {len(groups)} '
                f"different values, and {needed} are needed. Name another group, or fewer folds."
            )
        return codes

    def _times(self) -> Array | None:
        if not self.settings.time:
            return None
        text = self.beside_the_label(self.settings.time, "the time")
        sheet, name = self.sheets[self.holder], str(text.name)
        numeric = text.str.fullmatch(r"-?[\d.,]+").all() and not dates.formats(text)
        kind = self.declared(self.holder).types.get(name, "number" if numeric else "date")
        declared = Declared({name: "date" if kind == "category" else kind})
        return Reader(sheet, text.to_frame(), declared).values[name].to_numpy()
