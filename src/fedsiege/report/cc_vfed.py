"""CC-VFed's tables by number, from the runs that have the paper's settings and data."""

import pandas as pd

from fedsiege.analysis.evidence import VerticalEvidence
from fedsiege.identity.digests import digest
from fedsiege.papers import cc_vfed
from fedsiege.report import charts, claims, reproduction
from fedsiege.report.cells import Scores, layout
from fedsiege.report.charts import Chart
from fedsiege.report.formats import TextTable, csv_bytes
from fedsiege.report.seed_figure import seed_chart
from fedsiege.store.records import Record


def _sides(evidence: VerticalEvidence, number: int) -> list[Scores]:
    return [evidence.side(side) for side in cc_vfed.TABLES[number].sides]


def tables(evidence: VerticalEvidence) -> dict[int, TextTable]:
    """Those that the runs fill, in whole or in part."""
    name = cc_vfed.DATASETS[evidence.dataset]
    return {
        number: layout(f"Table {number}: {name}, {own.title}", _sides(evidence, number))
        for number, own in cc_vfed.tables_of(evidence.dataset).items()
        if evidence.fills(own)
    }


def chart(evidence: VerticalEvidence) -> Chart:
    run = filter(evidence.fills, cc_vfed.experiments_on(evidence.dataset))
    title = f"Every seed of CC-VFed's cells on {cc_vfed.DATASETS[evidence.dataset]}"
    return seed_chart({side.title: evidence.side(side) for side in run}, 5, title, "")


def _table_csv(sides: list[Scores]) -> bytes:
    rows = []
    for attack, attacker in sides[0]:
        row: dict[str, object] = {"attack": attack, "attacker": attacker}
        for name, side in zip(("undefended", "defended"), sides, strict=False):
            row |= {f"{name}_{k}": v for k, v in side[attack, attacker].numbers().items()}
        rows.append(row)
    return csv_bytes(pd.DataFrame(rows))


def _overview(evidence: VerticalEvidence, filled: dict[int, TextTable]) -> str:
    dataset = evidence.dataset
    sides = map(evidence.side, cc_vfed.experiments_on(dataset))
    run = [bool(cell.accuracy) for side in sides for cell in side.values()]
    text = f"{sum(run)} of the paper's {len(run)} cells were run."
    if missing := [str(number) for number in cc_vfed.tables_of(dataset) if number not in filled]:
        text += f" Tables not run: {', '.join(missing)}."
    shown = [claims.table(evidence), *reproduction.table(evidence)]
    shown += [*reproduction.readings_table(evidence), *filled.values()]
    head = f"# CC-VFed on {cc_vfed.DATASETS[dataset]}\n\n{text}\n"
    picture = f"![Every seed of every cell]({dataset}.png)\n"
    return "\n".join([head, picture, *(table.markdown() for table in shown)])


def files(evidence: VerticalEvidence) -> dict[str, bytes]:
    if not (filled := tables(evidence)):
        return {}
    written = {f"{evidence.dataset}.md": _overview(evidence, filled).encode()}
    for number, table in filled.items():
        written[f"table_{number:02}.md"] = table.markdown().encode()
        written[f"table_{number:02}.tex"] = table.latex().encode()
        written[f"table_{number:02}.csv"] = _table_csv(_sides(evidence, number))
    return written | charts.files(chart(evidence), evidence.dataset)


def published_value(record: Record) -> float | None:
    official = record.data_origin == "official"
    return cc_vfed.values().get(digest(record.settings)) if official else None
