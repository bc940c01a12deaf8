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

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook

from rulegen.data.cells import likely_mark
from rulegen.data.header_row import SAMPLE_ROWS, TableFile, filled, find_header, header_names
from rulegen.errors import RulegenError, listing, option, unknown
from rulegen.options import ReadOptions

# Formats that make a number a code: 00000, 00000-0000, 000-00-0000.
_CODE_FORMAT = re.compile(r"0[-0 ]*0")
# Excel's own format for a ZIP code of five or nine digits is a conditional one of this shape.
_BY_SIZE = re.compile(r"\[<=(\d+)\]([^;]*);([^;]*)")
_EXACT_BELOW, _LONGEST_ID = 2.0**53, 1e21
_MOST_DENSE_CELLS = 50_000_000

Values = list[Any]

logger = logging.getLogger("rulegen")


def open_workbook(name: str, path: Path, options: ReadOptions) -> TableFile:
    try:
        rows = _trimmed(_read_sheet(name, path, options.get("sheet")))
    # openpyxl raises the last three on XML that is not as it expects.
    except (CalamineError, zipfile.BadZipFile, SyntaxError, LookupError, TypeError) as error:
        raise RulegenError(
            f"{name} is not a workbook that can be read ({error}). Save it again as xlsx or CSV."
        ) from error
    sample = [[*map(_text, row)] for row in rows[: SAMPLE_ROWS + (options.get("header_row") or 0)]]
    header, start = find_header(name, sample, options)
    names, body = header_names(header, len(rows[0]), options), rows[start:]

    def batches(positions: Sequence[int]) -> Iterator[list[Any]]:
        yield [pa.array([_text(row[at]) or None for row in body], pa.string()) for at in positions]

    # Numbers that were typed as text may have a decimal comma. Those stored as numbers never do.
    typed = {cell for row in body[:SAMPLE_ROWS] for cell in row if isinstance(cell, str)}
    decimal = likely_mark(typed, "\t")
    checked = () if decimal == "." else body
    stored = {
        at for row in checked for at, cell in enumerate(row) if isinstance(cell, float) and cell % 1
    }
    return TableFile(names, batches, decimal=decimal, with_point=stored)


def _read_sheet(name: str, path: Path, chosen: str | None) -> dict[int, Values]:
    """The rows that hold something, by position."""
    with path.open("rb") as file:
        book = CalamineWorkbook.from_filelike(file)
    chosen = _sheet_name(name, book.sheet_names, chosen)
    is_xlsx, needs_openpyxl = _inspect(path)
    if not needs_openpyxl:
        sheet = book.get_sheet_by_name(chosen, load_merged_cells=False)
        rows = _filled(sheet.iter_rows())
        rounded = (
            type(cell) is float and abs(cell) >= _EXACT_BELOW and abs(cell) < _LONGEST_ID
            for row in rows.values()
            for cell in row
        )
        if not (is_xlsx and any(rounded)):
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


def _read_with_formats(path: Path, chosen: str) -> dict[int, Values]:
    import openpyxl

    def value_of(cell: Any) -> object:
        value = cell.value
        if value is None or cell.data_type == "e":
            return ""
        if isinstance(value, datetime) and value.time() == time():
            return value.date()
        if cell.data_type == "n" and value >= 0 and value % 1 == 0:
            return _as_code(int(value), cell.number_format) or value
        return value

    # Its warnings are about features that it would lose on saving.
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        with closing(book):
            book[chosen].reset_dimensions()
            return _filled([*map(value_of, row)] for row in book[chosen].iter_rows())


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


def _filled(rows: Iterable[Values]) -> dict[int, Values]:
    return {at: row for at, row in enumerate(rows) if _any_filled(row)}


def _any_filled(cells: Values) -> bool:
    for cell in cells:  # noqa: SIM110 (a generator takes twice as long)
        if not isinstance(cell, str) or cell.strip():
            return True
    return False


def _trimmed(rows: dict[int, Values]) -> list[Values]:
    """A rectangle without the blank rows below the table, or blank columns on either side.

    Blank rows above it stay, so that row numbers are those that the user sees.
    """
    if not rows:
        return []
    left, right = max(map(len, rows.values())), 0
    for row in rows.values():
        if (left and _any_filled(row[:left])) or (right < len(row) and _any_filled(row[right:])):
            used = filled([*map(str, row)])
            left, right = min(left, *used), max(right, max(used) + 1)
    blank: Values = [""] * (right - left)
    for at, row in rows.items():
        if left or len(row) != right:
            rows[at] = (row[left:right] + blank)[: right - left]
    return [rows.get(at, blank) for at in range(max(rows) + 1)]


def _sheet_name(name: str, sheets: list[str], chosen: str | None) -> str:
    if chosen is not None and chosen not in sheets:
        raise unknown("sheet", chosen, sheets)
    if chosen is None and len(sheets) > 1:
        logger.warning(
            f"Read the sheet {sheets[0]!r} of {name}. Give {option('sheet')} to read another: "
            f"{listing(sheets[1:])}."
        )
    return chosen or sheets[0]


def _text(cell: object) -> str:
    if not isinstance(cell, float):
        return str(cell)
    text = repr(cell)
    if "e+" in text and abs(cell) < _LONGEST_ID:
        return str(int(Decimal(text)))
    return text.removesuffix(".0")
