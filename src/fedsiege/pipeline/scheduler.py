"""Runs a plan's jobs on this machine, several at a time, each as soon as its parents are done."""

import subprocess
import sys
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

from fedsiege.errors import OutOfTime
from fedsiege.pipeline import steps
from fedsiege.plan.graph import Job
from fedsiege.plan.planner import Plan
from fedsiege.store.store import Store
from fedsiege.worker.assignment import Slice


class Scheduler:
    def __init__(self, plan: Plan, store: Store, workers: int, time_slice: Slice) -> None:
        self._store, self._workers, self._slice = store, workers, time_slice
        finished = store.finished()
        pending = (job for job in plan.jobs if any(n.key not in finished for n in job.nodes))
        self._waiting = sorted(pending, key=lambda job: job.rank)
        self._total = len(self._waiting)
        self._running: dict[Future[int], Job] = {}
        self.failed: list[Job] = []
        self.out_of_time = False

    def run(self) -> None:
        """A job that fails holds up only what needs its results."""
        with ThreadPoolExecutor(self._workers) as pool:
            while True:
                while len(self._running) < self._workers and (job := self._next()):
                    self._store.freeze(job)
                    command = steps.work(self._store, job.id, self._slice)
                    self._running[pool.submit(subprocess.call, command)] = job
                if not self._running:
                    return
                for worker in wait(self._running, return_when=FIRST_COMPLETED).done:
                    self._ended(self._running.pop(worker), worker.result())

    def _next(self) -> Job | None:
        """The first job that waits for no other, and has something that it can compute."""
        if self._waiting and self._slice.is_over(self._store):
            self.out_of_time = True
        while not self.out_of_time:
            finished = self._store.finished()
            unfinished = (*self._waiting, *self._running.values())
            coming = {node.key for job in unfinished for node in job.nodes} - finished
            job = next((job for job in self._waiting if not coming & job.parents), None)
            if job:
                self._waiting = [other for other in self._waiting if other is not job]
            if not job or job.ready(finished):
                return job
        return None

    def _ended(self, job: Job, status: int) -> None:
        if status == OutOfTime.STATUS:
            self.out_of_time = True
        elif status:
            self.failed.append(job)
        done = self._total - len(self._waiting) - len(self._running)
        print(f"{done} of {self._total} jobs ended", file=sys.stderr, flush=True)
