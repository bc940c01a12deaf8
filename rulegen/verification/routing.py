"""The leaf of each of many rows, found without pandas, and with NaN kept apart from None."""

from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import Any

from rulegen.ir.conditions import And, Condition, In
from rulegen.ir.evaluate import Row, read_value
from rulegen.ir.tree import Tree

Columns = Mapping[str, Sequence[Any]]


def find_leaves(tree: Tree, rows: Sequence[Row]) -> list[int]:
    columns = {}
    for feature in tree.used_features:
        read = cache(partial(read_value, feature))
        columns[feature.name] = [read(row[feature.name]) for row in rows]
    leaves = [0] * len(rows)
    waiting = [(0, set(range(len(rows))))]
    while waiting:
        index, here = waiting.pop()
        children = tree.children(index)
        for condition, child in zip(tree.nodes[index].conditions, children):
            waiting.append((child, taken := _passing(condition, here, columns)))
            here -= taken
        if children:
            waiting.append((children[-1], here))
        else:
            for position in here:
                leaves[position] = index
    return leaves


def _passing(condition: Condition, rows: set[int], columns: Columns) -> set[int]:
    if isinstance(condition, In):
        column = columns[condition.feature]
        has, missing = condition.values.has, condition.values.missing
        return {row for row in rows if (missing if (value := column[row]) is None else has(value))}
    undecided = rows
    for part in condition.parts:
        passing = _passing(part, undecided, columns)
        undecided = passing if isinstance(condition, And) else undecided - passing
    return undecided if isinstance(condition, And) else rows - undecided
