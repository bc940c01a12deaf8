"""Open a table file of any format, or standard input."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from rulegen.data.arff import is_arff, open_arff
from rulegen.data.delimited import TextFile, open_delimited
from rulegen.data.header_row import TableFile, refuse_header_options
from rulegen.errors import RulegenError, option
from rulegen.files import PathLike, refuse_url
from rulegen.options import ReadOptions

STANDARD_INPUT = "-"

_GZIP, _PARQUET, _WORKBOOKS = b"\x1f\x8b", b"PAR1", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def file_name(path: PathLike) -> str:
    refuse_url(path)
    if str(path) == STANDARD_INPUT:
        return "standard input"
    return os.path.basename(os.path.abspath(path)) or str(path)


@contextmanager
def open_table(path: PathLike, options: ReadOptions) -> Iterator[TableFile]:
    name = file_name(path)
    with ExitStack() as stack:
        with _reading(path):
            table = _open(name, _rereadable(path, stack), options)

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


def _open(name: str, path: Path, options: ReadOptions) -> TableFile:
    """The format is told by the first bytes, since standard input has no extension."""
    start = _PARQUET
    if not path.is_dir():
        with path.open("rb") as file:
            start = file.read(4)
    if start in _WORKBOOKS or path.suffix.lower() == ".xlsx":
        from rulegen.data.workbook import open_workbook

        return open_workbook(name, path, options)
    if options.get("sheet") is not None:
        raise RulegenError(
            f"{name} is not a workbook, so it has no sheets. Drop {option('sheet')}."
        )
    if start == _PARQUET or path.suffix.lower() == ".parquet":
        from rulegen.data.parquet import open_parquet

        refuse_header_options(name, options)
        return open_parquet(name, path)
    codec = "gzip" if start.startswith(_GZIP) else None
    text = TextFile(name, lambda: pa.input_stream(path, codec), options.get("encoding") or "utf-8")
    if is_arff(text):
        refuse_header_options(name, options)
        return open_arff(text)
    return open_delimited(text, options)


def _rereadable(path: PathLike, stack: ExitStack) -> Path:
    """The file itself, or a copy of what a pipe holds."""
    piped = str(path) == STANDARD_INPUT
    if not piped and (Path(path).is_file() or Path(path).is_dir()):
        return Path(path)
    copy = Path(stack.enter_context(tempfile.TemporaryDirectory()), "table")
    with (
        copy.open("wb") as file,
        nullcontext(sys.stdin.buffer) if piped else open(path, "rb") as pipe,
    ):
        shutil.copyfileobj(pipe, file)
    return copy
