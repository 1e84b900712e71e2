"""Turns a request into a plan. This is the only definition of the graph."""

import math
from collections import defaultdict
from collections.abc import Container, Hashable
from dataclasses import dataclass
from functools import partial

from fedsiege.errors import UserError
from fedsiege.plan import personalized, vertical
from fedsiege.plan.graph import STAGES, Graph, Job, Node, Outline, Stage, Step, StudyOutline
from fedsiege.study.datasets import NO_CELEBA
from fedsiege.study.departures import departures
from fedsiege.study.fields import counted
from fedsiege.study.files import Request
from fedsiege.study.suite import Study
from fedsiege.study.vertical import VerticalStudy

MAX_RUNS = 200_000
START_SECONDS = 4
"""What it takes to start a worker."""
SHORT_JOB_SECONDS = 10 * START_SECONDS
"""Cheaper batches share a job."""
LONG_SUITE_SECONDS = 4 * 3600


@dataclass(frozen=True)
class Plan:
    outline: Outline
    jobs: list[Job]
    """In an order in which each job's parents come before it."""
    seconds: dict[str, float]
    gpu: bool

    def runs(self) -> set[str]:
        """The keys of every run's training and evaluations."""
        return {key for row in self.outline.rows() for key in row.parts.values()}

    def forecast(self, finished: Container[str]) -> str:
        """How many runs there are, and roughly what the missing ones cost."""
        runs = {row.key: row.parts.values() for row in self.outline.rows()}
        missing = sum(any(key not in finished for key in parts) for parts in runs.values())
        seconds = sum(cost for key, cost in self.seconds.items() if key not in finished)
        pending = (any(node.key not in finished for node in job.nodes) for job in self.jobs)
        seconds += START_SECONDS * sum(pending)
        if not missing:
            return f"{counted(len(runs), 'run')}, all finished."
        cost = f"{seconds / 3600:,.0f} core-hours"
        if seconds < 2 * 3600:
            cost = f"{round(seconds / 60)} core-minutes" if seconds >= 90 else "a core-minute"
        text = f"{counted(len(runs), 'run')}, {missing:,} to do: roughly {cost} on a CPU."
        if seconds > LONG_SUITE_SECONDS and not self.gpu:
            text += (
                "\nWarning: no GPU was found, and this suite is meant for one. It can be stopped "
                "and resumed at any time."
            )
        downloads = (node for job in self.jobs if job.stage == "download" for node in job.nodes)
        if any(node.settings["name"] == "celeba" and not node.path for node in downloads):
            text += f"\nWarning: the CelebA studies will fail. {NO_CELEBA}"
        return text


def make_plan(request: Request, gpu: bool) -> Plan:
    """`gpu` only decides how nodes are batched into jobs. Keys never depend on it."""
    count = sum(study.run_count() for study in request.studies.values())
    if count > MAX_RUNS:
        raise UserError(
            f"{request.file}: asks for {count:,} runs, and the limit is {MAX_RUNS:,}. "
            "Use fewer seeds, attacks, attackers or defenses."
        )
    graph = Graph()
    studies = {name: _add_study(graph, study, gpu) for name, study in request.studies.items()}
    keys: dict[Stage, list[str]] = {stage: [] for stage in STAGES}
    for key, (step, _) in graph.nodes.items():
        keys[step.stage].append(key)
    return Plan(
        Outline(suite=request.suite, studies=studies, keys=keys),
        [job for stage in STAGES for job in _jobs([graph.nodes[key] for key in keys[stage]])],
        {key: step.seconds for key, (step, _) in graph.nodes.items()},
        gpu,
    )


def _add_study(graph: Graph, study: Study, gpu: bool) -> StudyOutline:
    outline = partial(StudyOutline, kind=study.kind, departures=departures(study))
    if isinstance(study, VerticalStudy):
        rows = vertical.add_study(graph, study, gpu)
        return outline(preset=None, rows=rows, party_names=study.party_names, score=study.score)
    return outline(preset=study.preset, rows=personalized.add_study(graph, study))


def _jobs(planned: list[tuple[Step, Node]]) -> list[Job]:
    stacks: dict[Hashable, list[tuple[Step, Node]]] = defaultdict(list)
    for step, node in planned:
        stacks[step.stack, step.compute].append((step, node))
    batches: list[list[tuple[Step, Node]]] = []
    for members in stacks.values():
        parts = math.ceil(len(members) / members[0][0].per_job)
        size = math.ceil(len(members) / parts)
        for start in range(0, len(members), size):
            batch = members[start : start + size]
            if batches and _fit_together(batches[-1] + batch):
                batches[-1] += batch
            else:
                batches.append(batch)
    return [
        Job(
            stage=batch[0][0].stage,
            nodes=[node for _, node in batch],
            compute=batch[0][0].compute,
            cells=list(dict.fromkeys(step.title for step, _ in batch)),
        )
        for batch in batches
    ]


def _fit_together(batch: list[tuple[Step, Node]]) -> bool:
    first, last = batch[0][0], batch[-1][0]
    return (
        (first.task, first.compute) == (last.task, last.compute)
        and len(batch) <= (first.compute.runs_per_job or len(batch))
        and sum(step.seconds for step, _ in batch) <= SHORT_JOB_SECONDS
    )
