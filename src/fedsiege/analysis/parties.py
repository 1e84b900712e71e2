"""What each run's defense concluded about each party."""

import math
from collections.abc import Sequence
from typing import Any

from fedsiege.analysis.runs import StoredRun
from fedsiege.settings.vertical.cell import PARTY_NAMES
from fedsiege.settings.vertical.defenses import Audit

EVALUATIONS = {"clean": "", "attacked": "attacked_"}
"""The start of each evaluation's names in a record's result."""
USEFUL_CORRELATION = 0.1
"""With two even classes, that is an AUC of about 56."""


def flag_curves(run: StoredRun) -> list[list[float]]:
    """For each party, the share of each epoch's batches in which it was flagged."""
    letters = PARTY_NAMES[: run.columns["parties"]]
    return [run.training.curves[f"flagged_{letter}"] for letter in letters]


def hostile(run: StoredRun) -> list[bool]:
    settings = run.training.settings
    by_server = settings["attack"]["name"] == "feature_reconstruction"
    attackers = () if by_server else settings["attackers"]
    return [letter in attackers for letter in PARTY_NAMES[: run.columns["parties"]]]


def _from_flags(curve: Sequence[float]) -> dict[str, Any]:
    """A party counts as named if it was flagged in most batches of the last epoch."""
    since = len(curve)
    while since and curve[since - 1] > 0.5:
        since -= 1
    named = since < len(curve)
    return {
        "standing": "distrusted" if named else "trusted",
        "since_epoch": since if named else None,
        "evidence": f"flagged in {curve[-1]:.0%} of the last epoch's batches",
        "used": True,
    }


def _within_evidence(verdict: dict[str, Any], run: StoredRun) -> dict[str, Any]:
    """`audit` stores "useless" for any party that it cannot show to be of use.

    That stands only if its held-out rows rule out a lean worth having. A lean of t standard errors
    on n rows is a correlation of about t / sqrt(n).
    """
    outer = run.training.settings["defense"]
    defense = outer.get("combine", outer)
    if verdict["standing"] != "useless" or defense["name"] != "audit" or not run.training_rows:
        return verdict
    rows = Audit.model_validate(defense).rows_held_out(run.training_rows)
    lean = verdict["evidence"].rpartition("(t = ")[2].removesuffix(")")
    if (float(lean) + 1.96) / math.sqrt(rows) < USEFUL_CORRELATION:
        return verdict
    evidence = f"consistent, but {rows:,} held-out rows are too few to tell its use (t = {lean})"
    return verdict | {"standing": "undecided", "evidence": evidence}


def verdicts(run: StoredRun, evaluation: str = "clean") -> list[dict[str, Any]]:
    own = run.training.result.get(f"{EVALUATIONS[evaluation]}verdicts")
    if not own:
        return [_from_flags(curve) for curve in flag_curves(run)]
    return [_within_evidence(verdict, run) for verdict in own]


def distrusted(run: StoredRun, evaluation: str = "clean") -> list[bool]:
    return [verdict["standing"] == "distrusted" for verdict in verdicts(run, evaluation)]


def judges(runs: Sequence[StoredRun]) -> bool:
    """Whether the defense of these runs ever points at a party."""
    return any("verdicts" in r.training.result or any(map(any, flag_curves(r))) for r in runs)


def rows(runs: Sequence[StoredRun], names: Sequence[str]) -> list[dict[str, Any]]:
    """The lines of `parties.csv`. Flags are the same for both evaluations, and stand once."""
    return [
        run.columns
        | {"evaluation": evaluation, "party": name, "attacks": attacks}
        | verdict
        | {"key": run.row.key}
        for run in runs
        for evaluation in (EVALUATIONS if "verdicts" in run.training.result else ["clean"])
        for name, attacks, verdict in zip(
            names, hostile(run), verdicts(run, evaluation), strict=False
        )
    ]
