"""The task that reads, joins and encodes a user's tables."""

from pathlib import Path

from fedsiege.data.arrays import sizes
from fedsiege.settings.table_files import Tables
from fedsiege.tables.preparation import Preparation
from fedsiege.worker.assignment import Assignment
from fedsiege.worker.provenance import new_record
from fedsiege.worker.stored_data import require_unchanged


def carry_out(work: Assignment) -> None:
    files, preparation = None, None
    for node in work.each():
        settings = Tables.model_validate(node.settings["dataset"]).located(node.files)
        # The folds of a study share one reading of its files.
        if not preparation or (preparation.settings, files) != (settings, node.files):
            files, preparation = node.files, Preparation.of(settings)
            work.show_notices(preparation.notices)
        on_all_rows = node.settings.get("whole", False)
        record, prepared = new_record(node), preparation.partition(node.seed or 0, on_all_rows)
        parties = range(len(settings.parties))
        record.result = sizes(prepared.arrays) | {
            "classes": prepared.classes,
            "target": prepared.target
            and dict(zip(("mean", "scale"), prepared.target, strict=True)),
            "origin": ", ".join(Path(path).name for path in node.files.values()),
            "input_range": settings.input_range,
            "widths": [prepared.arrays[f"test/party{party}"].shape[1] for party in parties],
            "few_runs": on_all_rows or not prepared.even_folds,
            "table": prepared.facts.model_dump(),
        }
        for role, path in node.files.items():
            require_unchanged(path, node.settings["content"][role])
        work.store.finish(record, prepared.arrays)
