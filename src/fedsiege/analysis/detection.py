"""How often a defense names the attackers, and how often it accuses the honest."""

from collections.abc import Iterable
from dataclasses import dataclass
from statistics import median

from fedsiege.analysis import parties
from fedsiege.analysis.board import Board, Case
from fedsiege.analysis.runs import StoredRun

HARMFUL = 0.10
"""Detection is judged on runs whose undefended twin lost at least this much."""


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
class Detection:
    """A field is None if the study lacks the runs for it, or the defense never names anyone."""

    caught: Share | None = None
    """Harmful attacks in which every attacker was named."""
    delay: float | None = None
    """The median number of epochs from the start of those until then."""
    false_accusations: Share | None = None
    """Runs with no attack in which someone was named."""
    bystanders: Share | None = None
    """Attacked runs in which an honest party was named."""


def _caught(run: StoredRun) -> bool:
    pairs = zip(parties.hostile(run), parties.distrusted(run), strict=True)
    return all(named for attacks, named in pairs if attacks)


def _accuses_honest(run: StoredRun) -> bool:
    pairs = zip(parties.hostile(run), parties.distrusted(run), strict=True)
    return any(named for attacks, named in pairs if not attacks)


def _delay(run: StoredRun) -> float:
    pairs = zip(parties.hostile(run), parties.verdicts(run), strict=True)
    last = max(verdict.since_epoch or 0 for attacks, verdict in pairs if attacks)
    return max(0.0, float(last - (run.row.start_epoch or 0)))


def _harmful_runs(board: Board, defense: str) -> list[StoredRun]:
    plain = board.with_role("none")
    reference = board.clean(plain)
    if not (plain and reference):
        return []
    found = []
    for condition in board.core_conditions():
        losses = reference.less(board.estimate(plain, Case(condition))).sample
        runs = zip(board.cells[defense][condition], losses, strict=True)
        found += [run for run, loss in runs if loss >= HARMFUL]
    return found


def detection(board: Board, defense: str) -> Detection:
    if not parties.judges(board.runs(defense)):
        return Detection()
    honest = board.runs(defense, board.conditions(None))
    attacked = board.runs(defense, board.core_conditions())
    harmful = _harmful_runs(board, defense)
    delays = [_delay(run) for run in harmful if _caught(run)]
    return Detection(
        caught=Share.true_in(map(_caught, harmful)),
        delay=median(delays) if delays else None,
        false_accusations=Share.true_in(map(_accuses_honest, honest)),
        bystanders=Share.true_in(map(_accuses_honest, attacked)),
    )
