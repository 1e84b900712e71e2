"""A user's own images."""

from pathlib import Path

from fedsiege.data.arrays import Source
from fedsiege.data.images import folders


def read(path: Path | None, downloads: Path) -> Source:
    assert path, "the settings require it"
    return folders.read(path)
