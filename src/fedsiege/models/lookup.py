"""Finds the store, and the stored nodes, behind a key of a results folder."""

import json
import os
from pathlib import Path

from fedsiege.errors import UserError
from fedsiege.plan.graph import Row
from fedsiege.store.store import PIPELINE_STORE, Store


def stores(results: Path) -> list[Path]:
    """Where `fedsiege run` and the pipeline keep the runs of a study's or a suite's folder."""
    here = results.resolve()
    named = [Path(os.environ["FEDSIEGE_STORE"])] if os.environ.get("FEDSIEGE_STORE") else []
    pipelines = [folder / PIPELINE_STORE for folder in (*here.parents[:2], Path())]
    return [*named, here / "store", here.parent / "store", *pipelines]


def _parts(store: Store, key: str) -> dict[str, str] | None:
    """A run with evaluations of its own is several nodes, which only a plan ties to its key."""
    if key in store.finished():
        return {"training": key}
    for file in (store.root / "plans").glob("*.json"):
        try:
            studies = json.loads(file.read_bytes()).get("studies", {})
        except ValueError:  # damaged, and written again by its study's next start
            continue
        for study in studies.values():
            for row in (Row(columns={}, parts=own["parts"]) for own in study["rows"]):
                if row.key == key:
                    return row.parts
    return None


def find_run(results: Path, key: str, store: Path | None) -> tuple[Store, dict[str, str]]:
    """The run's store, and the keys of its training and evaluations."""
    if not store and not results.is_dir():
        raise UserError(f"{results}: there is no such folder. Give the one with results.csv.")
    found = [Store(root) for root in ([store] if store else stores(results)) if root.is_dir()]
    for own in found:
        if parts := _parts(own, key):
            return own, parts
    if not found:
        raise UserError(f"{store or results}: no store was found. Name it with store=FOLDER.")
    raise UserError(
        f"{found[0].root}: has no finished run with the key {key!r}. Take a key from the column "
        '"key" of results.csv, or name another store with store=FOLDER.'
    )
