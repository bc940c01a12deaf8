"""Look over a table's columns once: bin them, and leave out those that would mislead."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from rulegen.engines.columns import Column
from rulegen.errors import RulegenError
from rulegen.ir.origin import LeftOut
from rulegen.tables import guards
from rulegen.warehouse.bins import Bins, bins_of
from rulegen.warehouse.census import Census, take_census
from rulegen.warehouse.table import Table
from rulegen.warehouse.target import Target

# The most bins of one column, and so the most categories.
MOST_BINS = 10_000

_SAMPLED_FOR_A_BIN = 200
_LEAST_SAMPLED = 10_000
# No seed of the folds, so that the sample has nothing to do with them.
_SAMPLE_SEED = -1
# A sample this much short of its expected distinct rows is not so by chance.
_DISTINCT_SHARE = 0.95


@dataclass(frozen=True)
class Survey:
    """`values` is the SQL of all that a row holds. `repeats`: many rows equal another."""

    columns: Sequence[Bins]
    left_out: tuple[LeftOut, ...]
    values: Sequence[str]
    repeats: bool


def survey(
    table: Table, columns: Sequence[Column], categorical: Collection[str], target: Target, bins: int
) -> Survey:
    """Quantiles come from a sample. A column with few values there is then counted in full."""
    sql = table.sql
    row = [*map(sql.key, columns), *filter(None, (target.value, target.weight))]
    step = max(target.rows // max(_SAMPLED_FOR_A_BIN * bins, _LEAST_SAMPLED), 1)
    hashed = sql.hash(_SAMPLE_SEED, row)
    sample = target.where + (f" AND {hashed} % {step} = 0" if step > 1 else "")

    def count(values: list[str], where: str, most: int, runs: int) -> dict[str, Census]:
        return dict(zip(values, take_census(table, values, where, most, runs)))

    ordered = [sql.value(c) for c in columns if c.kind in ("number", "date")]
    texts = [sql.value(c) for c in columns if c.kind == "text"]
    coded = [sql.value(c) for c in columns if c.kind == "number" and c.name in categorical]
    fingerprint = sql.flavour.number.format(hashed)
    ordered = [value for value in ordered if value not in coded]
    found: dict[str, Census] = {}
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
        census, asked = found.get(value, Census()), column.name in categorical
        if reason := _reason_to_leave_out(column, census, asked, target.rows):
            left_out.append(guards.leave_out(column.name, reason, can_keep=census.complete))
            continue
        if not asked and _counts_rows(column, census, target.rows):
            guards.warn_of_counter(column.name)
        if not asked and column.kind == "text":
            guards.point_out_free_text(column.name, census.present, census.distinct)
        kept.append(bins_of(column, value, census, asked))
    guards.check_some_kept(target.name, len(kept))
    repeats = found[fingerprint].distinct < _DISTINCT_SHARE * target.rows / step
    return Survey(kept, tuple(left_out), row, repeats)


def _reason_to_leave_out(column: Column, census: Census, asked: bool, rows: int) -> str | None:
    if asked and column.kind == "date":
        raise RulegenError(f"Column {column.name!r} holds dates. For categories, make it text.")
    if asked and not census.complete:
        raise RulegenError(
            f"Column {column.name!r} has more than {MOST_BINS:,} categories, which is the limit in "
            "a database. Group the rare ones in a --query."
        )
    if asked or column.kind != "text":
        return None
    if not census.complete:
        return f"it has more than {MOST_BINS:,} categories"
    return guards.reason_to_leave_out(rows, census.present, census.distinct)


def _counts_rows(column: Column, census: Census, rows: int) -> bool:
    """Whole numbers that never repeat, and have no room for gaps."""
    if not column.whole or census.distinct < max(census.present, guards.LEAST_ROWS):
        return False
    return bool(rows * 0.99 - 1 <= census.highs[-1] - census.lows[0] < rows)
