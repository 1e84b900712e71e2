"""Finds the rows that belong to one entity, so that no split lies between them.

A model that meets an entity in training and again in the test can recall its label, and a partner
of pure noise then seems to help. No label is used here.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from fedsiege.data.arrays import Array
from fedsiege.settings.limits import MIN_ROWS
from fedsiege.settings.table_files import folded
from fedsiege.tables import copies, dates
from fedsiege.tables.categories import FEW
from fedsiege.tables.columns import Column
from fedsiege.tables.notices import Grouped

LARGEST_SHARE = 0.2
"""No entity has more of the rows than this. A search that says so has found something else."""
_PERIOD_WORDS = re.compile(
    r"\b(date|datum|day|week|month|monat|mois|quarter|qtr|year|jahr|yr|period|time|timestamp|hour"
    r"|snapshot|wave|visit|round|step|seq|sequence|yyyymm(dd)?|ym|dt|ts|t)\b"
)


@dataclass(frozen=True)
class PartyRows:
    """What one party knows of the rows that it has."""

    known: Array
    """Which of all rows those are."""
    columns: list[Array]
    features: Array
    """[row, feature]."""


@dataclass(frozen=True)
class Entities:
    groups: Array
    """Each row's entity, counted from 0."""
    names: list[str]
    """Each row's entity by a name that more rows would not change, if its ID gives one."""
    found: list[Grouped]


def words_of(name: str) -> list[str]:
    return folded(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)).split()


def names_a_period(name: str) -> bool:
    return bool(_PERIOD_WORDS.search(" ".join(words_of(name))))


def merged(first: Array, second: Array) -> Array:
    """The groups in which rows are together if either grouping has them together."""
    leaders = [np.unique(groups, return_index=True)[1][groups] for groups in (first, second)]
    rows = np.arange(len(first))
    return copies.linked(len(rows), np.tile(rows, 2), np.concatenate(leaders))


def find(
    ids: list[str], id_parts: Sequence[Column], time: str | None, parties: Mapping[str, PartyRows]
) -> Entities:
    """`id_parts` are the columns of the ID, and `time` names the column of a split by time."""
    search = _Search(ids)
    search.by_id(id_parts, time, list(parties.values()))
    views = {"": _side_by_side(list(parties.values()))}
    if len(parties) > 1:
        views |= parties
    for name, view in views.items():
        equal = copies.equal_rows(view.columns, whole_rows=not name)
        search.add(equal, np.flatnonzero(view.known), "copies", name)
    for name, view in views.items():
        search.near_copies(view, name)
    return Entities(search.groups, search.names, search.found)


def _side_by_side(parties: Sequence[PartyRows]) -> PartyRows:
    """The joined table, with blanks where a party lacks a row."""
    count = len(parties[0].known)
    columns, features = [], []
    for party in parties:
        rows = np.flatnonzero(party.known)
        columns += [
            pd.Series(values, rows).reindex(range(count)).to_numpy() for values in party.columns
        ]
        features.append(np.zeros((count, party.features.shape[1]), np.float32))
        features[-1][rows] = party.features
    return PartyRows(np.ones(count, bool), columns, np.hstack(features))


class _Search:
    """Each step can join the groups that the earlier ones have left."""

    def __init__(self, ids: list[str]) -> None:
        self.groups, self.names = np.arange(len(ids)), ids
        self.found: list[Grouped] = []

    def add(
        self,
        found: Array | None,
        rows: Array,
        by: Literal["id", "copies", "near_copies"],
        source: str,
    ) -> bool:
        """Takes the groups that were found among some rows. Says whether that joined any."""
        if found is None:
            return False
        leaders = rows[np.unique(found, return_index=True)[1][found]]
        groups = merged(self.groups, copies.linked(len(self.groups), rows, leaders))
        sizes = np.bincount(groups)
        if len(sizes) > self.groups.max() or sizes.max() > LARGEST_SHARE * len(groups):
            return False
        grown = np.unique(groups[sizes[groups] > np.bincount(self.groups)[self.groups]])
        self.found.append(
            Grouped(by=by, source=source, rows=sizes[grown].sum(), entities=len(grown))
        )
        self.groups = groups
        return True

    def by_id(self, parts: Sequence[Column], time: str | None, parties: list[PartyRows]) -> None:
        """The entity is the ID without its period, or the part within which rows are alike."""
        others = [part for part in parts if not _is_period(part, time)]
        if 0 < len(others) < len(parts):
            self._add_id(", ".join(part.name for part in others), _joined(others))
        pieces = _pieces(others[0]) if len(others) == 1 else others
        candidates = [[piece] for piece in pieces] if len(pieces) > 1 else []
        if len(others) == 3:
            candidates += [list(pair) for pair in combinations(pieces, 2)]
        keys = {", ".join(piece.name for piece in each): _joined(each) for each in candidates}
        # The finest part that passes is the entity. A coarser one is more like its region.
        for name in sorted(keys, key=lambda name: -keys[name].nunique()):
            groups = keys[name].factorize()[0]
            alike = any(self._are_alike(groups, party) for party in parties)
            if alike and self._add_id(name, keys[name]):
                return

    def _add_id(self, source: str, keys: "pd.Series[str]") -> bool:
        added = self.add(keys.factorize()[0], np.arange(len(keys)), "id", source)
        if added:
            self.names = keys.tolist()
        return added

    def _are_alike(self, groups: Array, party: PartyRows) -> bool:
        """Whether a third of a party's features vary much less within groups than between them."""
        places = self._one_row_of_each_group(party)
        features, groups = party.features[places], groups[party.known][places]
        count = len(np.unique(groups))
        if not FEW <= count < len(groups) - FEW:
            return False
        frame = pd.DataFrame(features[:, features.std(axis=0) > 0], dtype=float)
        within = ((frame - frame.groupby(groups).transform("mean")) ** 2).sum() / (
            len(frame) - count
        )
        between = (frame.var() * (len(frame) - 1) - within * (len(frame) - count)) / (count - 1)
        chance = fdtrc(count - 1, len(frame) - count, between / (within + 1e-12))
        return bool(((within < 0.7 * frame.var()) & (chance < 1e-4)).mean() >= 1 / 3)

    def near_copies(self, view: PartyRows, source: str) -> None:
        for by_distance in (False, True):
            places = self._one_row_of_each_group(view)
            columns = [values[places] for values in view.columns]
            varied = [values for values in columns if len(pd.unique(values)) > FEW]
            if len(places) < MIN_ROWS or len(varied) < copies.FEWEST_COLUMNS:
                return
            if by_distance:
                found = copies.close_rows(view.features[places])
            else:
                found = copies.rows_sharing_rare_values(varied)
            if found is not None and copies.look_like_entities(
                found, whole_rows=by_distance and not source
            ):
                self.add(found, np.flatnonzero(view.known)[places], "near_copies", source)

    def _one_row_of_each_group(self, view: PartyRows) -> Array:
        """Their places among the rows that the party has."""
        return np.sort(np.unique(self.groups[view.known], return_index=True)[1])


def _is_period(part: Column, time: str | None) -> bool:
    is_time = time is not None and folded(part.name) == folded(time)
    return is_time or names_a_period(part.name) or bool(dates.formats(part))


def _joined(parts: Sequence[Column]) -> "pd.Series[str]":
    joined = parts[0].text
    for part in parts[1:]:
        joined = joined + " " + part.text
    return joined


def _pieces(id: Column) -> list[Column]:
    """An ID such as "1001_2024-03" can be compound too. Its first or last piece may repeat."""
    if not id.text.str.contains(r".[-_/|:# ].").all():
        return [id]
    return [
        Column(f"the start of {id.name}", id.text.str.replace(r"[-_/|:# ].*", "", regex=True)),
        Column(
            f"all but the end of {id.name}",
            id.text.str.replace(r"[-_/|:# ][^-_/|:# ]*$", "", regex=True),
        ),
        Column(f"the end of {id.name}", id.text.str.replace(r".*[-_/|:# ]", "", regex=True)),
    ]
