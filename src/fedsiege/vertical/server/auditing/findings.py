"""Turns the audit's measurements into a verdict on each party, in words."""

from dataclasses import dataclass

from torch import Tensor

from fedsiege.vertical.server.defense import Verdict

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

    def verdicts(self) -> list[list[Verdict]]:
        """For each run and party."""
        runs, parties = self.used.shape
        return [[self._verdict((run, party)) for party in range(parties)] for run in range(runs)]

    def _verdict(self, at: tuple[int, int]) -> Verdict:
        """The earliest evidence against a party, or else what it is worth."""
        if self.suspended[at]:
            score = f"{self.consistency[at]:.2f} of 1"
            text = f"its embeddings of the same rows changed in training ({score})"
            return Verdict("distrusted", round(self.since[at].item(), 2), text, used=False)
        information, used = self.information[at].item(), bool(self.used[at])
        lean, replay = f"t = {information:.1f}", f"{self.replay[at]:.2f} of 1"
        for failed, text in (
            (self.changed, f"its replay of training rows did not match ({replay})"),
            (self.shifted, "its embeddings of held-out rows were unlike those of training rows"),
            (self.misleads, f"it points away from the labels of held-out rows ({lean})"),
            (self.shifted_in_use, "its embeddings in use were unlike those in the audit"),
            (self.dissents, "in use it stopped agreeing with the other parties"),
        ):
            if failed[at]:
                return Verdict("distrusted", self.audit_epoch, text, used=False)
        if information < INFORMATIVE:
            text = f"consistent, but alone it tells nothing about held-out rows ({lean})"
            return Verdict("useless", None, text, used)
        return Verdict("trusted", None, f"consistent, and right on held-out rows ({lean})", used)
