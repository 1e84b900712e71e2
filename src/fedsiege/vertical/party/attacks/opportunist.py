"""An ambush that watches the server's weights, and is honest until it has won them back."""

from torch import Tensor

from fedsiege.settings.vertical.attacks import Opportunist
from fedsiege.vertical.party.attack import Attack, Standing, View, flipped


class TrustedAmbusher(Attack[Opportunist]):
    def inputs(self, inputs: Tensor, view: View) -> Tensor:
        return (
            inputs if view.table is view.training_table else flipped(inputs, view, self.settings.c)
        )

    def lies(self, standing: Standing) -> Tensor:
        return (standing.trust > 0.5).expand_as(standing.position)
