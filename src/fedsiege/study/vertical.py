"""A vertical study, and the cells that it expands into."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from fedsiege.errors import suggest
from fedsiege.study.attacks import ActiveAttack, AttackSettings, NoAttack
from fedsiege.study.cell import PARTY_NAMES, Activation, Parties, Training, VerticalCell
from fedsiege.study.compute import Compute
from fedsiege.study.datasets import Bcw, Dataset
from fedsiege.study.defenses import Alone, Contributions, DefenseSettings, NoDefense, Oracle
from fedsiege.study.fields import (
    STUDY_CURES,
    Distinct,
    OneOrMany,
    Seeds,
    Settings,
    dataset_name,
    problem,
    refuse_repeats,
    with_defaults,
)
from fedsiege.study.networks import Mlp, NetworkSettings, ResNet
from fedsiege.study.tables import Tables

Coalition = Annotated[tuple[str, ...], Field(min_length=1), OneOrMany, Distinct]

_CIFAR10 = {"epochs": 100, "clean_epochs": 5, "batch_size": 32, "learning_rate": 0.1}
_DEFAULTS: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {  # network, training
    "bcw": ({"name": "mlp"}, {}),
    "digits": (
        {"name": "resnet", "blocks": 1},
        # Batches of 32 would leave a last one of 3 rows, whose statistics upset batch norm.
        _CIFAR10 | {"epochs": 10, "clean_epochs": 2, "milestones": (6, 9), "batch_size": 30},
    ),
    "cifar10": ({"name": "resnet"}, _CIFAR10),
    "images": ({"name": "resnet"}, _CIFAR10),
    "tables": (
        {"name": "mlp", "hidden": 32, "embedding": 8},
        {"epochs": 10, "batch_size": None, "learning_rate": 0.1, "milestones": (7,)}
        | {"weight_decay": 0.003},
    ),
}


@dataclass(frozen=True)
class Entry:
    """One cell of a study's grid."""

    columns: dict[str, Any]
    """What names it in result files."""
    cell: VerticalCell
    attack: AttackSettings
    """As the study asks for it. A control's cell holds no attack."""
    defense: DefenseSettings


class VerticalStudy(Settings):
    kind: Literal["vertical"] = "vertical"
    dataset: Dataset
    parties: Annotated[tuple[Parties, ...], Field(min_length=1), OneOrMany, Distinct] = (2,)
    network: NetworkSettings = Mlp()
    activation: Annotated[tuple[Activation, ...], Field(min_length=1), OneOrMany, Distinct] = (
        "elu",
    )
    attacks: Annotated[tuple[AttackSettings, ...], Field(min_length=1), OneOrMany] = (NoAttack(),)
    attackers: Annotated[tuple[Coalition, ...], Field(min_length=1), OneOrMany] | None = None
    defenses: Annotated[tuple[DefenseSettings, ...], Field(min_length=1), OneOrMany] = (
        NoDefense(),
    )
    seeds: Seeds = (0,)
    training: Training = Training()
    score: Literal["accuracy", "balanced_accuracy", "auc"] = "accuracy"
    """What the leaderboard and the report judge by."""
    compute: Compute = Compute()

    cures = STUDY_CURES | dict.fromkeys(
        ("clients", "methods", "preset", "threats"), 'It needs the line "kind: personalized".'
    )

    @model_validator(mode="before")
    @classmethod
    def _dataset_defaults(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        network, training = _DEFAULTS.get(dataset_name(given), _DEFAULTS["bcw"])
        return with_defaults(given, {"network": network, "training": training})

    @property
    def party_counts(self) -> tuple[int, ...]:
        return (len(self.dataset.parties),) if isinstance(self.dataset, Tables) else self.parties

    @property
    def party_names(self) -> tuple[str, ...]:
        own = isinstance(self.dataset, Tables) and self.dataset.parties
        return own or tuple(PARTY_NAMES[: max(self.parties)])

    @model_validator(mode="after")
    def _fits_the_data(self) -> Self:
        columns = self.dataset.columns
        if columns and max(self.parties) > columns:
            text = f"{self.dataset.name} has {columns} columns to share out. Use fewer parties."
            raise problem(text, "parties")
        if isinstance(self.dataset, Bcw | Tables) and isinstance(self.network, ResNet):
            text = f"resnet needs images, and {self.dataset.name} is a table. Use mlp."
            raise problem(text, "network")
        if "parties" in self.model_fields_set and self.parties != self.party_counts:
            text = f"the data set names {self.party_counts[0]} parties. Remove this key."
            raise problem(text, "parties")
        self.dataset.require_path()
        return self

    @model_validator(mode="after")
    def _epochs_in_order(self) -> Self:
        clean, epochs = self.training.clean_epochs, self.training.epochs
        if clean >= epochs:
            text = f"{clean} of {epochs} leaves no epoch to attack. "
            raise problem(text + "Lower it, or raise training.epochs.", "training", "clean_epochs")
        for index, attack in enumerate(self.attacks):
            start = attack.start_epoch if isinstance(attack, ActiveAttack) else None
            if start is not None and start >= epochs:
                text = f"must be from 0 to {epochs - 1} (the last epoch), not {start}."
                raise problem(text, "attacks", index, "start_epoch")
        return self

    @model_validator(mode="after")
    def _parties_exist(self) -> Self:
        fewest = min(self.party_counts)
        names = self.party_names[:fewest]
        for index, coalition in enumerate(self.attackers or ()):
            for name in coalition:
                if name not in names:
                    text = f'there is no party "{name}" among {fewest}. {suggest(name, names)}'
                    text += " Colluders form an inner list: [[A, B]]." if "+" in name else ""
                    raise problem(text, "attackers", index)
        if self.attackers and "attacks" not in self.model_fields_set:
            raise problem(
                "have nothing to do. Add a line such as attacks: [sign_flip].", "attackers"
            )
        largest = max(map(len, self.attackers or [("anyone",)]))
        attacked = any(isinstance(attack, ActiveAttack) for attack in self.attacks)
        for index, defense in enumerate(self.defenses):
            if isinstance(defense, Oracle) and attacked and largest == fewest:
                text = "the oracle needs an honest party. Use fewer attackers or more parties."
                raise problem(text, "defenses", index)
            if isinstance(defense, Contributions) and fewest == 1:
                raise problem("CC-VFed compares parties, so it needs two.", "defenses", index)
            if isinstance(defense, Contributions) and defense.max_flagged > fewest // 2:
                text = (
                    f"CC-VFed flags at most half of the parties, so {defense.max_flagged} needs "
                    f"{2 * defense.max_flagged} parties. Lower it, or raise parties."
                )
                raise problem(text, "defenses", index, "max_flagged")
        return self

    @model_validator(mode="after")
    def _entries_differ(self) -> Self:
        cure = "Remove the repeat, or give each entry its own label."
        refuse_repeats((attack.title for attack in self.attacks), cure, "attacks")
        refuse_repeats((defense.title for defense in self.defenses), cure, "defenses")
        coalitions = ("+".join(sorted(names)) for names in self.attackers or ())
        refuse_repeats(coalitions, "List each once.", "attackers")
        return self

    def run_count(self) -> int:
        """The size of the grid, found without expanding it."""
        active = sum(isinstance(attack, ActiveAttack) for attack in self.attacks)
        alone = sum(isinstance(defense, Alone) for defense in self.defenses)
        cells = 0
        for parties in self.party_counts:
            conditions = len(self.attacks) - active + active * len(self.attackers or range(parties))
            cells += conditions * (len(self.defenses) - alone) + alone * parties
        return cells * len(self.activation) * len(self.seeds)

    def entries(self) -> Iterator[Entry]:
        for parties, activation in product(self.party_counts, self.activation):
            names = self.party_names[:parties]
            clean = VerticalCell(
                dataset=self.dataset,
                parties=parties,
                network=self._network(parties),
                activation=activation,
                training=self.training.until(self.training.epochs),
                attack=NoAttack(),
                attackers=(),
                defense=NoDefense(),
            )
            setup = {"dataset": self.dataset.name, "parties": parties, "activation": activation}
            for attack, defense in product(self.attacks, self.defenses):
                coalitions = self.attackers or [(name,) for name in names]
                for coalition in [()] if isinstance(attack, NoAttack) else coalitions:
                    if not isinstance(defense, Alone):
                        hostile = [name for name in names if name in coalition]
                        columns = {"attack": attack.title, "attacker": "+".join(hostile)}
                        cell = self._cell(clean, attack, self._letters(hostile), defense)
                        columns["defense"] = defense.title
                        yield Entry(setup | columns, cell, self._started(attack), defense)
            honest = next((a for a in self.attacks if isinstance(a, NoAttack)), NoAttack())
            for defense, name in product(self.defenses, names):
                if isinstance(defense, Alone):
                    absent = self._letters([other for other in names if other != name])
                    columns = {"attack": honest.title, "attacker": ""}
                    columns["defense"] = f"{name} {defense.title}"
                    cell = clean.model_copy(update={"absent": absent})
                    yield Entry(setup | columns, cell, honest, defense)

    def _letters(self, names: list[str]) -> tuple[str, ...]:
        return tuple(PARTY_NAMES[self.party_names.index(name)] for name in names)

    def _cell(
        self,
        clean: VerticalCell,
        attack: AttackSettings,
        attackers: tuple[str, ...],
        defense: DefenseSettings,
    ) -> VerticalCell:
        if isinstance(defense, Oracle):  # one run serves every attack by these parties
            return clean.model_copy(update={"absent": attackers})
        attack, training = self._started(attack), clean.training
        if isinstance(attack, ActiveAttack):
            earliest = min(training.clean_epochs, attack.start_epoch or 0)
            training = training.model_copy(update={"clean_epochs": earliest})
        changes = {"attack": attack, "attackers": attackers, "training": training}
        defense = defense.model_copy(update={"label": None})
        return clean.model_copy(update=changes | {"defense": defense})

    def _network(self, parties: int) -> NetworkSettings:
        if isinstance(self.network, Mlp) and self.network.hidden is None:
            return self.network.model_copy(update={"hidden": 20 if parties <= 2 else 14})
        return self.network

    def _started(self, attack: AttackSettings) -> AttackSettings:
        changes: dict[str, object] = {"label": None}
        if isinstance(attack, ActiveAttack) and attack.start_epoch is None:
            training = self.training
            changes["start_epoch"] = attack.default_start(training.clean_epochs, training.epochs)
        return attack.model_copy(update=changes)
