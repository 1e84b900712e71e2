"""A user's DataFrames as files, since a study names its data by the content of files."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from fedsiege.errors import UserError
from fedsiege.report.manifest import content_id
from fedsiege.store.store import write_atomically


def _plain(name: str, frame: pd.DataFrame) -> pd.DataFrame:
    """A named index becomes columns, and a column of mixed values becomes text."""
    if not isinstance(frame, pd.DataFrame):
        raise UserError(f"{name}: is no DataFrame. Give a dict of them, by the parties' names.")
    levels = [own for own in frame.index.names if own is not None and own not in frame.columns]
    frame = frame.reset_index(levels) if levels else frame
    frame = frame.set_axis([str(column) for column in frame.columns], axis=1)
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()][0]
        raise UserError(f'{name}: two columns are named "{repeated}". Rename one.')
    texts = [column for column, dtype in frame.dtypes.items() if dtype.kind == "O"]
    return frame.astype(dict.fromkeys(texts, "str"))


def write(tables: Mapping[str, pd.DataFrame], folder: Path) -> dict[str, Path]:
    """Each party's Parquet file. Its folder is named after its content, so it replaces no other."""
    files = {}
    for name, frame in tables.items():
        content = _plain(name, frame).to_parquet(index=False)
        stem = re.sub(r"\W", "_", str(name))[:60]
        files[str(name)] = file = folder / content_id(content)[:8] / f"{stem}.parquet"
        write_atomically(file, content)
    return files


@contextmanager
def in_pythons_words(files: Mapping[str, Path]) -> Iterator[None]:
    """Names the frame and the keyword, where a message names the file and the flag."""
    try:
        yield
    except UserError as error:
        text = re.sub(r"^--([\w-]+)", lambda flag: flag[1].replace("-", "_"), str(error))
        for name, file in files.items():
            text = text.replace(str(file), f"tables[{name!r}]")
        raise UserError(text) from None
