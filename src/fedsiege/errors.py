"""The failures that are shown without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(Exception):
    """Something that the user can mend. The message names the file, the place and the cure."""


class OutOfTime(Exception):
    """The time limit has come, and work remains. All that was done so far is stored."""

    STATUS = 75
    """The exit status that asks to be run again (EX_TEMPFAIL)."""


def suggest(word: object, choices: Iterable[str], most: int | None = None) -> str:
    """A sentence that points from a mistyped word to the valid ones."""
    known = {choice.lower(): choice for choice in choices}
    if close := get_close_matches(str(word).strip().lower(), known, n=1):
        return f'Did you mean "{known[close[0]]}"?'
    listed = list(known.values())
    return f"Choose from: {', '.join(listed[:most])}{', ...' * (listed[:most] != listed)}."
