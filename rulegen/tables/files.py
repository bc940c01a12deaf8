"""Open a table file of any format, or standard input."""

import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from rulegen.errors import RulegenError
from rulegen.outputs import PathLike
from rulegen.tables.delimited import open_delimited
from rulegen.tables.layout import TableFile
from rulegen.tables.options import ReadOptions

STANDARD_INPUT = "-"

_GZIP, _PARQUET, _WORKBOOKS = b"\x1f\x8b", b"PAR1", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_PARQUET_BATCH_ROWS = 1 << 16


def file_name(path: PathLike) -> str:
    return "standard input" if str(path) == STANDARD_INPUT else Path(path).name


@contextmanager
def open_table(path: PathLike, options: ReadOptions) -> Iterator[TableFile]:
    name = file_name(path)
    with ExitStack() as stack:
        with _reading(path):
            table = _open(name, _rereadable(path, stack), options, stack)

        def batches(positions: Sequence[int]) -> Iterator[list[Any]]:
            with _reading(path):
                yield from table.batches(positions)

        yield replace(table, batches=batches)


@contextmanager
def _reading(path: PathLike) -> Iterator[None]:
    try:
        yield
    except (OSError, pa.ArrowException) as error:
        if isinstance(error, OSError) and error.strerror:
            raise RulegenError(f"Cannot read {path}: {error.strerror}.") from error
        cause = str(error).splitlines()[0].rstrip(".")
        raise RulegenError(
            f"{file_name(path)} is damaged or cut short ({cause}). Export it again."
        ) from error


def _open(name: str, path: Path, options: ReadOptions, stack: ExitStack) -> TableFile:
    """The format is told by the first bytes, since standard input has no extension."""
    with path.open("rb") as file:
        start = file.read(4)
    if start in _WORKBOOKS or path.suffix.lower() == ".xlsx":
        from rulegen.tables.workbook import open_workbook

        return open_workbook(name, path, options)
    if options.get("sheet") is not None:
        raise RulegenError(f"{name} is not a workbook, so it has no sheets. Drop --sheet.")
    if start == _PARQUET or path.suffix.lower() == ".parquet":
        return _open_parquet(path, stack)
    codec = "gzip" if start.startswith(_GZIP) else None
    return open_delimited(name, lambda: pa.input_stream(path, codec), options)


def _rereadable(path: PathLike, stack: ExitStack) -> Path:
    """The file itself, or a copy of what a pipe holds."""
    piped = str(path) == STANDARD_INPUT
    if not piped and Path(path).is_file():
        return Path(path)
    copy = Path(stack.enter_context(tempfile.TemporaryDirectory()), "table")
    with (
        copy.open("wb") as file,
        nullcontext(sys.stdin.buffer) if piped else open(path, "rb") as pipe,
    ):
        shutil.copyfileobj(pipe, file)
    return copy


def _open_parquet(path: Path, stack: ExitStack) -> TableFile:
    import pyarrow.parquet as pq

    file = stack.enter_context(pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 20))
    header = file.schema_arrow.names

    def batches(positions: Sequence[int]) -> Iterator[list[Any]]:
        names = [header[position] for position in positions]
        if not file.metadata.num_rows:
            yield [pa.array([], file.schema_arrow.types[position]) for position in positions]
        for batch in file.iter_batches(_PARQUET_BATCH_ROWS, columns=names):
            yield [batch[column] for column in names]

    return TableFile(header, batches, typed=True)
