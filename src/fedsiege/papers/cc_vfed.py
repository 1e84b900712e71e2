"""The experiments of CC-VFed and the values that it reports.

`cc_vfed.csv` holds the accuracies from the tables of "CC-VFed: Client Contribution
Detects Byzantine Attacks in Vertical Federated Learning" (anonymous authors). The copy that they
were taken from has no bodies for Tables 20 to 22.
"""

import csv
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from fedsiege.identity.digests import digest
from fedsiege.settings.vertical.grid import entries
from fedsiege.settings.vertical.study import VerticalStudy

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
    "threshold and history": (True, True),
    "history only": (False, True),
    "threshold only": (True, False),
    "no threshold or history": (False, False),
}
BOTH, HISTORY, THRESHOLD, NEITHER = VARIANTS
DATASETS = {"bcw": "BCW", "cifar10": "CIFAR-10"}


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


@cache
def values() -> dict[str, float]:
    """Each published accuracy as a fraction, by the digest of its cell."""
    labels = {(attack["name"], str(attack.get("c", ""))): attack["label"] for attack in ATTACKS}
    variants = {tuple(str(use).lower() for use in uses): name for name, uses in VARIANTS.items()}
    text = Path(__file__).with_name("cc_vfed.csv").read_text(encoding="utf-8")
    found = {}
    for row in csv.DictReader(text.splitlines()):
        defense = variants.get((row["uses_threshold"], row["uses_history"]), UNDEFENDED)
        experiment = Experiment(row["dataset"], int(row["parties"]), row["activation"], defense)
        cell = cell_digests(experiment)[labels[row["attack"], row["c"]], row["attacker"]]
        found[cell] = round(float(row["accuracy_percent"]) / 100, 4)
    return found
