"""A user's tables: read, joined, checked, split and turned into each party's features."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from fedsiege.data.arrays import Array
from fedsiege.data.tables import encoding, files, join, labels
from fedsiege.data.tables.encoding import Column
from fedsiege.data.tables.files import Sheet
from fedsiege.data.tables.values import Numbers, categories
from fedsiege.errors import UserError, suggest
from fedsiege.study.tables import LABELS, TableFile, Tables, folded

MIN_ROWS = 40
MAX_FEATURES = 5_000
MAX_VALUES = 100_000_000
SPLIT_SEED = 16


@dataclass(frozen=True)
class Prepared:
    arrays: dict[str, Array]
    """As in `features.Partition`, and `test/ids`: a JSON list, as bytes."""
    classes: list[str]
    encodings: dict[str, list[Column]]
    summary: list[dict[str, object]]
    """For each party: its rows, those that were matched, and its columns."""
    notices: list[str]


def read_and_join(
    settings: Tables, sources: Mapping[str, TableFile]
) -> tuple[dict[str, Sheet], join.Joined]:
    grouped = [column for columns in settings.groups.values() for column in columns]
    anchors = settings.id or (settings.label, *grouped)
    sheets = {role: files.read(file, anchors) for role, file in sources.items()}
    return sheets, join.by_id(sheets, settings.id) if settings.id else join.by_position(sheets)


def _named(names: Sequence[str], sheets: Mapping[str, Sheet], key: str) -> set[tuple[str, str]]:
    """The (role, column) pairs that `column` or `party.column` names."""
    found = set()
    for name in names:
        pairs = {
            (role, column)
            for role, sheet in sheets.items()
            for column in sheet.names
            if folded(name) in (column, folded(f"{role}.{column}"))
        }
        if not pairs:
            known = [spelled for sheet in sheets.values() for spelled in sheet.names.values()]
            raise UserError(f'{key}: no file has a column "{name}". {suggest(name, known, 12)}')
        found |= pairs
    return found


def _split(codes: Array, settings: Tables) -> tuple[Array, Array]:
    """Stratified, with every class on both sides."""
    train, test = [], []
    for code in np.unique(codes):
        rows = np.flatnonzero(codes == code)
        size = max(1, round(settings.test_share * len(rows)))
        kept, held = train_test_split(rows, test_size=size, random_state=SPLIT_SEED + code)
        train.append(kept)
        test.append(held)
    return np.sort(np.concatenate(train)), np.sort(np.concatenate(test))


def _in_order(settings: Tables, joined: join.Joined) -> join.Joined:
    """The rows of one file without IDs are sorted, so that their order does not matter."""
    if settings.id or len(settings.sources()) > 1:
        return joined
    ((role, cells),) = joined.cells.items()
    order = cells.reset_index(drop=True).sort_values(sorted(cells.columns)).index
    return join.Joined([joined.ids[row] for row in order], {role: cells.iloc[order]}, [])


def _fit_party(
    sheet: Sheet, cells: pd.DataFrame, categorical: set[str], train: Array, target: labels.Labels
) -> tuple[list[Column], Numbers, list[str]]:
    numbers, columns, notices = Numbers(sheet, cells), [], []
    for name in sorted(cells.columns):
        labels.refuse_copy(sheet, cells[name], target)
        numeric = name not in categorical and numbers.is_numeric(name)
        values = (numbers.read(name) if numeric else categories(cells[name])).iloc[train]
        if reason := encoding.why_useless(name, values, name in categorical):
            notices.append(f'{sheet.path.name}: "{sheet.names[name]}" {reason}, and is left out.')
        else:
            columns.append(encoding.fit(name, values))
    return columns, numbers, notices


def prepare(settings: Tables) -> Prepared:
    sheets, joined = read_and_join(settings, settings.sources())
    joined = _in_order(settings, joined)
    excluded = _named(settings.exclude, sheets, "exclude")
    categorical = _named(settings.categorical, sheets, "categorical")
    holder = labels.holder(sheets, settings.label, excluded)
    if len(joined.ids) < MIN_ROWS:
        sizes = ", ".join(f"{sheet.path} has {len(sheet.cells):,}" for sheet in sheets.values())
        raise UserError(
            f"Only {len(joined.ids)} rows are in every file ({sizes}), and training needs "
            f"{MIN_ROWS}. {' '.join(joined.notices) or 'Use more rows.'}"
        )
    target = labels.read(sheets[holder], joined.cells[holder][folded(settings.label)])
    train, test = _split(target.codes, settings)
    ids = json.dumps([joined.ids[row] for row in test]).encode()
    arrays = {"train/labels": target.codes[train], "test/labels": target.codes[test]}
    arrays["test/ids"] = np.frombuffer(ids, np.uint8)
    notices = [notice for sheet in sheets.values() for notice in sheet.notices] + joined.notices
    reserved = {*map(folded, settings.id), folded(settings.label)}
    encodings, summary, width = {}, [], 0
    for index, party in enumerate(settings.parties):
        role = "file" if settings.file else party
        sheet = sheets[role]
        own = [sheet.require(name, f"in group {party}") for name in settings.groups.get(party, ())]
        if folded(settings.label) in own:
            raise UserError(
                f'{sheet.path}: the label "{settings.label}" is in group {party}. A party must '
                "not have it among its features. Remove it from the group."
            )
        names = [c for c in own or sheet.names if c not in reserved and (role, c) not in excluded]
        cells = joined.cells[role][names]
        forced = {column for own_role, column in categorical if own_role == role}
        columns, numbers, dropped = _fit_party(sheet, cells, forced, train, target)
        count = sum(len(column.mean) for column in columns)
        width += count
        _check_size(sheet, party, count, width * len(cells), dropped, role == holder)
        features = encoding.encode(columns, cells, numbers).clip(
            *settings.input_range or (None,) * 2
        )
        arrays |= {f"train/party{index}": features[train], f"test/party{index}": features[test]}
        encodings[party] = columns
        notices += dropped
        summary.append(_summary(party, sheet, len(cells), columns))
    if LABELS in sheets:
        summary.append(_summary("(labels)", sheets[LABELS], len(joined.ids), []))
    return Prepared(arrays, target.classes, encodings, summary, notices)


def _check_size(
    sheet: Sheet, party: str, features: int, values: int, dropped: list[str], has_label: bool
) -> None:
    if not features:
        cure = "Give it as label_file (--label-file)." if has_label else "Leave the party out."
        raise UserError(f"{sheet.path}: {party} has no usable column. {' '.join([*dropped, cure])}")
    if features > MAX_FEATURES or values > MAX_VALUES:
        raise UserError(
            f"{sheet.path}: {party} has {features:,} features once categories are spread out. The "
            f"limits are {MAX_FEATURES:,} for a party, and {MAX_VALUES:,} rows x features in all. "
            "Exclude columns, or use fewer rows."
        )


def _summary(party: str, sheet: Sheet, kept: int, columns: list[Column]) -> dict[str, object]:
    return {
        "party": party,
        "file": sheet.path.name,
        "rows": len(sheet.cells),
        "rows_kept": kept,
        "rows_lost": len(sheet.cells) - kept,
        "numeric_columns": sum(column.median is not None for column in columns),
        "category_columns": sum(column.median is None for column in columns),
    }
