"""A leaderboard as tables, for people and for programs."""

from collections.abc import Sequence
from typing import Any

from fedsiege.analysis import leads, parties
from fedsiege.analysis.board import Board, Case, condition_name
from fedsiege.analysis.detection import HARMFUL, Share
from fedsiege.analysis.findings import party_worths
from fedsiege.analysis.standings import Standing
from fedsiege.analysis.statistics import SCORE_NAMES, Estimate, describe_mean, points
from fedsiege.papers.cc_vfed import Condition
from fedsiege.report.formats import TextTable


def _percent(estimate: Estimate | None, sign: str = "") -> str:
    return estimate.percent(sign) if estimate else "not run"


def _share(share: Share | None) -> str:
    return f"{share.value:.1%} ({share.count} of {share.of})" if share else "–"


def _name(standing: Standing) -> str:
    return standing.defense + (f" ({standing.diverged} diverged)" if standing.diverged else "")


def _scores(board: Board, standings: list[Standing], note: str) -> TextTable:
    rows = {
        s.defense: [
            _name(s),
            _percent(s.overall_worst),
            s.overall_worst_case.name,
            _percent(s.worst),
            _percent(s.mean),
            _percent(s.clean),
            _percent(s.clean_cost),
        ]
        for s in sorted(standings, key=lambda standing: -standing.overall_worst.mean)
    }
    deployable = [rows.pop(defense) for defense in list(rows) if defense in board.deployable]
    alone = {name: board.clean(name) for name, role in board.roles.items() if role == "alone"}
    controls = {name: _percent(score) for name, score in alone.items()}
    controls["the mean" if board.score == "r2" else "majority class"] = points(board.majority)
    core = "input attacks" if board.conditions("inputs") else "attacks in training"
    header = ["Defense", "Worst case", "Which is", f"Worst case, {core} only"]
    header += [f"Mean, {core} only", "Nobody attacks", "Clean cost"]
    note += (
        " The worst case covers every attack that was run, also when it goes on while the model is "
        f"in use. The {core} are {len(board.core_cases())} pairs of an attack and its attackers, "
        "scored on clean test inputs. The clean cost is what a defense loses when nobody attacks. "
        "The order of the rows is no verdict. Controls, which cannot be deployed, come last."
    )
    baselines = [[name, "", "", "", "", score, ""] for name, score in controls.items()]
    groups = [deployable, [*rows.values(), *baselines]]
    return TextTable(f"Which defense holds? {board.title}", header, groups, note)


def _differences(board: Board, standings: list[Standing], note: str) -> list[TextTable]:
    plain = next((s for s in standings if board.roles[s.defense] == "none"), None)
    if not plain or len(standings) < 2:
        return []
    rows = [
        [
            s.defense,
            s.overall_worst.less(plain.overall_worst).percent("+"),
            s.worst.less(plain.worst).percent("+"),
            _percent(s.gain, "+"),
            _percent(s.oracle_gap),
        ]
        for s in standings
        if s is not plain
    ]
    core = "input attacks" if board.conditions("inputs") else "attacks in training"
    header = ["Defense", "Worst case", f"Worst case, {core} only", f"Mean, {core} only"]
    header += [f"Largest shortfall from the oracle, {core} only"]
    title = f"Gains over no defense, paired by seed: {board.title}"
    return [TextTable(title, header, [rows], f"{note} {leads.RULE}")]


def _detection(board: Board, standings: list[Standing], caveat: str) -> list[TextTable]:
    rows = [
        [
            s.defense,
            _share(s.detection.caught),
            "–" if s.detection.delay is None else f"{s.detection.delay:.1f}",
            _share(s.detection.false_accusations),
            _share(s.detection.bystanders),
        ]
        for s in standings
        if s.detection.bystanders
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
        means = (board.estimate(defense, Case(condition, e)).mean for e in parties.EVALUATIONS)
        return " / ".join(map(points, means))

    defenses = [standing.defense for standing in standings]
    groups = [
        [[condition_name(c), *(cell(defense, c) for defense in defenses)] for c in conditions]
        for scope in ("audit", "outputs")
        if (conditions := board.conditions(scope))
    ]
    note = (
        f"{caveat} Mean {SCORE_NAMES[board.score]} in percent, on clean / attacked test inputs. "
        "These attacks are aimed at a defense, or change a party's outputs. CC-VFed has neither."
    )
    title = f"Beyond the input attacks: {board.title}"
    return [TextTable(title, ["Attack", *defenses], groups, note.strip())] if groups else []


def tables(board: Board, standings: list[Standing], caveat: str) -> list[TextTable]:
    if not standings:
        return []
    note = f"{caveat} Test {SCORE_NAMES[board.score]} in percent: {describe_mean([board.seeds])}."
    found = [
        _scores(board, standings, note.strip()),
        *_differences(board, standings, note.strip()),
        *_detection(board, standings, caveat),
        *_other_attacks(board, standings, caveat),
    ]
    return [table.without_empty_columns() for table in found]


def party_table(
    board: Board, names: Sequence[str], caveat: str, with_gains: bool = True
) -> list[TextTable]:
    worths = party_worths(board, names)
    if not any(worth.adds or worth.alone for worth in worths):
        return []
    rows = [
        [
            w.name,
            _percent(w.alone),
            _percent(w.adds, "+") if with_gains else "",
            _percent(w.harm),
            w.attack,
            w.audit or "not run",
        ]
        for w in worths
    ]
    header = ["Party", "Alone", "Adds", "Could cost", "By", "Audit of its real data"]
    seeds = describe_mean([board.seeds])
    note = (
        f"{caveat} Test {SCORE_NAMES[board.score]} in percent: {seeds}. "
        + "Adds: what the model loses without the party. " * with_gains
        + "Could cost: what the model loses, undefended, under the party's worst simulated attack."
    )
    return [
        TextTable(f"Parties: {board.title}", header, [rows], note.strip()).without_empty_columns()
    ]


def _estimate(name: str, value: Estimate | None) -> dict[str, Any]:
    return {name: value and value.mean, f"{name}_margin": value and value.margin}


def _rate(name: str, share: Share | None) -> dict[str, Any]:
    return {name: share and share.value, f"{name}_runs": share and share.of}


def row(board: Board, standing: Standing) -> dict[str, Any]:
    """A line of `leaderboard.csv`."""
    overall = standing.overall_worst_case
    return {
        **{name: board.first.columns[name] for name in ("dataset", "parties", "activation")},
        "score": board.score,
        "defense": standing.defense,
        **_estimate("clean", standing.clean),
        **_estimate("clean_cost", standing.clean_cost),
        **_estimate("mean", standing.mean),
        **_estimate("gain", standing.gain),
        **_estimate("worst", standing.worst),
        "worst_attack": standing.worst_case.condition[0],
        "worst_attacker": standing.worst_case.condition[1],
        **_estimate("oracle_gap", standing.oracle_gap),
        **_estimate("attacked_worst", standing.attacked_worst),
        **_rate("detection", standing.detection.caught),
        **_rate("false_accusations", standing.detection.false_accusations),
        **_rate("bystanders", standing.detection.bystanders),
        "delay": standing.detection.delay,
        "diverged": standing.diverged,
        **_estimate("overall_worst", standing.overall_worst),
        "overall_worst_attack": overall.condition[0],
        "overall_worst_attacker": overall.condition[1],
        "overall_worst_evaluation": overall.evaluation,
    }
