"""The runs behind a leaderboard: every defense against every attack, with the same seeds."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from fedsiege.analysis import parties
from fedsiege.analysis.runs import StoredRun, cells_of
from fedsiege.analysis.statistics import Estimate, fold_overlap, guessing
from fedsiege.papers.cc_vfed import Condition
from fedsiege.settings.fields import alternatives
from fedsiege.settings.vertical.defenses import DefenseSettings

EVERY_SCOPE = ("inputs", "audit", "outputs")


def condition_name(condition: Condition) -> str:
    attack, attacker = condition
    return f"{attack} by {attacker}" if attacker else "nobody attacks"


class Case(NamedTuple):
    """An attack by some parties, and the test inputs that the model is then scored on."""

    condition: Condition
    evaluation: str = "clean"

    @property
    def name(self) -> str:
        going_on = ", going on in use" if self.evaluation == "attacked" else ""
        return condition_name(self.condition) + going_on


def cases(conditions: Sequence[Condition], *evaluations: str) -> list[Case]:
    return [Case(condition, evaluation) for evaluation in evaluations for condition in conditions]


class Board:
    """The runs of one finished study that share their number of parties and their activation."""

    def __init__(self, runs: Sequence[StoredRun], score: str) -> None:
        self.score, self.first = score, runs[0]
        self.overlap = fold_overlap(self.first.training.cell)
        self.cells: dict[str, dict[Condition, list[StoredRun]]] = defaultdict(dict)
        """By defense and condition. Every list has the same seeds in the same order."""
        self.roles: dict[str, str] = {}
        """Each defense's name in the settings, by its title."""
        self._scopes: dict[Condition, str | None] = {}
        for columns, members in cells_of(runs):
            condition = (columns["attack"], columns["attacker"])
            self.cells[columns["defense"]][condition] = members
            self.roles[columns["defense"]] = members[0].row.role or ""
            self._scopes[condition] = members[0].row.scope

    @property
    def title(self) -> str:
        return "{dataset}, {parties} parties, {activation}".format_map(self.first.columns)

    @property
    def defenses(self) -> list[str]:
        """Those that meet the attacks."""
        return [defense for defense, role in self.roles.items() if role != "alone"]

    @property
    def deployable(self) -> list[str]:
        """Those that are no control. To have no defense is one of them."""
        models = alternatives(DefenseSettings)
        return [defense for defense, role in self.roles.items() if not models[role].is_control]

    @property
    def majority(self) -> float:
        """The score of always guessing the commonest class, or the mean."""
        return guessing(self.first.training.outcome, self.score)

    @property
    def seeds(self) -> int:
        return len(next(iter(self.cells[self.first.columns["defense"]].values())))

    def runs(self, defense: str, conditions: Sequence[Condition] | None = None) -> list[StoredRun]:
        cells = self.cells[defense]
        return [run for c in (cells if conditions is None else conditions) for run in cells[c]]

    def with_role(self, role: str) -> str | None:
        return next((defense for defense, own in self.roles.items() if own == role), None)

    def conditions(self, *scopes: str | None) -> list[Condition]:
        """The scope None is that of the runs in which nobody attacks."""
        opposed = self.cells[self.defenses[0]] if self.defenses else self._scopes
        return [condition for condition in opposed if self._scopes[condition] in scopes]

    def core_conditions(self) -> list[Condition]:
        """The attacks inside CC-VFed's threat model, or the others if there are none."""
        return self.conditions("inputs") or self.conditions(*EVERY_SCOPE)

    def core_cases(self) -> list[Case]:
        """Those attacks in training, with clean test inputs, as the paper scores them."""
        return cases(self.core_conditions(), "clean")

    def every_case(self) -> list[Case]:
        return cases(self.conditions(*EVERY_SCOPE), *parties.EVALUATIONS)

    def attack_groups(self) -> dict[str, list[Condition]]:
        """The conditions that differ only in which parties attack, under a name for them."""
        groups = defaultdict(list)
        for scope in (None, *EVERY_SCOPE):
            for condition in self.conditions(scope):
                attackers = condition[1].count("+") + 1
                name = condition[0] + (f", {attackers} attackers" if attackers > 1 else "")
                groups[name if scope else condition_name(condition)].append(condition)
        return groups

    def estimate(self, defense: str, case: Case) -> Estimate:
        runs = self.cells[defense][case.condition]
        each = (run.training.outcome.evaluations[case.evaluation] for run in runs)
        return Estimate.of((found.scores[self.score] for found in each), overlap=self.overlap)

    def clean(self, defense: str | None) -> Estimate | None:
        """The score when nobody attacks."""
        for condition in self.cells[defense] if defense else ():
            if defense and self._scopes[condition] is None:
                return self.estimate(defense, Case(condition))
        return None

    def mean(self, defense: str) -> Estimate:
        samples = [self.estimate(defense, case).sample for case in self.core_cases()]
        return Estimate.of(map(fmean, zip(*samples, strict=True)), overlap=self.overlap)

    def worst(self, defense: str, among: Sequence[Case]) -> tuple[Case, Estimate]:
        scored = {case: self.estimate(defense, case) for case in among}
        case = min(scored, key=lambda case: scored[case].mean)
        return case, scored[case]


def boards(runs: Sequence[StoredRun], score: str) -> list[Board]:
    setups: dict[tuple[int, str], list[StoredRun]] = defaultdict(list)
    for run in runs:
        setups[run.columns["parties"], run.columns["activation"]].append(run)
    return [Board(members, score) for members in setups.values()]
