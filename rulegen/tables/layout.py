"""Where the table sits in a grid of cells, and what its columns are called."""

import logging
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from rulegen.errors import RulegenError, plural, unknown
from rulegen.tables.numbers import marks_that_fit
from rulegen.tables.options import Decimal, ReadOptions

Row = Sequence[str]

SAMPLE_ROWS = 200

logger = logging.getLogger("rulegen")


@dataclass(frozen=True)
class TableFile:
    """An open table. `batches(positions)` goes through those columns, as often as it is called,
    in at least one batch of Arrow arrays. They hold cells as written, unless the file is `typed`.
    """

    header: Row
    batches: Callable[[Sequence[int]], Iterator[list[Any]]]
    typed: bool = False
    decimal: Decimal | None = "."

    def names(self, options: ReadOptions) -> "Names":
        return Names(self.header, options, trim=not self.typed)

    def column(self, position: int) -> Iterator[Any]:
        return (values for (values,) in self.batches([position]))


def as_arrays(rows: Sequence[Row], positions: Iterable[int]) -> list[Any]:
    return [pa.array([row[at] or None for row in rows], pa.string()) for at in positions]


def filled(row: Row) -> set[int]:
    return {position for position, cell in enumerate(row) if cell.strip()}


def find_header(name: str, rows: Sequence[Row], header_row: int | None) -> int:
    """The position of the header among a file's first rows, past any title."""
    cells = {index: found for index, row in enumerate(rows) if (found := filled(row))}
    if not cells:
        raise RulegenError(f"{name} is empty. It needs a row of column names, then the data.")
    if header_row is not None:
        if header_row - 1 not in cells:
            raise RulegenError(f"Row {header_row} of {name} is empty. Check --header-row.")
        return header_row - 1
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
            "above it. If that is wrong, give --header-row."
        )
    return header


def _is_header(names: int, width: int, first_full_row: Row) -> bool:
    """Whether a partly filled row is a header with unnamed columns, rather than a title."""
    numbers = [bool(marks_that_fit(cell)) for cell in first_full_row if cell.strip()]
    return names > max(2, width / 2) or (any(numbers) if names > 1 else all(numbers))


class Names:
    """Finds columns by name: as written if there is such a one, or else without outer spaces."""

    def __init__(self, header: Iterable[object], options: ReadOptions, trim: bool) -> None:
        self.written = [str(name) for name in header]
        self.names = self.written
        if not trim and (options.get("missing") or options.get("case") == "merge"):
            raise RulegenError("--missing and --case apply only to CSV files and workbooks.")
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
                f"{count} columns are named {name!r}. Rename them, or give --number-duplicates to "
                f"read them as {name!r}, {name + '.1'!r} and so on."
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
