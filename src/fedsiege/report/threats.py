"""The leaderboard by threat: its table, sentences, rows for programs and two figures."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import cycle
from typing import Any

from matplotlib.axes import Axes

from fedsiege.analysis import threats
from fedsiege.analysis.board import Board
from fedsiege.analysis.statistics import SCORE_NAMES, Estimate, describe_mean, points
from fedsiege.analysis.threats import (
    BACKDOOR,
    CERTIFIED,
    FEATURE_LEAK,
    LABEL_LEAK,
    LIES,
    POISONING,
    Line,
)
from fedsiege.report.charts import Chart, Panel
from fedsiege.report.formats import TextTable

Lines = Mapping[str, Sequence[Line]]

MAX_POINTS = 16
_COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_MARKERS = "osD^v"
_MEANINGS = {
    POISONING: "Poisoning: the worst {score} on clean test inputs.",
    LIES: "Lies in use: the worst when the attack goes on in use.",
    CERTIFIED: "Certified: the {score} that no message from the untrusted parties can lower.",
    BACKDOOR: "Backdoor: the share of rows that a trigger turns, beside that without poisoning.",
    LABEL_LEAK: "Label leak: the {leak} of the best guess at training labels, beside that from the "
    "party's own features.",
    FEATURE_LEAK: "Feature leak: the share of a party's variance that the server recovers.",
}


def _leak_score(board: Board) -> str:
    return "accuracy" if board.first.training.outcome.classes > 2 else "AUC"


def _shown(estimate: Estimate | None) -> str:
    return estimate.percent() if estimate else ""


def table(board: Board, lines: Lines, caveat: str) -> list[TextTable]:
    def value(line: Line) -> str:
        empty = line.threat == CERTIFIED and threats.is_empty(board, line.value)
        return line.value.percent() + ": no better than guessing" * empty

    groups = [
        [
            [
                "" if place else threat,
                line.defense,
                value(line),
                _shown(line.beside),
                line.case,
                _shown(line.clean_cost),
            ]
            for place, line in enumerate(own)
        ]
        for threat, own in lines.items()
    ]
    meanings = " ".join(_MEANINGS.get(threat, "") for threat in lines)
    note = (
        f"{caveat} In percent: {describe_mean([board.seeds])}. "
        + meanings.format(score=SCORE_NAMES[board.score], leak=_leak_score(board))
        + " The order within a threat is no verdict."
    )
    header = ["Threat", "Defense", "Score", "Beside it", "Worst case", "Clean cost"]
    found = TextTable(f"By threat: {board.title}", header, groups, note.strip())
    return [found.without_empty_columns()] if groups else []


def sentences(board: Board, lines: Lines) -> list[str]:
    found, plain = [], board.with_role("none")
    for line in (line for own in lines.values() for line in own):
        value, beside = points(line.value.mean), points(line.beside.mean) if line.beside else ""
        if line.threat == CERTIFIED and threats.is_empty(board, line.value):
            found.append(
                f"{line.defense} certifies nothing: its floor, {value}%, does not beat guessing."
            )
        elif line.threat == CERTIFIED:
            found.append(
                f"{line.defense} certifies {value}% {SCORE_NAMES[board.score]} on these test rows."
            )
        elif line.defense == plain and line.threat == LABEL_LEAK:
            found.append(
                f"With no defense, {line.case} gets the training labels with {value}% "
                f"{_leak_score(board)}. That party's own features give {beside}%."
            )
        elif line.defense == plain and line.threat == BACKDOOR:
            found.append(
                f"With no defense, {line.case} turns {value}% of the rows that carry its trigger. "
                f"Without poisoning, the trigger turns {beside}%."
            )
    return found


def rows(board: Board, lines: Lines) -> list[dict[str, Any]]:
    """Those of `threats.csv`."""
    found = []
    for line in (line for own in lines.values() for line in own):
        row = {name: board.first.columns[name] for name in ("dataset", "parties", "activation")}
        row |= {
            "threat": line.threat,
            "defense": line.defense,
            "measure": line.measure,
            "case": line.case,
        }
        for name in ("value", "beside", "clean", "clean_cost"):
            estimate = getattr(line, name)
            row |= {
                name: estimate and estimate.mean,
                f"{name}_margin": estimate and estimate.margin,
            }
        found.append(row)
    return found


def columns(lines: Lines, defense: str) -> dict[str, float]:
    """What a defense's line of `leaderboard.csv` gains: the worst of each own score."""
    own = (line for each in lines.values() for line in each if line.defense == defense)
    return {
        CERTIFIED if line.threat == CERTIFIED else line.measure: line.value.mean
        for line in own
        if line.threat not in (POISONING, LIES)
    }


def _draw(
    marks: Sequence[tuple[Line, Mapping[str, Any]]],
    labels: tuple[str, str],
    reference: float,
    axes: Axes,
) -> None:
    for line, style in marks:
        assert line.clean, "only lines with a clean score are drawn"
        x, y = line.value, line.clean
        axes.errorbar(100 * x.mean, 100 * y.mean, 100 * y.margin, 100 * x.margin, lw=0.8, **style)
    axes.axvline(100 * reference, color="0.5", linestyle=":")
    axes.set(xlabel=labels[0], ylabel=labels[1])
    axes.set_xlim(max(-2, axes.get_xlim()[0]), min(102, axes.get_xlim()[1]))
    axes.grid(color="0.92")


def charts(board: Board, lines: Lines, caveat: str) -> dict[str, Chart]:
    """Each defense's clean score against its leak, and against its certified score."""
    found, score = {}, SCORE_NAMES[board.score]
    for stem, threat, title, across, dotted in (
        (
            "leaks",
            LABEL_LEAK,
            "Leak against utility",
            f"label leak, {_leak_score(board)}",
            "what the party's own features tell",
        ),
        ("certified", CERTIFIED, "Clean against certified", f"certified {score}", "guessing"),
    ):
        if shown := [line for line in lines.get(threat, ()) if line.clean][:MAX_POINTS]:
            looks = zip(cycle(_COLORS), cycle(_MARKERS))
            marks = [
                (line, {"color": c, "marker": m, "linestyle": ""})
                for line, (c, m) in zip(shown, looks, strict=False)
            ]
            beside = shown[-1].beside
            labels = f"{across} (%)", f"{score} with no attack (%)"
            draw = partial(_draw, marks, labels, beside.mean if beside else board.majority)
            note = f"Means over seeds, with 95% intervals. The dotted line is {dotted}."
            legend = {line.defense: style for line, style in marks}
            found[stem] = Chart(
                f"{title}: {board.title}", note, caveat, [Panel("", draw, 2.8)], legend
            )
    return found
