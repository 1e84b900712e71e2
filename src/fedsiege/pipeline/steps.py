"""Starts the package's own commands in other processes."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from fedsiege.plan.graph import Outline
from fedsiege.store.store import Store
from fedsiege.worker.assignment import Slice

GO_ON = "The time limit has come. The same command goes on from here."


def command(store: Store, *arguments: str) -> list[str]:
    # -P keeps a user's own random.py or data.py in the working folder off the import path.
    return [sys.executable, "-P", "-m", "fedsiege", "step", f"--store={store.root}", *arguments]


def slice_options(time_slice: Slice) -> list[str]:
    return [f"--start={time_slice.start}", f"--end={time_slice.end}"]


def work(store: Store, job: str, time_slice: Slice) -> list[str]:
    return command(store, "work", job, *slice_options(time_slice))


@contextmanager
def following(outline: Outline, store: Store) -> Iterator[None]:
    """Log runs to MLflow while they train.

    The follower stops when its input closes, which also happens if this process is killed.
    """
    with subprocess.Popen(command(store, "follow", outline.id), stdin=subprocess.PIPE):
        yield
