"""What a study contributes to a results folder and to the HTML report."""

from dataclasses import dataclass, field

import pandas as pd

from fedsiege.report.formats import TextTable


@dataclass(frozen=True)
class Picture:
    description: str
    png: bytes


@dataclass
class Section:
    frames: dict[str, pd.DataFrame]
    """By file name, as are the pictures."""
    metrics: dict[str, dict[str, float]]
    series: str
    """The column whose values are compared, in metrics and plots."""
    caveat: str = ""
    findings: list[str] = field(default_factory=list)
    tables: list[TextTable] = field(default_factory=list)
    details: list[TextTable] = field(default_factory=list)
    printed: list[TextTable] = field(default_factory=list)
    """Those of the tables and details that are shown after a run."""
    pictures: dict[str, Picture] = field(default_factory=dict)
    data: list[TextTable] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
