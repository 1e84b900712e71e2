"""A model on the user's tables that predicts from DataFrames, for `fedsiege.load_model`."""

import re
import warnings
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from fedsiege.data.arrays import Array
from fedsiege.data.tables import new_rows
from fedsiege.data.tables.new_rows import NewRows
from fedsiege.errors import UserError, suggest
from fedsiege.models.predictor import Predictor
from fedsiege.settings.table_files import folded

Id = tuple[str, ...]


class TableModel:
    """Scores rows as `fedsiege predict` does."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor, self._settings = predictor, predictor.settings
        self.parties = list(predictor.parties)
        self.classes = predictor.classes
        """Empty in regression."""
        self._values = _typed(self.classes)
        for scorer in predictor.scorers:
            scorer.model  # noqa: B018 (loaded now, so that no prediction waits for it)

    def predict(
        self,
        tables: Mapping[str, pd.DataFrame] | pd.DataFrame,
        *,
        threshold: float | None = None,
    ) -> pd.DataFrame:
        """From each party's frame by its name, or from one frame with every party's columns.

        Frames are matched on the ID, as a column or as the index. If none has it, they are matched
        by position. The result has the ID, `prediction`, each class's probability and `model`.
        """
        predictor, cut = self._predictor, self._predictor.threshold(threshold)
        heading, given = self._read(tables)
        answers = predictor.answer(given)
        if lost := int((~answers.rows).sum()):
            answers.warnings.append(f"{lost:,} rows are not scored, since a party lacks them.")
        answers.warnings += [
            f"{party} has none of these IDs. If it should, spell them alike."
            for party, own in given.items()
            if len(own.known) and not own.known.any()
        ]
        for text in answers.warnings:
            warnings.warn(text, stacklevel=2)
        heading, table = heading[answers.rows], predictor.table(answers, cut, classes=self._values)
        return pd.concat([heading, table.set_axis(heading.index)], axis=1)

    def observe(
        self, tables: Mapping[str, pd.DataFrame] | pd.DataFrame, labels: Iterable[object]
    ) -> None:
        """Gives a `late_labels` model the true classes of rows, as `predict` orders those rows.

        Give the values that the parties sent at the time. It changes this object, and no file.
        """
        heading, given = self._read(tables)
        codes = self._predictor.codes(pd.Series(list(labels)).astype("str").fillna(""))
        if len(codes) != len(heading) or (codes < 0).any():
            classes = ", ".join(self.classes)
            raise UserError(f"Give each of the {len(heading):,} rows one of the classes {classes}.")
        self._predictor.observe(given, codes)

    def _read(
        self, tables: Mapping[str, pd.DataFrame] | pd.DataFrame
    ) -> tuple[pd.DataFrame, dict[str, NewRows]]:
        frames, given = self._by_party(tables), {}
        self._predictor.require(list(frames), "a frame")
        heading, places = self._match(frames, joined=isinstance(tables, pd.DataFrame))
        for party, frame in frames.items():
            known = places[party] >= 0
            values = new_rows.of_frame(party, frame, self._predictor.columns[party])
            ordered = {name: own[places[party][known]] for name, own in values.items()}
            given[party] = NewRows(party, known, ordered)
        return heading, given

    def _by_party(
        self, tables: Mapping[str, pd.DataFrame] | pd.DataFrame
    ) -> dict[str, pd.DataFrame]:
        used, columns = self._predictor.used, self._predictor.columns
        if isinstance(tables, pd.DataFrame):
            names = new_rows.spellings("The frame", tables)
            present = [party for party in used if any(c.name in names for c in columns[party])]
            wanted = [column.name for party in present for column in columns[party]]
            if len(set(wanted)) < len(wanted):
                raise UserError("Two parties have a column of one name. Give a frame for each.")
            tables = dict.fromkeys(present, tables)
        if not isinstance(tables, Mapping):
            raise UserError("predict takes a DataFrame, or a dict of them by the parties' names.")
        for name, frame in tables.items():
            if name not in self.parties:
                raise UserError(f'The model has no party "{name}". {suggest(name, self.parties)}')
            if not isinstance(frame, pd.DataFrame):
                raise UserError(f"{name}: is no DataFrame. For one row, give frame.iloc[[n]].")
        return {party: tables[party] for party in used if party in tables}

    def _id_columns(self, party: str, frame: pd.DataFrame) -> dict[str, Array] | None:
        file = self._settings.sources()[self._settings.role_of(party)]
        wanted = [folded(name) for name in file.id or self._settings.id]
        names = new_rows.spellings(party, frame)
        levels = {folded(str(name)): n for n, name in enumerate(frame.index.names) if name}
        if not wanted or any(name not in names and name not in levels for name in wanted):
            return None
        each = (
            frame[names[name]] if name in names else frame.index.get_level_values(levels[name])
            for name in wanted
        )
        return {name: own.to_numpy() for name, own in zip(self._settings.id, each, strict=True)}

    def _match(
        self, frames: Mapping[str, pd.DataFrame], joined: bool
    ) -> tuple[pd.DataFrame, dict[str, Array]]:
        """The rows' IDs, and for each party the place of each row in its frame, or -1."""
        each = {party: self._id_columns(party, frame) for party, frame in frames.items()}
        ids = {party: own for party, own in each.items() if own}
        first = next(iter(frames.values()))
        if joined or not ids:
            if len({len(frame) for frame in frames.values()}) > 1:
                raise UserError("The frames have no ID, and differ in length. Give each the ID.")
            heading = pd.DataFrame(next(iter(ids.values()), {}), first.index)
            return heading, dict.fromkeys(frames, np.arange(len(first)))
        if lacking := [party for party in frames if party not in ids]:
            raise UserError(f'{lacking[0]}: lacks the ID "{", ".join(self._settings.id)}". Add it.')
        places = {party: _places(party, list(own.values())) for party, own in ids.items()}
        roles = {self._settings.role_of(party): party for party in frames}
        leading = [roles[role] for role in self._predictor.leading(list(roles))][:1] or list(frames)
        spelled: dict[Id, tuple[object, ...]] = {}
        for party in leading:
            spelled = (
                dict(zip(places[party], zip(*ids[party].values(), strict=True), strict=True))
                | spelled
            )
        heading = pd.DataFrame(list(spelled.values()), columns=list(self._settings.id))
        found = {p: np.array([own.get(id, -1) for id in spelled], int) for p, own in places.items()}
        return heading, found


def _typed(classes: Sequence[str]) -> Array:
    """Classes are stored as text. Numbers and booleans become what pandas would have read."""
    if {name.lower() for name in classes} == {"true", "false"}:
        return np.array([name.lower() == "true" for name in classes])
    if classes and all(re.fullmatch(r"-?(0|[1-9]\d{0,17})(\.\d+)?", name) for name in classes):
        return np.asarray(pd.to_numeric(list(classes)))
    return np.array(classes, object)


def _text(value: object) -> str:
    whole = isinstance(value, float) and value.is_integer()
    return f"{value:.0f}" if whole else str(value).strip()


def _places(party: str, columns: Sequence[Array]) -> dict[Id, int]:
    if any(pd.isna(column).any() for column in columns):
        raise UserError(f"{party}: an ID is blank. Fill it in, or remove the row.")
    places = {id: n for n, id in enumerate(zip(*(map(_text, c) for c in columns), strict=True))}
    if len(places) < len(columns[0]):
        raise UserError(f"{party}: an ID occurs more than once. Give each party one row per ID.")
    return places
