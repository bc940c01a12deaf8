"""Read one column's cells as numbers, dates, booleans or text."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import date
from functools import partial
from typing import Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rulegen.errors import RulegenError, option
from rulegen.ir.schema import Feature, Kind
from rulegen.options import DateOrder, Decimal, ReadOptions, as_list

Cells = Any  # An Arrow array of text, in which null is an empty cell.

# At most 15 digits, which is what both a float and a spreadsheet keep.
_SHORT_DECIMAL = "|".join(
    rf"-?(0|[1-9]\d{{0,{whole - 1}}})(\.\d{{1,{15 - whole}}})?" for whole in range(1, 15)
)
_PLAIN = (
    (r"0|-?[1-9]\d{0,14}", pa.int64()),
    (_SHORT_DECIMAL, pa.float64()),
    (r"\d{4}-\d\d-\d\d", pa.date32()),
    (r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d:\d\d)?", pa.timestamp("us")),
    (r"(?i)true|false", pa.bool_()),
)


def among(cells: Cells, texts: Sequence[str]) -> Any:
    return pc.is_in(cells, pa.array(texts, cells.type))


def without(cells: Cells, texts: Sequence[str]) -> Cells:
    found = among(cells, texts)
    return pc.if_else(found, None, cells) if found.true_count else cells


def recoded(coded: Any, texts: Cells) -> Any:
    """Replace a dictionary array's entries by these texts, which may repeat or be null."""
    distinct = texts.dictionary_encode()
    return pa.DictionaryArray.from_arrays(distinct.indices.take(coded.indices), distinct.dictionary)


def folded(cells: Cells) -> Cells:
    """The cells without differences of case, or of how accents are encoded."""
    return pc.utf8_lower(pc.utf8_normalize(cells, "NFKD"))


def respelled(text: Cells, spellings: Cells) -> Cells:
    """Replace each unlisted cell by the first of the spellings that matches it but for case."""
    exact, near = pc.index_in(text, spellings), pc.index_in(folded(text), folded(spellings))
    return pc.coalesce(spellings.take(pc.coalesce(exact, near)), text)


def one_array(text: Any) -> Any:
    if isinstance(text, pa.ChunkedArray):
        return text.cast(pa.large_string()).combine_chunks()
    return text


def cast_or_none(cells: Cells, to: Any) -> Any:
    """Arrow's own reading of the cells, which is fast, or None if it refuses one."""
    try:
        # A failing cast is slow on many bad cells, so try a few first.
        cells[:32].cast(to)
        return cells.cast(to)
    except pa.ArrowInvalid:
        return None


def as_text(column: Any) -> Cells:
    """A column of any type, as a text file spells it."""
    text = pa.large_string()
    if column.type == pa.bool_():
        return pc.if_else(column, "True", "False").cast(text)
    try:
        return column.cast(text)
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
        return pa.array([None if cell is None else str(cell) for cell in column.to_pylist()], text)


def plain_values(cells: Cells) -> Any:
    """The cells as numbers, dates or booleans, if all are plainly such and nothing would be lost.

    Otherwise they stay text: 01234, +15550100, 1.1 beside 1.10, or an id of 16 digits.
    """
    distinct = cells.unique().drop_null()
    for pattern, to in _PLAIN:
        if len(distinct) and pc.all(pc.match_substring_regex(distinct, f"^({pattern})$")).as_py():
            values = cast_or_none(distinct, to)
            if values is not None and len(values.unique()) == len(distinct):
                return cells.cast(to)
    return cells


def bytes_of(cells: Cells) -> memoryview:
    """The cells' bytes end to end, as Arrow already holds them."""
    starts, content = layout_of(cells)
    return content[starts[0] : starts[-1]].data


def layout_of(cells: Cells) -> tuple[NDArray[Any], NDArray[np.uint8]]:
    """Where each cell starts and the last one ends, and the bytes that these offsets point into."""
    _, offsets, content = cells.buffers()
    width = np.int64 if cells.type == pa.large_string() else np.int32
    starts = np.frombuffer(offsets, width, cells.offset + len(cells) + 1)[cells.offset :]
    return starts, np.frombuffer(content or b"", np.uint8)


_SPACERS = " '’\u00a0\u202f"
_GROUPERS: dict[Decimal, str] = {".": f"[,{_SPACERS}]", ",": f"[.{_SPACERS}]"}


def _pattern(mark: Decimal) -> str:
    grouper = _GROUPERS[mark]
    whole = rf"(\d+|[1-9]\d{{0,2}}({grouper}\d{{2,3}})*{grouper}\d{{3}})"
    return rf"(?i)^[-+−]?(({whole}([{mark}]\d*)?|[{mark}]\d+)(e[-+]?\d+)?|inf|infinity)$"


def read_numbers(mark: Decimal, cells: Cells) -> Any:
    """The cells as float64, with null where one is not a number with this decimal mark."""
    text = pc.if_else(pc.match_substring_regex(cells, _pattern(mark)), cells, None)
    text = pc.replace_substring_regex(text, _GROUPERS[mark], "")
    return pc.replace_substring(pc.replace_substring(text, ",", "."), "−", "-").cast(pa.float64())


def has_leading_zero(cells: Cells) -> bool:
    """Whether some cell is a code such as 01234, which would lose its zero as a number."""
    starts, content = layout_of(cells)
    if not len(content):
        return False
    # Two bytes rule out nearly every cell, many times faster than the pattern could.
    first, second = (
        content.take(starts[:-1], mode="clip"),
        content.take(starts[:-1] + 1, mode="clip"),
    )
    zero_digit = (first == ord("0")) & (second >= ord("0")) & (np.diff(starts) > 1)
    suspects = cells.filter(zero_digit | (first <= ord(" ")))
    return bool(len(suspects) and pc.match_substring_regex(suspects, r"^\s*0\d+\s*$").true_count)


def currency_of(cell: str) -> str:
    """The sign in `$5`, `-£5` or `5 €`; empty if there is none."""
    match = re.fullmatch(r"-?([$€£¥₹])\s?-?\d.*|.*\d\s?([$€£¥₹])", cell)
    return (match[1] or match[2]) if match else ""


def marks_that_fit(cell: str) -> list[Decimal]:
    return [mark for mark in _GROUPERS if re.match(_pattern(mark), cell.strip())]


def likely_mark(cells: Collection[str], delimiter: str) -> Decimal | None:
    """The decimal mark for an ambiguous 1.234 or 1,234, if the rest of the file shows it."""
    if delimiter != ";" and not any("," in cell for cell in cells):
        return "."
    fits = {cell: marks_that_fit(cell) for cell in cells if "," in cell or "." in cell}
    proven = {marks[0] for marks in fits.values() if len(marks) == 1}
    if delimiter == ",":
        return None if proven == {","} else "."
    if proven:
        return proven.pop() if len(proven) == 1 else None
    commas = any(marks and "," in cell for cell, marks in fits.items())
    return None if commas or delimiter == ";" else "."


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
    """The cells as timestamps, in UTC if they name an offset, with null where one is not a date."""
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
                f"date in the 100 years from {earliest_year}. Check {option('earliest_year')}."
            )
        return moments
    # A year early, since an offset from UTC can move a moment across New Year.
    late = pc.greater_equal(pc.year(moments), _EXCEL_EARLIEST + 99)
    if late.true_count:
        cells, by_posix = cells.filter(late), moments.filter(late)
        differing = cells.filter(pc.not_equal(read_dates(order, cells, _EXCEL_EARLIEST), by_posix))
        if len(differing):
            raise RulegenError(
                f"In column {column!r}, the year of {differing[0].as_py()!r} could be in the "
                "1900s or the 2000s. Give the earliest year that the table can hold, as in "
                f"{option('earliest_year', _EXCEL_EARLIEST)} or {option('earliest_year', 2000)}."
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


# These mean missing among numbers, dates and booleans. Among text they are categories.
MARKERS = (
    *("NA", "na", "N/A", "n/a", "N.A.", "n.a.", "<NA>", "NaN", "nan", "NAN", "NaT"),
    *("NULL", "null", "Null", "None", "none", r"\N", "?", "-", "--", "–", "—", "."),
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"),
)
_SETTLED_BY = {"number": ("decimal", ".", ","), "date": ("dates", "day-first", "month-first")}


def are_booleans(cells: Cells) -> bool:
    """Only the words true and false make a column boolean: yes and no are categories."""
    found = among(pc.utf8_lower(cells), ["true", "false"]).true_count
    return bool(0 < found == len(cells) - cells.null_count)


def _read_booleans(cells: Cells) -> Any:
    true, false = ["true", "t", "yes", "1", "1.0"], ["false", "f", "no", "0", "0.0"]
    lower = pc.utf8_lower(cells)
    return pc.if_else(among(lower, true + false), among(lower, true), None)


# Each parser gives null for a cell that is not in its format.
SPELLINGS: dict[str, Callable[[Cells], Any]] = {
    ".": partial(read_numbers, "."),
    ",": partial(read_numbers, ","),
    "day-first": partial(read_dates, "day-first"),
    "month-first": partial(read_dates, "month-first"),
    "truth": _read_booleans,
}


class CellReader:
    """Reads a column batch by batch, in the one spelling that fits all of it.

    `whole_column` goes through every batch. It is called only when one batch cannot tell 3 April
    from March 4. `markers` counts the cells such as `n/a` that were read as missing.

    For the model to record, `missing_met` has the --missing texts that the column held, and
    `readings` has what each distinct cell of a text column was read as.
    """

    def __init__(
        self,
        name: str,
        options: ReadOptions,
        likely_decimal: Decimal | None = ".",
        whole_column: Callable[[], Iterable[Cells]] = tuple,
    ) -> None:
        self.name = name
        self.options = options
        self.markers = Counter[str]()
        self.missing = as_list(options.get("missing"))
        self.missing_met: set[str] = set()
        self.readings: dict[str, str | None] = {}
        self.from_text = False
        self._whole_column = whole_column
        self._currency: str | None = None
        decimal, order = options.get("decimal"), options.get("dates")
        self._decimal = decimal or likely_decimal
        likeliest_first = [",", "."] if likely_decimal == "," else [".", ","]
        self.spellings: dict[Kind, list[str]] = {
            "number": [decimal] if decimal else likeliest_first,
            "date": [order] if order else ["day-first", "month-first"],
            "boolean": ["truth"],
        }

    def trimmed(self, cells: Cells) -> Cells:
        cells = pc.utf8_trim_whitespace(cells)
        if self.missing:
            self.missing_met.update(cells.filter(among(cells, self.missing)).unique().to_pylist())
        return without(cells, ["", *self.missing])

    def present(self, cells: Cells) -> Cells:
        """The cells that are not missing, without the currency sign that the first one has."""
        cells = without(self.trimmed(cells), MARKERS)
        if self._currency is None and (first := cells.drop_null()[:1].to_pylist()):
            self._currency = currency_of(*first)
        if self._currency:
            return pc.utf8_trim_whitespace(pc.replace_substring(cells, self._currency, ""))
        return cells

    def read(self, cells: Cells, feature: Feature) -> Any:
        values = self.plain_numbers(cells) if feature.kind == "number" else None
        if values is None:
            coded = cells.dictionary_encode()
            if feature.kind == "text":
                return recoded(coded, self._text(coded.dictionary, [*map(str, feature.seen)]))
            # Rules from scikit-learn test a boolean column as the numbers 0 and 1.
            flags = feature.kind == "number" and are_booleans(self.present(coded.dictionary))
            values = self.spelled(coded.dictionary, "boolean" if flags else feature.kind)
            values = (values.cast(pa.float64()) if flags else values).take(coded.indices)
        if feature.nan_is_largest:
            is_nan = among(pc.utf8_lower(pc.utf8_trim_whitespace(cells)), ["nan"])
            return pc.if_else(is_nan, True if feature.kind == "boolean" else float("inf"), values)
        return values

    def plain_numbers(self, cells: Cells) -> Any:
        """Fast path for numbers in plain machine format. None if the cells are in another."""
        if self._decimal != "." and pc.match_substring(cells, ".").true_count:
            return None
        if self._decimal and self._decimal not in self.spellings["number"]:
            return None
        numbers = None if self.missing else self._cast(cells)
        if numbers is None and self._cast(self.present(cells[:32])) is not None:
            numbers = self._cast(self.present(cells))
        if numbers is None:
            return None
        undecided = self._decimal and len(self.spellings["number"]) > 1
        if undecided and pc.match_substring(cells, self._decimal).true_count:
            del self.spellings["number"][1:]
        self.count_markers(cells, numbers)
        return numbers

    def _cast(self, cells: Cells) -> Any:
        text = pc.replace_substring(cells, ",", ".") if self._decimal == "," else cells
        return cast_or_none(text, pa.float64())

    def spelled(self, distinct: Cells, kind: Kind) -> Any:
        """Slow path, which reads any supported format."""
        present = self.present(distinct)
        values = cast_or_none(present, MOMENT) if kind == "date" else None
        if values is None:
            coded = present.dictionary_encode()
            values = self._settled(coded.dictionary, kind)
            if kind == "date":
                order = cast(DateOrder, self.spellings[kind][0])
                earliest = self.options.get("earliest_year")
                values = with_century(self.name, order, coded.dictionary, values, earliest)
            values = values.take(coded.indices)
        return values

    def count_markers(self, cells: Cells, values: Any) -> None:
        if values.null_count > cells.null_count:
            markers = self.trimmed(cells.filter(values.is_null())).drop_null()
            for entry in markers.value_counts().to_pylist():
                self.markers[entry["values"]] += entry["counts"]

    def _settled(self, distinct: Cells, kind: Kind) -> Any:
        first, *others = self._narrow(distinct, kind)
        if not others or first.equals(others[0]):
            return first
        if kind == "number" and self._decimal:
            del self.spellings[kind][1:]
            return first
        for cells in self._whole_column():
            if len(self._narrow(self.present(cells).unique().drop_null(), kind)) == 1:
                return SPELLINGS[self.spellings[kind][0]](distinct)
        example = distinct.filter(pc.not_equal(first, others[0]))[0].as_py()
        setting, one, other = _SETTLED_BY[kind]
        raise RulegenError(
            f"In column {self.name!r}, {example!r} can be read in two ways, and no other cell "
            f"tells which. Give {option(setting, one)} or {option(setting, other)}"
        )

    def _narrow(self, distinct: Cells, kind: Kind) -> list[Any]:
        """Keep the formats that fit all these cells, and return the values under each."""
        readings = {spelling: SPELLINGS[spelling](distinct) for spelling in self.spellings[kind]}
        self.spellings[kind] = [key for key, values in readings.items() if not values.null_count]
        if self.spellings[kind]:
            return [readings[spelling] for spelling in self.spellings[kind]]
        nearest = min(readings.values(), key=lambda values: values.null_count)
        stray = distinct.filter(nearest.is_null())[0].as_py()[:80]
        raise RulegenError(
            f"Column {self.name!r} must hold {kind}s, all spelt one way, but has {stray!r}. "
            f"Correct it, or give {option('missing', repr(stray))} if it means missing."
        )

    def with_case_merged(self, text: Cells, counts: Any, known: Sequence[str] | None) -> Cells:
        """Under --case merge, respell distinct cells as the `known` categories.

        Without those, the spelling with the highest of the `counts` wins.
        """
        case = self.options.get("case")
        if known is not None:
            return respelled(text, pa.array(known, text.type)) if case == "merge" else text
        by_use = text.take(pc.array_sort_indices(counts, order="descending")).drop_null().unique()
        keys = folded(by_use)
        if case == "keep" or len(keys.unique()) == len(keys):
            return text
        commonest = by_use.take(pc.index_in(keys, keys))
        if case == "merge":
            return respelled(text, commonest.unique())
        at = pc.index(pc.not_equal(by_use, commonest), True).as_py()
        logging.getLogger("rulegen").warning(
            f"Column {self.name!r} has {by_use[at].as_py()!r} beside {commonest[at].as_py()!r}, "
            f"which rules tell apart. Give {option('case', 'merge')} if they mean the same, or "
            f"{option('case', 'keep')} if not."
        )
        return text

    def _text(self, cells: Cells, known: list[str]) -> Cells:
        text = self.with_case_merged(self.trimmed(cells), None, known)
        # Outer spaces are noise, unless the rules know a category that has them.
        if padded := [category for category in known if category != category.strip()]:
            text = pc.if_else(among(cells, padded), cells, text)
        return text
