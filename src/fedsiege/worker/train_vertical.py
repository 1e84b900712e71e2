"""The task of the vertical training stages: stacks, checkpoints and results."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from fedsiege.data.arrays import Array
from fedsiege.plan.graph import Node
from fedsiege.settings.compute import Compute
from fedsiege.settings.vertical.cell import VerticalCell
from fedsiege.store.records import Record
from fedsiege.vertical.footprint import NARROWEST, is_narrow, lanes, run_bytes
from fedsiege.vertical.model import Run, Snapshot
from fedsiege.vertical.split_data import SplitData
from fedsiege.vertical.trainer import Trainer
from fedsiege.worker import devices, graphs
from fedsiege.worker.assignment import Assignment
from fedsiege.worker.label_noise import label_shifts
from fedsiege.worker.provenance import new_record
from fedsiege.worker.stored_partitions import split_data
from fedsiege.worker.stored_tensors import as_arrays, as_tensors, loading


@dataclass(frozen=True)
class _Stored:
    """What a run goes on from."""

    file: Path
    snapshot: Snapshot
    arrays: Mapping[str, Array]


@dataclass(frozen=True)
class _Unfinished:
    node: Node
    run: Run
    data: SplitData
    partition: Record
    record: Record
    """Its curves say how many epochs it has had."""
    stored: _Stored | None


def stack_size(cell: VerticalCell, data: SplitData, compute: Compute) -> int:
    """How many runs fit the memory budget."""
    least = lanes(cell, data)
    size = int(devices.memory_budget(data.device, compute) / run_bytes(cell, data))
    if is_narrow(cell, data):
        return max(NARROWEST, size)
    if data.device.type == "cpu" and least == 1:
        return 1
    return max(least, size - size % least)


def _drop_broken_curves(record: Record, epochs: int) -> None:
    """A score that was watched in only some of a run's epochs has no curve."""
    record.curves = {name: own for name, own in record.curves.items() if len(own) == epochs}


def _shape(partition: Record, cell: VerticalCell) -> str:
    """Runs whose partitions agree on this can train as one. A plug-in meets one table at a time."""
    facts = partition.partition
    if not facts.widths or cell.plugins():
        return partition.key
    return str([facts.rows, facts.widths, facts.classes, facts.few_runs])


def carry_out(work: Assignment) -> None:
    device = devices.prepare_process()
    devices.prepare_convolutions(work.compute, few_shapes=True)
    partitions = {key: work.store.record(key) for key in {n.parents["data"] for n in work.nodes}}
    groups: dict[tuple[str, VerticalCell], list[tuple[Node, Run]]] = defaultdict(list)
    for node in work.nodes:
        run = Run(VerticalCell.with_files(node.settings, node.files), node.seed or 0)
        shape = _shape(partitions[node.parents["data"]], run.cell)
        groups[shape, run.cell.clean()].append((node, run))
    for (_, cell), members in groups.items():
        _Group(work, cell, device).train(members)


class _Group:
    """Runs that share their network, training and defense, and their data or its shape."""

    def __init__(self, work: Assignment, cell: VerticalCell, device: torch.device) -> None:
        self._work, self._cell, self._device = work, cell, device
        self._device_name = devices.describe(device)
        self._partitions: dict[str, tuple[Record, SplitData]] = {}
        self._starts: dict[str, tuple[Record, dict[str, Array]]] = {}

    def _partition(self, node: Node) -> tuple[Record, SplitData]:
        if (key := node.parents["data"]) not in self._partitions:
            record, arrays = self._work.store.read(key)
            data = split_data(record, arrays, self._cell, self._device)
            if self._cell.secret:
                shifts = label_shifts(self._cell, record.partition.classes, arrays)
                data = replace(data, label_shifts=torch.from_numpy(shifts))
            self._partitions[key] = record, data
        return self._partitions[key]

    def train(self, members: list[tuple[Node, Run]]) -> None:
        size = stack_size(self._cell, self._partition(members[0][0])[1], self._work.compute)
        while members:
            self._work.stop_if_late()
            needed = {node.parents["data"] for node, _ in members[:size]}
            self._partitions = {k: own for k, own in self._partitions.items() if k in needed}
            # Runs resume together if they were stopped after the same epoch.
            loaded = [self._load(node, run) for node, run in members[:size]]
            stack = [run for run in loaded if run.record.progress == loaded[0].record.progress]
            try:
                self._train_stack(stack)
            except torch.OutOfMemoryError:
                size = devices.halved(len(stack), self._device)
                self._work.warn(f"out of memory; trying stacks of {size}")
            devices.release(self._device)
            members = [m for m in members if not self._work.store.file(m[0].key).exists()]

    def _load(self, node: Node, run: Run) -> _Unfinished:
        partition, data = self._partition(node)
        store, record = self._work.store, new_record(node, partition, self._device_name)
        if saved := store.checkpoint(node.key):
            record.started = saved[0].started
            stored = _Stored(store.checkpoint_file(node.key), Snapshot.CHECKPOINT, saved[1])
        elif start := node.parents.get("start"):
            saved = self._starts[start] = self._starts.get(start) or store.read(start)
            stored = _Stored(store.file(start), Snapshot.PRETRAINING, saved[1])
        else:
            return _Unfinished(node, run, data, partition, record, None)
        record.curves = {name: list(points) for name, points in saved[0].curves.items()}
        return _Unfinished(node, run, data, partition, record, stored)

    def _resumed(self, stack: Sequence[_Unfinished]) -> Trainer:
        trainer = Trainer([member.run for member in stack], [member.data for member in stack])
        if self._work.compute.cuda_graphs:
            graphs.record_parties(trainer, self._work.warn)
        if stored := [member.stored for member in stack if member.stored]:
            with loading(*(own.file for own in stored)):
                trainer.load([as_tensors(own.arrays) for own in stored], stored[0].snapshot)
        return trainer

    def _train_stack(self, stack: list[_Unfinished]) -> None:
        work, epochs = self._work, self._cell.training.epochs
        trainer, nodes = self._resumed(stack), [member.node for member in stack]
        watched = sorted({score for node in nodes for score in node.watched})
        for epoch in range(stack[0].record.progress, epochs):
            points = trainer.train_epoch(epoch, watched)
            for name, values in points.items():
                for member, value in zip(stack, values.tolist(), strict=True):
                    member.record.curves.setdefault(name, []).append(value)
            for member in stack:
                _drop_broken_curves(member.record, epoch + 1)
            with work.after_epoch(nodes, epoch + 1, epochs) as checkpoint_due:
                if checkpoint_due:
                    self._save_checkpoints(stack, trainer)
        self._finish(stack, trainer)

    def _save_checkpoints(self, stack: list[_Unfinished], trainer: Trainer) -> None:
        for member, tensors in zip(stack, trainer.snapshots(Snapshot.CHECKPOINT), strict=True):
            member.record.saved = time.time()
            self._work.store.save_checkpoint(member.record, as_arrays(tensors))

    def _finish(self, stack: list[_Unfinished], trainer: Trainer) -> None:
        snapshots = trainer.snapshots(trainer.final_snapshot)
        for member, result, tensors in zip(stack, trainer.results(), snapshots, strict=True):
            majority = member.partition.partition.majority
            facts = {"majority": majority, "classes": member.data.task.outputs}
            member.record.result, member.record.saved = result | facts, time.time()
            self._work.store.finish(member.record, as_arrays(tensors))
