"""Which defense the label holder should deploy, and what a partner can still do under it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from fedsiege.analysis import leads, threats
from fedsiege.analysis.board import EVERY_SCOPE, Board, Case, cases

NOTABLE_LEAK = 0.05
"""A guess that beats the partner's own features by less is not worth a shield."""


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


@dataclass(frozen=True)
class Leak:
    """The scores of the partner's best guess at the training labels."""

    unshielded: float
    own_features: float
    """What it could guess anyway, with as many known labels."""
    shield: str | None
    """The defense that keeps the labels from it."""
    shielded: float | None
    cost: float | None
    """What the shield loses when nobody attacks."""

    @property
    def matters(self) -> bool:
        return self.unshielded - self.own_features >= NOTABLE_LEAK


@dataclass(frozen=True)
class Floor:
    defense: str
    score: float
    empty: bool
    """Whether it is no better than guessing."""


@dataclass(frozen=True)
class Recommendation:
    defense: str
    robust: str
    """The defense against poisoning and lies. `defense` is this one, or a shield around it."""
    beats_default: bool
    """Whether `robust` is shown to beat `audit`, which is taken otherwise."""


def _settings(board: Board, defense: str) -> dict[str, Any]:
    own: dict[str, Any] = board.runs(defense)[0].training.settings["defense"]
    return own


def _wraps(board: Board, shield: str, inner: str) -> bool:
    return bool(_settings(board, shield).get("combine") == _settings(board, inner))


def _shield(board: Board, inner: str) -> str | None:
    """The first shield around this defense, or else around any."""
    shields = [own for own in board.deployable if "combine" in _settings(board, own)]
    return min(shields, key=lambda own: not _wraps(board, own, inner), default=None)


def _cost(board: Board, inner: str, shield: str) -> float | None:
    plain, shielded = board.clean(inner), board.clean(shield)
    return plain.mean - shielded.mean if plain and shielded else None


def recommended(board: Board, gains: Mapping[str, float]) -> Recommendation | None:
    """`gains` are those of the partners worth taking. None if nobody attacks.

    A shield is added if one of them learns the labels, and it costs less than the least gain.
    """
    plain = [own for own in board.deployable if "combine" not in _settings(board, own)]
    if not ((among := board.every_case()) and plain):
        return None
    scores = {d: [board.estimate(d, case) for case in among] for d in plain}
    ranked = sorted(scores, key=lambda d: -min(score.mean for score in scores[d]))
    default = board.with_role("audit") or ranked[0]
    better = [d for d in ranked if d != default and leads.beats(scores[d], scores[default])]
    robust = better[0] if better else default
    for own in filter(None, (leak(board, robust, party) for party in gains)):
        cheap = own.cost is not None and own.cost < min(gains.values())
        if own.matters and cheap and own.shield and _wraps(board, own.shield, robust):
            return Recommendation(own.shield, robust, bool(better))
    return Recommendation(robust, robust, bool(better))


def leak(board: Board, robust: str, party: str) -> Leak | None:
    """None if the party does not try."""
    if not (found := threats.highest(board, robust, "label_leak", party)):
        return None
    baseline = threats.own_estimate(board, board.cells[robust][found[0]], "label_leak_baseline")
    assert baseline, "the two scores come together"
    shield = _shield(board, robust)
    shielded = threats.highest(board, shield, "label_leak", party) if shield else None
    cost = _cost(board, robust, shield) if shield else None
    return Leak(found[1].mean, baseline.mean, shield, shielded[1].mean if shielded else None, cost)


def floor(board: Board, preferred: str, letter: str) -> Floor | None:
    """That of the `preferred` defense if it certifies against this party, or else the highest."""
    found = {}
    for defense in board.deployable:
        settings = _settings(board, defense)
        trusted = settings.get("combine", settings).get("trusted", ())
        if letter not in trusted and (own := threats.certified(board, defense)):
            found[defense] = Floor(defense, own.mean, threats.is_empty(board, own))
    return found.get(preferred) or max(found.values(), key=lambda own: own.score, default=None)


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
