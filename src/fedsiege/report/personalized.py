"""The result files of one personalized study."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fedsiege.analysis import leads
from fedsiege.analysis.runs import StoredRun, cells_of
from fedsiege.analysis.statistics import Estimate, describe_mean, points
from fedsiege.papers import pfeddef as poster
from fedsiege.plan.graph import StudyOutline
from fedsiege.report.formats import TextTable
from fedsiege.report.personalized_figures import Point, tradeoff_chart, transfer_chart
from fedsiege.report.section import Section, Term
from fedsiege.store.store import Store

HEADINGS = {
    "accuracy": "Acc.",
    "cross_accuracy": "Clean, across clients",
    "adv_accuracy": "Adv. Acc.",
    "target_hit": "Target Hit",
}
MAX_MAPS = 12
_SHARE = "Adv. share: the part of the training images that were adversarial."


@dataclass(frozen=True)
class _Method:
    title: str
    runs: list[StoredRun]

    @property
    def role(self) -> str | None:
        return self.runs[0].row.role

    @property
    def threats(self) -> list[str]:
        return [part for part in self.runs[0].parts if part != "training"]

    @property
    def heading(self) -> str:
        diverged = sum(run.training.federation_outcome.diverged for run in self.runs)
        return self.title + (f" ({diverged} diverged)" if diverged else "")

    def estimate(self, score: str, part: str = "internal") -> Estimate:
        return Estimate.of(run.parts[part].numbers[score] for run in self.runs)


def _methods(runs: Sequence[StoredRun]) -> list[_Method]:
    return [_Method(columns["method"], members) for columns, members in cells_of(runs)]


def _scores(run: StoredRun, threat: str) -> dict[str, Any]:
    record = run.parts[threat]
    budget = record.evaluation.attack.model_dump(include={"norm", "epsilon", "units"})
    return {name: record.numbers[name] for name in poster.SCORES} | record.numbers | budget


def run_columns(run: StoredRun, study: StudyOutline) -> dict[str, Any]:
    """Its row of results.csv."""
    return run.columns | _scores(run, "internal") | _facts(run, study)


def _facts(run: StoredRun, study: StudyOutline) -> dict[str, Any]:
    outcome = run.training.federation_outcome.model_dump()
    return {"preset": study.preset} | outcome | {"key": run.row.key}


def _frames(
    runs: Sequence[StoredRun], store: Store, study: StudyOutline
) -> dict[str, pd.DataFrame]:
    results, evaluations, summary, pairs = [], [], [], []
    for run in runs:
        results.append(run_columns(run, study))
        evaluations += [
            run.columns | {"evaluation": threat} | _scores(run, threat) | _facts(run, study)
            for threat in run.parts
            if threat != "training"
        ]
        matrices = store.read(run.row.parts["internal"])[1]
        attacker, victim = np.indices(matrices["adv_accuracy"].shape).reshape(2, -1)
        scores = {name: matrices[name].ravel() for name in list(HEADINGS)[1:]}
        pairs.append(pd.DataFrame(run.columns | {"attacker": attacker, "victim": victim} | scores))
    dataset = runs[0].columns["dataset"]
    for method in _methods(runs):
        published = _published(dataset, method)
        for threat in method.threats:
            for score in HEADINGS:
                estimate = method.estimate(score, threat)
                summary.append(
                    {"dataset": dataset, "method": method.title, "evaluation": threat}
                    | {"score": score, "seeds": len(method.runs), "mean": estimate.mean}
                    | dict(zip(("ci_low", "ci_high"), estimate.bounds(), strict=True))
                    | {"poster": published.get(score) if threat == "internal" else None}
                )
    return {
        "results.csv": pd.DataFrame(results),
        "evaluations.csv": pd.DataFrame(evaluations),
        "summary.csv": pd.DataFrame(summary),
        "transfer.csv": pd.concat(pairs),
    }


def _published(dataset: str, method: _Method) -> dict[str, float]:
    values = poster.INTERNAL.get(dataset, {}).get(method.role or "", ())
    return dict(zip(poster.SCORES, values, strict=False))


def _beside_poster(title: str, dataset: str, methods: list[_Method], note: str) -> TextTable:
    groups = []
    for method in methods:
        share = method.estimate("adversarial_share", "training").mean
        ours = [method.estimate(score).percent() for score in HEADINGS]
        groups.append([[method.heading, "ours", *ours, f"{100 * share:.1f}"]])
        if published := _published(dataset, method):
            theirs = [f"{100 * published[s]:.0f}" if s in published else "" for s in HEADINGS]
            groups[-1].append(["", "poster", *theirs, ""])
    return TextTable(
        title, ["Method", "", *HEADINGS.values(), "Adv. share"], groups, f"{note} {_SHARE}"
    )


def _threat_table(dataset: str, methods: list[_Method], note: str) -> TextTable:
    threats = methods[0].threats
    rows = [
        [m.heading, m.estimate("cross_accuracy").percent()]
        + [m.estimate("adv_accuracy", threat).percent() for threat in threats]
        for m in methods
    ]
    header = ["Method", HEADINGS["cross_accuracy"], *threats]
    return TextTable(f"Adv. Acc. under each threat: {dataset}", header, [rows], note)


def _paired_table(dataset: str, methods: list[_Method], note: str) -> list[TextTable]:
    """The comparisons behind the poster's claims."""
    named = {method.role: method for method in reversed(methods)}
    claims = [("FedEM", "FedAvg"), ("Local", "FedEM"), ("FAT", "FedAvg"), ("pFedDef", "FedEM")]
    claims += [("pFedDef", "FAT"), ("Prop.", "No Prop.")]
    scores = [("internal", score) for score in HEADINGS]
    scores += [(threat, "adv_accuracy") for threat in methods[0].threats[1:]]

    def gap(first: _Method, second: _Method, threat: str, score: str) -> str:
        return first.estimate(score, threat).less(second.estimate(score, threat)).percent("+")

    rows = [
        [
            f"{named[a].title} minus {named[b].title}",
            *(gap(named[a], named[b], *score) for score in scores),
        ]
        for a, b in claims
        if a in named and b in named
    ]
    header = ["", *HEADINGS.values(), *(f"Adv. Acc., {threat}" for threat, _ in scores[4:])]
    title = f"Differences, paired by seed: {dataset}"
    return [TextTable(title, header, [rows], note)] if rows else []


def _lead(methods: list[_Method], what: str, score: str, threats: Sequence[str]) -> str:
    """A method is judged by its lowest score over the threats."""
    cases = {m.title: [m.estimate(score, threat) for threat in threats] for m in methods}
    lowest = {title: min(case.mean for case in own) for title, own in cases.items()}
    if best := leads.leader(cases):
        return f"The most accurate method {what} is {best}, at {points(lowest[best])}%."
    low, high = points(min(lowest.values())), points(max(lowest.values()))
    if len(methods) == 1:
        return f"The accuracy {what} is {high}%."
    return f"No method is shown to be the most accurate {what}. They range from {low}% to {high}%."


def _findings(methods: list[_Method], budget: str) -> list[str]:
    found = [
        f"Each client crafted inputs on its own model ({budget}) and sent them to the others.",
        _lead(methods, "on clean inputs", "accuracy", ["internal"]),
        _lead(methods, "under that attack", "adv_accuracy", ["internal"]),
    ]
    if len(threats := methods[0].threats) > 1:
        found.append(_lead(methods, "under the worst threat that was run", "adv_accuracy", threats))
    return found


def _terms(study: StudyOutline) -> dict[Term, str]:
    terms: dict[Term, str] = {}
    for row in study.rows:
        if row.method:
            terms.setdefault(("method", row.method), row.method)
    terms |= {("threat", part): part for part in study.rows[0].parts if part != "training"}
    return terms | {("score", score): heading for score, heading in HEADINGS.items()}


def section(
    name: str, study: StudyOutline, runs: Sequence[StoredRun], store: Store, caveat: str
) -> Section:
    methods, dataset = _methods(runs), runs[0].columns["dataset"]
    attack = runs[0].parts["internal"].evaluation.attack
    budget = f"{attack.norm} PGD with epsilon {attack.epsilon:g} in {attack.units} units"
    budget = budget.replace("pixels units", "[0, 1] pixels")
    note = f"{caveat} Percent: {describe_mean([len(methods[0].runs)])}; {budget}.".strip()
    if any(run.parts["internal"].numbers["skipped_attackers"] for run in runs):
        note += " Target Hit leaves out attackers who hold only the target class."
    layouts = {
        "The layout of Table 1: plain training": poster.TABLE_1,
        "The layout of Table 2: robustness propagation": poster.TABLE_2,
        "The layout of Figure 3: adversarial training": poster.FIGURE_3[3:],
    }
    poster_tables = [
        _beside_poster(f"{title} on {dataset}", dataset, chosen, note)
        for title, roles in layouts.items()
        if (chosen := [method for role in roles for method in methods if method.role == role])
    ]
    others = [method for method in methods if method.role is None]
    tables = (
        [_beside_poster(f"Other methods on {dataset}", dataset, others, note)] if others else []
    )
    tables += [_threat_table(dataset, methods, note)] if len(methods[0].threats) > 1 else []
    tables += _paired_table(dataset, methods, note)
    maps = {}
    for method in methods[:MAX_MAPS]:
        first = method.runs[0]  # clients differ from seed to seed, so maps cannot be averaged
        maps[method.title] = store.read(first.row.parts["internal"])[1]
    seed = runs[0].columns["seed"]
    return Section(
        _frames(runs, store, study),
        {m.title: {s: m.estimate(s).mean for s in HEADINGS} for m in methods},
        series="method",
        findings=_findings(methods, budget),
        terms=_terms(study),
        poster_tables=poster_tables,
        tables=tables,
        printed=[*poster_tables, *tables],
        charts={"figure_3": tradeoff_chart(_points(dataset, methods), dataset, caveat)},
        detail_charts={"transfer": transfer_chart(maps, f"{dataset}, seed {seed}", caveat)},
    )


def _points(dataset: str, methods: list[_Method]) -> dict[str, list[Point]]:
    ours, theirs = [], []
    for index, method in enumerate(methods):
        hardened = bool(method.runs[0].training.federation.adversarial)
        style = (method.title, index, hardened)
        ours.append(
            Point(
                *style,
                method.estimate("accuracy"),
                method.estimate("adv_accuracy"),
                method.estimate("adv_accuracy", "external")
                if "external" in method.threats
                else None,
            )
        )
        if published := _published(dataset, method):
            external = poster.EXTERNAL_ADV_ACCURACY.get(dataset, {}).get(method.role or "")
            accuracy, internal = (Estimate.of([published[score]]) for score in poster.SCORES[:2])
            outside = None if external is None else Estimate.of([external])
            theirs.append(Point(*style, accuracy, internal, outside))
    return {"Ours": ours} | ({"Published, at the poster's scale": theirs} if theirs else {})


def unfinished_section(
    study: StudyOutline, runs: Sequence[StoredRun], store: Store, caveat: str
) -> Section:
    """Each method on its own. A comparison would rest on different seeds."""
    frames = _frames(runs, store, study) if runs else {}
    threats = [part for part in study.rows[0].parts if part != "training"]
    cells, rows, missing = cells_of(runs, study.rows), [], []
    for columns, members in cells:
        method = _Method(columns["method"], members)
        scores = [method.estimate(s).percent() if members else "not run" for s in HEADINGS]
        rows.append([method.heading, str(len(members)), *scores])
        if not members:
            missing += [
                {"dataset": columns["dataset"], "method": method.title, "evaluation": threat}
                | {"score": score, "seeds": 0}
                | dict.fromkeys(("mean", "ci_low", "ci_high"), "not run")
                for threat in threats
                for score in HEADINGS
            ]
    summary = frames["summary.csv"].to_dict("records") if runs else []
    frames["summary.csv"] = pd.DataFrame([*summary, *missing])
    note = f"{caveat} Percent: {describe_mean(len(members) for _, members in cells)}.".strip()
    header = ["Method", "Seeds", *HEADINGS.values()]
    tables = [TextTable(study.rows[0].columns["dataset"], header, [rows], note)]
    findings = ["The comparisons and the figures are left out until every run is finished."]
    return Section(
        frames,
        {},
        series="method",
        findings=findings,
        terms=_terms(study),
        tables=tables,
        printed=tables,
    )
