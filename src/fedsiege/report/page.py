"""The HTML report: one file, with no script and nothing to fetch."""

import base64
import re
from collections.abc import Mapping, Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined

from fedsiege.analysis import verdicts
from fedsiege.report import charts
from fedsiege.report.charts import Chart
from fedsiege.report.section import SIMULATED, PaperPart, Section, Term
from fedsiege.settings.glossary import GLOSSARY

FIGURE_BYTES = 2_000_000
"""Figures past this are named and not shown, so that the page stays small enough to mail."""
MAX_VALUES = 6


def _provenance(section: Section) -> dict[str, str]:
    """Each fact's distinct values over the runs."""
    if (frame := section.frames.get("provenance.csv")) is None:
        return {"runs": "0"}
    facts = frame.columns[list(frame.columns).index("code") :].drop(["key", "caveat"])
    values = {fact: [str(value) for value in frame[fact].dropna().unique()] for fact in facts}
    return {"runs": f"{len(frame):,}"} | {
        fact.replace("_", " "): ", ".join(own[:MAX_VALUES]) + ", ..." * (len(own) > MAX_VALUES)
        for fact, own in values.items()
    }


class _Reader:
    """What the page has shown so far."""

    def __init__(self) -> None:
        self._known: set[tuple[Term, str]] = set()
        self._figure_bytes = 0

    def new_terms(self, terms: Mapping[Term, str]) -> list[tuple[str, str, str]]:
        """The label, kind and meaning of each that has not been explained yet."""
        found = []
        for (kind, name), label in terms.items():
            known = ((kind, name), re.sub(r"[\W_]", "", label.lower()))
            if known not in self._known:
                self._known.add(known)
                found.append((label, kind, GLOSSARY[kind][name]))
        return found

    def images(self, chart: Chart) -> list[tuple[str, str]]:
        """The title and address of each panel that there is room for."""
        drawn = []
        for panel in chart.panels:
            if self._figure_bytes < FIGURE_BYTES:
                drawn.append((panel.title, self._address(charts.panel_svg(panel))))
        return drawn

    def legend(self, chart: Chart) -> str:
        return self._address(charts.legend_svg(chart))

    def _address(self, svg: bytes) -> str:
        address = f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"
        self._figure_bytes += len(address)
        return address


def _title(papers: Sequence[PaperPart], sections: Mapping[str, Section]) -> str:
    if tested := [paper.name for paper in papers if paper.claims]:
        return f"Which claims of {' and '.join(tested)} hold?"
    if all(section.decision for section in sections.values()):
        return "Is each partner worth taking?"
    compared = {section.series for section in sections.values()}
    return "Which defense holds?" if "defense" in compared else "Which method holds?"


def render(suite: str | None, papers: Sequence[PaperPart], sections: Mapping[str, Section]) -> str:
    environment = Environment(
        loader=PackageLoader("fedsiege.report", ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["provenance"] = _provenance
    environment.filters["unbroken"] = lambda text: text.replace(" ± ", "\xa0±\xa0")
    return environment.get_template("page.html.jinja").render(
        simulated=SIMULATED,
        title=_title(papers, sections),
        suite=suite,
        papers=papers,
        sections=sections,
        reader=_Reader(),
        rule=verdicts.RULE,
    )
