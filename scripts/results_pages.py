"""Writes the tables of the results pages in docs/, with the code that makes a report's.

    python scripts/results_pages.py                    # from docs/data/
    python scripts/results_pages.py --keep NAME RESULTS  # first copy a suite's runs there

A table or a rule stands between the comments `<!-- KIND NAME -->` and `<!-- end -->`.
"""

import argparse
import re
import textwrap
from collections import defaultdict
from functools import cache
from pathlib import Path

import pandas as pd

from fedsiege.analysis import reproduction as matching
from fedsiege.analysis import verdicts
from fedsiege.analysis.evidence import PersonalizedEvidence, VerticalEvidence
from fedsiege.analysis.statistics import CellScores, Estimate, points
from fedsiege.papers import cc_vfed, pfeddef
from fedsiege.papers.departures import poster_role
from fedsiege.report import cc_vfed as numbered
from fedsiege.report import claims, reproduction
from fedsiege.report.formats import TextTable, csv_bytes
from fedsiege.settings.files import load
from fedsiege.settings.vertical.grid import entries

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "docs/cc-vfed-results.md", ROOT / "docs/pfeddef-results.md"]
BLOCK = re.compile(r"(<!-- (\w+) (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
SUITES = {
    "bcw": "bcw",
    "bcw_readings": "readings",
    "cifar10_short": "cifar_short",
    "cifar10_reduced": "cifar_cpu",
    "pfeddef_pretrained": "pfeddef_pretrained",
    "pfeddef_reduced": "pfeddef_cpu",
}
"""The suite behind each file of docs/data/."""
CELL = ["parties", "activation", "attack", "attacker", "defense"]
PROVENANCE = ["code", "commit", "python", "torch", "device", "data_origin"]


@cache
def studies(name):
    return load(ROOT / "params.yaml", {"suite": SUITES[name]}).studies


def _study_runs(folder):
    runs = pd.read_csv(folder / "results.csv")
    if "method" in runs:
        runs = pd.read_csv(folder / "evaluations.csv")
    facts = pd.read_csv(folder / "provenance.csv").drop_duplicates("key")
    kept = facts.filter(["key", *PROVENANCE, "weights_origin"])
    return runs.merge(kept.assign(commit=kept.commit.str[:12]), on="key")


def _one_row_per_cell(runs):
    """For thousands of small runs. The columns from `seed_0` on hold each seed's accuracy."""
    cells = runs.fillna({"attacker": ""}).groupby(CELL, sort=False)
    facts = cells[["collapsed", "diverged"]].sum().join(cells[PROVENANCE[1:-1]].first())
    seeds = cells.apply(lambda own: own.set_index("seed").accuracy).add_prefix("seed_")
    return facts.join(seeds).reset_index()


def keep(name, results):
    """Long runs add up over time: those that the file has, and these results lack, stay."""
    file = ROOT / f"docs/data/{name}.csv"
    begun = [study for study in studies(name) if (results / study / "provenance.csv").exists()]
    runs = pd.concat({study: _study_runs(results / study) for study in begun}, names=["study"])
    runs = runs.reset_index("study")
    if name.startswith("bcw"):
        runs = _one_row_per_cell(runs)
    elif file.exists():
        both = pd.concat([pd.read_csv(file), runs])
        run = both.filter(["study", *CELL, "method", "seed", "evaluation"]).columns
        runs = both.drop_duplicates(list(run), keep="last")
    file.write_bytes(csv_bytes(runs.round(5)))


@cache
def data(name):
    return pd.read_csv(ROOT / f"docs/data/{name}.csv", keep_default_na=False)


def _cell_scores(rows):
    scores = rows.filter(regex=r"^seed_").rename(columns=lambda name: int(name[5:]))
    by_seed = rows.set_index("seed").accuracy if scores.empty else scores.iloc[0]
    return CellScores(by_seed.to_dict(), rows.collapsed.sum(), rows.diverged.sum())


def _vertical(name):
    runs, cells = dict(list(data(name).groupby(CELL))), {}
    for study in studies(name).values():
        for entry in entries(study):
            rows = runs.get(tuple(entry.columns[column] for column in CELL))
            if rows is not None and (cell := cc_vfed.cell_of(entry, study)):
                cells[cell] = _cell_scores(rows)
    return VerticalEvidence(study.dataset.name, "", cells)


def _main_runs(name):
    """Those of the suite's first study. Any others are controls."""
    runs = data(name)
    return runs[runs.study == runs.study[0]] if "study" in runs else runs


def _personalized(name):
    study, samples = next(iter(studies(name).values())), defaultdict(dict)
    roles = {method.title: poster_role(study, method) for method in study.methods}
    for run in _main_runs(name).itertuples():
        for score in pfeddef.SCORES:
            cell = pfeddef.Cell(roles[run.method], score, run.evaluation)
            samples[cell][run.seed] = getattr(run, score)
    return PersonalizedEvidence(study.dataset.name, "", samples)


@cache
def evidence(name):
    return _personalized(name) if name.startswith("pfeddef") else _vertical(name)


def methods_table(name):
    columns = {
        "Accuracy": ("internal", "accuracy"),
        "Clean, across clients": ("internal", "cross_accuracy"),
        "Adv. accuracy": ("internal", "adv_accuracy"),
        "Target hit": ("internal", "target_hit"),
        "Adv. accuracy, insider": ("insider", "adv_accuracy"),
        "Adv. accuracy, external": ("external", "adv_accuracy"),
    }
    rows = []
    for method, own in _main_runs(name).groupby("method", sort=False):
        samples = (own[score][own.evaluation == threat] for threat, score in columns.values())
        rows.append([method, *(Estimate.of(sample).percent() for sample in samples)])
    return TextTable("", ["Method (reduced, JPEG)", *columns], [rows])


def controls_table(name):
    """The external attack on FedAvg, with each side's starting weights."""
    runs, rows = data(name).query("method == 'fedavg' and evaluation == 'external'"), []
    for title, study in studies(name).items():
        own, networks = runs[runs.study == title], (study.network, study.surrogate_cell().network)
        scores = (own.cross_accuracy, own.adv_accuracy, own.cross_accuracy - own.adv_accuracy)
        row = ["ImageNet" if network.pretrained else "random" for network in networks]
        for sample in (*scores, own.success_rate):
            row.append(Estimate.of(sample).percent() if len(own) else "not run")
        rows.append(row)
    header = ["Victims start from (reduced, JPEG)", "Outsiders start from", "Clean"]
    return TextTable("", [*header, "Attacked", "Points lost", "Right answers turned"], [rows])


def runs_table(name):
    """Each cell of a suite with one seed, beside the paper's value for the whole schedule."""
    runs, rows = dict(list(data(name).groupby(CELL))), []
    for study in studies(name).values():
        published = cc_vfed.published(study.dataset.name)
        for entry in entries(study):
            own = runs.get(tuple(entry.columns[column] for column in CELL))
            theirs = published.get(cc_vfed.cell_of(entry, study))
            row = [entry.columns["attack"], entry.cell.defense.name]
            row += ["not run" if own is None else points(own.accuracy.item())]
            row += ["" if theirs is None else points(theirs)]
            flags = own is not None and entry.cell.defense.name != "none"
            row += [f"{own[f'flagged_{party}'].item():.0%}" if flags else "" for party in "AB"]
            rows.append(row)
    header = ["Attack by B", "Defense", "Ours (shortened, JPEG)", "Published"]
    return TextTable("", [*header, "Batches that flagged A", "… B"], [rows])


TABLES = {
    "claims": lambda name: claims.table(evidence(name)),
    "reproduction": lambda name: reproduction.table(evidence(name))[0],
    "readings": lambda name: reproduction.readings_table(evidence(name))[0],
    "table_3": lambda name: numbered.tables(evidence(name))[3],
    "methods": methods_table,
    "controls": controls_table,
    "runs": runs_table,
}
RULES = {"claims": verdicts.RULE, "reproduction": matching.RULE}


def filled(text):
    def block(found):
        opening, kind, name, closing = found.groups()
        if kind == "rule":
            return f"{opening}{textwrap.fill(RULES[name], 120)}\n{closing}"
        return f"{opening}{TABLES[kind](name).markdown_rows()}\n{closing}"

    return BLOCK.sub(block, text)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--keep", nargs=2, metavar=("NAME", "RESULTS"))
    options = parser.parse_args()
    if options.keep:
        keep(options.keep[0], Path(options.keep[1]))
    for page in PAGES:
        page.write_text(filled(page.read_text()))
