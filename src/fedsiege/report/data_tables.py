"""What a vertical study says of its data: the rows of each file, and how each column was read."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import pandas as pd

from fedsiege.data.tables.encoding import Column
from fedsiege.report.formats import TextTable
from fedsiege.report.section import Section
from fedsiege.store.records import Record

SHOWN_COLUMNS, SHOWN_READINGS = 12, 40
_SUMMARY = {
    "party": "Party",
    "file": "File",
    "rows": "Rows",
    "rows_kept": "Kept",
    "rows_lost": "Lost",
    "numeric_columns": "Columns of numbers",
    "category_columns": "Columns of categories",
}


def _columns(facts: Mapping[str, Any]) -> list[dict[str, str]]:
    """A partition with only the settings of format 1 knows just the columns that it uses."""
    return facts.get("columns") or [
        {"party": party, "column": column["name"], "read_as": Column(**column).in_words()}
        for party, columns in facts["encodings"].items()
        for column in columns
    ]


def _readings(columns: list[dict[str, str]]) -> TextTable:
    alike = defaultdict(list)
    for line in columns:
        alike[line["party"], line["read_as"]].append(line["column"])
    rows = []
    for (party, reading), names in list(alike.items())[:SHOWN_READINGS]:
        more = f", and {len(names) - SHOWN_COLUMNS:,} more" * (len(names) > SHOWN_COLUMNS)
        rows.append([party, ", ".join(names[:SHOWN_COLUMNS]) + more, reading])
    note = "columns.csv has every column. To change a reading, use --type or --missing."
    return TextTable("How the columns were read", ["Party", "Columns", "Read as"], [rows], note)


def add_data(section: Section, partition: Record) -> None:
    facts, dataset = partition.result, partition.settings["dataset"]
    note = f"{facts['rows']['train']:,} training rows and {facts['rows']['test']:,} test rows"
    note += " in the first fold." if dataset.get("folds") else "."
    if facts["classes"]:
        note += (
            f" Classes: {', '.join(facts['classes'])}. The commonest has {facts['majority']:.1%} "
            "of the test rows."
        )
    if not (summary := facts.get("summary")):
        section.notices.append(note)
        return
    if dataset.get("unmatched") == "keep":
        note += " A row is lost only if it has no label."
    else:
        note += " A row is lost if another file lacks its ID, also for a party alone."
    rows, columns = [[str(line[c]) for c in _SUMMARY] for line in summary], _columns(facts)
    section.frames["data.csv"] = pd.DataFrame(summary)[list(_SUMMARY)]
    section.frames["columns.csv"] = pd.DataFrame(columns)
    section.data += [TextTable("Data", list(_SUMMARY.values()), [rows], note), _readings(columns)]
    section.notices += facts["notices"]
