"""Every seed of every cell, beside the published value."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from fedsiege.analysis.statistics import SCORE_NAMES
from fedsiege.report.cells import Scores
from fedsiege.report.charts import BLUE, ORANGE, Chart, Panel, wrapped

MAX_ROWS = 100
_MARKS: dict[str, dict[str, Any]] = {
    "one seed": {"marker": "o", "color": BLUE, "alpha": 0.45, "markersize": 4, "mew": 0},
    "mean": {"marker": "|", "color": "black", "markersize": 12, "mew": 1.6},
    "published": {"marker": "D", "color": ORANGE, "markersize": 5.5, "mew": 1.4, "mfc": "none"},
}


def _labels(scores: Scores) -> list[str]:
    names = (f"{attack}, {who}" if who else attack for attack, who in list(scores)[:MAX_ROWS])
    return [wrapped(name, 22, max_lines=2) for name in names]


def _draw(scores: Scores, score: str, axes: Axes) -> None:
    labels = _labels(scores)
    points: dict[str, list[tuple[float, float]]] = {kind: [] for kind in _MARKS}
    for line, cell in enumerate(list(scores.values())[:MAX_ROWS]):
        if cell.accuracy:
            spread = np.linspace(-0.3, 0.3, len(cell.accuracy) + 2)[1:-1]
            points["one seed"] += zip(cell.accuracy.values(), line + spread, strict=True)
            points["mean"].append((cell.estimate.mean, line))
        else:
            axes.text(2, line, "not run", va="center", color="gray")
        if cell.published is not None:
            points["published"].append((cell.published, line))
    for kind, found in points.items():
        axes.plot([max(0, 100 * x) for x, _ in found], [y for _, y in found], ls="", **_MARKS[kind])
    axes.set_yticks(range(len(labels)), labels)
    axes.set_xticks([0, 50, 100])
    axes.set(xlim=(0, 103), ylim=(len(labels) - 0.4, -0.6), xlabel=f"test {score} (%)")
    axes.grid(color="0.92")


def seed_chart(
    sides: Mapping[str, Scores], columns: int, title: str, caveat: str, score: str = "accuracy"
) -> Chart:
    panels = []
    for name, scores in sides.items():
        labels = _labels(scores)
        row_inches = 0.3 if any("\n" in label for label in labels) else 0.2
        panels.append(Panel(name, partial(_draw, scores, score), 0.7 + row_inches * len(labels)))
    legend = {kind: style | {"linestyle": ""} for kind, style in _MARKS.items()}
    if all(cell.published is None for scores in sides.values() for cell in scores.values()):
        del legend["published"]
    note = "Each row is an attack and its attacker."
    note += " An R² under 0 is drawn at 0." * (score == SCORE_NAMES["r2"])
    return Chart(title, note, caveat, panels, legend, columns)
