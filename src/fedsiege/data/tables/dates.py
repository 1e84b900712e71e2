"""Finds the format of a column of dates, and reads them as days."""

import warnings

import pandas as pd
from pandas.tseries.api import guess_datetime_format

_SHAPES = (
    r"\d{1,4}[-./]\d{1,2}[-./]\d{1,4}([ T].*)?",
    r"(19|20)\d\d[-/](0\d|1[0-2])|(0?\d|1[0-2])/(19|20)\d\d",
    r"(19|20)\d\d(0\d|1[0-2])[0-3]\d",
    r"(\d{1,2}[-. ]+)?[A-Za-z]{3,9}[-. ]+(\d{1,2},? )?\d{2,4}( .*)?",
)
_MONTHS = ("%b-%Y", "%b %Y", "%B %Y", "%B-%Y", "%m/%Y", "%Y/%m")
_UNGUESSED = (*_MONTHS, "%d-%b-%y", "%d.%m.%y", "%d/%m/%y", "%m/%d/%y")
"""Formats that pandas reads but does not find."""
ISO = "ISO8601"


def days(text: "pd.Series[str]", format: str) -> "pd.Series[float]":
    """Since 1970. A blank, and whatever is no date in that format, is NaN."""
    moments = pd.to_datetime(text, format=format, errors="coerce", utc=True)
    return (moments - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)


def formats(filled: "pd.Series[str]") -> list[str]:
    """One format for each way of reading all of these cells. With two, the order is open."""
    distinct = filled.drop_duplicates()
    if distinct.empty or not distinct.str.fullmatch("|".join(f"({s})" for s in _SHAPES)).all():
        return []
    if distinct.str.match(r"\d{4}-\d\d-\d\d").all():
        candidates = [ISO]
    else:
        with warnings.catch_warnings(action="ignore"):  # about the order that it was told to try
            guessed = [
                guess_datetime_format(example, dayfirst=first and not example[:4].isdigit())
                for example in distinct[:5]
                for first in (True, False)
            ]
        candidates = list(dict.fromkeys([*filter(None, guessed), *_UNGUESSED]))
    found: dict[bytes, str] = {}
    for format in candidates:
        if (read := days(distinct, format)).notna().all():
            found.setdefault(read.to_numpy().tobytes(), format)
    return list(found.values())
