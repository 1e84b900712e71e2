"""Reads dates and times of day, and finds the format of those that are written as text."""

import re
import warnings

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from fedsiege.data.arrays import Array
from fedsiege.errors import UserError
from fedsiege.tables.columns import Column, Table
from fedsiege.tables.numbers import NO_NUMBER

ISO = "ISO8601"
USUAL_FIRST_YEAR, _DAYS_A_CENTURY = 1969, 36_525
_SHAPES = (
    r"\d{1,4}[-./]\d{1,2}[-./]\d{1,4}([ T].*)?",
    r"(19|20)\d\d[-/](0\d|1[0-2])|(0?\d|1[0-2])[-./](19|20)\d\d",
    r"(19|20)\d\d(0\d|1[0-2])[0-3]\d",
    r"(\d{1,2}[-. ]+)?[A-Za-z]{3,9}[-. ]+(\d{1,2},? )?\d{2,4}( .*)?",
)
_MONTHS = ("%b-%Y", "%b %Y", "%B %Y", "%B-%Y", "%m/%Y", "%m.%Y", "%m-%Y", "%Y/%m")
_DAYS = ("%d-%b-%y", "%d.%m.%y", "%d/%m/%y", "%m/%d/%y", "%d/%m/%Y", "%m/%d/%Y")
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_UNGUESSED = (*_MONTHS, *(day + clock for day in _DAYS for clock in _CLOCKS))
"""Formats that pandas reads but does not always find."""
_TIME_AND_ZONE = r"(:\d\d(?:\.\d+)?(?: ?[AP]M)?) ?(?:Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)$"
_TIME_OF_DAY = r"^([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))? ?([ap]m)?$"
_EARLIEST_DIGITS, _LATEST_DIGITS = 19000101, 20991231


def _in_days(moments: pd.Series) -> Array:
    return np.asarray((moments - pd.Timestamp(0).as_unit("s")) / pd.Timedelta(days=1), float)


def _parsed(text: "pd.Series[str]", format: str, utc: bool) -> Array:
    """In days since 1970, and NaN for whatever is no date in that format."""
    if not utc:
        text = text.str.replace(_TIME_AND_ZONE, r"\1", regex=True)
        format = re.sub(r" ?(%[zZ]|Z)$", "", format)
    try:
        moments = pd.to_datetime(text, format=format, errors="coerce", utc=True)
    except (ValueError, re.error) as error:
        raise UserError(f'types: "{format}" is no format of a date ({error}). Mend it.') from None
    return _in_days(moments.dt.tz_localize(None))


def _written(column: Column) -> Array:
    """Which cells hold something that is not stored as a date."""
    if column.cells.dtype.kind == "M":
        return np.zeros(len(column.cells), bool)
    filled = ~column.text.str.lower().isin(NO_NUMBER)
    return np.asarray(filled & column.moments(utc=True).isna())


def first_year(column: Column, format: str) -> int:
    """Where the hundred years begin in which a year of two digits lies.

    Dates of birth reach back before pandas' 1969. They then begin in the column's widest gap.
    """
    if "%y" not in format:
        return USUAL_FIRST_YEAR
    parsed = _parsed(column.text[_written(column)], format, utc=False)
    years = np.unique(pd.to_datetime(parsed[~np.isnan(parsed)], unit="D").year)
    gaps = np.diff(years)
    if not len(gaps) or gaps.max() <= years[0] + 100 - years[-1]:
        return USUAL_FIRST_YEAR
    return int(years[gaps.argmax()] + (gaps.max() + 1) // 2 - 100)


def days(table: Table, column: Column, format: str, utc: bool, from_year: int) -> Array:
    """Each cell in days since 1970, by its own clock unless `utc` is set. A blank is NaN.

    A year of two digits lies in the hundred years that begin with `from_year`.
    """
    values, written = _in_days(column.moments(utc)).copy(), _written(column)
    if written.any():
        text = column.text[written]
        parsed = _parsed(text, format, utc)
        if "%y" in format:
            too_late = parsed >= np.datetime64(f"{from_year + 100}-01-01").astype(int)
            parsed = parsed - too_late * _DAYS_A_CENTURY
        if np.isnan(parsed).any() and text.str.match(r"\d{4}-\d\d-\d\d").all():
            parsed = _parsed(text, ISO, utc)  # which cannot be misread, whatever training had
        if np.isnan(parsed).any():
            form = "2024-12-31" if format == ISO else format
            raise UserError(
                f"{table.quoted(column, text.index[np.isnan(parsed)][0])} is no date of the "
                f"form {form}. Mend it or blank it, or give the column's format under types "
                "(--type)."
            )
        values[written] = parsed
    return values


def formats(column: Column) -> list[str]:
    """The formats in which the column is dates. With two, day and month could be swapped."""
    if ((column.numbers < _EARLIEST_DIGITS) | (column.numbers > _LATEST_DIGITS)).any():
        return []
    written = _written(column)
    if not written.any():
        return [ISO] if column.moments(utc=True).notna().any() else []
    distinct = column.text[written].drop_duplicates()
    if not distinct.str.fullmatch("|".join(f"({shape})" for shape in _SHAPES)).all():
        return []
    found: dict[bytes, str] = {}
    for format in _candidates(distinct):
        fits_the_first = not np.isnan(_parsed(distinct[:5], format, utc=True)).any()
        if fits_the_first and not np.isnan(values := _parsed(distinct, format, utc=True)).any():
            found.setdefault(values.tobytes(), format)
    return list(found.values())


def _candidates(distinct: "pd.Series[str]") -> list[str]:
    if distinct.str.match(r"\d{4}-\d\d-\d\d").all():
        return [ISO]
    with warnings.catch_warnings(action="ignore"):  # about the order that it was told to try
        guessed = [
            guess_datetime_format(example, dayfirst=day_first and not example[:4].isdigit())
            for example in distinct[:5]
            for day_first in (True, False)
        ]
    return list(dict.fromkeys([*filter(None, guessed), *_UNGUESSED]))


def holds_times_of_day(column: Column) -> bool:
    """Whether its cells are times with no date, such as "05:28" and "5:28 PM"."""
    if not np.isnan(column.numbers).all():
        return False
    filled = column.text[_written(column)]
    return not filled.empty and bool(filled.str.lower().str.fullmatch(_TIME_OF_DAY).all())


def times_of_day(table: Table, column: Column) -> Array:
    """Each cell as the share of the day that has passed. A blank is NaN."""
    text = column.text.str.lower()
    hours, minutes, seconds, half = (part for _, part in text.str.extract(_TIME_OF_DAY).items())
    if (wrong := hours.isna() & ~text.isin(NO_NUMBER)).any():
        cell = table.quoted(column, wrong.idxmax())
        raise UserError(f"{cell} is no time of the form 17:30. Mend it, or blank it.")
    hour = hours.astype(float)
    hour = hour.where(half.isna(), hour % 12 + 12 * (half == "pm"))
    second = 3600 * hour + 60 * minutes.astype(float) + seconds.astype(float).fillna(0)
    return np.asarray(second / (24 * 3600))
