"""Write a table as an xlsx workbook, in which no cell is a formula."""

import math
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from datetime import date, datetime
from decimal import Decimal
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import xlsxwriter
from xlsxwriter.exceptions import FileCreateError

from rulegen.data.cells import as_text, plain_values
from rulegen.errors import RulegenError

# Excel's limits. It also counts a 29 February 1900, so its earlier dates are a day out.
_MOST_ROWS, _MOST_COLUMNS, _LONGEST_TEXT, _MOST_DIGITS = 1_048_576, 16_384, 32_767, 15
_FIRST_MOMENT, _LAST_MOMENT = datetime(1900, 3, 1), datetime(9999, 12, 31, 23, 59, 59)
_REMEDY = "Write .csv or .parquet instead."
_BATCH_ROWS = 10_000


@contextmanager
def writing_workbook(file: BinaryIO, untyped: Collection[int]) -> Iterator[Callable[[Any], None]]:
    """Rows are held until the end, since one cell can decide that its whole column is text."""
    tables: list[Any] = []

    def write(table: Any) -> None:
        tables.append(table)
        if table.num_columns > _MOST_COLUMNS:
            raise RulegenError(f"An Excel sheet holds at most {_MOST_COLUMNS:,} columns. {_REMEDY}")
        if sum(map(len, tables)) >= _MOST_ROWS:
            raise RulegenError(
                f"An Excel sheet holds at most {_MOST_ROWS:,} rows, with the header. {_REMEDY}"
            )

    yield write
    names = tables[0].column_names if tables else []
    columns = [
        pa.chunked_array(
            [_decoded(chunk) for table in tables for chunk in table[at].chunks] or [[]]
        )
        for at in range(len(names))
    ]
    typed = [plain_values(each) if at in untyped else each for at, each in enumerate(columns)]
    _save(file, pa.table(typed, names=names))


def _decoded(values: Any) -> Any:
    if not pa.types.is_dictionary(values.type):
        return values
    entries = values.dictionary
    return (as_text(entries) if pa.types.is_string_view(entries.type) else entries).take(
        values.indices
    )


def _save(file: BinaryIO, table: Any) -> None:
    with tempfile.TemporaryDirectory() as folder:
        options = {"constant_memory": True, "tmpdir": folder, "use_zip64": True}
        book = xlsxwriter.Workbook(file, options)
        # With a fixed date, the same input gives the same bytes.
        book.set_properties({"created": datetime(2000, 1, 1)})
        sheet = _Sheet(book, table.column_names)
        try:
            sheet.append(table.column_names)
            for batch in table.to_batches(_BATCH_ROWS):
                for row in zip(*map(_cells, batch.columns)):
                    sheet.append(row)
            book.close()
        except FileCreateError as error:
            raise error.args[0] from None  # The OSError, such as a full disk.


def _cells(column: Any) -> list[Any]:
    """Python values where Excel can hold them, and text where it cannot."""
    kind, text = column.type, as_text(column).to_pylist()
    if kind == pa.bool_():
        return list(column.to_pylist())
    if pa.types.is_floating(kind):
        # By way of text, so that a float32 0.1 is not shown as 0.100000001490116.
        return [cell and (float(cell) if math.isfinite(float(cell)) else cell) for cell in text]
    if pa.types.is_integer(kind) or pa.types.is_decimal(kind):
        return [cell and (float(cell) if _digits(cell) <= _MOST_DIGITS else cell) for cell in text]
    if pa.types.is_date(kind) or (pa.types.is_timestamp(kind) and kind.tz is None):
        moments = column.cast(pa.timestamp("us"), safe=False)
        fits = pc.and_(pc.greater_equal(moments, _FIRST_MOMENT), pc.less(moments, _LAST_MOMENT))
        values = pc.if_else(fits, column if pa.types.is_date(kind) else moments, None).to_pylist()
        return [value or cell for value, cell in zip(values, text)]
    return list(text)


def _digits(number: str) -> int:
    """How many digits it needs, without the zeros that pad a decimal."""
    whole, _, fraction = f"{Decimal(number):f}".partition(".")
    return len((whole + fraction.rstrip("0")).lstrip("-0"))


class _Sheet:
    def __init__(self, book: Any, names: list[str]) -> None:
        self._sheet, self._names, self._row = book.add_worksheet(), names, 0
        self._day = book.add_format({"num_format": "yyyy-mm-dd"})
        self._moment = book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"})
        # Formatted as text, a cell stays text even after someone edits it.
        self._text = book.add_format({"num_format": "@"})
        # Excel shows ##### for a date in a column of the default width.
        self._sheet.set_column(0, max(len(names) - 1, 0), 19)
        self._sheet.freeze_panes(1, 0)

    def append(self, cells: Collection[Any]) -> None:
        sheet, row = self._sheet, self._row
        for at, cell in enumerate(cells):
            if isinstance(cell, str):
                self._write_text(at, cell)
            elif isinstance(cell, bool):
                sheet.write_boolean(row, at, cell)
            elif isinstance(cell, date):
                shown = self._moment if isinstance(cell, datetime) else self._day
                sheet.write_datetime(row, at, cell, shown)
            elif cell is not None:
                sheet.write_number(row, at, cell)
        self._row += 1

    def _write_text(self, at: int, text: str) -> None:
        # Excel counts in UTF-16.
        if len(text) > _LONGEST_TEXT // 2 and len(text.encode("utf-16-le")) > 2 * _LONGEST_TEXT:
            raise RulegenError(
                f"An Excel cell holds at most {_LONGEST_TEXT:,} characters, but row "
                f"{self._row + 1:,} has more in column {self._names[at][:80]!r}. {_REMEDY}"
            )
        if text.startswith("<r>") and text.endswith("</r>"):
            # XlsxWriter would take this for its own markup, and write it unescaped.
            self._sheet.write_rich_string(self._row, at, text[0], text[1], text[2:], self._text)
        else:
            self._sheet.write_string(self._row, at, text, self._text)
