"""The comparisons behind CC-VFed's claims, as paired differences over seeds."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from fedsiege.analysis.statistics import CellScores, Estimate
from fedsiege.papers.cc_vfed import ATTACKS, TABLES, UNDEFENDED, VARIANTS, Experiment
from fedsiege.report.cells import Scores
from fedsiege.report.formats import TextTable

_LABELS = [attack["label"] for attack in ATTACKS]
CLEAN, NOISY, FLIPS = _LABELS[:1], _LABELS[1:3], _LABELS[3:]


def difference(first: Sequence[CellScores], second: Sequence[CellScores]) -> list[str]:
    """The mean of each group of cells, and their difference seed by seed: ours and the paper's."""
    groups = (first, second)
    theirs = [[c.published for c in cells if c.published is not None] for cells in groups]
    paper = "none"
    if all(len(values) == len(cells) for values, cells in zip(theirs, groups, strict=True)):
        paper = f"{100 * (fmean(theirs[0]) - fmean(theirs[1])):+.1f}"
    seeds = sorted(set.intersection(*(set(cell.accuracy) for cell in [*first, *second])))
    if not seeds:
        return ["not run", "not run", paper]
    a, b = ([fmean(cell.accuracy[seed] for cell in cells) for seed in seeds] for cells in groups)
    gap = Estimate.of(x - y for x, y in zip(a, b, strict=True))
    return [f"{100 * fmean(a):.1f} against {100 * fmean(b):.1f}", gap.percent("+"), paper]


def table(dataset: str, scores: Mapping[Experiment, Scores]) -> TextTable:
    def cells(experiment: Experiment, attacks: Sequence[str] = _LABELS) -> list[CellScores]:
        return [cell for (attack, _), cell in scores[experiment].items() if attack in attacks]

    best = TABLES[3 if dataset == "bcw" else 4]
    plain, three = replace(best, defense=UNDEFENDED), replace(best, parties=3)
    rows = {
        "Random and permutation against no attack": (cells(plain, NOISY), cells(plain, CLEAN)),
        "Sign flips against no attack": (cells(plain, FLIPS), cells(plain, CLEAN)),
        "Flip with c=0.1 against c=1": (cells(plain, FLIPS[1:]), cells(plain, FLIPS[:1])),
    }
    situations = {"no attack": CLEAN, "random and permutation": NOISY, "sign flips": FLIPS}
    for defended in (best, three):
        for situation, attacks in situations.items():
            name = f"CC-VFed against no defense: {situation}, {defended.parties} parties"
            undefended = replace(defended, defense=UNDEFENDED)
            rows[name] = (cells(defended, attacks), cells(undefended, attacks))
    for variant in VARIANTS:
        if variant != best.defense:
            name = f"{best.defense.capitalize()} against {variant}"
            rows[name] = (cells(best), cells(replace(best, defense=variant)))
    for defended in (best, three):
        name = f"ELU against ReLU, defended, {defended.parties} parties"
        rows[name] = (cells(defended), cells(replace(defended, activation="relu")))
    return TextTable(
        "The comparisons behind the paper's claims",
        ["Comparison", "Our means", "Our difference", "Paper's difference"],
        [[[name, *difference(*groups)] for name, groups in rows.items()]],
        "Test accuracy in percent, averaged over the attacks and attackers in question. "
        "Differences are paired by seed, ± a 95% interval. Unless a row says otherwise: two "
        f"parties, ELU, and the variant that the paper prefers ({best.defense}).",
    )
