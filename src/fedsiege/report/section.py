"""What a study or a paper contributes to a results folder and to the HTML report."""

from dataclasses import dataclass, field

import pandas as pd

from fedsiege.report.charts import Chart
from fedsiege.report.formats import TextTable, markdown_text

Term = tuple[str, str]
"""A kind and a name in the settings' glossary, such as an attack."""

UNFINISHED = "This study is unfinished. The same command finishes it."
SIMULATED = (
    "Every attack here was simulated. The scores show what a hostile participant could do, and are "
    "no evidence that anyone did. Other attacks may do more harm."
)
SEEDS_ONLY = (
    "Intervals cover the chance in training, and not that in the choice of test rows. Rankings "
    "use those same rows, so a narrow lead may not carry over to new ones."
)
FOLDS = (
    "In a cross-validated study each seed is tested on another fold. Its intervals are corrected "
    "for the rows that folds share, and cover the choice of rows and the chance in training."
)


@dataclass(frozen=True)
class Card:
    """The decision on one partner."""

    partner: str
    advice: str
    reason: str
    facts: dict[str, str]
    """By their headings."""


@dataclass(frozen=True)
class DecisionPart:
    opening: list[str]
    cards: list[Card]
    remarks: list[str]
    method: str

    def markdown(self) -> str:
        parts = [markdown_text(" ".join(self.opening))]
        for card in self.cards:
            facts = (f"- {name}: {markdown_text(text)}" for name, text in card.facts.items())
            heading = markdown_text(f"{card.partner}: {card.advice}.")
            parts += [f"**{heading}** {markdown_text(card.reason)}", "\n".join(facts)]
        return "\n\n".join([*parts, *map(markdown_text, [*self.remarks, self.method])]) + "\n"


@dataclass
class Section:
    frames: dict[str, pd.DataFrame]
    """By file name."""
    metrics: dict[str, dict[str, float]]
    series: str
    """The column whose values are compared, in metrics and plots."""
    caveat: str = ""
    decision: DecisionPart | None = None
    intervals: str = SEEDS_ONLY
    """What the intervals of its findings and tables cover."""
    findings: list[str] = field(default_factory=list)
    terms: dict[Term, str] = field(default_factory=dict)
    """What a reader must know, each with the label that the study gives it."""
    poster_tables: list[TextTable] = field(default_factory=list)
    """In the layout of pFedDef's poster."""
    tables: list[TextTable] = field(default_factory=list)
    details: list[TextTable] = field(default_factory=list)
    printed: list[TextTable] = field(default_factory=list)
    """Those of the tables and details that are shown after a run."""
    charts: dict[str, Chart] = field(default_factory=dict)
    """By the stem of their files' names."""
    detail_charts: dict[str, Chart] = field(default_factory=dict)
    texts: dict[str, str] = field(default_factory=dict)
    """Further files, by name."""
    data: list[TextTable] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)


@dataclass
class PaperPart:
    name: str
    summary: str
    in_short: list[str] = field(default_factory=list)
    claims: list[TextTable] = field(default_factory=list)
    terms: dict[Term, str] = field(default_factory=dict)
    reproduction: list[TextTable] = field(default_factory=list)
    tables: dict[str, TextTable] = field(default_factory=dict)
    """By their short names, such as "Table 3"."""
    charts: dict[str, Chart] = field(default_factory=dict)
