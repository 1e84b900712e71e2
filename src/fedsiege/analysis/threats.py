"""How each defense stands against each kind of threat, by that threat's own score."""

from collections.abc import Sequence
from dataclasses import dataclass

from fedsiege.analysis.board import EVERY_SCOPE, Board, cases, condition_name
from fedsiege.analysis.runs import StoredRun
from fedsiege.analysis.statistics import COLLAPSE_MARGIN, Estimate
from fedsiege.papers.cc_vfed import Condition

POISONING, LIES, CERTIFIED = "poisoning", "lies in use", "certified"
BACKDOOR, LABEL_LEAK, FEATURE_LEAK = "backdoor", "label leak", "feature leak"
_SCORED = {
    "attack_success": (BACKDOOR, "attack_success_control"),
    "label_leak": (LABEL_LEAK, "label_leak_baseline"),
    "feature_leak": (FEATURE_LEAK, ""),
}
"""Each built-in score's threat, and the score that belongs beside it."""
_PARTS = ("certified", "attack_success_control", "label_leak_baseline")
_PARTS_OF_A_LEAK = ("leak_norm", "leak_direction", "leak_pooled", "leak_probe", "leak_completion")


@dataclass(frozen=True)
class Line:
    threat: str
    """For a score of a user's attack, that score's name."""
    defense: str
    measure: str
    value: Estimate
    """In the worst cell."""
    case: str
    beside: Estimate | None
    clean: Estimate | None
    clean_cost: Estimate | None


def own_estimate(board: Board, runs: Sequence[StoredRun], name: str) -> Estimate | None:
    values = [run.own_scores(board.score).get(name) for run in runs]
    found = [value for value in values if value is not None]
    return Estimate.of(found, overlap=board.overlap) if len(found) == len(runs) else None


def highest(
    board: Board, defense: str, name: str, attacker: str | None = None
) -> tuple[Condition, Estimate] | None:
    """The cell in which an attack's own score is highest."""
    each = board.cells[defense].items()
    found = {c: own_estimate(board, runs, name) for c, runs in each if attacker in (None, c[1])}
    scored = [(condition, estimate) for condition, estimate in found.items() if estimate]
    return max(scored, key=lambda pair: pair[1].mean, default=None)


def certified(board: Board, defense: str) -> Estimate | None:
    """That of the runs in which nobody attacks. No attack in training can lower it either."""
    honest = board.conditions(None)
    return own_estimate(board, board.cells[defense][honest[0]], "certified") if honest else None


def is_empty(board: Board, floor: Estimate) -> bool:
    return floor.mean <= board.majority + COLLAPSE_MARGIN


def score_names(board: Board) -> list[str]:
    """The attacks' own that have a line, the built-in ones first."""
    runs = (run for defense in board.defenses for run in board.runs(defense))
    names = dict.fromkeys(name for run in runs for name in run.own_scores(board.score))
    others = [n for n in names if n not in (*_SCORED, *_PARTS, *_PARTS_OF_A_LEAK)]
    return [name for name in _SCORED if name in names] + others


def _line(
    board: Board,
    threat: str,
    defense: str,
    found: tuple[str, Estimate, str],
    beside: Estimate | None = None,
) -> Line:
    clean, plain = board.clean(defense), board.clean(board.with_role("none"))
    cost = plain.less(clean) if plain and clean else None
    return Line(threat, defense, *found, beside, clean, cost)


def lines(board: Board) -> dict[str, list[Line]]:
    """By threat, with the best defense first. Controls are left out."""
    found: dict[str, list[Line]] = {}
    for threat, evaluation in ((POISONING, "clean"), (LIES, "attacked")):
        if among := cases(board.conditions(*EVERY_SCOPE), evaluation):
            worst = {defense: board.worst(defense, among) for defense in board.deployable}
            found[threat] = [
                _line(board, threat, defense, (board.score, value, condition_name(case.condition)))
                for defense, (case, value) in worst.items()
            ]
    floors = ((defense, certified(board, defense)) for defense in board.deployable)
    found[CERTIFIED] = [
        _line(board, CERTIFIED, d, (board.score, own, "")) for d, own in floors if own
    ]
    found = {
        threat: sorted(own, key=lambda line: -line.value.mean) for threat, own in found.items()
    }
    for name in score_names(board):
        (threat, partner), listed = _SCORED.get(name, (name, "")), []
        for defense in board.deployable:
            if top := highest(board, defense, name):
                condition, value = top
                beside = own_estimate(board, board.cells[defense][condition], partner)
                case = f"of {condition[1]}" if threat == FEATURE_LEAK else condition_name(condition)
                listed.append(_line(board, threat, defense, (name, value, case), beside))
        found[threat] = sorted(listed, key=lambda line: line.value.mean)
    return {threat: own for threat, own in found.items() if own}
