"""Turn one grown tree's arrays into IR nodes."""

from collections.abc import Sequence
from itertools import repeat
from typing import Any

import numpy as np

from rulegen.collector import collector_paused
from rulegen.ir.conditions import Condition, In
from rulegen.ir.nodes import Answer, Node
from rulegen.ir.schema import Feature
from rulegen.ir.values import CategorySet, NumberSet, ValueSet, from_spans, points
from rulegen.pruning.totals import Mask
from rulegen.training.forest import Forest, selected
from rulegen.training.kernels.layout import Splits
from rulegen.training.source import Scale
from rulegen.training.thresholds import data_cuts, date_cuts, number_cuts

Conditions = tuple[Condition, ...]


@collector_paused()
def assemble(
    forest: Forest,
    kept: Mask,
    scales: Sequence[Scale],
    classes: tuple[Answer, ...],
    cuts_at_data: bool,
) -> tuple[Node, ...]:
    """A forest of one tree, with only the `kept` splits."""
    splits, parents = forest.splits, forest.parents
    inside = forest.skeleton.reached(kept)
    chosen = np.flatnonzero((inside & kept)[splits.nodes])
    conditions = np.empty(len(parents), object)
    conditions.fill(())
    for column in np.unique(splits.columns[chosen]).tolist():
        mine, scale = selected(splits, chosen[splits.columns[chosen] == column]), scales[column]
        if scale.categories is None:
            made = _ordered_conditions(mine, scale, cuts_at_data)
        else:
            made = _category_conditions(mine, scale)
        conditions[mine.nodes] = np.fromiter(made, object, len(made))

    # Among categories the largest branch comes last, since the last takes what was never seen.
    unordered = np.array([scale.categories is not None for scale in scales], bool)[splits.columns]
    last = np.zeros(len(parents), bool)
    last[(np.searchsorted(parents, splits.nodes) + splits.largest)[unordered]] = True
    order = forest.skeleton.preorder(inside, last)

    totals = forest.totals[order]
    values = forest.skeleton.answers[order]
    answers = np.array(classes, object)[values.astype(np.intp)] if classes else values
    return tuple(map(Node, conditions[order].tolist(), answers.tolist(), totals.to_stats()))


def _ordered_conditions(splits: Splits, scale: Scale, cuts_at_data: bool) -> list[Conditions]:
    lengths, routes = np.diff(splits.bounds), splits.routes
    least, greatest = scale.extremes()
    low, high = greatest[routes[:, 0]], least[routes[:, 1]]
    if scale.feature.kind == "date":
        cuts = date_cuts(low, high).tolist()
    else:
        cuts = (data_cuts(low, high, greatest) if cuts_at_data else number_cuts(low, high)).tolist()

    name, missing = scale.feature.name, splits.missing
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


def _category_conditions(splits: Splits, scale: Scale) -> list[Conditions]:
    feature, categories = scale.feature, scale.categories or ()
    made: list[Conditions] = []
    for start, stop, branches, largest, missing in zip(
        splits.bounds[:-1].tolist(),
        splits.bounds[1:].tolist(),
        splits.branches.tolist(),
        splits.largest.tolist(),
        splits.missing.tolist(),
    ):
        members: list[list[Any]] = [[] for _ in range(branches)]
        for code, branch in splits.routes[start:stop].tolist():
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
