"""Spreadsheets. Their cells become text, to be read by the same rules as a CSV file's.

calamine is fast, but it drops number formats, rounds long integers, and allocates every cell up to
the last one used. The few xlsx files where that matters are read by openpyxl.
"""

import logging
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from datetime import datetime, time
from decimal import Decimal
from html import unescape
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook

from rulegen.errors import RulegenError, listing, unknown
from rulegen.tables.layout import (
    SAMPLE_ROWS,
    TableFile,
    as_arrays,
    filled,
    find_header,
    header_names,
)
from rulegen.tables.options import ReadOptions

# Formats that make a number a code: 00000, 00000-0000, 000-00-0000.
_CODE_FORMAT = re.compile(r"0[-0 ]*0")
# Excel's own format for a ZIP code of five or nine digits is a conditional one of this shape.
_BY_SIZE = re.compile(r"\[<=(\d+)\]([^;]*);([^;]*)")
_EXACT_BELOW, _LONGEST_ID = 2.0**53, 1e21
_MOST_DENSE_CELLS = 50_000_000

logger = logging.getLogger("rulegen")


def open_workbook(name: str, path: Path, options: ReadOptions) -> TableFile:
    try:
        rows = _trimmed(_read_sheet(name, path, options.get("sheet")))
    # openpyxl raises the last three on XML that is not as it expects.
    except (CalamineError, zipfile.BadZipFile, SyntaxError, LookupError, TypeError) as error:
        raise RulegenError(
            f"{name} is not a workbook that can be read ({error}). Save it again as xlsx or CSV."
        ) from error
    sample = rows[: SAMPLE_ROWS + (options.get("header_row") or 0)]
    header, start = find_header(name, sample, options)

    def batches(positions: Sequence[int]) -> Iterator[list[Any]]:
        yield as_arrays(rows[start:], positions)

    return TableFile(header_names(header, len(rows[0]), options), batches)


def _read_sheet(name: str, path: Path, chosen: str | None) -> dict[int, list[str]]:
    """The rows that hold something, by position."""
    with path.open("rb") as file:
        book = CalamineWorkbook.from_filelike(file)
    chosen = _sheet_name(name, book.sheet_names, chosen)
    is_xlsx, needs_openpyxl = _inspect(path)
    if not needs_openpyxl:
        sheet = book.get_sheet_by_name(chosen, load_merged_cells=False)
        long_integers: list[float] = []
        rows = _filled(
            [_text(cell, long_integers) for cell in row] if row.count("") < len(row) else []
            for row in sheet.iter_rows()
        )
        if not (is_xlsx and long_integers):
            return rows
    return _read_with_formats(path, chosen)


def _inspect(path: Path) -> tuple[bool, bool]:
    """Whether it is an xlsx file; and whether it formats numbers as codes, or has a vast sheet."""
    if not zipfile.is_zipfile(path):
        return False, False
    with zipfile.ZipFile(path) as archive:
        parts = archive.namelist()
        if "xl/workbook.xml" not in parts:
            return False, False
        styles = archive.read("xl/styles.xml") if "xl/styles.xml" in parts else b""
        formats = re.findall(r'formatCode="([^"]*)"', styles.decode(errors="replace"))
        if any(_as_code(0, unescape(each)) for each in formats):
            return True, True
        for part in filter(re.compile(r"xl/worksheets/[^/]+\.xml").fullmatch, parts):
            with archive.open(part) as sheet:
                corner = re.search(rb'dimension ref="\w+:([A-Z]+)(\d+)"', sheet.read(4096))
            if corner and _column_number(corner[1]) * int(corner[2]) > _MOST_DENSE_CELLS:
                return True, True
    return True, False


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**at for at, letter in enumerate(reversed(letters)))


def _read_with_formats(path: Path, chosen: str) -> dict[int, list[str]]:
    import openpyxl

    def text(cell: Any) -> str:
        value = cell.value
        if value is None or cell.data_type == "e":
            return ""
        if isinstance(value, datetime) and value.time() == time():
            return str(value.date())
        if cell.data_type == "n" and value >= 0 and value % 1 == 0:
            return _as_code(int(value), cell.number_format) or _text(value, [])
        return _text(value, [])

    # Its warnings are about features that it would lose on saving.
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        with closing(book):
            book[chosen].reset_dimensions()
            return _filled([*map(text, row)] for row in book[chosen].iter_rows())


def _as_code(number: int, number_format: str) -> str | None:
    """The number as Excel shows it, if the format pads it with zeros."""
    if by_size := _BY_SIZE.fullmatch(number_format):
        number_format = by_size[2] if number <= int(by_size[1]) else by_size[3]
    pattern = re.sub(r'[\\"]|;@$', "", number_format)
    if not _CODE_FORMAT.fullmatch(pattern):
        return None
    places = pattern.count("0")
    digits = str(number).zfill(places)
    return digits[:-places] + pattern.replace("0", "{}").format(*digits[-places:])


def _filled(rows: Iterable[list[str]]) -> dict[int, list[str]]:
    return {at: row for at, row in enumerate(rows) if any(map(str.strip, row))}


def _trimmed(rows: dict[int, list[str]]) -> list[list[str]]:
    """A rectangle without the blank rows below the table, or blank columns on either side.

    Blank rows above it stay, so that row numbers are those that the user sees.
    """
    if not rows:
        return []
    left, right = max(map(len, rows.values())), 0
    for row in rows.values():
        if any(map(str.strip, row[:left])) or any(map(str.strip, row[right:])):
            used = filled(row)
            left, right = min(left, *used), max(right, max(used) + 1)
    blank = [""] * (right - left)
    for at, row in rows.items():
        if left or len(row) != right:
            rows[at] = (row[left:right] + blank)[: right - left]
    return [rows.get(at, blank) for at in range(max(rows) + 1)]


def _sheet_name(name: str, sheets: list[str], chosen: str | None) -> str:
    if chosen is not None and chosen not in sheets:
        raise unknown("sheet", chosen, sheets)
    if chosen is None and len(sheets) > 1:
        logger.warning(
            f"Read the sheet {sheets[0]!r} of {name}. Give --sheet to read another: "
            f"{listing(sheets[1:])}."
        )
    return chosen or sheets[0]


def _text(cell: object, long_integers: list[float]) -> str:
    """Numbers that may have been rounded on the way here are added to `long_integers`."""
    if not isinstance(cell, float):
        return str(cell)
    if _EXACT_BELOW <= abs(cell) < _LONGEST_ID:
        long_integers.append(cell)
        return str(int(Decimal(repr(cell))))
    return repr(cell).removesuffix(".0")
