"""Builds a results folder from the store."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from fedsiege.analysis.runs import StoredRun, caveat, cells_of, finished_runs
from fedsiege.plan.graph import Outline, StudyOutline
from fedsiege.report import cc_vfed, manifest, page, personalized, vertical
from fedsiege.report.file_names import PAGE
from fedsiege.report.formats import csv_bytes, markdown_text
from fedsiege.report.section import Section
from fedsiege.settings.suite import PAPER_TABLES
from fedsiege.settings.vertical.cell import PARTY_NAMES
from fedsiege.store.store import Store

HEADLINE_TABLES = (f"{PAPER_TABLES}/table_03.md", f"{PAPER_TABLES}/table_04.md")


@dataclass(frozen=True)
class Results:
    sections: dict[str, Section]
    headline: str
    """The findings and the main tables, as Markdown."""

    @property
    def verdict(self) -> str:
        """The findings alone."""
        return "".join(map(_bullets, self.sections.values()))


def _mean_curves(runs: list[StoredRun], study: StudyOutline) -> pd.DataFrame:
    frames = []
    for columns, members in cells_of(runs):
        curves, epochs = [run.training.curves for run in members], members[0].training.progress
        means = {name: np.mean([own[name] for own in curves], axis=0) for name in curves[0]}
        frames.append(pd.DataFrame({**columns, "epoch": range(epochs), **means}))
    names = zip(PARTY_NAMES, study.party_names, strict=False)
    return pd.concat(frames).rename(columns={f"flagged_{a}": f"flagged_{b}" for a, b in names})


def _section(name: str, study: StudyOutline, runs: list[StoredRun], store: Store) -> Section:
    kind = vertical if study.kind == "vertical" else personalized
    note = caveat(study, runs[0].training) if runs else study.departures
    section: Section
    if len(runs) == len(study.rows):
        section = kind.section(name, study, runs, store, note)
    else:
        section = kind.unfinished_section(study, runs, store, note)
        section.findings.insert(0, f"Runs finished: {len(runs):,} of {len(study.rows):,}.")
    section.caveat = note
    if runs:
        section.frames["curves.csv"] = _mean_curves(runs, study)
        section.frames["provenance.csv"] = pd.DataFrame(
            [run.columns | {"key": run.row.key} | run.training.provenance for run in runs]
        )
    section.frames = {
        file: frame[sorted(frame.columns, key=lambda column: column == "key")].assign(caveat=note)
        for file, frame in section.frames.items()
        if len(frame)
    }
    if not runs:
        columns = [*study.rows[0].columns, "key", "caveat"]
        section.frames["results.csv"] = pd.DataFrame(columns=columns)
    return section


def _bullets(section: Section) -> str:
    return "".join(f"- {markdown_text(finding)}\n" for finding in section.findings)


def _files(section: Section) -> dict[str, bytes]:
    tables = [*section.tables, *section.details, *section.data]
    return {
        **{file: csv_bytes(frame) for file, frame in section.frames.items()},
        **{file: picture.png for file, picture in section.pictures.items()},
        "summary.md": "\n".join([_bullets(section), *(t.markdown() for t in tables)]).encode(),
        "summary.tex": "\n".join(table.latex() for table in tables).encode(),
    }


def _overview(name: str, section: Section) -> pd.DataFrame:
    """For `dvc plots`: one learning curve for each defense or method."""
    if (curves := section.frames.get("curves.csv")) is None:
        return pd.DataFrame(columns=["series", "epoch", "test_accuracy"])
    named = curves.assign(series=f"{name}: " + curves[section.series])
    return named.groupby(["series", "epoch"], sort=False)["test_accuracy"].mean().reset_index()


def _headline(section: Section) -> str:
    return "\n".join([*(table.markdown() for table in section.printed), _bullets(section)])


def build(outline: Outline, store: Store, folder: Path) -> Results:
    """Writes the results of the finished runs, with "not run" for a cell that has none."""
    runs = {name: finished_runs(study, store) for name, study in outline.studies.items()}
    sections = {n: _section(n, study, runs[n], store) for n, study in outline.studies.items()}
    trained = (run.training for own in runs.values() for run in own)
    files = {f"{PAPER_TABLES}/{file}": content for file, content in cc_vfed.files(trained).items()}
    for name, section in sections.items():
        files |= {f"{name}/{f}" if outline.suite else f: c for f, c in _files(section).items()}
    if outline.suite:
        metrics = {name: section.metrics for name, section in sections.items()}
        files["metrics.json"] = json.dumps(metrics, indent=2).encode()
        files["curves.csv"] = csv_bytes(pd.concat([_overview(*item) for item in sections.items()]))
    files[PAGE] = page.render(outline.suite or next(iter(sections)), sections).encode()
    complete = sum(map(len, runs.values())) == len(outline.rows())
    manifest.replace_files(folder, files, manifest.version(outline) if complete else "")
    shown = [files[name].decode() for name in HEADLINE_TABLES if name in files and outline.suite]
    return Results(sections, "\n".join(shown or map(_headline, sections.values())))
