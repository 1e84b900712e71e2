"""Expands a vertical study into its cells."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from fedsiege.settings.vertical.attacks import (
    ActiveAttack,
    AttackSettings,
    LabelInference,
    NoAttack,
)
from fedsiege.settings.vertical.cell import PARTY_NAMES, Activation, VerticalCell
from fedsiege.settings.vertical.defenses import Alone, DefenseSettings, NoDefense, Oracle
from fedsiege.settings.vertical.study import VerticalStudy


@dataclass(frozen=True)
class Entry:
    """One cell of a study's grid."""

    columns: dict[str, Any]
    """What names it in result files."""
    cell: VerticalCell
    attack: AttackSettings
    """As the study asks for it. A control's cell holds no attack."""
    defense: DefenseSettings


def entries(study: VerticalStudy) -> Iterator[Entry]:
    for parties, activation in product(study.party_counts, study.activation):
        yield from _Grid(study, parties, activation).entries()


def without(
    study: VerticalStudy, absent: Sequence[str], defense: DefenseSettings | None = None
) -> Entry:
    """The study's first network without some parties. Nobody attacks it."""
    return _Grid(study, study.party_counts[0], study.activation[0]).lacking(absent, defense)


class _Grid:
    """The cells that share a number of parties and an activation."""

    def __init__(self, study: VerticalStudy, parties: int, activation: Activation) -> None:
        self._study = study
        self._names = study.party_names[:parties]
        self._plain = VerticalCell(
            dataset=study.dataset,
            parties=parties,
            network=study.network.for_parties(parties),
            activation=activation,
            training=study.training.until(study.training.epochs),
            attack=NoAttack(),
            attackers=(),
            defense=NoDefense(),
            networks=study.party_networks(parties) if study.networks else (),
            server=study.server,
        )

    def entries(self) -> Iterator[Entry]:
        """Every attack meets every defense. `alone` meets no attack, and comes last."""
        study = self._study
        opposing = [defense for defense in study.defenses if not isinstance(defense, Alone)]
        for attack, defense in product(study.attacks, opposing):
            for hostile in self._coalitions(attack):
                yield self._opposed(attack, hostile, defense)
        baselines = [defense for defense in study.defenses if isinstance(defense, Alone)]
        for baseline, name in product(baselines, self._names):
            yield self._alone(name, baseline)

    def _coalitions(self, attack: AttackSettings) -> list[list[str]]:
        """Who attacks in each cell, in the parties' own order."""
        if isinstance(attack, NoAttack):
            return [[]]
        chosen: Sequence[tuple[str, ...]] = self._study.attackers or [
            (name,) for name in self._names
        ]
        if isinstance(attack, LabelInference) and (decision := self._study.decision):
            chosen = [own for own in chosen if not set(own) & set(decision.own)]  # they have them
        return [[name for name in self._names if name in coalition] for coalition in chosen]

    def _opposed(
        self, attack: AttackSettings, hostile: list[str], defense: DefenseSettings
    ) -> Entry:
        resolved = self._resolved(attack)
        if isinstance(defense, Oracle):  # one run serves every attack by these parties
            cell = self._without(hostile)
        else:
            cell = self._attacked(resolved, hostile, defense)
        columns = self._columns(attack.title, "+".join(hostile), defense.title)
        return Entry(columns, cell, resolved, defense)

    def _alone(self, name: str, control: Alone) -> Entry:
        honest = next((a for a in self._study.attacks if isinstance(a, NoAttack)), NoAttack())
        cell = self._without([other for other in self._names if other != name])
        columns = self._columns(honest.title, "", f"{name} {control.title}")
        return Entry(columns, cell, honest, control)

    def lacking(self, absent: Sequence[str], defense: DefenseSettings | None) -> Entry:
        name = f"without {'+'.join(absent)}" if absent else "none"
        columns = self._columns("none", "", f"{defense.title} {name}" if defense else name)
        defense = defense or NoDefense()
        cell = self._attacked(NoAttack(), [], defense)
        lacking = cell.model_copy(update={"absent": self._letters(absent)})
        return Entry(columns, lacking, NoAttack(), defense)

    def _without(self, names: Sequence[str]) -> VerticalCell:
        return self._plain.model_copy(update={"absent": self._letters(names)})

    def _attacked(
        self, attack: AttackSettings, hostile: Sequence[str], defense: DefenseSettings
    ) -> VerticalCell:
        training = self._plain.training
        if isinstance(attack, ActiveAttack):  # an early attack cuts the pretraining short
            earliest = min(training.clean_epochs, attack.start_epoch or 0)
            training = training.model_copy(update={"clean_epochs": earliest})
        changes = {
            "attack": attack,
            "attackers": self._letters(hostile),
            "defense": defense.renamed(dict(zip(self._names, PARTY_NAMES, strict=False))),
            "training": training,
        }
        return self._plain.model_copy(update=changes)

    def _resolved(self, attack: AttackSettings) -> AttackSettings:
        """With its start filled in, and without its label."""
        changes: dict[str, object] = {"label": None}
        if isinstance(attack, ActiveAttack) and attack.start_epoch is None:
            training = self._study.training
            changes["start_epoch"] = attack.default_start(training.clean_epochs, training.epochs)
        return attack.model_copy(update=changes)

    def _letters(self, names: Sequence[str]) -> tuple[str, ...]:
        return tuple(PARTY_NAMES[self._names.index(name)] for name in names)

    def _columns(self, attack: str, attacker: str, defense: str) -> dict[str, Any]:
        return {
            "dataset": self._plain.dataset.name,
            "parties": self._plain.parties,
            "activation": self._plain.activation,
            "attack": attack,
            "attacker": attacker,
            "defense": defense,
        }
