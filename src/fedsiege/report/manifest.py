"""Which files of a results folder are ours, and for which plan. Cheap to import."""

import sys
from contextlib import suppress
from itertools import count
from pathlib import Path

from pydantic import BaseModel, ValidationError

from fedsiege.plan.graph import FORMAT, Outline
from fedsiege.plan.keys import bytes_digest
from fedsiege.store.store import write_atomically

NAME = ".manifest.json"


class Manifest(BaseModel):
    format: int = FORMAT
    version: str = ""
    sizes: dict[str, int] = {}


def version(outline: Outline) -> str:
    """Changes with the plan and with the code that writes the report."""
    sources = sorted(file for file in Path(__file__).parent.iterdir() if file.is_file())
    return f"{outline.id}-{bytes_digest(sources)}"


def _read(folder: Path) -> Manifest:
    with suppress(OSError, ValidationError):
        return Manifest.model_validate_json((folder / NAME).read_bytes())
    return Manifest()


def is_current(folder: Path, outline: Outline) -> bool:
    manifest = _read(folder)
    return manifest.version == version(outline) and all(
        (folder / name).is_file() and (folder / name).stat().st_size == size
        for name, size in manifest.sizes.items()
    )


def replace_files(folder: Path, outline: Outline, files: dict[str, bytes]) -> None:
    """Write `files` and remove those of an earlier plan. No file of the user's is lost."""
    earlier = _read(folder).sizes
    for name in files.keys() - earlier.keys():
        if (file := folder / name).is_file() and file.read_bytes() != files[name]:
            spares = (file.with_name(f"{file.name}.old{number}") for number in count(1))
            spare = file.rename(next(spare for spare in spares if not spare.exists()))
            print(f"{file} was not written by fedsiege, so it is now {spare}", file=sys.stderr)
    sizes = {name: len(content) for name, content in files.items()}
    write_atomically(folder / NAME, Manifest(sizes=earlier | sizes).model_dump_json().encode())
    for name, content in files.items():
        write_atomically(folder / name, content)
    for name in earlier.keys() - files.keys():
        file = folder / name
        if file.resolve().is_relative_to(folder.resolve()):
            file.unlink(missing_ok=True)
            with suppress(OSError):
                file.parent.rmdir()
    done = Manifest(version=version(outline), sizes=sizes)
    write_atomically(folder / NAME, done.model_dump_json().encode())
