"""The query that training runs for each level: bin the rows, route them, and count their labels.

Column `c<i>` has a code: 0 for a missing value, and else one more than its rank. Then come the
`label` (a class's position, or the value), the `weight` and the count `n` if there are any, and
the row's `bucket` or `moment`, which place it in folds.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from rulegen.execute.db.database import Database
from rulegen.execute.db.label_column import LabelColumn, class_values
from rulegen.execute.db.sql_builder import SqlBuilder, binary_search, kept, select
from rulegen.execute.db.table import DbTable
from rulegen.execute.memory.metrics import Floats, Ints, Mask
from rulegen.ir import builder
from rulegen.ir.conditions import Condition, In, all_of
from rulegen.ir.model import Assumptions, Model
from rulegen.ir.schema import Feature
from rulegen.ir.values import NumberSet, everything, points
from rulegen.learn.db.histogram_counts import WEIGHT, HistogramCounts, KeyLayout
from rulegen.learn.db.profile import Bins, Starts, TableProfile, starts_of
from rulegen.learn.folds import Fold
from rulegen.learn.kernels.layout import Splits
from rulegen.learn.tree_batch import offsets_of
from rulegen.lower.plan import plan
from rulegen.options import EmitOptions, with_defaults
from rulegen.targets.sql import emit_sql

_GRID_CELLS_A_BIN = 4
# Up to this many rows go to the folds in turn, since chance could leave a fold with none.
_FEW_ROWS = 100
_PIECES = 16
# The slot of a row whose node is not being counted. It stays negative with one added.
NO_SLOT = -2
# Added to any slot, this makes it negative.
_LEFT_OUT = -(10**9)


class FoldHash(NamedTuple):
    """Rows are numbered from 0 up to `of` by a hash: of the SQL `key`, or else of their values.

    For forward validation, `time` is the SQL of a row's time, and there are no numbers.
    """

    of: int
    seed: int
    key: str
    time: str = ""


def code_name(column: int) -> str:
    return f"c{column}"


def coded_rows(
    table: DbTable, profile: TableProfile, target: LabelColumn, fold_hash: FoldHash
) -> str:
    """A subquery with the columns that the top of this file describes."""
    sql = table.sql
    codes = [code_name(at) for at in range(len(profile.columns))]
    values = {f"v{code}": bins.value for code, bins in zip(codes, profile.columns)}
    starts = {code: bins.starts for code, bins in zip(codes, profile.columns)}
    passed_on = {"weight": target.weight, "n": target.count, "moment": fold_hash.time}
    others = {name: value for name, value in passed_on.items() if value}
    if target.classes:
        values["vlabel"], starts["label"] = target.value, starts_of(class_values(target.classes))
    else:
        others["label"] = target.value
    if fold_hash.of > 1:
        others["hashed"] = sql.hash(
            fold_hash.seed, [fold_hash.key] if fold_hash.key else profile.values
        )
    source = select({**values, **others}, table.source, target.where)

    searches = {name: _search(table, f"v{name}", name, starts[name]) for name in starts}
    for turn in range(max(map(len, searches.values()))):
        steps = {name: (search[turn:] or [name])[0] for name, search in searches.items()}
        source = select({**kept(*values, *others), **steps}, source)

    small = sql.dialect.as_smallint.format
    result = kept("label", *(name for name in passed_on if name in others))
    if target.classes:
        result["label"] = small("label")
    for code in codes:
        result[code] = small(f"CASE WHEN v{code} IS NULL THEN 0 ELSE {code} + 1 END")
    if fold_hash.of > 1 and target.count and not fold_hash.key:
        return _dealt_out(sql, select({**result, **kept("hashed")}, source), [*result], fold_hash)
    if fold_hash.of > 1:
        result["bucket"] = small(
            f"({_row_number(profile, target, fold_hash, codes)}) % {fold_hash.of}"
        )
    return select(result, source)


def _dealt_out(sql: SqlBuilder, source: str, names: Sequence[str], fold_hash: FoldHash) -> str:
    """Each row split into pieces that share its count `n`, and have a `bucket` each.

    SQL cannot draw a bucket for each counted row. So a few pieces draw one, sized to give the same
    variance between buckets, and the rest of the count is shared evenly.
    """
    buckets, big = fold_hash.of, sql.dialect.as_bigint.format
    sizes = sorted({int(2 ** (power / 2)) for power in range(48)})
    size = binary_search("n", [str(_PIECES * each**2) for each in sizes[1:]], [*map(str, sizes)])
    others = kept(*(name for name in names if name != "n"))
    sized = select({**others, **kept("hashed"), "whole": big("n"), "step": big(size)}, source)
    beside = {**others, **kept("hashed", "whole", "step")}
    pieces = sql.stack([*map(str, range(_PIECES + buckets))], beside, sized)
    rest = f"(whole - {_PIECES} * step + item - {_PIECES})"
    count = (
        f"CASE WHEN item >= whole AND item < {_PIECES} THEN 0 WHEN item < {_PIECES} THEN step "
        f"WHEN whole <= {_PIECES} THEN 0 ELSE ({rest} - {rest} % {buckets}) / {buckets} END"
    )
    drawn = sql.hash(fold_hash.seed, ["hashed", "item"])
    bucket = f"(CASE WHEN item < {_PIECES} THEN {drawn} ELSE hashed + item END) % {buckets}"
    dealt = {
        "n": sql.dialect.as_float.format(count),
        "bucket": sql.dialect.as_smallint.format(bucket),
    }
    return select(kept(*names, "bucket"), select({**others, **dealt}, pieces), "n > 0")


def _row_number(
    profile: TableProfile, target: LabelColumn, fold_hash: FoldHash, codes: Sequence[str]
) -> str:
    """A row's number, from its hash. Rows that tie in a window are alike, so it is repeatable."""
    alike = ", ".join(["hashed", "label", *codes])
    if not fold_hash.key and target.rows <= _FEW_ROWS:
        return f"row_number() OVER (ORDER BY {alike}) - 1"
    if not fold_hash.key and profile.repeats:
        # Equal rows share a hash. Held out all together, they would leave a hole in the tree.
        return f"hashed + row_number() OVER (PARTITION BY {alike} ORDER BY hashed)"
    return "hashed"


def _search(table: DbTable, value: str, rank: str, starts: Starts) -> list[str]:
    """Expressions that close in on a value's rank. Each reads the one before by the name `rank`."""
    numbers = [start for start in starts if isinstance(start, float)]
    if numbers and (native := table.database.search(value, numbers)):
        return [native]
    sql = table.sql
    literals = [sql.literal(start) for start in starts]
    if sql.dialect.bucket or not sql.dialect.array_item or len(starts) < 4:
        return [binary_search(value, literals, [*map(str, range(len(starts) + 1))])]

    # Engines that work on vectors take far longer over a large CASE than over a few look-ups.
    first, open_ranks = _guess(sql, value, numbers) if numbers else ("0", len(starts) + 1)
    steps = [first]
    while open_ranks > 1:
        half = open_ranks // 2
        start = sql.pick(f"{rank} + {half - 1}", literals)
        steps.append(f"{rank} + {half} * CAST({value} >= {start} AS INTEGER)")
        open_ranks -= half
    return steps


def _guess(sql: SqlBuilder, value: str, starts: Sequence[float]) -> tuple[str, int]:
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


class SqlRouter:
    def __init__(self, columns: Sequence[Bins], has_missing: Mask, dialect: str) -> None:
        self.columns, self.has_missing, self.dialect = columns, has_missing, dialect
        # For each level, its splits: the node, its first child, and its conditions.
        self.levels: list[list[tuple[int, int, list[Condition]]]] = []

    def extend(self, splits: Splits) -> list[Ints]:
        """Add a level. Gives, for each split, the branch that each code takes."""
        branches = [self._branches(splits, at) for at in range(len(splits.nodes))]
        conditions = map(self._conditions, splits.columns, branches, splits.branches)
        first_children = offsets_of(splits.branches)
        self.levels.append([*zip(splits.nodes.tolist(), first_children.tolist(), conditions)])
        return branches

    def cases(self, nodes: Ints) -> dict[int, str]:
        """For each root above one of these nodes of the last level, SQL for twice a row's node."""
        drafts = {node: builder.leaf(2 * node) for node in nodes.tolist()}
        elsewhere = builder.leaf(NO_SLOT)
        for level in reversed(self.levels):
            below, drafts = drafts, {}
            for node, first, conditions in level:
                children = [below.get(first + at, elsewhere) for at in range(len(conditions) + 1)]
                if any(child is not elsewhere for child in children):
                    drafts[node] = builder.split(zip(conditions, children), children[-1])
        return {root: self._emitted(draft) for root, draft in drafts.items()}

    def _emitted(self, draft: builder.LinkedNode) -> str:
        # Codes are never NULL or NaN. Saying so spares every guard.
        names = [*map(code_name, range(len(self.columns)))]
        model = Model.of((Feature(name, "number") for name in names), builder.flatten(draft))
        present = [In(f.name, everything(True).with_missing(False)) for f in model.used_features]
        model = model.replace(assumptions=Assumptions(all_of(present)))
        options = {"dialect": self.dialect, "column_type": dict.fromkeys(names, "integer")}
        return emit_sql(plan(model, "label", False), with_defaults(EmitOptions, options))

    def _branches(self, splits: Splits, at: int) -> Ints:
        column = splits.columns[at]
        bins, routes = (
            self.columns[column],
            splits.routes[splits.bounds[at] : splits.bounds[at + 1]],
        )
        if bins.mapper.ordered:
            # Only held-out rows can fall between a cut's ranks.
            of_ranks = np.searchsorted(routes.sum(1) // 2, np.arange(bins.size))
        else:
            of_ranks = np.full(bins.size, splits.largest[at])
            of_ranks[routes[:, 0]] = routes[:, 1]
        # Where nothing is missing, code 0 goes the way that needs no test.
        return np.append(splits.missing[at] if self.has_missing[column] else of_ranks[0], of_ranks)

    def _conditions(self, column: int, branches: Ints, count: int) -> list[Condition]:
        ordered = self.columns[column].mapper.ordered
        sets = (_codes(branches == branch, ordered) for branch in range(count - 1))
        return [In(code_name(column), codes) for codes in sets]


def _codes(members: Mask, ordered: bool) -> NumberSet:
    if not ordered:
        return points(np.flatnonzero(members).astype(float).tolist())
    cuts = np.flatnonzero(np.diff(members)) + 1.0
    return NumberSet(tuple(cuts.tolist()), bool(members[0]))


def key_layout(columns: Sequence[Bins], target: LabelColumn) -> KeyLayout:
    return KeyLayout(np.cumsum([0, *(bins.size + 1 for bins in columns)]), len(target.classes) or 1)


class Scanner:
    """`source` is the coded table."""

    def __init__(
        self, database: Database, source: str, columns: Sequence[Bins], target: LabelColumn
    ) -> None:
        self.database, self.source, self.columns, self.target = database, source, columns, target
        self.sql = SqlBuilder(database.dialect)
        self.layout = key_layout(columns, target)

    def count(
        self, cases: Mapping[int, str], folds: Sequence[Fold], centres: Floats
    ) -> HistogramCounts:
        """`cases` route the rows of some trees, and `centres` has a typical label for each node."""
        sums = self._sums()
        stacked = self._stacked(
            [_slot(self.sql, case, folds[root]) for root, case in cases.items()], centres
        )
        found = self.database.numbers(
            f"SELECT item, {', '.join(sums)} FROM {stacked} AS t GROUP BY item", 1 + len(sums)
        )
        found = found[found[:, 0].argsort()]
        lines = (
            found[:, 1:] if self.target.weight else np.insert(found[:, 1:], WEIGHT, found[:, 1], 1)
        )
        return HistogramCounts(self.layout, found[:, 0].astype(np.int64), lines)

    def _factors(self) -> list[str]:
        """The columns whose product is a row's weight."""
        return ["weight"] * bool(self.target.weight) + ["n"] * bool(self.target.count)

    def _sums(self) -> list[str]:
        factors = self._factors()
        weight = "".join(f"{name} * " for name in factors)
        sums = ["sum(n)" if self.target.count else "count(*)"]
        sums += [f"sum({' * '.join(factors)})"] if self.target.weight else []
        if not self.target.classes:
            sums += [f"sum({weight}d)", f"sum({weight}d * d)", "min(label)", "max(label)"]
        return sums

    def _stacked(self, slots: list[str], centres: Floats) -> str:
        """A row for each tree, row and column, with its key as `item`."""
        sql, (firsts, labels) = self.sql, self.layout
        big = sql.dialect.as_bigint.format
        codes = [code_name(at) for at in range(len(self.columns))]
        carried = kept(*self._factors())
        beside = kept("label", *carried, *codes)
        if len(slots) == 1 and sql.dialect.name == "spark":
            # Elsewhere even a stack of one pays, since it stops the CASE being copied about.
            routed = select({"item": slots[0], **beside}, self.source)
        else:
            routed = sql.stack(slots, beside, self.source)

        base = f"{big('item')} * {self.layout.slot_size}"
        if self.target.classes:
            base += " + label"
        else:
            # Squares about the node's own mean keep their precision.
            by_slot = [sql.literal(centre) for centre in centres.repeat(2).tolist()]
            carried |= {"label": "label", "d": f"label - {sql.pick('item', by_slot)}"}
        placed = select({"base": base, **carried, **kept(*codes)}, routed, "item >= 0")
        keys = [f"base + ({big(code)} + {first}) * {labels}" for code, first in zip(codes, firsts)]
        return sql.stack(keys, kept(*carried), placed)


def _slot(sql: SqlBuilder, case: str, fold: Fold) -> str:
    if not fold.held:
        return case
    if not fold.period:
        held = f"(bucket + {fold.shift}) * {fold.held} % {fold.of} < {fold.held}"
        return f"{case} + CASE WHEN {held} THEN 1 ELSE 0 END"
    start, stop, column = fold.period
    time = "moment" if column is None else f"{code_name(column)} - 1"
    later = "" if stop == np.inf else f"WHEN {time} >= {sql.literal(stop)} THEN {_LEFT_OUT} "
    return f"{case} + CASE {later}WHEN {time} >= {sql.literal(start)} THEN 1 ELSE 0 END"
