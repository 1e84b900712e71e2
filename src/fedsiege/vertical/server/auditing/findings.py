"""Turns the audit's measurements into a verdict on each party."""

from dataclasses import dataclass

from torch import Tensor

from fedsiege.vertical.server.defense import Evidence, Verdict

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
            changed = Evidence("changed_in_training", round(self.consistency[at].item(), 2))
            return Verdict("distrusted", round(self.since[at].item(), 2), changed, used=False)
        information, used = self.information[at].item(), bool(self.used[at])
        lean = round(information, 1)
        for failed, evidence in (
            (self.changed, Evidence("replay_differs", round(self.replay[at].item(), 2))),
            (self.shifted, Evidence("shifted_when_held_out")),
            (self.misleads, Evidence("misleads", lean)),
            (self.shifted_in_use, Evidence("shifted_in_use")),
            (self.dissents, Evidence("dissents")),
        ):
            if failed[at]:
                return Verdict("distrusted", self.audit_epoch, evidence, used=False)
        if information < INFORMATIVE:
            return Verdict("useless", None, Evidence("uninformative", lean), used)
        return Verdict("trusted", None, Evidence("informative", lean), used)
