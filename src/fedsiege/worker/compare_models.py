"""The task that has the models with and without each partner answer one seed's test rows.

It stores `network/LETTERS` and `boosting/LETTERS`, for each set of absent parties. Those are
log-probabilities [row, class], or numbers [row, 1]. Beside them are the rows' `labels`, `known` and
`groups`.
"""

import time
from collections.abc import Mapping

import numpy as np

from fedsiege.data.arrays import Array
from fedsiege.numerics.repeatability import make_repeatable
from fedsiege.plan.graph import Node
from fedsiege.settings.vertical.cell import PARTY_NAMES, VerticalCell
from fedsiege.store.records import Record
from fedsiege.store.store import Store
from fedsiege.tables import boosting
from fedsiege.vertical.model import Run, Snapshot, SplitModel
from fedsiege.worker.assignment import Assignment
from fedsiege.worker.provenance import new_record
from fedsiege.worker.stored_partitions import split_data
from fedsiege.worker.stored_tensors import as_tensors, loading


def _network(
    store: Store, node: Node, absent: str, partition: Record, arrays: Mapping[str, Array]
) -> Array:
    record, weights = store.read(node.parents[f"without_{absent}"])
    cell = VerticalCell.with_files(record.settings, node.files)
    data = split_data(partition, arrays, cell)
    model = SplitModel([Run(cell, record.seed or 0)], data)
    with loading(store.file(record.key)):
        model.load([as_tensors(weights)], Snapshot.RESULT)
    outputs = model.coordinator.predict(data.test.rows)[0].double()
    outputs = outputs.log_softmax(dim=1) if partition.partition.classes else outputs
    return outputs.nan_to_num(0, 0, 0).numpy()


def carry_out(work: Assignment) -> None:
    make_repeatable()
    for node in work.each():
        partition, arrays = work.store.read(node.parents["data"])
        record, classes = new_record(node, partition), len(partition.partition.classes)
        labels, tested = arrays["train/labels"], arrays["test/labels"]
        parties = partition.table_facts.parties.values()
        letters = PARTY_NAMES[: len(parties)]
        found = {"labels": tested, "known": arrays["test/known"]}
        found["groups"] = arrays.get("test/groups", np.arange(len(tested)))
        joinable = [
            boosting.features(
                arrays[f"train/party{n}"], labels, arrays[f"test/party{n}"], party.encoder
            )
            for n, party in enumerate(parties)
        ]
        for absent in node.settings["absences"]:
            if present := [
                own for own, n in zip(joinable, letters, strict=True) if n not in absent
            ]:
                train, test = (np.hstack(each) for each in zip(*present, strict=True))
                network = _network(work.store, node, absent, partition, arrays)
                trees = boosting.boosted(train, labels, test, classes)
            else:
                network = trees = boosting.constant_baseline(labels, len(tested), classes)
            found[f"network/{absent}"] = network.astype(np.float32)
            found[f"boosting/{absent}"] = trees.astype(np.float32)
        record.saved = time.time()
        work.store.finish(record, found)
