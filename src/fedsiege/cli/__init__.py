"""The `fedsiege` command."""

from fedsiege.cli.app import main

__all__ = ["main"]
