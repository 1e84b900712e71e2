"""The way from the parties to the server, on which embeddings may be forged or never arrive."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from fedsiege.vertical.party import Attacker


@dataclass(frozen=True)
class Link:
    attackers: Sequence[Sequence[Attacker]] = ()
    """Each party's attacks on its outputs."""
    present: Tensor | None = None
    """Which parties take part in each run, [run, party], if any is left out."""

    def __call__(self, each: list[Tensor]) -> Tensor:
        """[run, party, width, row], from each party's embeddings [run, width, row].

        A party that forges its embeddings still learns from the gradient of what it sent.
        """
        sent = list(each)
        for party, attackers in enumerate(self.attackers):
            for attacker in attackers:
                others = [x.detach().index_select(0, attacker.lanes) for x in each]
                own = each[party].index_select(0, attacker.lanes)
                del others[party]
                mean = sum(others, torch.zeros_like(own)) / max(1, len(others))
                forged = attacker.function(own, mean, attacker.stream, attacker.settings)
                sent[party] = sent[party].index_copy(0, attacker.lanes, forged)
        joined = torch.stack(sent, dim=1)
        if self.present is None:
            return joined
        return torch.where(self.present[:, :, None, None], joined, 0)
