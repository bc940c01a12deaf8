"""Trees that were grown side by side, as arrays, and their conversion to IR nodes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np

from rulegen.collector import collector_paused
from rulegen.ir.conditions import Condition, In
from rulegen.ir.schema import Feature
from rulegen.ir.tree import Answer, Node
from rulegen.ir.values import CategorySet, NumberSet, ValueSet, from_spans, points
from rulegen.learn.binning import data_cuts, date_cuts, number_cuts
from rulegen.learn.histograms import BinMapper
from rulegen.learn.kernels.layout import Floats, Ints, Splits
from rulegen.learn.pruning.tree_arrays import TreeArrays
from rulegen.runtime.metrics import Mask, NodeTotals


@dataclass(frozen=True, eq=False)
class TreeBatch:
    """The roots come first, and siblings are neighbours.

    `trees` has each node's root. `kept` marks the splits that fit the budget of leaves or nodes.
    """

    parents: Ints
    trees: Ints
    totals: NodeTotals
    held: NodeTotals
    splits: Splits
    kept: Mask
    criterion: str
    directions: tuple[int, ...] = ()

    @cached_property
    def arrays(self) -> TreeArrays:
        """A branch that no row took answers as its parent would."""
        totals, fixed = self.totals, np.zeros(len(self.parents), bool)
        answers = np.where(totals.rows > 0, totals.answers, totals.answers[self.parents])
        arrays = TreeArrays(self.parents, self.kept, totals, answers, self.criterion, fixed)
        if not any(self.directions):
            return arrays
        splits, sides = self.splits, np.zeros(len(fixed))
        # A split with no cut parts missing values from the rest, and has no higher side.
        rises = np.take(self.directions, splits.columns) * (np.diff(splits.bounds) > 0)
        first = np.searchsorted(self.parents, splits.nodes)
        sides[first], sides[first + 1] = -rises, rises
        return arrays.constrained(sides)

    def tree(self, root: int) -> "TreeBatch":
        """One of the trees, as a batch of its own."""
        mine = self.trees == root
        places = np.append(mine.cumsum() - 1, -1)
        splits = selected(self.splits, np.flatnonzero(mine[self.splits.nodes]))
        return TreeBatch(
            places[self.parents[mine]],
            self.trees[mine] - root,
            self.totals[mine],
            self.held[mine],
            splits._replace(nodes=places[splits.nodes]),
            self.kept[mine],
            self.criterion,
            self.directions,
        )


def packed(routes: Ints, starts: Ints, lengths: Ints) -> tuple[Ints, Ints]:
    """The `bounds` and `routes` of Splits, from stretches of other routes."""
    bounds = np.concatenate([[0], lengths.cumsum()])
    return bounds, routes[np.arange(bounds[-1]) + (starts - bounds[:-1]).repeat(lengths)]


def selected(splits: Splits, chosen: Ints) -> Splits:
    starts = splits.bounds[chosen]
    routes = packed(splits.routes, starts, splits.bounds[chosen + 1] - starts)
    return Splits._make([*(field[chosen] for field in splits[:-2]), *routes])


def joined_splits(levels: list[Splits], starts: list[int]) -> Splits:
    """The splits of every level, with nodes numbered across levels from each level's start."""
    none = np.empty(0, np.int64)
    lengths = np.concatenate([[0], *(np.diff(splits.bounds) for splits in levels)])
    return Splits(
        np.concatenate([none, *(splits.nodes + start for splits, start in zip(levels, starts))]),
        np.concatenate([none, *(splits.columns for splits in levels)]),
        np.concatenate([none, *(splits.branches for splits in levels)]),
        np.concatenate([none, *(splits.largest for splits in levels)]),
        np.concatenate([none, *(splits.missing for splits in levels)]),
        lengths.cumsum(),
        np.concatenate([none.reshape(0, 2), *(splits.routes for splits in levels)]),
    )


Conditions = tuple[Condition, ...]


@collector_paused()
def to_nodes(
    batch: TreeBatch,
    kept: Mask,
    mappers: Sequence[BinMapper],
    classes: tuple[Answer, ...],
    cuts_at_data: bool,
    answers: Floats | None = None,
) -> tuple[Node, ...]:
    """A batch of one tree, with only the `kept` splits. `answers` replace the nodes' own."""
    splits, parents = batch.splits, batch.parents
    inside = batch.arrays.reached(kept)
    chosen = np.flatnonzero((inside & kept)[splits.nodes])
    conditions = np.empty(len(parents), object)
    conditions.fill(())
    for column in np.unique(splits.columns[chosen]).tolist():
        mine, mapper = selected(splits, chosen[splits.columns[chosen] == column]), mappers[column]
        if mapper.categories is None:
            made = _ordered_conditions(mine, mapper, cuts_at_data)
        else:
            made = _category_conditions(mine, mapper)
        conditions[mine.nodes] = np.fromiter(made, object, len(made))

    # Among categories the largest branch comes last, since the last takes what was never seen.
    unordered = np.array([mapper.categories is not None for mapper in mappers], bool)[
        splits.columns
    ]
    last = np.zeros(len(parents), bool)
    last[(np.searchsorted(parents, splits.nodes) + splits.largest)[unordered]] = True
    order = batch.arrays.preorder(inside, last)

    totals = batch.totals[order]
    values = (batch.arrays.answers if answers is None else answers)[order]
    given = np.array(classes, object)[values.astype(np.intp)] if classes else values
    return tuple(map(Node, conditions[order].tolist(), given.tolist(), totals.to_stats()))


def _ordered_conditions(splits: Splits, mapper: BinMapper, cuts_at_data: bool) -> list[Conditions]:
    lengths, routes = np.diff(splits.bounds), splits.routes
    least, greatest = mapper.extremes()
    low, high = greatest[routes[:, 0]], least[routes[:, 1]]
    if mapper.feature.kind == "date":
        cuts = date_cuts(low, high).tolist()
    else:
        cuts = (data_cuts(low, high, greatest) if cuts_at_data else number_cuts(low, high)).tolist()

    name, missing = mapper.feature.name, splits.missing
    if ((lengths == 1) & (splits.branches == 2)).all():
        # By far the commonest case, so it is built without a Python loop.
        sets = map(NumberSet, zip(cuts), repeat(True), (missing == 0).tolist())
        return list(zip(map(In, repeat(name), sets)))
    made: list[Conditions] = []
    for start, length, branches, missing_branch in zip(
        splits.bounds.tolist(), lengths.tolist(), splits.branches.tolist(), missing.tolist()
    ):
        # First match wins, so each branch needs only its upper end.
        ends = [*cuts[start : start + length], None][: branches - 1]
        spans = (from_spans([(-np.inf, end)], at == missing_branch) for at, end in enumerate(ends))
        made.append(tuple([In(name, values) for values in spans]))
    return made


def _category_conditions(splits: Splits, mapper: BinMapper) -> list[Conditions]:
    feature, categories = mapper.feature, mapper.categories or ()
    made: list[Conditions] = []
    for start, stop, branches, largest, missing in zip(
        splits.bounds[:-1].tolist(),
        splits.bounds[1:].tolist(),
        splits.branches.tolist(),
        splits.largest.tolist(),
        splits.missing.tolist(),
    ):
        members: list[list[Any]] = [[] for _ in range(branches)]
        routes = splits.routes[start:stop]
        if mapper.ranked:
            codes = np.arange(len(categories))
            routes = np.column_stack([codes, np.searchsorted(routes.sum(1) // 2, codes)])
        for code, branch in routes.tolist():
            members[branch].append(categories[code])
        listed = [at for at in range(branches) if at != largest]
        made.append(
            tuple([In(feature.name, _set(feature, members[at], at == missing)) for at in listed])
        )
    return made


def _set(feature: Feature, members: list[Any], missing: bool) -> ValueSet:
    if feature.kind == "text":
        return CategorySet(frozenset(members), False, missing)
    if feature.kind == "boolean":
        return CategorySet(
            frozenset({True} if len(members) == 1 else ()), False in members, missing
        )
    return points(members, missing)
