"""The one trainer: epochs and evaluation for a stack of runs, on any device."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from fedsiege.sgd import stepped_rate
from fedsiege.streams import Stream, seed_default
from fedsiege.study.attacks import ActiveAttack
from fedsiege.study.cell import PARTY_NAMES, VerticalCell
from fedsiege.vertical.defenses import Batch, Verdict
from fedsiege.vertical.footprint import lanes
from fedsiege.vertical.link import Link
from fedsiege.vertical.model import SplitModel
from fedsiege.vertical.party import Attacker, Feed, Moment, attackers
from fedsiege.vertical.scores import answered, hits, scores
from fedsiege.vertical.server import Lesson, predicted
from fedsiege.vertical.tables import Split, SplitData

INFERENCE_BATCHES = 4
"""Inference takes this many training batches' rows at a time."""

Mounts = Callable[[ActiveAttack], bool]
"""Says whether an attack goes on at some moment."""


@dataclass(frozen=True)
class Run:
    cell: VerticalCell
    seed: int


def batches(rows: Tensor, size: int) -> list[Tensor]:
    """Cuts rows [run, row] into batches. Batch norm needs two rows, so a last one joins in."""
    count = rows.shape[1]
    starts = [start for start in range(size, count, size) if count - start > 1]
    return [batch.contiguous() for batch in rows.tensor_split(starts, dim=1)]


@dataclass(frozen=True)
class Evaluation:
    scores: dict[str, Tensor]
    """Each [run]."""
    verdicts: list[list[Verdict]] | None
    finite: Tensor
    """[run]: whether every test row got a finite answer."""


class Trainer:
    """Trains runs that differ only in attack, attackers, absent parties and seed."""

    def __init__(self, runs: Sequence[Run], data: SplitData) -> None:
        self._cell = runs[0].cell.clean()
        self._data = data
        self._count = len(runs)
        padding = -len(runs) % lanes(self._cell, data)
        self._runs = [*runs, *[Run(self._cell, runs[-1].seed)] * padding]
        self.lanes = len(self._runs)
        self._seeds = [run.seed for run in self._runs]
        self._names = PARTY_NAMES[: self._cell.parties]
        present = [[name not in run.cell.absent for name in self._names] for run in self._runs]
        everyone = all(map(all, present))
        self._present = None if everyone else torch.tensor(present, device=data.device)
        self.batch_size = self._cell.training.batch_size_for(len(data.train.labels))
        self.model = SplitModel(self._cell, self._seeds, data)
        self.evaluations: dict[str, Evaluation] = {}
        """On `clean` and on `attacked` test inputs, once the last epoch has been trained."""

    def load(self, states: Sequence[Mapping[str, Tensor]]) -> None:
        self.model.load([*states, *[states[-1]] * (self.lanes - self._count)])

    def state(self) -> dict[str, Tensor]:
        """All that resuming needs. The schedule and the streams follow from the epoch."""
        return {name: value[: self._count] for name, value in self.model.state().items()}

    def steps(self, epoch: int) -> Iterator[tuple[Lesson, Tensor, Tensor]]:
        """Trains one epoch. After each batch, yields its lesson, flags and labels."""
        training, train = self._cell.training, self._data.train
        self.model.begin_training(stepped_rate(training.learning_rate, training.milestones, epoch))
        seed_default(0, f"layers/{epoch}", self._data.device)
        kept = self.model.defense.training_rows(self._all_rows(train))
        order = Stream(self._seeds, f"order/{epoch}").permutation(kept.shape[1])
        embed, stream = self._embedder(train, epoch, _always), self._stream(f"defense/{epoch}")
        cut = batches(kept.gather(1, order.to(kept.device)), self.batch_size)
        for done, rows in enumerate(cut):
            batch = Batch(embed(rows), rows, train.labels[rows], stream, epoch + done / len(cut))
            yield *self.model.step(batch), batch.labels

    def train_epoch(self, epoch: int) -> dict[str, Tensor]:
        """Trains one epoch and returns its point on each curve, [run]."""
        losses, right, flags = [], [], []
        for lesson, flagged, labels in self.steps(epoch):
            losses.append(lesson.loss * labels.shape[1])
            right.append(predicted(lesson.logits) == labels)
            flags.append(flagged)
        correct = torch.cat(right, dim=1)
        points = {
            "loss": torch.stack(losses, dim=1).double().sum(dim=1) / correct.shape[1],
            "train_accuracy": correct.double().mean(dim=1),
        }
        shares = torch.stack(flags, dim=2).double().mean(dim=2)
        points |= {f"flagged_{n}": s for n, s in zip(self._names, shares.T, strict=True)}
        points = {name: value[: self._count] for name, value in points.items()}
        if epoch + 1 < self._cell.training.epochs:
            return points | {"test_accuracy": self.accuracy(attacked=False)}
        # The clean evaluation comes last, so that its state is the one that is stored.
        hostile = any(run.cell.attackers for run in self._runs)
        attacked = self._evaluate(attacked=True) if hostile else None
        clean = self._evaluate(attacked=False)
        self.evaluations = {"clean": clean, "attacked": attacked or clean}
        return points | {"test_accuracy": clean.scores["accuracy"]}

    def logits(self, attacked: bool) -> Tensor:
        """For the test rows, [run, row, class]."""
        test = self._data.test
        embeddings = self._infer(test, self._all_rows(test), lambda _: attacked)
        with torch.no_grad():
            return self.model.defense.predict(self.model.server, embeddings)[: self._count]

    def accuracy(self, attacked: bool) -> Tensor:
        return hits(self.logits(attacked), self._data.test.labels).double().mean(dim=1)

    def _evaluate(self, attacked: bool) -> Evaluation:
        """A party treats the server's queries as it treats the test rows, unless it can tell."""
        train, training = self._data.train, self._cell.training
        stream = self._stream("defense/finish")

        def query(rows: Tensor) -> Batch:
            embeddings = self._infer(train, rows, lambda own: attacked or own.answers_audits)
            return Batch(embeddings, rows, train.labels[rows], stream, training.epochs)

        if training.epochs > training.clean_epochs:  # not at the end of pretraining
            self.model.begin_inference()
            self.model.defense.finish(self.model.server, query)
        logits = self.logits(attacked)
        measured = scores(logits, self._data.test.labels)
        return Evaluation(measured, self.model.defense.verdicts(), answered(logits).all(dim=1))

    @torch.no_grad()
    def _infer(self, split: Split, rows: Tensor, mounts: Mounts) -> Tensor:
        self.model.begin_inference()
        embed = self._embedder(split, self._cell.training.epochs, mounts)
        parts = rows.split(INFERENCE_BATCHES * self.batch_size, dim=1)
        joined = torch.cat([embed(part).permute(0, 2, 3, 1) for part in parts], dim=3)
        return joined.permute(0, 3, 1, 2)

    def _all_rows(self, split: Split) -> Tensor:
        return torch.arange(len(split.labels), device=self._data.device).expand(self.lanes, -1)

    def _stream(self, purpose: str) -> Stream:
        return Stream(self._seeds, purpose, self._data.device, self._data.dtype)

    def _embedder(self, split: Split, epoch: int, mounts: Mounts) -> Callable[[Tensor], Tensor]:
        """What the server receives when it asks for rows [run, row] of `split`."""
        data, rows = self._data, self._all_rows(split)
        requested = torch.zeros(rows.shape, dtype=torch.bool, device=data.device)
        if split is data.train:
            requested.scatter_(1, self.model.defense.training_rows(rows), True)
        moment = Moment(epoch, self._cell.training.epochs, requested)

        def hostile(party: str, outputs: bool) -> list[Attacker]:
            def attack(cell: VerticalCell) -> ActiveAttack | None:
                own = cell.attack
                if party not in cell.attackers or not isinstance(own, ActiveAttack):
                    return None
                return own if (own.scope == "outputs") == outputs and mounts(own) else None

            runs = ((attack(run.cell), run.seed) for run in self._runs)
            return attackers(party, runs, moment, data.dtype)

        feeds = [
            Feed(table, trained, data.input_range, hostile(party, outputs=False), moment)
            for party, table, trained in zip(
                self._names, split.tables, data.train.tables, strict=True
            )
        ]
        link = Link([hostile(party, outputs=True) for party in self._names], self._present)
        return lambda rows: self.model.embed([feed(rows) for feed in feeds], link)


def _always(attack: ActiveAttack) -> bool:
    return True
