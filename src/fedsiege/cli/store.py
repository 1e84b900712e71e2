"""The commands that look after a store."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fedsiege.cli.options import StudyFile, Suite
from fedsiege.errors import UserError

if TYPE_CHECKING:
    from fedsiege.plan.planner import Plan
    from fedsiege.store.store import Store

app = typer.Typer(help="Show, check and tidy the stored runs.", no_args_is_help=True)

PARAMS = Path("params.yaml")
Folder = Annotated[
    Path | None,
    typer.Option(
        "--store",
        envvar="FEDSIEGE_STORE",
        help="Default: .fedsiege/store. That of fedsiege run is OUT/store.",
    ),
]
Yes = Annotated[bool, typer.Option("--yes", help="Delete. Without this, only show what would go.")]


def _open(folder: Path | None) -> "Store":
    from fedsiege.store.store import PIPELINE_STORE, Store

    store = Store(folder or PIPELINE_STORE)
    if not any((store.root / name).is_dir() for name in ("finished", "plans")):
        raise UserError(f"{store.root}: is not a store. Name one, such as --store OUT/store.")
    return store


def _views(store: "Store") -> Path:
    """Only a pipeline's own store has views."""
    from fedsiege.pipeline.workflow import ARTIFACTS
    from fedsiege.store.store import PIPELINE_STORE as default
    from fedsiege.store.store import Store

    return ARTIFACTS if store.root == Store.named_or(default).root else store.root / ARTIFACTS


def _plan(file: Path, suite: str | None, store: "Store") -> "Plan":
    from fedsiege.pipeline.local import plan_file
    from fedsiege.store.upgrade.keys import adopt_former

    plan = plan_file(file, suite)
    adopt_former(plan, store)
    return plan


def _size(files: list[Path]) -> str:
    from fedsiege.settings.fields import counted

    return f"{counted(len(files), 'file')}, {sum(f.stat().st_size for f in files) / 1e6:,.1f} MB"


@app.command()
def status(study: StudyFile = PARAMS, suite: Suite = None, folder: Folder = None) -> None:
    """Count the runs that are done, started, pending and outdated, and the stale files."""
    from fedsiege.settings.fields import counted
    from fedsiege.store import upkeep

    store = _open(folder)
    plan = _plan(study, suite, store)
    for name, own in plan.outline.studies.items():
        runs = upkeep.progress(own.rows, store)
        print(f"{name}: {runs.done:,} done, {runs.started:,} started, {runs.pending:,} pending")
    surplus = upkeep.surplus(store, [plan])
    runs_outdated = counted(len(surplus.outdated_runs()), "run")
    print(
        f"Outdated, since their code has changed: {runs_outdated}, in {_size([*surplus.outdated])}"
    )
    print(f"Stale, since these settings do not ask for them: {_size(surplus.stale)}")


@app.command()
def outdated(study: StudyFile = PARAMS, suite: Suite = None, folder: Folder = None) -> None:
    """Print the outdated runs as CSV, with their settings, scores and provenance."""
    from fedsiege.analysis.runs import record_frame
    from fedsiege.report.formats import csv_bytes
    from fedsiege.store import upkeep

    store = _open(folder)
    runs = upkeep.surplus(store, [_plan(study, suite, store)]).outdated_runs()
    print(csv_bytes(record_frame(runs)).decode(), end="")


@app.command()
def verify(folder: Folder = None, yes: Yes = False) -> None:
    """Check every file against its checksum. What is deleted is computed again when needed."""
    from fedsiege.store import upkeep
    from fedsiege.store.upgrade.records import seals_its_record

    store = _open(folder)
    checked = dict(upkeep.verify(store))
    found = {file: reason for file, reason in checked.items() if isinstance(reason, str)}
    records = [record for record in checked.values() if not isinstance(record, str)]
    if unsealed := sum(not seals_its_record(record.format) for record in records):
        print(f"{unsealed:,} older files have a checksum that covers the tensors but no score.")
    for file, reason in found.items():
        print(f"{file}: damaged ({reason})")
    if not found:
        print(f"All {len(checked):,} files are intact.")
    elif yes:
        with store.in_use(alone=True):
            results = [file.stem for file in found if file == store.file(file.stem)]
            upkeep.forget(results, store, _views(store))
            for file in found:
                file.unlink(missing_ok=True)
        print("Deleted. The next run of their study computes them again.")
    else:
        raise UserError("The store has damaged files. Add --yes to delete them.")


@app.command()
def forget(
    where: Annotated[
        list[str],
        typer.Option(help="COLUMN=VALUE, as in results.csv, or study=NAME. All must match."),
    ],
    study: StudyFile = PARAMS,
    suite: Suite = None,
    folder: Folder = None,
    yes: Yes = False,
) -> None:
    """Delete chosen runs, so that they are trained again."""
    from fedsiege.report.selection import matching_rows
    from fedsiege.settings.fields import counted
    from fedsiege.store import upkeep
    from fedsiege.store.upgrade.keys import former_keys

    store = _open(folder)
    plan = _plan(study, suite, store)
    held, rows = store.finished() | store.started(), matching_rows(plan.outline, store, where)
    chosen = {row.key: row for row in rows if held.intersection(row.parts.values())}
    for cell, count in Counter(row.cell_name for row in chosen.values()).items():
        print(f"{cell}: {counted(count, 'run')}")
    if yes:
        with store.in_use(alone=True):
            keys = [key for row in chosen.values() for key in row.parts.values()]
            former = former_keys(plan)
            upkeep.forget(
                [*keys, *(old for key in keys for old in former[key])], store, _views(store)
            )
    runs = counted(len(chosen), "run")
    print(f"Forgot {runs}." if yes else f"Would forget {runs}. Add --yes to do so.")


@app.command()
def prune(
    studies: Annotated[
        list[Path] | None,
        typer.Argument(help="Every file whose runs are to stay. Default: params.yaml."),
    ] = None,
    suite: Annotated[
        list[str] | None, typer.Option(help="Keep only these suites. Default: all of each file.")
    ] = None,
    outdated: Annotated[
        bool, typer.Option("--outdated", help="Also delete the runs of code that has changed.")
    ] = False,
    folder: Folder = None,
    yes: Yes = False,
) -> None:
    """Delete what no suite of these files asks for. Outdated runs stay, unless you name them."""
    from fedsiege.settings.files import load
    from fedsiege.store import upkeep

    store = _open(folder)
    plans: list[Plan] = []
    for file in studies or [PARAMS]:
        try:
            names: list[str | None] = [*(suite or load(file).suites)]
            plans += [_plan(file, own, store) for own in names or [None]]
        except UserError as error:
            cure = "Nothing was deleted. Mend that, or name the suites to keep with --suite."
            raise UserError(f"{error}\n{cure}") from None
    surplus = upkeep.surplus(store, plans)
    files, kept = surplus.stale, [*surplus.outdated, *surplus.supporting]
    if outdated:
        files += kept
    elif kept:
        print(f"Outdated runs stay, with their data: {_size(kept)}. --outdated deletes them too.")
    for kind, count in Counter(map(upkeep.describe, files)).most_common():
        print(f"{count:>7,}  {kind}")
    size = _size(files)
    if yes:
        with store.in_use(alone=True):
            upkeep.forget({file.stem for file in files}, store, _views(store))
            for file in files:
                file.unlink(missing_ok=True)
    print(f"Deleted {size}." if yes else f"Would delete {size}. Add --yes to do so.")
