"""Figures, as PNG bytes."""

import io
import math
import textwrap
import warnings
from collections.abc import Mapping

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from fedsiege.report.cells import Scores

# A label may hold dollar signs, which must not start a formula.
mpl.rcParams["text.parse_math"] = False

BLUE, ORANGE = "#0072b2", "#d55e00"
_MARKS: dict[str, dict[str, object]] = {
    "one seed": {"marker": "o", "color": BLUE, "alpha": 0.45, "markersize": 4, "mew": 0},
    "mean": {"marker": "|", "color": "black", "markersize": 12, "mew": 1.6},
    "published": {"marker": "D", "color": ORANGE, "markersize": 5.5, "mew": 1.4, "mfc": "none"},
}


def wrapped(name: str, width: int, max_lines: int | None = None) -> str:
    """A name with its settings, on lines that may also end after the opening bracket."""
    spaced = name.replace("(", "( ")
    return textwrap.fill(spaced, width, max_lines=max_lines, placeholder="…").replace("( ", "(")


def png(figure: Figure, title: str, note: str) -> bytes:
    lines = [title, *textwrap.wrap(note, int(12 * figure.get_figwidth()))]
    figure.suptitle("\n".join(lines), fontsize=10)
    content = io.BytesIO()
    with warnings.catch_warnings():
        # A script that the font lacks shows as boxes; the tables have such labels in full.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure.savefig(content, format="png", dpi=110)
    return content.getvalue()


def seed_figure(
    panels: Mapping[str, Scores], columns: int, title: str, note: str, score: str = "accuracy"
) -> bytes:
    """Every seed of every cell, one panel for each table."""
    rows = math.ceil(len(panels) / columns)
    tallest = max(map(len, panels.values()))
    size = (max(7, 1.6 + 2.9 * columns), 1.2 + rows * (0.9 + 0.23 * min(tallest, 100)))
    figure = Figure(figsize=size, layout="constrained")
    drawn, previous = {}, None
    for index, (name, scores) in enumerate(panels.items()):
        axes = figure.add_subplot(rows, columns, index + 1)
        points: dict[str, list[tuple[float, float]]] = {kind: [] for kind in _MARKS}
        for line, cell in enumerate(scores.values()):
            spread = np.linspace(-0.3, 0.3, len(cell.accuracy) + 2)[1:-1]
            points["one seed"] += zip(cell.accuracy.values(), line + spread, strict=True)
            points["mean"] += [(cell.estimate.mean, line)] if cell.accuracy else []
            points["published"] += [] if cell.published is None else [(cell.published, line)]
            if not cell.accuracy:
                axes.text(2, line, "not run", va="center", fontsize=8, color="gray")
        for kind, found in points.items():
            if found:
                x, y = np.array(found).T
                drawn[kind] = axes.add_line(Line2D(100 * x, y, linestyle="", **_MARKS[kind]))  # type: ignore[arg-type]
        labels = [f"{attack}, {who}" if who else attack for attack, who in scores]
        repeated = index % columns and labels == previous
        axes.set_yticks(range(len(labels)), [""] * len(labels) if repeated else labels, fontsize=8)
        axes.set(xlim=(0, 102), ylim=(len(labels) - 0.4, -0.6))
        axes.set_title(wrapped(name, 34), fontsize=9)
        axes.set_xlabel(f"test {score} (%)", fontsize=8)
        axes.tick_params(axis="x", labelsize=8)
        axes.grid(color="0.92")
        previous = labels
    figure.legend(drawn.values(), drawn.keys(), loc="outside lower center", ncols=3, frameon=False)
    return png(figure, title, note)
