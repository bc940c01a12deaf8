"""The table as every scan reads it: each value replaced by the number of its bin.

Column `c<i>` has a code: 0 for a missing value, and else one more than its rank. Then come the
`label` (a class's position, or the value), the `weight` if there is one, and the row's `lot`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rulegen.warehouse.bins import Starts
from rulegen.warehouse.phrases import Phrases, halving, kept, select
from rulegen.warehouse.survey import Survey
from rulegen.warehouse.table import Table
from rulegen.warehouse.target import Target

_GRID_CELLS_A_BIN = 4
# So few rows are dealt out in turn, since chance could leave a fold with none.
_FEW_ROWS = 100


class Lots(NamedTuple):
    """Rows are numbered from 0 up to `of` by a hash: of the SQL `key`, or else of their values."""

    of: int
    seed: int
    key: str


def code_name(column: int) -> str:
    return f"c{column}"


def coded(table: Table, survey: Survey, target: Target, lots: Lots) -> str:
    """A subquery."""
    sql = table.sql
    codes = [code_name(at) for at in range(len(survey.columns))]
    values = {f"v{code}": bins.value for code, bins in zip(codes, survey.columns)}
    starts = {code: bins.starts for code, bins in zip(codes, survey.columns)}
    others = {"weight": target.weight} if target.weight else {}
    if target.classes:
        values["vlabel"], starts["label"] = target.value, target.starts
    else:
        others["label"] = target.value
    if lots.of > 1:
        others["hashed"] = sql.hash(lots.seed, [lots.key] if lots.key else survey.values)
    source = select({**values, **others}, table.source, target.where)

    searches = {name: _search(table, f"v{name}", name, starts[name]) for name in starts}
    for turn in range(max(map(len, searches.values()))):
        steps = {name: (search[turn:] or [name])[0] for name, search in searches.items()}
        source = select({**kept(*values, *others), **steps}, source)

    small = sql.flavour.small.format
    result = kept("label", *others.keys() & {"weight"})
    if target.classes:
        result["label"] = small("label")
    for code in codes:
        result[code] = small(f"CASE WHEN v{code} IS NULL THEN 0 ELSE {code} + 1 END")
    if lots.of > 1:
        result["lot"] = small(f"({_number(survey, target, lots, codes)}) % {lots.of}")
    return select(result, source)


def _number(survey: Survey, target: Target, lots: Lots, codes: Sequence[str]) -> str:
    """A row's number, from its hash. Rows that tie in a window are alike, so it is repeatable."""
    alike = ", ".join(["hashed", "label", *codes])
    if not lots.key and target.rows <= _FEW_ROWS:
        return f"row_number() OVER (ORDER BY {alike}) - 1"
    if not lots.key and survey.repeats:
        # Equal rows share a hash. Held out all together, they would leave a hole in the tree.
        return f"hashed + row_number() OVER (PARTITION BY {alike} ORDER BY hashed)"
    return "hashed"


def _search(table: Table, value: str, rank: str, starts: Starts) -> list[str]:
    """Expressions that close in on a value's rank. Each reads the one before by the name `rank`."""
    numbers = [start for start in starts if isinstance(start, float)]
    if numbers and (native := table.database.search(value, numbers)):
        return [native]
    sql = table.sql
    literals = [sql.literal(start) for start in starts]
    if sql.flavour.search or not sql.flavour.item or len(starts) < 4:
        return [halving(value, literals, [*map(str, range(len(starts) + 1))])]

    # Engines that work on vectors take far longer over a large CASE than over a few look-ups.
    first, open_ranks = _guess(sql, value, numbers) if numbers else ("0", len(starts) + 1)
    steps = [first]
    while open_ranks > 1:
        half = open_ranks // 2
        start = sql.pick(f"{rank} + {half - 1}", literals)
        steps.append(f"{rank} + {half} * CAST({value} >= {start} AS INTEGER)")
        open_ranks -= half
    return steps


def _guess(sql: Phrases, value: str, starts: Sequence[float]) -> tuple[str, int]:
    """The least rank that an even grid allows a value, and how many ranks that leaves open.

    The starts go through the same arithmetic as the value, so rounding cannot put them in disorder.
    """
    low, high = starts[0], starts[-1]
    scale = _GRID_CELLS_A_BIN * len(starts) / (high - low)
    if not 0 < scale < np.inf:
        return "0", len(starts) + 1
    crowds = np.bincount(np.floor((np.array(starts) - low) * scale).astype(np.intp))
    open_ranks = int(crowds.max()) + 1
    firsts = np.minimum(crowds.cumsum() - crowds, len(starts) + 1 - open_ranks)
    inside = f"least(greatest({value}, {sql.literal(low)}), {sql.literal(high)})"
    cell = f"CAST(floor(({inside} - {sql.literal(low)}) * {sql.literal(scale)}) AS INTEGER)"
    return sql.pick(cell, [*map(str, firsts.tolist())]), open_ranks
