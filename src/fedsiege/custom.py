"""Finds the code that some settings name: a module of this package, or a file of the user's."""

import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from fedsiege.errors import UserError
from fedsiege.plan.keys import digest, syntax
from fedsiege.study.custom import Custom
from fedsiege.study.fields import Named


@cache
def _run_file(file: Path, code: str) -> ModuleType:
    source = file.read_bytes() if file.is_file() else b""
    if digest(syntax(source)) != code:
        raise UserError(f"{file}: changed after the study was planned. Run the command again.")
    # Registered, because dataclasses look their module up by name.
    module = sys.modules[f"_custom_{code}"] = ModuleType(f"_custom_{code}")
    module.__file__ = str(file)
    exec(compile(source, file, "exec"), module.__dict__)
    return module


def implementation(package: str, settings: Named, entry: str) -> tuple[Callable[..., Any], Any]:
    """The function `entry`, and what it takes as its settings."""
    if not isinstance(settings, Custom):
        return getattr(import_module(f"{package}.{settings.name}"), entry), settings
    assert settings.file, "code is run only from a file that the study names, never from a store"
    return getattr(_run_file(settings.file, settings.code), entry), dict(settings.options)
