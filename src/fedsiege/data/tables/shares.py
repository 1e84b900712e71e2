"""One party's columns: how each is read, and its features for some training rows."""

from dataclasses import dataclass

import numpy as np

from fedsiege.data.arrays import Array
from fedsiege.data.tables import encoding, labels, leaks
from fedsiege.data.tables.encoding import Column
from fedsiege.data.tables.matching import Matched
from fedsiege.data.tables.readings import Reader
from fedsiege.errors import UserError
from fedsiege.settings.limits import MAX_FEATURES, MAX_VALUES
from fedsiege.settings.table_files import folded

RARE_SHARE = 0.2
"""A column gets a remark if more of its rows than this share the feature of rare categories."""


@dataclass(frozen=True)
class Fit:
    columns: list[Column]
    left_out: dict[str, str]
    """Why, by the column's folded name."""

    @property
    def width(self) -> int:
        return sum(len(column.mean) for column in self.columns)


class Share:
    def __init__(self, party: str, matched: Matched, target: labels.Labels) -> None:
        self.party, self._matched, self._settings = party, matched, matched.settings
        self._role = matched.settings.role_of(party)
        self.sheet, self.known = matched.sheets[self._role], matched.joined.known[self._role]
        self._all_labels, self._target = target, target.take(self.known)
        names = self._column_names()
        self._names = names if self._settings.column_order == "file" else sorted(names)
        cells = matched.joined.cells[self._role][self._names]
        for name in self._names:
            labels.refuse_copy(self.sheet, cells[name], self._target)
        self._declared = matched.declared(self._role)
        self.reader = Reader(self.sheet, cells, self._declared)

    def _column_names(self) -> list[str]:
        settings, party, sheet = self._settings, self.party, self.sheet
        group = [sheet.require(own, f"in group {party}") for own in settings.groups.get(party, ())]
        if folded(settings.label) in group:
            raise UserError(
                f'{sheet.path}: the label "{settings.label}" is in group {party}. A party must '
                "not have it among its features. Remove it from the group."
            )
        ids = settings.sources()[self._role].id or settings.id
        roles = (*ids, settings.label, settings.time, settings.group_by)
        left_out = {folded(name) for name in roles if name}
        left_out |= {name for role, name in self._matched.excluded if role == self._role}
        return [name for name in group or sheet.names if name not in left_out]

    def fit(self, train: Array) -> Fit:
        """On those of the training rows that the party has."""
        own = (np.cumsum(self.known) - 1)[train[self.known[train]]]
        columns, left_out, original = [], {}, self._settings.is_original
        for name in self._names:
            if name in self.reader.unread:
                left_out[name] = self.reader.unread[name]
                continue
            how, values = self.reader.readings[name], self.reader.values[name].iloc[own]
            declared = name in self._declared.types or how.kind == "date"
            if reason := encoding.why_useless(name, values, declared):
                left_out[name] = reason
            else:
                kept = None if original else how
                columns.append(encoding.fit(name, values, kept, self._settings.features))
        return Fit(columns, left_out)

    def notices(self, fit: Fit) -> list[str]:
        return [
            f"{self._named(n)} {reason}, and is left out." for n, reason in fit.left_out.items()
        ]

    def _named(self, name: str) -> str:
        return f'{self.sheet.path.name}: "{self.sheet.names[name]}"'

    def check_size(self, fit: Fit, joint_width: int) -> None:
        """`joint_width` counts the features of all parties so far."""
        path, party = self.sheet.path, self.party
        if not fit.width:
            has_label = self._role == self._matched.holder
            cure = "Give it as label_file (--label-file)." if has_label else "Leave the party out."
            reasons = " ".join([*self.notices(fit), cure])
            raise UserError(f"{path}: {party} has no usable column. {reasons}")
        if fit.width > MAX_FEATURES or joint_width * len(self.known) > MAX_VALUES:
            raise UserError(
                f"{path}: {party} has {fit.width:,} features once categories are spread out. The "
                f"limits are {MAX_FEATURES:,} for a party, and {MAX_VALUES:,} rows x features in "
                "all. Exclude columns, or use fewer rows."
            )

    def features(self, fit: Fit) -> Array:
        """Of the rows that the party has."""
        values = {c.name: self.reader.values[c.name].to_numpy() for c in fit.columns}
        features, limits = encoding.encode(fit.columns, values), self._settings.input_range
        return features.clip(*limits) if limits else features

    def leaks(self, fit: Fit) -> dict[str, float]:
        """The score of each column that nearly gives the label away, by the file's spelling."""
        test, features = leaks.LeakTest(self._target), self.features(fit)
        places = zip(fit.columns, encoding.slices(fit.columns), strict=True)
        scores = {self.sheet.names[c.name]: test.score(features[:, own]) for c, own in places}
        if not self.known.all():
            scores[leaks.PRESENCE] = leaks.LeakTest(self._all_labels).score(self.known[:, None])
        return {name: score for name, score in scores.items() if score >= leaks.GIVES_AWAY}

    def remarks(self, fit: Fit) -> list[str]:
        found = list(self.reader.remarks)
        for column in (column for column in fit.columns if column.median is None):
            if (rare := column.mean[-1]) > RARE_SHARE:
                plain = self._settings.features == "plain"
                found.append(
                    f"{self._named(column.name)} has so many categories that {rare:.0%} of its "
                    "rows share one feature. "
                    + ("Set features: robust, which keeps 500." if plain else "Merge similar ones.")
                )
        return found

    def described(self, fit: Fit) -> list[dict[str, str]]:
        """How each column was read, in the file's order."""
        words = {name: f"left out: it {reason}" for name, reason in fit.left_out.items()}
        words |= {column.name: column.in_words() for column in fit.columns}
        for role, name in self._matched.excluded:
            if role == self._role and not self._settings.groups:
                words[name] = "left out: it is excluded"
        names = self.sheet.names.items()
        return [
            {"party": self.party, "column": s, "read_as": words[n]} for n, s in names if n in words
        ]
