"""Columns as ranks and coarse bins, the tests on them, and round thresholds."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulegen.data.columns import Column
from rulegen.execute.memory.metrics import Mask
from rulegen.ir.conditions import In
from rulegen.ir.schema import from_seconds, to_seconds
from rulegen.ir.values import CategorySet, NumberSet, ValueSet, after, categories, points
from rulegen.learn.binning import date_cuts, number_cuts
from rulegen.learn.kernels.layout import Floats, Ints

# The search compares this many quantiles of a column. A chosen cut is then placed exactly.
QUANTILES = 24
# Past this many categories, the rarest share a bin.
_MOST_CATEGORIES = 255


class Test(NamedTuple):
    """`passes` has an entry for each rank. An ordered column's values pass below `cut`."""

    column: int
    passes: Mask
    cut: float | None = None


@dataclass(frozen=True, eq=False)
class RankedColumn:
    """A row's rank is its position in `levels`, the distinct values. Missing comes after them.

    direction: 1 if the score may never fall as the column rises, -1 if it may never rise.
    """

    column: Column
    levels: Any
    ranks: Ints
    direction: int = 0
    row_counts: Floats | None = None

    @property
    def size(self) -> int:
        return len(self.levels)

    @property
    def ordered(self) -> bool:
        return self.column.ordered

    def of(self, rows: NDArray[Any], counts: Floats | None) -> "RankedColumn":
        return replace(self, ranks=self.ranks[rows], row_counts=counts)

    @cached_property
    def counts(self) -> NDArray[Any]:
        return np.bincount(self.ranks, self.row_counts, self.size + 1)

    @property
    def pools_rare(self) -> bool:
        return not self.ordered and self.size > _MOST_CATEGORIES

    @cached_property
    def bins(self) -> Ints:
        """Each rank's bin. Missing values have the last one, and pooled categories the first."""
        counts = self.counts[:-1]
        if self.pools_rare:
            bins = np.zeros(self.size, np.int64)
            common = np.sort(np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES])
            bins[common] = np.arange(1, _MOST_CATEGORIES + 1)
        elif self.ordered and self.size > QUANTILES:
            middles = (counts.cumsum() - counts / 2) / max(counts.sum(), 1)
            # Bins are narrower at both ends, where a few rows can carry much of the risk.
            places = np.floor(np.arccos(np.clip(1 - 2 * middles, -1, 1)) / math.pi * QUANTILES)
            bins = np.append(0, np.diff(places) > 0).cumsum()
        else:
            bins = np.arange(self.size)
        return np.append(bins, bins.max(initial=-1) + 1)

    def round_cut(self, low: int, high: int, best: int) -> tuple[int, float | None]:
        """The roundest cut that leaves rank `low` below it and `high` above, nearest to `best`.

        Returns the number of ranks below the cut, and the cut.
        """
        if self.column.categories is not None:
            return best + 1, None
        first, last = float(self.levels[low]), float(self.levels[high])
        below, above = self.levels[best : best + 1], self.levels[best + 1 : best + 2]
        middle, dated = float(below[0]) / 2 + float(above[0]) / 2, self.column.kind == "date"
        choices = _round_dates(middle) if dated else _round_numbers(middle, first, last)
        cut = next((cut for cut in choices if first < cut <= last), None)
        if cut is None:
            cut = float((date_cuts if dated else number_cuts)(below, above)[0])
        return int(np.searchsorted(self.levels, cut)), cut

    def test_below(self, at: int, low: int, high: int, best: int, missing: bool) -> Test:
        """A test of the values below `round_cut`, for this column as number `at`."""
        count, cut = self.round_cut(low, high, best)
        return Test(at, np.append(np.arange(self.size) < count, missing), cut)

    def condition(self, test: Test) -> In:
        column, passes = self.column, test.passes
        missing = bool(passes[-1])
        values: ValueSet
        if column.categories is None and passes[0] == passes[-2]:
            values = NumberSet((), bool(passes[0]), missing)
        elif column.categories is None:
            assert test.cut is not None
            values = NumberSet((test.cut,), True, missing)
        elif column.kind == "boolean":
            members = frozenset({True} if passes[0] != passes[1] else ())
            values = CategorySet(members, bool(passes[0]), missing)
        else:
            # Categories never seen fail a test of a subset. In an order they go with most rows.
            unseen = self.ordered and 2 * self.counts[passes].sum() > self.counts.sum()
            listed = [*compress(column.categories, passes != unseen)]
            values = categories(listed) if column.kind == "text" else points(listed)
            values = (~values if unseen else values).with_missing(missing)
        return In(column.name, values)


def ranked(column: Column, direction: int = 0) -> RankedColumn:
    if column.categories is not None:
        ranks = np.where(column.values < 0, len(column.categories), column.values).astype(np.int64)
        return RankedColumn(column, column.categories, ranks, direction)
    levels, ranks = np.unique(column.values + 0.0, return_inverse=True)
    return RankedColumn(column, levels[~np.isnan(levels)], ranks, direction)


def _round_numbers(near: float, first: float, last: float) -> Iterator[float]:
    """Cuts just above the multiples of 1000, 500, 100, 50 and so on that lie either side."""
    if not 0 < (largest := max(abs(first), abs(last))) < 1e300:
        return
    top = math.ceil(math.log10(largest))
    for power in range(top, max(top - 15, -300), -1):
        for step in (10, 5):
            below = math.floor(near / (unit := step * 10.0 ** (power - 1)))
            # Spelling a number out is slow, so pass over those that are clearly out of range.
            if (below + 0.01) * unit < first and (below + 0.99) * unit > last:
                continue
            either = [float(f"{count * step}e{power - 1}") for count in (below, below + 1)]
            yield from map(after, sorted(either, key=lambda number: abs(number - near)))


def _round_dates(near: float) -> Iterator[float]:
    """The nearest starts of a year, of a month and of a day."""
    day = from_seconds(near).replace(hour=0, minute=0, second=0, microsecond=0)
    year, month = day.replace(month=1, day=1), day.replace(day=1)
    for start, length in ((year, 366), (month, 31), (day, 1)):
        either = [to_seconds(start)]
        if day.year < 9999:
            later = from_seconds(either[0] + length * 86_400)
            either.append(to_seconds(later if length == 1 else later.replace(day=1)))
        yield from sorted(either, key=lambda seconds: abs(seconds - near))


class BinnedRows:
    """Every column's bins, numbered in one run, and the orders in which the search scans them.

    A test takes the bins from the start of a scan up to some place in it. An ordered column with
    missing values is scanned twice, with those last and first. Categories are sorted afresh.
    """

    def __init__(self, columns: Sequence[RankedColumn]) -> None:
        sizes = [int(column.bins[-1]) + 1 for column in columns]
        self.columns, self.offsets = columns, np.append(0, np.cumsum(sizes))
        self.codes = np.column_stack(
            [(column.bins + at)[column.ranks] for column, at in zip(columns, self.offsets)]
        )
        scans: list[tuple[int, Ints]] = []
        # Categories come last, so that the part to be sorted is a slice.
        for at in sorted(range(len(columns)), key=lambda at: not columns[at].ordered):
            bins = np.arange(self.offsets[at], self.offsets[at + 1])
            has_missing = bool(columns[at].counts[-1])
            scans.append((at, bins if has_missing or len(bins) == 1 else bins[:-1]))
            if has_missing and columns[at].ordered:
                scans.append((at, np.roll(bins, 1)))
        lengths = np.array([len(bins) for _, bins in scans])
        self.order = np.concatenate([bins for _, bins in scans])
        self.scan_starts = lengths.cumsum() - lengths
        # For each place in the scans: its scan, that scan's first and last place, and its column.
        self.scan = np.arange(len(scans)).repeat(lengths)
        self.first, self.last = self.scan_starts[self.scan], lengths.cumsum()[self.scan] - 1
        self.column = np.array([at for at, _ in scans])[self.scan]
        self.ordered_places = sum(len(bins) for at, bins in scans if columns[at].ordered)
        # The places where a scan of an ordered column parts missing values from all others.
        is_missing = np.isin(self.order, self.offsets[1:] - 1)
        self.tests_missing = np.flatnonzero(is_missing & (self.first == np.arange(len(self.order))))
        self.direction = np.array([column.direction for column in columns])[self.column]

    def histogram(self, values: Floats, rows: Ints | None = None) -> Floats:
        """The sum of each line of `values` in each bin."""
        codes = self.codes if rows is None else self.codes.take(rows, 0)
        values = values if rows is None else values.take(rows, 1)
        flat, width, size = codes.ravel(), codes.shape[1], int(self.offsets[-1])
        return np.array([np.bincount(flat, line.repeat(width), size) for line in values], float)
