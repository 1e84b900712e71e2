"""A user's attack: a function of the party's inputs."""

from torch import Tensor

from fedsiege.settings.vertical.attacks import CustomAttack
from fedsiege.vertical.party.attack import Attack, View
from fedsiege.vertical.plugins import entry_point, require_shape


class FunctionOfInputs(Attack[CustomAttack]):
    def __init__(self, settings: CustomAttack, runs: int) -> None:
        super().__init__(settings, runs)
        self._function, self._options = entry_point(settings)

    def inputs(self, inputs: Tensor, view: View) -> Tensor:
        shape = inputs.shape
        sent: Tensor = self._function(inputs, view, self._options)
        what = f"{self.settings.file}: attack must return a tensor shaped like its inputs"
        require_shape(sent, shape, what)
        return sent
