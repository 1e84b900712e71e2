"""The `fedsiege` command. Imports wait until a command needs them, so that `--help` is quick."""

import os
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fedsiege.errors import UserError
from fedsiege.pipeline import commands

if TYPE_CHECKING:
    from fedsiege.plan.planner import Plan

MAX_DEFAULT_JOBS = 8

app = typer.Typer(
    help="See how federated learning stands up to a hostile participant.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.add_typer(commands.app, name="step", hidden=True)

StudyFile = Annotated[Path, typer.Argument(help="A study file, or a file like params.yaml.")]
Suite = Annotated[str | None, typer.Option(help="Another suite than the one that the file names.")]


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("fedsiege"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    pass


def _plan(file: Path, suite: str | None) -> "Plan":
    from fedsiege.plan.planner import make_plan
    from fedsiege.study.files import load
    from fedsiege.worker import gpus

    return make_plan(load(file, {"suite": suite} if suite else {}), gpu=bool(gpus.visible()))


@app.command()
def run(
    study: StudyFile,
    out: Annotated[Path, typer.Option(help="The folder for the results.")],
    track: Annotated[bool, typer.Option(help="Log the runs to MLflow.")] = True,
    store: Annotated[
        Path | None,
        typer.Option(envvar="FEDSIEGE_STORE", help="Where runs are kept. Default: OUT/store."),
    ] = None,
    jobs: Annotated[
        int | None,
        typer.Option(min=1, help="Workers at a time. Default: one per GPU, or per core up to 8."),
    ] = None,
    suite: Suite = None,
) -> None:
    """Train what a study still lacks, and write its results."""
    from fedsiege.pipeline import local, steps
    from fedsiege.store.store import Store
    from fedsiege.worker import gpus

    plan, runs = _plan(study, suite), Store(store or out / "store")
    out.mkdir(parents=True, exist_ok=True)
    runs.freeze(plan.outline)
    print(plan.forecast(runs.finished()), file=sys.stderr)
    workers = jobs or len(gpus.visible()) or min(os.cpu_count() or 1, MAX_DEFAULT_JOBS)
    with steps.following(plan.outline, runs) if track else nullcontext():
        local.run_jobs(plan, runs, workers)
        commands.write_results(plan.outline, runs, out)
    if track:
        commands.log_runs(plan.outline, runs)


@app.command()
def plan(study: StudyFile = Path("params.yaml"), suite: Suite = None) -> None:
    """Check the settings and list every cell, with a rough cost. Trains nothing."""
    from collections import Counter

    from fedsiege.study.fields import counted

    planned = _plan(study, suite)
    for name, outline in planned.outline.studies.items():
        cells = Counter(
            ", ".join(f"{k} {v}" for k, v in row.columns.items() if k != "seed" and v != "")
            for row in outline.rows
        )
        print(f"{name}: {counted(len(cells), 'cell')}")
        for cell, seeds in cells.items():
            print(f"  {cell}: {counted(seeds, 'seed')}")
    print(planned.forecast(finished=()))


@app.command()
def init(folder: Annotated[Path, typer.Argument(help="A new folder.")]) -> None:
    """Lay the Snakemake and DVC pipeline into a new folder."""
    from fedsiege.pipeline.scaffold import lay_out

    lay_out(folder)
    print(
        f"The pipeline is in {folder}. Edit params.yaml there, then run one of:\n"
        "  snakemake --cores 2 --resources=gpu=2 all\n  dvc repro"
    )


def main() -> None:
    try:
        app()
    except UserError as error:
        sys.exit(f"Error: {error}")
    except (PermissionError, FileExistsError, NotADirectoryError, IsADirectoryError) as error:
        sys.exit(f"Error: {error.filename}: {error.strerror}. Choose a folder that you can write.")
