"""Digests of settings and source code."""

import ast
import hashlib
import json
from collections.abc import Iterable
from functools import cache
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]

# Settings reach a key by value, and messages cannot change a result.
_NOT_HASHED = ("fedsiege.study", "fedsiege.errors")


def digest(value: object) -> str:
    text = json.dumps(value, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:20]


def syntax(source: str | bytes) -> str:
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
