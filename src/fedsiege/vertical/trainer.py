"""The one trainer: epochs and evaluation for a stack of runs, on any device."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from fedsiege.sgd import stepped_rate
from fedsiege.streams import Stream
from fedsiege.study.attacks import ActiveAttack
from fedsiege.study.vertical import PARTY_NAMES, VerticalCell
from fedsiege.vertical.defenses import Batch
from fedsiege.vertical.model import SplitModel, network_module
from fedsiege.vertical.party import Feed
from fedsiege.vertical.server import Lesson, predicted
from fedsiege.vertical.tables import Split, SplitData

INFERENCE_BATCHES = 4
"""Inference takes this many training batches' rows at a time."""


@dataclass(frozen=True)
class Run:
    cell: VerticalCell
    seed: int


def batches(rows: Tensor, size: int) -> list[Tensor]:
    """Cuts rows [run, row] into batches. Batch norm needs two rows, so a last one joins in."""
    count = rows.shape[1]
    starts = [start for start in range(size, count, size) if count - start > 1]
    return [batch.contiguous() for batch in rows.tensor_split(starts, dim=1)]


class Trainer:
    """Trains runs that differ only in attack, attackers and seed."""

    def __init__(self, runs: Sequence[Run], data: SplitData) -> None:
        self._cell = runs[0].cell.clean()
        self._data = data
        self._count = len(runs)
        lanes = network_module(self._cell).CPU_LANES if data.device.type == "cpu" else 1
        self._runs = [*runs, *[Run(self._cell, runs[-1].seed)] * (-len(runs) % lanes)]
        self.lanes = len(self._runs)
        self._seeds = [run.seed for run in self._runs]
        self.model = SplitModel(self._cell, self._seeds, data)

    def load(self, states: Sequence[Mapping[str, Tensor]]) -> None:
        self.model.load([*states, *[states[-1]] * (self.lanes - self._count)])

    def state(self) -> dict[str, Tensor]:
        """All that resuming needs. The schedule and the streams follow from the epoch."""
        return {name: value[: self._count] for name, value in self.model.state().items()}

    def steps(self, epoch: int) -> Iterator[tuple[Lesson, Tensor, Tensor]]:
        """Trains one epoch. After each batch, yields its lesson, flags and labels."""
        training, train = self._cell.training, self._data.train
        self.model.begin_training(stepped_rate(training.learning_rate, training.milestones, epoch))
        kept = self.model.defense.training_rows(self._all_rows(train))
        order = Stream(self._seeds, f"order/{epoch}").permutation(kept.shape[1])
        feeds = self._feeds(train, epoch, training=True)
        stream = self._stream(f"defense/{epoch}")
        for rows in batches(kept.gather(1, order.to(kept.device)), training.batch_size):
            labels = train.labels[rows]
            yield *self.model.step([feed(rows) for feed in feeds], rows, labels, stream), labels

    def train_epoch(self, epoch: int) -> dict[str, Tensor]:
        """Trains one epoch and returns its point on each curve, [run]."""
        losses, hits, flags = [], [], []
        for lesson, flagged, labels in self.steps(epoch):
            losses.append(lesson.loss * labels.shape[1])
            hits.append(predicted(lesson.logits) == labels)
            flags.append(flagged)
        training = self._cell.training
        if epoch == training.epochs - 1 >= training.clean_epochs:  # not at the end of pretraining
            self._finish_defense()
        correct = torch.cat(hits, dim=1)
        points = {
            "loss": torch.stack(losses, dim=1).double().sum(dim=1) / correct.shape[1],
            "train_accuracy": correct.double().mean(dim=1),
        }
        shares = torch.stack(flags, dim=2).double().mean(dim=2)
        points |= {f"flagged_{n}": s for n, s in zip(PARTY_NAMES, shares.T, strict=False)}
        points = {name: value[: self._count] for name, value in points.items()}
        return points | {"test_accuracy": self.accuracy(attacked=False)}

    def accuracy(self, attacked: bool) -> Tensor:
        """Top-1 accuracy on the test rows, [run]. A score that is not finite counts as wrong."""
        test, training = self._data.test, self._cell.training
        self.model.begin_inference()
        feeds = self._feeds(test, training.epochs, training=False) if attacked else []
        hits = []
        with torch.no_grad():
            for rows in self._all_rows(test).split(INFERENCE_BATCHES * training.batch_size, dim=1):
                inputs = [feed(rows) for feed in feeds] or [table[rows] for table in test.tables]
                logits = self.model.defense.predict(self.model.server, self.model.embed(inputs))
                finite = logits.mT.sum(dim=1).isfinite()
                hits.append((predicted(logits) == test.labels[rows]) & finite)
        return torch.cat(hits, dim=1)[: self._count].double().mean(dim=1)

    def _finish_defense(self) -> None:
        train = self._data.train
        self.model.begin_inference()
        feeds = self._feeds(train, self._cell.training.epochs, training=False)
        stream = self._stream("defense/finish")

        def query(rows: Tensor) -> Batch:
            with torch.no_grad():
                embeddings = self.model.embed([feed(rows) for feed in feeds])
            return Batch(embeddings, rows, train.labels[rows], stream)

        self.model.defense.finish(self.model.server, query)

    def _all_rows(self, split: Split) -> Tensor:
        return torch.arange(len(split.labels), device=self._data.device).expand(self.lanes, -1)

    def _stream(self, purpose: str) -> Stream:
        return Stream(self._seeds, purpose, self._data.device, self._data.dtype)

    def _feeds(self, split: Split, epoch: int, training: bool) -> list[Feed]:
        def attack(cell: VerticalCell, party: str) -> ActiveAttack | None:
            hostile = party in cell.attackers
            return cell.attack if hostile and isinstance(cell.attack, ActiveAttack) else None

        return [
            Feed(
                table,
                self._data.input_range,
                party,
                [(attack(run.cell, party), run.seed) for run in self._runs],
                (epoch, self._cell.training.epochs, training),
            )
            for party, table in zip(PARTY_NAMES, split.tables, strict=False)
        ]
