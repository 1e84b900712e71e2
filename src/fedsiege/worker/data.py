"""The tasks of the download and partition stages."""

from pathlib import Path

import numpy as np

from fedsiege.data.arrays import Array, Samples, Source
from fedsiege.errors import UserError
from fedsiege.plan.content import content_digest
from fedsiege.plan.graph import Node
from fedsiege.store.records import Record
from fedsiege.store.store import Store
from fedsiege.study.vertical import FeatureSplit
from fedsiege.worker.jobs import Assignment
from fedsiege.worker.provenance import new_record


def _fetch(node: Node, store: Store) -> Source:
    if node.settings["name"] in ("bcw", "digits"):
        from fedsiege.data import embedded

        return embedded.bcw() if node.settings["name"] == "bcw" else embedded.digits()
    from fedsiege.data import cifar, images

    if node.path is None:
        with store.lock("download"):
            return images.read(cifar.download(store.root / "downloads"))
    source = images.read(Path(node.path))
    if content_digest(Path(node.path)) != node.settings["content"]:
        raise UserError(f"{node.path}: changed while it was being read. Run the command again.")
    return source


def download(work: Assignment) -> None:
    for node in work.nodes:
        record, source = new_record(node), _fetch(node, work.store)
        record.result = {"classes": source.classes, "origin": source.origin}
        arrays: dict[str, Array] = {}
        for split, samples in (("train", source.train), ("test", source.test)):
            arrays |= {f"{split}/inputs": samples.inputs, f"{split}/labels": samples.labels}
        work.store.finish(record, arrays)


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
