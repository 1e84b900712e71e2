"""Answers new rows: each by the largest stored model whose parties all have it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import log_softmax

from fedsiege.data.arrays import Array
from fedsiege.data.tables import drift, encoding
from fedsiege.data.tables.encoding import Column
from fedsiege.data.tables.new_rows import NewRows
from fedsiege.data.tables.routing import NOBODY, route
from fedsiege.data.tables.values import categories
from fedsiege.errors import UserError
from fedsiege.models.choice import Choice
from fedsiege.models.scorer import Scorer
from fedsiege.settings.table_files import Tables, folded

PREDICTION = "prediction"
RARE = 0.2
"""A class with a smaller share of the training rows would seldom be the likeliest."""


@dataclass
class Answers:
    rows: Array
    """Which of the rows were answered."""
    outputs: Array
    """For those, log-probabilities [row, class] or numbers in the label's unit, [row, 1]."""
    models: Array
    """The name of the model that answered each."""
    warnings: list[str] = field(default_factory=list)


class Predictor:
    def __init__(self, choice: Choice, code: Sequence[Path]) -> None:
        self.choice = choice
        partition, self._arrays = choice.store.read(choice.run.parents["data"])
        self._arrays = {n: a for n, a in self._arrays.items() if n in ("train/labels", "test/ids")}
        self.facts = facts = partition.result
        self.settings = Tables.model_validate(partition.settings["dataset"])
        self.parties, self.classes = self.settings.parties, list(facts["classes"])
        self.columns = {p: [Column(**own) for own in facts["encodings"][p]] for p in self.parties}
        self.spellings = {
            party: {
                folded(own["column"]): own["column"]
                for own in facts.get("columns", ())
                if own["party"] == party
            }
            for party in self.parties
        }
        """Each column as training's file spelled it, where the partition has kept that."""
        plain = [sum(len(column.mean) for column in own) for own in self.columns.values()]
        self.widths: list[int] = facts.get("widths", plain)
        self.main = Scorer(choice.store, choice.run, code)
        others = (Scorer(choice.store, run, code) for run in choice.stand_ins)
        smaller = [own for own in others if (own.uses <= self.main.uses).all()]
        self.scorers = [self.main, *smaller]
        self._uses = np.array([own.uses for own in self.scorers])
        self.used = [
            party for party, uses in zip(self.parties, self.main.uses, strict=True) if uses
        ]

    @property
    def test_ids(self) -> bytes:
        return self._arrays["test/ids"].tobytes()

    @property
    def keeps_rows(self) -> bool:
        return self.settings.unmatched == "keep"

    def leading(self, roles: Sequence[str]) -> list[str]:
        """Of these files, those that must have a row for it to be scored."""
        if not self.keeps_rows:
            return list(roles)
        return [role for role in roles if role == self.facts["label_holder"]]

    def require(self, parties: Sequence[str], what: str = "a file") -> None:
        """Fails unless some model can do with these parties."""
        known = np.array([[party in parties for party in self.parties]])
        missing = [party for party in self.used if party not in parties]
        holder = self.facts.get("label_holder")
        if holder in missing or route(known, self._uses)[0] == NOBODY:
            needed = holder if holder in missing else ", ".join(missing)
            raise UserError(
                f"The model needs {what} from {needed}, and no stored model stands in. Add it, or "
                "choose another defense."
            )

    def _name(self, model: int) -> str:
        absent = [p for p, uses in zip(self.parties, self._uses[model], strict=True) if not uses]
        return f"without {'+'.join(absent)}" if model else self.choice.name

    def answer(self, given: Mapping[str, NewRows], as_trained: bool = False) -> Answers:
        """With `as_trained`, the chosen run answers every row, as it did its test rows."""
        chosen, features = self._arranged(given, as_trained)
        count = len(chosen)
        outputs, warnings = np.zeros((count, len(self.classes) or 1)), []
        for party, own in given.items():
            read = own.only(self._uses[chosen, self.parties.index(party)] & (chosen != NOBODY))
            warnings += drift.warnings(
                own.source, self.columns[party], read.values, self.spellings[party]
            )
        for model in np.unique(chosen[chosen != NOBODY]):
            rows, acts = chosen == model, self.choice.acts_on_checks
            outputs[rows], strange = self.scorers[model].answer([f[rows] for f in features], acts)
            warnings += [_strange(self.parties[party], acts) for party in np.flatnonzero(strange)]
        rows = chosen != NOBODY
        names = np.array([self._name(model) for model in range(len(self.scorers))], object)
        return Answers(rows, self._in_units(outputs[rows]), names[chosen[rows]], warnings)

    def observe(self, given: Mapping[str, NewRows], labels: Array) -> None:
        """The chosen run learns from the labels of the rows that it answers."""
        chosen, features = self._arranged(given, as_trained=False)
        self.main.observe([own[chosen == 0] for own in features], labels[chosen == 0])

    def _arranged(
        self, given: Mapping[str, NewRows], as_trained: bool
    ) -> tuple[Array, list[Array]]:
        """Each row's model, and each party's features."""
        count = len(next(iter(given.values())).known)
        known = np.zeros((count, len(self.parties)), bool)
        for party, own in given.items():
            known[:, self.parties.index(party)] = own.known
        features = [
            self._features(party, given.get(party), count, width)
            for party, width in zip(self.parties, self.widths, strict=True)
        ]
        return np.zeros(count, int) if as_trained else self._route(given, known), features

    def _route(self, given: Mapping[str, NewRows], known: Array) -> Array:
        """A partner's row of nothing but blanks counts as missing, where a model can stand in."""
        filled = known.copy()
        for party, own in given.items():
            if party != self.facts.get("label_holder"):
                empty = drift.empty_rows(self.columns[party], own.values)
                filled[own.known, self.parties.index(party)] = ~empty
        chosen = route(filled, self._uses)
        return np.where(chosen == NOBODY, route(known, self._uses), chosen)

    def _features(self, party: str, given: NewRows | None, count: int, width: int) -> Array:
        if not given:
            return np.zeros((count, width), np.float32)
        own, limits = encoding.encode(self.columns[party], given.values), self.settings.input_range
        return encoding.widened(own.clip(*limits) if limits else own, given.known, width)

    def _in_units(self, outputs: Array) -> Array:
        if target := self.facts.get("target"):
            return np.asarray(outputs * target["scale"] + target["mean"])
        return np.asarray(log_softmax(outputs, axis=1))

    def codes(self, labels: "pd.Series[str]") -> Array:
        """Each label's class, or -1."""
        known = pd.Index(categories(pd.Series(self.classes, dtype="str")))
        return known.get_indexer(pd.Index(categories(labels)))

    def rarer_class(self) -> tuple[int, float] | None:
        """Of two classes the rarer in training, with its share."""
        if len(self.classes) != 2:
            return None
        share = float(self._arrays["train/labels"].mean())
        return (1, share) if share <= 0.5 else (0, 1 - share)

    def threshold(self, wanted: float | None) -> float | None:
        """The probability from which the rarer class is predicted. None takes the likeliest.

        A rare class's share of the training rows is the threshold that weighs both classes alike.
        """
        rarer = self.rarer_class()
        if wanted is not None:
            if not (rarer and 0 < wanted < 1):
                raise UserError("threshold: needs two classes, and a number between 0 and 1.")
            return wanted
        return rarer[1] if rarer and rarer[1] < RARE and not self.settings.is_original else None

    def table(
        self,
        answers: Answers,
        threshold: float | None,
        named: bool = True,
        classes: Array | None = None,
    ) -> pd.DataFrame:
        """The prediction, each class's probability, and if `named` the model.

        `classes` has the value that stands for each, if that is not its text.
        """
        columns: dict[str, Array] = {PREDICTION: answers.outputs[:, 0]}
        if self.classes:
            probabilities = np.exp(answers.outputs)
            best = probabilities.argmax(axis=1)
            if threshold and (rarer := self.rarer_class()):
                best = np.where(probabilities[:, rarer[0]] >= threshold, rarer[0], 1 - rarer[0])
            values = np.array(self.classes, object) if classes is None else classes
            columns = {PREDICTION: values[best]}
            columns |= {f"probability_{c}": probabilities[:, n] for n, c in enumerate(self.classes)}
        return pd.DataFrame(columns | ({"model": answers.models} if named else {}))


def _strange(party: str, acted: bool) -> str:
    text = f"what {party} sent is unlike what it sent in the audit"
    if acted:
        return f"{text}, so it was left out."
    return f"{text}. It was still used: to do without it, give --defense audit."
