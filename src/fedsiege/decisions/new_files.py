"""Reads the files that `fedsiege predict` is given, and matches their rows."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fedsiege.data.arrays import Array
from fedsiege.data.tables import join, new_rows
from fedsiege.data.tables.files import NoRows, Sheet
from fedsiege.data.tables.matching import id_columns, in_order, read_sheets
from fedsiege.data.tables.new_rows import NewRows
from fedsiege.data.tables.values import Numbers
from fedsiege.errors import UserError
from fedsiege.models.predictor import Predictor
from fedsiege.settings.table_files import LABELS, TableFile, folded


@dataclass(frozen=True)
class NewFiles:
    ids: list[str]
    parties: dict[str, NewRows]
    """Those that the model uses, and that have a file."""
    labels: Array
    """Each row's class or number, or NaN."""
    notices: list[str]


def _joined(
    model: Predictor, sheets: Mapping[str, Sheet], sources: Mapping[str, TableFile], keep: list[str]
) -> join.Joined:
    if not model.settings.id:
        return in_order(model.settings, join.by_position(sheets))
    return join.by_id(sheets, id_columns(model.settings, sources), keep, not model.keeps_rows)


def _test_rows(model: Predictor, joined: join.Joined) -> join.Joined:
    """They come in the order of all rows, as they did in training."""
    wanted = json.loads(model.test_ids)
    if absent := sorted(set(wanted) - set(joined.ids)):
        raise UserError(
            f'{len(absent):,} of the run\'s test rows, such as "{absent[0]}", are not in these '
            "files. Give the files that it was trained on."
        )
    kept = pd.Index(wanted).get_indexer(pd.Index(joined.ids)) >= 0
    return replace(
        joined,
        ids=[id for id, keep in zip(joined.ids, kept, strict=True) if keep],
        cells={role: own[kept[joined.known[role]]] for role, own in joined.cells.items()},
        known={role: own[kept] for role, own in joined.known.items()},
    )


def _labels(model: Predictor, sheet: Sheet, file: TableFile, ids: list[str]) -> Array:
    column = folded(model.settings.label)
    own = _joined(model, {LABELS: sheet}, {LABELS: file}, [])
    cells = own.cells[LABELS]
    if model.classes:
        codes = model.codes(cells[column])
        values = np.where(codes < 0, np.nan, codes)
    else:
        values = Numbers(sheet, cells).read(column).to_numpy()
    return pd.Series(values, own.ids).reindex(ids).to_numpy()


def _sheets(
    model: Predictor, sources: Mapping[str, TableFile]
) -> tuple[dict[str, Sheet], list[str]]:
    """The files that the model uses. A partner's with no rows counts as missing, with a notice."""
    sheets, notices = dict[str, Sheet](), []
    for role in dict.fromkeys(map(model.settings.role_of, model.used)):
        try:
            sheets |= read_sheets(model.settings, {role: sources[role]} if role in sources else {})
        except NoRows as error:
            if role not in model.parties or model.leading([role]):
                raise
            notices.append(f"Warning: {error}")
    return sheets, notices


def read(model: Predictor, sources: Mapping[str, TableFile], test_rows: bool) -> NewFiles:
    """A file that the model does not use can only supply labels."""
    settings = model.settings
    sheets, empty = _sheets(model, sources)
    parties = [party for party in model.used if settings.role_of(party) in sheets]
    model.require(parties)
    if test_rows and (missing := [party for party in model.used if party not in parties]):
        raise UserError(f"--test-rows needs a file from {', '.join(missing)}. Add it.")
    used = {role: sources[role] for role in sheets}
    joined = _joined(model, sheets, used, model.leading(list(used)))
    notices = (
        empty
        + joined.notices
        + [
            f"{sheet.path.name}: {lost:,} rows are not scored, since another file lacks their ID."
            for role, sheet in sheets.items()
            if (lost := len(sheet.cells) - len(joined.cells[role])) and not test_rows
        ]
    )
    joined, given = _test_rows(model, joined) if test_rows else joined, {}
    for party in parties:
        sheet, role = sheets[settings.role_of(party)], settings.role_of(party)
        values = new_rows.of_cells(sheet, joined.cells[role], model.columns[party])
        given[party] = NewRows(sheet.path.name, joined.known[role], values)
    labels = np.full(len(joined.ids), np.nan)
    for role in sorted(sources, key=lambda role: role != LABELS):
        with suppress(UserError):
            sheet = sheets.get(role) or read_sheets(settings, {role: sources[role]})[role]
            if folded(settings.label) in sheet.names:
                labels = _labels(model, sheet, sources[role], joined.ids)
                break
    return NewFiles(joined.ids, given, labels, notices)
