"""A model on the user's tables that predicts from DataFrames, for `fedsiege.load_model`."""

import os
import re
import threading
import warnings
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from fedsiege.data.arrays import Array
from fedsiege.errors import UserError
from fedsiege.prediction import findings, new_rows
from fedsiege.prediction.predictor import Answers, PartyValues, Predictor
from fedsiege.settings.table_files import SHARED, Similar, folded
from fedsiege.tables.columns import Table
from fedsiege.tables.frames import from_frame
from fedsiege.tables.join import Join

Frames = Mapping[str, pd.DataFrame] | pd.DataFrame
_ONE_CALL_AT_A_TIME = threading.RLock()
"""pandas swaps the process's handler of warnings as it works, which would lose another call's."""


class TableModel:
    """Scores rows as `fedsiege predict` does. Several threads can use one model at once."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor, self._settings = predictor, predictor.settings
        self.parties = list(predictor.parties)
        self.classes = predictor.classes
        """Empty in regression."""
        self._class_values = typed_classes(self.classes)
        for scorer in predictor.scorers:
            scorer.model  # noqa: B018 (loaded now, so that no prediction waits for it)

    def predict(
        self,
        tables: Frames,
        *,
        threshold: float | None = None,
        without: str | Sequence[str] = (),
        accept: str | Sequence[str] = (),
        similar_ids: Similar | None = None,
    ) -> pd.DataFrame:
        """The ID, `prediction`, each class's probability and the `model` that answered.

        `tables` has each party's frame by its name, or is one frame with every party's columns.
        Frames are matched on the ID, as a column or as the index, or by position if none has it.
        `similar_ids` says whether IDs that differ only in spelling are the "same" or "different".
        `threshold` is the probability from which the rarer of two classes is predicted.

        A party whose rows are unlike its training rows raises `UserError`. Name it in `without` to
        predict without it, or in `accept` to use its rows anyway.

            >>> model.predict({"bank": bank, "shop": shop}, accept="shop")
        """
        with _ONE_CALL_AT_A_TIME:
            predictor, threshold = self._predictor, self._predictor.threshold(threshold)
            heading, given = self._read(tables, self._names(without, "without"), similar_ids)
            answers = predictor.answer(given)
            _refuse_broken(predictor, given, answers, self._names(accept, "accept"))
            for text in findings.warnings(predictor, given, answers):
                warnings.warn(text, stacklevel=2)
            heading = heading[answers.rows]
            columns = predictor.columns(answers, threshold, self._class_values)
            return pd.concat([heading, pd.DataFrame(columns, heading.index)], axis=1)

    def observe(self, tables: Frames, labels: Iterable[object]) -> None:
        """Gives a `late_labels` model the true classes of rows, as `predict` orders those rows.

        Give the values that the parties sent at the time. It changes this object and no file, so
        call `save_state` to keep what it has learned.
        """
        with _ONE_CALL_AT_A_TIME:
            heading, given = self._read(tables, [], None)
            table = from_frame("labels", pd.DataFrame({self._settings.label: list(labels)}))
            codes = new_rows.labels_in(self._predictor, table).codes
            if len(codes) != len(heading) or np.isnan(codes).any():
                classes = ", ".join(self.classes)
                rows = f"{len(heading):,} rows"
                raise UserError(f"Give each of the {rows} one of the classes {classes}.")
            self._predictor.observe(given, codes.astype(int))

    def save_state(self, file: str | os.PathLike[str]) -> None:
        """Writes what a `late_labels` model has learned from `observe` to a small file."""
        self._predictor.main.model.save_state(file)

    def load_state(self, file: str | os.PathLike[str]) -> None:
        """Goes on from a file that `save_state` wrote for this model."""
        self._predictor.main.model.load_state(file)

    def _names(self, given: str | Sequence[str], argument: str) -> list[str]:
        if not isinstance(given or (), Iterable):
            raise UserError(f"{argument}: is a party's name, or a list of names.")
        names = [given] if isinstance(given, str) else list(given or ())
        self._predictor.require_parties(names, argument)
        return names

    def _read(
        self, frames: Frames, without: Sequence[str], similar_ids: Similar | None
    ) -> tuple[pd.DataFrame, dict[str, PartyValues]]:
        """The rows' IDs and each party's values, in the order of the leading frame."""
        if similar_ids not in (None, "same", "different"):
            raise UserError('similar_ids: is "same" or "different".')
        wanted = [party for party in self._predictor.used if party not in without]
        if isinstance(frames, pd.DataFrame):
            tables = {SHARED: from_frame("The frame", frames)}
            roles = dict.fromkeys(self._parties_in(tables[SHARED], wanted), SHARED)
        elif isinstance(frames, Mapping):
            self._predictor.require_parties(frames, "tables")
            tables = {
                party: from_frame(party, frames[party]) for party in wanted if party in frames
            }
            roles = {party: party for party in tables}
        else:
            raise UserError("predict takes a DataFrame, or a dict of them by the parties' names.")
        self._predictor.require(roles, "a frame")
        id_names = self._id_names(tables, roles)
        if isinstance(frames, pd.DataFrame) or not id_names:
            rows = new_rows.joined(self._predictor, tables, None, None)
            first = frames if isinstance(frames, pd.DataFrame) else frames[next(iter(tables))]
            heading = self._heading(tables, id_names, rows).set_axis(first.index)
        else:
            rows = new_rows.joined(self._predictor, tables, id_names, similar_ids)
            leading = new_rows.leading_roles(self._predictor, list(tables))
            rows = rows.in_order_of([*leading, *tables])
            if leading and (lost := len(tables[leading[0]]) - len(rows.ids)):
                text = (
                    f"{leading[0]}: {lost:,} of its rows are not scored: another frame lacks them."
                )
                warnings.warn(text, stacklevel=3)
            heading = self._heading(tables, id_names, rows)
        return heading, new_rows.party_values(self._predictor, tables, roles, rows)

    def _parties_in(self, table: Table, wanted: Sequence[str]) -> list[str]:
        """The parties of which one frame has columns."""
        encoders = self._predictor.encoders
        keys = {party: [column.key for column in encoders[party].columns] for party in wanted}
        present = [party for party in wanted if table.columns.keys() & keys[party]]
        needed = [key for party in present for key in keys[party]]
        if len(set(needed)) < len(needed):
            raise UserError("Two parties have a column of one name. Give a frame for each.")
        return present

    def _id_names(
        self, tables: Mapping[str, Table], roles: Mapping[str, str]
    ) -> dict[str, Sequence[str]]:
        """The ID's columns in each table. Empty if none has them."""
        found: dict[str, Sequence[str]] = {}
        for party, role in roles.items():
            for names in (self._settings.id_of(self._settings.role_of(party)), self._settings.id):
                if names and all(folded(name) in tables[role].columns for name in names):
                    found.setdefault(role, names)
        if found and (lacking := [role for role in tables if role not in found]):
            raise UserError(f'{lacking[0]}: lacks the ID "{", ".join(self._settings.id)}". Add it.')
        return found

    def _heading(
        self, tables: Mapping[str, Table], id_names: Mapping[str, Sequence[str]], rows: Join
    ) -> pd.DataFrame:
        """The ID of each row, with the types that the frames gave it."""
        heading = pd.DataFrame(index=pd.RangeIndex(len(rows.ids)))
        complete = [role for role in id_names if rows.known(role).all()]
        for part, name in enumerate(self._settings.id if id_names else ()):
            pieces = []
            for role in complete[:1] or id_names:
                cells = tables[role].columns[folded(id_names[role][part])].cells
                known = rows.known(role)
                pieces.append(cells.iloc[rows.places[role][known]].set_axis(np.flatnonzero(known)))
            ids = pd.concat(pieces)
            heading[name] = ids[~ids.index.duplicated()]
        return heading


def _refuse_broken(
    model: Predictor, given: Mapping[str, PartyValues], answers: Answers, accepted: Sequence[str]
) -> None:
    try:
        findings.refuse_broken(model, given, answers, accepted)
    except findings.UnlikeTraining as error:
        cures = [f"To use these rows anyway, give accept={error.parties!r}."]
        if error.can_go_without:
            cures.insert(0, f"To predict without them, give without={error.parties!r}.")
        raise UserError(f"{error}\n{' '.join(cures)}") from None


def typed_classes(classes: Sequence[str]) -> Array:
    """Classes are stored as text. Numbers and booleans become what pandas would have read."""
    if {name.lower() for name in classes} == {"true", "false"}:
        return np.array([name.lower() == "true" for name in classes])
    if classes and all(re.fullmatch(r"-?(0|[1-9]\d{0,17})(\.\d+)?", name) for name in classes):
        return np.asarray(pd.to_numeric(list(classes)))
    return np.array(classes, object)
