"""Numbers as people spell them."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulegen.tables.options import Decimal
from rulegen.tables.text import Cells, layout_of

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
    """The decimal mark by which to read 1.234 or 1,234, if the rest of the file tells."""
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
