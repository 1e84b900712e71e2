"""Builds a results folder from the store."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from fedsiege.analysis import evidence, verdicts
from fedsiege.analysis.runs import StoredRun, caveat, cells_of, finished_runs
from fedsiege.plan.graph import Outline, StudyOutline
from fedsiege.report import cc_vfed, charts, claims, page, papers, personalized, vertical
from fedsiege.report.formats import csv_bytes, markdown_text
from fedsiege.report.metrics import steady_metrics
from fedsiege.report.section import UNFINISHED, PaperPart, Section
from fedsiege.settings.suite import PAPER_TABLES
from fedsiege.settings.vertical.cell import PARTY_NAMES
from fedsiege.store import manifest
from fedsiege.store.result_names import PAGE
from fedsiege.store.store import Store

_SECTIONS = {
    "vertical": (vertical.section, vertical.unfinished_section),
    "personalized": (personalized.section, personalized.unfinished_section),
}


@dataclass(frozen=True)
class Results:
    sections: dict[str, Section]
    headline: str
    """The findings and the main tables, as Markdown."""

    @property
    def verdict(self) -> str:
        """How the data was read, and the decision."""
        parts = []
        for section in self.sections.values():
            parts += [table.markdown() for table in section.data]
            parts.append(f"### Decision\n\n{_decision(section) or _bullets(section)}")
        return "\n".join(parts)


def _mean_curves(runs: list[StoredRun], study: StudyOutline) -> pd.DataFrame:
    frames = []
    for columns, members in cells_of(runs):
        curves, epochs = [run.training.curves for run in members], members[0].training.progress
        shared = [name for name in curves[0] if all(name in own for own in curves)]
        means = {name: np.mean([own[name] for own in curves], axis=0) for name in shared}
        frames.append(pd.DataFrame({**columns, "epoch": range(epochs), **means}))
    names = zip(PARTY_NAMES, study.party_names, strict=False)
    return pd.concat(frames).rename(columns={f"flagged_{a}": f"flagged_{b}" for a, b in names})


def _section(name: str, study: StudyOutline, runs: list[StoredRun], store: Store) -> Section:
    note = caveat(study, runs[0].training) if runs else study.departures
    finished, unfinished = _SECTIONS[study.kind]
    if len(runs) == len(study.rows):
        section = finished(name, study, runs, store, note)
    else:
        section = unfinished(study, runs, store, note)
        section.findings.insert(0, f"Runs finished: {len(runs):,} of {len(study.rows):,}.")
    if not study.needed() <= store.finished():
        section.findings.insert(0, UNFINISHED)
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


def _decision(section: Section) -> str:
    return f"{section.decision.markdown()}\n" if section.decision else ""


def _files(section: Section) -> dict[str, bytes]:
    tables = [*section.poster_tables, *section.tables, *section.details, *section.data]
    files = {file: csv_bytes(frame) for file, frame in section.frames.items()}
    for stem, chart in (section.charts | section.detail_charts).items():
        files |= charts.files(chart, stem)
    texts = section.texts | {
        "summary.md": _decision(section)
        + "\n".join([_bullets(section), *(table.markdown() for table in tables)]),
        "summary.tex": "\n".join(table.latex() for table in tables),
    }
    return files | {file: text.encode() for file, text in texts.items()}


def _name_the_study(name: str, section: Section) -> None:
    """Two studies of a suite can share their data set and parties, and so their titles."""
    for tables in (section.poster_tables, section.tables, section.details, section.data):
        tables[:] = [replace(table, title=f"{table.title} ({name})") for table in tables]
    for each in (section.charts, section.detail_charts):
        for stem, chart in each.items():
            each[stem] = replace(chart, title=f"{chart.title} ({name})")


def _papers(
    outline: Outline, runs: dict[str, list[StoredRun]], sections: dict[str, Section]
) -> tuple[list[PaperPart], dict[str, bytes]]:
    """What the studies together say of each paper, and the files that hold it."""

    def studies(kind: str) -> evidence.Studies:
        names = (name for name, study in outline.studies.items() if study.kind == kind)
        return [(sections[name].caveat, runs[name]) for name in names]

    parts = []
    files: dict[str, bytes] = {}
    on_cc_vfed = evidence.on_cc_vfed(studies("vertical"))
    for own in (own for own in on_cc_vfed if not own.caveat):
        files |= {f"{PAPER_TABLES}/{file}": text for file, text in cc_vfed.files(own).items()}
    if on_cc_vfed := [own for own in on_cc_vfed if claims.was_tested(own)]:
        parts.append(papers.on_cc_vfed(on_cc_vfed))
    on_pfeddef = list(filter(claims.was_tested, evidence.on_pfeddef(studies("personalized"))))
    if on_pfeddef or any(section.poster_tables for section in sections.values()):
        parts.append(papers.on_pfeddef(on_pfeddef, sections))
    tested: list[evidence.Evidence] = [*on_cc_vfed, *on_pfeddef]
    if lines := [line for own in tested for line in claims.rows(own)]:
        files["claims.csv"] = csv_bytes(pd.DataFrame(lines))
        tables = [table.markdown() for part in parts for table in part.claims]
        files["claims.md"] = "\n".join([*tables, f"{verdicts.RULE}\n"]).encode()
    return parts, files


def _overview(name: str, section: Section) -> pd.DataFrame:
    """For `dvc plots`: one learning curve for each defense or method."""
    if "test_accuracy" not in (curves := section.frames.get("curves.csv", pd.DataFrame())):
        return pd.DataFrame(columns=["series", "epoch", "test_accuracy"])
    named = curves.assign(series=f"{name}: " + curves[section.series])
    return named.groupby(["series", "epoch"], sort=False)["test_accuracy"].mean().reset_index()


def _headline(section: Section) -> str:
    tables = [table.markdown() for table in (*section.data, *section.printed)]
    return "\n".join([*tables, _bullets(section), _decision(section)])


def build(outline: Outline, store: Store, folder: Path) -> Results:
    """Writes the results of the finished runs, with "not run" for a cell that has none."""
    finished = store.finished()
    runs = {name: finished_runs(study, store) for name, study in outline.studies.items()}
    sections = {n: _section(n, study, runs[n], store) for n, study in outline.studies.items()}
    for name, section in sections.items() if len(sections) > 1 else ():
        _name_the_study(name, section)
    parts, files = _papers(outline, runs, sections)
    for name, section in sections.items():
        files |= {f"{name}/{f}" if outline.suite else f: c for f, c in _files(section).items()}
    if outline.suite:
        metrics = {name: section.metrics for name, section in sections.items()}
        files["metrics.json"] = json.dumps(metrics, indent=2).encode()
        steady = {name: steady_metrics(own, runs[name]) for name, own in outline.studies.items()}
        files["scores.json"] = json.dumps(steady, indent=2).encode()
        files["curves.csv"] = csv_bytes(pd.concat([_overview(*item) for item in sections.items()]))
    files[PAGE] = page.render(outline.suite, parts, sections).encode()
    complete = outline.needed() <= finished
    manifest.replace_files(folder, files, manifest.version(outline) if complete else "")
    shown = [table.markdown() for part in parts for table in part.claims if len(sections) > 1]
    return Results(sections, "\n".join(shown or map(_headline, sections.values())))
