"""The nodes that a study on tables has beside its grid: for its verdicts, and for use."""

from fedsiege.plan.graph import ALL_ROWS, Graph, Row, Step
from fedsiege.plan.vertical import Runs, epoch_seconds
from fedsiege.settings.table_files import Tables
from fedsiege.settings.vertical.grid import Entry, entries, without
from fedsiege.settings.vertical.study import VerticalStudy

BOOSTING_EPOCHS = 4
"""Gradient boosting costs about as much as this many epochs of a run."""


def _row(entry: Entry, seed: int, key: str, trained_on: str) -> Row:
    columns = entry.columns | {"seed": seed, "trained_on": trained_on}
    return Row(columns=columns, parts={"training": key})


def add_models(graph: Graph, study: VerticalStudy, runs: Runs) -> tuple[list[Row], list[str]]:
    """The runs, and the keys of the comparisons among them."""
    dataset, decision = study.dataset, study.decision
    if not isinstance(dataset, Tables):
        return [], []
    rows, comparisons, trained = [], [], []
    if decision:
        valued = [without(study, absent) for absent in decision.absences(dataset.parties)]
        trained = [entry for entry in valued if len(entry.cell.absent) < entry.cell.parties]
        seeds = range(decision.repeats * (dataset.folds or 1))
        keys = {"".join(entry.cell.absent): runs.add(entry, seeds) for entry in trained}
        step = _comparison(study, valued)
        for seed in seeds:
            models = {f"without_{absent}": own[seed] for absent, own in keys.items()}
            data = runs.partition(len(dataset.parties), seed)
            comparisons.append(graph.add(step, seed, seed, data=data, **models))
        for entry, own in zip(trained, keys.values(), strict=True):
            rows += [_row(entry, seed, own[seed], "training rows") for seed in seeds]
    if dataset.refits:
        honest = [entry for entry in entries(study) if not entry.columns["attacker"]]
        cells = {entry.cell for entry in honest}
        for entry in [*honest, *(entry for entry in trained if entry.cell not in cells)]:
            (key,) = runs.add(entry, study.seeds[:1], whole=True)
            rows.append(_row(entry, study.seeds[0], key, ALL_ROWS))
    return rows, comparisons


def _comparison(study: VerticalStudy, valued: list[Entry]) -> Step:
    cell = valued[0].cell
    return Step(
        stage="evaluate",
        task="vertical.compare",
        settings={"absences": ["".join(entry.cell.absent) for entry in valued]},
        models=(cell.model_dump(mode="json"),),
        title="tables, with and without each partner",
        stack=cell,
        seconds=len(valued) * BOOSTING_EPOCHS * epoch_seconds(cell),
        per_job=64,
        compute=study.compute,
        files={role: str(plugin.file) for role, plugin in cell.plugins().items()},
        isolation="cell" if cell.plugins() else "none",
    )
