"""A grown tree's arrays as IR nodes.

Making Python objects would take longer than growing the tree, so equal ones are made once.
"""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulegen.collector import collector_paused
from rulegen.execute.memory.metrics import Mask
from rulegen.ir.conditions import Condition, In
from rulegen.ir.schema import Feature
from rulegen.ir.tree import Answer, Node, Stats
from rulegen.ir.values import CategorySet, NumberSet, ValueSet, from_spans, points
from rulegen.learn.binning import data_cuts, date_cuts, number_cuts
from rulegen.learn.histograms import BinMapper
from rulegen.learn.kernels.layout import Floats, Ints, Splits
from rulegen.learn.tree_batch import TreeBatch, selected

Conditions = tuple[Condition, ...]
Objects = NDArray[np.object_]


@collector_paused()
def to_nodes(
    batch: TreeBatch,
    kept: Mask,
    mappers: Sequence[BinMapper],
    classes: tuple[Answer, ...],
    cuts_at_data: bool,
) -> tuple[Node, ...]:
    """A batch of one tree, with only the `kept` splits."""
    inside = batch.arrays.reached(kept)
    splits = selected(batch.splits, np.flatnonzero((inside & kept)[batch.splits.nodes]))
    by_category = np.array([mapper.categories is not None for mapper in mappers])[splits.columns]
    numbered, named = (
        selected(splits, np.flatnonzero(each)) for each in (~by_category, by_category)
    )

    order = preorder(batch, kept, mappers)
    conditions = np.empty(len(kept), object)
    conditions[numbered.nodes] = _cut_conditions(numbered, mappers, cuts_at_data)
    conditions[named.nodes] = _objects(_category_conditions(named, mappers))

    is_split = np.zeros(len(kept), bool)
    is_split[splits.nodes] = True
    at_split = is_split[order]
    inner, leaves = order[at_split], order[~at_split]
    values = batch.arrays.answers

    def contents(nodes: Ints) -> tuple[list[Answer], list[Stats]]:
        given = (
            np.array(classes, object)[values[nodes].astype(np.intp)] if classes else values[nodes]
        )
        return given.tolist(), batch.totals[nodes].to_stats()

    nodes = np.empty(len(order), object)
    nodes[at_split] = _objects(map(Node, conditions[inner].tolist(), *contents(inner)))
    distinct, codes = _distinct([*batch.totals[leaves].sums.T, values[leaves]])
    nodes[~at_split] = _objects(map(Node, repeat(()), *contents(leaves[distinct])))[codes]
    return tuple(nodes.tolist())


def preorder(batch: TreeBatch, kept: Mask, mappers: Sequence[BinMapper]) -> Ints:
    """The position in the batch of each node that `to_nodes` makes."""
    splits = batch.splits
    named = np.array([mapper.categories is not None for mapper in mappers])[splits.columns]
    # Among categories the largest branch comes last, since the last takes what was never seen.
    last = np.zeros(len(kept), bool)
    last[np.searchsorted(batch.parents, splits.nodes[named]) + splits.largest[named]] = True
    return batch.arrays.preorder(batch.arrays.reached(kept), last)


def _objects(items: Iterable[object]) -> Objects:
    return np.fromiter(items, object)


def _distinct(columns: Sequence[NDArray[Any]]) -> tuple[Ints, Ints]:
    """Of a table's distinct lines: where each stands, and for every line which one it is."""
    hashes = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        hashes += column.astype(np.float64).view(np.uint64)
        hashes ^= hashes >> np.uint64(29)
        hashes *= np.uint64(0xBF58476D1CE4E5B9)
        hashes ^= hashes >> np.uint64(32)
    codes, found = pd.factorize(hashes)
    places = np.empty(len(found), np.int64)
    places[codes] = np.arange(len(codes))
    chosen = places[codes]
    if all(np.array_equal(column[chosen], column) for column in columns):
        return places, codes
    return np.arange(len(codes)), np.arange(len(codes))


def _cuts(splits: Splits, mappers: Sequence[BinMapper], cuts_at_data: bool) -> Floats:
    """The cut that each pair of ranks in `splits.routes` stands for."""
    columns = splits.columns.repeat(np.diff(splits.bounds))
    low, high, cuts = np.empty((3, len(columns)))
    plain = np.ones(len(columns), bool)
    order = columns.argsort()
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


def _cut_conditions(splits: Splits, mappers: Sequence[BinMapper], cuts_at_data: bool) -> Objects:
    names = np.array([mapper.feature.name for mapper in mappers], object)
    made = np.empty(len(splits.nodes), object)
    # By far the commonest case is one cut, so it is built without a Python loop.
    is_single = (np.diff(splits.bounds) == 1) & (splits.branches == 2)
    single = selected(splits, np.flatnonzero(is_single))
    distinct, codes = _distinct([single.columns, single.missing, *single.routes.T])
    single = selected(single, distinct)
    cuts = _cuts(single, mappers, cuts_at_data).tolist()
    sets = map(NumberSet, zip(cuts), repeat(True), (single.missing == 0).tolist())
    made[is_single] = _objects(zip(map(In, names[single.columns], sets)))[codes]
    if is_single.all():
        return made

    places = np.flatnonzero(~is_single)
    others = selected(splits, places)
    cuts, bounds = _cuts(others, mappers, cuts_at_data).tolist(), others.bounds.tolist()
    for at, (place, name) in enumerate(zip(places, names[others.columns])):
        # First match wins, so each branch needs only its upper end.
        ends = [*cuts[bounds[at] : bounds[at + 1]], None][: others.branches[at] - 1]
        missing = int(others.missing[at])
        spans = (from_spans([(-np.inf, end)], side == missing) for side, end in enumerate(ends))
        made[place] = tuple([In(name, values) for values in spans])
    return made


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
