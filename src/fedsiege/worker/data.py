"""The tasks of the download and partition stages."""

from pathlib import Path

import numpy as np

from fedsiege.data.arrays import Array, Samples, Source
from fedsiege.data.clients import split_clients
from fedsiege.errors import UserError
from fedsiege.plan.content import content_digest
from fedsiege.plan.graph import Node
from fedsiege.store.records import Record
from fedsiege.store.store import Store
from fedsiege.study.cell import FeatureSplit
from fedsiege.study.datasets import NO_CELEBA
from fedsiege.study.federation import ClientSplit
from fedsiege.study.tables import Tables
from fedsiege.worker.jobs import Assignment
from fedsiege.worker.provenance import new_record


def _fetch(node: Node, store: Store) -> Source:
    """The readers are imported late, since each needs a different heavy library."""
    name = node.settings["name"]
    if name in ("bcw", "digits"):
        from fedsiege.data import embedded

        return embedded.bcw() if name == "bcw" else embedded.digits()
    from fedsiege.data import celeba, cifar, images

    if node.path:
        return (celeba.read if name == "celeba" else images.read)(Path(node.path))
    if name == "celeba":
        raise UserError(NO_CELEBA)
    with store.lock("download"):
        return images.read(cifar.download(store.root / "downloads"))


def _require_unchanged(path: str, content: str) -> None:
    if content_digest(Path(path)) != content:
        raise UserError(f"{path}: changed while it was being read. Run the command again.")


def _finish_unchanged(node: Node, store: Store, record: Record, arrays: dict[str, Array]) -> None:
    if node.path:
        _require_unchanged(node.path, node.settings["content"])
    store.finish(record, arrays)


def _sizes(arrays: dict[str, Array]) -> dict[str, object]:
    """The rows, and the test accuracy of always guessing the commonest class."""
    rows = {use: len(arrays[f"{use}/labels"]) for use in ("train", "test")}
    majority = np.bincount(arrays["test/labels"]).max() / rows["test"]
    return {"rows": rows, "majority": float(majority)}


def download(work: Assignment) -> None:
    for node in work.nodes:
        record, source = new_record(node), _fetch(node, work.store)
        record.result = {"classes": source.classes, "origin": source.origin}
        arrays: dict[str, Array] = {}
        for split, samples in (("train", source.train), ("test", source.test)):
            arrays |= {f"{split}/inputs": samples.inputs, f"{split}/labels": samples.labels}
        _finish_unchanged(node, work.store, record, arrays)


def download_weights(work: Assignment) -> None:
    from fedsiege.data import weights

    for node in work.nodes:
        record = new_record(node)
        name, folder = node.settings["name"], work.store.root / "downloads"
        if "/" in name:
            file, origin = weights.download_from_hub(name, folder)
        else:
            file = Path(node.path) if node.path else weights.download(folder)
            origin = file.name
        arrays, official = weights.read(file)
        record.result = {"origin": "official" if official else origin}
        _finish_unchanged(node, work.store, record, arrays)


def stored_source(store: Store, key: str) -> tuple[Record, Source]:
    record, arrays = store.read(key)
    train, test = (Samples(arrays[f"{s}/inputs"], arrays[f"{s}/labels"]) for s in ("train", "test"))
    return record, Source(train, test, **record.result)


def share_features(work: Assignment) -> None:
    from fedsiege.data.features import partition

    for node in work.nodes:
        parent, source = stored_source(work.store, node.parents["source"])
        shared = partition(source, FeatureSplit.model_validate(node.settings))
        record = new_record(node, parent)
        record.result = parent.result | {
            "input_range": shared.input_range,
            **_sizes(shared.arrays),
        }
        work.store.finish(record, shared.arrays)


def join_tables(work: Assignment) -> None:
    from fedsiege.data.tables import prepare

    for node in work.nodes:
        settings = Tables.model_validate(node.settings["dataset"]).located(node.files)
        record, prepared = new_record(node), prepare(settings)
        record.result = {
            "classes": prepared.classes,
            "origin": ", ".join(Path(path).name for path in node.files.values()),
            "input_range": settings.input_range,
            **_sizes(prepared.arrays),
            "encodings": {
                party: [column.model_dump() for column in columns]
                for party, columns in prepared.encodings.items()
            },
            "summary": prepared.summary,
            "notices": prepared.notices,
        }
        for role, path in node.files.items():
            _require_unchanged(path, node.settings["content"][role])
        work.store.finish(record, prepared.arrays)
        for notice in prepared.notices:
            work.say(notice)


def share_rows(work: Assignment) -> None:
    for node in work.nodes:
        parent, source = stored_source(work.store, node.parents["source"])
        labels = np.concatenate([source.train.labels, source.test.labels])
        settings = ClientSplit.model_validate(node.settings)
        record = new_record(node, parent)
        record.result = parent.result
        work.store.finish(
            record, split_clients(labels, len(source.classes), settings, node.seed or 0)
        )
