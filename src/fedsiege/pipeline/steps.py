"""Starts the package's own commands in other processes."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from fedsiege.plan.graph import Outline
from fedsiege.store.store import Store


def command(store: Store, *arguments: str) -> list[str]:
    # -P keeps a user's own random.py or data.py in the working folder off the import path.
    return [sys.executable, "-P", "-m", "fedsiege", "step", f"--store={store.root}", *arguments]


@contextmanager
def following(outline: Outline, store: Store) -> Iterator[None]:
    """Log runs to MLflow while they train.

    The follower stops when its input closes, which also happens if this process is killed.
    """
    with subprocess.Popen(command(store, "follow", outline.id), stdin=subprocess.PIPE):
        yield
