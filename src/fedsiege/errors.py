"""The one kind of failure that is shown without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(Exception):
    """Something that the user can mend. The message names the file, the place and the cure."""


def suggest(word: object, choices: Iterable[str], most: int | None = None) -> str:
    """A sentence that points from a mistyped word to the valid ones."""
    known = {choice.lower(): choice for choice in choices}
    if close := get_close_matches(str(word).strip().lower(), known, n=1):
        return f'Did you mean "{known[close[0]]}"?'
    listed = list(known.values())
    return f"Choose from: {', '.join(listed[:most])}{', ...' * (listed[:most] != listed)}."
