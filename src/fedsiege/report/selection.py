"""Picks runs by the columns of results.csv."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from fedsiege.analysis.runs import caveat, finished_runs
from fedsiege.errors import UserError, suggest
from fedsiege.plan.graph import Outline, Row
from fedsiege.report import personalized, vertical
from fedsiege.store.store import Store

_RUN_COLUMNS = {"vertical": vertical.run_columns, "personalized": personalized.run_columns}

_Listed = list[tuple[Row, dict[str, Any]]]


def _clause(text: str) -> tuple[str, str]:
    column, sign, value = text.partition("=")
    if not sign:
        raise UserError(
            f'--where: "{text}" has no "=". Write COLUMN=VALUE, such as defense=audit. For an '
            "empty value, write COLUMN=."
        )
    return column.strip(), value.strip()


def _matches(value: object, typed: str) -> bool:
    """Takes a value as results.csv spells it, and as a spreadsheet shows that."""
    if isinstance(value, bool):
        return typed.lower() == str(value).lower()
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return not typed
    if isinstance(value, int | float):
        with suppress(ValueError):
            return math.isclose(value, float(typed), rel_tol=1e-12)
    return str(value) in (typed, typed.removeprefix("'"))


def _planned(outline: Outline) -> _Listed:
    studies = outline.studies.items()
    return [(r, r.columns | {"study": name, "key": r.key}) for name, s in studies for r in s.rows]


def _finished(outline: Outline, store: Store) -> _Listed:
    listed = []
    for name, study in outline.studies.items():
        for run in finished_runs(study, store):
            more = {"study": name, "caveat": caveat(study, run.training)}
            listed.append((run.row, _RUN_COLUMNS[study.kind](run, study) | more))
    return listed


def matching_rows(outline: Outline, store: Store, where: Sequence[str]) -> list[Row]:
    """The runs that meet every clause. Only finished ones can meet a clause on an outcome."""
    clauses, listed = [_clause(text) for text in where], _planned(outline)
    known = {column: None for _, own in listed for column in own}
    if any(column not in known for column, _ in clauses):
        listed = _finished(outline, store)
        known |= {column: None for _, own in listed for column in own}
    for column, typed in clauses:
        if column not in known:
            raise UserError(f'--where: no column "{column}". {suggest(column, known)}')
        values = [str(own[column]) for _, own in listed if column in own]
        listed = [(r, own) for r, own in listed if column in own and _matches(own[column], typed)]
        if not listed:
            hint = suggest(typed, values, 12) if values else "No such run is finished."
            raise UserError(f'--where: no run has {column} "{typed}". {hint}')
    return [row for row, _ in listed]
