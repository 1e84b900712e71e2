"""Which defense the label holder should deploy, and what a partner can still do under it."""

from dataclasses import dataclass

from fedsiege.analysis import leads
from fedsiege.analysis.board import EVERY_SCOPE, Board, Case, cases


@dataclass(frozen=True)
class Harm:
    attack: str
    score: float


@dataclass(frozen=True)
class Risk:
    """Mean scores, all on the same seeds."""

    in_training: Harm
    """The worst on clean test inputs."""
    in_use: Harm
    """The worst when the attack goes on, or only begins, once the model is in use."""
    honest: float | None
    without: float | None
    """If the partner never takes part."""


def recommended(board: Board) -> tuple[str, bool] | None:
    """The defense, and whether it is shown to beat the one that is taken by default.

    That is `audit`, or else the one with the best worst case. None if nobody attacks.
    """
    if not ((among := board.every_case()) and board.deployable):
        return None
    scores = {d: [board.estimate(d, case) for case in among] for d in board.deployable}
    ranked = sorted(scores, key=lambda d: -min(score.mean for score in scores[d]))
    default = board.with_role("audit") or ranked[0]
    better = [d for d in ranked if d != default and leads.beats(scores[d], scores[default])]
    return (better[0], True) if better else (default, False)


def risk(board: Board, defense: str, party: str) -> Risk | None:
    """None if the party never attacks on its own."""
    if not (own := [c for c in board.conditions(*EVERY_SCOPE) if c[1] == party]):
        return None
    worst = (board.worst(defense, cases(own, evaluation)) for evaluation in ("clean", "attacked"))
    in_training, in_use = (Harm(case.condition[0], score.mean) for case, score in worst)
    honest, oracle = board.clean(defense), board.with_role("oracle")
    without = board.estimate(oracle, Case(own[0])).mean if oracle else None
    if board.first.columns["parties"] == 1:
        without = board.majority
    return Risk(in_training, in_use, honest.mean if honest else None, without)
