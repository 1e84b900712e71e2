"""A study's runs as the store holds them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from fedsiege.plan.graph import Row, StudyOutline
from fedsiege.store.records import Record
from fedsiege.store.store import Store


@dataclass(frozen=True)
class StoredRun:
    row: Row
    parts: dict[str, Record]

    @property
    def training(self) -> Record:
        return self.parts["training"]

    @property
    def columns(self) -> dict[str, Any]:
        return self.row.columns


Cell = tuple[dict[str, Any], list[StoredRun]]
"""The columns that name a cell, and its runs."""


def read_run(row: Row, store: Store) -> StoredRun:
    return StoredRun(row, {part: store.record(key) for part, key in row.parts.items()})


def cells_of(runs: Iterable[StoredRun]) -> list[Cell]:
    grouped: dict[tuple[tuple[str, Any], ...], list[StoredRun]] = {}
    for run in runs:
        name = tuple(item for item in run.columns.items() if item[0] != "seed")
        grouped.setdefault(name, []).append(run)
    return [(dict(name), members) for name, members in grouped.items()]


def caveat(study: StudyOutline, training: Record) -> str:
    """How a study's settings and files depart from its paper's. Empty if they do not."""
    sentences = [study.departures]
    origin = training.provenance["data_origin"]
    if origin != "official" and training.settings["dataset"]["name"] not in ("images", "tables"):
        sentences.append(f"Measured on {origin}, not the official files.")
    if (origin := training.provenance.get("weights_origin", "official")) != "official":
        sentences.append(f"Pretrained weights from {origin}, not torchvision's.")
    return " ".join(sentences).strip()
