"""The graph of work: nodes with keys, the jobs that carry them out, and the plan of a suite."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any, Literal, get_args

from pydantic import BaseModel

from fedsiege.plan.content import content_digest
from fedsiege.plan.keys import code_digest, digest
from fedsiege.study.attacks import Scope
from fedsiege.study.compute import Compute

FORMAT = 1
"""The version of every file in a store."""

Stage = Literal["download", "partition", "pretrain", "attacked", "defended", "evaluate"]
STAGES: tuple[Stage, ...] = get_args(Stage)


class Node(BaseModel):
    """One thing to compute and store: a data set, a partition, a pretraining or a run."""

    key: str
    task: str
    """The function that computes it, `module.function` within `fedsiege.worker`."""
    settings: dict[str, Any]
    seed: int | None
    parents: dict[str, str]
    """The keys that it is computed from, by role."""
    modules: tuple[str, ...]
    code: str
    """The digest of `modules` when the node was planned."""
    path: str | None = None
    """Where the user's data lies. The settings hold its digest."""
    files: dict[str, str] = {}
    """The same for a user's tables and code, by role."""


class Job(BaseModel):
    """Nodes for one worker. A job is frozen in a file, so later edits do not reach it."""

    format: int = FORMAT
    stage: Stage
    nodes: list[Node]
    compute: Compute
    cells: list[str]
    """What it covers, in words."""

    @cached_property
    def id(self) -> str:
        places = [(node.key, node.path, node.files) for node in self.nodes]
        return digest([places, self.compute.model_dump(), self.cells])[:12]


class Row(BaseModel):
    """One run, as a study lists it."""

    columns: dict[str, Any]
    parts: dict[str, str]
    """The key of its `training`, and of each evaluation that is a node of its own."""
    role: str | None = None
    """The row of pFedDef's poster that it corresponds to, or the name of its defense."""
    attack: str | None = None
    """The attack's name, whatever its label."""
    scope: Scope | None = None
    start_epoch: int | None = None

    @property
    def cell_name(self) -> str:
        return ", ".join(f"{k} {v}" for k, v in self.columns.items() if k != "seed" and v != "")

    @property
    def key(self) -> str:
        return self.parts["training"] if len(self.parts) == 1 else digest(self.parts)


class StudyOutline(BaseModel):
    kind: str
    preset: str | None
    departures: str
    """How its settings differ from the paper's."""
    rows: list[Row]
    party_names: tuple[str, ...] = ()
    score: str = "accuracy"


class Outline(BaseModel):
    """What the views, the report and the tracker need to know of a plan. Also frozen in a file."""

    format: int = FORMAT
    suite: str | None
    studies: dict[str, StudyOutline]
    keys: dict[Stage, list[str]]

    def rows(self) -> list[Row]:
        return [row for study in self.studies.values() for row in study.rows]

    @cached_property
    def id(self) -> str:
        return digest(self.model_dump_json())[:12]


@dataclass(frozen=True)
class Step:
    """Nodes that differ only in seed and parents, with what the planner knows about them."""

    stage: Stage
    task: str
    settings: dict[str, Any]
    modules: tuple[str, ...]
    title: str
    stack: Hashable
    """Steps that agree on this can share a worker's stack."""
    seconds: float = 1.0
    """A rough cost of each node, on one CPU core."""
    per_job: int = 1
    compute: Compute = field(default_factory=Compute)
    path: str | None = None
    files: dict[str, str] = field(default_factory=dict)

    @cached_property
    def _identity(self) -> str:
        return digest([self.task, self.settings, code_digest(self.modules)])

    def node(self, seed: int | None, parents: Mapping[str, str]) -> Node:
        return Node(
            key=digest([self._identity, seed, parents]),
            task=self.task,
            settings=self.settings,
            seed=seed,
            parents=dict(parents),
            modules=self.modules,
            code=code_digest(self.modules),
            path=self.path,
            files=self.files,
        )


class Graph:
    """Collects nodes. One that several runs or studies ask for is kept once."""

    def __init__(self) -> None:
        self.nodes: dict[str, tuple[Step, Node]] = {}
        self.content = cache(content_digest)
        """The digest of a data file or folder, read once for all studies."""

    def add(self, step: Step, seed: int | None = None, **parents: str) -> str:
        node = step.node(seed, parents)
        self.nodes.setdefault(node.key, (step, node))
        return node.key
