"""The task of the vertical training stages: stacks, checkpoints and results."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass

import torch
from torch import Tensor

from fedsiege.data.arrays import Array
from fedsiege.plan.graph import Node
from fedsiege.store.records import Record
from fedsiege.study.cell import VerticalCell
from fedsiege.study.compute import Compute
from fedsiege.vertical.defenses import Verdict
from fedsiege.vertical.footprint import lanes, run_bytes
from fedsiege.vertical.tables import SplitData
from fedsiege.vertical.trainer import Run, Trainer
from fedsiege.worker import devices
from fedsiege.worker.jobs import Assignment
from fedsiege.worker.provenance import new_record


@dataclass(frozen=True)
class _Unfinished:
    run: Run
    record: Record
    """Its curves say how many epochs it has had."""
    state: Mapping[str, Array]
    """Empty before the first epoch."""


def make_trainer(runs: Sequence[Run], data: SplitData, compute: Compute) -> Trainer:
    trainer = Trainer(runs, data)
    if compute.cuda_graphs and devices.can_record(data.device):
        size, model = trainer.batch_size, trainer.model
        rows = torch.arange(size, device=data.device) % len(data.train.labels)
        for index, (party, table) in enumerate(zip(model.parties, data.train.tables, strict=True)):
            model.replays[index, size] = devices.record(
                party, table[rows.expand(trainer.lanes, -1)]
            )
    return trainer


def stack_size(cell: VerticalCell, data: SplitData, compute: Compute) -> int:
    """How many runs fit the memory budget."""
    least = lanes(cell, data)
    if data.device.type == "cpu" and least == 1:
        return 1
    size = int(devices.memory_budget(data.device, compute) / run_bytes(cell, data))
    return max(least, size - size % least)


def train(work: Assignment) -> None:
    device = devices.prepare_process()
    groups: dict[tuple[str, VerticalCell], list[tuple[Node, Run]]] = defaultdict(list)
    for node in work.nodes:
        own = {role: node.settings[role] | {"file": file} for role, file in node.files.items()}
        run = Run(VerticalCell.model_validate(node.settings | own), node.seed or 0)
        groups[node.parents["data"], run.cell.clean()].append((node, run))
    for (data_key, cell), members in groups.items():
        _Group(work, data_key, cell, device).train(members)


class _Group:
    """Runs that share their data, network, training and defense."""

    def __init__(
        self, work: Assignment, data_key: str, cell: VerticalCell, device: torch.device
    ) -> None:
        self._work, self._cell = work, cell
        self._partition, arrays = work.store.read(data_key)
        facts = self._partition.result
        self._data = SplitData.on_device(
            {name: torch.from_numpy(array) for name, array in arrays.items()},
            len(facts["classes"]),
            facts["input_range"],
            device,
            cell.training.precision,
        )
        self._device_name = devices.describe(device)
        self._starts: dict[str, tuple[Record, dict[str, Array]]] = {}

    def train(self, members: list[tuple[Node, Run]]) -> None:
        size = stack_size(self._cell, self._data, self._work.compute)
        while members:
            # Runs resume together if they were stopped after the same epoch.
            loaded = [self._load(node, run) for node, run in members[:size]]
            stack = [run for run in loaded if run.record.progress == loaded[0].record.progress]
            try:
                self._train_stack(stack)
            except torch.OutOfMemoryError:
                size = devices.halved(len(stack), self._data.device)
                self._work.say(f"out of memory; trying stacks of {size}")
            devices.release(self._data.device)
            members = [m for m in members if not self._work.store.file(m[0].key).exists()]

    def _load(self, node: Node, run: Run) -> _Unfinished:
        record = new_record(node, self._partition, self._device_name)
        if saved := self._work.store.checkpoint(node.key):
            record.started = saved[0].started
        elif start := node.parents.get("start"):
            saved = self._starts[start] = self._starts.get(start) or self._work.store.read(start)
        else:
            return _Unfinished(run, record, {})
        record.curves = {name: list(points) for name, points in saved[0].curves.items()}
        return _Unfinished(run, record, saved[1])

    def _train_stack(self, stack: list[_Unfinished]) -> None:
        work, training = self._work, self._cell.training
        trainer = make_trainer([member.run for member in stack], self._data, work.compute)
        if stack[0].state:
            trainer.load([{n: torch.from_numpy(a) for n, a in m.state.items()} for m in stack])
        for epoch in range(stack[0].record.progress, training.epochs):
            for name, values in trainer.train_epoch(epoch).items():
                for member, value in zip(stack, values.tolist(), strict=True):
                    member.record.curves.setdefault(name, []).append(value)
            if epoch + 1 < training.epochs and work.checkpoint_due():
                for member, state in zip(stack, _per_run(trainer.state()), strict=True):
                    member.record.saved = time.time()
                    work.store.save_checkpoint(member.record, state)
            work.progress(f"epoch {epoch + 1} of {training.epochs}, stack of {len(stack)}")
        self._finish(stack, trainer)

    def _finish(self, stack: list[_Unfinished], trainer: Trainer) -> None:
        training, state = self._cell.training, trainer.state()
        if training.epochs > training.clean_epochs:  # only pretraining is ever continued
            state = {
                n: value for n, value in state.items() if not trainer.model.only_for_training(n)
            }
        scores: dict[str, list[float]] = {}
        verdicts: dict[str, list[list[Verdict]]] = {}
        for name, evaluation in trainer.evaluations.items():
            prefix = "" if name == "clean" else f"{name}_"
            scores |= {prefix + score: own.tolist() for score, own in evaluation.scores.items()}
            verdicts |= {f"{prefix}verdicts": evaluation.verdicts} if evaluation.verdicts else {}
        each = [value.reshape(len(value), -1).isfinite().all(dim=1) for value in state.values()]
        finite = torch.stack(each).all(dim=0).cpu() & trainer.evaluations["clean"].finite.cpu()
        for lane, (member, arrays) in enumerate(zip(stack, _per_run(state), strict=True)):
            member.record.result = {
                **{name: values[lane] for name, values in scores.items()},
                **{name: list(map(asdict, own[lane])) for name, own in verdicts.items()},
                "majority": self._partition.result["majority"],
                "classes": self._data.classes,
                "diverged": not finite[lane].item(),
            }
            member.record.saved = time.time()
            self._work.store.finish(member.record, arrays)


def _per_run(state: Mapping[str, Tensor]) -> list[dict[str, Array]]:
    arrays = {name: value.cpu().numpy() for name, value in state.items()}
    return [dict(zip(arrays, run, strict=True)) for run in zip(*arrays.values(), strict=True)]
