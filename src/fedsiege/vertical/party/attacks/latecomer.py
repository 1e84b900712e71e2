"""An ambush that waits until the model has been in use for a while."""

from torch import Tensor

from fedsiege.settings.vertical.attacks import Latecomer
from fedsiege.vertical.party.attack import Attack, Standing, View, flipped


class LateAmbusher(Attack[Latecomer]):
    def inputs(self, inputs: Tensor, view: View) -> Tensor:
        return (
            inputs if view.table is view.training_table else flipped(inputs, view, self.settings.c)
        )

    def lies(self, standing: Standing) -> Tensor:
        return standing.position >= self.settings.start
