"""The task that reads, joins and encodes a user's tables."""

from pathlib import Path

from fedsiege.data.arrays import sizes
from fedsiege.data.tables.preparation import Preparation
from fedsiege.settings.table_files import Tables
from fedsiege.worker.assignment import Assignment
from fedsiege.worker.provenance import new_record
from fedsiege.worker.stored_data import require_unchanged


def carry_out(work: Assignment) -> None:
    read: tuple[object, Preparation] | None = None
    for node in work.each():
        settings = Tables.model_validate(node.settings["dataset"]).located(node.files)
        if not read or read[0] != (settings, node.files):  # folds share one reading of the files
            read = (settings, node.files), Preparation.of(settings)
        whole = node.settings.get("whole", False)
        record, prepared = new_record(node), read[1].partition(node.seed or 0, whole)
        record.result = prepared.facts | {
            "classes": prepared.classes,
            "origin": ", ".join(Path(path).name for path in node.files.values()),
            "input_range": settings.input_range,
            **sizes(prepared.arrays),
            "encodings": {
                party: [column.model_dump() for column in columns]
                for party, columns in prepared.encodings.items()
            },
            "summary": prepared.summary,
            "notices": prepared.notices,
        }
        for role, path in node.files.items():
            require_unchanged(path, node.settings["content"][role])
        work.store.finish(record, prepared.arrays)
        if node is work.nodes[0]:
            for notice in dict.fromkeys(prepared.notices + read[1].remarks):
                work.warn(notice)
