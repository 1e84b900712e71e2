"""A user's DataFrames as files, since a study names its data by the content of files."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from fedsiege.errors import UserError
from fedsiege.store.files import write_atomically
from fedsiege.store.manifest import content_id
from fedsiege.tables import join, parquet
from fedsiege.tables.frames import from_frame


def write(frames: Mapping[str, pd.DataFrame], folder: Path, by_position: bool) -> dict[str, Path]:
    """Each party's Parquet file. Its folder is named after its content, so it replaces no other."""
    tables = {str(name): from_frame(f"tables[{name!r}]", frame) for name, frame in frames.items()}
    if by_position:  # an index with no name is not stored, so only here can it show a mismatch
        join.by_position(tables)
    files = {}
    for name, table in tables.items():
        content = parquet.to_bytes(table)
        stem = re.sub(r"\W", "_", name)[:60]
        files[name] = folder / content_id(content)[:8] / f"{stem}.parquet"
        write_atomically(files[name], content, private=True)
    return files


@contextmanager
def errors_in_pythons_terms(files: Mapping[str, Path]) -> Iterator[None]:
    """Names the frame and the keyword, where a message names the file and the flag."""
    try:
        yield
    except UserError as error:
        text = re.sub(r"^--([\w-]+)", lambda flag: flag[1].replace("-", "_"), str(error))
        for name, file in files.items():
            text = text.replace(str(file), f"tables[{name!r}]")
        raise UserError(text) from None
