"""Carries a plan out without Snakemake: stage by stage, several workers at a time."""

import os
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from fedsiege.errors import UserError
from fedsiege.pipeline import steps
from fedsiege.plan.graph import STAGES, Outline
from fedsiege.plan.planner import Plan, make_plan
from fedsiege.store.store import Store
from fedsiege.study.files import Request, load
from fedsiege.worker import gpus

if TYPE_CHECKING:
    from fedsiege.report.results import Results

MAX_DEFAULT_JOBS = 8


def plan_request(request: Request) -> Plan:
    return make_plan(request, gpu=bool(gpus.visible()))


def plan_file(file: Path, suite: str | None = None) -> Plan:
    return plan_request(load(file, {"suite": suite} if suite else {}))


def run_jobs(plan: Plan, store: Store, workers: int) -> None:
    finished = store.finished()
    pending = [job for job in plan.jobs if any(node.key not in finished for node in job.nodes)]
    for job in pending:
        store.freeze(job)
    done = 0
    pool = ThreadPoolExecutor(workers)
    try:
        for stage in STAGES:
            commands = [steps.command(store, "work", j.id) for j in pending if j.stage == stage]
            failed = 0
            for worker in as_completed(pool.submit(subprocess.call, c) for c in commands):
                failed += worker.result() != 0
                done += 1
                print(f"{done} of {len(pending)} jobs done", file=sys.stderr, flush=True)
            if failed:
                raise UserError(
                    f"{failed} of the {len(commands)} jobs of the {stage} stage failed; see above. "
                    "Finished runs are kept, and the same command continues from them."
                )
    finally:
        pool.shutdown(cancel_futures=True)


def log_runs(outline: Outline, store: Store) -> None:
    from fedsiege.report.tracking import Tracker, database

    Tracker(outline, store).sync()
    how = "Run `mlflow ui` in this folder to see them." if database() else ""
    print(f"MLflow has every run. {how}".strip(), file=sys.stderr, flush=True)


@contextmanager
def carried_out(
    plan: Plan, out: Path, store: Path | None, jobs: int | None, track: bool
) -> Iterator["Results"]:
    """Trains and writes the results. MLflow comes last, so that its failure cannot hide them."""
    runs = Store(store or out / "store")
    out.mkdir(parents=True, exist_ok=True)
    workers = jobs or len(gpus.visible()) or min(os.cpu_count() or 1, MAX_DEFAULT_JOBS)
    with runs.in_use():
        runs.freeze(plan.outline)
        runs.discard_truncated(plan.seconds)
        print(plan.forecast(runs.finished()), file=sys.stderr)
        with steps.following(plan.outline, runs) if track else nullcontext():
            run_jobs(plan, runs, workers)
            from fedsiege.report.results import build

            with FileLock(out / ".lock"):
                results = build(plan.outline, runs, out)
        yield results
        if track:
            log_runs(plan.outline, runs)
