"""Lets a command go on when nobody reads its output any more, as after `| head`."""

import io
import sys
from typing import Any


class _Outlet(io.FileIO):
    def write(self, content: Any) -> int:
        try:
            return super().write(content)
        except BrokenPipeError:
            return len(content)


def outlive_readers() -> None:
    """Replaces the standard streams, unless something else already has."""
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream and stream is getattr(sys, f"__{name}__"):
            outlet = io.BufferedWriter(_Outlet(stream.fileno(), "w", closefd=False))
            # A terminal may lack a name's letters.
            text = io.TextIOWrapper(
                outlet, stream.encoding, "backslashreplace", line_buffering=True
            )
            setattr(sys, name, text)
