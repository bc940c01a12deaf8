"""The lines of a delimited file, and its rows in batches once the layout is known."""

import csv
import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice, repeat
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from rulegen.errors import RulegenError, plural
from rulegen.tables.layout import SAMPLE_ROWS, as_arrays, filled

_LONGEST_ROW = 2 << 20
_BATCH_ROWS = 40_000
_MOST_BLOCKS_A_BATCH = 32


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
    padded_quotes: bool

    def by_python(self, positions: Sequence[int]) -> Iterator[list[Any]]:
        with self.source.lines() as lines:
            body = islice(lines, self.skipped_lines, None)
            reader: Iterator[list[str]] = csv.reader(
                body, delimiter=self.delimiter, skipinitialspace=self.padded_quotes
            )
            if self.width == 1:
                reader = _with_empty_cells(reader)
            while rows := list(islice(reader, _BATCH_ROWS)):
                for row in rows:
                    if len(row) != self.width and filled(row):
                        raise self._ragged(len(row), self.delimiter.join(row))
                whole = [row for row in rows if len(row) == self.width]
                self._check_quotes(*as_arrays(whole, [-1]))
                yield as_arrays(whole, positions)
        yield as_arrays([], positions)

    def by_arrow(self, positions: Sequence[int]) -> Iterator[list[Any]]:
        ragged = []

        def skip_if_blank(row: Any) -> str:
            if not row.text.replace(self.delimiter, "").strip():
                return "skip"
            ragged.append(row)
            return "error"

        names, last = [str(position) for position in range(self.width)], str(self.width - 1)
        wanted = [names[position] for position in positions]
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
            column_types=dict.fromkeys(names, pa.string()),
            include_columns=list(dict.fromkeys([*wanted, last])),
            null_values=[""],
            strings_can_be_null=True,
        )
        try:
            with pa.csv.open_csv(self.source.stream(), reading, parsing, converting) as reader:
                for batch in _enlarged(reader):
                    self._check_quotes(batch[last])
                    yield [batch[name] for name in wanted]
        except (pa.ArrowInvalid, UnicodeError) as error:
            if ragged:
                raise self._ragged(ragged[0].actual_columns, ragged[0].text) from error
            too_long = "straddl" in str(error)
            raise (self.source.too_long() if too_long else self.source.not_text()) from error

    def _ragged(self, cells: int, text: str) -> RulegenError:
        return RulegenError(
            f"A row of {self.source.name} has {plural(cells, 'cell')} where the header has "
            f"{self.width}: {text[:80]!r}. Mend or remove it, or give --delimiter or --header-row "
            "if the layout was misread."
        )

    def _check_quotes(self, last_column: Any) -> None:
        """A stray quote in the last column swallows the rows below without upsetting the count."""
        for cell in last_column.filter(pc.match_substring(last_column, "\n")).to_pylist():
            first, *others = cell.split("\n")
            counts = {line.count(self.delimiter) for line in others if line.strip()}
            if len(others) > 1 and self.width > 1 and counts == {self.width - 1}:
                raise RulegenError(
                    f"In {self.source.name}, the quote before {first[:80]!r} is never closed, so "
                    "it takes in the rows below. Close it or remove it."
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
