"""The figures of a vertical study's leaderboard."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from fedsiege.analysis import parties
from fedsiege.analysis.board import Board, cases
from fedsiege.analysis.statistics import SCORE_NAMES
from fedsiege.data.arrays import Array
from fedsiege.report.charts import BLUE, ORANGE, Chart, Panel, color_scale, wrapped

MAX_ROWS = 80
MAX_DEFENSES = 16
DEFENSES_PER_PANEL = 8
_SITUATIONS = ("attacks", "is honest", "nobody attacks")
_CURVES: dict[str, dict[str, Any]] = {
    "nobody attacks": {"color": BLUE, "zorder": 3, "lw": 1.8},
    "the worst attack in training": {"color": ORANGE, "zorder": 2, "lw": 1.2},
    "another attack": {"color": "0.75", "zorder": 1, "lw": 0.6},
}
_REFIT: dict[str, Any] = {"marker": "*", "markersize": 9, "linestyle": ""}


def _first(board: Board) -> str:
    return f" Only the first {MAX_DEFENSES} defenses are shown." * bool(
        board.defenses[MAX_DEFENSES:]
    )


def _draw_heat(values: Array, rows: Sequence[str], columns: Sequence[str], axes: Axes) -> None:
    axes.pcolormesh(values, cmap="viridis", vmin=0, vmax=100)
    for (line, column), value in np.ndenumerate(values):
        color = "black" if value > 60 else "white"
        shown = f"{value:z.0f}" if value > -99.5 else "<−99"  # an R² has no floor
        axes.text(column + 0.5, line + 0.5, shown, ha="center", va="center", color=color)
    axes.set_xticks(np.arange(len(columns)) + 0.5, columns, rotation=90)
    axes.set_yticks(np.arange(len(rows)) + 0.5, rows)
    axes.invert_yaxis()


def heat_map(board: Board, caveat: str) -> Chart:
    """Attacks down and defenses across. An attack with several attackers shows its worst."""
    groups = dict(list(board.attack_groups().items())[:MAX_ROWS])
    rows = [wrapped(name, 20, max_lines=3) for name in groups]
    row_inches = 0.1 + 0.14 * max(row.count("\n") + 1 for row in rows)
    defenses, panels = board.defenses[:MAX_DEFENSES], []
    for start in range(0, len(defenses), DEFENSES_PER_PANEL):
        shown = defenses[start : start + DEFENSES_PER_PANEL]
        columns = [wrapped(defense, 24, 2 if shown[5:] else 3) for defense in shown]
        longest = max(len(line) for column in columns for line in column.splitlines())
        for evaluation in parties.EVALUATIONS:
            lines = [cases(conditions, evaluation) for conditions in groups.values()]
            means = [[board.worst(d, line)[1].mean for d in shown] for line in lines]
            draw = partial(_draw_heat, 100 * np.array(means), rows, columns)
            height = 0.3 + 0.07 * longest + row_inches * len(rows)
            panels.append(Panel(f"{evaluation.capitalize()} test inputs", draw, height))
    note = (
        f"Mean test {SCORE_NAMES[board.score]} in percent, under the worst attacker. With attacked "
        f"test inputs, the attack goes on while the model is in use.{_first(board)}"
    )
    return Chart(f"Attacks by defenses: {board.title}", note, caveat, panels, columns=2)


def _draw_curves(board: Board, defense: str, score: str, axes: Axes) -> None:
    worst = board.worst(defense, board.core_cases())[0].condition if board.core_cases() else None
    for condition, runs in board.cells[defense].items():
        curve = 100 * np.mean([run.training.curves[f"test_{score}"] for run in runs], axis=0)
        curve = curve.clip(min=0)
        kind = "the worst attack in training" if condition == worst else "another attack"
        style = _CURVES[kind if condition[1] else "nobody attacks"]
        if board.roles[defense] == "audit":
            axes.plot(len(curve), curve[-1], **style | _REFIT)
            curve = curve[:-1]
        axes.plot(range(1, len(curve) + 1), curve, **style)
    axes.set(ylim=(0, 104), xlabel="epoch", ylabel=f"test {SCORE_NAMES[score]} (%)")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))


def learning_curves(board: Board, caveat: str) -> Chart:
    defenses, score = board.defenses[:MAX_DEFENSES], board.score
    note, legend = f"Means over seeds, on clean test inputs.{_first(board)}", dict(_CURVES)
    note += " An R² under 0 is drawn at 0." * (score == "r2")
    if any(f"test_{score}" not in run.training.curves for d in defenses for run in board.runs(d)):
        note += (
            f" Some runs were stored without a curve of {SCORE_NAMES[score]}, so it is accuracy."
        )
        score = "accuracy"
    if board.with_role("audit") in defenses:
        legend["after audit's refit"] = _REFIT | {"color": "0.3"}
        note += (
            " After the last epoch, audit fits the server anew on the parties that it trusts. The "
            "star is that model, and the line is the one that trained with every party."
        )
    panels = [Panel(d, partial(_draw_curves, board, d, score), 2.0) for d in defenses]
    return Chart(f"Learning curves: {board.title}", note, caveat, panels, legend)


def _draw_flags(lines: Mapping[str, Array], axes: Axes) -> None:
    axes.pcolormesh(100 * np.array(list(lines.values())), cmap="Oranges", vmin=0, vmax=100)
    axes.set_yticks(np.arange(len(lines)) + 0.5, list(lines))
    axes.set_xlabel("epoch")
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.invert_yaxis()


def _mean_flags(board: Board, defense: str, names: Sequence[str]) -> dict[str, Array]:
    curves = defaultdict(list)
    for run in board.runs(defense, board.conditions(None, "inputs")):
        hostile = parties.hostile(run)
        for party, curve in enumerate(parties.flag_curves(run)):
            situation = 0 if hostile[party] else 1 if any(hostile) else 2
            curves[situation, party].append(curve)
    means = {}
    for situation, party in sorted(curves):
        name = names[party] if len(names[party]) < 13 else f"{names[party][:9]}…{party + 1}"
        label = f"{name}{',' * (situation == 2)} {_SITUATIONS[situation]}"
        means[label] = np.mean(curves[situation, party], axis=0)
    return means


def flag_timeline(board: Board, names: Sequence[str], caveat: str) -> Chart | None:
    """How often each party is flagged in each epoch, by who attacks. None if nobody ever is."""
    panels = []
    for defense in board.defenses[:MAX_DEFENSES]:
        lines = _mean_flags(board, defense, names)
        if any(line.any() for line in lines.values()):
            panels.append(Panel(defense, partial(_draw_flags, lines), 0.7 + 0.2 * len(lines)))
    note = (
        "The share of batches in which the defense flagged a party: when that party attacks, when "
        f"it is honest and another attacks, and when nobody does.{_first(board)}"
    )
    title, legend = f"Flags in training: {board.title}", color_scale("Oranges", "flagged")
    return Chart(title, note, caveat, panels, legend) if panels else None
