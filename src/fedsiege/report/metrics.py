"""The figures that DVC compares between two versions of the settings.

A defense's or a method's title holds its settings, so `dvc metrics diff` would see a changed
setting as one metric gone and another new. These are under names that no setting changes.
"""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from fedsiege.analysis.runs import StoredRun, cells_of
from fedsiege.plan.graph import StudyOutline

_PERSONALIZED = ("accuracy", "adv_accuracy", "target_hit")


def own_figures(runs: Sequence[StoredRun], score: str) -> dict[str, float]:
    """The mean of each score that an attack or a defense brings, over the runs that have it."""
    values = defaultdict(list)
    for run in runs:
        for name, value in run.own_scores(score).items():
            values[name].append(value)
    return {f"mean_{name}": fmean(own) for name, own in values.items()}


def _figures(cells: Sequence[list[StoredRun]], study: StudyOutline) -> dict[str, float]:
    def means(part: str, score: str) -> list[float]:
        return [fmean(run.parts[part].numbers[score] for run in cell) for cell in cells]

    if study.kind == "personalized":
        return {score: fmean(means("internal", score)) for score in _PERSONALIZED}
    scores = means("training", study.score)
    figures = {f"mean_{study.score}": fmean(scores), f"worst_{study.score}": min(scores)}
    return figures | own_figures([run for cell in cells for run in cell], study.score)


def steady_metrics(study: StudyOutline, runs: Sequence[StoredRun]) -> dict[str, Any]:
    """For each kind of defense or method, over the cells of all its variants, once all are run."""
    kinds: dict[str, list[list[StoredRun]]] = defaultdict(list)
    for _, cell in cells_of(runs) if len(runs) == len(study.rows) else ():
        kinds[cell[0].row.method or cell[0].row.role or ""].append(cell)
    return {"runs": len(runs)} | {kind: _figures(cells, study) for kind, cells in kinds.items()}
