"""Which files make up a user's data, and a digest of them."""

import hashlib
import os
from pathlib import Path

from fedsiege.errors import UserError

_DATA_NAMES = ("train", "test", "data_batch_", "img_align_celeba", "list_attr_", "list_eval_")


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
            f"{error.filename}: {error.strerror}. Give the path of a readable file or "
            "folder; a relative path starts at the file that names it."
        ) from None
    return total.hexdigest()[:20]
