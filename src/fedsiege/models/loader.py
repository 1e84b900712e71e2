"""The one loader: a stored run as PyTorch modules, on the CPU and in evaluation mode."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from threading import Lock

import torch
from torch import nn

from fedsiege.errors import UserError
from fedsiege.models import vertical
from fedsiege.store import lookup
from fedsiege.store.store import Store

_BUILDING = Lock()


@contextmanager
def _building() -> Iterator[None]:
    """Building layers draws from the generator that all threads share, so it is put back."""
    with _BUILDING, torch.random.fork_rng(devices=[]):
        yield


def load_vertical(store: Store, key: str, code: Sequence[Path]) -> vertical.VerticalModel:
    with _building():
        return vertical.load(store, key, code).eval()


def load_run(store: Store, key: str, code: Sequence[Path]) -> nn.Module:
    """`key` is one of results.csv, and `code` has the files of the user's code that it needs."""
    parts = lookup.parts_of(key, store)
    assert parts, "the store was found by this key"
    task = store.record(parts["training"]).task
    if task == "vertical.train":
        return load_vertical(store, parts["training"], code)
    if task != "personalized.train":
        raise UserError(f"{key}: is no run, but a {task}. Take a key from results.csv.")
    from fedsiege.models import personalized

    with _building():
        return personalized.load(store, parts).eval()
