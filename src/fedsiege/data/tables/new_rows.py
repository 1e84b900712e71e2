"""Turns new files into features, with the encodings that training fitted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fedsiege.data.arrays import Array
from fedsiege.data.tables import encoding
from fedsiege.data.tables.encoding import Column
from fedsiege.data.tables.preparation import read_and_join
from fedsiege.data.tables.values import Numbers, categories
from fedsiege.errors import UserError
from fedsiege.settings.table_files import LABELS, TableFile, Tables, folded


@dataclass(frozen=True)
class NewRows:
    ids: list[str]
    features: dict[str, Array]
    """For each party that has a file."""
    labels: Array | None
    """If a file holds a known class for every row."""
    notices: list[str]


def read(
    settings: Tables,
    sources: Mapping[str, TableFile],
    encodings: Mapping[str, Sequence[Column]],
    classes: Sequence[str],
    only: Sequence[str] | None,
) -> NewRows:
    """`only` names the IDs to keep, in their order."""
    sheets, joined = read_and_join(settings, sources)
    rows = np.arange(len(joined.ids))
    if only is not None:
        rows = pd.Index(joined.ids).get_indexer(pd.Index(only))
        if (rows < 0).any():
            absent = only[int(rows.argmin())]
            raise UserError(
                f'{(rows < 0).sum():,} of the run\'s test rows, such as "{absent}", '
                "are not in these files. Give the files that it was trained on."
            )
    notices = [*joined.notices] + [
        f"{sheet.path.name}: {lost:,} rows are not scored, since another file lacks their ID."
        for sheet in sheets.values()
        if (lost := len(sheet.cells) - len(joined.ids)) and only is None
    ]
    features = {}
    for party, columns in encodings.items():
        if (role := settings.role_of(party)) in sheets:
            sheet = sheets[role]
            names = [sheet.require(column.name, "which the model uses") for column in columns]
            cells = joined.cells[role][names]
            values = encoding.encode(columns, cells, Numbers(sheet, cells))[rows]
            features[party] = values.clip(*settings.input_range or (None, None))
            for column in columns:
                if column.median is None:
                    new = ~categories(cells[column.name].iloc[rows]).isin(column.categories)
                    if new.mean() > 0.5:
                        notices.append(
                            f'{sheet.path.name}: {new.mean():.0%} of "{sheet.names[column.name]}" '
                            "holds categories that were rare or absent in training."
                        )
    holders = sorted(joined.cells, key=lambda role: role != LABELS)
    texts = [joined.cells[r].get(folded(settings.label)) for r in holders]
    labels = None
    if (text := next((text for text in texts if text is not None), None)) is not None:
        known = pd.Index(categories(pd.Series(classes, dtype="str")))
        codes = known.get_indexer(pd.Index(categories(text)))[rows]
        labels = codes if (codes >= 0).all() else None
    return NewRows([joined.ids[row] for row in rows], features, labels, notices)
