"""From a study's joined tables to partitions: the rows, their split, and their features."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from fedsiege.data.arrays import Array
from fedsiege.errors import UserError
from fedsiege.settings.limits import MAX_FEATURES, MAX_VALUES
from fedsiege.settings.table_files import LABELS, Tables
from fedsiege.tables import encoder, leaks, notices, splits
from fedsiege.tables.categories import meaning
from fedsiege.tables.entities import PartyRows
from fedsiege.tables.facts import FileFacts, PartyFacts, RareClass, TableFacts
from fedsiege.tables.grouping import Grouping
from fedsiege.tables.joined import JoinedTables, places_among_known, read_tables
from fedsiege.tables.party import Fit, PartyColumns
from fedsiege.tables.wording import describe

RARE = 0.2
"""A class with a smaller share of the training rows would seldom be the likeliest."""
DIGEST_BYTES = 12


@dataclass(frozen=True)
class Prepared:
    arrays: dict[str, Array]
    """Those of `features.Partition`, and these:

    `test/ids`        a JSON list, as bytes
    `test/known`      whether each party has each row, [row, party]
    `test/groups`     each row's group, if rows are grouped
    `train/digests`   of each row's entity and label, from which label noise is drawn, [row, byte]
    """
    classes: list[str]
    target: tuple[float, float] | None
    """In regression, the mean and the standard deviation of the training rows' labels."""
    even_folds: bool
    """Whether the other folds of its round have its size."""
    facts: TableFacts


class Preparation:
    """Reads the columns once, for any number of splits."""

    def __init__(self, joined: JoinedTables, settings: Tables) -> None:
        """`settings` can differ from those of the join in the task."""
        self._joined, self.settings = joined, settings
        self.holder = joined.holder
        """The role of the file with the labels."""
        label = joined.label_column()
        self._read_labels = (
            label.as_numbers()
            if settings.is_regression
            else label.as_classes(settings.similar_labels)
        )
        self.labels = self._read_labels.labels
        self._join = joined.join.take(np.flatnonzero(self._read_labels.labelled))
        joined.require_rows(self._join)
        self._everything = np.arange(len(self._join.ids))
        self._known = {p: self._join.known(settings.role_of(p)) for p in settings.parties}
        self._parties = {party: self._party(party) for party in settings.parties}

    @classmethod
    def of(cls, settings: Tables) -> "Preparation":
        return cls(JoinedTables(settings, read_tables(settings, settings.sources())), settings)

    def _party(self, party: str) -> PartyColumns:
        role = self.settings.role_of(party)
        table = self._join.rows_of(role, self._joined.feature_columns(party))
        leaks.refuse_copies(table, self.labels.take(self._known[party]))
        return PartyColumns(table, self._joined.declared(role), self.settings)

    def known(self) -> Array:
        """Whether each party has each row, [row, party]."""
        return np.column_stack(list(self._known.values()))

    def _fit(self, train: Array) -> dict[str, Fit]:
        fits: dict[str, Fit] = {}
        for party, columns in self._parties.items():
            fits[party] = columns.fit(places_among_known(train, self._known[party]))
            self._require_size(party, fits)
        return fits

    def _require_size(self, party: str, fits: dict[str, Fit]) -> None:
        source, width = self._parties[party].table.source, fits[party].encoder.width
        if not width:
            has_label = self.settings.role_of(party) == self.holder
            cure = "Give it as label_file (--label-file)." if has_label else "Leave the party out."
            reasons = "".join(f" {describe(notice)}" for notice in fits[party].left_out)
            raise UserError(f"{source}: {party} has no usable column.{reasons} {cure}")
        joint_width = sum(fit.encoder.width for fit in fits.values())
        if width > MAX_FEATURES or joint_width * len(self._everything) > MAX_VALUES:
            raise UserError(
                f"{source}: {party} has {width:,} features once categories are spread out. The "
                f"limits are {MAX_FEATURES:,} for a party, and {MAX_VALUES:,} rows x features in "
                "all. Exclude columns, or use fewer rows."
            )

    @cached_property
    def _whole(self) -> dict[str, Fit]:
        """On all the rows. A fold takes only its width from this."""
        return self._fit(self._everything)

    @property
    def width(self) -> int:
        """The features of all parties."""
        return sum(fit.encoder.width for fit in self._whole.values())

    def _party_rows(self, party: str) -> PartyRows:
        fitted, values = self._whole[party].encoder, self._parties[party].values
        columns = [values[column.key] for column in fitted.columns]
        return PartyRows(self._known[party], columns, fitted.encode(values))

    @cached_property
    def _grouping(self) -> Grouping:
        parties = {party: self._party_rows(party) for party in self._parties}
        return Grouping(self._joined, self._join, parties)

    @cached_property
    def rows(self) -> splits.Rows:
        complete = np.asarray(self.known().all(axis=1))
        return splits.Rows(self.labels, complete, self._grouping.groups, self._grouping.times)

    @cached_property
    def _giveaways(self) -> dict[str, list[notices.Giveaway]]:
        found = {}
        for party, columns in self._parties.items():
            fitted, file = self._whole[party].encoder, columns.table.file_name
            features = fitted.encode(columns.values)
            found[party] = leaks.giveaways(file, fitted, features, self._known[party], self.labels)
        return found

    @cached_property
    def notices(self) -> list[notices.Notice]:
        """All that the user should know of the files."""
        found: list[notices.Notice] = [
            notices.Unnamed(file=table.file_name, place=place)
            for table in self._joined.tables.values()
            for place in table.unnamed
            if place
        ]
        found += self._read_labels.notices
        for party, columns in self._parties.items():
            found += [*columns.notices(self._whole[party]), *self._giveaways[party]]
        return [*found, *self._grouping.notices]

    @cached_property
    def _digests(self) -> Array:
        """A label that is spelled anew, as "1.0" for "1", keeps its digest."""
        meanings = [meaning(name.casefold()) for name in self.labels.classes]
        labels = [meanings[code] if meanings else "" for code in self.labels.codes]
        pairs = zip(self._grouping.entity_names, labels, strict=True)
        each = (hashlib.sha256(json.dumps(pair).encode()).digest() for pair in pairs)
        digests = np.frombuffer(b"".join(each), np.uint8).reshape(len(self._everything), -1)
        return digests[:, :DIGEST_BYTES]

    def partition(self, seed: int = 0, whole: bool = False) -> Prepared:
        """With `whole`, all rows train, and the test rows are among them."""
        folds = self.settings.folds
        train, test = splits.split(self.rows, self.settings, seed)
        train, fits = (self._everything, self._whole) if whole else (train, self._fit(train))
        labels, target = self.labels.codes, None
        if self.settings.is_regression:
            target = float(labels[train].mean()), float(labels[train].std())
            labels = (labels - target[0]) / target[1]
        ids = json.dumps([self._join.ids[row] for row in test]).encode()
        arrays = {
            "train/labels": labels[train],
            "train/digests": self._digests[train],
            "test/labels": labels[test],
            "test/ids": np.frombuffer(ids, np.uint8),
            "test/known": self.known()[test],
        }
        if self.rows.groups is not None:
            arrays["test/groups"] = self.rows.groups[test]
        for index, (party, fit) in enumerate(fits.items()):
            features = self._features(party, fit)
            arrays |= {f"train/party{index}": features[train], f"test/party{index}": features[test]}
        even = not folds or splits.folds_are_even(self.rows, folds, seed // folds)
        return Prepared(arrays, self.labels.classes, target, even, self._facts(fits, train, test))

    def _features(self, party: str, fit: Fit) -> Array:
        """Of all rows, with a mark on those that the party lacks."""
        known, width = self._known[party], fit.encoder.width
        if self.settings.folds:
            width = max(width, self._whole[party].encoder.width)
        if not known.all():
            width += 1
        return encoder.widened(fit.encoder.encode(self._parties[party].values), known, width)

    def _facts(self, fits: dict[str, Fit], train: Array, test: Array) -> TableFacts:
        label_file, count = None, len(self._everything)
        if (table := self._joined.tables.get(LABELS)) is not None:
            label_file = FileFacts(file=table.file_name, rows=len(table), rows_kept=count)
        sizes = pd.Series(self._grouping.entity_names).value_counts()
        return TableFacts(
            parties={party: self._party_facts(party, fit) for party, fit in fits.items()},
            label_holder=self.holder,
            label_file=label_file,
            label_reading=self._read_labels.reading,
            labelled_rows=count,
            class_rows=np.bincount(self.labels.codes).tolist() if self.labels.classes else [],
            rare_class=rare_class(self.labels.codes[train], len(self.labels.classes)),
            rows_per_entity=float((sizes**2).sum() / count),
            tested_from=self._grouping.earliest(test),
            notices=self.notices,
        )

    def _party_facts(self, party: str, fit: Fit) -> PartyFacts:
        role = self.settings.role_of(party)
        table = self._joined.tables[role]
        excluded = [
            notices.LeftOut(file=table.file_name, column=column.name, reason="excluded")
            for key, column in table.columns.items()
            if (role, key) in self._joined.excluded and not self.settings.groups
        ]
        described = {notice.column for notice in (*fit.left_out, *excluded)}
        described |= {column.name for column in fit.encoder.columns}
        return PartyFacts(
            file=table.file_name,
            rows=len(table),
            rows_kept=int(self._known[party].sum()),
            encoder=fit.encoder,
            header=[column.name for column in table.columns.values() if column.name in described],
            left_out=[*fit.left_out, *excluded],
            giveaways=self._giveaways[party],
        )


def rare_class(codes: Array, classes: int) -> RareClass | None:
    """A rare class's share of the training rows is the threshold that weighs both classes alike."""
    if classes != 2:
        return None
    share_of_1 = float(codes.mean())
    code, share = (1, share_of_1) if share_of_1 <= 0.5 else (0, 1 - share_of_1)
    return RareClass(code=code, share=share, threshold=share if share < RARE else None)
