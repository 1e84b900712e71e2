"""Builds a results folder from the store."""

import io
import json
from pathlib import Path

import pandas as pd

from fedsiege.plan.graph import Outline
from fedsiege.report import cc_vfed, manifest, vertical
from fedsiege.report.formats import csv_bytes
from fedsiege.store.store import Store
from fedsiege.study.suite import PAPER_TABLES

HEADLINE_TABLES = (f"{PAPER_TABLES}/table_03.md", f"{PAPER_TABLES}/table_04.md")


def build(outline: Outline, store: Store, folder: Path) -> str:
    """Returns the main tables as Markdown."""
    keys = {row.key for study in outline.studies.values() for row in study.rows}
    records = {key: store.record(key) for key in sorted(keys)}
    files = {f"{PAPER_TABLES}/{n}": c for n, c in cc_vfed.files(records.values()).items()}
    metrics, curves = {}, []
    for name, study in outline.studies.items():
        written = vertical.files(name, study.rows, records)
        origins = [
            row.columns | {"key": row.key} | records[row.key].provenance for row in study.rows
        ]
        written["provenance.csv"] = csv_bytes(pd.DataFrame(origins))
        files |= {f"{name}/{n}" if outline.suite else n: c for n, c in written.items()}
        metrics[name] = vertical.headline(study.rows, records)
        curves.append(_overview(name, written["curves.csv"]))
    if outline.suite:
        files["metrics.json"] = json.dumps(metrics, indent=2).encode()
        files["curves.csv"] = csv_bytes(pd.concat(curves))
    manifest.replace_files(folder, outline, files)
    shown = [name for name in HEADLINE_TABLES if name in files and outline.suite]
    shown = shown or [name for name in files if name.endswith("summary.md")]
    return "\n".join(files[name].decode() for name in shown)


def _overview(study: str, curves: bytes) -> pd.DataFrame:
    """For `dvc plots`: each defense's learning curve, averaged over the study's cells."""
    frame = pd.read_csv(io.BytesIO(curves), dtype={"defense": str}, keep_default_na=False)
    frame["series"] = f"{study}: " + frame["defense"]
    return frame.groupby(["series", "epoch"], sort=False)["test_accuracy"].mean().reset_index()
