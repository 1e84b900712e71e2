"""All that the label holder's decision rests on."""

from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from fedsiege.analysis.board import Board
from fedsiege.analysis.statistics import Estimate
from fedsiege.assessment import risks
from fedsiege.assessment.comparison import Comparison, Learner
from fedsiege.assessment.risks import Floor, Leak, Recommendation, Risk
from fedsiege.assessment.value import Value
from fedsiege.plan.graph import StudyOutline
from fedsiege.settings.table_files import Tables
from fedsiege.settings.vertical.cell import PARTY_NAMES
from fedsiege.store.outcomes import PartitionFacts
from fedsiege.store.store import Store
from fedsiege.tables.facts import TableFacts
from fedsiege.tables.notices import Giveaway

NOTABLE_LOSS = 0.01

Condition = Literal["giveaway", "may_learn_labels", "defense", "monitoring", "not_simulated"]
"""What must hold, or be done, for a partner to be worth taking."""


@dataclass(frozen=True)
class Partner:
    name: str
    rows: int
    """The labelled rows that it has."""
    value: Value
    risk: Risk | None
    label_leak: Leak | None
    floor: Floor | None
    giveaways: list[Giveaway]

    @property
    def loss_from_a_lie(self) -> float:
        """How far its worst simulated attack takes the score under the one without it."""
        if not self.risk or self.risk.without is None:
            return 0.0
        return self.risk.without - min(self.risk.in_training.score, self.risk.in_use.score)

    def conditions(self, defense: Recommendation | None) -> list[Condition]:
        found: list[Condition] = ["giveaway"] if self.giveaways else []
        if self.value.advice != "take it":
            return found
        if not (defense and self.risk):
            return [*found, "not_simulated"]
        if self.label_leak and self.label_leak.matters and not defense.protects_labels:
            found.append("may_learn_labels")
        if defense.defense != "none":
            found.append("defense")
        if self.loss_from_a_lie >= NOTABLE_LOSS:
            found.append("monitoring")
        return found


@dataclass(frozen=True)
class Sides:
    alone: Estimate
    """With the label holder's own columns, or with none if it has none."""
    together: Estimate


@dataclass(frozen=True)
class Assessment:
    dataset: Tables
    partition: PartitionFacts
    facts: TableFacts
    """These two are of the first seed."""
    own: tuple[str, ...]
    seeds: int
    score: str
    network: Sides
    boosting: Sides
    errors: tuple[float, float] | None
    """In regression, the mean absolute error alone and together, in the label's unit."""
    defense: Recommendation | None
    partners: list[Partner]
    finished: bool
    """Whether every run is stored, those for use included."""

    @property
    def rows(self) -> int:
        return self.facts.labelled_rows


def assess(study: StudyOutline, store: Store, board: Board | None) -> Assessment | None:
    """None until every comparison is stored. `board` has only the partners' attacks."""
    finished = store.finished()
    if not (study.decision and finished.issuperset(study.comparisons)):
        return None
    records, arrays = zip(*map(store.read, study.comparisons), strict=True)
    partitions = [store.record(record.parents["data"]) for record in records]
    dataset, facts = partitions[0].tables, partitions[0].table_facts
    comparison = Comparison(arrays, study.party_names, dataset.folds)
    names = study.decision.partners(study.party_names)

    def sides(score: str, learner: Learner) -> Sides:
        return Sides(comparison.score(score, learner, names), comparison.score(score, learner))

    def in_the_labels_unit(errors: Estimate) -> float:
        targets = filter(None, (record.partition.target for record in partitions))
        return fmean(e * target.scale for e, target in zip(errors.sample, targets, strict=True))

    network, errors = sides(study.score, "network"), None
    if dataset.is_regression:
        scaled = sides("mae", "network")
        errors = in_the_labels_unit(scaled.alone), in_the_labels_unit(scaled.together)
    values = {n: Value.of(comparison, study.score, n, study.decision.min_gain) for n in names}
    any_is_taken = any(value.advice == "take it" for value in values.values())
    gain = network.together.mean - network.alone.mean if any_is_taken else None
    defense = risks.recommended(board, names, gain) if board else None
    partners = []
    for name, value in values.items():
        risk = leak = floor = None
        if board and defense:
            risk = risks.risk(board, defense.defense, name)
            leak = risks.leak(board, defense.robust, name)
            floor = risks.floor(board, defense.defense, PARTY_NAMES[study.party_names.index(name)])
        party = facts.parties[name]
        partners.append(Partner(name, party.rows_kept, value, risk, leak, floor, party.giveaways))
    return Assessment(
        dataset=dataset,
        partition=partitions[0].partition,
        facts=facts,
        own=study.decision.own,
        seeds=len(records),
        score=study.score,
        network=network,
        boosting=sides(study.score, "boosting"),
        errors=errors,
        defense=defense,
        partners=partners,
        finished=study.needed() <= finished,
    )
