"""Turns the audit's measurements into a verdict on each party, in words."""

from dataclasses import dataclass, fields
from types import SimpleNamespace

from torch import Tensor

from fedsiege.vertical.defenses import Verdict

INFORMATIVE = 2.0
"""A party is useless unless it leans towards the true class by this many standard errors."""


@dataclass(frozen=True)
class Findings:
    """Every tensor is [run, party]."""

    suspended: Tensor
    since: Tensor
    consistency: Tensor
    changed: Tensor
    replay: Tensor
    shifted: Tensor
    misleads: Tensor
    information: Tensor
    used: Tensor
    shifted_in_use: Tensor
    dissents: Tensor
    audit_epoch: float

    def by_party(self) -> list[list[SimpleNamespace]]:
        """The same fields as plain numbers, for each run and party."""
        lists = {field.name: getattr(self, field.name) for field in fields(self)}
        lists = {name: x.tolist() for name, x in lists.items() if isinstance(x, Tensor)}
        runs, parties = self.used.shape
        return [
            [
                SimpleNamespace(
                    audit_epoch=self.audit_epoch, **{n: x[run][party] for n, x in lists.items()}
                )
                for party in range(parties)
            ]
            for run in range(runs)
        ]


def verdict(found: SimpleNamespace) -> Verdict:
    """The earliest evidence against a party, or else what it is worth."""
    if found.suspended:
        text = f"its embeddings of the same rows changed in training ({found.consistency:.2f} of 1)"
        return Verdict("distrusted", round(found.since, 2), text, used=False)
    lean = f"t = {found.information:.1f}"
    for failed, text in (
        (found.changed, f"its replay of training rows did not match ({found.replay:.2f} of 1)"),
        (found.shifted, "its embeddings of held-out rows were unlike those of training rows"),
        (found.misleads, f"it points away from the labels of held-out rows ({lean})"),
        (found.shifted_in_use, "its embeddings in use were unlike those in the audit"),
        (found.dissents, "in use it stopped agreeing with the other parties"),
    ):
        if failed:
            return Verdict("distrusted", found.audit_epoch, text, used=False)
    if found.information < INFORMATIVE:
        text = f"consistent, but alone it tells nothing about held-out rows ({lean})"
        return Verdict("useless", None, text, found.used)
    return Verdict("trusted", None, f"consistent, and right on held-out rows ({lean})", found.used)
