"""CIFAR-10, which is downloaded unless a copy is given."""

from pathlib import Path

from fedsiege.data.arrays import Source
from fedsiege.data.images import cifar, folders


def read(path: Path | None, downloads: Path) -> Source:
    return folders.read(path or cifar.download(downloads))
