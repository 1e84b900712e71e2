"""Which files make up a user's data, and a digest of them."""

import hashlib
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from fedsiege.errors import UserError
from fedsiege.identity.digests import digest

_DATA_NAMES = ("train", "test", "data_batch_", "img_align_celeba", "list_attr_", "list_eval_")
_ARCHIVES = (".zip", ".7z", ".tar", ".tgz", ".gz", ".xz", ".bz2")
REMEMBERED_FILES = 1000
"""The digest of a folder with this many files is remembered, since reading them takes long."""
SETTLED_SECONDS = 2
"""A file that changed since then could change again and keep its time."""


def data_files(folder: Path, archives: bool = False) -> list[str]:
    """The files of a data folder, relative to it. Notes and outputs beside them do not count.

    Nor do the archives that they were unpacked from, unless `archives` asks for them.
    """
    names = []
    for parent, children, files in os.walk(folder, followlinks=True):
        children[:] = [child for child in children if not child.startswith(".")]
        place = Path(parent).relative_to(folder).parts
        inside = any(part.lower().startswith(_DATA_NAMES) for part in place)
        for file in files:
            named_as_data = file.startswith(_DATA_NAMES)
            leftover = named_as_data and _is_archive(file) and not archives
            if (inside or named_as_data) and not (file.startswith(".") or leftover):
                names.append("/".join((*place, file)))
    return sorted(names)


def _is_archive(name: str) -> bool:
    """Large archives come in numbered parts, such as `images.7z.001`."""
    return name.lower().rstrip("0123456789").rstrip(".").endswith(_ARCHIVES)


def content_digest(path: Path, archives: bool = False) -> str:
    """A digest of a data file or folder, which its place and its times do not change."""
    try:
        names = data_files(path, archives) if path.is_dir() else [""]
        return _remembered(path, names) if len(names) >= REMEMBERED_FILES else _read(path, names)
    except OSError as error:
        raise UserError(
            f"{error.filename}: {error.strerror}. Give the path of a readable file or "
            "folder; a relative path starts at the file that names it."
        ) from None


def _read(path: Path, names: Sequence[str]) -> str:
    total = hashlib.sha256()
    for name in names:
        with (path / name).open("rb") as file:
            total.update(os.fsencode(name) + hashlib.file_digest(file, "sha256").digest())
    return total.hexdigest()[:20]


def _remembered(path: Path, names: Sequence[str]) -> str:
    """Reads the files only if one was added, removed or written since they were last read.

    That goes by the time of a file's last change of status, which no program can set back.
    """
    statuses = [os.stat(f"{path}/{name}") for name in names]  # noqa: PTH116 (a Path costs more)
    signature = digest([names, [(s.st_ino, s.st_size, s.st_ctime_ns) for s in statuses]])
    cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    with suppress(OSError, RuntimeError, ValueError):
        remembered = (cache.expanduser() / "fedsiege" / signature).read_text()
        found, check = remembered.split()
        if check == digest([signature, found]):
            return found
    settled = max(status.st_ctime for status in statuses) < time.time() - SETTLED_SECONDS
    found = _read(path, names)
    if settled:
        with suppress(OSError, RuntimeError):  # with no home to write to, it is read each time
            folder = cache.expanduser() / "fedsiege"
            folder.mkdir(parents=True, exist_ok=True)
            (folder / signature).write_text(f"{found} {digest([signature, found])}")
    return found
