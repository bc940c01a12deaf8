"""The leaf of each of many rows, in which NaN and None may mean different things."""

from collections.abc import Sequence
from functools import cache, partial

import pandas as pd

from rulegen.ir.conditions import In
from rulegen.ir.evaluate import Row, holds, read_value
from rulegen.ir.retyping import untyped
from rulegen.ir.schema import Feature
from rulegen.ir.tree import Tree
from rulegen.ir.values import only_missing
from rulegen.prediction.routing import leaves_of


def find_leaves(tree: Tree, rows: Sequence[Row]) -> list[int]:
    """Values are first read as value sets hold them, so every column is then a plain one."""
    columns, plain = {}, []
    any_type = untyped(tree)
    for feature in tree.used_features:
        read = cache(partial(_presence if feature.name in any_type else read_value, feature))
        values = [read(row[feature.name]) for row in rows]
        columns[feature.name] = pd.Series(values, dtype=float if feature.ordered else object)
        plain.append(Feature(feature.name, "number" if feature.ordered else feature.kind))
    frame = pd.DataFrame(columns, index=range(len(rows)))
    leaves: list[int] = leaves_of(tree.replace(features=tuple(plain)), frame).tolist()
    return leaves


def _presence(feature: Feature, value: object) -> str | None:
    """Text for any value that is present in a column of unknown type."""
    missing = holds(
        In(feature.name, only_missing(False)), {feature.name: value}, {feature.name: feature}
    )
    return None if missing else ""
