"""Numbers as people spell them."""

import re
from collections.abc import Iterable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from rulegen.tables.options import Decimal

Cells = Any  # An Arrow array of text, in which null is an empty cell.

# A float holds every whole number below this.
EXACT_LIMIT = 2.0**53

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


def cast_or_none(cells: Cells, to: Any) -> Any:
    """Arrow's own reading of the cells, which is fast, or None if it refuses one."""
    try:
        # A refusal is slow in proportion to the cells refused, so try a few first.
        cells[:32].cast(to)
        return cells.cast(to)
    except pa.ArrowInvalid:
        return None


def has_leading_zero(cells: Cells) -> bool:
    """Whether some cell is a code such as 01234, which would lose its zero as a number."""
    zeros = pc.and_not(pc.starts_with(cells, "0"), pc.starts_with(cells, "0."))
    suspects = cells.filter(pc.and_(zeros, pc.greater(pc.binary_length(cells), 1)))
    return len(suspects) > 0 and pc.match_substring_regex(suspects, r"^0\d+$").true_count > 0


def marks_that_fit(cell: str) -> list[Decimal]:
    return [mark for mark in _GROUPERS if re.match(_pattern(mark), cell.strip())]


def likely_mark(cells: Iterable[str], delimiter: str) -> Decimal | None:
    """The decimal mark by which to read 1.234 or 1,234, if the rest of the file tells."""
    fits = {cell: marks_that_fit(cell) for cell in cells if "," in cell or "." in cell}
    proven = {marks[0] for marks in fits.values() if len(marks) == 1}
    if delimiter == ",":
        return None if proven == {","} else "."
    if proven:
        return proven.pop() if len(proven) == 1 else None
    commas = any(marks and "," in cell for cell, marks in fits.items())
    return None if commas or delimiter == ";" else "."
