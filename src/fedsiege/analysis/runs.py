"""A study's runs as the store holds them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from fedsiege.plan.graph import Row, StudyOutline
from fedsiege.settings.fields import flatten
from fedsiege.store.records import Record
from fedsiege.store.store import Store

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class StoredRun:
    row: Row
    parts: dict[str, Record]
    training_rows: int | None = None
    """Of a vertical run."""

    @property
    def training(self) -> Record:
        return self.parts["training"]

    @property
    def columns(self) -> dict[str, Any]:
        return self.row.columns

    def own_scores(self, score: str) -> dict[str, float]:
        """Those that its attack and its defense bring. `certified` is that of the study's score."""
        found = {}
        for part, record in self.parts.items():
            for name, value in record.outcome.own_scores.items():
                if not name.startswith("certified_"):
                    found[name + "_control" * (part == "control")] = value
                elif (name, part) == (f"certified_{score}", "training"):
                    found["certified"] = value
        return found


Cell = tuple[dict[str, Any], list[StoredRun]]
"""The columns that name a cell, and its runs."""


def read_run(row: Row, store: Store) -> StoredRun:
    return StoredRun(row, {part: store.record(key) for part, key in row.parts.items()})


def finished_runs(study: StudyOutline, store: Store) -> list[StoredRun]:
    """The runs whose training and evaluations are all stored."""
    finished = store.finished()
    runs = [read_run(row, store) for row in study.rows if finished.issuperset(row.parts.values())]
    if study.kind != "vertical":
        return runs
    partitions = {run.training.parents["data"] for run in runs} & finished
    sizes = {key: store.record(key).partition.rows.train for key in partitions}
    return [replace(run, training_rows=sizes.get(run.training.parents["data"])) for run in runs]


def cells_of(runs: Iterable[StoredRun], planned: Iterable[Row] = ()) -> list[Cell]:
    """The cell of a `planned` row is listed even if it has no runs."""
    grouped: dict[tuple[tuple[str, Any], ...], list[StoredRun]] = {_cell(r): [] for r in planned}
    for run in runs:
        grouped.setdefault(_cell(run.row), []).append(run)
    return [(dict(name), members) for name, members in grouped.items()]


def _cell(row: Row) -> tuple[tuple[str, Any], ...]:
    return tuple(item for item in row.columns.items() if item[0] != "seed")


def caveat(study: StudyOutline, training: Record) -> str:
    """How a study's settings and files depart from its paper's. Empty if they do not."""
    sentences = [study.departures]
    settings = training.cell if study.kind == "vertical" else training.federation
    origin = training.data_origin
    if origin != "official" and settings.dataset.has_official_files:
        sentences.append(f"Measured on {origin}, not the official files.")
    if (origin := training.provenance.get("weights_origin", "official")) != "official":
        sentences.append(f"Pretrained weights from {origin}, not torchvision's.")
    return " ".join(sentences).strip()


def record_frame(records: Iterable[Record]) -> "pd.DataFrame":
    """Stored runs that belong to no plan: a row for each, with all that it says of itself."""
    import pandas as pd

    rows = []
    for record in records:
        row = {"key": record.key, "task": record.task, "seed": record.seed}
        rows.append(row | record.numbers | flatten(record.settings) | record.provenance)
    return pd.DataFrame(rows) if rows else pd.DataFrame(columns=["key", "task", "seed"])
