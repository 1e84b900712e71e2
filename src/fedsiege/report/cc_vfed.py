"""CC-VFed's tables, filled from whichever runs of a suite have the paper's settings."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

import pandas as pd

from fedsiege.identity.digests import digest
from fedsiege.papers import cc_vfed as published
from fedsiege.papers.cc_vfed import DATASETS, TABLES, UNDEFENDED, Experiment
from fedsiege.report import claims
from fedsiege.report.cells import Scores, layout, scores_of
from fedsiege.report.figures import seed_figure
from fedsiege.report.formats import csv_bytes
from fedsiege.store.records import Record


def _sides(experiment: Experiment) -> list[Experiment]:
    return list(dict.fromkeys([replace(experiment, defense=UNDEFENDED), experiment]))


def _table_csv(sides: list[Scores]) -> bytes:
    rows = []
    for attack, attacker in sides[0]:
        row: dict[str, object] = {"attack": attack, "attacker": attacker}
        for name, side in zip(("undefended", "defended"), sides, strict=False):
            row |= {f"{name}_{k}": v for k, v in side[attack, attacker].numbers().items()}
        rows.append(row)
    return csv_bytes(pd.DataFrame(rows))


def files(records: Iterable[Record]) -> dict[str, bytes]:
    """The tables of each data set that has at least one matching run."""
    runs: dict[str | None, list[Record]] = defaultdict(list)
    for record in records:
        runs[cell_of(record)].append(record)
    written: dict[str, bytes] = {}
    for dataset in DATASETS:
        tables = {number: e for number, e in TABLES.items() if e.dataset == dataset}
        experiments = dict.fromkeys(side for e in tables.values() for side in _sides(e))
        order = [UNDEFENDED, *published.VARIANTS]
        scores: dict[Experiment, Scores] = {
            experiment: {
                condition: scores_of(runs[cell], published.values().get(cell))
                for condition, cell in published.cell_digests(experiment).items()
            }
            for experiment in sorted(
                experiments, key=lambda e: (e.parties, e.activation, order.index(e.defense))
            )
        }
        if any(cell.accuracy for side in scores.values() for cell in side.values()):
            written |= _dataset_files(dataset, tables, scores)
    return written


def _dataset_files(
    dataset: str, tables: dict[int, Experiment], scores: dict[Experiment, Scores]
) -> dict[str, bytes]:
    name, written, pages = DATASETS[dataset], {}, []
    for number, experiment in tables.items():
        sides = [scores[side] for side in _sides(experiment)]
        table = layout(f"Table {number}: {name}, {experiment.title}", sides)
        pages.append(table.markdown())
        written[f"table_{number:02}.md"] = table.markdown().encode()
        written[f"table_{number:02}.tex"] = table.latex().encode()
        written[f"table_{number:02}.csv"] = _table_csv(sides)
    cells = [cell for side in scores.values() for cell in side.values()]
    verdicts = [cell.covers_published for cell in cells if cell.covers_published is not None]
    overview = (
        f"{sum(bool(cell.accuracy) for cell in cells)} of the paper's {len(cells)} cells were run. "
        f"{sum(verdicts)} of their {len(verdicts)} published values lie within our seeds' range."
    )
    head = f"# CC-VFed on {name}\n\n{overview}\n\n![Every seed of every cell]({dataset}.png)\n"
    written[f"{dataset}.md"] = "\n".join(
        [head, claims.table(dataset, scores).markdown(), *pages]
    ).encode()
    panels = {experiment.title: side for experiment, side in scores.items()}
    written[f"{dataset}.png"] = seed_figure(panels, 5, f"CC-VFed on {name}", overview)
    return written


def cell_of(record: Record) -> str | None:
    return digest(record.settings) if record.provenance["data_origin"] == "official" else None


def published_value(record: Record) -> float | None:
    return published.values().get(cell_of(record) or "")
