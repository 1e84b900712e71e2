"""One stored run, ready to answer rows of features."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from fedsiege.data.arrays import Array
from fedsiege.models import vertical
from fedsiege.models.vertical import VerticalModel
from fedsiege.settings.vertical.cell import PARTY_NAMES
from fedsiege.store.records import Record
from fedsiege.store.store import Store
from fedsiege.vertical.server.auditing.profile import MIN_ROWS
from fedsiege.vertical.server.defense import part_of
from fedsiege.vertical.server.defenses.audit import Auditor
from fedsiege.worker.isolation import blaming


class Scorer:
    def __init__(self, store: Store, run: Record, code: Sequence[Path]) -> None:
        self._store, self._run, self._code = store, run, code
        letters = PARTY_NAMES[: run.settings["parties"]]
        self.uses = np.array([letter not in run.settings["absent"] for letter in letters])
        """The parties that its answers depend on."""
        defense = run.settings["defense"]
        if defense.get("combine", defense)["name"] == "audit":
            # Its verdicts also hold what it thought of the test rows, which binds no other rows.
            name = "defense.inner.used" if "combine" in defense else "defense.used"
            self.uses &= store.read(run.key)[1][name]
        elif verdicts := run.result.get("verdicts"):
            self.uses &= [verdict["used"] for verdict in verdicts]

    @cached_property
    def model(self) -> VerticalModel:
        with torch.random.fork_rng(devices=[]):  # building layers draws from the caller's generator
            model = vertical.load(self._store, self._run.key, self._code).eval()
        if auditor := part_of(model, Auditor):
            auditor.checks_inference = False
        return model

    def inputs(self, features: Sequence[Array]) -> list[torch.Tensor]:
        dtype = next(self.model.parameters()).dtype
        return [torch.from_numpy(own).to(dtype) for own in features]

    def observe(self, features: Sequence[Array], labels: Array) -> None:
        self.model.observe(self.inputs(features), torch.from_numpy(labels))

    def answer(self, features: Sequence[Array], acts_on_checks: bool) -> tuple[Array, Array]:
        """The outputs [row, class], and the parties whose rows as a whole look strange."""
        inputs = self.inputs(features)
        auditor, strange = part_of(self.model, Auditor), np.zeros(len(inputs), bool)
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
