"""What a vertical study found, in plain words, and what each party is worth."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from fedsiege.analysis import leads, parties
from fedsiege.analysis.board import EVERY_SCOPE, Board, Case, cases
from fedsiege.analysis.statistics import COLLAPSE_MARGIN, SCORE_NAMES, Estimate, blind_guess, points

NOTABLE = 0.01
"""A smaller difference is not worth a sentence."""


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
    own = [c for c in board.conditions(*EVERY_SCOPE) if c[1] == name]
    alone = [d for d, role in board.roles.items() if role == "alone"]
    adds = harm = None
    attack = standing = ""
    if joint and own and oracle:
        adds = joint.less(board.estimate(oracle, Case(own[0])))
    if joint and own and plain:
        case, worst = board.worst(plain, cases(own, *parties.EVALUATIONS))
        harm, attack = joint.less(worst), case.condition[0]
    if audit and (honest := board.conditions(None)):
        runs = board.cells[audit][honest[0]]
        counts = Counter(parties.verdicts(run)[index].standing for run in runs)
        standing = ", ".join(f"{word} in {n} of {len(runs)}" for word, n in counts.most_common())
    return Worth(name, board.clean(alone[index]) if alone else None, adds, harm, attack, standing)


def party_worths(board: Board, names: Sequence[str]) -> list[Worth]:
    return [_worth(board, *pair) for pair in enumerate(names[: board.first.columns["parties"]])]


def _about_gains(board: Board, worths: Sequence[Worth]) -> list[str]:
    found = []
    adds = sorted(((w.adds, w.name) for w in worths if w.adds), key=lambda pair: -pair[0].mean)
    if useful := [f"{name} adds {points(e.mean)} points" for e, name in adds if e.is_a_gain]:
        split = "" if board.overlap else " on these test rows"
        found.append(f"Given the other parties, {', '.join(useful)}{split}.")
    unclear = [(e, name) for e, name in adds if not e.is_a_gain]
    if unsure := [
        f"{name} adds {points(e.mean)} points" for e, name in unclear if e.mean >= NOTABLE
    ]:
        found.append(f"{', '.join(unsure)} here, but these seeds cannot rule out chance.")
    if idle := [name for e, name in unclear if e.mean < NOTABLE]:
        found.append(f"Given the others, no gain beyond chance was measured for {', '.join(idle)}.")
    return found


def _about_harm(worths: Sequence[Worth]) -> list[str]:
    found = []
    harms = sorted(((w.harm, w) for w in worths if w.harm), key=lambda pair: -pair[0].mean)
    if harms := [(harm, w) for harm, w in harms if harm.mean >= NOTABLE]:
        listed = "; ".join(
            f"by {points(harm.mean)} points if {w.name} attacks ({w.attack})" for harm, w in harms
        )
        found.append(f"With no defense, the score can fall {listed}.")
    found += [
        f"With no attack simulated, audit found {w.name} {w.audit} runs. parties.csv has why."
        for w in worths
        if "distrusted" in w.audit
    ]
    return found


def _worst(board: Board, defense: str, among: Sequence[Case]) -> str:
    case, worst = board.worst(defense, among)
    hopeless = worst.mean <= board.majority + COLLAPSE_MARGIN
    return f"{points(worst.mean)} ({case.name}{'; no better than guessing' * hopeless})"


def _about_worst_cases(board: Board, among: Sequence[Case]) -> str:
    """The rest of a sentence that has named the cases."""
    scores = {d: [board.estimate(d, case) for case in among] for d in board.deployable}
    plain, oracle = board.with_role("none"), board.with_role("oracle")
    if not plain:
        each = ", ".join(f"{_worst(board, defense, among)} with {defense}" for defense in scores)
        return f"the worst case is {each}. To name a lead, the study needs the defense none."
    undefended = _worst(board, plain, among)
    if len(scores) == 1:
        return f"the worst case is {undefended}."
    if (best := leads.leader(scores)) and best != plain:
        text = f"{best} holds best: its worst case is {_worst(board, best, among)}, against "
        text += f"{points(board.worst(plain, among)[1].mean)} with no defense"
        if oracle:
            text += f" and {points(board.worst(oracle, among)[1].mean)} without the attackers"
        return f"{text}."
    if helpful := [d for d in scores if leads.beats(scores[d], scores[plain])]:
        each = ", ".join(f"{d} to {points(board.worst(d, among)[1].mean)}" for d in helpful)
        return (
            f"the worst case with no defense is {undefended}. These raise it: {each}. The seeds "
            "do not show which defense is best."
        )
    return f"the worst case with no defense is {undefended}. Nothing is shown to raise it."


def _about_defenses(board: Board) -> list[str]:
    every, core = board.every_case(), board.core_cases()
    if not (every and board.deployable):
        return []
    found = [f"Over every attack that was run, {_about_worst_cases(board, every)}"]
    gaps = (board.worst(d, core)[1].mean - board.worst(d, every)[1].mean for d in board.deployable)
    if max(gaps) >= NOTABLE:
        attacks = "the input attacks of CC-VFed's threat model"
        attacks = attacks if board.conditions("inputs") else "attacks in training"
        found.append(
            f"Over only {attacks}, with clean test inputs, {_about_worst_cases(board, core)}"
        )
    plain = board.clean(board.with_role("none"))
    costs = {d: plain.less(own) for d in board.deployable if plain and (own := board.clean(d))}
    if dear := [f"{d} costs {cost.percent()} points" for d, cost in costs.items() if cost.low > 0]:
        found.append(f"When nobody attacks, {', '.join(dear)}.")
    return found


def sentences(board: Board, names: Sequence[str], with_gains: bool = True) -> list[str]:
    """A study with a decision leaves the score and the gains to that."""
    found, worths = [], party_worths(board, names)
    if with_gains and (joint := board.clean(board.with_role("none"))):
        found.append(
            f"With everyone honest, the joint model's test {SCORE_NAMES[board.score]} is "
            f"{points(joint.mean)}%; always guessing {blind_guess(board.score)} gives "
            f"{points(board.majority)}%."
        )
        found += _about_gains(board, worths)
    found += _about_harm(worths) + _about_defenses(board)
    runs = [run for defense in board.cells for run in board.runs(defense)]
    if diverged := sum(run.training.outcome.diverged for run in runs):
        found.append(f"{diverged} of {len(runs)} runs diverged, and count in every mean.")
    return found
