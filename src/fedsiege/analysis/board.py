"""The numbers of a leaderboard: every defense against every attack, paired by seed."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean, median

import numpy as np

from fedsiege.analysis import parties
from fedsiege.analysis.runs import StoredRun, cells_of
from fedsiege.analysis.statistics import Estimate, guessing
from fedsiege.papers.cc_vfed import Condition

HARMFUL = 0.10
"""Detection is judged on runs whose undefended twin lost at least this much."""
CONTROLS = ("oracle", "alone", "random_flags")


def condition_name(condition: Condition) -> str:
    attack, attacker = condition
    return f"{attack} by {attacker}" if attacker else "nobody attacks"


def difference(first: Estimate, second: Estimate) -> Estimate:
    return Estimate.of(np.subtract(first.sample, second.sample))


@dataclass(frozen=True)
class Share:
    count: int
    of: int

    @classmethod
    def true_in(cls, outcomes: Iterable[bool]) -> "Share | None":
        listed = list(outcomes)
        return cls(sum(listed), len(listed)) if listed else None

    @property
    def value(self) -> float:
        return self.count / self.of


@dataclass(frozen=True)
class Standing:
    """One defense's line. A field is None if the study lacks the runs that it needs."""

    defense: str
    clean: Estimate | None
    clean_cost: Estimate | None
    mean: Estimate
    gain: Estimate | None
    """Of the mean, over no defense."""
    worst: Estimate
    worst_condition: Condition
    oracle_gap: Estimate | None
    """In the cell where it is largest."""
    attacked_worst: Estimate
    """The worst cell when the attack goes on at inference."""
    detection: Share | None
    false_accusations: Share | None
    bystanders: Share | None
    """Attacked runs in which an honest party was named."""
    delay: float | None
    """The median number of epochs from an attack's start until all attackers are named."""
    diverged: int


class Board:
    """The runs of one study that share their number of parties and their activation."""

    def __init__(self, runs: Sequence[StoredRun], score: str) -> None:
        self.score, self.first = score, runs[0]
        self.cells: dict[str, dict[Condition, list[StoredRun]]] = defaultdict(dict)
        self.roles: dict[str, str] = {}
        self.scopes: dict[Condition, str | None] = {}
        for columns, members in cells_of(runs):
            condition = (columns["attack"], columns["attacker"])
            self.cells[columns["defense"]][condition] = members
            self.roles[columns["defense"]] = members[0].row.role or ""
            self.scopes[condition] = members[0].row.scope

    @property
    def title(self) -> str:
        return "{dataset}, {parties} parties, {activation}".format_map(self.first.columns)

    @property
    def defenses(self) -> list[str]:
        return [defense for defense, role in self.roles.items() if role != "alone"]

    @property
    def majority(self) -> float:
        """The score of always guessing the commonest class."""
        return guessing(self.first.training.result, self.score)

    def with_role(self, role: str) -> str | None:
        return next((defense for defense, own in self.roles.items() if own == role), None)

    def conditions(self, *scopes: str | None) -> list[Condition]:
        """The scope None is that of the runs in which nobody attacks."""
        return [condition for condition, scope in self.scopes.items() if scope in scopes]

    def ranked_conditions(self) -> list[Condition]:
        """The attacks inside CC-VFed's threat model, or the others if there are none."""
        return self.conditions("inputs") or self.conditions("audit", "outputs")

    def estimate(self, defense: str, condition: Condition, evaluation: str = "clean") -> Estimate:
        name = parties.EVALUATIONS[evaluation] + self.score
        return Estimate.of(run.training.result[name] for run in self.cells[defense][condition])

    def clean(self, defense: str | None) -> Estimate | None:
        honest = [c for c in self.conditions(None) if defense and c in self.cells[defense]]
        return self.estimate(defense, honest[0]) if defense and honest else None

    def mean(self, defense: str) -> Estimate:
        samples = [self.estimate(defense, c).sample for c in self.ranked_conditions()]
        return Estimate.of(map(fmean, zip(*samples, strict=True)))

    def worst(
        self, defense: str, conditions: Sequence[Condition], evaluation: str = "clean"
    ) -> tuple[Condition, Estimate]:
        scored = ((c, self.estimate(defense, c, evaluation)) for c in conditions)
        return min(scored, key=lambda pair: pair[1].mean)

    def standings(self) -> list[Standing]:
        """The best worst case comes first."""
        found = map(self._standing, self.defenses) if self.ranked_conditions() else ()
        return sorted(found, key=lambda standing: -standing.worst.mean)

    def _standing(self, defense: str) -> Standing:
        conditions = self.ranked_conditions()
        plain, oracle = self.with_role("none"), self.with_role("oracle")
        clean, reference = self.clean(defense), self.clean(plain)
        condition, worst = self.worst(defense, conditions)
        gaps = [
            difference(self.estimate(oracle, c), self.estimate(defense, c))
            for c in conditions
            if oracle
        ]
        everything = [run for runs in self.cells[defense].values() for run in runs]
        cells = self.cells[defense] if parties.judges(everything) else {}
        honest = [run for c in self.conditions(None) for run in cells.get(c, ())]
        attacked = [run for c in conditions for run in cells.get(c, ())]
        harmful = [run for c in conditions if cells for run in self._harmful(defense, c)]
        delays = [_delay(run) for run in harmful if _caught(run)]
        return Standing(
            defense=defense,
            clean=clean,
            clean_cost=difference(reference, clean) if reference and clean else None,
            mean=self.mean(defense),
            gain=difference(self.mean(defense), self.mean(plain)) if plain else None,
            worst=worst,
            worst_condition=condition,
            oracle_gap=max(gaps, key=lambda gap: gap.mean, default=None),
            attacked_worst=self.worst(defense, conditions, "attacked")[1],
            detection=Share.true_in(map(_caught, harmful)),
            false_accusations=Share.true_in(map(_accuses_honest, honest)),
            bystanders=Share.true_in(map(_accuses_honest, attacked)),
            delay=median(delays) if delays else None,
            diverged=sum(run.training.result["diverged"] for run in everything),
        )

    def _harmful(self, defense: str, condition: Condition) -> list[StoredRun]:
        plain = self.with_role("none")
        reference = self.clean(plain)
        if not (plain and reference):
            return []
        losses = difference(reference, self.estimate(plain, condition)).sample
        runs = zip(self.cells[defense][condition], losses, strict=True)
        return [run for run, loss in runs if loss >= HARMFUL]


def _caught(run: StoredRun) -> bool:
    pairs = zip(parties.hostile(run), parties.distrusted(run), strict=True)
    return all(named for attacks, named in pairs if attacks)


def _accuses_honest(run: StoredRun) -> bool:
    pairs = zip(parties.hostile(run), parties.distrusted(run), strict=True)
    return any(named for attacks, named in pairs if not attacks)


def _delay(run: StoredRun) -> float:
    pairs = zip(parties.hostile(run), parties.verdicts(run), strict=True)
    last = max(verdict["since_epoch"] or 0 for attacks, verdict in pairs if attacks)
    return max(0.0, float(last - (run.row.start_epoch or 0)))


def boards(runs: Sequence[StoredRun], score: str) -> list[Board]:
    setups: dict[tuple[int, str], list[StoredRun]] = defaultdict(list)
    for run in runs:
        setups[run.columns["parties"], run.columns["activation"]].append(run)
    return [Board(members, score) for members in setups.values()]
