"""`verdict.json`: the label holder's decision, for programs. Scores and gains are fractions."""

import json
from dataclasses import asdict
from typing import Any

from fedsiege.analysis.statistics import Estimate
from fedsiege.assessment.decision import Assessment, Partner
from fedsiege.plan.graph import FORMAT
from fedsiege.report import decision
from fedsiege.report.section import SIMULATED
from fedsiege.tables import wording

NAME = "verdict.json"


def _gain(estimate: Estimate | None) -> dict[str, float] | None:
    if estimate is None:
        return None
    return {"gain": estimate.mean, "low": estimate.low, "high": estimate.high}


def _partner(partner: Partner, found: Assessment) -> dict[str, Any]:
    value, rows = partner.value, found.rows
    conditions = decision.conditions(partner, found).items()
    return {
        **(_gain(value.gain) or {}),
        "verdict": value.verdict,
        "advice": decision.advice(partner, found),
        "reason": decision.reason(partner, rows),
        "conditions": [{"kind": kind, "text": text} for kind, text in conditions],
        "doubt": value.doubt,
        "rows_needed": value.rows_needed(rows),
        "coverage": partner.rows / rows,
        "covered": _gain(value.covered),
        "boosting": _gain(value.boosting),
        "leaks": [giveaway.column or wording.LIST_OF_IDS for giveaway in partner.giveaways],
        "risk": partner.risk and asdict(partner.risk),
        "label_leak": partner.label_leak and asdict(partner.label_leak),
        "certified": partner.floor and asdict(partner.floor),
    }


def _warnings(found: Assessment) -> list[str]:
    texts = [*decision.warnings(found), *map(wording.describe, found.facts.notices)]
    return [*texts, SIMULATED] if found.defense else texts


def text(found: Assessment) -> str:
    network, boosting = found.network, found.boosting
    content = {
        "format": FORMAT,
        "label": found.dataset.label,
        "rows": found.rows,
        "score": found.score,
        "min_gain": found.partners[0].value.min_gain,
        "alone": network.alone.mean,
        "together": network.together.mean,
        "together_margin": network.together.margin,
        "boosting": {"alone": boosting.alone.mean, "together": boosting.together.mean},
        "mae": found.errors and dict(zip(("alone", "together"), found.errors, strict=True)),
        "defense": found.defense and found.defense.defense,
        "finished": found.finished,
        "warnings": _warnings(found),
        "partners": {partner.name: _partner(partner, found) for partner in found.partners},
    }
    return json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n"
