"""Compares what two versions of the code computed, and the constants that they hold."""

import ast
import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from safetensors import safe_open

from fedsiege.identity.digests import digest
from fedsiege.plan.components import ATTACKED_MODELS, components


@dataclass(frozen=True)
class Outcome:
    components: tuple[str, ...]
    values: dict[str, str]
    """A digest of each tensor, score and curve."""

    def differences(self, before: "Outcome") -> list[str]:
        """A value that only this outcome has counts too, since stored runs lack it."""
        names = self.values.keys() | before.values.keys()
        return sorted(name for name in names if self.values.get(name) != before.values.get(name))


def _read(file: Path) -> tuple[dict, dict[str, str]]:
    with safe_open(file, "numpy") as stored:
        record = json.loads(stored.metadata()["fedsiege"])
        arrays = {name: stored.get_tensor(name) for name in stored.keys()}  # noqa: SIM118
    values = {
        name: digest([array.dtype.name, array.shape, hashlib.sha256(array.tobytes()).hexdigest()])
        for name, array in arrays.items()
    }
    for part in ("result", "curves"):
        values |= {f"{part}.{name}": digest(value) for name, value in record[part].items()}
    return record, values


def outcomes(store: Path) -> dict[str, Outcome]:
    """By lineage: a node's settings and seed and those of its ancestors, whatever the code."""
    stored = {file.stem: _read(file) for file in store.rglob("*.safetensors")}

    def lineage(key: str) -> str:
        record = stored[key][0]
        parents = {role: lineage(parent) for role, parent in record["parents"].items()}
        return digest([record["task"], record["settings"], record["seed"], parents])

    found = {}
    for key, (record, values) in stored.items():
        attacked = [own for role, own in record["parents"].items() if role in ATTACKED_MODELS]
        models = [stored[parent][0]["settings"] for parent in attacked]
        used = components(record["task"], record["settings"], models)
        found[lineage(key)] = Outcome(used, values)
    return found


def constants(files: Iterable[Path]) -> dict[str, set[str]]:
    """Named numbers. One can be a size or a threshold that no small study reaches."""
    found = defaultdict(set)
    for file in files:
        for line in ast.parse(file.read_bytes()).body:
            match line:
                case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value):
                    parts = ast.walk(value) if value else ()
                    leaves = [part.value for part in parts if isinstance(part, ast.Constant)]
                    if leaves and all(isinstance(leaf, int | float) for leaf in leaves):
                        found[name].add(ast.unparse(value))
    return dict(found)
