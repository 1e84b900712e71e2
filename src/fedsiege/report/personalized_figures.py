"""The poster's Figure 3, and the attacker-by-victim heat maps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from fedsiege.analysis.statistics import Estimate
from fedsiege.data.arrays import Array
from fedsiege.report.charts import Chart, Panel, color_scale


@dataclass(frozen=True)
class Point:
    method: str
    color: int
    hardened: bool
    accuracy: Estimate
    internal: Estimate
    external: Estimate | None

    @property
    def style(self) -> dict[str, Any]:
        marker = "^" if self.hardened else "o"
        return {"marker": marker, "color": f"C{self.color}", "markersize": 8, "linestyle": ""}


def _draw_tradeoff(points: Sequence[Point], axes: Axes) -> None:
    for point in points:
        for y, face in ((point.internal, f"C{point.color}"), (point.external, "white")):
            if y:
                x = point.accuracy
                xerr, yerr = (100 * own.margin if len(own.sample) > 2 else None for own in (x, y))
                style: dict[str, Any] = point.style | {"markerfacecolor": face, "elinewidth": 0.6}
                axes.errorbar(100 * x.mean, 100 * y.mean, yerr, xerr, **style)
    low, high = axes.get_xlim()
    axes.set(xlabel="accuracy on a client's own images (%)", ylabel="adv. accuracy (%)")
    axes.set(xlim=(max(0, low), min(101, high)), ylim=(-3, 100))
    axes.grid(color="0.92")


def tradeoff_chart(sides: Mapping[str, list[Point]], name: str, caveat: str) -> Chart:
    """Clean against adversarial accuracy, with the poster's choice of markers."""
    panels = [Panel(side, partial(_draw_tradeoff, points), 3.2) for side, points in sides.items()]
    legend = {point.method: point.style for point in next(iter(sides.values()))}
    note = (
        "Triangles had adversarial training. Solid marks are under the internal attack, and hollow "
        "ones under the external. Bars are 95% intervals over seeds."
    )
    title = f"Accuracy against robustness (the layout of Figure 3): {name}"
    return Chart(title, note, caveat, panels, legend)


def _draw_matrix(values: Array, axes: Axes) -> None:
    axes.imshow(100 * values, vmin=0, vmax=100, cmap="viridis", interpolation="none")
    axes.set(xlabel="victim", ylabel="attacker")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(4, integer=True))


def transfer_chart(methods: Mapping[str, Mapping[str, Array]], name: str, caveat: str) -> Chart:
    scores = {"cross_accuracy": "clean", "adv_accuracy": "internal attack"}
    panels = [
        Panel(f"{method}: {kind}", partial(_draw_matrix, matrices[score]), 2.2)
        for method, matrices in methods.items()
        for score, kind in scores.items()
    ]
    note = "Each victim's accuracy on each attacker's images."
    legend = color_scale("viridis", "right")
    return Chart(f"Attackers by victims: {name}", note, caveat, panels, legend, columns=4)
