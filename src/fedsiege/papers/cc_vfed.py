"""The experiments of CC-VFed and the values that it reports.

`cc_vfed.csv` holds the accuracies from the tables of "CC-VFed: Client Contribution
Detects Byzantine Attacks in Vertical Federated Learning" (anonymous authors). The copy that they
were taken from has no bodies for Tables 20 to 22.
"""

import csv
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from fedsiege.identity.digests import digest
from fedsiege.settings.fields import plain
from fedsiege.settings.vertical.attacks import ActiveAttack, SignFlip
from fedsiege.settings.vertical.defenses import CcVfed, NoDefense
from fedsiege.settings.vertical.grid import Entry, entries
from fedsiege.settings.vertical.study import VerticalStudy

NAME = "CC-VFed"
SUMMARY = (
    "In vertical federated learning each party holds other columns of the same rows, and the "
    "paper shows that one party can ruin the joint model by flipping the sign of its inputs. Its "
    "defense measures each party's contribution to the predictions, and trains on noise in place "
    "of the party that contributes most to wrong ones and least to right ones."
)

Condition = tuple[str, str]
"""An attack and its attacker. The attacker is empty when nobody attacks."""

ATTACKS: list[dict[str, Any]] = [
    {"name": "none", "label": "None"},
    {"name": "random", "label": "Random"},
    {"name": "permutation", "label": "Permutation"},
    {"name": "sign_flip", "c": 1, "label": "Sign flip (c=1)"},
    {"name": "sign_flip", "c": 0.1, "label": "Sign flip (c=0.1)"},
]
UNDEFENDED = "no defense"
VARIANTS = {  # uses a threshold, uses history
    "threshold used, past history used": (True, True),
    "threshold not used, past history used": (False, True),
    "threshold used, past history not used": (True, False),
    "threshold not used, past history not used": (False, False),
}
BOTH, HISTORY, THRESHOLD, NEITHER = VARIANTS
DATASETS = {"bcw": "BCW", "cifar10": "CIFAR-10"}
PREFERRED = {"bcw": BOTH, "cifar10": NEITHER}


class Cell(NamedTuple):
    """A place in the paper's tables for one data set."""

    parties: int
    activation: str
    defense: str
    attack: str
    attacker: str
    reading: str = ""
    """The settings that read section 4.1 otherwise than our defaults do."""


@dataclass(frozen=True)
class Experiment:
    """The cells of one side of one table."""

    dataset: str
    parties: int
    activation: str
    defense: str = UNDEFENDED

    @property
    def title(self) -> str:
        server = {"elu": "ELU", "relu": "ReLU"}[self.activation]
        return f"{self.parties} parties, {server}, {self.defense}"

    @property
    def sides(self) -> list["Experiment"]:
        """What its table shows: the same without the defense, and itself."""
        return list(dict.fromkeys([replace(self, defense=UNDEFENDED), self]))

    def cells(self, reading: str = "") -> dict[Condition, Cell]:
        conditions = cell_digests(self)
        return {
            c: Cell(self.parties, self.activation, self.defense, *c, reading) for c in conditions
        }


def _four(first: int, dataset: str, activation: str) -> dict[int, Experiment]:
    return {first + i: Experiment(dataset, 2, activation, name) for i, name in enumerate(VARIANTS)}


TABLES = {
    1: Experiment("bcw", 2, "elu"),
    2: Experiment("cifar10", 2, "elu"),
    3: Experiment("bcw", 2, "elu", BOTH),
    4: Experiment("cifar10", 2, "elu", NEITHER),
    5: Experiment("bcw", 3, "elu", BOTH),
    **_four(6, "bcw", "elu"),
    **_four(10, "cifar10", "elu"),
    14: Experiment("cifar10", 3, "elu", NEITHER),
    **_four(19, "bcw", "relu"),
    23: Experiment("bcw", 3, "relu", BOTH),
    **_four(24, "cifar10", "relu"),
    28: Experiment("cifar10", 3, "relu", NEITHER),
}


@cache
def cell_digests(experiment: Experiment) -> dict[Condition, str]:
    """The digest of each cell's resolved settings, by which runs are matched to it."""
    defense: dict[str, Any] = {"name": "none"}
    if experiment.defense != UNDEFENDED:
        threshold, history = VARIANTS[experiment.defense]
        defense = {"name": "cc_vfed", "threshold": 0 if threshold else None, "history": history}
    study = VerticalStudy.model_validate(
        {
            "dataset": experiment.dataset,
            "parties": experiment.parties,
            "activation": experiment.activation,
            "attacks": ATTACKS,
            "defenses": [defense],
        }
    )
    return {
        (e.columns["attack"], e.columns["attacker"]): digest(e.cell.model_dump(mode="json"))
        for e in entries(study)
    }


def tables_of(dataset: str) -> dict[int, Experiment]:
    return {number: own for number, own in TABLES.items() if own.dataset == dataset}


def experiments_on(dataset: str) -> list[Experiment]:
    """Every side of every table, each once."""
    sides = {side for table in tables_of(dataset).values() for side in table.sides}
    order = [UNDEFENDED, *VARIANTS]
    return sorted(sides, key=lambda own: (own.parties, own.activation, order.index(own.defense)))


def _attack_label(name: str, c: float | None) -> str | None:
    return next((own["label"] for own in ATTACKS if (own["name"], own.get("c")) == (name, c)), None)


def _variant(threshold: bool, history: bool) -> str:
    return next(name for name, uses in VARIANTS.items() if uses == (threshold, history))


def cell_of(entry: Entry, study: VerticalStudy) -> Cell | None:
    """Where a cell would stand in the paper's tables, whatever its study's size and networks."""
    attack, defense, setup = entry.attack, entry.defense, entry.cell
    label = _attack_label(attack.name, attack.c if isinstance(attack, SignFlip) else None)
    if label is None or study.dataset.name not in DATASETS or len(setup.attackers) > 1:
        return None
    if isinstance(attack, ActiveAttack) and attack.start_epoch != study.training.clean_epochs:
        return None
    variant, reading = UNDEFENDED, ""
    if isinstance(defense, CcVfed) and defense.threshold in (0, None):
        variant = _variant(defense.threshold is not None, defense.history)
        others = defense.model_dump(exclude={"name", "threshold", "history"}, exclude_defaults=True)
        reading = ", ".join(f"{key}={plain(value)}" for key, value in others.items())
    elif not isinstance(defense, NoDefense):
        return None
    return Cell(setup.parties, setup.activation, variant, label, "".join(setup.attackers), reading)


@cache
def published(dataset: str) -> dict[Cell, float]:
    """Each published accuracy, as a fraction."""
    text = Path(__file__).with_name("cc_vfed.csv").read_text(encoding="utf-8")
    found = {}
    for row in csv.DictReader(text.splitlines()):
        defense = UNDEFENDED
        if row["defense"] != "none":
            defense = _variant(row["uses_threshold"] == "true", row["uses_history"] == "true")
        attack = _attack_label(row["attack"], float(row["c"]) if row["c"] else None)
        if attack and row["dataset"] == dataset:
            cell = Cell(int(row["parties"]), row["activation"], defense, attack, row["attacker"])
            found[cell] = round(float(row["accuracy_percent"]) / 100, 4)
    return found


@cache
def values() -> dict[str, float]:
    """The same, by the digest of a cell's settings."""
    found = {}
    for dataset in DATASETS:
        for experiment in experiments_on(dataset):
            for condition, cell in experiment.cells().items():
                if cell in published(dataset):
                    found[cell_digests(experiment)[condition]] = published(dataset)[cell]
    return found
