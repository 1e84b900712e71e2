"""The commands that take a study file."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from fedsiege.cli.options import Jobs, Out, StoreFolder, StudyFile, Suite, Track


def run(
    study: StudyFile,
    out: Out,
    track: Track = True,
    store: StoreFolder = None,
    jobs: Jobs = None,
    suite: Suite = None,
    time_limit: Annotated[
        float | None,
        typer.Option(
            min=0,
            metavar="SECONDS",
            help="Stop at a checkpoint near this limit. If work remains, exit with status 75.",
        ),
    ] = None,
) -> None:
    """Train what a study still lacks, and write its results."""
    from fedsiege.pipeline import display, local
    from fedsiege.worker.assignment import Slice

    options = local.Options(out, store, jobs, track, Slice.from_now(time_limit))
    planned = local.plan_file(study, suite, sliced=time_limit is not None, jobs=jobs)
    with local.carried_out(planned, options) as results:
        display.show_findings(results.headline, out)


def plan(study: StudyFile = Path("params.yaml"), suite: Suite = None) -> None:
    """Check the settings and list every cell, with a rough cost. Trains nothing."""
    from fedsiege.pipeline import local
    from fedsiege.settings.fields import counted

    planned = local.plan_file(study, suite)
    for name, outline in planned.outline.studies.items():
        cells = Counter(row.cell_name for row in outline.rows)
        print(f"{name}: {counted(len(cells), 'cell')}")
        for cell, seeds in cells.items():
            print(f"  {cell}: {counted(seeds, 'seed')}")
    print(planned.forecast(finished=()))


def init(folder: Annotated[Path, typer.Argument(help="A new folder, or one to renew.")]) -> None:
    """Lay the Snakemake and DVC pipeline into a new folder, or renew it after an upgrade."""
    from fedsiege.pipeline.scaffold import lay_out

    for kept in lay_out(folder):
        print(f"The earlier {kept.with_suffix('')} is now {kept}")
    print(
        f"The pipeline is in {folder}. Edit params.yaml there, then run one of:\n"
        "  snakemake --cores 2 --resources=gpu=2 all\n  dvc repro"
    )
