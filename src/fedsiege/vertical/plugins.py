"""Runs a user's file, and checks what its code returns."""

import sys
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from torch import Tensor

from fedsiege.errors import UserError
from fedsiege.identity.digests import plugin_digest
from fedsiege.settings.vertical.plugin import Plugin


@cache
def _run_file(file: Path, code: str) -> ModuleType:
    try:
        source = file.read_bytes()
        unchanged = plugin_digest(source) == code
    except (OSError, SyntaxError, ValueError):
        unchanged = False
    if not unchanged:
        raise UserError(f"{file}: changed after the study was planned. Run the command again.")
    # Registered, because dataclasses look their module up by name.
    name = f"_custom_{code}"
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(file)
    exec(compile(source, file, "exec"), module.__dict__)
    return module


def entry_point(settings: Plugin) -> tuple[Callable[..., Any], dict[str, Any]]:
    """The function that the file defines, and a copy of its options."""
    assert settings.file, "code is run only from a file that the study names, never from a store"
    module = _run_file(settings.file, settings.code)
    return getattr(module, settings.entry), settings.model_dump()["options"]


def require_shape(value: object, shape: Sequence[int], what: str) -> None:
    """A wrong shape could be broadcast in silence. `what` starts the message."""
    if not isinstance(value, Tensor) or value.shape != tuple(shape):
        found = list(value.shape) if isinstance(value, Tensor) else type(value).__name__
        raise UserError(f"{what}, {list(shape)}, not {found}.")
