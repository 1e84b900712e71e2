"""Mirrors the store into MLflow: one experiment per study, one MLflow run per key."""

import logging
import os
import re
import sys
import tempfile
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
from fedsiege.report.runs import caveat
from fedsiege.store.records import Record
from fedsiege.store.store import Store, write_atomically
from fedsiege.study.fields import flatten, plain

if TYPE_CHECKING:
    from mlflow import MlflowClient

KEY_TAG = "fedsiege.key"
POLL_SECONDS = 1.0
PROGRESS_SECONDS = 15
_SQLITE = "sqlite:///"
# Without this, MLflow's pages treat an experiment as a language-model application.
_KIND = {"mlflow.experimentKind": "custom_model_development"}


def tracking_uri() -> str:
    """By default the database that `mlflow ui` opens when it is started in this folder."""
    return os.environ.get("MLFLOW_TRACKING_URI") or f"{_SQLITE}mlflow.db"


def database() -> Path | None:
    uri = tracking_uri()
    return Path(uri.removeprefix(_SQLITE).partition("?")[0]) if uri.startswith(_SQLITE) else None


def _connect() -> "MlflowClient":
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    os.environ["MLFLOW_MODEL_CATALOG_URI"] = ""
    # MLflow's default waits minutes for a server that is down. The next command catches up anyway.
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
    from mlflow import MlflowClient

    logging.getLogger("mlflow").setLevel(logging.WARNING)
    if (file := database()) and not file.exists():
        # MLflow can never open a database again if it was killed while it made the tables.
        with tempfile.TemporaryDirectory() as folder:
            empty = Path(folder, "mlflow.db")
            MlflowClient(f"{_SQLITE}{empty}").search_experiments()
            # SQLite would play a deleted database's journal back into the new one.
            Path(f"{file}-journal").unlink(missing_ok=True)
            write_atomically(file, empty.read_bytes())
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
        finished, completed = self._store.finished(), 0
        begun = finished | self._store.started()
        rows = [
            (name, row)
            for name, study in self._outline.studies.items()
            for row in study.rows
            if row.parts["training"] in begun and (keys is None or row.key in keys)
        ]
        if not rows:
            return 0
        with self._sole_writer() as client:
            for done, (study, row) in enumerate(rows):
                if stop and stop.is_set():
                    break
                completed += self._log(client, study, row, finished)
                if time.monotonic() - self._last_said > PROGRESS_SECONDS and completed:
                    print(f"MLflow: {len(rows) - done:,} runs waiting", file=sys.stderr, flush=True)
                    self._last_said = time.monotonic()
        return completed

    def follow(self, stop: threading.Event) -> None:
        """Log the runs that are unfinished now, while they train, until `stop` is set."""
        keys = self._unfinished()
        while keys and not stop.wait(POLL_SECONDS):
            later = self._unfinished()
            self.sync(keys, stop)
            keys = later

    def _unfinished(self) -> set[str]:
        finished = self._store.finished()
        return {row.key for row in self._outline.rows() if not finished >= {*row.parts.values()}}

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
                reason = re.sub(r"://\S*@", "://", str(error).splitlines()[0])  # no password
                raise UserError(
                    f"MLflow's store ({database() or 'MLFLOW_TRACKING_URI'}) failed: "
                    f"{reason}\nThe runs are safe in {self._store.root}. Mend "
                    "or move the MLflow store and run the same command to log them."
                ) from None

    def _experiment(self, client: "MlflowClient", name: str) -> tuple[str, dict[str, _Mirror]]:
        if name not in self._experiments:
            found = client.get_experiment_by_name(name)
            if found and found.lifecycle_stage == "deleted":
                client.restore_experiment(found.experiment_id)
            id = found.experiment_id if found else client.create_experiment(name, tags=_KIND)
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

    def _log(self, client: "MlflowClient", study: str, row: Row, stored: set[str]) -> bool:
        """Sends what is new of one run. Returns whether that completed it."""
        from mlflow.entities import Metric, Param

        experiment, mirrors = self._experiment(client, study)
        mirror, key = mirrors.get(row.key), row.parts["training"]
        if mirror and mirror.finished:
            return False
        finished = stored >= {*row.parts.values()}
        record = self._store.record(key) if key in stored else self._store.checkpoint_record(key)
        if not record or (mirror and not finished and record.progress <= mirror.epochs):
            return False
        if not mirror:
            started, tags = int(1000 * record.started), self._tags(study, row, record)
            run = client.create_run(experiment, started, tags, _name(row))
            mirror = mirrors[row.key] = _Mirror(run.info.run_id, started, finished=False)
        metrics = [
            Metric(curve, value, mirror.started, epoch)
            for curve, values in record.curves.items()
            for epoch, value in enumerate(values[mirror.epochs :], mirror.epochs)
        ]
        settings = flatten(record.settings) | {"seed": record.seed}
        for part in row.parts if finished else ():
            own = record if part == "training" else self._store.record(row.parts[part])
            prefix = "" if part in ("training", "internal") else f"{part}."
            numbers = ((k, v) for k, v in own.result.items() if isinstance(v, float | int))
            scores = {prefix + k: float(v) for k, v in numbers if k not in own.curves}
            metrics += [Metric(name, value, mirror.started, 0) for name, value in scores.items()]
            settings |= flatten(own.settings, "evaluation.") if part == "internal" else {}
        params = [Param(name, plain(value)) for name, value in settings.items()]
        client.log_batch(mirror.id, metrics, params)
        mirror.epochs, mirror.finished = record.progress, finished
        if finished:
            client.set_terminated(mirror.id, end_time=int(1000 * record.saved))
        return finished

    def _tags(self, name: str, row: Row, record: Record) -> dict[str, str]:
        study = self._outline.studies[name]
        tags = {KEY_TAG: row.key, "caveat": caveat(study, record), "preset": study.preset}
        tags |= {f"provenance.{fact}": value for fact, value in record.provenance.items()}
        tags |= {f"fedsiege.{role}": key for role, key in (record.parents | row.parts).items()}
        return {tag: value for tag, value in tags.items() if value}


def _name(row: Row) -> str:
    """What tells a study's runs apart, with the most telling first: MLflow cuts names short."""
    columns = row.columns
    if "method" in columns:
        return "{method}, seed {seed}".format_map(columns)
    attack = "{attack} by {attacker}" if columns["attacker"] else "clean"
    rest = ", defense {defense}, {parties} parties, {activation}, seed {seed}"
    return (attack + rest).format_map(columns)
