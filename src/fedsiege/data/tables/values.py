"""Reads a column of text as numbers or as categories, and refuses to guess where that matters."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from fedsiege.data.tables.files import Sheet
from fedsiege.errors import UserError

BLANKS = frozenset(["", "na", "n/a", "n.a.", "nan", "null", "#n/a", "<na>", "\\n", "?"])
NO_NUMBER = BLANKS | {"none", "-", "--", "–", "—", ".", "missing"}
"""These count as blank among numbers. Among categories they may mean something."""
FEW = 20
"""A column of numbers and words with at most this many values is a column of categories."""

_PLAIN = r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?"
_STYLES = {
    mark: rf"[+-]?((\d+|[1-9]\d{{0,2}}([{group}]\d{{2,3}})*[{group}]\d{{3}})([{mark}]\d*)?"
    rf"|[{mark}]\d+)(e[+-]?\d+)?%?"
    for mark, group in ((".", ", "), (",", ". "))
}


def categories(text: "pd.Series[str]") -> "pd.Series[str]":
    """The same for any letter case and spacing. Every kind of blank becomes the empty text."""
    plain = text.str.normalize("NFKC").str.lower().str.replace(r"\s+", " ", regex=True)
    whole = plain.str.replace(r"^(-?\d+)[.,]0{1,2}$", r"\1", regex=True)  # 1.0 is 1
    return whole.where(~whole.isin(BLANKS), "")


def _bare(text: "pd.Series[str]") -> "pd.Series[str]":
    """What is written, less blanks, currency signs and a bookkeeper's ways with minus."""
    text = text.str.lower()
    text = text[~text.isin(NO_NUMBER)]
    if text.str.fullmatch(_PLAIN).all():
        return text
    for pattern, plain in (
        ("[\u00a0\u202f\u2009'\u2019]", " "),
        (r"\s*[$€£¥₹]\s*", ""),
        ("[−–]", "-"),
        (r"\s+%$", "%"),
        (r"^\((.+)\)$", r"-\1"),
        (r"^([\d., ]+)-$", r"-\1"),
    ):
        text = text.str.replace(pattern, plain, regex=True).str.strip()
    return text


class Numbers:
    """Reads the numbers of one file. Its decimal mark is learned from all of its columns."""

    def __init__(
        self, sheet: Sheet, cells: pd.DataFrame, earlier: Mapping[str, str] | None = None
    ) -> None:
        """`earlier` has each column's mark in training, which holds where this file shows none."""
        self._sheet, self._cells, self._earlier = sheet, cells, earlier or {}
        self._bare = {column: _bare(cells[column]) for column in cells.columns}
        marks = [sheet.decimal] if sheet.decimal else list(_STYLES)
        self._fits = {
            column: {mark: text.str.fullmatch(_STYLES[mark]) for mark in marks}
            for column, text in self._bare.items()
        }
        clear = {marks[0] for column in self._bare if len(marks := self._marks(column)) == 1}
        self._usual = clear.pop() if len(clear) == 1 else None

    def _marks(self, column: str) -> list[str]:
        return [mark for mark, fits in self._fits[column].items() if fits.all()]

    def is_numeric(self, column: str) -> bool:
        """Codes with leading zeros are not numbers. Neither are a few values with some words."""
        text = self._bare[column]
        if text.str.fullmatch(r"0\d+").any() and text.str.fullmatch(r"\d+").all():
            return False
        if self._marks(column):
            return True
        numberlike = text.str.fullmatch(r"[-+\d., %e]*\d[-+\d., %e]*") & ~text.str.contains(r"\d-")
        readable = pd.concat(self._fits[column].values(), axis=1).any(axis=1)
        if self._sheet.decimal:
            readable |= numberlike
        return bool(readable.all() or (readable.mean() > 0.5 and text.nunique() > FEW))

    def shown_mark(self, column: str) -> str | None:
        """The decimal mark that the column or its file has shown."""
        if self._bare[column].str.contains("[.,]").any():
            return self._mark(column)
        return self._sheet.decimal or self._usual

    def could_be_either(self, column: str) -> bool:
        """Whether nothing in the file tells a decimal mark from a thousands mark here."""
        marked = self._bare[column].str.contains("[.,]").any()
        settled = self._usual or column in self._sheet.typed
        return bool(marked and len(self._marks(column)) > 1 and not settled)

    def read(self, column: str, mark: str | None = None) -> "pd.Series[float]":
        """Blanks become NaN."""
        text, mark = self._bare[column], mark or self._mark(column)
        plain = text.str.replace("[, %]" if mark == "." else "[. %]", "", regex=True)
        values = plain.str.replace(",", ".").astype(float)
        values = values.where(~text.str.endswith("%"), values / 100)
        if not (values.abs() < 1e30).all():
            line = values.abs().idxmax()
            raise UserError(f"{self._example(column, line)} is too large. Mend it, or blank it.")
        return values.reindex(self._cells.index, fill_value=np.nan)

    def _mark(self, column: str) -> str:
        text, marks = self._bare[column], self._marks(column)
        if not marks:
            mark, fits = max(self._fits[column].items(), key=lambda item: item[1].sum())
            raise UserError(
                f"{self._example(column, fits.idxmin())} is not a number with the decimal mark "
                f'"{mark}", as the others are. Mend it or blank it, set decimal for this file, '
                "or list the value under missing, or the column under categorical or exclude."
            )
        marked = text[text.str.contains("[.,]")]
        if len(marks) == 1 or marked.empty:
            return marks[0]
        if column in self._earlier and self.could_be_either(column):
            return self._earlier[column]
        commas = marked.str.contains(",").any()
        if implied := self._usual or (None if commas else self._sheet.likely_decimal):
            return implied
        raise UserError(
            f"{self._example(column, marked.index[0])} could have a decimal mark or a thousands "
            'mark. Set decimal for this file, to "." or ",".'
        )

    def _example(self, column: str, line: object) -> str:
        return f'{self._sheet.place(column, line)}: "{self._cells[column].loc[line][:40]}"'  # type: ignore[call-overload]
