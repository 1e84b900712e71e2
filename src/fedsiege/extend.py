"""The types that a user's attack or defense works with. See docs/extending.md."""

from fedsiege.streams import Stream
from fedsiege.vertical.attacks import View
from fedsiege.vertical.defenses import Batch, Defense, Setup
from fedsiege.vertical.server import Lesson, Server

__all__ = ["Batch", "Defense", "Lesson", "Server", "Setup", "Stream", "View"]
