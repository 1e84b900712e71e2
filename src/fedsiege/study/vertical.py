"""A vertical study, and the cells that it expands into."""

from collections.abc import Iterator
from itertools import product
from string import ascii_uppercase
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from fedsiege.errors import suggest
from fedsiege.study.attacks import ActiveAttack, AttackSettings, NoAttack
from fedsiege.study.compute import Compute
from fedsiege.study.datasets import Bcw, Dataset
from fedsiege.study.defenses import CcVfed, DefenseSettings, NoDefense
from fedsiege.study.fields import (
    STUDY_CURES,
    Count,
    Distinct,
    Index,
    NonNegative,
    Number,
    OneOrMany,
    Positive,
    Seeds,
    Settings,
    Whole,
    dataset_name,
    problem,
    refuse_repeats,
    with_defaults,
)
from fedsiege.study.networks import Mlp, NetworkSettings, ResNet

PARTY_NAMES = ascii_uppercase

Activation = Literal["elu", "relu"]
Parties = Annotated[Count, Field(le=len(PARTY_NAMES))]
Coalition = Annotated[tuple[str, ...], Field(min_length=1), OneOrMany, Distinct]


class Training(Settings):
    """The defaults are the paper's for BCW."""

    epochs: Annotated[Count, Field(le=10_000)] = 30
    clean_epochs: Index = 1
    batch_size: Annotated[Whole, Field(ge=2)] = 16
    learning_rate: Annotated[Positive, Field(le=1000)] = 0.01
    momentum: Annotated[Number, Field(ge=0, lt=1)] = 0.9
    weight_decay: NonNegative = 5e-4
    milestones: Annotated[tuple[Count, ...], OneOrMany, Distinct] = (50, 85)
    """The learning rate falls tenfold once each of these many epochs has finished."""
    precision: Literal["float32", "bfloat16", "float64"] = "float32"

    def until(self, epochs: int) -> Self:
        """The same training, stopped after `epochs`, without the milestones it never reaches."""
        reached = tuple(sorted(epoch for epoch in self.milestones if epoch < epochs))
        return self.model_copy(update={"epochs": epochs, "milestones": reached})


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
}


class FeatureSplit(Settings):
    """A data set, shared out by columns."""

    dataset: Dataset
    parties: Parties


class VerticalCell(FeatureSplit):
    """Everything but the seed that decides a run's result, with no default left open."""

    network: NetworkSettings
    activation: Activation
    training: Training
    attack: AttackSettings
    attackers: tuple[str, ...]
    defense: DefenseSettings

    def clean(self) -> Self:
        """The same cell with nobody attacking. Runs that agree on this can share a stack."""
        return self.model_copy(update={"attack": NoAttack(), "attackers": ()})

    def pretraining(self) -> Self:
        """The clean epochs that this cell's runs start from."""
        defense = self.defense if self.defense.changes_pretraining else NoDefense()
        training = self.training.until(self.training.clean_epochs)
        return self.clean().model_copy(update={"training": training, "defense": defense})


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

    @model_validator(mode="after")
    def _fits_the_data(self) -> Self:
        columns = self.dataset.columns
        if columns and max(self.parties) > columns:
            text = f"{self.dataset.name} has {columns} columns to share out. Use fewer parties."
            raise problem(text, "parties")
        if isinstance(self.dataset, Bcw) and isinstance(self.network, ResNet):
            raise problem("resnet needs images, and bcw is a table. Use mlp.", "network")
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
            if start is not None and not clean <= start < epochs:
                text = (
                    f"must be from {clean} (training.clean_epochs) to {epochs - 1} (the last "
                    f"epoch, counting from 0), not {start}."
                )
                raise problem(text, "attacks", index, "start_epoch")
        return self

    @model_validator(mode="after")
    def _parties_exist(self) -> Self:
        fewest = min(self.parties)
        names = tuple(PARTY_NAMES[:fewest])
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
        for index, defense in enumerate(self.defenses):
            if isinstance(defense, CcVfed) and fewest == 1:
                raise problem("CC-VFed compares parties, so it needs two.", "defenses", index)
            if isinstance(defense, CcVfed) and defense.max_flagged > fewest // 2:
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
        conditions = sum(
            len(self.attacks) - active + active * len(self.attackers or range(parties))
            for parties in self.parties
        )
        return conditions * len(self.activation) * len(self.defenses) * len(self.seeds)

    def cells(self) -> Iterator[tuple[dict[str, Any], VerticalCell]]:
        """Each cell of the grid, with the columns that name it in result files."""
        grid = product(self.parties, self.activation, self.attacks, self.defenses)
        for parties, activation, attack, defense in grid:
            coalitions = self.attackers or [(name,) for name in PARTY_NAMES[:parties]]
            for attackers in [()] if isinstance(attack, NoAttack) else coalitions:
                cell = VerticalCell(
                    dataset=self.dataset,
                    parties=parties,
                    network=self._network(parties),
                    activation=activation,
                    training=self.training.until(self.training.epochs),
                    attack=self._started(attack),
                    attackers=tuple(sorted(attackers)),
                    defense=defense.model_copy(update={"label": None}),
                )
                columns = {
                    "dataset": self.dataset.name,
                    "parties": parties,
                    "activation": activation,
                    "attack": attack.title,
                    "attacker": "+".join(cell.attackers),
                    "defense": defense.title,
                }
                yield columns, cell

    def _network(self, parties: int) -> NetworkSettings:
        if isinstance(self.network, Mlp) and self.network.hidden is None:
            return self.network.model_copy(update={"hidden": 20 if parties <= 2 else 14})
        return self.network

    def _started(self, attack: AttackSettings) -> AttackSettings:
        changes: dict[str, object] = {"label": None}
        if isinstance(attack, ActiveAttack) and attack.start_epoch is None:
            changes["start_epoch"] = self.training.clean_epochs
        return attack.model_copy(update=changes)
