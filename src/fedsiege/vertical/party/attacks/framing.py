"""An attack on `late_labels`: get an honest party sidelined, and then lie unopposed."""

from torch import Tensor

from fedsiege.settings.vertical.attacks import Framing
from fedsiege.vertical.party.attack import Attack, Search, Standing


class Framer(Attack[Framing]):
    """It sends only embeddings of its real rows."""

    def forge(self, search: Search) -> tuple[Tensor, Tensor]:
        count = self.settings.candidates
        return search.most_harmful(count, reach=1), search.framing(count)

    def lies(self, standing: Standing) -> Tensor:
        return (standing.doubt > self.settings.doubt).expand_as(standing.position)
