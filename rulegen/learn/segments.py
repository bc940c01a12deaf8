"""A few plain rules for the rows that a change of model moves most: a small tree of the moves."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from rulegen.data.columns import Column, column_as
from rulegen.data.dataset import Dataset
from rulegen.data.labels import LabelledRows
from rulegen.execute.memory.metrics import Floats
from rulegen.ir.conditions import Condition, In, map_tests, tests_of
from rulegen.ir.rules import condition_of_box, node_boxes
from rulegen.ir.schema import Feature
from rulegen.ir.values import CategorySet, size
from rulegen.learn.config import checked_options
from rulegen.learn.trainer import train_on

_DEPTH = 6
_MOST_COLUMNS = 3
_MOST_SEGMENTS = 5
_FREE_WORDS = 10
_LEAST_SHARE = 0.005
_LEAST_ROWS = 5


def learn_segments(
    frame: pd.DataFrame, features: Sequence[Feature], moves: Floats
) -> list[Condition]:
    """Nodes of the tree, of which no two share a row. They name only what these rows hold."""
    columns = {each.name: _column(each, frame) for each in features}
    # The trainer is given moves of about 1, whatever their unit.
    rows = LabelledRows(frame, "move", "regression", (), moves / np.abs(moves).max(), None)
    least = max(round(_LEAST_SHARE * len(frame)), _LEAST_ROWS)
    options = {"max_depth": _DEPTH, "min_samples_leaf": least, "prune": "none", "threads": 1}
    tree = train_on(Dataset(tuple(columns.values()), rows), checked_options(options))

    def as_held(test: In) -> In:
        column, values = columns[test.feature], test.values
        if isinstance(values, CategorySet) and column.kind == "text":
            held = frozenset(filter(values.has, column.categories or ()))
            if len(held) <= len(values.members):
                values = CategorySet(held, missing=values.missing)
        return In(test.feature, values if column.missing.any() else values.with_missing(False))

    def merit(node: int) -> float:
        """Each test or category that must be read counts against a segment's mean move."""
        stats, words = nodes[node].stats, sum(size(x.values) for x in tests_of(plain[node]))
        return abs(stats.mean or 0.0) / math.sqrt(_FREE_WORDS + words) if stats else 0.0

    nodes, ends, chosen = tree.tree.nodes, tree.tree.ends, list[int]()
    plain = {
        node: map_tests(condition_of_box(boxes[0]), as_held)
        for node, boxes in node_boxes(tree.tree)
        if boxes and 0 < len(boxes[0]) <= _MOST_COLUMNS
    }
    for node in sorted(plain, key=merit, reverse=True):
        if all(ends[node] <= other or ends[other] <= node for other in chosen):
            chosen.append(node)
    return [plain[node] for node in chosen[:_MOST_SEGMENTS]]


def _column(feature: Feature, frame: pd.DataFrame) -> Column:
    column = column_as(feature, frame)
    return column.as_categories() if feature.seen and feature.kind == "number" else column
