"""The HTML report: one file, with no script and nothing to fetch."""

import base64
from collections.abc import Mapping

from jinja2 import Environment, PackageLoader, StrictUndefined

from fedsiege.report.section import Section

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


def render(title: str, sections: Mapping[str, Section]) -> str:
    environment = Environment(
        loader=PackageLoader("fedsiege.report", ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    environment.filters["provenance"] = _provenance
    return environment.get_template("page.html.jinja").render(title=title, sections=sections)
