"""All that the label holder's decision rests on."""

from dataclasses import dataclass
from typing import Any

from fedsiege.analysis import risks
from fedsiege.analysis.board import Board
from fedsiege.analysis.comparison import Comparison, Learner
from fedsiege.analysis.partners import Value
from fedsiege.analysis.risks import Floor, Leak, Recommendation, Risk
from fedsiege.analysis.statistics import Estimate
from fedsiege.plan.graph import StudyOutline
from fedsiege.settings.table_files import Tables
from fedsiege.settings.vertical.cell import PARTY_NAMES
from fedsiege.store.store import Store


@dataclass(frozen=True)
class Partner:
    name: str
    rows: int
    """The labelled rows that it has."""
    value: Value
    risk: Risk | None
    label_leak: Leak | None
    floor: Floor | None
    leaks: list[str]
    """Its columns that nearly give the label away."""


@dataclass(frozen=True)
class Sides:
    alone: Estimate
    """With the label holder's own columns, or with none if it has none."""
    together: Estimate


@dataclass(frozen=True)
class Assessment:
    dataset: Tables
    facts: dict[str, Any]
    """Those of the first seed's partition."""
    own: tuple[str, ...]
    seeds: int
    score: str
    network: Sides
    boosting: Sides
    errors: tuple[float, float] | None
    """In regression, the mean absolute error alone and together, in the label's unit."""
    defense: Recommendation | None
    partners: list[Partner]

    @property
    def rows(self) -> int:
        return int(self.facts.get("labelled_rows") or sum(self.facts["rows"].values()))


def assess(study: StudyOutline, store: Store, board: Board | None) -> Assessment | None:
    """None until every comparison is stored. `board` has only the partners' attacks."""
    if not (study.decision and store.finished().issuperset(study.comparisons)):
        return None
    records, arrays = zip(*map(store.read, study.comparisons), strict=True)
    partition = store.record(records[0].parents["data"])
    dataset, facts = Tables.model_validate(partition.settings["dataset"]), partition.result
    comparison = Comparison(arrays, study.party_names, dataset.folds)
    names = study.decision.partners(study.party_names)

    def sides(score: str, learner: Learner) -> Sides:
        return Sides(comparison.score(score, learner, names), comparison.score(score, learner))

    errors = None
    if study.score == "r2":
        scales = [record.result["scale"] for record in records]
        alone, together = (
            sum(error * scale for error, scale in zip(side.sample, scales, strict=True))
            for side in vars(sides("mae", "network")).values()
        )
        errors = alone / len(scales), together / len(scales)
    values = {n: Value.of(comparison, study.score, n, study.decision.min_gain) for n in names}
    gains = {name: own.gain.mean for name, own in values.items() if own.advice == "take it"}
    defense = risks.recommended(board, gains) if board else None
    kept, partners = {line["party"]: line["rows_kept"] for line in facts["summary"]}, []
    for name, value in values.items():
        risk = leak = floor = None
        if board and defense:
            risk, leak = (
                risks.risk(board, defense.defense, name),
                risks.leak(board, defense.robust, name),
            )
            floor = risks.floor(board, defense.defense, PARTY_NAMES[study.party_names.index(name)])
        giveaways = list(facts.get("leaks", {}).get(name, ()))
        partners.append(Partner(name, kept[name], value, risk, leak, floor, giveaways))
    return Assessment(
        dataset=dataset,
        facts=facts,
        own=study.decision.own,
        seeds=len(records),
        score=study.score,
        network=sides(study.score, "network"),
        boosting=sides(study.score, "boosting"),
        errors=errors,
        defense=defense,
        partners=partners,
    )
