"""Profile a table for training: the distinct values or quantiles that make bins."""

import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from rulegen.data import guards, labels
from rulegen.data.columns import check_categorical, check_dates, check_order
from rulegen.errors import RulegenError, option
from rulegen.execute.db.column_types import DbColumn
from rulegen.execute.db.database import decoded
from rulegen.execute.db.label_column import LabelColumn
from rulegen.execute.db.sql_builder import SqlBuilder, select
from rulegen.execute.db.table import DbTable
from rulegen.execute.memory.metrics import Floats
from rulegen.ir.origin import LeftOut
from rulegen.ir.schema import Feature
from rulegen.learn.binning import date_cuts, number_cuts
from rulegen.learn.histograms import BinMapper

# Where each bin but the first begins, ascending.
Starts = Sequence[str] | Sequence[float]

# A cut is rounded within this many bin widths of its quantile, which moves it a fifth of one.
_ROOM = {"number": 4.0, "date": 0.2}
_TIME_QUANTILES = 600
# The most bins of one column, and so the most categories.
MOST_BINS = 10_000
_SAMPLED_FOR_A_BIN = 200
_LEAST_SAMPLED = 10_000
# Folds never have this seed, so the sample is independent of them.
_SAMPLE_SEED = -1
# With less than this share of the distinct rows expected, a sample shows that rows repeat.
_DISTINCT_SHARE = 0.95


class ColumnProfile(NamedTuple):
    """Of the `present` values, `distinct` differ. They fall in runs from `lows` to `highs`."""

    present: int = 0
    distinct: int = 0
    lows: Sequence[Any] = ()
    highs: Sequence[Any] = ()

    @property
    def complete(self) -> bool:
        """Whether each value is a run of its own."""
        return len(self.lows) == self.distinct


def profile_columns(
    table: DbTable, values: Sequence[str], where: str, most: int, runs: int
) -> list[ColumnProfile]:
    """`values` are all text or all numbers. Past `most` distinct ones, they make `runs` runs.

    The engines' own approximate quantiles would differ from run to run.
    """
    if not values:
        return []
    stacked = table.sql.stack(values, {}, table.source, where, numbered=True)
    counted = (
        f"SELECT place, item, count(*) AS n FROM {stacked} AS t "
        "WHERE item IS NOT NULL GROUP BY place, item"
    )
    # Windows in one order share one sort.
    upto = "OVER (PARTITION BY place ORDER BY item ROWS BETWEEN UNBOUNDED PRECEDING AND {})"
    whole, so_far = upto.format("UNBOUNDED FOLLOWING"), upto.format("CURRENT ROW")
    ranked = (
        f"SELECT place, item, n, count(*) {whole} AS kinds, sum(n) {whole} AS total, "
        f"sum(n) {so_far} AS upto FROM ({counted}) AS t"
    )
    # A value belongs to the run that its middle row is in. Whole numbers leave nothing to round.
    middle = f"(2 * upto - n) * {runs}"
    run = f"CASE WHEN kinds <= {most} THEN upto ELSE {middle} - {middle} % (2 * total) END"
    found = table.database.query(
        "SELECT place, max(total), max(kinds), min(item), max(item) "
        f"FROM (SELECT t.*, {run} AS run FROM ({ranked}) AS t) AS t "
        "GROUP BY place, run ORDER BY place, run"
    )
    profiles = [ColumnProfile()] * len(values)
    for place, records in groupby(found, lambda record: record[0]):
        _, present, distinct, lows, highs = zip(*records)
        profiles[place] = ColumnProfile(int(present[0]), distinct[0], decoded(lows), decoded(highs))
    return profiles


class Bins(NamedTuple):
    """`value` is the SQL that `starts` apply to."""

    value: str
    starts: Starts
    mapper: BinMapper

    @property
    def size(self) -> int:
        return len(self.starts) + 1


def starts_of(values: Sequence[Any]) -> Starts:
    """A bin for each of the ascending values."""
    if values and isinstance(values[0], str):
        return values[1:]
    starts: list[float] = np.minimum(values[1:], sys.float_info.max).tolist()
    return starts


def ranked_bins(
    sql: SqlBuilder, column: DbColumn, profile: ColumnProfile, order: Sequence[str]
) -> Bins:
    """A bin for each of the ordered categories."""
    name, kind, value = column.name, column.testable_kind(), sql.value(column)
    check_order(name, kind, profile.lows, order)
    arms = (f"WHEN {value} = {sql.literal(each)} THEN {at}" for at, each in enumerate(order))
    feature = Feature(name, kind, tuple(sorted(profile.lows)), order=tuple(order))
    return Bins(
        sql.dialect.as_float.format(f"CASE {' '.join(arms)} END"),
        [float(at) for at in range(1, len(order))],
        BinMapper(feature, tuple(order), _no_extremes, ranked=True),
    )


def bins_of(column: DbColumn, value: str, profile: ColumnProfile, categorical: bool) -> Bins:
    name, kind = column.name, column.testable_kind()
    if kind == "boolean":
        return Bins(value, [1.0], BinMapper(Feature(name, kind), (False, True), _no_extremes))
    if kind == "text" or categorical:
        seen = tuple(profile.lows)
        mapper = BinMapper(Feature(name, kind, tuple(sorted(seen))), seen, _no_extremes)
        return Bins(value, starts_of(seen), mapper)

    lows, highs = (np.array(ends or [0], float) for ends in (profile.lows, profile.highs))
    if kind == "date":
        check_dates(name, lows[0], highs[-1])
    if not profile.complete:
        # Values that the sample missed lie between its runs, so bins must meet at their cuts.
        cuts = _round_cuts(lows, highs, kind)
        lows, highs = np.append(lows[0], cuts), np.append(np.nextafter(cuts, -np.inf), highs[-1])
    mapper = BinMapper(Feature(name, kind), None, lambda: (lows, highs))
    return Bins(value, starts_of(lows.tolist()), mapper)


def _round_cuts(lows: Floats, highs: Floats, kind: str) -> Floats:
    with np.errstate(all="ignore"):
        widths = np.nan_to_num(highs - lows, posinf=0)
        room = _ROOM[kind] * np.minimum(widths[:-1], widths[1:])
        cuts = (date_cuts if kind == "date" else number_cuts)(highs[:-1] - room, lows[1:] + room)
    return np.unique(cuts)


def _no_extremes() -> tuple[Floats, Floats]:
    return np.empty(0), np.empty(0)


def with_weights_as_counts(
    table: DbTable, target: LabelColumn, columns: Sequence[Bins], name: str | None
) -> LabelColumn:
    """The label with its weights as counts instead, if the table is plainly one of counts."""
    if not target.weight or target.count or not guards.may_be_counts(target.rows):
        return target
    values = {f"v{at}": bins.value for at, bins in enumerate(columns)}
    source = select({**values, "y": target.value, "w": target.weight}, table.source, target.where)
    cells = (
        "SELECT count(*) AS n, count(DISTINCT y) AS labels, sum(w) AS weight, "
        f"count(CASE WHEN w <> round(w) THEN 1 END) AS parts FROM {source} AS t "
        f"GROUP BY {', '.join(values)}"
    )
    [(fractional, distinct, count, weight, shared)] = table.database.query(
        "SELECT sum(parts), sum(labels), count(*), sum(weight), "
        f"sum(CASE WHEN n > 1 THEN weight ELSE 0 END) FROM ({cells}) AS t"
    )
    found = guards.Repeats(target.rows, int(distinct), count, float(weight), float(shared))
    if fractional or not guards.are_counts(name, found, [bins.size for bins in columns]):
        return target
    return replace(target, weight="", count=target.weight, counted=int(weight))


def read_times(
    table: DbTable, time: DbColumn, key: str, target: LabelColumn, row: Sequence[str]
) -> tuple[str, Floats]:
    """The SQL of a row's time, and evenly spaced quantiles of it, from a sample.

    Rows that share the SQL `key` all count as of their first time. `row` is all that a row holds.
    """
    sql = table.sql
    labels.check_times(time.name, time.testable_kind(), 0)
    value = sql.value(time)
    [(missing,)] = table.database.query(
        f"SELECT count(*) - count({value}) FROM {table.source} AS t WHERE {target.where}"
    )
    labels.check_times(time.name, time.testable_kind(), missing)
    where, step = target.where, target.rows // (10 * _LEAST_SAMPLED)
    if step > 1:
        where += f" AND {sql.hash(_SAMPLE_SEED, [key] if key else [*row, value])} % {step} = 0"
    if key:
        first = f"min({value}) OVER (PARTITION BY {key})"
        value = f"CASE WHEN {key} IS NULL THEN {value} ELSE {first} END"
    tiles = {"moment": "moment", "tile": f"ntile({_TIME_QUANTILES}) OVER (ORDER BY moment)"}
    tiled = select(tiles, select({"moment": value}, table.source, where))
    found = table.database.query(f"SELECT min(moment) FROM {tiled} AS t GROUP BY tile")
    return value, np.array([moment for (moment,) in found], float)


@dataclass(frozen=True)
class TableProfile:
    """`values` is the SQL of all that a row holds. `repeats`: many rows equal another."""

    columns: Sequence[Bins]
    left_out: tuple[LeftOut, ...]
    values: Sequence[str]
    repeats: bool


def profile_table(
    table: DbTable,
    columns: Sequence[DbColumn],
    categorical: Collection[str],
    orders: Mapping[str, Sequence[str]],
    target: LabelColumn,
    bins: int,
) -> TableProfile:
    """Quantiles come from a sample. A column with few values there is then counted in full."""
    sql = table.sql
    row = [*map(sql.key, columns), *filter(None, (target.value, target.weight, target.count))]
    step = max(target.rows // max(_SAMPLED_FOR_A_BIN * bins, _LEAST_SAMPLED), 1)
    hashed = sql.hash(_SAMPLE_SEED, row)
    sample = target.where + (f" AND {hashed} % {step} = 0" if step > 1 else "")

    def count(values: list[str], where: str, most: int, runs: int) -> dict[str, ColumnProfile]:
        return dict(zip(values, profile_columns(table, values, where, most, runs)))

    ordered = [sql.value(c) for c in columns if c.kind in ("number", "date")]
    texts = [sql.value(c) for c in columns if c.kind == "text"]
    coded = [sql.value(c) for c in columns if c.kind == "number" and c.name in categorical]
    fingerprint = sql.dialect.as_float.format(hashed)
    ordered = [value for value in ordered if value not in coded]
    found: dict[str, ColumnProfile] = {}
    for values, most, runs in (
        ([*ordered, fingerprint], bins, bins),
        (texts, MOST_BINS, 1),
        (coded, MOST_BINS, 1),
    ):
        found |= count(values, sample, most, runs)
        if step > 1:
            few = [value for value in values if found[value].complete and value != fingerprint]
            found |= count(few, target.where, most, runs)

    kept, left_out = [], []
    for column in columns:
        value = sql.value(column)
        profile, asked = found.get(value, ColumnProfile()), column.name in {*categorical, *orders}
        if reason := _reason_to_leave_out(column, profile, asked, target.rows):
            left_out.append(guards.leave_out(column.name, reason, can_keep=profile.complete))
            continue
        if not asked and _counts_rows(column, profile, target.rows):
            guards.warn_of_counter(column.name)
        if not asked and column.kind == "text":
            guards.point_out_free_text(column.name, profile.present, profile.distinct)
        if column.name in orders:
            kept.append(ranked_bins(sql, column, profile, orders[column.name]))
        else:
            kept.append(bins_of(column, value, profile, asked))
    guards.check_some_kept(target.name, len(kept))
    repeats = found[fingerprint].distinct < _DISTINCT_SHARE * target.rows / step
    return TableProfile(kept, tuple(left_out), row, repeats)


def _reason_to_leave_out(
    column: DbColumn, profile: ColumnProfile, asked: bool, rows: int
) -> str | None:
    if asked:
        check_categorical(column.name, column.testable_kind())
    if asked and not profile.complete:
        raise RulegenError(
            f"Column {column.name!r} has more than {MOST_BINS:,} categories, which is the limit "
            f"in a database. Group the rare ones in a {option('query')}."
        )
    if asked or column.kind != "text":
        return None
    if not profile.complete:
        return f"it has more than {MOST_BINS:,} categories"
    return guards.reason_to_leave_out(rows, profile.present, profile.distinct)


def _counts_rows(column: DbColumn, profile: ColumnProfile, rows: int) -> bool:
    """Whole numbers that never repeat, and have no room for gaps."""
    if not column.whole or profile.distinct < max(profile.present, guards.LEAST_ROWS):
        return False
    return bool(rows * 0.99 - 1 <= profile.highs[-1] - profile.lows[0] < rows)
