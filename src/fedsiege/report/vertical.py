"""The result files of one vertical study."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from fedsiege.analysis import findings, parties
from fedsiege.analysis.board import Board, boards
from fedsiege.analysis.evidence import scores_of
from fedsiege.analysis.runs import StoredRun, cells_of
from fedsiege.analysis.standings import standings
from fedsiege.analysis.statistics import SCORE_NAMES, CellScores, collapsed
from fedsiege.papers.cc_vfed import Condition
from fedsiege.plan.graph import StudyOutline
from fedsiege.report import board_figures, board_latex, leaderboard
from fedsiege.report.cc_vfed import published_value
from fedsiege.report.cells import layout
from fedsiege.report.formats import TextTable
from fedsiege.report.section import Section, Term
from fedsiege.report.seed_figure import seed_chart
from fedsiege.store.records import Record
from fedsiege.store.store import Store

MAX_PANELS = 60
MAX_BOARDS = 6
"""Only this many of a study's leaderboards get figures."""
_SUMMARY = {
    "party": "Party",
    "file": "File",
    "rows": "Rows",
    "rows_kept": "Kept",
    "rows_lost": "Lost",
    "numeric_columns": "Columns of numbers",
    "category_columns": "Columns of categories",
}


def _scores(runs: list[StoredRun], score: str = "accuracy") -> CellScores:
    if not runs:
        return CellScores({})
    # When nobody attacks, the oracle shares the undefended runs. The paper has no oracle.
    in_paper = score == "accuracy" and runs[0].row.role != "oracle"
    published = published_value(runs[0].training) if in_paper else None
    return scores_of((run.training for run in runs), published, score)


def _flag_shares(run: StoredRun, names: Sequence[str]) -> dict[str, float]:
    """The share of batches after pretraining in which each party was flagged."""
    clean = run.training.settings["training"]["clean_epochs"]
    curves = zip(names, parties.flag_curves(run), strict=False)
    return {f"flagged_{name}": float(np.mean(curve[clean:])) for name, curve in curves}


def _headline(runs: Sequence[StoredRun]) -> dict[str, dict[str, float]]:
    """For each defense, the mean and the lowest of its cells' accuracies."""
    means = defaultdict(list)
    for columns, members in cells_of(runs):
        means[columns["defense"]].append(_scores(members).estimate.mean)
    return {
        defense: {"mean_accuracy": float(np.mean(values)), "worst_accuracy": min(values)}
        for defense, values in means.items()
    }


def run_columns(run: StoredRun, study: StudyOutline) -> dict[str, Any]:
    """Its row of results.csv."""
    result = run.training.result
    named = zip(study.party_names, parties.distrusted(run), strict=False)
    outcome = {score: result[score] for score in SCORE_NAMES} | {
        "collapsed": collapsed(result, study.score),
        "diverged": result["diverged"],
        "distrusted": "+".join(name for name, distrusted in named if distrusted),
    }
    return run.columns | outcome | _flag_shares(run, study.party_names) | {"key": run.row.key}


def _frames(runs: Sequence[StoredRun], study: StudyOutline) -> dict[str, pd.DataFrame]:
    results, evaluations, by_defense = [], [], defaultdict(list)
    for run in runs:
        result, key = run.training.result, {"key": run.row.key}
        results.append(run_columns(run, study))
        for evaluation, prefix in parties.EVALUATIONS.items():
            scores = {score: result[prefix + score] for score in SCORE_NAMES}
            evaluations.append(run.columns | {"evaluation": evaluation} | scores | key)
        by_defense[run.columns["defense"]].append(run)
    judged = [run for own in by_defense.values() if parties.judges(own) for run in own]
    summary = [
        columns | {"score": study.score} | _scores(own, study.score).numbers()
        for columns, own in cells_of(runs, study.rows)
    ]
    return {
        "results.csv": pd.DataFrame(results),
        "evaluations.csv": pd.DataFrame(evaluations),
        "summary.csv": pd.DataFrame(summary),
        "parties.csv": pd.DataFrame(parties.rows(judged, study.party_names)),
    }


def _add_cells(section: Section, each: Sequence[Board], caveat: str) -> None:
    """Every cell in the paper's layout, and every seed in one figure."""
    panels: dict[str, dict[Condition, CellScores]] = {}
    score = SCORE_NAMES[each[0].score]
    for board in each:
        defenses = {
            defense: {c: _scores(runs, board.score) for c, runs in board.cells[defense].items()}
            for defense in board.defenses
        }
        plain = board.with_role("none")
        for defense, cells in defenses.items():
            panels[f"{board.title.partition(', ')[2]}, defense {defense}"] = cells
            if defense != plain or len(defenses) == 1:
                sides = [defenses[plain], cells] if plain and plain != defense else [cells]
                title = f"{board.title}, defense {defense}"
                section.details.append(layout(title, sides, caveat, score))
    if panels:
        shown = dict(list(panels.items())[:MAX_PANELS])
        first = f", in the first {MAX_PANELS} panels" if len(panels) > MAX_PANELS else ""
        columns = min(5, len(panels) // len(each))
        chart = seed_chart(shown, columns, f"Every seed of every cell{first}", caveat, score)
        section.detail_charts["seeds"] = chart


def _add_figures(
    section: Section, board: Board, suffix: str, names: Sequence[str], caveat: str
) -> None:
    if board.core_conditions():
        section.charts[f"leaderboard{suffix}"] = board_figures.heat_map(board, caveat)
    if board.defenses:
        section.detail_charts[f"curves{suffix}"] = board_figures.learning_curves(board, caveat)
    if timeline := board_figures.flag_timeline(board, names, caveat):
        section.detail_charts[f"flags{suffix}"] = timeline


def _terms(study: StudyOutline) -> dict[Term, str]:
    """Each under its name, unless the study gives it a label of its own."""
    terms = {("score", study.score): SCORE_NAMES[study.score]}
    for row in study.rows:
        for kind, name in (("attack", row.attack), ("defense", row.role)):
            if name and (kind, name) not in terms:
                terms[kind, name] = name if name in row.columns[kind] else row.columns[kind]
    return dict(sorted(terms.items(), key=lambda term: term[0][0]))


def _add_data(section: Section, partition: Record) -> None:
    facts = partition.result
    note = (
        f"{facts['rows']['train']:,} training rows and {facts['rows']['test']:,} test rows. "
        f"Classes: {', '.join(facts['classes'])}. The commonest has {facts['majority']:.1%} of "
        "the test rows."
    )
    if summary := facts.get("summary"):
        section.frames["data.csv"] = pd.DataFrame(summary)[list(_SUMMARY)]
        rows = [[str(line[column]) for column in _SUMMARY] for line in summary]
        note += " A row is lost if another file lacks its ID."
        section.data.append(TextTable("Data", list(_SUMMARY.values()), [rows], note))
        section.notices += facts["notices"]
    else:
        section.notices.append(note)


def section(
    name: str, study: StudyOutline, runs: Sequence[StoredRun], store: Store, caveat: str
) -> Section:
    found = Section(_frames(runs, study), _headline(runs), series="defense", terms=_terms(study))
    each, names, lines = boards(runs, study.score), study.party_names, []
    for index, board in enumerate(each):
        ranked, sentences = standings(board), findings.sentences(board, names)
        lines += [leaderboard.row(board, standing) for standing in ranked]
        found.findings += [f"{board.title}. {' '.join(sentences)}"] if each[1:] else sentences
        found.tables += leaderboard.tables(board, ranked, caveat)
        found.tables += leaderboard.party_table(board, names, caveat)
        suffix = "_{parties}_{activation}".format_map(board.first.columns) if each[1:] else ""
        if ranked:
            found.texts[f"leaderboard{suffix}.tex"] = board_latex.table(board, name, caveat)
        if index < MAX_BOARDS:
            _add_figures(found, board, suffix, names, caveat)
    found.frames["leaderboard.csv"] = pd.DataFrame(lines)
    _add_cells(found, each, caveat)
    ranks = found.tables and len(each[0].defenses) > 1
    found.printed = (found.tables if ranks else found.details or found.tables)[:1]
    _add_data(found, store.record(runs[0].training.parents["data"]))
    return found


def unfinished_section(
    study: StudyOutline, runs: Sequence[StoredRun], store: Store, caveat: str
) -> Section:
    """Each cell on its own. A ranking would compare defenses on different attacks and seeds."""
    found = Section(_frames(runs, study), {}, series="defense", terms=_terms(study))
    found.findings.append(
        "The leaderboard and the figures are left out until every run is finished."
    )
    alone = {row.columns["defense"] for row in study.rows if row.role == "alone"}
    tables: dict[str, dict[Condition, CellScores]] = defaultdict(dict)
    for columns, members in cells_of(runs, study.rows):
        if columns["defense"] not in alone:
            title = "{dataset}, {parties} parties, {activation}, defense {defense}"
            scores = scores_of((run.training for run in members), score=study.score)
            tables[title.format_map(columns)][columns["attack"], columns["attacker"]] = scores
    score = SCORE_NAMES[study.score]
    found.details = [layout(title, [cells], caveat, score) for title, cells in tables.items()]
    found.printed = found.details[:MAX_BOARDS]
    if runs:
        _add_data(found, store.record(runs[0].training.parents["data"]))
    return found
