"""Spreadsheets. Their cells become text, to be read by the same rules as a CSV file's."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook

from rulegen.errors import RulegenError, listing, unknown
from rulegen.tables.layout import SAMPLE_ROWS, TableFile, as_arrays, find_header
from rulegen.tables.options import ReadOptions

logger = logging.getLogger("rulegen")


def open_workbook(name: str, path: Path, options: ReadOptions) -> TableFile:
    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        chosen = _sheet_name(name, book.sheet_names, options.get("sheet"))
        sheet = book.get_sheet_by_name(chosen, load_merged_cells=False)
    except CalamineError as error:
        raise RulegenError(
            f"{name} is not a workbook that can be read ({error}). Save it again as xlsx or CSV."
        ) from error
    # Row numbers stay those that the user sees, but empty columns to the left are no columns.
    rows: list[list[str]] = [[] for _ in range(sheet.start[0] if sheet.start else 0)]
    rows += ([_text(cell) for cell in row] for row in sheet.to_python())
    header_row = options.get("header_row")
    at = find_header(name, rows[: SAMPLE_ROWS + (header_row or 0)], header_row)

    def batches(positions: Sequence[int]) -> Iterator[list[Any]]:
        yield as_arrays(rows[at + 1 :], positions)

    return TableFile(rows[at], batches)


def _sheet_name(name: str, sheets: list[str], chosen: str | None) -> str:
    if chosen is not None and chosen not in sheets:
        raise unknown("sheet", chosen, sheets)
    if chosen is None and len(sheets) > 1:
        logger.warning(
            f"Read the sheet {sheets[0]!r} of {name}. Give --sheet to read another: "
            f"{listing(sheets[1:])}."
        )
    return chosen or sheets[0]


def _text(cell: object) -> str:
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
