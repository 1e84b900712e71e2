"""How well CC-VFed's tables reproduce, under our reading of the paper and under others."""

from collections import Counter

from fedsiege.analysis.evidence import VerticalEvidence
from fedsiege.analysis.reproduction import RULE, Match, match
from fedsiege.analysis.statistics import points
from fedsiege.papers import cc_vfed
from fedsiege.papers.cc_vfed import Experiment
from fedsiege.report.formats import TextTable


def _name(experiment: Experiment) -> str:
    """The paper prints some cells twice, and some only to the left of an arrow."""
    tables = cc_vfed.tables_of(experiment.dataset)
    if numbers := [str(number) for number, own in tables.items() if own == experiment]:
        return f"Table{'s' * (len(numbers) > 1)} {' and '.join(numbers)}"
    first = next(number for number, own in tables.items() if experiment in own.sides)
    return f"Table {first}, before the defense"


def matches(evidence: VerticalEvidence, reading: str = "") -> dict[Experiment, Match]:
    sides = cc_vfed.experiments_on(evidence.dataset)
    found = {side: match(evidence.side(side, reading).values()) for side in sides}
    return {side: own for side, own in found.items() if own}


def tally(evidence: VerticalEvidence) -> str:
    counts = Counter(own.outcome for own in matches(evidence).values())
    return ", ".join(f"{outcome}: {count}" for outcome, count in counts.most_common())


def table(evidence: VerticalEvidence) -> list[TextTable]:
    rows = [
        [
            _name(experiment),
            own.outcome,
            points(own.mean_gap),
            points(own.nearest_gap),
            f"{own.seeds_as_far} of {own.seeds}",
            experiment.title,
        ]
        for experiment, own in matches(evidence).items()
    ]
    header = ["Table", "Verdict", "Gap to our means", "Gap to the nearest seed"]
    header += ["Seeds as far from the rest", "Setting"]
    title = f"Do the {cc_vfed.DATASETS[evidence.dataset]} tables reproduce?"
    return [TextTable(title, header, [rows], RULE)] if rows else []


def readings_table(evidence: VerticalEvidence) -> list[TextTable]:
    """Every reading that was run, whatever it shows."""
    found = {reading: matches(evidence, reading) for reading in evidence.readings()}
    varied = {side for reading, own in found.items() if reading for side in own}
    sides = [side for side in cc_vfed.experiments_on(evidence.dataset) if side in varied]
    rows = []
    for reading, own in found.items():
        gaps = {s: f"{points(m.mean_gap)} / {points(m.nearest_gap)}" for s, m in own.items()}
        rows.append([reading or "our defaults", *(gaps.get(side, "–") for side in sides)])
    note = (
        "The gap to our means / to the nearest single seed, in points. A table needs 5 or less to "
        "match. A dash was not run. Of so many tries, some come close by chance."
    )
    title = (
        f"Does another reading of section 4.1 come closer on {cc_vfed.DATASETS[evidence.dataset]}?"
    )
    header = ["Reading", *map(_name, sides)]
    return [TextTable(title, header, [rows], note)] if sides else []
