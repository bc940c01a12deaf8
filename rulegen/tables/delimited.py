"""The layout of CSV and its kin, worked out from the first lines."""

import csv
import logging
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain, islice

from rulegen.errors import RulegenError
from rulegen.tables.layout import SAMPLE_ROWS, Row, TableFile, filled, find_header, header_names
from rulegen.tables.numbers import likely_mark, marks_that_fit
from rulegen.tables.options import ReadOptions, as_list
from rulegen.tables.text_file import Body, TextFile, csv_rows

# Where several fit, the rarer in ordinary text wins.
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
            logger.info(f"Split {source.name} at spaces. If that is wrong, give --delimiter.")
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


def _chosen_delimiter(option: str | None) -> str | None:
    delimiter = {"tab": "\t", r"\t": "\t", "space": " "}.get(option or "", option)
    if delimiter and not re.fullmatch(r"[\x01-\t -!#-~]", delimiter):
        raise RulegenError(
            f"--delimiter takes one ASCII character, 'tab' or 'space', not {option!r}."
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

    Titles and decimal commas mislead the sniffer, so its word is not final.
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
