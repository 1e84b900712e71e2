"""Stands in for `snakemake` in the project's own .venv, where `make` puts it.

Snakemake reads every word after `--resources` as a resource, so `--resources gpu=2 all` fails.
This moves the words that have no `=` to the front, where they are read as targets.
"""

import sys
from itertools import takewhile


def reorder(arguments):
    if "--resources" not in arguments:
        return arguments
    start = arguments.index("--resources") + 1
    words = list(takewhile(lambda word: not word.startswith("-"), arguments[start:]))
    targets = [word for word in words if "=" not in word]
    resources = [word for word in words if "=" in word]
    return [*targets, *arguments[:start], *resources, *arguments[start + len(words) :]]


if __name__ == "__main__":
    from snakemake.cli import main

    sys.argv[1:] = reorder(sys.argv[1:])
    sys.exit(main())
