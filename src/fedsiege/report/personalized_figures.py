"""The poster's Figure 3, and the attacker-by-victim heat maps."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from fedsiege.analysis.statistics import Estimate
from fedsiege.data.arrays import Array
from fedsiege.report.figures import png, wrapped


@dataclass(frozen=True)
class Point:
    method: str
    color: int
    hardened: bool
    accuracy: Estimate
    internal: Estimate
    external: Estimate | None


def tradeoff_figure(panels: Mapping[str, list[Point]], title: str, note: str) -> bytes:
    """Clean against adversarial accuracy, with the poster's choice of markers."""
    figure = Figure(figsize=(3.5 + 4.2 * len(panels), 5.6), layout="constrained")
    for index, (name, points) in enumerate(panels.items()):
        axes = figure.add_subplot(1, len(panels), index + 1)
        for point in points:
            for score, face in ((point.internal, f"C{point.color}"), (point.external, "white")):
                if score:
                    x, y = point.accuracy, score
                    axes.errorbar(
                        100 * x.mean,
                        100 * y.mean,
                        xerr=100 * x.margin if len(x.sample) > 2 else None,
                        yerr=100 * y.margin if len(y.sample) > 2 else None,
                        marker="^" if point.hardened else "o",
                        color=f"C{point.color}",
                        markerfacecolor=face,
                        markersize=9,
                        elinewidth=0.6,
                    )
        axes.set(title=name, xlabel="Acc. on a client's own images (%)", ylabel="Adv. Acc. (%)")
        low, high = axes.get_xlim()
        axes.set(xlim=(max(0, low), min(101, high)), ylim=(-2, 100))
        axes.grid(color="0.92")
    entries = [
        (wrapped(p.method, 30), "^" if p.hardened else "o", f"C{p.color}", f"C{p.color}")
        for p in next(iter(panels.values()))
    ]
    entries += [("solid: internal attack", "s", "gray", "gray")]
    if any(point.external for points in panels.values() for point in points):
        entries += [("hollow: external attack", "s", "gray", "white")]
    handles = [Line2D([], [], ls="", marker=m, color=c, mfc=face) for _, m, c, face in entries]
    figure.legend(
        handles, [entry[0] for entry in entries], loc="outside right center", frameon=False
    )
    return png(figure, f"{title}: accuracy against robustness (the layout of Figure 3)", note)


def heat_maps(methods: Mapping[str, Mapping[str, Array]], title: str, note: str) -> bytes:
    """The victims' accuracy on each attacker's images: clean above, attacked below."""
    columns = min(6, len(methods))
    rows = 2 * math.ceil(len(methods) / columns)
    figure = Figure(figsize=(max(7, 1.2 + 2.2 * columns), 1.4 + 2.4 * rows), layout="constrained")
    scores = {"cross_accuracy": "clean", "adv_accuracy": "internal attack"}
    for index, (method, matrices) in enumerate(methods.items()):
        for line, (score, name) in enumerate(scores.items()):
            place = (2 * (index // columns) + line) * columns + index % columns
            axes = figure.add_subplot(rows, columns, place + 1)
            image = axes.imshow(100 * matrices[score], vmin=0, vmax=100, cmap="viridis")
            axes.set_title(f"{wrapped(method, 28)}\n{name}", fontsize=9)
            axes.set(xlabel="victim" if line else "", ylabel="" if index % columns else "attacker")
            for axis in (axes.xaxis, axes.yaxis):
                axis.set_major_locator(MaxNLocator(4, integer=True))
    figure.colorbar(image, ax=figure.axes, label="victim's accuracy (%)", shrink=0.7)
    return png(figure, title, note)
