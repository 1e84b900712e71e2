"""What a report says of each paper: its claims, how well it reproduces, and its tables."""

from collections import Counter
from collections.abc import Mapping, Sequence

from fedsiege.analysis.evidence import Evidence, PersonalizedEvidence, VerticalEvidence
from fedsiege.papers import cc_vfed, pfeddef
from fedsiege.report import cc_vfed as numbered
from fedsiege.report import claims, reproduction
from fedsiege.report.section import PaperPart, Section
from fedsiege.settings.suite import PAPER_TABLES

_VERTICAL_TERMS = {
    ("attack", "random"): "random",
    ("attack", "permutation"): "permutation",
    ("attack", "sign_flip"): "sign_flip",
    ("defense", "cc_vfed"): "cc_vfed",
    ("score", "accuracy"): "accuracy",
}
_PERSONALIZED_TERMS = {
    ("method", "local"): "Local",
    ("method", "fedavg"): "FedAvg",
    ("method", "fedem"): "FedEM",
    ("method", "fat"): "FAT",
    ("method", "pfeddef"): "pFedDef",
    ("threat", "internal"): "internal",
    ("threat", "external"): "external",
    ("score", "accuracy"): "accuracy",
    ("score", "adv_accuracy"): "adv. accuracy",
    ("score", "target_hit"): "target hit",
}


def _add_claims(part: PaperPart, each: Sequence[Evidence], datasets: Mapping[str, str]) -> None:
    """The paper's own setting comes first. Several other settings get numbers."""
    counts, seen = Counter(map(claims.setting, each)), Counter[str]()
    for evidence in sorted(each, key=lambda own: bool(own.caveat)):
        name = claims.setting(evidence)
        seen[name] += 1
        name += f" ({seen[name]})" if counts[name] > 1 else ""
        part.claims.append(claims.table(evidence, f"Claims of {name}"))
        part.in_short.append(f"{name}: {claims.tally(evidence.judgments())}.")
    tested = {evidence.dataset for evidence in each if not evidence.caveat}
    if missing := [name for dataset, name in datasets.items() if dataset not in tested]:
        part.in_short.append(f"{part.name} in its own setting on {' and '.join(missing)}: not run.")


def on_cc_vfed(each: Sequence[VerticalEvidence]) -> PaperPart:
    part = PaperPart(cc_vfed.NAME, cc_vfed.SUMMARY, terms=_VERTICAL_TERMS)
    _add_claims(part, each, cc_vfed.DATASETS)
    for evidence in (own for own in each if not own.caveat):
        if tally := reproduction.tally(evidence):
            name = cc_vfed.DATASETS[evidence.dataset]
            part.in_short.insert(1, f"Its published {name} tables, against our seeds ({tally}).")
        part.reproduction += reproduction.table(evidence) + reproduction.readings_table(evidence)
        if tables := numbered.tables(evidence):
            part.tables |= {f"Table {number}": table for number, table in tables.items()}
            part.charts[f"{PAPER_TABLES}/{evidence.dataset}"] = numbered.chart(evidence)
    return part


def on_pfeddef(each: Sequence[PersonalizedEvidence], sections: Mapping[str, Section]) -> PaperPart:
    part = PaperPart(pfeddef.NAME, pfeddef.SUMMARY, terms=_PERSONALIZED_TERMS)
    _add_claims(part, each, pfeddef.DATASETS)
    laid_out = {name: own.poster_tables for name, own in sections.items() if own.poster_tables}
    for name, tables in laid_out.items():
        for table in tables:
            short = table.title.partition(":")[0].removeprefix("The layout of ")
            part.tables[f"{short} ({name})" if len(laid_out) > 1 else short] = table
    return part
