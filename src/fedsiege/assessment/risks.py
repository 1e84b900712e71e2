"""Which defense the label holder should deploy, and what a partner can still do under it."""

from collections.abc import Sequence
from dataclasses import dataclass

from fedsiege.analysis import leads, threats
from fedsiege.analysis.board import EVERY_SCOPE, Board, Case, cases
from fedsiege.settings.vertical.defenses import DefenseSettings

NOTABLE_LEAK = 0.05
"""A guess that beats the partner's own features by less does not justify label protection."""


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

    @property
    def protects_labels(self) -> bool:
        return self.defense != self.robust


def _settings(board: Board, defense: str) -> DefenseSettings:
    return board.runs(defense)[0].training.cell.defense


def _wraps(board: Board, shield: str, inner: str) -> bool:
    return _settings(board, shield).against_poisoning == _settings(board, inner)


def _shield(board: Board, inner: str) -> str | None:
    """The first shield around this defense, or else around any."""
    shields = [name for name in board.deployable if _settings(board, name).protects_labels]
    return min(shields, key=lambda name: not _wraps(board, name, inner), default=None)


def _cost(board: Board, inner: str, shield: str) -> float | None:
    plain, shielded = board.clean(inner), board.clean(shield)
    return plain.mean - shielded.mean if plain and shielded else None


def recommended(board: Board, partners: Sequence[str], gain: float | None) -> Recommendation | None:
    """None if nobody attacks. `gain` is what the partners add together, if any is worth taking.

    Every partner is in the model, so a shield is added if any of them learns the labels. It is left
    off only if it costs all that the partners add.
    """
    plain = [name for name in board.deployable if not _settings(board, name).protects_labels]
    if not ((among := board.every_case()) and plain):
        return None
    scores = {d: [board.estimate(d, case) for case in among] for d in plain}
    ranked = sorted(scores, key=lambda d: -min(score.mean for score in scores[d]))
    default = board.with_role("audit") or ranked[0]
    better = [d for d in ranked if d != default and leads.beats(scores[d], scores[default])]
    robust = better[0] if better else default
    for found in filter(None, (leak(board, robust, party) for party in partners)):
        affordable = found.cost is not None and (gain is None or found.cost < gain)
        if found.matters and affordable and found.shield and _wraps(board, found.shield, robust):
            return Recommendation(found.shield, robust, bool(better))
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
        trusted = _settings(board, defense).named_parties()
        if letter not in trusted and (certified := threats.certified(board, defense)):
            found[defense] = Floor(defense, certified.mean, threats.is_empty(board, certified))
    return found.get(preferred) or max(found.values(), key=lambda floor: floor.score, default=None)


def risk(board: Board, defense: str, party: str) -> Risk | None:
    """None if the party never attacks on its own."""
    if not (attacks := [c for c in board.conditions(*EVERY_SCOPE) if c[1] == party]):
        return None
    worst = (
        board.worst(defense, cases(attacks, evaluation)) for evaluation in ("clean", "attacked")
    )
    in_training, in_use = (Harm(case.condition[0], score.mean) for case, score in worst)
    honest, oracle = board.clean(defense), board.with_role("oracle")
    without = board.estimate(oracle, Case(attacks[0])).mean if oracle else None
    if board.first.columns["parties"] == 1:
        without = board.majority
    return Risk(in_training, in_use, honest.mean if honest else None, without)
