"""Which files of a results folder are ours, and for which plan. Cheap to import."""

import hashlib
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from fedsiege.errors import UserError
from fedsiege.identity.code import PACKAGE
from fedsiege.identity.digests import bytes_digest
from fedsiege.plan.graph import FORMAT, Outline
from fedsiege.store import result_names
from fedsiege.store.files import write_atomically
from fedsiege.store.upgrade.results import UNCERTAIN, sizes_in_manifest

NAME = ".manifest.json"


class Manifest(BaseModel):
    format: int = FORMAT
    version: str = ""
    """Empty unless the files are complete."""
    contents: dict[str, list[str]] = {}
    """The digest of what we wrote under each name. While files are replaced, there are two."""
    sizes: dict[str, int] = Field({}, exclude=True)
    """Of the files whose content it does not know."""


def version(outline: Outline) -> str:
    """Changes with the plan and with any code, since much of it has a say in a report."""
    kinds = (".py", ".csv", ".jinja", ".css")
    sources = (file for file in PACKAGE.rglob("*") if file.suffix in kinds)
    return f"{outline.id}-{bytes_digest(sorted(sources))}"


def content_id(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:20]


def _read(folder: Path) -> Manifest:
    with suppress(OSError, ValidationError):
        text = (folder / NAME).read_bytes()
        sizes = sizes_in_manifest(text)
        return Manifest.model_validate_json(text).model_copy(update={"sizes": sizes})
    return Manifest()


def is_current(folder: Path, outline: Outline) -> bool:
    manifest = _read(folder)
    return manifest.version == version(outline) and all(
        (folder / name).is_file() and content_id((folder / name).read_bytes()) in ours
        for name, ours in manifest.contents.items()
    )


def refuse_inputs(inputs: Iterable[Path], results: Iterable[Path]) -> None:
    """No input may lie where a result goes, whatever links lead there."""
    taken = [result for result in results if result.is_file()]
    for file in inputs:
        for result in taken:
            if file.exists() and file.samefile(result):
                raise UserError(
                    f"{file}: is an input, and a result would be written to {result}. Choose "
                    "another folder for the results, or rename the input. Nothing was changed."
                )


def refuse_inputs_in(folder: Path, outline: Outline, inputs: Iterable[Path]) -> None:
    refuse_inputs(
        inputs, [file for name in result_names.patterns(outline) for file in folder.glob(name)]
    )


def set_aside(file: Path) -> Path:
    """Gives a file that is in the way the first free name of `NAME.old1`, `NAME.old2`, ..."""
    spares = (file.with_name(f"{file.name}.old{number}") for number in count(1))
    return file.rename(next(spare for spare in spares if not spare.exists()))


def _keep_unless_ours(folder: Path, name: str, earlier: Manifest, new: bytes | None) -> None:
    """Afterwards the file is gone, or can be replaced with nothing lost, unless `new` is None."""
    file = folder / name
    if not file.is_file() or (content := file.read_bytes()) == new:
        return
    if content_id(content) in earlier.contents.get(name, ()):
        if new is None:
            file.unlink()
    elif earlier.sizes.get(name) == len(content):
        kept = folder / UNCERTAIN / name
        kept.parent.mkdir(parents=True, exist_ok=True)
        if kept.exists():
            set_aside(kept)
        file.rename(kept)
    elif new is not None:
        spare = set_aside(file)
        print(f"{file} is not as fedsiege wrote it, so it is now {spare}", file=sys.stderr)


def replace_files(
    folder: Path, files: Mapping[str, bytes], version: str, private: bool = False
) -> None:
    """Writes `files` and removes those of an earlier plan. Nothing that the user wrote is lost."""
    earlier = _read(folder)
    for name, content in files.items():
        _keep_unless_ours(folder, name, earlier, content)
    for name in (earlier.contents.keys() | earlier.sizes.keys()) - files.keys():
        if (folder / name).resolve().is_relative_to(folder.resolve()):
            _keep_unless_ours(folder, name, earlier, None)
            with suppress(OSError):
                (folder / name).parent.rmdir()
    contents = {name: [content_id(content)] for name, content in files.items()}
    either = {name: [*earlier.contents.get(name, ()), *new] for name, new in contents.items()}
    write_atomically(folder / NAME, Manifest(contents=either).model_dump_json().encode())
    for name, content in files.items():
        write_atomically(folder / name, content, private)
    done = Manifest(version=version, contents=contents)
    write_atomically(folder / NAME, done.model_dump_json().encode())
