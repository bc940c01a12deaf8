"""Dates and times as people spell them."""

import re
from collections.abc import Callable
from datetime import date
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from rulegen.errors import RulegenError
from rulegen.tables.options import DateOrder
from rulegen.tables.text import Cells

MOMENT = pa.timestamp("us")

# The first of the 100 years that a two-digit year can mean.
_EXCEL_EARLIEST, _POSIX_EARLIEST = 1930, 1969

# Not from `calendar`, whose names follow the locale.
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    name[:length]: number for number, name in enumerate(_MONTHS.split(), 1) for length in (3, 4, 9)
}
_YEAR = r"(?P<y>\d{4}|\d\d)"
_ANY_ORDER = (
    r"(?P<y>\d{4})([-/.])(?P<m>\d\d?|[a-z]{3})\2(?P<d>\d\d?)",
    rf"(?P<d>\d\d?)(st|nd|rd|th|\.)?[-/ ]?(?P<m>[a-z]{{3,9}})\.?,?[-/ ]?{_YEAR}",
    rf"(?P<m>[a-z]{{3,9}})\.?[- ](?P<d>\d\d?)(st|nd|rd|th)?,?[- ]{_YEAR}",
)
# A short year needs slashes or full width, so that 1.2.10 stays a version number.
_IN_ORDER = (
    r"(?P<{}>\d\d?)([-/.]) ?(?P<{}>\d\d?)\2 ?(?P<y>\d{{4}})",
    r"(?P<{}>\d\d?)/(?P<{}>\d\d?)/(?P<y>\d\d)",
    r"(?P<{}>\d\d)([-.])(?P<{}>\d\d)\2(?P<y>\d\d)",
)
_DAYS: dict[DateOrder, tuple[str, ...]] = {
    "day-first": (*(pattern.format("d", "m") for pattern in _IN_ORDER), *_ANY_ORDER),
    "month-first": (*(pattern.format("m", "d") for pattern in _IN_ORDER), *_ANY_ORDER),
}
_DAY_AND_TIME = r"^(?:[A-Za-z]+, )?(?P<day>.*?\d)(?:(?:T|,? +)(?P<time>\d\d?:\d\d.*))?$"
_TIME = (
    r"(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)(:(?P<second>[0-5]\d)([.,](?P<part>\d+))?)?"
    r" ?(?P<half>[ap]m)? ?(z|utc|gmt)?([-+](?P<hours>\d\d):?(?P<minutes>\d\d)?)?"
)


def read_dates(order: DateOrder, cells: Cells, earliest_year: int = _POSIX_EARLIEST) -> Any:
    """The cells as moments, in UTC if they name an offset, with null where one is not a date."""
    days, times = pc.extract_regex(cells, _DAY_AND_TIME).flatten()
    dates = _each_distinct(days, lambda text: _day(order, text, earliest_year), pa.date32())
    midnights = dates.cast(MOMENT)
    return pc.add(midnights, _each_distinct(times, _microseconds, pa.duration("us")))


def with_century(
    column: str, order: DateOrder, cells: Cells, moments: Any, earliest_year: int | None
) -> Any:
    """`moments`, which `read_dates` made of the cells, with their two-digit years settled."""
    if earliest_year is not None:
        moments = read_dates(order, cells, earliest_year)
        if moments.null_count:
            raise RulegenError(
                f"In column {column!r}, {cells.filter(moments.is_null())[0].as_py()!r} is not a "
                f"date in the 100 years from {earliest_year}. Check --earliest-year."
            )
        return moments
    # A year early, since an offset from UTC can move a moment across New Year.
    late = pc.greater_equal(pc.year(moments), _EXCEL_EARLIEST + 99)
    if late.true_count:
        cells, by_posix = cells.filter(late), moments.filter(late)
        differing = cells.filter(pc.not_equal(read_dates(order, cells, _EXCEL_EARLIEST), by_posix))
        if len(differing):
            raise RulegenError(
                f"In column {column!r}, the year of {differing[0].as_py()!r} could be in the 1900s "
                "or the 2000s. Give the earliest year that the table can hold, as in "
                f"--earliest-year {_EXCEL_EARLIEST} or --earliest-year 2000."
            )
    return moments


def _each_distinct(cells: Cells, read: Callable[[str], object], to: Any) -> Any:
    coded = cells.dictionary_encode()
    values = [read(text.lower()) for text in coded.dictionary.to_pylist()]
    return pa.array(values, to).take(coded.indices)


def _day(order: DateOrder, text: str, earliest_year: int) -> date | None:
    match = next(filter(None, (re.fullmatch(pattern, text) for pattern in _DAYS[order])), None)
    if match is None:
        return None
    year = int(match["y"])
    if len(match["y"]) == 2:
        year = earliest_year + (year - earliest_year) % 100
    try:
        return date(year, _MONTH_NUMBERS.get(match["m"]) or int(match["m"]), int(match["d"]))
    except ValueError:
        return None


def _microseconds(text: str) -> int | None:
    """The time since midnight."""
    match = re.fullmatch(_TIME, text or "0:00")
    if match is None:
        return None
    parts = match.groupdict("0")
    hour = int(parts["hour"])
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"] == "pm")
    offset = (60 * int(parts["hours"]) + int(parts["minutes"])) * (-1 if "-" in text else 1)
    seconds = 60 * (60 * hour + int(parts["minute"]) - offset) + int(parts["second"])
    return seconds * 1_000_000 + int(parts["part"][:6].ljust(6, "0"))
