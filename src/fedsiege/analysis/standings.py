"""Each defense's line on a leaderboard."""

from dataclasses import dataclass

from fedsiege.analysis.board import Board, Case, cases
from fedsiege.analysis.detection import Detection, detection
from fedsiege.analysis.statistics import Estimate


@dataclass(frozen=True)
class Standing:
    """A field is None if the study lacks the runs that it needs."""

    defense: str
    clean: Estimate | None
    clean_cost: Estimate | None
    overall_worst: Estimate
    """Over every attack that was run, on clean and on attacked test inputs."""
    overall_worst_case: Case
    mean: Estimate
    """Over the board's core cases, as are all the fields below."""
    gain: Estimate | None
    """Of the mean, over no defense."""
    worst: Estimate
    worst_case: Case
    oracle_gap: Estimate | None
    """In the cell where it is largest."""
    attacked_worst: Estimate
    """The worst cell when the attack goes on at inference."""
    detection: Detection
    diverged: int


def _oracle_gap(board: Board, defense: str) -> Estimate | None:
    if not (oracle := board.with_role("oracle")):
        return None
    gaps = (board.estimate(oracle, c).less(board.estimate(defense, c)) for c in board.core_cases())
    return max(gaps, key=lambda gap: gap.mean)


def _standing(board: Board, defense: str) -> Standing:
    plain = board.with_role("none")
    clean, reference, mean = board.clean(defense), board.clean(plain), board.mean(defense)
    overall_worst_case, overall_worst = board.worst(defense, board.every_case())
    worst_case, worst = board.worst(defense, board.core_cases())
    _, attacked_worst = board.worst(defense, cases(board.core_conditions(), "attacked"))
    return Standing(
        defense=defense,
        clean=clean,
        clean_cost=reference.less(clean) if reference and clean else None,
        overall_worst=overall_worst,
        overall_worst_case=overall_worst_case,
        mean=mean,
        gain=mean.less(board.mean(plain)) if plain else None,
        worst=worst,
        worst_case=worst_case,
        oracle_gap=_oracle_gap(board, defense),
        attacked_worst=attacked_worst,
        detection=detection(board, defense),
        diverged=sum(run.training.outcome.diverged for run in board.runs(defense)),
    )


def standings(board: Board) -> list[Standing]:
    """Ranked by the worst of the core cases, with the controls last. Empty if nobody attacks."""
    found = [_standing(board, defense) for defense in board.defenses if board.core_conditions()]
    last = set(board.defenses) - set(board.deployable)
    return sorted(found, key=lambda own: (own.defense in last, -own.worst.mean))
