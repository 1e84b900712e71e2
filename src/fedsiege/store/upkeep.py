"""What a store holds that a plan does and does not need, and what is damaged."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from fedsiege.plan.graph import Outline, Row
from fedsiege.store import records
from fedsiege.store.records import DamagedFile
from fedsiege.store.store import SUFFIX, Store


@dataclass(frozen=True)
class Progress:
    done: int
    started: int
    pending: int


def progress(rows: Iterable[Row], store: Store) -> Progress:
    finished = store.finished()
    begun = finished | store.started()
    runs = [set(row.parts.values()) for row in rows]
    done, touched = sum(keys <= finished for keys in runs), sum(bool(k & begun) for k in runs)
    return Progress(done, touched - done, len(runs) - touched)


def _stored_files(store: Store) -> list[Path]:
    folders = (store.root / "finished", store.root / "checkpoints")
    return sorted(file for folder in folders for file in folder.glob(f"*{SUFFIX}"))


def stale(store: Store, outlines: Iterable[Outline]) -> list[Path]:
    """The files that none of these plans asks for, and what killed writers left behind."""
    wanted = {key for outline in outlines for keys in outline.keys.values() for key in keys}
    unwanted = [file for file in _stored_files(store) if file.stem not in wanted]
    return unwanted + sorted(store.root.glob("*/.*.partial"))


def describe(file: Path) -> str:
    """What kind of thing a stored file holds."""
    try:
        record = records.read_record(file)
    except DamagedFile:
        return "incomplete files"
    dataset = record.settings.get("dataset", record.settings)
    return f"{record.task} on {dataset.get('name', 'its data')}"


def damaged(store: Store) -> Iterator[tuple[Path, str]]:
    """Reads every file in full, and gives each bad one with the reason."""
    for file in _stored_files(store):
        try:
            with suppress(FileNotFoundError):  # a checkpoint whose run has just finished
                if records.read(file)[0].key != file.stem:
                    yield file, "it holds another key than its name says"
        except DamagedFile as error:
            yield file, error.reason


def forget(keys: Collection[str], store: Store, views: Path) -> None:
    """A view's links go too, or the next pipeline would adopt them again."""
    folders = list(views.glob("*/"))
    for key in keys:
        store.discard(key)
        for folder in folders:
            (folder / f"{key}{SUFFIX}").unlink(missing_ok=True)
