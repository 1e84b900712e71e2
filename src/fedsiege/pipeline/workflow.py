"""What the Snakefile needs: the plan's jobs, and a receipt for each step that is already done.

A rule's only output is its receipt, an empty file. Each time the Snakefile is read, the receipts
are made to agree with what really exists, so Snakemake never judges by names or times.
"""

import os
import shlex
import signal
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from types import FrameType
from typing import Any

from fedsiege.errors import OutOfTime, UserError
from fedsiege.identity.digests import digest
from fedsiege.pipeline import display, pipes, readiness, relay, steps
from fedsiege.pipeline.progress import Progress
from fedsiege.pipeline.snakemake_console import SnakemakeConsole
from fedsiege.pipeline.tracking import connection
from fedsiege.plan.graph import DATA_STAGES, STAGES, Stage
from fedsiege.plan.planner import make_plan
from fedsiege.settings.files import load
from fedsiege.store import locks, manifest, views
from fedsiege.store.files import private_folder, write_atomically
from fedsiege.store.store import PIPELINE_STORE, Store
from fedsiege.worker import gpus
from fedsiege.worker.assignment import Slice

HOME = Path(".fedsiege")
RECEIPTS = HOME / "receipts"
ARTIFACTS = Path("artifacts")
DVC_CACHE = Path(".dvc/cache")
RESULTS = Path("results")
FOLLOWER_LOG = Path("logs/follow.log")
TABLES_LOG = Path("logs/tables.log")


class Wiring:
    """The names of receipts and commands, with no plan behind them.

    This is all that a cluster's compute node needs, where Snakemake reads the Snakefile again to
    run one job. The job is frozen in the store, and planning there could only disagree with it.
    """

    id = "unplanned"
    gpus_per_job = 0

    def __init__(self) -> None:
        self.store = Store.named_or(PIPELINE_STORE)
        self._slice = Slice()

    def receipt(self, step: str, name: str | None = None) -> str:
        return str(RECEIPTS / step / (name or self.id))

    def parents(self, job: str) -> list[str]:
        return []

    def views(self, last: Stage = STAGES[-1]) -> list[str]:
        """The receipts of the views, up to that of the stage `last`."""
        return [self.receipt(f"view/{stage}") for stage in STAGES[: STAGES.index(last) + 1]]

    def jobs(self, stage: Stage) -> list[str]:
        """The receipts of a stage's jobs."""
        return []

    def target(self, *after: str, last: Stage = STAGES[-1]) -> list[str]:
        """A target's inputs: every receipt up to the stage `last`, and those of the steps `after`.

        Snakemake looks no further than the `ancient` outputs of a job that it is forced to rerun,
        and would report success with runs missing. So a target depends on each job directly.
        """
        jobs = [job for stage in STAGES[: STAGES.index(last) + 1] for job in self.jobs(stage)]
        return [*jobs, *self.views(last), *map(self.receipt, after)]

    def describe(self, job: str) -> str:
        return job

    def priority(self, job: str) -> int:
        return 0

    def command(self) -> str:
        """The start of a rule's shell command."""
        return shlex.join(steps.command(self.store))

    def time_options(self, wall_minutes: object) -> str:
        """When a job must stop: at the pipeline's time limit, or before its own wall time.

        Snakemake would take the first for a failure and skip the tables, so it is not told.
        """
        options = [*steps.slice_options(self._slice), "--calmly"]
        if isinstance(wall_minutes, int | float):
            options.append(f"--wall-minutes={wall_minutes}")
        return shlex.join(options)


def _time_limit(value: object) -> float | None:
    if value is None or (isinstance(value, int | float) and value >= 0):
        return value
    raise UserError(f"time_limit: give a number of seconds, such as 3000, not {value!r}.")


class Workflow(Wiring):
    def __init__(
        self,
        params: Path,
        overrides: Mapping[str, Any],
        remote_gpu: bool,
        cores: int | None,
    ) -> None:
        super().__init__()
        self._console = SnakemakeConsole()
        pipes.outlive_readers()
        self._console.follow_streams()
        try:
            settings = dict(overrides)
            limit = _time_limit(settings.pop("time_limit", None))
            self._slice = Slice() if limit is None else Slice.from_now(limit)
            gpu = remote_gpu or bool(gpus.visible())
            self._plan = make_plan(load(params, settings), gpu, limit is not None, cores)
            self.id, self.gpus_per_job = self._plan.outline.id, int(gpu)
            self._jobs = {job.id: job for job in self._plan.jobs}
            urgent_last = reversed(self._plan.by_urgency())
            self._priorities = {job.id: place for place, job in enumerate(urgent_last, 1)}
            self._job_of = {node.key: job for job in self._plan.jobs for node in job.nodes}
            self._settle()
        except UserError as error:
            sys.exit(f"Error: {error}")
        self._running, self._logs = ExitStack(), list[Path]()
        print(self._plan.forecast(self.store.finished()), file=sys.stderr)
        if Path(self.receipt("tables")).exists():
            print(display.where_to_start(RESULTS), file=sys.stderr)

    def command(self) -> str:
        return shlex.join(steps.relayed_command(self.store))

    def priority(self, job: str) -> int:
        return self._priorities[job]

    def jobs(self, stage: Stage) -> list[str]:
        return [self.receipt(stage, job.id) for job in self._plan.jobs if job.stage == stage]

    def parents(self, job: str) -> list[str]:
        keys = self._jobs[job].parents
        return sorted({self.receipt(self._job_of[k].stage, self._job_of[k].id) for k in keys})

    def describe(self, job: str) -> str:
        found = self._jobs[job]
        return "\n    ".join([f"{found.stage} {job}: {len(found.nodes)} in all, of", *found.cells])

    def write_keys(self) -> None:
        """One small file per stage, which changes exactly when that stage's outputs should."""
        outline = self._plan.outline
        versions = {str(stage): digest(sorted(keys)) for stage, keys in outline.keys.items()}
        for name, version in (versions | {"tables": manifest.version(outline)}).items():
            write_atomically(ARTIFACTS / "keys" / name, f"{version}\n".encode())

    def start(self, logs: Sequence[str], verbose: bool) -> None:
        """`logs` are those of the steps that Snakemake is about to run."""
        enter, self._logs = self._running.enter_context, [Path(log) for log in logs]
        signal.signal(signal.SIGTERM, self._terminate)  # Snakemake's would wait for the jobs
        # Snakemake's own lock would survive `kill -9`. The system releases this one.
        enter(locks.held(HOME / "pipeline.lock", "running a pipeline in this folder"))
        enter(self.store.in_use())
        jobs = [self._jobs[log.stem] for log in self._logs if log.stem in self._jobs]
        progress = Progress(self._plan, jobs, self.store) if jobs else None
        self._running.callback(self._console.follow_streams)
        enter(display.watching(progress, {*self._logs, FOLLOWER_LOG, TABLES_LOG}))
        self._console.follow_streams()
        if not verbose:
            self._console.show_only_faults()
        launcher = enter(steps.launcher(self.store))
        os.environ[relay.ADDRESS] = launcher.address
        if any(job.stage not in DATA_STAGES for job in jobs):
            enter(launcher.following(self._plan.outline, RESULTS, FOLLOWER_LOG))

    def _terminate(self, number: int, frame: FrameType | None) -> None:
        self._running.__exit__(SystemExit, SystemExit(), None)
        os._exit(128 + number)

    def stop(self) -> None:
        self._running.close()
        tables = Path(self.receipt("tables"))
        if TABLES_LOG in self._logs and tables.exists():
            display.show_findings(tables.read_text("utf-8"), RESULTS)
        readiness.warn_of_changed_inputs(self._plan)

    def succeed(self) -> None:
        """Every job has ended well, which it also does when the time limit stops it."""
        self.stop()
        finished = self.store.finished()
        ended = (job for job in self._plan.jobs if Path(self.receipt(job.stage, job.id)).exists())
        if not all(job.is_done(finished) for job in ended):
            print(f"{self._plan.forecast(finished)}\n{steps.GO_ON}", file=sys.stderr)
            sys.exit(OutOfTime.STATUS)

    def fail(self) -> None:
        """A failed job keeps Snakemake from the tables, so those of the finished runs come here."""
        finished, runs = self.store.finished(), self._plan.runs()
        if runs & finished and runs - finished:
            tables = ["tables", self.id, str(RESULTS), f"--receipt={self.receipt('tables')}"]
            with steps.launcher(self.store) as launcher:  # Ctrl-C has ended the first one
                launcher.wait(launcher.start(tables, TABLES_LOG))
        self.stop()

    def _settle(self) -> None:
        outline = self._plan.outline
        manifest.refuse_inputs_in(RESULTS, outline, self._plan.inputs)
        self.store.make_folders()
        # DVC makes its copies of stored files readable by anyone, so their folders keep others out.
        private_folder(ARTIFACTS)
        if DVC_CACHE.parent.is_dir():
            private_folder(DVC_CACHE)
        self.store.discard_truncated(self._plan.nodes)  # a view may have a whole copy
        for stage in STAGES:
            views.adopt(ARTIFACTS / stage, self.store)
        readiness.prepare_store(self._plan, self.store)
        finished = self.store.finished()
        for job in self._plan.jobs:
            self.store.freeze(job)
            self._mark(self.receipt(job.stage, job.id), job.is_done(finished))
        for stage, keys in outline.keys.items():
            current = views.shows(ARTIFACTS / stage, keys) and finished.issuperset(keys)
            self._mark(self.receipt(f"view/{stage}"), current)
        complete = self._plan.runs() <= finished
        self._mark(self.receipt("tables"), complete and manifest.is_current(RESULTS, outline))
        tracked = Path(self.receipt("track"))
        if tracked.exists() and not (complete and tracked.read_text() == connection.stamp()):
            tracked.unlink(missing_ok=True)

    @staticmethod
    def _mark(receipt: str, done: bool) -> None:
        if not done:
            Path(receipt).unlink(missing_ok=True)
        elif not Path(receipt).exists():
            write_atomically(Path(receipt), b"")
