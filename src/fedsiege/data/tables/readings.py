"""How a column's text is read: as numbers, categories or dates. Training decides, and keeps it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import pandas as pd
from pydantic import BaseModel

from fedsiege.data.tables import dates
from fedsiege.data.tables.files import Sheet
from fedsiege.data.tables.values import FEW, NO_NUMBER, Numbers, categories
from fedsiege.errors import UserError

MAX_WORDS = 3
"""So many different words among numbers are taken to mean "missing"."""
_NUMBER = r"[-+]?\d([\d.,' ]*\d)?"


class Reading(BaseModel):
    kind: Literal["number", "category", "date"]
    missing: list[str] = []
    """The words and codes that mean a blank, besides the usual ones."""
    unit: str = ""
    """What stands beside each number."""
    decimal: str | None = None
    format: str = ""
    """Of a date."""

    def cleaned(self, text: "pd.Series[str]") -> "pd.Series[str]":
        if self.missing:
            text = text.mask(_code(text).isin(self.missing), "")
        if self.unit:
            text = text.mask(_unit(text) == self.unit, text.str.extract(f"({_NUMBER})")[0])
        return text


def _code(text: "pd.Series[str]") -> "pd.Series[str]":
    return categories(text).str.replace(r"^(-?\d+)\.0+$", r"\1", regex=True)


def _unit(text: "pd.Series[str]") -> "pd.Series[str]":
    """What is left without the first number, in the singular."""
    rest = text.str.lower().str.replace(_NUMBER, "", n=1, regex=True).str.strip()
    return rest.str.replace(r"(\w)s$", r"\1", regex=True)


def _filled(text: "pd.Series[str]") -> "pd.Series[str]":
    return text[~text.str.lower().isin(NO_NUMBER)]


def _decorated_number(text: "pd.Series[str]", declared: bool) -> Reading | None:
    """Numbers with one unit, or with a few words among them."""
    distinct = _filled(text).drop_duplicates()
    has_digit = distinct.str.contains(r"\d")
    words, numbers = _code(distinct[~has_digit]).unique().tolist(), distinct[has_digit]
    if numbers.empty or (words and (len(words) > MAX_WORDS or len(numbers) <= FEW)):
        return None
    units = _unit(numbers[numbers != "0"]).unique().tolist()
    unit = units[0] if len(units) == 1 and any(map(str.isalpha, units[0])) else ""
    if unit:
        # B12 is a code. EUR 12.50 and 12 months are not.
        follows = numbers.str.match(_NUMBER).all() or numbers.str.contains(r"\d[.,]\d").any()
        if any(map(str.isdigit, unit[:-1])) or not (follows or declared):
            return None
    elif not words or numbers.str.contains("[A-DF-Za-df-z]").any():
        return None
    return Reading(kind="number", missing=sorted(words), unit=unit)


def read(sheet: Sheet, cells: pd.DataFrame, numbers: Numbers, name: str, how: Reading) -> pd.Series:
    """`cells` are cleaned. A blank is NaN, or among categories the empty text."""
    if how.kind == "category":
        return categories(cells[name])
    if how.kind == "number":
        return numbers.read(name)
    filled = _filled(cells[name])
    days = dates.days(filled, how.format)
    if days.hasnans:
        line = days.index[days.isna()][0]
        form = "2024-12-31" if how.format == dates.ISO else how.format
        raise UserError(
            f'{sheet.place(name, line)}: "{filled[line][:40]}" is no date of the form {form}. Mend '
            "it or blank it, or give the column's format under types (--type)."
        )
    return days.reindex(cells.index)


@dataclass(frozen=True)
class Declared:
    """What the settings say about one file's columns, by their folded names."""

    types: Mapping[str, str] = field(default_factory=dict)
    missing: Mapping[str, Sequence[str]] = field(default_factory=dict)
    infers: bool = False
    """Whether to find units, dates and words among numbers without being told."""


class Reader:
    """Decides how to read each of some columns of one file, and reads them."""

    def __init__(self, sheet: Sheet, cells: pd.DataFrame, declared: Declared) -> None:
        self._sheet, self._declared = sheet, declared
        self.remarks: list[str] = []
        """About the doubtful readings."""
        self.unread: dict[str, str] = {}
        """Why a column has no reading."""
        first = {name: self._first_reading(name, cells[name]) for name in cells.columns}
        self.readings = {name: own for name, own in first.items() if name not in self.unread}
        self._cells = pd.DataFrame(
            {name: own.cleaned(cells[name]) for name, own in self.readings.items()}, cells.index
        )
        self._numbers = Numbers(sheet, self._cells)
        self.values = {name: self._read(name) for name in self.readings}

    def _remark(self, name: str, text: str) -> None:
        self.remarks.append(f'{self._sheet.path.name}: "{self._sheet.names[name]}" {text}')

    def _first_reading(self, name: str, text: "pd.Series[str]") -> Reading:
        """A plain column of numbers cannot yet be told from one of categories."""
        codes = pd.Series(self._declared.missing.get(name, ()), dtype="str")
        plain = Reading(kind="number", missing=sorted(set(_code(codes))))
        text, declared = plain.cleaned(text), self._declared.types.get(name)
        if declared == "category":
            return plain.model_copy(update={"kind": "category"})
        if declared and declared != "number":
            format = declared if "%" in declared else self._declared_date(name, text)
            return plain.model_copy(update={"kind": "date", "format": format})
        if declared:
            self._require_digits(name, text, "numbers")
        spelled = self._sheet.names[name]
        if not declared and (formats := dates.formats(_filled(text))):
            if not self._declared.infers:
                self._remark(name, "holds dates. With features: robust, they are read as such.")
            elif len(formats) > 1:
                self.unread[name] = (
                    f"holds dates that could be {formats[0]} or {formats[1]} (say which under "
                    f'types, or with --type "{spelled}={formats[0]}")'
                )
            else:
                return plain.model_copy(update={"kind": "date", "format": formats[0]})
        elif found := _decorated_number(text, bool(declared)):
            if declared or self._declared.infers:
                self._remark(name, _about(found, text, spelled))
                return found.model_copy(update={"missing": plain.missing + found.missing})
            self._remark(name, "holds numbers with words. To read those, set features: robust.")
        return plain

    def _require_digits(self, name: str, text: "pd.Series[str]", kind: str) -> None:
        if len(filled := _filled(text)) and not filled.str.contains(r"\d").any():
            raise UserError(
                f'{self._sheet.path}: "{self._sheet.names[name]}" holds no {kind}, but words such '
                f'as "{filled.iloc[0][:40]}". Name another column, or another type.'
            )

    def _declared_date(self, name: str, text: "pd.Series[str]") -> str:
        formats = dates.formats(_filled(text))
        self._require_digits(name, text, "dates")
        if len(formats) != 1:
            fault = f"could be {' or '.join(formats)}" if formats else "have no one known format"
            spelled = self._sheet.names[name]
            raise UserError(
                f'{self._sheet.path}: the dates in "{spelled}" {fault}. Give it under types, such '
                f'as --type "{spelled}={(formats or ["%d/%m/%Y"])[0]}".'
            )
        return formats[0]

    def _read(self, name: str) -> pd.Series:
        how, text = self.readings[name], self._cells[name]
        if how.kind == "number" and not (name in self._declared.types or how.unit):
            how.kind = "number" if self._numbers.is_numeric(name) else "category"
            if how.kind == "category" and self._declared.infers and _like_numbers(text):
                self._remark(
                    name,
                    "is read as categories, although most of its values start like numbers. If "
                    "they are numbers, give them one unit, and list any words under missing.",
                )
        values = read(self._sheet, self._cells, self._numbers, name, how)
        if how.kind == "number":
            how.decimal = self._numbers.shown_mark(name)
            if code := _far_value(values):
                self._remark(
                    name,
                    f"is {code[0]:g} in {code[1]:,} rows, far from all its other values. If that "
                    f'means "missing", say so (--missing "{self._sheet.names[name]}={code[0]:g}").',
                )
        return values


def _about(found: Reading, text: "pd.Series[str]", spelled: str) -> str:
    parts = [f'without the unit "{found.unit}"'] if found.unit else []
    if found.missing:
        words = ", ".join(f'"{word[:30]}"' for word in found.missing)
        parts.append(f"with {words} as a blank in {_code(text).isin(found.missing).sum():,} rows")
    return (
        f"is read as numbers, {' and '.join(parts)}. If these are categories, say so "
        f'(--type "{spelled}=category").'
    )


def _like_numbers(text: "pd.Series[str]") -> bool:
    distinct = _filled(text).drop_duplicates()
    starts = distinct.str.match(r"[<>~]?\s*[-+]?([1-9]|0[.,])")
    return len(distinct) > FEW and bool(starts.mean() > 0.5)


def _far_value(values: "pd.Series[float]") -> tuple[float, int] | None:
    """A repeated extreme that lies further from the rest than three times their range."""
    for extreme in (values.min(), values.max()):
        rest = values[values != extreme].dropna()
        count = int((values == extreme).sum())
        far = (rest - extreme).abs().min() > 3 * (rest.max() - rest.min())
        if far and count > 1 and rest.nunique() > 3:
            return float(extreme), count
    return None
