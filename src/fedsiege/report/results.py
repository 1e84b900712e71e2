"""Builds a results folder from the store."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from fedsiege.plan.graph import Outline, StudyOutline
from fedsiege.report import cc_vfed, manifest, personalized, vertical
from fedsiege.report.formats import csv_bytes
from fedsiege.report.runs import StoredRun, caveat, cells_of, read_run
from fedsiege.store.store import Store
from fedsiege.study.suite import PAPER_TABLES

HEADLINE_TABLES = (f"{PAPER_TABLES}/table_03.md", f"{PAPER_TABLES}/table_04.md")


@dataclass(frozen=True)
class _StudyReport:
    files: dict[str, bytes]
    metrics: dict[str, dict[str, float]]
    overview: pd.DataFrame
    """For `dvc plots`: one learning curve for each defense or method."""


def _mean_curves(runs: list[StoredRun]) -> pd.DataFrame:
    frames = []
    for columns, members in cells_of(runs):
        curves, epochs = [run.training.curves for run in members], members[0].training.progress
        means = {name: np.mean([own[name] for own in curves], axis=0) for name in curves[0]}
        frames.append(pd.DataFrame({**columns, "epoch": range(epochs), **means}))
    return pd.concat(frames)


def _study(name: str, study: StudyOutline, runs: list[StoredRun], store: Store) -> _StudyReport:
    note = caveat(study, runs[0].training)
    if study.kind == "vertical":
        frames, (tables, files) = vertical.frames(runs), vertical.summary(name, runs, note)
        series, metrics = vertical.SERIES, vertical.headline(runs)
    else:
        frames = personalized.frames(runs, store, study.preset or "")
        tables, files = personalized.summary(name, runs, store, note)
        series, metrics = personalized.SERIES, personalized.headline(runs)
    curves = frames["curves.csv"] = _mean_curves(runs)
    frames["provenance.csv"] = pd.DataFrame(
        [run.columns | {"key": run.row.key} | run.training.provenance for run in runs]
    )
    for file, frame in frames.items():
        key_last = sorted(frame.columns, key=lambda column: column == "key")
        files[file] = csv_bytes(frame[key_last].assign(caveat=note))
    files["summary.md"] = "\n".join(table.markdown() for table in tables).encode()
    files["summary.tex"] = "\n".join(table.latex() for table in tables).encode()
    named = curves.assign(series=f"{name}: " + curves[series])
    overview = named.groupby(["series", "epoch"], sort=False)["test_accuracy"].mean().reset_index()
    return _StudyReport(files, metrics, overview)


def build(outline: Outline, store: Store, folder: Path) -> str:
    """Returns the main tables as Markdown."""
    runs = {n: [read_run(row, store) for row in study.rows] for n, study in outline.studies.items()}
    reports = {n: _study(n, study, runs[n], store) for n, study in outline.studies.items()}
    trained = (run.training for own in runs.values() for run in own)
    files = {f"{PAPER_TABLES}/{file}": content for file, content in cc_vfed.files(trained).items()}
    for name, report in reports.items():
        files |= {f"{name}/{f}" if outline.suite else f: c for f, c in report.files.items()}
    if outline.suite:
        metrics = {name: report.metrics for name, report in reports.items()}
        files["metrics.json"] = json.dumps(metrics, indent=2).encode()
        files["curves.csv"] = csv_bytes(pd.concat([report.overview for report in reports.values()]))
    manifest.replace_files(folder, outline, files)
    shown = [name for name in HEADLINE_TABLES if name in files and outline.suite]
    shown = shown or [name for name in files if name.endswith("summary.md")]
    return "\n".join(files[name].decode() for name in shown)
