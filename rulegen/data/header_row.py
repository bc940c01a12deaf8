"""Where the table sits in a grid of cells, and what its columns are called."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, zip_longest
from typing import Any

import pyarrow as pa

from rulegen.data.cells import marks_that_fit
from rulegen.errors import RulegenError, listing, option, plural, unknown
from rulegen.options import Decimal, ReadOptions, as_list

Row = Sequence[str]

SAMPLE_ROWS = 200

_COMPARED_ROWS = 50
_DATE = re.compile(r"\d{1,4}([-/.])(\d\d?|[A-Za-z]{3})\1\d{2,4}([T ].*)?")
_YEAR = re.compile(r"(19|20)\d\d")
_NO_VALUE = re.compile(r"\W*|n/?a|nan|null|none", re.IGNORECASE)

logger = logging.getLogger("rulegen")


@dataclass(frozen=True)
class TableFile:
    """An open table. `batches(positions)` goes through those columns, as often as it is called,
    in at least one batch of Arrow arrays. They hold cells as written, unless the file is `typed`.

    `from_text` are the columns of a typed table that were stored as text, and so may be read as
    another kind if rules need that. `decimal` is the likely decimal mark, except in the columns
    `with_point`.
    """

    header: Row
    batches: Callable[[Sequence[int]], Iterator[list[Any]]]
    typed: bool = False
    decimal: Decimal | None = "."
    from_text: Collection[int] = ()
    with_point: Collection[int] = ()

    def names(self, options: ReadOptions) -> "ColumnNames":
        return ColumnNames(self.header, options, trim=not self.typed)

    def column(self, position: int) -> Iterator[Any]:
        return (values for (values,) in self.batches([position]))


def as_arrays(rows: Sequence[Row], positions: Iterable[int]) -> list[Any]:
    return [pa.array([row[at] or None for row in rows], pa.string()) for at in positions]


def filled(row: Row) -> set[int]:
    return {position for position, cell in enumerate(row) if cell.strip()}


def find_header(name: str, rows: Sequence[Row], options: ReadOptions) -> tuple[Row | None, int]:
    """The header among a file's first rows, if it has one, and the position of the data."""
    cells = {index: found for index, row in enumerate(rows) if (found := filled(row))}
    if not cells:
        raise RulegenError(f"{name} is empty. It needs a row of column names, then the data.")
    if (header_row := options.get("header_row")) is not None:
        if header_row - 1 not in cells:
            raise RulegenError(
                f"Row {header_row} of {name} is empty. Check {option('header_row')}."
            )
        return rows[header_row - 1], header_row
    has_header, names = options.get("header"), as_list(options.get("names"))
    if has_header is False:
        return None, min(cells)
    at = min(cells) if names and not has_header else _below_titles(name, rows, cells)
    first = [cell.strip() for cell in rows[at]]
    if has_header or first == names:
        return rows[at], at + 1
    is_data = _is_data(first, [rows[index] for index in cells if index > at])
    shown = listing([cell[:40] for cell in first], most=4)
    if names and is_data is False:
        raise RulegenError(
            f"Row {at + 1} of {name} looks like a header: {shown}. Give "
            f"{option('header_row', at + 1)} if {option('names')} should replace it, or "
            f"{option('header', False)} if it is data."
        )
    if is_data and not names:
        raise RulegenError(
            f"{name} seems to have no header, since row {at + 1} looks like data: {shown}. Give "
            f"{option('names', 'A,B,...')} or {option('header', False)}; or "
            f"{option('header_row', at + 1)} if these are the names."
        )
    return (None, at) if names else (rows[at], at + 1)


def header_names(header: Sequence[object] | None, width: int, options: ReadOptions) -> Row:
    """The names that the user gave, or else the table's own, or else x0, x1 and so on."""
    names = as_list(options.get("names"))
    if names and len(names) != width:
        raise RulegenError(
            f"{option('names')} gives {plural(len(names), 'name')}, but the table has "
            f"{plural(width, 'column')}. Name every column, in order."
        )
    if names or header is None:
        return names or [f"x{position}" for position in range(width)]
    return [*map(str, header), *[""] * width][:width]


def refuse_header_options(name: str, options: ReadOptions) -> None:
    if options.get("header") is False or as_list(options.get("names")):
        raise RulegenError(
            f"{name} names its own columns. Leave out {option('header', False)} and "
            f"{option('names')}."
        )


def _is_data(first: Row, below: Sequence[Row]) -> bool | None:
    """Whether the first row looks like the rows below it. None if there is no evidence."""
    below = [row for row in below if [cell.strip() for cell in row] != first]
    alike, recurring, words, years = [], 0, 0, 0
    for top, column in zip(first, zip_longest(*below, fillvalue="")):
        cells = [cell for cell in map(str.strip, column) if not _NO_VALUE.fullmatch(cell)]
        if not cells or _NO_VALUE.fullmatch(top):
            continue
        kind, count = Counter(map(_kind_of, cells[:_COMPARED_ROWS])).most_common(1)[0]
        if kind == "text" or count < 0.8 * len(cells[:_COMPARED_ROWS]):
            words += 1
            recurring += top in cells
        elif _kind_of(top) != kind:
            return False
        else:
            alike.append(top)
            years += bool(_YEAR.fullmatch(top)) and not any(map(_YEAR.fullmatch, cells))
    if not alike:
        return True if recurring > max(1, words / 2) else None
    if recurring or not (years == len(alike) or _are_numbered(alike, len(first))):
        return True
    return None


def _kind_of(cell: str) -> str:
    if marks_that_fit(cell.strip("$€£¥₹% ")):
        return "number"
    return "date" if _DATE.fullmatch(cell) else "text"


def _are_numbered(cells: Row, width: int) -> bool:
    """Whether they count up evenly, like the names that pandas gives to an array's columns."""
    if not all(cell.isdecimal() and len(cell) < 10 for cell in cells):
        return False
    steps = {int(after) - int(before) for before, after in pairwise(cells)}
    if len(steps) != 1 or min(steps) <= 0:
        return False
    return len(cells) > 3 or (cells[:2] == ["0", "1"] and len(cells) >= width - 1)


def _below_titles(name: str, rows: Sequence[Row], cells: dict[int, set[int]]) -> int:
    """The position of the first row below any titles. `cells` are each row's filled positions."""
    used = set().union(*list(cells.values())[len(cells) // 2 :])
    # An exported index leaves the first column unnamed.
    needed = used - {min(used)} or used
    header = next((index for index in cells if needed <= cells[index]), None)
    above = [index for index in cells if header is None or index < header]
    if header is not None and not above:
        return header
    widest = max(above, key=lambda index: len(cells[index]))
    if header is None or _is_header(len(cells[widest]), len(used), rows[header]):
        header = widest
    if titles := sum(index < header for index in cells):
        logger.warning(
            f"Took row {header + 1} of {name} as the header, and skipped {plural(titles, 'row')} "
            f"above it. If that is wrong, give {option('header_row')}."
        )
    return header


def _is_header(names: int, width: int, first_full_row: Row) -> bool:
    """Whether a partly filled row is a header with unnamed columns, rather than a title."""
    numbers = [bool(marks_that_fit(cell)) for cell in first_full_row if cell.strip()]
    return names > max(2, width / 2) or (any(numbers) if names > 1 else all(numbers))


class ColumnNames:
    """Finds columns by name: by exact match, or else ignoring outer spaces."""

    def __init__(self, header: Iterable[object], options: ReadOptions, trim: bool) -> None:
        self.written = [str(name) for name in header]
        self.names = self.written
        if trim:
            self.names = [name.strip() or f"Unnamed: {at}" for at, name in enumerate(self.written)]
        if options.get("number_duplicates"):
            self.names = _numbered(self.names)
        self._counts = Counter(self.names)
        self._positions = {
            name: at for names in (self.written, self.names) for at, name in enumerate(names)
        }

    @property
    def known(self) -> Collection[str]:
        return self._positions.keys()

    def position(self, name: str) -> int:
        if name not in self._positions:
            raise unknown("column", name, self.names)
        if (count := self._counts[self.names[self._positions[name]]]) > 1:
            raise RulegenError(
                f"{count} columns are named {name!r}. Rename them, or give "
                f"{option('number_duplicates', True)} to read them as {name!r}, {name + '.1'!r} "
                "and so on."
            )
        return self._positions[name]

    def all_but(self, ignored: Collection[str]) -> list[int]:
        for name in ignored:
            if name not in self._positions:
                raise unknown("column", name, self.names)
        left = {self.names[self._positions[name]] for name in ignored}
        return [self.position(name) for name in self.names if name not in left]


def _numbered(names: list[str]) -> list[str]:
    taken, repeats = set(names), Counter[str]()
    numbered = []
    for name in names:
        unique = name
        while repeats[name] and (unique := f"{name}.{repeats[name]}") in taken:
            repeats[name] += 1
        repeats[name] += 1
        taken.add(unique)
        numbered.append(unique)
    return numbered
