"""Reduces a module of this package to what can change a number.

Left out are comments, docstrings, layout, type hints, the wording of errors, and the declarations
of settings, which reach a key by their values.
"""

import ast
from collections.abc import Container
from typing import Any


class _Stripper(ast.NodeTransformer):
    def __init__(self, holds_settings: bool) -> None:
        self._holds_settings = holds_settings

    def visit_Expr(self, node: ast.Expr) -> Any:
        return None if isinstance(node.value, ast.Constant) else self.generic_visit(node)

    def visit_Pass(self, node: ast.Pass) -> None:
        return None

    def visit_arg(self, node: ast.arg) -> ast.arg:
        node.annotation = None
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> Any:
        node.returns = None
        return self.generic_visit(node)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> Any:
        return node.value and ast.Assign([node.target], self.visit(node.value))

    def visit_ClassDef(self, node: ast.ClassDef) -> Any:
        """An annotation in a class is more than a hint: it makes a field, and may convert it."""
        fields = [line for line in node.body if isinstance(line, ast.AnnAssign)]
        node.body = [line for line in node.body if not isinstance(line, ast.AnnAssign)]
        self.generic_visit(node)
        node.body += [line for line in fields if not (self._holds_settings and _in_keys(line))]
        return node

    def visit_Raise(self, node: ast.Raise) -> ast.Raise:
        if isinstance(node.exc, ast.Call):
            node.exc = node.exc.func
        return node

    def visit_Assert(self, node: ast.Assert) -> Any:
        node.msg = None
        return self.generic_visit(node)

    def visit_JoinedStr(self, node: ast.JoinedStr) -> Any:
        """Some versions of Python put empty strings between the parts of an f-string."""
        node.values = [part for part in node.values if getattr(part, "value", None) != ""]
        return self.generic_visit(node)


def _in_keys(field: ast.AnnAssign) -> bool:
    """Whether a key always shows this setting's value."""
    return not {"ClassVar", "added_later"} & _names(field)


def _names(tree: ast.AST) -> set[str]:
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}


class _ImportPruner(ast.NodeTransformer):
    """Drops the imports that only hints or messages needed."""

    def __init__(self, used: Container[object]) -> None:
        self._used = used

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.AST | None:
        node.names = [a for a in node.names if a.name == "*" or (a.asname or a.name) in self._used]
        return node if node.names else None

    def visit_If(self, node: ast.If) -> ast.AST | None:
        return None if ast.unparse(node.test) == "TYPE_CHECKING" else self.generic_visit(node)


def _spelled(value: object) -> object:
    """A tree as plain lists. Unlike `ast.dump`, this is the same in every version of Python."""
    if isinstance(value, ast.AST):
        fields = ((name, own) for name, own in ast.iter_fields(value) if own not in (None, []))
        return [type(value).__name__, *([name, _spelled(own)] for name, own in fields)]
    if isinstance(value, list):
        return [_spelled(item) for item in value]
    return ascii(value)


def behavior(tree: ast.Module, holds_settings: bool) -> object:
    """What is left of `tree`, fit for a digest. The tree is altered."""
    _Stripper(holds_settings).visit(tree)
    exported = {node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)}
    _ImportPruner({*_names(tree), *exported} - {"TYPE_CHECKING"}).visit(tree)
    return _spelled(tree)
