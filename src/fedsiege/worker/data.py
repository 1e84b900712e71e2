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
from fedsiege.study.datasets import NO_CELEBA
from fedsiege.study.federation import ClientSplit
from fedsiege.study.vertical import FeatureSplit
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


def _finish_unchanged(node: Node, store: Store, record: Record, arrays: dict[str, Array]) -> None:
    if node.path and content_digest(Path(node.path)) != node.settings["content"]:
        raise UserError(f"{node.path}: changed while it was being read. Run the command again.")
    store.finish(record, arrays)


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
        file = Path(node.path) if node.path else weights.download(work.store.root / "downloads")
        arrays, official = weights.read(file)
        record.result = {"origin": "official" if official else file.name}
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
        labels = shared.arrays["test/labels"]
        record = new_record(node, parent)
        record.result = parent.result | {
            "input_range": shared.input_range,
            "majority": float(np.bincount(labels).max() / len(labels)),
        }
        work.store.finish(record, shared.arrays)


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
