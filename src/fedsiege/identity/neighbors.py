"""The modules that lie beside a user's file, and that it imports."""

import ast
import sys
from importlib.machinery import PathFinder
from pathlib import Path

from fedsiege.identity.digests import digest, plugin_digest


def _imported(file: Path) -> set[str]:
    names = set()
    for node in ast.walk(ast.parse(file.read_bytes(), file)):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names.add(node.module)
    return {name.partition(".")[0] for name in names}


def _is_installed(name: str, folder: Path) -> bool:
    """Python's own modules and installed ones come first, so `random.py` hides nothing."""
    elsewhere = [place for place in sys.path if Path(place).resolve() != folder.resolve()]
    known = name in sys.stdlib_module_names or name == "fedsiege"
    return known or PathFinder.find_spec(name, elsewhere) is not None


def neighbors(file: Path) -> dict[str, list[Path]]:
    """The files of each such module or package, also of those that they import, by its name."""
    folder, found, waiting = file.parent, dict[str, list[Path]](), [file]
    while waiting:
        for name in _imported(waiting.pop()) - found.keys():
            module = folder / f"{name}.py"
            if (module.is_file() or (folder / name).is_dir()) and not _is_installed(name, folder):
                found[name] = (
                    [module] if module.is_file() else sorted((folder / name).rglob("*.py"))
                )
                waiting += found[name]
    return {name: files for name, files in found.items() if files}


def code_with_neighbors(file: Path) -> str:
    """The digest that stands for a plug-in in keys. With no neighbor, it is that of the file."""
    own = plugin_digest(file.read_bytes())
    others = {
        path.relative_to(file.parent).as_posix(): plugin_digest(path.read_bytes())
        for files in neighbors(file).values()
        for path in files
    }
    return digest([own, others]) if others else own
