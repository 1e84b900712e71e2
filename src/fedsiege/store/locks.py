"""File locks that say who holds them. The system releases one when its holder dies."""

import os
import socket
import sys
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout


def _note(lock: Path) -> Path:
    return lock.with_name(f"{lock.name}.holder")


def say_waiting(lock: Path, doing: str) -> None:
    holder = "another process"
    with suppress(OSError):
        holder = _note(lock).read_text("utf-8") or holder
    print(f"Waiting for {holder}, which is {doing}.", file=sys.stderr, flush=True)


@contextmanager
def signed(lock: Path) -> Iterator[None]:
    """Names this process as the holder of a lock that it has just taken."""
    command = textwrap.shorten(" ".join([Path(sys.argv[0]).name, *sys.argv[1:]]), 80)
    holder = f"process {os.getpid()} on {socket.gethostname()} ({command})"
    with suppress(OSError):  # a full disk is reported where it matters
        _note(lock).write_text(holder, "utf-8", "replace")
    try:
        yield
    finally:
        _note(lock).unlink(missing_ok=True)


@contextmanager
def held(lock: Path, doing: str, patience: float = 0.2) -> Iterator[None]:
    """`doing` is what any holder does. It is said after `patience` seconds of waiting.

    A thread that holds the lock can take it again.
    """
    file = FileLock(lock.absolute(), is_singleton=True)
    if file.is_locked:
        yield
        return
    try:
        taken = file.acquire(timeout=patience)
    except Timeout:
        say_waiting(lock, doing)
        taken = file.acquire()
    with taken, signed(lock):
        yield
