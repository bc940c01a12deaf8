"""scikit-learn's node arrays as IR nodes."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rulegen.errors import RulegenError
from rulegen.importers.scikit.columns import Column, first_to_go_right, going_left
from rulegen.ir.conditions import Condition, In
from rulegen.ir.nodes import Answer, Node, Stats
from rulegen.ir.schema import Feature


def read_nodes(
    arrays: Any,
    classes: Sequence[Answer],
    columns: Sequence[Column],
    features: Mapping[int, Feature],
) -> tuple[Node, ...]:
    """`arrays` is a fitted `tree_`; `features` are by raw position. No classes means regression."""
    values, totals = arrays.value[:, 0, :], arrays.weighted_n_node_samples
    rows, impurities = arrays.n_node_samples.tolist(), arrays.impurity.tolist()
    nothing = [None] * len(rows)
    shares: Sequence[tuple[float, ...] | None] = nothing
    if classes:
        answers = [classes[best] for best in values.argmax(axis=1).tolist()]
        # Before 1.4, scikit-learn kept each class's weight, and not its share.
        if not np.allclose(sums := values.sum(axis=1, keepdims=True), 1, rtol=1e-9, atol=0):
            values = values / sums
        weights = np.rint(values * totals[:, None])
        if not np.array_equal(weights / totals[:, None], values):
            weights, shares = values * totals[:, None], [*zip(*values.T.tolist())]
        stats = map(Stats, rows, zip(*weights.T.tolist()), nothing, impurities)
    else:
        answers = values[:, 0].tolist()
        stats = map(Stats, rows, zip(totals.tolist()), answers, impurities)
    conditions = _conditions(arrays, columns, features)
    nodes = [*map(Node, conditions, answers, stats, nothing, nothing, shares)]
    return tuple(map(nodes.__getitem__, preorder(arrays)))


def preorder(arrays: Any) -> list[int]:
    """The nodes' positions in preorder, in which a tree grown best first is not stored."""
    left, right = arrays.children_left.tolist(), arrays.children_right.tolist()
    order, stack = [], [0]
    while stack:
        index = stack.pop()
        order.append(index)
        if left[index] >= 0:
            stack += right[index], left[index]
    return order


def _conditions(
    arrays: Any, columns: Sequence[Column], features: Mapping[int, Feature]
) -> list[tuple[Condition, ...]]:
    tests = [
        *zip(arrays.feature.tolist(), arrays.threshold.tolist(), arrays.missing_go_to_left.tolist())
    ]
    splits = np.flatnonzero(arrays.children_left >= 0).tolist()
    # Large trees repeat their tests, and columns without scalers can all be bisected at once.
    by_scalings = defaultdict(list)
    for test in dict.fromkeys(tests[index] for index in splits):
        by_scalings[columns[test[0]].scalings].append(test)
    undone: dict[object, tuple[Condition, ...]] = {}
    for scalings, group in by_scalings.items():
        cuts = first_to_go_right(scalings, np.array([threshold for _, threshold, _ in group]))
        for test, cut in zip(group, cuts.tolist()):
            position, threshold, nan_left = test
            column = columns[position]
            if column.fault:
                raise RulegenError(column.fault)
            feature = features[column.source]
            values = going_left(column, feature.kind, threshold, bool(nan_left), cut)
            undone[test] = (In(feature.name, values),)
    return [undone.get(test, ()) for test in tests]
