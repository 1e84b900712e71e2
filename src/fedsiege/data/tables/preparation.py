"""From a user's files to partitions: the rows, their split, and their features."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fedsiege.data.arrays import Array
from fedsiege.data.tables import encoding, labels, leaks, splits
from fedsiege.data.tables.encoding import Column
from fedsiege.data.tables.files import Sheet
from fedsiege.data.tables.matching import Matched, read_sheets
from fedsiege.data.tables.shares import Fit, Share
from fedsiege.settings.table_files import LABELS, Tables


@dataclass(frozen=True)
class Prepared:
    arrays: dict[str, Array]
    """As in `features.Partition`, and `test/ids`: a JSON list, as bytes.

    With later settings also `test/known`, [row, party], and `test/groups`.
    """
    classes: list[str]
    encodings: dict[str, list[Column]]
    summary: list[dict[str, object]]
    """For each party: its rows, those that were matched, and its columns."""
    notices: list[str]
    facts: dict[str, Any]
    """What a partition of format 1 does not hold."""


class Preparation:
    """Reads the files once, for any number of splits."""

    def __init__(self, matched: Matched) -> None:
        self._matched, self.settings, self.rows = matched, matched.settings, matched.rows()
        self._shares = [Share(party, matched, self.rows.labels) for party in self.settings.parties]
        self.holder = matched.holder
        """The role of the file with the labels."""
        self._everything = np.arange(len(matched.joined.ids))

    @classmethod
    def of(cls, settings: Tables) -> "Preparation":
        return cls(Matched(settings, read_sheets(settings, settings.sources())))

    def _fit(self, train: Array) -> list[Fit]:
        fits: list[Fit] = []
        for share in self._shares:
            fits.append(share.fit(train))
            share.check_size(fits[-1], sum(fit.width for fit in fits))
        return fits

    @cached_property
    def _whole(self) -> list[Fit]:
        """On all the rows. A fold takes only its width from this."""
        return self._fit(self._everything)

    @property
    def width(self) -> int:
        """The features of all parties."""
        return sum(fit.width for fit in self._whole)

    def known(self) -> Array:
        """Whether each party has each row, [row, party]."""
        return np.column_stack([share.known for share in self._shares])

    @cached_property
    def leaks(self) -> dict[str, dict[str, float]]:
        each = {s.party: s.leaks(fit) for s, fit in zip(self._shares, self._whole, strict=True)}
        return {party: own for party, own in each.items() if own}

    @cached_property
    def columns(self) -> list[dict[str, str]]:
        """How each column was read."""
        each = zip(self._shares, self._whole, strict=True)
        return [line for share, fit in each for line in share.described(fit)]

    @cached_property
    def remarks(self) -> list[str]:
        """The notices that format 1 did not give."""
        matched, label, classes = self._matched, self.settings.label, self.rows.labels.classes
        found = []
        if classes and labels.could_be_quantity(matched.sheets[matched.holder], matched.label_text):
            found.append(
                f'The label "{label}" holds numbers, which are taken as {len(classes)} classes. If '
                "it is a count or an amount, set task to regression (--task regression)."
            )
        for share, fit in zip(self._shares, self._whole, strict=True):
            found += share.remarks(fit)
            measure = "a balanced accuracy" if classes else "an R²"
            found += [
                f"{share.sheet.path.name}: {leaks.named(column)} nearly gives the label away: "
                f"alone it has {measure} of {score:.0%}. If that is known only after the outcome, "
                "leave it out."
                for column, score in self.leaks.get(share.party, {}).items()
            ]
        return found

    def partition(self, seed: int = 0, whole: bool = False) -> Prepared:
        """With `whole`, all rows train, and the test rows are among them."""
        train, test = splits.split(self.rows, self.settings, seed)
        train, original = self._everything if whole else train, self.settings.is_original
        fits = self._whole if whole else self._fit(train)
        arrays, facts = self._labels(train, test)
        for index, (share, fit) in enumerate(zip(self._shares, fits, strict=True)):
            width = max(fit.width, self._whole[index].width if self.settings.folds else 0)
            width += not share.known.all()
            features = encoding.widened(share.features(fit), share.known, width)
            arrays |= {f"train/party{index}": features[train], f"test/party{index}": features[test]}
        if not original:
            arrays["test/known"] = self.known()[test]
            if self.rows.groups is not None:
                arrays["test/groups"] = self.rows.groups[test]
            facts |= self._facts(test)
            facts["widths"] = [arrays[f"test/party{n}"].shape[1] for n in range(len(fits))]
        encodings = {s.party: fit.columns for s, fit in zip(self._shares, fits, strict=True)}
        notices = self._notices(fits) if original else self.notices
        classes = self.rows.labels.classes
        return Prepared(arrays, classes, encodings, self._summary(fits), notices, facts)

    @cached_property
    def notices(self) -> list[str]:
        """All that the user should know of the files."""
        return self._notices(self._whole) + self.remarks

    def _labels(self, train: Array, test: Array) -> tuple[dict[str, Array], dict[str, Any]]:
        codes, facts = self.rows.labels.codes, {}
        if not self.rows.labels.classes:
            facts["target"] = {"mean": codes[train].mean(), "scale": codes[train].std()}
            codes = (codes - codes[train].mean()) / codes[train].std()
        ids = json.dumps([self._matched.joined.ids[row] for row in test]).encode()
        arrays = {"train/labels": codes[train], "test/labels": codes[test]}
        return arrays | {"test/ids": np.frombuffer(ids, np.uint8)}, facts

    def _facts(self, test: Array) -> dict[str, Any]:
        target, times = self.rows.labels, self.rows.times
        facts = {
            "label_holder": self.holder,
            "labelled_rows": len(target.codes),
            "class_rows": np.bincount(target.codes).tolist() if target.classes else [],
            "columns": self.columns,
            "leaks": self.leaks,
        }
        if times is not None:
            text = self._matched.beside_the_label(self.settings.time or "", "the time")
            facts["tested_from"] = text.iloc[test[times[test].argmin()]]
        return facts

    def _notices(self, fits: list[Fit]) -> list[str]:
        found = [notice for sheet in self._matched.sheets.values() for notice in sheet.notices]
        found += self._matched.joined.notices
        for share, fit in zip(self._shares, fits, strict=True):
            found += share.notices(fit)
        return found

    def _summary(self, fits: list[Fit]) -> list[dict[str, object]]:
        each = zip(self._shares, fits, strict=True)
        lines = [_line(s.party, s.sheet, int(s.known.sum()), fit.columns) for s, fit in each]
        if sheet := self._matched.sheets.get(LABELS):
            lines.append(_line("(labels)", sheet, len(self._everything), []))
        return lines


def _line(party: str, sheet: Sheet, kept: int, columns: list[Column]) -> dict[str, object]:
    return {
        "party": party,
        "file": sheet.path.name,
        "rows": len(sheet.cells),
        "rows_kept": kept,
        "rows_lost": len(sheet.cells) - kept,
        "numeric_columns": sum(column.median is not None for column in columns),
        "category_columns": sum(column.median is None for column in columns),
    }
