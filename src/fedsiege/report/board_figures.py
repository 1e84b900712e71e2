"""The figures of a vertical study's leaderboard."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from fedsiege.analysis import parties
from fedsiege.analysis.board import Board, condition_name
from fedsiege.analysis.statistics import SCORE_NAMES
from fedsiege.data.arrays import Array
from fedsiege.report.figures import BLUE, ORANGE, png, wrapped

MAX_ROWS = 80
MAX_PANELS = 12


def heat_map(board: Board, caveat: str) -> bytes:
    """Attacks down and defenses across. An attack with several attackers shows its worst."""
    defenses = [standing.defense for standing in board.standings()][:MAX_PANELS]
    groups = defaultdict(list)
    for scope, mark in ((None, ""), ("inputs", ""), ("audit", " *"), ("outputs", " †")):
        for condition in board.conditions(scope):
            count = condition[1].count("+") + 1
            name = condition[0] + (f", {count} attackers" if count > 1 else "")
            groups[name if scope else condition_name(condition), mark].append(condition)
    lines = list(groups)[:MAX_ROWS]
    names = [wrapped(name, 40, max_lines=2) + mark for name, mark in lines]
    size = (max(7, 3 + 1.05 * len(defenses)), 2.7 + 0.28 * len(lines))
    figure = Figure(figsize=size, layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for axes, evaluation in zip(panels, parties.EVALUATIONS, strict=True):
        values = 100 * np.array(
            [[board.worst(d, groups[n], evaluation)[1].mean for d in defenses] for n in lines]
        )
        axes.imshow(values, cmap="viridis", vmin=0, vmax=100, aspect="auto")
        for (line, column), value in np.ndenumerate(values):
            color = "black" if value > 60 else "white"
            axes.text(column, line, f"{value:.0f}", ha="center", va="center", size=8, color=color)
        labels = [wrapped(defense, 24) for defense in defenses]
        axes.set_xticks(range(len(defenses)), labels, rotation=45, ha="right", fontsize=8)
        axes.set_yticks(range(len(lines)), names, fontsize=8)
        axes.set_title(f"{evaluation.capitalize()} test inputs", fontsize=9)
    note = f"{caveat} Mean test {SCORE_NAMES[board.score]} in percent, under the worst attacker."
    note += " * Aimed at audit." * bool(board.conditions("audit"))
    note += " † Outside CC-VFed's threat model." * bool(board.conditions("outputs"))
    return png(figure, board.title, note)


def _grid(panels: int, height: float) -> tuple[Figure, int, int]:
    across = min(3, panels)
    down = math.ceil(panels / across)
    size = (max(7, 1 + 3 * across), 1.3 + height * down)
    return Figure(figsize=size, layout="constrained"), down, across


def learning_curves(board: Board, caveat: str) -> bytes:
    defenses = board.defenses[:MAX_PANELS]
    figure, down, across = _grid(len(defenses), 2.0)
    drawn = {}
    for index, defense in enumerate(defenses):
        axes = figure.add_subplot(down, across, index + 1)
        ranked = board.ranked_conditions()
        worst = board.worst(defense, ranked)[0] if ranked else None
        for condition, runs in board.cells[defense].items():
            curve = 100 * np.mean([run.training.curves["test_accuracy"] for run in runs], axis=0)
            kind, color, order = "another attack", "0.75", 1
            if not condition[1]:
                kind, color, order = "nobody attacks", BLUE, 3
            elif condition == worst:
                kind, color, order = "the worst attack", ORANGE, 2
            epochs = range(1, len(curve) + 1)
            (drawn[kind],) = axes.plot(epochs, curve, color=color, zorder=order, lw=0.6 * order)
        axes.set_ylim(0, 102)
        axes.set_title(wrapped(defense, 34), fontsize=9)
        axes.set_xlabel("epoch", fontsize=8)
        axes.set_ylabel("" if index % across else "test accuracy (%)", fontsize=8)
        axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
        axes.tick_params(labelsize=8)
    figure.legend(drawn.values(), drawn.keys(), loc="outside lower center", ncols=3, frameon=False)
    return png(figure, f"Learning curves: {board.title}", f"{caveat} Means over seeds.")


def flag_timeline(board: Board, names: Sequence[str], caveat: str) -> bytes | None:
    """How often each party is flagged in each epoch, by who attacks. None if nobody ever is."""
    situations = ("attacks", "honest, another attacks", "nobody attacks")
    panels: dict[str, dict[tuple[int, int], Array]] = {}
    for defense in board.defenses:
        curves = defaultdict(list)
        for condition in board.conditions(None, "inputs"):
            for run in board.cells[defense][condition]:
                pairs = zip(parties.hostile(run), parties.flag_curves(run), strict=True)
                for party, (attacks, curve) in enumerate(pairs):
                    curves[0 if attacks else 1 if condition[1] else 2, party].append(curve)
        means = {line: np.mean(curves[line], axis=0) for line in sorted(curves)}
        if any(mean.any() for mean in means.values()) and len(panels) < MAX_PANELS:
            panels[defense] = means
    if not panels:
        return None
    figure, down, across = _grid(len(panels), 0.8 + 0.2 * max(map(len, panels.values())))
    for index, (defense, means) in enumerate(panels.items()):
        axes = figure.add_subplot(down, across, index + 1)
        values = 100 * np.array(list(means.values()))
        extent = (0, values.shape[1], len(values) - 0.5, -0.5)
        image = axes.imshow(values, cmap="Oranges", vmin=0, vmax=100, aspect="auto", extent=extent)
        labels = [f"{names[party][:24]}: {situations[situation]}" for situation, party in means]
        axes.set_yticks(range(len(labels)), [""] * len(labels) if index % across else labels)
        axes.set_title(wrapped(defense, 30), fontsize=9)
        axes.set_xlabel("epoch", fontsize=8)
        axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
        axes.tick_params(labelsize=8)
    figure.colorbar(image, ax=figure.axes, label="batches flagged (%)", shrink=0.8)
    return png(figure, f"Flags in training: {board.title}", f"{caveat} Means over runs.")
