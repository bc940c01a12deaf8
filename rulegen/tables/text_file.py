"""The lines of a delimited file, and its rows in batches once the layout is known."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, repeat
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from rulegen.errors import RulegenError, plural
from rulegen.tables.layout import SAMPLE_ROWS, as_arrays, filled
from rulegen.tables.text import bytes_of

_LONGEST_ROW = 2 << 20
_BATCH_ROWS = 40_000
_MOST_BLOCKS_A_BATCH = 32
# An address or a verse may have a few lines that look like rows, but not this many delimiters.
_MOST_DELIMITERS_BY_CHANCE = 7


def csv_rows(lines: Iterable[str], delimiter: str, padded: bool, strict: bool = False) -> Any:
    """Python's reader. With `padded`, spaces after a delimiter are skipped."""
    if padded and delimiter == " ":
        lines = map(_without_alignment, lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=padded, strict=strict)


def _without_alignment(line: str) -> str:
    if "\t" in line:
        line = re.sub(r'("[^"]*")|\t', lambda found: found[1] or " ", line)
    return line.strip(" \r\n") + "\n"


@dataclass(frozen=True)
class TextFile:
    name: str
    stream: Callable[[], Any]
    encoding: str

    @contextmanager
    def lines(self) -> Iterator[Iterator[str]]:
        csv.field_size_limit(max(csv.field_size_limit(), SAMPLE_ROWS * _LONGEST_ROW))
        try:
            text = io.TextIOWrapper(self.stream(), self.encoding, newline="")
        except LookupError as error:
            raise RulegenError(f"{self.encoding!r} is not an encoding. Try cp1252.") from error
        try:
            with text:
                yield self._bounded_lines(text)
        except UnicodeError as error:
            raise self.not_text() from error

    def _bounded_lines(self, text: io.TextIOWrapper) -> Iterator[str]:
        line = text.readline(_LONGEST_ROW).removeprefix("\ufeff")
        while line:
            if len(line) >= _LONGEST_ROW - 1:
                raise self.too_long()
            yield line
            line = text.readline(_LONGEST_ROW)

    def not_text(self) -> RulegenError:
        return RulegenError(
            f"{self.name} is not {self.encoding.upper()} text. Save it as UTF-8, or name its "
            "encoding, as in --encoding cp1252 or --encoding utf-16."
        )

    def too_long(self) -> RulegenError:
        return RulegenError(
            f"A row of {self.name} is over {_LONGEST_ROW >> 20} MB long. Look for a quote that is "
            "never closed, or save the table as Parquet."
        )


@dataclass(frozen=True)
class Body:
    """The rows below the header. Arrow reads them, unless only Python's slower reader can."""

    source: TextFile
    delimiter: str
    skipped_lines: int
    width: int
    padded: bool

    def by_python(self, positions: Sequence[int]) -> Iterator[list[Any]]:
        with self.source.lines() as lines:
            body = islice(lines, self.skipped_lines, None)
            reader: Iterator[list[str]] = csv_rows(body, self.delimiter, self.padded)
            if self.width == 1:
                reader = _with_empty_cells(reader)
            while rows := list(islice(reader, _BATCH_ROWS)):
                for row in rows:
                    if len(row) != self.width and filled(row):
                        raise self._ragged(len(row), self.delimiter.join(row))
                whole = [row for row in rows if len(row) == self.width]
                columns = as_arrays(whole, range(self.width))
                self._check_quotes(columns)
                yield [columns[position] for position in positions]
        yield as_arrays([], positions)

    def by_arrow(self, positions: Sequence[int]) -> Iterator[list[Any]]:
        ragged = []

        def skip_if_blank(row: Any) -> str:
            if not row.text.replace(self.delimiter, "").strip():
                return "skip"
            ragged.append(row)
            return "error"

        names = [str(position) for position in range(self.width)]
        wanted = [names[position] for position in positions]
        # A stray quote in any column takes rows away from all of them.
        checked = len(set(wanted)) == self.width or self._has_quotes
        reading = pa.csv.ReadOptions(
            block_size=_LONGEST_ROW,
            skip_rows=self.skipped_lines,
            column_names=names,
            encoding=self.source.encoding,
            use_threads=False,
        )
        parsing = pa.csv.ParseOptions(
            delimiter=self.delimiter, newlines_in_values=True, invalid_row_handler=skip_if_blank
        )
        converting = pa.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.binary()) | dict.fromkeys(wanted, pa.string()),
            include_columns=names if checked else list(dict.fromkeys(wanted)),
            null_values=[""],
            strings_can_be_null=True,
        )
        try:
            with pa.csv.open_csv(self.source.stream(), reading, parsing, converting) as reader:
                for batch in _enlarged(reader):
                    if checked:
                        self._check_quotes(batch.columns)
                    yield [batch[name] for name in wanted]
        except (pa.ArrowInvalid, UnicodeError) as error:
            if ragged:
                raise self._ragged(ragged[0].actual_columns, ragged[0].text) from error
            too_long = "straddl" in str(error)
            raise (self.source.too_long() if too_long else self.source.not_text()) from error

    def _ragged(self, cells: int, text: str) -> RulegenError:
        return self._unclosed_quote or RulegenError(
            f"A row of {self.source.name} has {plural(cells, 'cell')} where the header has "
            f"{self.width}: {text[:80]!r}. Mend or remove it, or give --delimiter or --header-row "
            "if the layout was misread."
        )

    @cached_property
    def _has_quotes(self) -> bool:
        with self.source.stream() as stream:
            return any(b'"' in block for block in iter(lambda: stream.read(1 << 18), b""))

    def _check_quotes(self, columns: Sequence[Any]) -> None:
        """A stray quote can take in the rows up to the next quote and leave the width as it was."""
        for position, column in enumerate(columns):
            content = bytes_of(column).tobytes()
            if b"\n" not in content and b"\r" not in content:
                continue
            # Such a cell holds the rest of its own row, then whole rows.
            delimiter, rest = re.escape(self.delimiter), self.width - 1 - position
            pattern = rf"^[^\r\n]*{delimiter if rest else ''}[^\r\n]*[\r\n]"
            column = column.filter(pc.match_substring_regex(column, pattern))
            wide = pc.greater_equal(pc.count_substring(column, self.delimiter), self.width - 1)
            for cell in column.filter(wide).cast(pa.binary()).to_pylist():
                self._check_lines(cell.decode(errors="replace").splitlines(), rest)

    def _check_lines(self, lines: list[str], rest: int) -> None:
        first, *others = [line.count(self.delimiter) for line in lines if line.strip()] or [0]
        if first < rest or any(count < self.width - 1 for count in others[:-1]):
            return
        if self._unclosed_quote:
            raise self._unclosed_quote
        # Two stray quotes, such as ditto marks, make valid CSV. Only the lines' shape shows them.
        like_rows = first == rest and others == [self.width - 1] * (len(others) - 1) + [
            self.width - 1 - rest
        ]
        if like_rows and first + sum(others) > _MOST_DELIMITERS_BY_CHANCE:
            raise self._stray_quote(f"before {lines[0][:80]!r}")

    @cached_property
    def _unclosed_quote(self) -> RulegenError | None:
        """The error for a quote that runs past its line, and does not end where a cell does."""
        with self.source.lines() as lines:
            body = islice(lines, self.skipped_lines, None)
            reader = csv_rows(body, self.delimiter, self.padded, strict=True)
            while True:
                start = reader.line_num + 1
                try:
                    if next(reader, None) is None:
                        return None
                except csv.Error:
                    if reader.line_num > start:
                        return self._stray_quote(f"on line {self.skipped_lines + start:,}")

    def _stray_quote(self, where: str) -> RulegenError:
        return RulegenError(
            f"In {self.source.name}, the quote {where} is not closed on its line, so it takes in "
            "the rows below. Close it or remove it."
        )


def _enlarged(blocks: Iterator[Any]) -> Iterator[Any]:
    """Arrow's blocks joined into batches, since each column of each batch has a fixed cost."""
    for first in blocks:
        wanted = min(_BATCH_ROWS // (len(first) + 1), _MOST_BLOCKS_A_BATCH)
        yield pa.concat_batches([first, *islice(blocks, wanted)])


def _with_empty_cells(rows: Iterator[list[str]]) -> Iterator[list[str]]:
    """In a table of one column a blank line is an empty cell, unless only blank lines follow."""
    blanks = 0
    for row in rows:
        if row:
            yield from repeat([""], blanks)
            yield row
        blanks = 0 if row else blanks + 1
