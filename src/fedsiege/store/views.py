"""Folders of links to the stored nodes that the current settings ask for. DVC versions these."""

from collections.abc import Collection
from pathlib import Path

from fedsiege.store.records import DamagedFile, read
from fedsiege.store.store import SUFFIX, Store, keys_in, link


def adopt(view: Path, store: Store) -> None:
    """Bring into the store what only the view has, as after `dvc pull`. Drop what is damaged."""
    for key in keys_in(view) - store.finished():
        file = view / f"{key}{SUFFIX}"
        try:
            if read(file)[0].key == key:
                link(file, store.file(key))
        except DamagedFile:
            file.unlink()


def refresh(view: Path, store: Store, keys: Collection[str]) -> None:
    """Make the view show exactly `keys`. What leaves it stays in the store."""
    view.mkdir(parents=True, exist_ok=True)
    adopt(view, store)
    shown = keys_in(view)
    for key in shown.difference(keys):
        (view / f"{key}{SUFFIX}").unlink()
    for key in keys:
        file = view / f"{key}{SUFFIX}"
        if key not in shown or file.stat().st_size != store.file(key).stat().st_size:
            link(store.file(key), file)
