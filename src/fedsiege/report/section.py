"""What a study or a paper contributes to a results folder and to the HTML report."""

from dataclasses import dataclass, field

import pandas as pd

from fedsiege.report.charts import Chart
from fedsiege.report.formats import TextTable

Term = tuple[str, str]
"""A kind and a name in the settings' glossary, such as an attack."""


@dataclass
class Section:
    frames: dict[str, pd.DataFrame]
    """By file name."""
    metrics: dict[str, dict[str, float]]
    series: str
    """The column whose values are compared, in metrics and plots."""
    caveat: str = ""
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
