"""The failures that are shown without a traceback."""

import signal
from collections.abc import Iterable
from difflib import get_close_matches


class UserError(Exception):
    """Something that the user can mend. The message names the file, the place and the cure."""


class OutOfTime(Exception):
    """The time limit has come, and work remains. All that was done so far is stored."""

    STATUS = 75
    """The exit status that asks to be run again (EX_TEMPFAIL)."""


def killed_by(number: int) -> str:
    """The end of a sentence about a process that a signal has ended."""
    name = next((own.name for own in signal.Signals if own == number), f"signal {number}")
    if number != signal.SIGKILL:
        return f"killed by {name}."
    return (
        f"killed by {name}. Most likely the machine ran out of memory: use fewer workers "
        "(--jobs or --cores), or lower compute.memory_gb."
    )


def suggest(word: object, choices: Iterable[str], most: int | None = None) -> str:
    """A sentence that points from a mistyped word to the valid ones."""
    known = {choice.lower(): choice for choice in choices}
    if close := get_close_matches(str(word).strip().lower(), known, n=1):
        return f'Did you mean "{known[close[0]]}"?'
    listed = [own if any(map(str.isalnum, own)) else f'"{own}"' for own in known.values()]
    return f"Choose from: {', '.join(listed[:most])}{', ...' * (listed[:most] != listed)}."
