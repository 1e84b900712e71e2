"""The hidden commands that rules and `fedsiege run` call, one for each kind of step."""

import math
import os
import sys
import threading
from pathlib import Path
from typing import Annotated

import typer

from fedsiege.errors import OutOfTime, UserError

WALL_SHARE = 0.9
"""The rest of a cluster job's wall time is for starting, and for the last checkpoint."""

app = typer.Typer()


@app.callback()
def open_store(context: typer.Context, store: Annotated[Path, typer.Option()]) -> None:
    from fedsiege.store.store import Store

    context.obj = Store(store)


@app.command()
def serve(context: typer.Context, listener: int) -> None:
    import socket

    from fedsiege.cli.app import main
    from fedsiege.pipeline.fork_server import ForkServer

    ForkServer(socket.socket(fileno=listener), context.obj, main).serve()


@app.command()
def work(
    context: typer.Context,
    job: str,
    start: float = 0.0,
    end: float = math.inf,
    wall_minutes: float = math.inf,
    calmly: bool = False,
) -> None:
    """With `calmly`, to reach `end` is no failure. To reach the job's wall time always is."""
    from fedsiege.worker.assignment import Slice
    from fedsiege.worker.jobs import run_job

    time_slice = Slice(start, end)
    wall = Slice.from_now(WALL_SHARE * 60 * wall_minutes)
    try:
        run_job(context.obj.job(job), context.obj, wall if wall.end < end else time_slice)
    except OutOfTime:
        if wall.end < end:
            print("The job's wall time is nearly over. A retry goes on.", file=sys.stderr)
        if wall.end < end or not calmly:
            raise


@app.command()
def view(context: typer.Context, plan: str, stage: str, folder: Path) -> None:
    from fedsiege.store.views import refresh

    refresh(folder, context.obj, context.obj.outline(plan).keys[stage])


@app.command()
def tables(
    context: typer.Context, plan: str, folder: Path, receipt: Annotated[Path, typer.Option()]
) -> None:
    """The receipt takes the findings, for the pipeline to end with."""
    from fedsiege.report.results import build
    from fedsiege.store.files import write_atomically

    print(f"Writing the results to {folder}", file=sys.stderr)
    write_atomically(
        receipt, build(context.obj.outline(plan), context.obj, folder).headline.encode()
    )


@app.command()
def track(context: typer.Context, plan: str, receipt: Path) -> None:
    from fedsiege.pipeline.tracking.connection import stamp
    from fedsiege.pipeline.tracking.mirror import log_runs
    from fedsiege.pipeline.workflow import RESULTS

    log_runs(context.obj.outline(plan), context.obj, RESULTS)
    receipt.write_text(stamp())


@app.command()
def follow(context: typer.Context, plan: str, results: Path) -> None:
    from fedsiege.pipeline.tracking.mirror import Mirror

    stop = threading.Event()

    def wait_for_end_of_input() -> None:
        os.read(0, 1)
        stop.set()

    threading.Thread(target=wait_for_end_of_input, daemon=True).start()
    try:
        Mirror(context.obj.outline(plan), context.obj, results).follow(stop)
    except UserError:
        print("Warning: MLflow failed. It is tried again after training.", file=sys.stderr)
