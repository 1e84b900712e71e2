"""A user's attack: a function of the party's inputs, or a class with hooks and scores."""

import re
from collections.abc import Mapping
from inspect import isclass

from torch import Tensor

from fedsiege.errors import UserError
from fedsiege.settings.vertical.attacks import CustomAttack
from fedsiege.vertical.party import own_attack
from fedsiege.vertical.party.attack import Attack, AttackSetup, Truth, View
from fedsiege.vertical.plugins import entry_point, require_shape

_TAKEN = re.compile(
    r"(attacked_|train_|test_|flagged_|certified).*|(balanced_)?accuracy|auc|r2|mae|loss|verdicts"
    r"|dataset|parties|activation|attack(er)?|defense|seed|key|caveat|study|majority|classes"
    r"|collapsed|diverged|distrusted|own_scores|score|clean|mean|gain|worst|delay|detection"
)


class UsersAttack(Attack[CustomAttack]):
    own: own_attack.Attack | None

    def prepare(self, setup: AttackSetup) -> None:
        self._function, self._options = entry_point(self.settings)
        is_class = isclass(self._function) and issubclass(self._function, own_attack.Attack)
        self.own = self._function(self._options, setup) if is_class else None
        for name, value in self.own.state_dict().items() if self.own else ():
            if value.shape[:1] != (self.runs,):
                raise UserError(
                    f"{self.settings.file}: {name} has the shape {list(value.shape)}. Give every "
                    "buffer a first axis of length setup.runs."
                )

    def acts_on(self, step: str) -> bool:
        if not self.own:
            return step == "inputs"
        return getattr(type(self.own), step, None) is not getattr(own_attack.Attack, step, None)

    def _checked(self, step: str, given: Tensor, view: View) -> Tensor:
        shape = given.shape
        found: Tensor = (
            getattr(self.own, step)(given, view)
            if self.own
            else self._function(given, view, self._options)
        )
        name = step if self.own else "attack"
        what = f"{self.settings.file}: {name} must return a tensor shaped like its {step}"
        require_shape(found, shape, what)
        return found

    def inputs(self, inputs: Tensor, view: View) -> Tensor:
        return self._checked("inputs", inputs, view)

    def embeddings(self, embeddings: Tensor, view: View) -> Tensor:
        return self._checked("embeddings", embeddings, view)

    def gradients(self, gradients: Tensor, view: View) -> Tensor:
        return self._checked("gradients", gradients, view)

    def scores(self, truth: Truth) -> Mapping[str, Tensor]:
        found = self.own.scores(truth) if self.own else {}
        for name, values in found.items():
            if not re.fullmatch(r"[a-z]\w{0,59}", name, re.ASCII) or _TAKEN.fullmatch(name):
                raise UserError(
                    f'{self.settings.file}: a score cannot be named "{name}". Start with a small '
                    "letter, use letters, digits and _, and take no name of results.csv."
                )
            require_shape(values, (self.runs,), f"{self.settings.file}: {name} must be [run]")
        return found
