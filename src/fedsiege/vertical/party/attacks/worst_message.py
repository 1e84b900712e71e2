"""The strongest liar in use, against which a certified score is checked."""

from torch import Tensor

from fedsiege.settings.vertical.attacks import WorstMessage
from fedsiege.vertical.party.attack import Attack, Search


class WhiteBox(Attack[WorstMessage]):
    def forge(self, search: Search) -> tuple[Tensor, None]:
        return search.most_harmful(self.settings.candidates, self.settings.reach), None
