"""The result files of one vertical study."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fedsiege.plan.graph import Row
from fedsiege.report.caveats import caveat
from fedsiege.report.cells import Condition, layout, scores_of
from fedsiege.report.figures import seed_figure
from fedsiege.report.formats import csv_bytes
from fedsiege.report.published import published_value
from fedsiege.report.statistics import CellScores, collapsed
from fedsiege.store.records import Record

Cell = tuple[dict[str, Any], list[Record]]
"""The columns that name a cell, and its runs."""

MAX_PANELS = 60


def cells_of(rows: Sequence[Row], records: Mapping[str, Record]) -> list[Cell]:
    grouped: dict[tuple[tuple[str, Any], ...], list[Record]] = defaultdict(list)
    for row in rows:
        grouped[tuple(item for item in row.columns.items() if item[0] != "seed")].append(
            records[row.key]
        )
    return [(dict(columns), runs) for columns, runs in grouped.items()]


def _scores(runs: list[Record]) -> CellScores:
    return scores_of(runs, published_value(runs[0]))


def _flag_shares(record: Record) -> dict[str, float]:
    """The share of batches after pretraining in which each party was flagged."""
    clean = record.settings["training"]["clean_epochs"]
    curves = record.curves.items()
    return {name: float(np.mean(ys[clean:])) for name, ys in curves if name.startswith("flagged_")}


def _mean_curves(columns: dict[str, Any], runs: list[Record]) -> pd.DataFrame:
    means = {name: np.mean([run.curves[name] for run in runs], axis=0) for name in runs[0].curves}
    return pd.DataFrame({**columns, "epoch": range(runs[0].progress), **means})


def headline(rows: Sequence[Row], records: Mapping[str, Record]) -> dict[str, dict[str, float]]:
    """For each defense, the mean and the lowest of its cells' accuracies."""
    means = defaultdict(list)
    for columns, runs in cells_of(rows, records):
        means[columns["defense"]].append(_scores(runs).estimate.mean)
    return {
        defense: {"mean_accuracy": float(np.mean(values)), "worst_accuracy": min(values)}
        for defense, values in means.items()
    }


def files(name: str, rows: Sequence[Row], records: Mapping[str, Record]) -> dict[str, bytes]:
    cells = cells_of(rows, records)
    note = " ".join(dict.fromkeys(caveat(runs[0]) for _, runs in cells)).strip()
    results, evaluations = [], []
    for row in rows:
        record, result = records[row.key], records[row.key].result
        outcome = {
            "accuracy": result["accuracy"],
            "collapsed": collapsed(result["accuracy"], result["majority"]),
            "diverged": result["diverged"],
        }
        results.append(row.columns | outcome | _flag_shares(record) | {"key": row.key})
        evaluations += [
            row.columns | {"evaluation": evaluation, "accuracy": result[score], "key": row.key}
            for evaluation, score in (("clean", "accuracy"), ("attacked", "attacked_accuracy"))
        ]
    frames = {
        "results.csv": pd.DataFrame(results),
        "evaluations.csv": pd.DataFrame(evaluations),
        "curves.csv": pd.concat([_mean_curves(*cell) for cell in cells]),
        "summary.csv": pd.DataFrame([c | _scores(runs).numbers() for c, runs in cells]),
    }
    written = {file: csv_bytes(frame.assign(caveat=note)) for file, frame in frames.items()}
    return written | _summary(name, cells, note)


def _summary(name: str, cells: list[Cell], note: str) -> dict[str, bytes]:
    setups: dict[str, dict[str, dict[Condition, CellScores]]] = defaultdict(dict)
    baseline = None
    for columns, runs in cells:
        setup = f"{columns['parties']} parties, {columns['activation']}"
        scores = setups[setup].setdefault(columns["defense"], {})
        scores[columns["attack"], columns["attacker"]] = _scores(runs)
        if runs[0].settings["defense"]["name"] == "none":
            baseline = columns["defense"]
    dataset, tables, panels = cells[0][0]["dataset"], [], {}
    for setup, defenses in setups.items():
        for defense, scores in defenses.items():
            panels[f"{setup}, defense {defense}"] = scores
            if defense != baseline or len(defenses) == 1:
                sides = [scores] if baseline in (None, defense) else [defenses[baseline], scores]
                tables.append(layout(f"{dataset}, {setup}, defense {defense}", sides, note))
    shown = dict(list(panels.items())[:MAX_PANELS])
    title = name + (f" (the first {MAX_PANELS} panels)" if len(panels) > MAX_PANELS else "")
    return {
        "summary.md": "\n".join(table.markdown() for table in tables).encode(),
        "summary.tex": "\n".join(table.latex() for table in tables).encode(),
        "seeds.png": seed_figure(shown, min(5, len(panels) // len(setups)), title, note),
    }
