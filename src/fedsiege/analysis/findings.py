"""What a vertical study found, in plain words, and what each party is worth."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from fedsiege.analysis import parties
from fedsiege.analysis.board import CONTROLS, Board, Standing, condition_name, difference
from fedsiege.analysis.statistics import SCORE_NAMES, Estimate

NOTABLE = 0.01
"""A smaller difference is not worth a sentence, nor a change of defense."""


@dataclass(frozen=True)
class Worth:
    name: str
    alone: Estimate | None
    adds: Estimate | None
    """What the undefended model loses if the party never takes part."""
    harm: Estimate | None
    """What it loses under the party's worst attack, on clean or attacked inputs."""
    attack: str
    audit: str


def _worth(board: Board, index: int, name: str) -> Worth:
    plain, oracle, audit = map(board.with_role, ("none", "oracle", "audit"))
    joint = board.clean(plain)
    own = [c for c in board.conditions("inputs", "audit") if c[1] == name]
    alone = [d for d, role in board.roles.items() if role == "alone"]
    adds = harm = None
    attack = standing = ""
    if joint and own and oracle:
        adds = difference(joint, board.estimate(oracle, own[0]))
    if joint and own and plain:
        each = (board.worst(plain, own, evaluation) for evaluation in parties.EVALUATIONS)
        (attack, _), worst = min(each, key=lambda pair: pair[1].mean)
        harm = difference(joint, worst)
    if audit and (honest := board.conditions(None)):
        runs = board.cells[audit][honest[0]]
        counts = Counter(parties.verdicts(run)[index]["standing"] for run in runs)
        standing = ", ".join(f"{word} in {n} of {len(runs)}" for word, n in counts.most_common())
    return Worth(name, board.clean(alone[index]) if alone else None, adds, harm, attack, standing)


def party_worths(board: Board, names: Sequence[str]) -> list[Worth]:
    return [_worth(board, *pair) for pair in enumerate(names[: board.first.columns["parties"]])]


def _points(estimate: Estimate) -> str:
    return f"{100 * estimate.mean:.1f}"


def _clear(estimate: Estimate) -> bool:
    """Whether a difference is above zero by more than chance. One seed cannot tell."""
    return estimate.mean > estimate.margin


def _about_parties(board: Board, names: Sequence[str]) -> list[str]:
    worths, found = party_worths(board, names), []
    adds = sorted(((w.adds, w.name) for w in worths if w.adds), key=lambda pair: -pair[0].mean)
    if useful := [f"{name} adds {_points(e)} points" for e, name in adds if _clear(e)]:
        found.append(f"Given the other parties, {', '.join(useful)}.")
    unclear = [(e, name) for e, name in adds if not _clear(e)]
    if unsure := [f"{name} adds {_points(e)} points" for e, name in unclear if e.mean >= NOTABLE]:
        found.append(f"{', '.join(unsure)} here, but these seeds cannot rule out chance.")
    if idle := [name for e, name in unclear if e.mean < NOTABLE]:
        found.append(f"Given the others, no gain beyond chance was measured for {', '.join(idle)}.")
    harms = sorted(((w.harm, w) for w in worths if w.harm), key=lambda pair: -pair[0].mean)
    if harms:
        listed = ", ".join(f"{w.name} {_points(harm)} ({w.attack})" for harm, w in harms)
        found.append(f"With no defense, a hostile party could cost this many points: {listed}.")
    found += [
        f"With no attack simulated, audit found {w.name} {w.audit} runs. parties.csv has why."
        for w in worths
        if "distrusted" in w.audit
    ]
    return found


def recommended(board: Board) -> Standing | None:
    """The defense with the best worst case, of those that one can deploy."""
    return next((s for s in board.standings() if board.roles[s.defense] not in CONTROLS), None)


def _about_defenses(board: Board) -> list[str]:
    best, standings = recommended(board), {s.defense: s for s in board.standings()}
    if not best:
        return []
    plain, oracle = (standings.get(board.with_role(role) or "") for role in ("none", "oracle"))
    worst = f"{_points(best.worst)} ({condition_name(best.worst_condition)})"
    if len(standings) == 1:
        return [f"The worst attack leaves {worst}."]
    if plain and best.worst.mean - plain.worst.mean < NOTABLE:
        return [f"None of the defenses adds a point to the worst case, {_points(plain.worst)}."]
    text = f"Of the defenses tried, {best.defense} holds best: its worst case is {worst}"
    text += f", against {_points(plain.worst)} with no defense" if plain else ""
    text += f" and {_points(oracle.worst)} without the attackers." if oracle else "."
    if best.clean_cost:
        text += f" When nobody attacks, it changes the score by {-100 * best.clean_cost.mean:+.1f}."
    found = [text]
    others = (s for s in standings.values() if s.defense != best.defense)
    rivals = (s for s in others if board.roles[s.defense] not in (*CONTROLS, "none"))
    if close := [s.defense for s in rivals if not _clear(difference(best.worst, s.worst))]:
        found.append(f"These seeds cannot tell its worst case from that of {', '.join(close)}.")
    condition, in_use = board.worst(best.defense, board.conditions(*_EVERY_SCOPE), "attacked")
    if best.worst.mean - in_use.mean >= NOTABLE:
        found.append(
            f"If an attack goes on while the model is in use, {best.defense} can still fall to "
            f"{_points(in_use)} ({condition_name(condition)})."
        )
    return found


_EVERY_SCOPE = ("inputs", "audit", "outputs")


def sentences(board: Board, names: Sequence[str]) -> list[str]:
    found = []
    if joint := board.clean(board.with_role("none")):
        found.append(
            f"With everyone honest, the joint model's test {SCORE_NAMES[board.score]} is "
            f"{_points(joint)}%; always guessing the commonest class gives "
            f"{100 * board.majority:.1f}%."
        )
    found += _about_parties(board, names) + _about_defenses(board)
    runs = [run for cells in board.cells.values() for own in cells.values() for run in own]
    if diverged := sum(run.training.result["diverged"] for run in runs):
        found.append(f"{diverged} of {len(runs)} runs diverged, and count in every mean.")
    return found
