"""Finds and opens MLflow's store, with one writer at a time. Cheap to import."""

import logging
import os
import re
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from fedsiege.errors import UserError
from fedsiege.identity.digests import digest
from fedsiege.store.store import Store, write_atomically

if TYPE_CHECKING:
    from mlflow import MlflowClient

_SQLITE = "sqlite:///"


def tracking_uri() -> str:
    """By default the database that `mlflow ui` opens when it is started in this folder."""
    return os.environ.get("MLFLOW_TRACKING_URI") or f"{_SQLITE}mlflow.db"


def database() -> Path | None:
    uri = tracking_uri()
    return Path(uri.removeprefix(_SQLITE).partition("?")[0]) if uri.startswith(_SQLITE) else None


def stamp() -> str:
    """Changes whenever the MLflow store may have: another address, or another database file."""
    file = database()
    status = file.stat() if file and file.exists() else None
    return digest([tracking_uri(), status and (status.st_size, status.st_mtime_ns)])


def connect() -> "MlflowClient":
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


class Connection:
    """Two writers would each create the same run, and two first opens of SQLite crash."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._client: MlflowClient | None = None
        self._token = uuid.uuid4().hex
        self.others_wrote = True
        """Whether another process has had a turn since this one's last."""

    @contextmanager
    def turn(self) -> Iterator["MlflowClient"]:
        home = database() or self._store.root / "locks" / "mlflow"
        last_writer = Path(f"{home}.writer")
        with FileLock(f"{home}.lock"):
            self.others_wrote = not last_writer.exists() or last_writer.read_text() != self._token
            last_writer.write_text(self._token)
            try:
                self._client = self._client or connect()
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
