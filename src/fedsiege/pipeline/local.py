"""Carries a plan out without Snakemake: stage by stage, several workers at a time."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, as_completed

from fedsiege.errors import UserError
from fedsiege.pipeline import steps
from fedsiege.plan.graph import STAGES
from fedsiege.plan.planner import Plan
from fedsiege.store.store import Store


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
