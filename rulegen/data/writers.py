"""Write a table batch by batch: CSV or TSV, gzipped or not, Parquet or xlsx."""

import gzip
import logging
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from io import BufferedIOBase
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rulegen.data.cells import as_text, bytes_of, layout_of
from rulegen.errors import RulegenError, flag, plural
from rulegen.files import replacing, stop_if_stdout_closed
from rulegen.present.spreadsheets import ESCAPE, FORMULA, HARMLESS

_DELIMITERS = {".csv": ",", ".tsv": "\t", ".csv.gz": ",", ".tsv.gz": "\t"}
_PARQUET, _WORKBOOK = ".parquet", ".xlsx"
_TEXT = pa.large_string()

# The bytes that a formula can start with.
_FIRST_BYTES = np.zeros(256, bool)
_FIRST_BYTES[[*range(ord(" ") + 1), *b"-+=@", "＝".encode()[0]]] = True

Write = Callable[[Any], None]


@contextmanager
def writing(
    paths: Sequence[Path], raw_cells: bool = False, untyped: Collection[int] = ()
) -> Iterator[Write]:
    """Yield a function that adds an Arrow table's rows to each file, or to standard output.

    raw_cells: do not escape the text that a spreadsheet would run as a formula.
    untyped: the columns that are text only because a text file has no types. A workbook gets
        them as numbers or dates, where they plainly are.
    """
    formats = [_format(path) for path in paths]
    with ExitStack() as stack:
        scratch = stack.enter_context(replacing(paths)) if paths else []
        writers = [_writer(*file, stack, raw_cells, untyped) for file in zip(scratch, formats)]
        writers = writers or [_Delimited(sys.stdout.buffer, ",", raw_cells)]

        def write(table: Any) -> None:
            for writer in writers:
                writer(table)
            if not paths:
                stop_if_stdout_closed()

        yield write
    if escaped := next((each.escaped for each in writers if isinstance(each, _Delimited)), 0):
        logging.getLogger("rulegen").warning(
            f"Escaped {plural(escaped, 'cell')} that a spreadsheet would run as a formula, with a "
            f"leading '. To keep cells as they are, give {flag('raw_cells')}, or write .xlsx or "
            ".parquet."
        )


def _format(path: Path) -> str:
    for ending in (*_DELIMITERS, _PARQUET, _WORKBOOK):
        if path.name.lower().endswith(ending):
            return ending
    raise RulegenError(
        f"Cannot write {path}. Its name must end in .csv, .tsv, .csv.gz, .parquet or .xlsx."
    )


def _writer(
    path: Path, ending: str, stack: ExitStack, raw_cells: bool, untyped: Collection[int]
) -> Write:
    file = stack.enter_context(path.open("wb"))
    if ending == _PARQUET:
        return _parquet(file, stack)
    if ending == _WORKBOOK:
        from rulegen.data.workbook_writer import writing_workbook

        return stack.enter_context(writing_workbook(file, untyped))
    if ending.endswith(".gz"):
        # With no name or time in its header, the same input gives the same bytes.
        packed = stack.enter_context(gzip.GzipFile("", "wb", 3, file, mtime=0))
        return _Delimited(packed, _DELIMITERS[ending], raw_cells)
    return _Delimited(file, _DELIMITERS[ending], raw_cells)


def _parquet(file: BinaryIO, stack: ExitStack) -> Write:
    import pyarrow.parquet as pq

    writer = None

    def write(table: Any) -> None:
        nonlocal writer
        # Parquet codes repeated values itself, and refuses a null in a dictionary.
        table = table.cast(pa.schema(map(_decoded, table.schema)))
        writer = writer or stack.enter_context(pq.ParquetWriter(file, table.schema))
        writer.write_table(table)

    return write


def _decoded(field: Any) -> Any:
    return field.with_type(field.type.value_type) if pa.types.is_dictionary(field.type) else field


class _Delimited:
    """Arrow's own writer quotes every text cell, so lines are joined here."""

    def __init__(self, file: BinaryIO | BufferedIOBase, delimiter: str, raw_cells: bool) -> None:
        self._file, self._delimiter, self._raw_cells = file, delimiter, raw_cells
        self._started = False
        self.escaped = 0

    def __call__(self, table: Any) -> None:
        if not self._started:
            names = self._cells(pa.array(table.column_names, _TEXT))
            self._file.write(f"{self._delimiter.join(names.to_pylist())}\n".encode())
            self._started = True
        for batch in table.to_batches(max_chunksize=20_000):
            lines = _join(*map(self._cells, batch.columns), between=self._delimiter)
            self._file.write(bytes_of(_join(lines, pa.scalar("", _TEXT), between="\n")))
        self._file.flush()

    def _cells(self, column: Any) -> Any:
        coded = pa.types.is_dictionary(column.type)
        values = column.dictionary if coded else column
        text = as_text(values)
        numeric = pa.types.is_integer(values.type) or pa.types.is_floating(values.type)
        formulas = None if self._raw_cells or numeric else _formulas(text)
        if formulas is not None:
            text = pc.if_else(formulas, _join(pa.scalar(ESCAPE, _TEXT), text, between=""), text)
            self.escaped += (formulas.take(column.indices) if coded else formulas).true_count
        text = _quoted(text, self._delimiter)
        return text.take(column.indices) if coded else text


def _formulas(text: Any) -> Any:
    """Which cells a spreadsheet would run. None where a quick look shows that there are none."""
    starts, content = layout_of(text)
    if not len(content):
        return None
    first = content.take(starts[:-1], mode="clip")
    if _only_plain_numbers(content[starts[0] : starts[-1]], first, starts):
        return None
    if not (suspect := _FIRST_BYTES.take(first)).any():
        return None
    suspects = text.filter(suspect)
    live = pc.and_not(
        pc.match_substring_regex(suspects, FORMULA), pc.match_substring_regex(suspects, HARMLESS)
    )
    suspect[suspect.copy()] = live.fill_null(False).to_numpy(zero_copy_only=False)
    return pa.array(suspect) if live.true_count else None


def _only_plain_numbers(content: NDArray[Any], first: NDArray[Any], starts: NDArray[Any]) -> bool:
    """Whether the bytes are only digits, points, and minus signs that start their cells."""
    if not len(content) or content.max() > ord("9"):
        return False
    signs = np.count_nonzero((first == ord("-")) & (starts[1:] > starts[:-1]))
    others = np.count_nonzero(content < ord("0")) - np.count_nonzero(content == ord("."))
    return bool(signs == others)


def _join(*parts: Any, between: str) -> Any:
    return pc.binary_join_element_wise(*parts, pa.scalar(between, _TEXT), null_handling="replace")


def _quoted(text: Any, delimiter: str) -> Any:
    """The cells, in quotes only where they need them."""
    special, content = f'"\r\n{delimiter}', bytes_of(text).tobytes()
    if not any(byte in content for byte in special.encode()):
        return text
    quote = pa.scalar('"', _TEXT)
    quoted = pc.binary_join_element_wise(
        quote, pc.replace_substring(text, '"', '""'), quote, pa.scalar("", _TEXT)
    )
    return pc.if_else(pc.match_substring_regex(text, f"[{special}]"), quoted, text)
