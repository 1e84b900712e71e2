"""The result files of one vertical study."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd

from fedsiege.report.cells import Condition, layout, scores_of
from fedsiege.report.figures import seed_figure
from fedsiege.report.formats import TextTable
from fedsiege.report.published import published_value
from fedsiege.report.runs import StoredRun, cells_of
from fedsiege.report.statistics import CellScores, collapsed
from fedsiege.store.records import Record

SERIES = "defense"
"""The column whose values are compared, in metrics and plots."""

MAX_PANELS = 60


def _scores(runs: list[StoredRun]) -> CellScores:
    return scores_of((run.training for run in runs), published_value(runs[0].training))


def _flag_shares(record: Record) -> dict[str, float]:
    """The share of batches after pretraining in which each party was flagged."""
    clean = record.settings["training"]["clean_epochs"]
    curves = record.curves.items()
    return {name: float(np.mean(ys[clean:])) for name, ys in curves if name.startswith("flagged_")}


def headline(runs: Sequence[StoredRun]) -> dict[str, dict[str, float]]:
    """For each defense, the mean and the lowest of its cells' accuracies."""
    means = defaultdict(list)
    for columns, members in cells_of(runs):
        means[columns["defense"]].append(_scores(members).estimate.mean)
    return {
        defense: {"mean_accuracy": float(np.mean(values)), "worst_accuracy": min(values)}
        for defense, values in means.items()
    }


def frames(runs: Sequence[StoredRun]) -> dict[str, pd.DataFrame]:
    results, evaluations = [], []
    for run in runs:
        result, key = run.training.result, {"key": run.row.key}
        outcome = {
            "accuracy": result["accuracy"],
            "collapsed": collapsed(result["accuracy"], result["majority"]),
            "diverged": result["diverged"],
        }
        results.append(run.columns | outcome | _flag_shares(run.training) | key)
        evaluations += [
            run.columns | {"evaluation": evaluation, "accuracy": result[score]} | key
            for evaluation, score in (("clean", "accuracy"), ("attacked", "attacked_accuracy"))
        ]
    return {
        "results.csv": pd.DataFrame(results),
        "evaluations.csv": pd.DataFrame(evaluations),
        "summary.csv": pd.DataFrame([c | _scores(own).numbers() for c, own in cells_of(runs)]),
    }


def summary(
    name: str, runs: Sequence[StoredRun], caveat: str
) -> tuple[list[TextTable], dict[str, bytes]]:
    """The study's tables and figures."""
    setups: dict[str, dict[str, dict[Condition, CellScores]]] = defaultdict(dict)
    baseline = ""
    for columns, members in cells_of(runs):
        setup = f"{columns['parties']} parties, {columns['activation']}"
        scores = setups[setup].setdefault(columns["defense"], {})
        scores[columns["attack"], columns["attacker"]] = _scores(members)
        if members[0].training.settings["defense"]["name"] == "none":
            baseline = columns["defense"]
    dataset, tables, panels = runs[0].columns["dataset"], [], {}
    for setup, defenses in setups.items():
        for defense, scores in defenses.items():
            panels[f"{setup}, defense {defense}"] = scores
            if defense != baseline or len(defenses) == 1:
                sides = [scores] if baseline in ("", defense) else [defenses[baseline], scores]
                tables.append(layout(f"{dataset}, {setup}, defense {defense}", sides, caveat))
    shown = dict(list(panels.items())[:MAX_PANELS])
    title = name + (f" (the first {MAX_PANELS} panels)" if len(panels) > MAX_PANELS else "")
    across = min(5, len(panels) // len(setups))
    return tables, {"seeds.png": seed_figure(shown, across, title, caveat)}
