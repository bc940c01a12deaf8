"""The values of many columns from one scan: each one if they are few, or else their quantiles."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

from rulegen.warehouse.table import Table


class Census(NamedTuple):
    """Of the `present` values, `distinct` differ. They fall in runs from `lows` to `highs`."""

    present: int = 0
    distinct: int = 0
    lows: Sequence[Any] = ()
    highs: Sequence[Any] = ()

    @property
    def complete(self) -> bool:
        """Whether each value is a run of its own."""
        return len(self.lows) == self.distinct


def take_census(
    table: Table, values: Sequence[str], where: str, most: int, runs: int
) -> list[Census]:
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
    censuses = [Census()] * len(values)
    for place, records in groupby(found, lambda record: record[0]):
        _, present, distinct, lows, highs = zip(*records)
        censuses[place] = Census(int(present[0]), distinct[0], decoded(lows), decoded(highs))
    return censuses


def decoded(values: Sequence[Any]) -> list[Any]:
    """MariaDB gives exact text as bytes, and minus zero is zero."""
    texts_or_numbers = (value.decode() if isinstance(value, bytes) else value for value in values)
    return [value if isinstance(value, str) else value + 0.0 for value in texts_or_numbers]
