"""The result files of one vertical study."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from fedsiege.analysis import findings, parties, threats
from fedsiege.analysis.board import Board, boards
from fedsiege.analysis.evidence import scores_of
from fedsiege.analysis.runs import StoredRun, cells_of
from fedsiege.analysis.standings import standings
from fedsiege.analysis.statistics import SCORE_NAMES, CellScores, collapsed, fold_overlap
from fedsiege.assessment.decision import assess
from fedsiege.papers.cc_vfed import Condition
from fedsiege.plan.graph import StudyOutline
from fedsiege.report import board_figures, board_latex, decision, leaderboard, verdict_file
from fedsiege.report import threats as threat_report
from fedsiege.report.cc_vfed import published_value
from fedsiege.report.cells import layout
from fedsiege.report.data_tables import add_data
from fedsiege.report.evidence import in_words
from fedsiege.report.metrics import own_figures
from fedsiege.report.section import FOLDS, Section, Term
from fedsiege.report.seed_figure import seed_chart
from fedsiege.store import model_index
from fedsiege.store.store import Store

MAX_PANELS = 60
MAX_BOARDS = 6
"""Only this many of a study's leaderboards get figures."""


def _scores(runs: list[StoredRun], score: str = "accuracy") -> CellScores:
    if not runs:
        return CellScores({})
    # When nobody attacks, the oracle shares the undefended runs. The paper has no oracle.
    in_paper = score == "accuracy" and runs[0].row.role != "oracle"
    published = published_value(runs[0].training) if in_paper else None
    return scores_of((run.training for run in runs), published, score)


def _flag_shares(run: StoredRun, names: Sequence[str]) -> dict[str, float]:
    """The share of batches after pretraining in which each party was flagged."""
    clean = run.training.cell.training.clean_epochs
    curves = zip(names, parties.flag_curves(run), strict=False)
    return {f"flagged_{name}": float(np.mean(curve[clean:])) for name, curve in curves}


def _headline(runs: Sequence[StoredRun], judged_by: str) -> dict[str, dict[str, float]]:
    """For each defense, the mean and the lowest of its cells' accuracies, or in regression R²."""
    means, score = defaultdict(list), "r2" if judged_by == "r2" else "accuracy"
    for columns, members in cells_of(runs):
        means[columns["defense"]].append(_scores(members, score).estimate.mean)
    return {
        defense: {f"mean_{score}": float(np.mean(values)), f"worst_{score}": min(values)}
        | own_figures([run for run in runs if run.columns["defense"] == defense], judged_by)
        for defense, values in means.items()
    }


def run_columns(run: StoredRun, study: StudyOutline) -> dict[str, Any]:
    """Its row of results.csv."""
    stored = run.training.outcome
    named = zip(study.party_names, parties.distrusted(run), strict=False)
    outcome = stored.scores | {
        "collapsed": collapsed(stored, study.score),
        "diverged": stored.diverged,
        "distrusted": "+".join(name for name, distrusted in named if distrusted),
    }
    outcome |= _flag_shares(run, study.party_names) | run.own_scores(study.score)
    return run.columns | outcome | {"key": run.row.key}


def _party_lines(run: StoredRun, study: StudyOutline) -> list[dict[str, Any]]:
    """Its lines of parties.csv. Flags are the same for both evaluations, and stand once."""
    lines = []
    for evaluation in parties.EVALUATIONS if run.training.outcome.verdicts else ["clean"]:
        verdicts = parties.verdicts(run, evaluation)
        for name, attacks, verdict in zip(
            study.party_names, parties.hostile(run), verdicts, strict=False
        ):
            who = {"evaluation": evaluation, "party": name, "attacks": attacks}
            words = {"evidence": in_words(verdict.evidence), "key": run.row.key}
            lines.append(run.columns | who | dict(verdict) | words)
    return lines


def _frames(runs: Sequence[StoredRun], study: StudyOutline) -> dict[str, pd.DataFrame]:
    results, evaluations, by_defense = [], [], defaultdict(list)
    for run in runs:
        key = {"key": run.row.key}
        results.append(run_columns(run, study))
        for name, evaluation in run.training.outcome.evaluations.items():
            evaluations.append(run.columns | {"evaluation": name} | evaluation.scores | key)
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
        "parties.csv": pd.DataFrame([line for run in judged for line in _party_lines(run, study)]),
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


def _for_the_label_holder(runs: Sequence[StoredRun], study: StudyOutline) -> list[StoredRun]:
    """Without the attacks of its own parties."""
    own = set(study.decision.own if study.decision else ())
    return [run for run in runs if not own & set(run.columns["attacker"].split("+"))]


def _leaderboards(each: Sequence[Board]) -> dict[str, pd.DataFrame]:
    defenses, by_threat = [], []
    for board in each:
        lines = threats.lines(board)
        by_threat += threat_report.rows(board, lines)
        for own in standings(board):
            defenses.append(leaderboard.row(board, own) | threat_report.columns(lines, own.defense))
    return {"leaderboard.csv": pd.DataFrame(defenses), "threats.csv": pd.DataFrame(by_threat)}


def _new_section(
    study: StudyOutline, runs: Sequence[StoredRun], store: Store, board: Board | None
) -> Section:
    found = Section(_frames(runs, study), {}, series="defense", terms=_terms(study))
    finished = store.finished()
    others = [row.columns | {"key": row.key} for row in study.models if row.key in finished]
    found.frames["models.csv"] = pd.DataFrame(others)
    if assessed := assess(study, store, board):
        found.decision = decision.part(assessed)
        found.texts[verdict_file.NAME] = verdict_file.text(assessed)
    if study.rows[0].columns["dataset"] == "tables":
        grid = [row.columns | {"key": row.key} for row in study.rows]
        index = model_index.ModelIndex(
            models=model_index.listed_models(grid, others, store),
            is_assessment=bool(study.decision),
            recommended=assessed.defense.defense if assessed and assessed.defense else None,
            finished=study.needed() <= finished,
        )
        found.texts[model_index.NAME] = index.model_dump_json(indent=1)
    if runs:
        first = runs[0].training
        add_data(found, first, store.record(first.parents["data"]))
        found.intervals = FOLDS if fold_overlap(first.cell) else found.intervals
    return found


def section(
    name: str, study: StudyOutline, runs: Sequence[StoredRun], store: Store, caveat: str
) -> Section:
    every, names = boards(runs, study.score), study.party_names
    each = boards(_for_the_label_holder(runs, study), study.score) if study.decision else every
    found = _new_section(study, runs, store, each[0] if each else None)
    found.metrics, each = _headline(runs, study.score), each or every
    # A decision on value alone has nothing to draw, and drawing would be a sixth of its time.
    drawing = not study.decision or any(row.scope for row in study.rows)
    for index, board in enumerate(each):
        ranked, by_threat = standings(board), threats.lines(board)
        sentences = findings.sentences(board, names, with_gains=not study.decision)
        sentences += threat_report.sentences(board, by_threat)
        found.findings += [f"{board.title}. {' '.join(sentences)}"] if each[1:] else sentences
        tables = leaderboard.tables(board, ranked, caveat)
        found.tables += [*tables[:1], *threat_report.table(board, by_threat, caveat), *tables[1:]]
        found.tables += leaderboard.party_table(board, names, caveat, not study.decision)
        suffix = "_{parties}_{activation}".format_map(board.first.columns) if each[1:] else ""
        if ranked:
            found.texts[f"leaderboard{suffix}.tex"] = board_latex.table(board, name, caveat)
        if drawing and index < MAX_BOARDS:
            _add_figures(found, board, suffix, names, caveat)
            drawn = threat_report.charts(board, by_threat, caveat)
            found.charts |= {stem + suffix: chart for stem, chart in drawn.items()}
    found.frames |= _leaderboards(every)
    _add_cells(found, every, caveat)
    if not drawing:
        found.detail_charts.clear()
    ranks = found.tables and len(each[0].defenses) > 1
    found.printed = (found.tables if ranks else found.details or found.tables)[:1]
    return found


def unfinished_section(
    study: StudyOutline, runs: Sequence[StoredRun], store: Store, caveat: str
) -> Section:
    """Each cell on its own. A ranking would compare defenses on different attacks and seeds."""
    found = _new_section(study, runs, store, None)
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
    return found
