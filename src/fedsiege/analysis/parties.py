"""What each run's defense concluded about each party."""

import math
from collections.abc import Sequence

from fedsiege.analysis.runs import StoredRun
from fedsiege.settings.vertical.cell import PARTY_NAMES
from fedsiege.settings.vertical.defenses import Audit
from fedsiege.store.outcomes import Evidence, PartyVerdict

EVALUATIONS = ("clean", "attacked")
"""The test inputs that a run is scored on."""
USEFUL_CORRELATION = 0.1
"""With two even classes, that is an AUC of about 56."""


def flag_curves(run: StoredRun) -> list[list[float]]:
    """For each party, the share of each epoch's batches in which it was flagged."""
    letters = PARTY_NAMES[: run.columns["parties"]]
    return [run.training.curves[f"flagged_{letter}"] for letter in letters]


def hostile(run: StoredRun) -> list[bool]:
    cell = run.training.cell
    by_server = cell.attack.name == "feature_reconstruction"
    attackers = () if by_server else cell.attackers
    return [letter in attackers for letter in PARTY_NAMES[: cell.parties]]


def _from_flags(curve: Sequence[float]) -> PartyVerdict:
    """A party counts as named if it was flagged in most batches of the last epoch."""
    since = len(curve)
    while since and curve[since - 1] > 0.5:
        since -= 1
    named = since < len(curve)
    return PartyVerdict(
        standing="distrusted" if named else "trusted",
        since_epoch=since if named else None,
        evidence=Evidence(finding="flagged", value=curve[-1]),
        used=True,
    )


def _within_evidence(verdict: PartyVerdict, run: StoredRun) -> PartyVerdict:
    """`audit` stores "useless" for any party that it cannot show to be of use.

    That stands only if its held-out rows rule out a lean worth having. A lean of t standard errors
    on n rows is a correlation of about t / sqrt(n).
    """
    audit, evidence = run.training.cell.defense.against_poisoning, verdict.evidence
    if not (isinstance(audit, Audit) and isinstance(evidence, Evidence) and run.training_rows):
        return verdict
    rows, lean = audit.rows_held_out(run.training_rows), evidence.value or 0
    if verdict.standing != "useless" or (lean + 1.96) / math.sqrt(rows) < USEFUL_CORRELATION:
        return verdict
    too_few = Evidence(finding="too_few_rows", value=evidence.value, rows=rows)
    return verdict.model_copy(update={"standing": "undecided", "evidence": too_few})


def verdicts(run: StoredRun, evaluation: str = "clean") -> list[PartyVerdict]:
    given = run.training.outcome.evaluations[evaluation].verdicts
    if not given:
        return [_from_flags(curve) for curve in flag_curves(run)]
    return [_within_evidence(verdict, run) for verdict in given]


def distrusted(run: StoredRun, evaluation: str = "clean") -> list[bool]:
    return [verdict.standing == "distrusted" for verdict in verdicts(run, evaluation)]


def judges(runs: Sequence[StoredRun]) -> bool:
    """Whether the defense of these runs ever points at a party."""
    return any(run.training.outcome.verdicts or any(map(any, flag_curves(run))) for run in runs)
