"""CSV and its kin: the standard library works out the layout from a sample, and Arrow reads."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from rulegen.errors import RulegenError, plural
from rulegen.tables.layout import SAMPLE_ROWS, Row, TableFile, as_arrays, filled, find_header
from rulegen.tables.numbers import likely_mark
from rulegen.tables.options import ReadOptions

# Where several fit, the rarer in ordinary text wins.
_DELIMITERS = ["\t", ";", ",", "|"]
_LONGEST_ROW = 2 << 20
_SAMPLE_CELLS = 5000
_BATCH_ROWS = 40_000
_MOST_BLOCKS_A_BATCH = 32


def open_delimited(name: str, stream: Callable[[], Any], options: ReadOptions) -> TableFile:
    """`stream` opens the file's bytes afresh."""
    source = _Source(name, stream, options.get("encoding") or "utf-8")
    with source.lines() as lines:
        sample = list(islice(lines, SAMPLE_ROWS + (options.get("header_row") or 0)))
    delimiter = _chosen_delimiter(options.get("delimiter")) or _sniff(sample)
    # Arrow would take a quote after a space for part of the cell.
    padded_quotes = any(re.search(f'{re.escape(delimiter)} +"(?!")', line) for line in sample)
    reader = csv.reader(sample, delimiter=delimiter, skipinitialspace=padded_quotes)
    parsed = [(row, reader.line_num) for row in reader]
    rows = [row for row, _ in parsed]
    at = find_header(name, rows, options.get("header_row"))
    body, skipped = [row for row in rows[at + 1 :] if filled(row)], parsed[at][1]
    header = rows[at]
    if "\0" in "".join(header):
        raise source.not_text()
    # A delimiter that ends every line of data, or the header alone, is no column.
    width = _usual_width(body) or len(header)
    if any(max(filled(row)) >= min(width, len(header)) for row in (header, *body[:1])):
        width = len(header)
    header = (header + [""] * width)[:width]

    table = _Body(source, delimiter, skipped, width)
    read = table.by_python if padded_quotes or not body else table.by_arrow
    cells = set(islice(chain.from_iterable(body), _SAMPLE_CELLS))
    return TableFile(header, read, decimal=likely_mark(cells, delimiter))


def _chosen_delimiter(option: str | None) -> str | None:
    delimiter = "\t" if option in ("tab", r"\t") else option
    if delimiter and not re.fullmatch(r"[\x01-\t -!#-~]", delimiter):
        raise RulegenError(f"--delimiter takes one ASCII character or 'tab', not {option!r}.")
    return delimiter


def _sniff(sample: list[str]) -> str:
    """The sniffer's proposal, unless another delimiter gives more rows of one width.

    Titles and decimal commas mislead the sniffer, so its word is not final.
    """
    sniffer, proposed = csv.Sniffer(), []
    sniffer.preferred = _DELIMITERS
    with suppress(csv.Error):
        proposed = [sniffer.sniff("".join(sample)[:1000], "".join(_DELIMITERS)).delimiter]

    def regular_rows(delimiter: str) -> float:
        rows = list(csv.reader(sample, delimiter=delimiter, skipinitialspace=True))
        width = _usual_width([row for row in rows if any(row)])
        return sum(len(row) == width for row in rows) if width > 1 else 0.5 * (delimiter == ",")

    return max(proposed + _DELIMITERS, key=regular_rows)


def _enlarged(blocks: Iterator[Any]) -> Iterator[Any]:
    """Arrow's blocks joined into batches, since each column of each batch has a fixed cost."""
    for first in blocks:
        wanted = min(_BATCH_ROWS // (len(first) + 1), _MOST_BLOCKS_A_BATCH)
        yield pa.concat_batches([first, *islice(blocks, wanted)])


def _usual_width(rows: Sequence[Row]) -> int:
    counts = Counter(map(len, rows))
    return max(counts, key=lambda width: (counts[width], width), default=0)


@dataclass(frozen=True)
class _Source:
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
class _Body:
    source: _Source
    delimiter: str
    skipped_lines: int
    width: int

    def by_python(self, positions: Sequence[int]) -> Iterator[list[Any]]:
        with self.source.lines() as lines:
            body = islice(lines, self.skipped_lines, None)
            reader = csv.reader(body, delimiter=self.delimiter, skipinitialspace=True)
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
