"""One stored run, ready to answer rows of features."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from fedsiege.data.arrays import Array
from fedsiege.models import vertical
from fedsiege.models.vertical import DefendedServer, VerticalModel
from fedsiege.settings.vertical.cell import PARTY_NAMES
from fedsiege.store.records import Record
from fedsiege.store.store import Store
from fedsiege.vertical.server.auditing.profile import MIN_ROWS
from fedsiege.vertical.server.defenses.audit import Auditor
from fedsiege.worker.isolation import blaming


class Scorer:
    def __init__(self, store: Store, run: Record, code: Sequence[Path]) -> None:
        self._store, self._run, self._code = store, run, code
        letters = PARTY_NAMES[: run.settings["parties"]]
        self.uses = np.array([letter not in run.settings["absent"] for letter in letters])
        """The parties that its answers depend on."""
        if run.settings["defense"]["name"] == "audit":
            # Its verdicts also hold what it thought of the test rows, which binds no other rows.
            self.uses &= store.read(run.key)[1]["defense.used"]
        elif verdicts := run.result.get("verdicts"):
            self.uses &= [verdict["used"] for verdict in verdicts]

    @cached_property
    def model(self) -> VerticalModel:
        with torch.random.fork_rng(devices=[]):  # building layers draws from the caller's generator
            model = vertical.load(self._store, self._run.key, self._code).eval()
        if auditor := self._auditor(model):
            auditor.checks_inference = False
        return model

    @staticmethod
    def _auditor(model: VerticalModel) -> Auditor | None:
        defense = model.server.defense if isinstance(model.server, DefendedServer) else None
        return defense if isinstance(defense, Auditor) else None

    def answer(self, features: Sequence[Array], acts_on_checks: bool) -> tuple[Array, Array]:
        """The outputs [row, class], and the parties whose rows as a whole look strange."""
        dtype = next(self.model.parameters()).dtype
        inputs = [torch.from_numpy(own).to(dtype) for own in features]
        auditor, strange = self._auditor(self.model), np.zeros(len(inputs), bool)
        with torch.no_grad(), blaming([str(file) for file in self._code]):
            outputs = self.model(*inputs)
            if auditor and auditor.settings.checks_inference and len(outputs) >= MIN_ROWS:
                auditor.checks_inference = True
                try:
                    checked = self.model(*inputs)
                finally:
                    auditor.checks_inference = False
                assert auditor.set_aside is not None
                strange = auditor.set_aside[0].numpy()
                outputs = checked if acts_on_checks else outputs
        return outputs.double().numpy(), strange
