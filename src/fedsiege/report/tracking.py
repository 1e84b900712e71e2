"""Mirrors the store into MLflow: one experiment per study, one MLflow run per key."""

import logging
import os
import sys
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from fedsiege.errors import UserError
from fedsiege.plan.graph import Outline, Row
from fedsiege.report.caveats import caveat
from fedsiege.store.records import Record
from fedsiege.store.store import Store
from fedsiege.study.fields import flatten, plain

if TYPE_CHECKING:
    from mlflow import MlflowClient

KEY_TAG = "fedsiege.key"
POLL_SECONDS = 1.0
PROGRESS_SECONDS = 15
_SQLITE = "sqlite:///"


def tracking_uri() -> str:
    """By default the database that `mlflow ui` opens when it is started in this folder."""
    return os.environ.get("MLFLOW_TRACKING_URI") or f"{_SQLITE}mlflow.db"


def database() -> Path | None:
    uri = tracking_uri()
    return Path(uri.removeprefix(_SQLITE)) if uri.startswith(_SQLITE) else None


def _connect() -> "MlflowClient":
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    os.environ["MLFLOW_MODEL_CATALOG_URI"] = ""
    from mlflow import MlflowClient

    logging.getLogger("mlflow").setLevel(logging.WARNING)
    return MlflowClient(tracking_uri())


@dataclass
class _Mirror:
    """What MLflow holds of one run."""

    id: str
    started: int
    finished: bool
    epochs: int = 0
    """How many this process knows to be logged. MLflow drops a point that is sent twice."""


class Tracker:
    def __init__(self, outline: Outline, store: Store) -> None:
        self._outline, self._store = outline, store
        self._client: MlflowClient | None = None
        self._experiments: dict[str, tuple[str, dict[str, _Mirror]]] = {}
        self._token = uuid.uuid4().hex
        self._last_said = time.monotonic()

    def sync(self, keys: set[str] | None = None, stop: threading.Event | None = None) -> int:
        """Log what MLflow lacks of these runs, or of all. Returns how many runs it completed."""
        finished, started, completed = self._store.finished(), self._store.started(), 0
        wanted = (finished | started) if keys is None else keys & (finished | started)
        rows = [(n, r) for n, s in self._outline.studies.items() for r in s.rows if r.key in wanted]
        if not rows:
            return 0
        with self._sole_writer() as client:
            for done, (study, row) in enumerate(rows):
                if stop and stop.is_set():
                    break
                completed += self._log(client, study, row, row.key in finished)
                if time.monotonic() - self._last_said > PROGRESS_SECONDS and completed:
                    print(f"MLflow: {len(rows) - done:,} runs waiting", file=sys.stderr, flush=True)
                    self._last_said = time.monotonic()
        return completed

    def follow(self, stop: threading.Event) -> None:
        """Log the runs that are unfinished now, while they train, until `stop` is set."""
        keys = {row.key for study in self._outline.studies.values() for row in study.rows}
        keys -= self._store.finished()
        while keys and not stop.wait(POLL_SECONDS):
            finished = self._store.finished()
            self.sync(keys, stop)
            keys -= finished

    @contextmanager
    def _sole_writer(self) -> Iterator["MlflowClient"]:
        """Two writers would each create the same run, and two first opens of SQLite crash."""
        home = database() or self._store.root / "locks" / "mlflow"
        last_writer = Path(f"{home}.writer")
        with FileLock(f"{home}.lock"):
            if not last_writer.exists() or last_writer.read_text() != self._token:
                self._experiments.clear()
                last_writer.write_text(self._token)
            try:
                self._client = self._client or _connect()
                yield self._client
            except Exception as error:
                if type(error).__module__.partition(".")[0] not in ("mlflow", "sqlalchemy"):
                    raise
                raise UserError(
                    f"MLflow's store ({database() or 'MLFLOW_TRACKING_URI'}) failed: "
                    f"{str(error).splitlines()[0]}\nThe runs are safe in {self._store.root}. Mend "
                    "or move the MLflow store and run the same command to log them."
                ) from None

    def _experiment(self, client: "MlflowClient", name: str) -> tuple[str, dict[str, _Mirror]]:
        if name not in self._experiments:
            found = client.get_experiment_by_name(name)
            if found and found.lifecycle_stage == "deleted":
                client.restore_experiment(found.experiment_id)
            id = found.experiment_id if found else client.create_experiment(name)
            mirrors, token = {}, None
            while True:
                page = client.search_runs([id], page_token=token)
                for run in page:
                    info = run.info
                    mirrors[run.data.tags.get(KEY_TAG, "")] = _Mirror(
                        info.run_id, info.start_time, info.status == "FINISHED"
                    )
                if not (token := page.token):
                    break
            self._experiments[name] = id, mirrors
        return self._experiments[name]

    def _log(self, client: "MlflowClient", study: str, row: Row, finished: bool) -> bool:
        from mlflow.entities import Metric, Param, RunTag

        experiment, mirrors = self._experiment(client, study)
        mirror = mirrors.get(row.key)
        if mirror and mirror.finished:
            return False
        record = self._store.record(row.key) if finished else self._store.checkpoint_record(row.key)
        if not record or (mirror and not finished and record.progress <= mirror.epochs):
            return False
        tags = _tags(row, record)
        if mirror:
            changed = [RunTag(key, value) for key, value in tags.items()]
        else:
            started, changed = int(1000 * record.started), []
            run = client.create_run(experiment, started, tags, _name(row))
            mirror = mirrors[row.key] = _Mirror(run.info.run_id, started, finished=False)
        metrics = [
            Metric(curve, value, mirror.started, epoch)
            for curve, values in record.curves.items()
            for epoch, value in enumerate(values[mirror.epochs :], mirror.epochs)
        ]
        metrics += [Metric(k, float(v), mirror.started, 0) for k, v in record.result.items()]
        settings = flatten(record.settings) | {"seed": record.seed}
        params = [Param(key, plain(value)) for key, value in settings.items()]
        client.log_batch(mirror.id, metrics, params, changed)
        mirror.epochs, mirror.finished = record.progress, finished
        if finished:
            client.set_terminated(mirror.id, end_time=int(1000 * record.saved))
        return finished


def _name(row: Row) -> str:
    """The columns that tell a study's runs apart, most telling first."""
    columns = {name: value for name, value in reversed(row.columns.items()) if value != ""}
    del columns["dataset"]
    return ", ".join(f"{name} {value}" for name, value in columns.items())


def _tags(row: Row, record: Record) -> dict[str, str]:
    tags = {f"provenance.{name}": value for name, value in record.provenance.items()}
    tags |= {f"fedsiege.parent.{role}": key for role, key in record.parents.items()}
    note = {"caveat": text} if (text := caveat(record)) else {}
    return {KEY_TAG: row.key} | tags | note
