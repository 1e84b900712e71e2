"""A leaderboard as tables, for people and for programs."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

from fedsiege.analysis import parties
from fedsiege.analysis.board import HARMFUL, Board, Share, Standing, condition_name, difference
from fedsiege.analysis.findings import party_worths
from fedsiege.analysis.statistics import SCORE_NAMES, Estimate, describe_mean
from fedsiege.papers.cc_vfed import Condition
from fedsiege.report.formats import TextTable


def _percent(estimate: Estimate | None, sign: str = "") -> str:
    return estimate.percent(sign) if estimate else "not run"


def _share(share: Share | None) -> str:
    return f"{share.value:.1%} ({share.count} of {share.of})" if share else "–"


def _name(standing: Standing) -> str:
    return standing.defense + (f" ({standing.diverged} diverged)" if standing.diverged else "")


def _scores(board: Board, standings: list[Standing], note: str) -> TextTable:
    rows = [
        [
            _name(s),
            *(_percent(s.clean), _percent(s.clean_cost, "+"), _percent(s.mean)),
            *(_percent(s.worst), condition_name(s.worst_condition), _percent(s.oracle_gap, "+")),
            _percent(s.attacked_worst),
        ]
        for s in standings
    ]
    alone = {name: board.clean(name) for name, role in board.roles.items() if role == "alone"}
    controls = [[name, _percent(score)] for name, score in alone.items()]
    controls.append(["majority class", f"{100 * board.majority:.1f}"])
    header = ["Defense", "Nobody attacks", "Clean cost", "Mean", "Worst case", "Worst attack"]
    header += ["Largest gap to oracle", "Worst case, attacked inputs"]
    inside = " inside CC-VFed's threat model" if board.conditions("inputs") else ""
    note += (
        f" Mean and worst case are over {len(board.ranked_conditions())} pairs of an attack and "
        f"its attackers{inside}, on clean test inputs; in the last column the attack goes on at "
        "inference. The oracle trains without the true attackers."
    )
    padded = [[*row, *[""] * (len(header) - 2)] for row in controls]
    return TextTable(f"Leaderboard: {board.title}", header, [rows, padded], note)


def _differences(board: Board, standings: list[Standing], note: str) -> list[TextTable]:
    best = next((s for s in standings if board.roles[s.defense] != "oracle"), None)
    if not best or len(standings) < 3:
        return []
    rows = [
        [
            s.defense,
            _percent(s.gain, "+"),
            difference(s.mean, best.mean).percent("+"),
            difference(s.worst, best.worst).percent("+"),
        ]
        for s in standings
    ]
    header = ["Defense", "Mean, less no defense's"]
    header += [f"{what}, less {best.defense}'s" for what in ("Mean", "Worst case")]
    return [TextTable(f"Differences, paired by seed: {board.title}", header, [rows], note)]


def _detection(board: Board, standings: list[Standing], caveat: str) -> list[TextTable]:
    rows = [
        [
            s.defense,
            *(_share(s.detection), "–" if s.delay is None else f"{s.delay:.1f}"),
            *(_share(s.false_accusations), _share(s.bystanders)),
        ]
        for s in standings
        if s.bystanders
    ]
    header = ["Defense", "Names every attacker", "Median delay, epochs"]
    header += ["Accuses someone, clean runs", "Accuses an honest party, attacked runs"]
    note = (
        f"{caveat} Naming and delay count the runs in which the attack costs the undefended model "
        f"{100 * HARMFUL:.0f} points or more. A defense that only flags batches names a party by "
        "flagging it in most of the last epoch."
    )
    return [TextTable(f"Detection: {board.title}", header, [rows], note.strip())] if rows else []


def _other_attacks(board: Board, standings: list[Standing], caveat: str) -> list[TextTable]:
    def cell(defense: str, condition: Condition) -> str:
        means = (board.estimate(defense, condition, e).mean for e in parties.EVALUATIONS)
        return " / ".join(f"{100 * mean:.1f}" for mean in means)

    defenses = [standing.defense for standing in standings]
    groups = [
        [[condition_name(c), *(cell(defense, c) for defense in defenses)] for c in conditions]
        for scope in ("audit", "outputs")
        if (conditions := board.conditions(scope))
    ]
    note = (
        f"{caveat} Mean {SCORE_NAMES[board.score]} in percent, on clean / attacked test inputs. "
        "two_faced and ambush are aimed at audit. Attacks on outputs lie outside CC-VFed's threat "
        "model."
    )
    title = f"Attacks on audit and on outputs: {board.title}"
    return [TextTable(title, ["Attack", *defenses], groups, note.strip())] if groups else []


def tables(board: Board, caveat: str) -> list[TextTable]:
    if not (standings := board.standings()):
        return []
    seeds = describe_mean([len(standings[0].mean.sample)])
    note = f"{caveat} Test {SCORE_NAMES[board.score]} in percent: {seeds}.".strip()
    return [
        _scores(board, standings, note),
        *_differences(board, standings, note),
        *_detection(board, standings, caveat),
        *_other_attacks(board, standings, caveat),
    ]


def party_table(board: Board, names: Sequence[str], caveat: str) -> list[TextTable]:
    worths = party_worths(board, names)
    if not any(worth.adds or worth.alone for worth in worths):
        return []
    rows = [
        [
            w.name,
            *(e.percent(s) if e else "not run" for e, s in ((w.alone, ""), (w.adds, "+"))),
            *((w.harm.percent(), w.attack) if w.harm else ("not run", "")),
            w.audit or "not run",
        ]
        for w in worths
    ]
    header = ["Party", "Alone", "Adds", "Could cost", "By", "Audit of its real data"]
    seeds = describe_mean([len(next(iter(board.cells[board.first.columns["defense"]].values())))])
    note = (
        f"{caveat} Test {SCORE_NAMES[board.score]} in percent: {seeds}. Adds: what the model "
        "loses without the party. Could cost: what it loses, undefended, under the party's worst "
        "simulated attack."
    )
    return [TextTable(f"Parties: {board.title}", header, [rows], note.strip())]


def _columns(standing: Standing) -> dict[str, Any]:
    columns: dict[str, Any] = {}
    for field in fields(standing):
        name, value = field.name, getattr(standing, field.name)
        if name == "worst_condition":
            columns |= dict(zip(("worst_attack", "worst_attacker"), value, strict=True))
        elif name in ("detection", "false_accusations", "bystanders"):
            columns |= {name: value and value.value, f"{name}_runs": value and value.of}
        elif name in ("defense", "delay", "diverged"):
            columns[name] = value
        else:
            columns |= {name: value and value.mean, f"{name}_margin": value and value.margin}
    return columns


def rows(board: Board) -> list[dict[str, Any]]:
    """The lines of `leaderboard.csv`."""
    setup = {name: board.first.columns[name] for name in ("dataset", "parties", "activation")}
    return [setup | {"score": board.score} | _columns(s) for s in board.standings()]
