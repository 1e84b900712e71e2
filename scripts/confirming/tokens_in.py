"""Prints the tokens that components have in another commit: `tokens_in.py SRC COMPONENT...`.

It needs only the standard library, so any Python can run it.
"""

import json
import runpy
import sys
from pathlib import Path

# Format 1 had no table. A key held the digests of these modules, and of all that they import.
FORMAT_1_MODULES = {
    "data.download": [],
    "data.download_weights": ["data.weights"],
    "data.share_features": ["data.features"],
    "data.join_tables": ["data.tables"],
    "data.share_rows": ["data.clients"],
    "vertical.train": ["vertical.trainer", "numerics"],
    "personalized.train": ["personalized.federation", "numerics"],
    "personalized.evaluate": ["personalized.federation", "personalized.transfer", "numerics"],
    "reader/bcw": ["data.embedded"],
    "reader/digits": ["data.embedded"],
    "attack/custom": [],
    "defense/custom": [],
}
FORMAT_1_PACKAGES = {
    "reader": "data",
    "attack": "vertical.attacks",
    "defense": "vertical.defenses",
    "network": "vertical.networks",
    "classifier": "personalized.networks",
}


def format_1_tokens(keys_file: Path, components: list[str]) -> dict[str, dict[str, str]]:
    keys = runpy.run_path(str(keys_file))
    tokens = {}
    for component in components:
        kind, _, name = component.partition("/")
        roots = FORMAT_1_MODULES.get(component)
        if roots is None:
            roots = [f"{FORMAT_1_PACKAGES[kind]}.{name}"]
        found, waiting = {}, [f"fedsiege.{root}" for root in roots]
        if not all(map(keys["_source_file"], waiting)):
            continue
        while waiting:
            module = waiting.pop()
            if module not in found:
                found[module], imported = keys["_module"](module)
                waiting += imported
        tokens[component] = found
    return tokens


def tokens_in(source: Path, components: list[str]) -> dict[str, dict[str, str]]:
    if not (source / "fedsiege/identity").is_dir():
        return format_1_tokens(source / "fedsiege/plan/keys.py", components)
    sys.path.insert(0, str(source))
    from fedsiege.identity.tokens import all_components, token

    return {name: dict(token(name)) for name in all_components() if name in components}


if __name__ == "__main__":
    print(json.dumps(tokens_in(Path(sys.argv[1]), sys.argv[2:])))
