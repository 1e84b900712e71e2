"""Deals a stage's nodes into jobs. No key and no result depends on how."""

import math
from collections import defaultdict
from collections.abc import Hashable

from fedsiege.plan.graph import Job, Planned

START_SECONDS = 4
"""What it takes to start a worker."""
SHORT_JOB_SECONDS = 10 * START_SECONDS
"""Cheaper batches share a job."""


def jobs(planned: list[Planned], first_seeds_apart: bool) -> list[Job]:
    """With `first_seeds_apart`, no study's first seed waits in a job for its other seeds."""
    waves: dict[bool, list[Planned]] = defaultdict(list)
    for own in sorted(planned, key=lambda own: own.rank):
        waves[first_seeds_apart and own.rank > 0].append(own)
    return [_job(batch) for wave in waves.values() for batch in _merged(_stacks(wave))]


def _stacks(planned: list[Planned]) -> list[list[Planned]]:
    """Nodes that can train as one, in near-equal batches that a job can hold."""
    stacks: dict[Hashable, list[Planned]] = defaultdict(list)
    for own in planned:
        stacks[own.step.stack, own.step.compute].append(own)
    batches = []
    for members in stacks.values():
        parts = math.ceil(len(members) / members[0].step.per_job)
        size = math.ceil(len(members) / parts)
        batches += [members[start : start + size] for start in range(0, len(members), size)]
    return batches


def _merged(batches: list[list[Planned]]) -> list[list[Planned]]:
    merged: list[list[Planned]] = []
    for batch in batches:
        if merged and _fit_together(merged[-1] + batch):
            merged[-1] += batch
        else:
            merged.append(batch)
    return merged


def _fit_together(batch: list[Planned]) -> bool:
    """A job fails as a whole, so runs that use a user's files share one only with their like."""
    first, last = batch[0].step, batch[-1].step
    return (
        (first.task, first.compute, first.files) == (last.task, last.compute, last.files)
        and len(batch) <= (first.compute.runs_per_job or len(batch))
        and sum(own.step.seconds for own in batch) <= SHORT_JOB_SECONDS
    )


def _job(batch: list[Planned]) -> Job:
    return Job(
        stage=batch[0].step.stage,
        nodes=[own.node for own in batch],
        compute=batch[0].step.compute,
        cells=list(dict.fromkeys(own.step.title for own in batch)),
        rank=min(own.rank for own in batch),
    )
