"""Lays the cells of vertical studies out as CC-VFed does: attacks down, attackers across."""

from collections.abc import Mapping, Sequence

from fedsiege.analysis.statistics import CellScores, blind_guess, describe_mean
from fedsiege.papers.cc_vfed import Condition
from fedsiege.report.formats import TextTable

Scores = Mapping[Condition, CellScores]

LEGEND = (
    "Test {score} in percent: {mean}. Collapsed: the share of seeds that "
    "beat always guessing {guess} by at most 2 points."
)


def _ours(cell: CellScores) -> str:
    if not cell.accuracy:
        return "not run"
    return cell.estimate.percent() + (f" ({cell.diverged} diverged)" if cell.diverged else "")


def _collapsed(cell: CellScores) -> str:
    return f"{cell.collapsed / len(cell.accuracy):.0%}" if cell.accuracy else "not run"


def _published(cell: CellScores) -> str:
    if cell.published is None:
        return "none"
    rank = "" if cell.percentile is None or len(cell.accuracy) < 3 else f" ({cell.percentile:.0f})"
    return f"{100 * cell.published:.2f}{rank}"


def layout(
    title: str, sides: Sequence[Scores], note: str = "", score: str = "accuracy"
) -> TextTable:
    """`sides` is one set of cells, or two for "undefended → defended"."""
    conditions = list(sides[-1])
    cells = [cell for side in sides for cell in side.values()]
    attackers = list(dict.fromkeys(attacker for _, attacker in conditions if attacker)) or [""]
    lines = {"ours": _ours, "collapsed": _collapsed}
    mean = describe_mean(len(cell.accuracy) for cell in cells)
    legend = LEGEND.format(score=score, mean=mean, guess=blind_guess(score))
    if len(sides) == 2:
        legend += " Left of an arrow: no defense; right: defended."
    if any(cell.published is not None for cell in cells):
        lines["published"] = _published
        legend += " Published: the paper's one run, with its percentile among three or more seeds."
    groups = []
    for attack in dict.fromkeys(attack for attack, _ in conditions):
        shown = [(attack, attacker) for attacker in attackers]
        heading = attack
        if (attack, "") in conditions:
            shown[0] = (attack, "")
            heading = "No attack" if attack.lower() == "none" else f"{attack} (no attack)"
        groups.append(
            [
                [
                    "" if index else heading,
                    name,
                    *(" → ".join(text(side[c]) for side in sides if c in side) for c in shown),
                ]
                for index, (name, text) in enumerate(lines.items())
            ]
        )
    header = ["Attack", "", *(f"{name} attacks" if name else "No attacker" for name in attackers)]
    return TextTable(title, header, groups, f"{note} {legend}".strip(), compact=True)
