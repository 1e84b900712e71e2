"""Digests of settings, source code and data."""

import ast
import hashlib
import json
import os
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from fedsiege.errors import UserError

PACKAGE = Path(__file__).resolve().parents[1]

# Settings reach a key by value, and messages cannot change a result.
_NOT_HASHED = ("fedsiege.study", "fedsiege.errors")
_DATA_NAMES = ("train", "test", "data_batch_", "test_batch")


def digest(value: object) -> str:
    text = json.dumps(value, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:20]


def syntax(source: str) -> str:
    """Source code without its comments, docstrings and layout."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            node.body = [
                line
                for line in node.body
                if not (isinstance(line, ast.Expr) and isinstance(line.value, ast.Constant))
            ] or [ast.Pass()]
    return ast.unparse(tree)


def _source_file(module: str) -> Path | None:
    path = PACKAGE.joinpath(*module.split(".")[1:])
    return next((f for f in (path / "__init__.py", path.with_suffix(".py")) if f.is_file()), None)


@cache
def _module(name: str) -> tuple[str, frozenset[str]]:
    """A module's digest, and the modules of this package that it imports."""
    file = _source_file(name)
    assert file, f"{name} is a module of this package"
    text = syntax(file.read_text(encoding="utf-8"))
    imported = set()
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("fedsiege."):
            imported |= {node.module or "", *(f"{node.module}.{a.name}" for a in node.names)}
    kept = (m for m in imported if not m.startswith(_NOT_HASHED) and _source_file(m))
    return digest(text), frozenset(kept)


@cache
def code_digest(modules: tuple[str, ...]) -> str:
    """A digest of these modules and of all that they import from this package."""
    found: dict[str, str] = {}
    waiting = list(modules)
    while waiting:
        name = waiting.pop()
        if name not in found:
            found[name], imported = _module(name)
            waiting += imported
    return digest(found)


def bytes_digest(files: Iterable[Path]) -> str:
    """A quick digest of files whose every edit may matter."""
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:20]


def data_files(folder: Path) -> list[str]:
    """The files of a data folder, relative to it. Notes and outputs beside them do not count."""
    names = []
    for parent, children, files in os.walk(folder, followlinks=True):
        children[:] = [child for child in children if not child.startswith(".")]
        place = Path(parent).relative_to(folder).parts
        inside = any(part.lower().startswith(_DATA_NAMES) for part in place)
        names += [
            "/".join((*place, file))
            for file in files
            if not file.startswith(".") and (inside or file.startswith(_DATA_NAMES))
        ]
    return sorted(names)


def content_digest(path: Path) -> str:
    """A digest of a data file or folder, which its place and its times do not change."""
    total = hashlib.sha256()
    try:
        for name in data_files(path) if path.is_dir() else [""]:
            with (path / name).open("rb") as file:
                total.update(os.fsencode(name) + hashlib.file_digest(file, "sha256").digest())
    except OSError as error:
        raise UserError(
            f"{error.filename}: {error.strerror}. Set dataset.path to a readable folder or "
            "archive; a relative path starts at the file that names it."
        ) from None
    return total.hexdigest()[:20]
