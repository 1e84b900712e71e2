"""Where result files can go. This is known before training, so that no input is in the way."""

from fedsiege.plan.graph import Outline
from fedsiege.settings.suite import PAPER_TABLES

PAGE = "report.html"
_OF_EVERY_STUDY = ("results", "evaluations", "summary", "curves", "provenance")
_TABLES = {
    "vertical": ("parties", "leaderboard", "threats", "data"),
    "personalized": ("transfer",),
}
_OF_USERS_TABLES = ("columns.csv", "models.csv", "models.json", "verdict.json")
_FIGURES = {
    "vertical": ("seeds", "leaderboard*", "curves*", "flags*", "leaks*", "certified*"),
    "personalized": ("figure_3", "transfer"),
}
_OF_THE_PAPERS = ("table_[0-9][0-9].*", "bcw.[mp]*", "cifar10.[mp]*")


def patterns(outline: Outline) -> list[str]:
    """Patterns for `glob` that match every file that this plan can write, and few others."""
    found = [PAGE, "claims.csv", "claims.md", *(f"{PAPER_TABLES}/{n}" for n in _OF_THE_PAPERS)]
    if outline.suite:
        found += ["metrics.json", "scores.json", "curves.csv"]
    for name, study in outline.studies.items():
        own = ["summary.md", "summary.tex", "leaderboard*.tex"]
        own += [f"{table}.csv" for table in (*_OF_EVERY_STUDY, *_TABLES[study.kind])]
        own += [f"{figure}.{kind}" for figure in _FIGURES[study.kind] for kind in ("png", "pdf")]
        own += _OF_USERS_TABLES if study.kind == "vertical" else ()
        found += [f"{name}/{file}" if outline.suite else file for file in own]
    return found
