"""Mirrors the store into MLflow: one experiment per study, one MLflow run per key."""

import sys
import threading
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING

from fedsiege.pipeline.mlflow_entries import KEY_TAG, Entry
from fedsiege.pipeline.mlflow_store import Connection
from fedsiege.plan.graph import Outline, Row
from fedsiege.store.store import Store

if TYPE_CHECKING:
    from mlflow import MlflowClient

POLL_SECONDS = 1.0
PROGRESS_SECONDS = 15
# Without this, MLflow's pages treat an experiment as a language-model application.
_KIND = {"mlflow.experimentKind": "custom_model_development"}


@dataclass
class _Logged:
    """What MLflow holds of one run."""

    id: str
    started: int
    finished: bool = False
    epochs: int = 0
    """How many this process knows to be logged. MLflow drops a point that is sent twice."""


class _Experiment:
    """One study in MLflow."""

    def __init__(self, client: "MlflowClient", name: str) -> None:
        self._client = client
        found = client.get_experiment_by_name(name)
        if found and found.lifecycle_stage == "deleted":
            client.restore_experiment(found.experiment_id)
        self._id = found.experiment_id if found else client.create_experiment(name, tags=_KIND)
        self._logged: dict[str, _Logged] = {}
        token = None
        while True:
            page = client.search_runs([self._id], page_token=token)
            for run in page:
                logged = _Logged(
                    run.info.run_id, run.info.start_time, run.info.status == "FINISHED"
                )
                self._logged[run.data.tags.get(KEY_TAG, "")] = logged
            if not (token := page.token):
                break

    def is_complete(self, row: Row) -> bool:
        return row.key in self._logged and self._logged[row.key].finished

    def log(self, entry: Entry) -> None:
        """Sends what is new of one run."""
        from mlflow.entities import Metric, Param

        record, logged = entry.training, self._logged.get(entry.row.key) or self._create(entry)
        if not entry.finished and record.progress <= logged.epochs:
            return
        points = entry.points(first_epoch=logged.epochs)
        metrics = [Metric(name, value, logged.started, step) for name, step, value in points]
        parameters = [Param(name, value) for name, value in entry.parameters().items()]
        self._client.log_batch(logged.id, metrics, parameters)
        logged.epochs, logged.finished = record.progress, entry.finished
        if entry.finished:
            self._client.set_terminated(logged.id, end_time=int(1000 * record.saved))

    def _create(self, entry: Entry) -> _Logged:
        started = int(1000 * entry.training.started)
        run = self._client.create_run(self._id, started, entry.tags(), entry.name())
        logged = self._logged[entry.row.key] = _Logged(run.info.run_id, started)
        return logged


class Mirror:
    def __init__(self, outline: Outline, store: Store) -> None:
        self._outline, self._store = outline, store
        self._connection = Connection(store)
        self._experiments: dict[str, _Experiment] = {}
        self._last_said = time.monotonic()

    def sync(self, keys: set[str] | None = None, stop: threading.Event | None = None) -> int:
        """Logs what MLflow lacks of these runs, or of all. Returns how many runs it completed."""
        finished, rows, completed = self._store.finished(), self._begun(keys), 0
        if not rows:
            return 0
        with self._connection.turn() as client:
            if self._connection.others_wrote:
                self._experiments.clear()
            for done, (study, row) in enumerate(rows):
                if stop and stop.is_set():
                    break
                if study not in self._experiments:
                    self._experiments[study] = _Experiment(client, study)
                if self._experiments[study].is_complete(row):
                    continue
                if entry := Entry.read(self._outline.studies[study], row, self._store, finished):
                    self._experiments[study].log(entry)
                    completed += entry.finished
                    self._report(waiting=len(rows) - done)
        return completed

    def follow(self, stop: threading.Event) -> None:
        """Logs the runs that are unfinished now, while they train, until `stop` is set."""
        keys = self._unfinished()
        while keys and not stop.wait(POLL_SECONDS):
            later = self._unfinished()
            self.sync(keys, stop)
            keys = later

    def _begun(self, keys: set[str] | None) -> list[tuple[str, Row]]:
        """Each run that has stored something, with its study's name."""
        begun = self._store.finished() | self._store.started()
        rows = []
        for name, study in self._outline.studies.items():
            chosen = (row for row in study.rows if keys is None or row.key in keys)
            rows += [(name, row) for row in chosen if row.parts["training"] in begun]
        return rows

    def _unfinished(self) -> set[str]:
        finished = self._store.finished()
        return {row.key for row in self._outline.rows() if not finished >= {*row.parts.values()}}

    def _report(self, waiting: int) -> None:
        if time.monotonic() - self._last_said > PROGRESS_SECONDS:
            print(f"MLflow: {waiting:,} runs waiting", file=sys.stderr, flush=True)
            self._last_said = time.monotonic()
