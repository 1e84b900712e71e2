"""Carries a plan out without Snakemake."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from fedsiege.errors import OutOfTime, UserError
from fedsiege.pipeline import readiness, steps
from fedsiege.pipeline.scheduler import Scheduler
from fedsiege.plan.graph import Outline
from fedsiege.plan.planner import Plan, make_plan
from fedsiege.report import manifest
from fedsiege.settings.fields import counted
from fedsiege.settings.files import Request, load
from fedsiege.store.store import Store
from fedsiege.worker import gpus
from fedsiege.worker.assignment import Slice

if TYPE_CHECKING:
    from fedsiege.report.results import Results

MAX_DEFAULT_JOBS = 8


@dataclass(frozen=True)
class Options:
    out: Path
    store: Path | None = None
    jobs: int | None = None
    track: bool = False
    time_slice: Slice = Slice()  # noqa: RUF009 (frozen)


def plan_request(request: Request, sliced: bool = False) -> Plan:
    return make_plan(request, gpu=bool(gpus.visible()), sliced=sliced)


def plan_file(file: Path, suite: str | None = None, sliced: bool = False) -> Plan:
    return plan_request(load(file, {"suite": suite} if suite else {}), sliced)


def log_runs(outline: Outline, store: Store) -> None:
    from fedsiege.pipeline.mlflow_mirror import Mirror
    from fedsiege.pipeline.mlflow_store import database

    Mirror(outline, store).sync()
    how = "Run `mlflow ui` in this folder to see them." if database() else ""
    print(f"MLflow has every run. {how}".strip(), file=sys.stderr, flush=True)


@contextmanager
def carried_out(plan: Plan, options: Options) -> Iterator["Results"]:
    """Trains and writes the results, with "not run" for whatever failed or found no time.

    Such an end is raised only after the results have been shown. MLflow also comes after them, so
    that its failure cannot hide them.
    """
    out, store = options.out, Store(options.store or options.out / "store")
    manifest.refuse_inputs_in(out, plan.outline, plan.inputs)
    out.mkdir(parents=True, exist_ok=True)
    workers = options.jobs or len(gpus.visible()) or min(os.cpu_count() or 1, MAX_DEFAULT_JOBS)
    with store.in_use():
        readiness.prepare_store(plan, store)
        print(plan.forecast(store.finished()), file=sys.stderr)
        scheduler = Scheduler(plan, store, workers, options.time_slice)
        with steps.following(plan.outline, store) if options.track else nullcontext():
            scheduler.run()
            if scheduler.failed and not plan.runs() & store.finished():
                raise _failure(scheduler)  # earlier results are worth more than empty tables
            from fedsiege.report.results import build

            with FileLock(out / ".lock"):
                results = build(plan.outline, store, out)
        yield results
        readiness.warn_of_changed_inputs(plan)
        if options.track:
            log_runs(plan.outline, store)
        if scheduler.failed:
            raise _failure(scheduler)
        if not plan.runs() <= store.finished():
            print(f"{plan.forecast(store.finished())}\n{steps.GO_ON}", file=sys.stderr)
            raise OutOfTime


def _failure(scheduler: Scheduler) -> UserError:
    return UserError(
        f"{counted(len(scheduler.failed), 'job')} failed; see above. Finished runs are kept, and "
        "the same command continues from them."
    )
