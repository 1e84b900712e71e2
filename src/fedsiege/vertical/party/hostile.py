"""Hostile parties: wrappers that put attacks around an honest party, and pass for one."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from fedsiege.vertical.party.attack import View
from fedsiege.vertical.party.honest import HonestParty
from fedsiege.vertical.party.mount import Mount
from fedsiege.vertical.protocol import Moment, Party


class HostileInputs:
    """Changes what the party feeds its network (CC-VFed, section 3)."""

    def __init__(
        self, party: HonestParty, mounts: Sequence[Mount], input_range: tuple[float, float] | None
    ) -> None:
        self._party, self._mounts, self._input_range = party, mounts, input_range

    def inputs(self, rows: Tensor, moment: Moment) -> Tensor:
        inputs = self._party.table(moment)[rows]
        for mount in self._mounts:
            if view := mount.view(rows, moment):
                sent = mount.attack.inputs(inputs.index_select(0, mount.lanes), view)
                # The paper's range check (section 3.1), which no attack can skip.
                checked = sent.clamp(*self._input_range) if self._input_range else sent
                inputs.index_copy_(0, mount.lanes, checked.to(inputs.dtype))
        return inputs

    def embed(self, rows: Tensor, moment: Moment) -> Tensor:
        return self._party.encode(self.inputs(rows, moment), moment)

    def learn(self, gradients: Tensor) -> None:
        self._party.learn(gradients)


class Tapped:
    """A party whose answer to the current request can be overheard, before any forgery."""

    def __init__(self, party: Party) -> None:
        self._party = party
        self._last: tuple[Tensor, Moment, Tensor] | None = None

    def embed(self, rows: Tensor, moment: Moment) -> Tensor:
        if not (self._last and self._last[0] is rows and self._last[1] is moment):
            self._last = rows, moment, self._party.embed(rows, moment)
        return self._last[2]

    def learn(self, gradients: Tensor) -> None:
        self._last = None
        self._party.learn(gradients)


class HostileMessages:
    """Changes the embeddings that the party sends, or the gradients that it receives."""

    def __init__(self, party: Party, mounts: Sequence[Mount], others: Sequence[Party]) -> None:
        """`others` are the parties that can be overheard."""
        self._party, self._mounts, self._others = party, mounts, others
        self._views: list[tuple[Mount, View]] = []
        self._own = self._sent = torch.empty(0)

    def embed(self, rows: Tensor, moment: Moment) -> Tensor:
        self._own = self._party.embed(rows, moment).detach().requires_grad_(moment.training)
        self._views = []
        sent = self._own
        for mount in self._mounts:
            if view := mount.view(rows, moment):
                own = _of_lanes(self._own, mount.lanes)
                if mount.attack.overhears:
                    view = replace(view, overheard=self._overhear(rows, moment, mount, own))
                sent = _with_lanes(sent, mount.lanes, mount.attack.embeddings(own, view))
                self._views.append((mount, view))
        self._sent = sent
        return sent.detach()

    def _overhear(self, rows: Tensor, moment: Moment, mount: Mount, own: Tensor) -> Tensor:
        heard = [_of_lanes(other.embed(rows, moment), mount.lanes) for other in self._others]
        return sum(heard, torch.zeros_like(own)) / max(1, len(heard))

    def learn(self, gradients: Tensor) -> None:
        laid_out = torch.empty_like(gradients)
        for mount, view in self._views:
            if mount.attack.acts_on("gradients"):
                changed = mount.attack.gradients(_of_lanes(gradients, mount.lanes), view)
                gradients = _with_lanes(gradients, mount.lanes, changed)
        # Sums round by the layout, which would otherwise depend on the attacks of other lanes.
        laid_out.copy_(torch.autograd.grad(self._sent, self._own, gradients)[0])
        self._party.learn(laid_out)


def _of_lanes(message: Tensor, lanes: Tensor) -> Tensor:
    """Some runs of a message [run, row, width], with its rows still adjacent in memory."""
    return message.mT.index_select(0, lanes).mT


def _with_lanes(message: Tensor, lanes: Tensor, changed: Tensor) -> Tensor:
    return message.mT.index_copy(0, lanes, changed.mT).mT
