"""Which rows a model is kept from seeing, in terms that memory and databases both follow."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from rulegen.data.labels import LabelledRows, subset
from rulegen.errors import RulegenError, option
from rulegen.execute.memory.metrics import Mask
from rulegen.learn.kernels.layout import Floats, Ranks


class Period(NamedTuple):
    """Rows before `start` are learnt from, and those from there up to `stop` are held out.

    The ends are values of the `--time` column, or else ranks in the feature numbered `column`.
    """

    start: float
    stop: float = math.inf
    column: int | None = None


class FoldRows(NamedTuple):
    """The rows that one model learns from, ascending, and the rows that it is scored on.

    A row that stands for several may be on both sides. `held_counts` then says, for every row of
    the table, how many of them are held out.
    """

    learn: Ranks
    held: Ranks
    held_counts: Floats | None = None

    def parts(self, rows: LabelledRows) -> tuple[LabelledRows, LabelledRows]:
        """The rows to learn from, and those held out."""
        learn, held = self.recounted(rows)
        return subset(learn, self.learn), subset(held, self.held)

    def recounted(self, rows: LabelledRows) -> tuple[LabelledRows, LabelledRows]:
        """The whole table with the counts and weights of each side."""
        if self.held_counts is None or rows.counts is None:
            return rows, rows
        return rows.with_counts(rows.counts - self.held_counts), rows.with_counts(self.held_counts)


class Fold(NamedTuple):
    """Row number `i` is held out if `(i + shift) * held % of < held`: `held` in every `of` rows.

    Each `seed` numbers the rows in another way. A `period` picks the rows by time instead, and
    `rows` are those that a caller picked.
    """

    held: int
    of: int
    shift: int = 0
    seed: int = 0
    period: Period | None = None
    rows: FoldRows | None = None

    @property
    def held_rows(self) -> str:
        share = f"{self.held / self.of:.0%}"
        return f"the latest {share}" if self.period else f"a held-out {share}"


ALL_ROWS = Fold(0, 1)


def folds_of(folds: int, seed: int, rounds: int = 1, times: Floats | None = None) -> list[Fold]:
    """With `times`, the rows are cut into periods, and each but the first is held out in turn."""
    if times is not None:
        starts = _period_starts(times, np.arange(1, folds + 1) / (folds + 1))
        periods = enumerate(map(Period, starts, [*starts[1:], math.inf]))
        return [Fold(1, len(starts), at, period=period) for at, period in periods]
    seeds = [(seed + turn * 1_000_003) % 2**32 for turn in range(rounds)]
    return [Fold(1, folds, fold, numbering) for numbering in seeds for fold in range(folds)]


def holdout_of(share: float, seed: int, times: Floats | None = None) -> Fold:
    if times is not None:
        [start] = _period_starts(times, np.array([1 - share]))
        return Fold(int(np.count_nonzero(times >= start)), len(times), period=Period(start))
    percent = round(100 * share)
    common = math.gcd(percent, 100)
    return Fold(percent // common, 100 // common, 0, seed)


def _period_starts(times: Floats, shares: Floats) -> list[float]:
    """The quantiles of the times, without repeats, each with some earlier row."""
    later = times[times > times.min()]
    if not len(later):
        raise RulegenError(
            f"The {option('time')} column has one value, so no row is later than another."
        )
    quantiles = np.quantile(times, shares, method="higher")
    starts: list[float] = np.unique(np.maximum(quantiles, later.min())).tolist()
    return starts


def fold_rows(
    folds: Iterable[Fold], rows: LabelledRows, ranks: Callable[[int], Ranks] | None = None
) -> Iterator[FoldRows]:
    """`ranks` gives those of a column, for a period that names one."""

    @lru_cache(1)
    def remainders(seed: int, of: int) -> Ranks:
        return _numbered(rows, seed) % np.uint32(of)

    for fold in folds:
        if fold.rows:
            yield fold.rows
            continue
        held_counts = None
        if not fold.held:
            held = np.zeros(len(rows.labels), bool)
            learn = ~held
        elif fold.period:
            column = fold.period.column
            times = rows.times if ranks is None or column is None else ranks(column)
            assert times is not None
            learn = times < fold.period.start
            held = ~learn & (times < fold.period.stop)
        elif rows.counts is not None and rows.groups is None:
            held_counts = _held_counts(fold, rows.counts)
            learn, held = held_counts < rows.counts, held_counts > 0
        else:
            is_held = (np.arange(fold.of) + fold.shift) * fold.held % fold.of < fold.held
            held = is_held.take(remainders(fold.seed, fold.of))
            learn = ~held
        yield FoldRows(positions(learn), positions(held), held_counts)


def positions(chosen: Mask) -> Ranks:
    return np.flatnonzero(chosen).astype(np.uint32)


def _numbered(rows: LabelledRows, seed: int) -> Ranks:
    """Rows are numbered in order of label, and at random within one, so that folds are alike.

    The rows of a group share a number, and go by their mean label.
    """
    labels, groups = rows.labels, rows.groups
    if groups is not None:
        labels = np.bincount(groups, labels) / np.bincount(groups)
    elif 0 < len(rows.classes) <= 2**16:
        labels = labels.astype(np.uint16)  # NumPy sorts these by radix.
    shuffled = np.random.RandomState(seed).permutation(len(labels))
    numbers = np.empty(len(labels), np.uint32)
    numbers[shuffled[labels[shuffled].argsort(kind="stable")]] = np.arange(len(labels))
    return numbers if groups is None else numbers[groups]


def _held_counts(fold: Fold, counts: Floats) -> Floats:
    """Each count is split among the folds at random. In equal shares, folds would all agree."""
    random, left = np.random.RandomState(fold.seed), counts.astype(np.int64)
    # The first few are dealt in turn, so that no fold is left empty or takes them all.
    first = left.cumsum() - left
    dealt = np.clip(fold.of - first, 0, left)
    left -= dealt
    for earlier in range(fold.shift + 1):
        held = random.binomial(left, fold.held / (fold.of - earlier))
        left -= held
    turns = (np.array([first, first + dealt]) + fold.shift) * fold.held
    in_turn = np.diff(-(-turns // fold.of), axis=0)[0]
    return np.asarray(held + in_turn, np.float64)
