"""From a user's files to a partition: the rows that all share, their split, and their features."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.model_selection import train_test_split

from fedsiege.data.arrays import Array
from fedsiege.data.tables import encoding, files, join, labels
from fedsiege.data.tables.encoding import Column
from fedsiege.data.tables.files import Sheet
from fedsiege.data.tables.values import Numbers, categories
from fedsiege.errors import UserError, suggest
from fedsiege.settings.limits import MAX_FEATURES, MAX_VALUES, MIN_ROWS
from fedsiege.settings.table_files import LABELS, TableFile, Tables, folded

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


@dataclass(frozen=True)
class _Matched:
    """The rows that every file has, with their labels and their split."""

    sheets: dict[str, Sheet]
    joined: join.Joined
    label_holder: str
    target: labels.Labels
    train: Array
    test: Array
    excluded: set[tuple[str, str]]
    categorical: set[tuple[str, str]]


def _match(settings: Tables) -> _Matched:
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
    return _Matched(sheets, joined, holder, target, train, test, excluded, categorical)


class _Share:
    """One party's columns, with encodings fitted on the training rows."""

    def __init__(self, party: str, settings: Tables, matched: _Matched) -> None:
        self._party, self._role = party, settings.role_of(party)
        self._settings, self._matched = settings, matched
        self.sheet = matched.sheets[self._role]
        self._cells = matched.joined.cells[self._role][self._column_names()]
        self._numbers = Numbers(self.sheet, self._cells)
        self.columns: list[Column] = []
        self.notices: list[str] = []
        for name in sorted(self._cells.columns):
            self._fit(name)
        self.width = sum(len(column.mean) for column in self.columns)

    def _column_names(self) -> list[str]:
        settings, party, sheet = self._settings, self._party, self.sheet
        group = [sheet.require(own, f"in group {party}") for own in settings.groups.get(party, ())]
        if folded(settings.label) in group:
            raise UserError(
                f'{sheet.path}: the label "{settings.label}" is in group {party}. A party must '
                "not have it among its features. Remove it from the group."
            )
        left_out = {*map(folded, settings.id), folded(settings.label)}
        left_out |= {name for role, name in self._matched.excluded if role == self._role}
        return [name for name in group or sheet.names if name not in left_out]

    def _fit(self, name: str) -> None:
        text, sheet = self._cells[name], self.sheet
        labels.refuse_copy(sheet, text, self._matched.target)
        categorical = (self._role, name) in self._matched.categorical
        numeric = not categorical and self._numbers.is_numeric(name)
        values = self._numbers.read(name) if numeric else categories(text)
        trained = values.iloc[self._matched.train]
        if reason := encoding.why_useless(name, trained, categorical):
            notice = f'{sheet.path.name}: "{sheet.names[name]}" {reason}, and is left out.'
            self.notices.append(notice)
        else:
            self.columns.append(encoding.fit(name, trained))

    def check_size(self, joint_width: int) -> None:
        """`joint_width` counts the features of all parties so far."""
        path, party = self.sheet.path, self._party
        if not self.width:
            has_label = self._role == self._matched.label_holder
            cure = "Give it as label_file (--label-file)." if has_label else "Leave the party out."
            reasons = " ".join([*self.notices, cure])
            raise UserError(f"{path}: {party} has no usable column. {reasons}")
        if self.width > MAX_FEATURES or joint_width * len(self._cells) > MAX_VALUES:
            raise UserError(
                f"{path}: {party} has {self.width:,} features once categories are spread out. The "
                f"limits are {MAX_FEATURES:,} for a party, and {MAX_VALUES:,} rows x features in "
                "all. Exclude columns, or use fewer rows."
            )

    def features(self) -> Array:
        features = encoding.encode(self.columns, self._cells, self._numbers)
        limits = self._settings.input_range
        return features.clip(*limits) if limits else features


def prepare(settings: Tables) -> Prepared:
    matched = _match(settings)
    train, test, joined, codes = matched.train, matched.test, matched.joined, matched.target.codes
    test_ids = json.dumps([joined.ids[row] for row in test]).encode()
    arrays = {
        "train/labels": codes[train],
        "test/labels": codes[test],
        "test/ids": np.frombuffer(test_ids, np.uint8),
    }
    notices = [notice for sheet in matched.sheets.values() for notice in sheet.notices]
    notices += joined.notices
    encodings, summary, joint_width = {}, [], 0
    for index, party in enumerate(settings.parties):
        share = _Share(party, settings, matched)
        joint_width += share.width
        share.check_size(joint_width)
        features = share.features()
        arrays |= {f"train/party{index}": features[train], f"test/party{index}": features[test]}
        encodings[party] = share.columns
        notices += share.notices
        summary.append(_summary(party, share.sheet, len(joined.ids), share.columns))
    if LABELS in matched.sheets:
        summary.append(_summary("(labels)", matched.sheets[LABELS], len(joined.ids), []))
    return Prepared(arrays, matched.target.classes, encodings, summary, notices)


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
