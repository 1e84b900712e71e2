"""No defense."""

from fedsiege.study.defenses import NoDefense
from fedsiege.vertical.defenses import Defense, Setup


def build(settings: NoDefense, setup: Setup) -> Defense:
    return Defense()
