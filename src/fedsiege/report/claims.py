"""The verdicts on a paper's claims, for people and for programs."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, get_args

from fedsiege.analysis.evidence import Evidence, PersonalizedEvidence
from fedsiege.analysis.statistics import points
from fedsiege.analysis.verdicts import Judgment, Verdict
from fedsiege.papers import cc_vfed, pfeddef
from fedsiege.report.formats import TextTable
from fedsiege.settings.fields import counted

_DATASETS = cc_vfed.DATASETS | pfeddef.DATASETS


def paper_of(evidence: Evidence) -> str:
    return pfeddef.NAME if isinstance(evidence, PersonalizedEvidence) else cc_vfed.NAME


def setting(evidence: Evidence) -> str:
    text = f"{paper_of(evidence)} on {_DATASETS.get(evidence.dataset, evidence.dataset)}"
    return f"{text}, not in its own setting" if evidence.caveat else text


def was_tested(evidence: Evidence) -> bool:
    return any(judgment.ours for judgment in evidence.judgments())


def tally(judgments: Sequence[Judgment]) -> str:
    counts = Counter(judgment.verdict for judgment in judgments)
    listed = ", ".join(f"{own}: {counts[own]}" for own in get_args(Verdict) if counts[own])
    return f"{counted(len(judgments), 'claim')} ({listed})"


def _row(judgment: Judgment) -> list[str]:
    claim, compares = judgment.claim, judgment.claim.compares
    if 0 < judgment.pairs_run < len(claim.pairs):
        compares += f", in {judgment.pairs_run} of {len(claim.pairs)} cells"
    return [
        claim.text,
        judgment.verdict + ", by under half as much" * judgment.is_far_smaller,
        judgment.ours.percent("+") if judgment.ours else "",
        "" if judgment.published is None else points(judgment.published, "+"),
        compares,
    ]


def table(evidence: Evidence, title: str | None = None) -> TextTable:
    judgments, theirs = evidence.judgments(), "Published"
    seeds = sorted({len(own.ours.sample) for own in judgments if own.ours})
    note = f"{evidence.caveat} Seeds: {' to '.join(map(str, sorted({*seeds[:1], *seeds[-1:]})))}."
    if not isinstance(evidence, PersonalizedEvidence):
        note += (
            " Test accuracy. Unless a claim says otherwise: two parties, an ELU server, and the "
            f"paper's choice of variant ({cc_vfed.PREFERRED[evidence.dataset]})."
        )
    elif evidence.compared_with != evidence.dataset:
        theirs += f", {_DATASETS[evidence.compared_with]}"
    header = ["Claim", "Verdict", "Ours", theirs, "What is compared"]
    rows = [_row(judgment) for judgment in judgments]
    return TextTable(title or f"Claims of {setting(evidence)}", header, [rows], note.strip())


def rows(evidence: Evidence) -> list[dict[str, Any]]:
    """The lines of `claims.csv`."""
    return [
        {
            "paper": paper_of(evidence),
            "dataset": evidence.dataset,
            "claim": own.claim.text,
            "verdict": own.verdict,
            "difference": own.ours and own.ours.mean,
            "ci_low": own.ours and own.ours.low,
            "ci_high": own.ours and own.ours.high,
            "published": own.published,
            "seeds": len(own.ours.sample) if own.ours else 0,
            "cells_run": own.pairs_run,
            "cells": len(own.claim.pairs),
            "caveat": evidence.caveat,
        }
        for own in evidence.judgments()
    ]
