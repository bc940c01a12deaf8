"""A grown tree as a tree of the IR: in preorder, with its ranks turned back into values."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from rulegen.execute.memory.array_tree import ArrayTree, Counts, Thresholds
from rulegen.execute.memory.metrics import Mask, NodeTotals
from rulegen.ir.conditions import In
from rulegen.ir.schema import Feature
from rulegen.ir.tree import Answer
from rulegen.ir.values import CategorySet, ValueSet, from_spans, points
from rulegen.learn.binning import data_cuts, date_cuts, number_cuts
from rulegen.learn.histograms import BinMapper
from rulegen.learn.kernels.layout import Floats, Ints, Splits
from rulegen.learn.tree_batch import TreeBatch, offsets_of, selected

Conditions = tuple[In, ...]


def to_tree(
    batch: TreeBatch,
    kept: Mask,
    mappers: Sequence[BinMapper],
    classes: tuple[Answer, ...],
    cuts_at_data: bool,
) -> ArrayTree:
    """A batch of one tree, with only the `kept` splits."""
    order, numbers = preorder(batch, kept, mappers), np.full(len(kept), -1)
    numbers[batch.splits.nodes] = np.where(
        kept[batch.splits.nodes], np.arange(len(batch.splits.nodes)), -1
    )
    numbers = numbers[order]
    splits = selected(batch.splits, numbers[numbers >= 0])
    arities = np.zeros(len(order), np.int64)
    arities[numbers >= 0] = splits.branches - 1
    first_arms = offsets_of(splits.branches - 1)

    named = np.array([mapper.categories is not None for mapper in mappers])[splits.columns]
    plain = ~named & (np.diff(splits.bounds) == 1) & (splits.branches == 2)
    single, names = selected(splits, np.flatnonzero(plain)), [each.feature.name for each in mappers]
    cuts = _cuts(single, mappers, cuts_at_data)
    thresholds = Thresholds(names, single.columns, cuts, single.missing == 0)
    others: dict[int, In] = {}
    bands = partial(_band_conditions, cuts_at_data=cuts_at_data)
    for chosen, made in ((named, _category_conditions), (~named & ~plain, bands)):
        if len(places := np.flatnonzero(chosen)):
            for first, arms in zip(
                first_arms[places].tolist(), made(selected(splits, places), mappers)
            ):
                others.update(enumerate(arms, first))
    totals, answers = batch.totals[order], batch.arrays.answers[order]
    counts = Counts(totals.sums, lambda sums: [NodeTotals(sums, totals.regression).to_stats()])
    return ArrayTree(arities, thresholds, dict(sorted(others.items())), counts, answers, classes)


def preorder(batch: TreeBatch, kept: Mask, mappers: Sequence[BinMapper]) -> Ints:
    """The position in the batch of each node that `to_tree` has."""
    splits = batch.splits
    named = np.array([mapper.categories is not None for mapper in mappers])[splits.columns]
    # Among categories the largest branch comes last, since the last takes what was never seen.
    last = np.zeros(len(kept), bool)
    last[np.searchsorted(batch.parents, splits.nodes[named]) + splits.largest[named]] = True
    return batch.arrays.preorder(batch.arrays.reached(kept), last)


def _cuts(splits: Splits, mappers: Sequence[BinMapper], cuts_at_data: bool) -> Floats:
    """The cut that each pair of ranks in `splits.routes` stands for."""
    columns = splits.columns.repeat(np.diff(splits.bounds))
    low, high, cuts = np.empty((3, len(columns)))
    plain = np.ones(len(columns), bool)
    order = columns.astype(np.min_scalar_type(len(mappers))).argsort(kind="stable")  # By radix.
    edges = np.searchsorted(columns[order], np.arange(len(mappers) + 1))
    for column in np.flatnonzero(np.diff(edges)).tolist():
        mine, mapper = order[edges[column] : edges[column + 1]], mappers[column]
        least, greatest = mapper.extremes()
        low[mine], high[mine] = greatest[splits.routes[mine, 0]], least[splits.routes[mine, 1]]
        if mapper.feature.kind == "date":
            cuts[mine], plain[mine] = date_cuts(low[mine], high[mine]), False
        elif cuts_at_data:
            cuts[mine], plain[mine] = data_cuts(low[mine], high[mine], greatest), False
    cuts[plain] = number_cuts(low[plain], high[plain])
    return cuts


def _band_conditions(
    splits: Splits, mappers: Sequence[BinMapper], cuts_at_data: bool
) -> Iterable[Conditions]:
    cuts, bounds = _cuts(splits, mappers, cuts_at_data).tolist(), splits.bounds.tolist()
    for at, column in enumerate(splits.columns.tolist()):
        # First match wins, so each branch needs only its upper end.
        ends = [*cuts[bounds[at] : bounds[at + 1]], None][: splits.branches[at] - 1]
        missing = int(splits.missing[at])
        spans = (from_spans([(-np.inf, end)], side == missing) for side, end in enumerate(ends))
        yield tuple([In(mappers[column].feature.name, values) for values in spans])


def _category_conditions(splits: Splits, mappers: Sequence[BinMapper]) -> Iterable[Conditions]:
    made: dict[tuple[int, ...], Conditions] = {}
    pairs, bounds = splits.routes.ravel().tolist(), (2 * splits.bounds).tolist()
    fields = (splits.columns, splits.branches, splits.largest, splits.missing)
    for start, stop, split in zip(bounds, bounds[1:], zip(*(each.tolist() for each in fields))):
        routes = pairs[start:stop]
        if (key := (*split, *routes)) not in made:
            column, branches, largest, missing = split
            feature, members = mappers[column].feature, _members(mappers[column], routes, branches)
            listed = [at for at in range(branches) if at != largest]
            made[key] = tuple(
                [In(feature.name, _set(feature, members[at], at == missing)) for at in listed]
            )
        yield made[key]


def _members(mapper: BinMapper, routes: list[int], branches: int) -> list[list[Any]]:
    """Each branch's categories. `routes` has a split's pairs, one after another."""
    categories = mapper.categories or ()
    members: list[list[Any]] = [[] for _ in range(branches)]
    pairs: Iterable[tuple[int, int]] = zip(routes[::2], routes[1::2])
    if mapper.ranked:
        middles = [(low + high) // 2 for low, high in pairs]
        pairs = ((code, bisect_left(middles, code)) for code in range(len(categories)))
    for code, branch in pairs:
        members[branch].append(categories[code])
    return members


def _set(feature: Feature, members: list[Any], missing: bool) -> ValueSet:
    if feature.kind == "text":
        return CategorySet(frozenset(members), False, missing)
    if feature.kind == "boolean":
        return CategorySet(
            frozenset({True} if len(members) == 1 else ()), False in members, missing
        )
    return points(members, missing)
