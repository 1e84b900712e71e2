"""No defense."""

from fedsiege.settings.vertical.defenses import NoDefense
from fedsiege.vertical.server.defense import Defense, Setup


def build(settings: NoDefense, setup: Setup) -> Defense:
    return Defense()
