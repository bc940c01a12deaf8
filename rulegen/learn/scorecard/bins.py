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
from rulegen.learn.binning import date_cuts, number_cuts, rank_column
from rulegen.learn.kernels.bitsets import Bytes
from rulegen.learn.kernels.layout import Floats, Ints, Ranks

# The search compares a column's quantiles: more, the more rows. A cut is then placed exactly.
LEAST_BINS, _MOST_BINS = 24, 96
# Past this many categories, the rarest share a bin.
_MOST_CATEGORIES = 255


class RankTest(NamedTuple):
    """`passes` has an entry for each rank. An ordered column's values pass below `cut`.

    direction: as `Card.direction` gives it, for a test that is no cut of its column.
    values: those that pass, if the test was given and not searched for.
    """

    column: int
    passes: Mask
    cut: float | None = None
    direction: int | None = None
    values: ValueSet | None = None


@dataclass(frozen=True, eq=False)
class RankedColumn:
    """A row's rank is its position in `levels`, the distinct values. Missing comes after them.

    direction: 1 if the score may never fall as the column rises, -1 if it may never rise.
    fixed: a rank is a band that may not be cut. A level is then where a band of numbers starts, and
        the first of some categories stands for all that are not listed.
    """

    column: Column
    levels: Any
    ranks: Ranks
    direction: int = 0
    row_counts: Floats | None = None
    fixed: bool = False

    @property
    def size(self) -> int:
        return len(self.levels)

    @property
    def ordered(self) -> bool:
        return self.column.ordered

    def of(self, rows: NDArray[Any], counts: Floats | None) -> "RankedColumn":
        return replace(self, ranks=self.ranks.take(rows), row_counts=counts)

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
        most = min(max(math.isqrt(len(self.ranks)) // 2, LEAST_BINS), _MOST_BINS)
        if self.pools_rare:
            bins = np.zeros(self.size, np.int64)
            common = np.sort(np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES])
            bins[common] = np.arange(1, _MOST_CATEGORIES + 1)
        elif self.ordered and self.size > most:
            middles = (counts.cumsum() - counts / 2) / max(counts.sum(), 1)
            # Bins are narrower at both ends, where a few rows can carry much of the risk.
            places = np.floor(np.arccos(np.clip(1 - 2 * middles, -1, 1)) / math.pi * most)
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
        if self.fixed:
            return best + 1, float(self.levels[best + 1])
        first, last = float(self.levels[low]), float(self.levels[high])
        below, above = self.levels[best : best + 1], self.levels[best + 1 : best + 2]
        middle, dated = float(below[0]) / 2 + float(above[0]) / 2, self.column.kind == "date"
        choices = _round_dates(middle) if dated else _round_numbers(middle, first, last)
        cut = next((cut for cut in choices if first < cut <= last), None)
        if cut is None:
            cut = float((date_cuts if dated else number_cuts)(below, above)[0])
        return int(np.searchsorted(self.levels, cut)), cut

    def test_below(self, at: int, low: int, high: int, best: int, missing: bool) -> RankTest:
        """A test of the values below `round_cut`, for this column as number `at`."""
        count, cut = self.round_cut(low, high, best)
        return RankTest(at, np.append(np.arange(self.size) < count, missing), cut)

    def test_of(self, at: int, passes: Mask) -> RankTest:
        """The test that these ranks pass. In an order they are the lowest, or all or none."""
        if not self.ordered or passes[0] == passes[-2]:
            return RankTest(at, passes)
        last = int(passes[:-1].sum()) - 1
        return self.test_below(at, last, last + 1, last, passes[-1])

    def passes(self, values: Any) -> Mask:
        """Which ranks are in a set of values."""
        if (listed := self.column.categories) is not None:
            return np.array([*map(values.has, listed), values.missing])
        inside = np.searchsorted(values.cuts, self.levels, "right") % 2 != values.low
        return np.append(inside, values.missing)

    def condition(self, test: RankTest) -> In:
        if test.values is not None:
            return In(self.column.name, test.values)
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
            unseen = bool(passes[0]) if self.fixed and not self.ordered else unseen
            listed = [*compress(column.categories, passes != unseen)]
            values = categories(listed) if column.kind == "text" else points(listed)
            values = (~values if unseen else values).with_missing(missing)
        return In(column.name, values)


def ranked(column: Column, direction: int = 0) -> RankedColumn:
    found = rank_column(column)
    return RankedColumn(column, found.levels, found.ranks, direction)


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
    """Every column's bins, numbered in one run, as the kernels take them.

    lines: for each column, each row's bin. `codes` has them by row, and doubled.
    """

    def __init__(self, columns: Sequence[RankedColumn]) -> None:
        sizes = [int(column.bins[-1]) + 1 for column in columns]
        self.columns, self.size, firsts = columns, sum(sizes), np.cumsum([0, *sizes[:-1]])
        self.fields = np.array(
            [(at, size, c.ordered, c.direction) for at, size, c in zip(firsts, sizes, columns)]
        )
        bins = ((column.bins + at).astype(np.uint32) for column, at in zip(columns, firsts))
        self.lines = np.array([each.take(column.ranks) for each, column in zip(bins, columns)])
        self.codes = np.ascontiguousarray(2 * self.lines.T)

    def test(self, at: int, taken: Bytes, rows: Ranks, counts: Floats) -> tuple[RankTest, float]:
        """The test that parts the `taken` bins of a column, and the share of `rows` that pass."""
        column, (first, size, *_) = self.columns[at], self.fields[at]
        sizes = np.bincount(self.lines[at].take(rows), counts.take(rows), first + size)[first:]
        passes, present = taken[first : first + size].astype(bool), sizes > 0
        is_lighter = sizes[passes].sum() <= sizes[~passes].sum() * (1 + 1e-9)
        if not column.ordered:
            # The lighter side is listed, so that categories never seen go with most rows.
            passes = (passes == (not passes[0] if column.pools_rare else is_lighter)) & present
        else:
            passes[:-1] = np.logical_or.accumulate(passes[-2::-1])[::-1]
            passes[-1] = passes[-1] if present[-1] else not is_lighter
        share, passes = float(sizes[passes].sum() / sizes.sum()), passes[column.bins]
        return column.test_of(at, passes), share
