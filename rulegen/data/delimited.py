"""Read delimited text: work out the layout from the first lines, then read rows in batches."""

import csv
import io
import logging
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice, repeat
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from rulegen.data.cells import bytes_of, likely_mark, marks_that_fit
from rulegen.data.header_row import (
    SAMPLE_ROWS,
    Row,
    TableFile,
    as_arrays,
    filled,
    find_header,
    header_names,
)
from rulegen.errors import RulegenError, option, plural
from rulegen.options import ReadOptions, as_list

_LONGEST_ROW = 2 << 20
_BATCH_ROWS = 40_000
_MOST_BLOCKS_A_BATCH = 32
# A real multi-line cell, such as an address, holds fewer delimiters than this.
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
            f"encoding, as in {option('encoding', 'cp1252')} or {option('encoding', 'utf-16')}."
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
            f"{self.width}: {text[:80]!r}. Mend or remove it, or give {option('delimiter')} or "
            f"{option('header_row')} if the layout was misread."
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


# If several delimiters fit, prefer the one that is rarer in ordinary text.
_DELIMITERS = ["\t", ";", ",", "|"]
_SAMPLE_CELLS = 5000
_TITLE_LINES = 6

logger = logging.getLogger("rulegen")


def open_delimited(source: TextFile, options: ReadOptions) -> TableFile:
    with source.lines() as lines:
        sample = list(islice(lines, SAMPLE_ROWS + (options.get("header_row") or 0)))
    delimiter = _chosen_delimiter(options.get("delimiter"))
    if not delimiter:
        delimiter = _sniff(sample)
        if _is_space_separated(sample, delimiter):
            logger.info(
                f"Split {source.name} at spaces. If that is wrong, give {option('delimiter')}."
            )
            delimiter = " "
    if delimiter == " ":
        padded = _is_aligned(sample)
    else:
        # Arrow would take a quote after a space for part of the cell.
        padded = any(re.search(f'{re.escape(delimiter)} +"(?!")', line) for line in sample)
    reader = csv_rows(sample, delimiter, padded)
    parsed = [(row, reader.line_num) for row in reader]
    rows = [row for row, _ in parsed]
    if "\0" in "".join(next((row for row in rows if filled(row)), [])):
        raise source.not_text()
    if delimiter == " " and _has_row_names(sample, rows):
        rows[0] = ["", *rows[0]]
    header, start = find_header(source.name, rows, options)
    body = [row for row in rows[start:] if filled(row)]
    width = _width(header, body)

    table = Body(source, delimiter, parsed[start - 1][1] if start else 0, width, padded)
    read = table.by_python if padded or width == 1 or not body else table.by_arrow
    names = header_names(header, width - _spare_columns(header, body, options), options)
    cells = set(islice(chain.from_iterable(body), _SAMPLE_CELLS))
    return TableFile(names, read, decimal=likely_mark(cells, delimiter))


def _width(header: Row | None, body: Sequence[Row]) -> int:
    """A delimiter that ends every line of data, or the header alone, is no column."""
    if header is None:
        return _usual_width(body)
    width = _usual_width(body) or len(header)
    if any(max(filled(row)) >= min(width, len(header)) for row in (header, *body[:1])):
        return len(header)
    return width


def _spare_columns(header: Row | None, body: Sequence[Row], options: ReadOptions) -> int:
    """1 if the lines end in a delimiter, and --names has no name for the cell after it."""
    rows = body if header is None else [header, *body]
    named = len(as_list(options.get("names")))
    return int(0 < named == _usual_width(rows) - 1 and not any(row[-1].strip() for row in rows))


def _chosen_delimiter(given: str | None) -> str | None:
    delimiter = {"tab": "\t", r"\t": "\t", "space": " "}.get(given or "", given)
    if delimiter and not re.fullmatch(r"[\x01-\t -!#-~]", delimiter):
        raise RulegenError(
            f"{option('delimiter')} takes one ASCII character, 'tab' or 'space', not {given!r}."
        )
    return delimiter


def _is_space_separated(sample: list[str], rival: str) -> bool:
    """Whether spaces make a regular table, header included, where the rival delimiter does not.

    Two columns of words could as well be one column of names, so they do not count.
    """
    title = max(
        (at for at, line in enumerate(sample[:_TITLE_LINES]) if not line.strip()), default=0
    )
    lines = [line for line in sample[title * (len(sample) > title + 2) :] if line.strip()]
    by_rival = _regular_rows(lines, rival, True)
    if len(lines) < 2 or by_rival == len(lines):
        return False
    rows = list(csv_rows(lines, " ", _is_aligned(lines)))
    width = _usual_width(rows)
    if len(rows[0]) != width and not _has_row_names(lines, rows):
        return False
    regular = 1 + sum(len(row) == width for row in rows[1:])
    if width < 2 or regular < 0.75 * len(rows) or regular <= by_rival:
        return False
    if any(cell.endswith(rival) for cell in rows[0]):
        return False
    return width > 2 or any(marks_that_fit(cell) for row in rows[1:] for cell in row)


def _is_aligned(sample: list[str]) -> bool:
    """Whether a run of spaces is one delimiter, rather than several around empty cells."""
    if not any(re.search(r"^ |  |\t| [\r\n]", line) for line in sample):
        return False
    return _regular_rows(sample, " ", True) >= _regular_rows(sample, " ", False)


def _has_row_names(lines: list[str], rows: Sequence[Row]) -> bool:
    """R's write.table quotes its header, which has no cell for the name that starts each row."""
    body = [row for row in rows[1:] if row]
    if not body or not rows[1] or not lines[0].startswith('"'):
        return False
    if any(len(row) != len(rows[0]) + 1 for row in body):
        return False
    return len({row[0] for row in body}) == len(body) and any(row[-1] for row in body)


def _regular_rows(sample: list[str], delimiter: str, padded: bool) -> int:
    """How many rows have the usual width, if that is more than one cell."""
    rows = list(csv_rows(sample, delimiter, padded))
    width = _usual_width([row for row in rows if any(row)])
    return sum(len(row) == width for row in rows) if width > 1 else 0


def _sniff(sample: list[str]) -> str:
    """The sniffer's proposal, unless another delimiter gives more rows of one width.

    Titles and decimal commas mislead the sniffer, so its proposal is checked.
    """
    sniffer, proposed = csv.Sniffer(), []
    sniffer.preferred = _DELIMITERS
    with suppress(csv.Error):
        proposed = [sniffer.sniff("".join(sample)[:1000], "".join(_DELIMITERS)).delimiter]

    def regular_rows(delimiter: str) -> float:
        return _regular_rows(sample, delimiter, True) or 0.5 * (delimiter == ",")

    return max(proposed + _DELIMITERS, key=regular_rows)


def _usual_width(rows: Sequence[Row]) -> int:
    counts = Counter(map(len, rows))
    return max(counts, key=lambda width: (counts[width], width), default=0)
