"""The layout of CSV and its kin, worked out from the first lines."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import Any

from rulegen.errors import RulegenError
from rulegen.tables.layout import SAMPLE_ROWS, Row, TableFile, filled, find_header
from rulegen.tables.numbers import likely_mark
from rulegen.tables.options import ReadOptions
from rulegen.tables.text_file import Body, TextFile

# Where several fit, the rarer in ordinary text wins.
_DELIMITERS = ["\t", ";", ",", "|"]
_SAMPLE_CELLS = 5000


def open_delimited(name: str, stream: Callable[[], Any], options: ReadOptions) -> TableFile:
    """`stream` opens the file's bytes afresh."""
    source = TextFile(name, stream, options.get("encoding") or "utf-8")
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

    table = Body(source, delimiter, skipped, width, padded_quotes)
    read = table.by_python if padded_quotes or width == 1 or not body else table.by_arrow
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


def _usual_width(rows: Sequence[Row]) -> int:
    counts = Counter(map(len, rows))
    return max(counts, key=lambda width: (counts[width], width), default=0)
