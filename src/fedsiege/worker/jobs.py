"""Runs one frozen job. Whatever is already in the store is skipped."""

import sys
import time
from contextlib import nullcontext
from importlib import import_module

from fedsiege.errors import UserError
from fedsiege.plan.graph import Job, Node
from fedsiege.plan.keys import code_digest
from fedsiege.store.store import Store
from fedsiege.worker import gpus

DATA_STAGES = ("download", "partition")
PROGRESS_SECONDS = 10


class Assignment:
    """What a task gets: the nodes of a job that are still missing, and a way to report."""

    def __init__(self, job: Job, store: Store) -> None:
        self.store = store
        self.compute = job.compute
        self.nodes: list[Node] = [n for n in job.nodes if not store.file(n.key).exists()]
        self._name = f"{job.stage} {job.id}"
        self._last_said = self._last_saved = time.monotonic()

    def checkpoint_due(self) -> bool:
        """Whether the epoch that just ended should be checkpointed."""
        due = time.monotonic() - self._last_saved >= self.compute.checkpoint_seconds
        if due:
            self._last_saved = time.monotonic()
        return due

    def say(self, text: str) -> None:
        print(f"{self._name}: {text}", file=sys.stderr, flush=True)
        self._last_said = time.monotonic()

    def progress(self, text: str) -> None:
        if time.monotonic() - self._last_said >= PROGRESS_SECONDS:
            self.say(text)


def run_job(job: Job, store: Store) -> None:
    # A worker that outlived its killed pipeline may still be at this job. Wait for it.
    with store.lock(job.id):
        work = Assignment(job, store)
        if not work.nodes:
            work.say("nothing to compute")
            return
        if any(code_digest(node.modules) != node.code for node in work.nodes):
            raise UserError(
                "The source code of fedsiege changed after this job was planned. "
                "Run the same command again; finished runs are kept."
            )
        start = time.monotonic()
        with nullcontext() if job.stage in DATA_STAGES else gpus.claim():
            module, function = work.nodes[0].task.split(".")
            getattr(import_module(f"fedsiege.worker.{module}"), function)(work)
        seconds = time.monotonic() - start
        work.say(f"computed {len(work.nodes)} of {len(job.nodes)} in {seconds:.0f} s")
