"""Writes files so that a reader never sees half of one, and so that private ones stay private."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fedsiege.errors import UserError

SHARE = "FEDSIEGE_SHARE"
"""With the value "group", private files are open to their group too."""


def _private_mode(for_owner: int) -> int:
    shared_with = os.environ.get(SHARE, "")
    if shared_with not in ("", "group"):
        raise UserError(f'{SHARE}: is "{shared_with}". Set it to "group", or unset it.')
    return for_owner | for_owner >> 3 if shared_with else for_owner


def private_folder(folder: Path) -> None:
    """Makes a folder, or closes one that exists, so that others cannot read what it holds."""
    mode = _private_mode(0o700)
    folder.mkdir(mode, parents=True, exist_ok=True)
    with suppress(OSError):  # it may be a colleague's
        folder.chmod(folder.stat().st_mode & 0o7000 | mode)


def _create_private(file: Path) -> None:
    mode = _private_mode(0o600)
    file.touch(mode, exist_ok=False)
    with suppress(OSError):  # some file systems have no modes
        file.chmod(mode)  # the umask may have kept the group out


@contextmanager
def _replacing(target: Path) -> Iterator[Path]:
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield partial
        partial.replace(target)
    except OSError as error:
        raise UserError(
            f"{target}: could not be written ({error.strerror}). Free some space or mend the "
            "folder's permissions, and run the same command; finished runs are kept."
        ) from None
    finally:
        partial.unlink(missing_ok=True)


def write_atomically(target: Path, content: bytes, private: bool = False) -> None:
    """A file is `private` if it holds rows, IDs or weights."""
    with _replacing(target) as partial:
        if private:
            _create_private(partial)
        partial.write_bytes(content)


def link(source: Path, target: Path) -> None:
    """A hard link to a stored file, or a private copy across file systems."""
    with _replacing(target) as partial:
        try:
            partial.hardlink_to(source)
        except OSError:
            _create_private(partial)
            shutil.copyfile(source, partial)
