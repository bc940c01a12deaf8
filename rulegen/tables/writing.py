"""Write a table batch by batch: CSV or TSV, gzipped or not, or Parquet."""

import gzip
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from io import BufferedIOBase
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from rulegen.errors import RulegenError
from rulegen.outputs import replacing
from rulegen.tables.text import layout_of

_DELIMITERS = {".csv": ",", ".tsv": "\t", ".csv.gz": ",", ".tsv.gz": "\t"}
_PARQUET = ".parquet"
_TEXT = pa.large_string()

Write = Callable[[Any], None]


@contextmanager
def writing(paths: Sequence[Path]) -> Iterator[Write]:
    """Yield a function that adds an Arrow table's rows to each file, or to standard output."""
    if not paths:
        yield _delimited(sys.stdout.buffer, ",")
        return
    formats = [_format(path) for path in paths]
    with replacing(paths) as scratch, ExitStack() as stack:
        writers = [_writer(*file, stack) for file in zip(scratch, formats)]

        def write(table: Any) -> None:
            for writer in writers:
                writer(table)

        yield write


def _format(path: Path) -> str:
    for ending in (*_DELIMITERS, _PARQUET):
        if path.name.lower().endswith(ending):
            return ending
    raise RulegenError(
        f"Cannot write {path}. Its name must end in .csv, .tsv, .csv.gz or .parquet."
    )


def _writer(path: Path, ending: str, stack: ExitStack) -> Write:
    file = stack.enter_context(path.open("wb"))
    if ending == _PARQUET:
        return _parquet(file, stack)
    if ending.endswith(".gz"):
        # With no name or time in its header, the same input gives the same bytes.
        packed = stack.enter_context(gzip.GzipFile("", "wb", 3, file, mtime=0))
        return _delimited(packed, _DELIMITERS[ending])
    return _delimited(file, _DELIMITERS[ending])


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


def _delimited(file: BinaryIO | BufferedIOBase, delimiter: str) -> Write:
    """Arrow's own writer quotes every text cell, so lines are joined here."""
    started = False

    def write(table: Any) -> None:
        nonlocal started
        if not started:
            names = _quoted(pa.array(table.column_names, _TEXT), delimiter)
            file.write(f"{delimiter.join(names.to_pylist())}\n".encode())
            started = True
        for batch in table.to_batches(max_chunksize=20_000):
            cells = [_quoted(column, delimiter) for column in batch.columns]
            lines = _join(*cells, between=delimiter)
            file.write(_bytes(_join(lines, pa.scalar("", _TEXT), between="\n")))
        file.flush()

    return write


def _join(*parts: Any, between: str) -> Any:
    return pc.binary_join_element_wise(*parts, pa.scalar(between, _TEXT), null_handling="replace")


def _quoted(column: Any, delimiter: str) -> Any:
    """The column as text, in quotes only where a cell needs them."""
    if pa.types.is_dictionary(column.type):
        return _quoted(column.dictionary, delimiter).take(column.indices)
    text = _as_text(column)
    special, content = f'"\r\n{delimiter}', _bytes(text).tobytes()
    if not any(byte in content for byte in special.encode()):
        return text
    quote = pa.scalar('"', _TEXT)
    quoted = pc.binary_join_element_wise(
        quote, pc.replace_substring(text, '"', '""'), quote, pa.scalar("", _TEXT)
    )
    return pc.if_else(pc.match_substring_regex(text, f"[{special}]"), quoted, text)


def _as_text(column: Any) -> Any:
    if column.type == pa.bool_():
        return pc.if_else(column, "True", "False").cast(_TEXT)
    try:
        return column.cast(_TEXT)
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
        return pa.array([None if cell is None else str(cell) for cell in column.to_pylist()], _TEXT)


def _bytes(text: Any) -> memoryview:
    """The cells' bytes end to end, as Arrow already holds them."""
    starts, content = layout_of(text)
    return content[starts[0] : starts[-1]].data
