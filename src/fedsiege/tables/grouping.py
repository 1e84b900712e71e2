"""What decides a split, besides the labels: the rows' groups, their entities and their times."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from fedsiege.data.arrays import Array
from fedsiege.errors import UserError
from fedsiege.settings.table_files import folded
from fedsiege.tables import copies, dates, entities
from fedsiege.tables.categories import categories
from fedsiege.tables.columns import Column
from fedsiege.tables.ids import id_columns
from fedsiege.tables.inference import Declared, Inference
from fedsiege.tables.join import Join
from fedsiege.tables.joined import JoinedTables
from fedsiege.tables.readings import Reading


class Grouping:
    def __init__(
        self, joined: JoinedTables, join: Join, parties: Mapping[str, entities.PartyRows]
    ) -> None:
        """`join` has the labelled rows."""
        self._settings = settings = joined.settings
        self._table = join.rows_of(joined.holder, joined.tables[joined.holder])
        found = entities.Entities(np.arange(len(join.ids)), join.ids, [])
        if not settings.independent_rows:
            id_parts = id_columns(self._table, settings.id_of(joined.holder))
            found = entities.find(join.ids, id_parts, settings.time, parties)
        by_time = bool(settings.time and not settings.group_by)
        self.notices = [notice.model_copy(update={"by_time": by_time}) for notice in found.found]

        self.groups: Array | None = found.groups if found.found else None
        """The rows that a split keeps together."""
        entity_of, names = found.groups, found.names
        if settings.group_by:
            given_names = categories(self._filled(settings.group_by, "the group").text)
            given = given_names.factorize(sort=True)[0]
            self.groups = self._enough(entities.merged(given, found.groups), given)
            if self.groups.max() == given.max():
                self.notices = []  # the given groups already hold them
            if copies.look_like_entities(given):  # as customers do, and regions do not
                entity_of, names = self.groups, given_names.tolist()
        self.entity_names: list[str] = pd.Series(names).groupby(entity_of).transform("min").tolist()
        """For each row. All rows of an entity have one name, and so one draw of label noise."""

        self.times: Array | None = None
        if settings.time:
            self._time = self._filled(settings.time, "the time")
            self.times = self._read_times(joined.declared(joined.holder))

    def earliest(self, rows: Array) -> str | None:
        """The earliest time among these rows, as the file spells it."""
        if self.times is None:
            return None
        return str(self._time.text.iloc[rows[self.times[rows].argmin()]])

    def _filled(self, name: str, purpose: str) -> Column:
        """A column of the label's file that has no blank."""
        column = self._table.require(name, purpose, "It must be in the file with the label.")
        self._refuse_blanks(column, (categories(column.text) == "").to_numpy(), purpose)
        return column

    def _refuse_blanks(self, column: Column, blank: Array, purpose: str) -> None:
        if blank.any():
            raise UserError(
                f"{self._table.place(column, self._table.lines[blank].min())}: {purpose} is blank "
                f"({blank.sum():,} in all). Fill it in, or remove those rows."
            )

    def _enough(self, groups: Array, given: Array) -> Array:
        needed, where = (
            self._settings.folds or 2,
            f'{self._table.source}: "{self._settings.group_by}"',
        )
        if given.max() + 1 < needed:
            raise UserError(
                f"{where} has {given.max() + 1} different values, and {needed} are needed. Name "
                "another group, or use fewer folds."
            )
        if groups.max() + 1 < needed:
            raise UserError(
                f"{where} cannot split the rows, since its groups share entities. Name another "
                "group, or add --independent-rows to split by this column alone."
            )
        return groups

    def _read_times(self, declared: Declared) -> Array:
        column, key = self._time, folded(self._time.name)
        is_number = column.text.str.fullmatch(r"-?[\d.,]+").all() and not dates.formats(column)
        kind = declared.types.get(key, "number" if is_number else "date")
        types = {key: "date" if kind == "category" else kind}
        inference = Inference(self._table.only([key]), Declared(types, declared.missing))
        reading = inference.reading(key)
        assert isinstance(reading, Reading), "a column of a declared type is never left out"
        # Which row is later does not depend on its time zone.
        times = inference.reader.read(key, reading.model_copy(update={"utc": True}))
        self._refuse_blanks(column, np.isnan(times), "the time")
        return times
