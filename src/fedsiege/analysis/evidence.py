"""Gathers the runs that bear on a paper, whichever studies they belong to."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from fedsiege.analysis.runs import StoredRun
from fedsiege.analysis.statistics import CellScores, collapsed, fold_overlap
from fedsiege.analysis.verdicts import Judgment, judge
from fedsiege.papers import cc_vfed, claims, pfeddef
from fedsiege.papers.cc_vfed import Condition, Experiment
from fedsiege.store.records import Record

Studies = Iterable[tuple[str, Sequence[StoredRun]]]
"""Each study's caveat and finished runs."""


def scores_of(
    records: Iterable[Record], published: float | None = None, score: str = "accuracy"
) -> CellScores:
    listed = list(records)
    outcomes = {record.seed or 0: record.outcome for record in listed}
    return CellScores(
        {seed: outcomes[seed].scores[score] for seed in sorted(outcomes)},
        sum(collapsed(outcome, score) for outcome in outcomes.values()),
        sum(outcome.diverged for outcome in outcomes.values()),
        published,
        fold_overlap(listed[0].cell) if listed else 0.0,
    )


@dataclass(frozen=True)
class VerticalEvidence:
    """Runs on one of CC-VFed's data sets that depart from the paper in the same way, if at all."""

    dataset: str
    caveat: str
    cells: Mapping[cc_vfed.Cell, CellScores]

    def judgments(self) -> list[Judgment]:
        samples = {cell: scores.accuracy for cell, scores in self.cells.items()}
        published = cc_vfed.published(self.dataset)
        return [judge(claim, samples, published) for claim in claims.of_cc_vfed(self.dataset)]

    def side(self, experiment: Experiment, reading: str = "") -> dict[Condition, CellScores]:
        """Our scores beside the published ones."""
        published, found = cc_vfed.published(self.dataset), {}
        for condition, cell in experiment.cells().items():
            ours = self.cells.get(cell._replace(reading=reading), CellScores({}))
            found[condition] = replace(ours, published=published.get(cell))
        return found

    def fills(self, experiment: Experiment) -> bool:
        """Whether an attacked cell was run. Almost every study has the cell with no attack."""
        return any(cell.attacker and cell in self.cells for cell in experiment.cells().values())

    def readings(self) -> list[str]:
        """The default one comes first."""
        return list(dict.fromkeys(["", *(cell.reading for cell in self.cells)]))


@dataclass(frozen=True)
class PersonalizedEvidence:
    dataset: str
    caveat: str
    samples: Mapping[pfeddef.Cell, Mapping[int, float]]

    @property
    def compared_with(self) -> str:
        """The data set whose published values stand beside ours."""
        return self.dataset if self.dataset in pfeddef.DATASETS else "cifar10"

    def judgments(self) -> list[Judgment]:
        published = pfeddef.published(self.compared_with)
        return [judge(claim, self.samples, published) for claim in claims.of_pfeddef()]


Evidence = VerticalEvidence | PersonalizedEvidence


def on_cc_vfed(studies: Studies) -> list[VerticalEvidence]:
    groups: dict[tuple[str, str], dict[cc_vfed.Cell, list[Record]]] = defaultdict(dict)
    for caveat, runs in studies:
        for run in runs:
            if cell := run.row.paper_cell:
                groups[run.columns["dataset"], caveat].setdefault(cell, []).append(run.training)
    return [
        VerticalEvidence(dataset, caveat, {cell: scores_of(own) for cell, own in cells.items()})
        for (dataset, caveat), cells in groups.items()
    ]


def on_pfeddef(studies: Studies) -> list[PersonalizedEvidence]:
    groups: dict[tuple[str, str], dict[pfeddef.Cell, dict[int, float]]] = defaultdict(dict)
    for caveat, runs in studies:
        for run in (run for run in runs if run.row.role):
            samples = groups[run.columns["dataset"], caveat]
            for threat in run.parts.keys() - {"training"}:
                for score in pfeddef.SCORES:
                    sample = samples.setdefault(pfeddef.Cell(run.row.role or "", score, threat), {})
                    sample[run.columns["seed"]] = run.parts[threat].numbers[score]
    return [PersonalizedEvidence(*setting, samples) for setting, samples in groups.items()]
