"""A frame's columns as the kinds that a tree expects."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd
from msgspec.structs import replace

from rulegen.errors import RulegenError, unknown
from rulegen.ir.schema import Feature, from_seconds
from rulegen.ir.tree import Tree
from rulegen.ir.values import CategorySet
from rulegen.tables.columns import Column, column_of


def runnable_features(tree: Tree) -> tuple[Feature, ...]:
    if opaque := [feature.name for feature in tree.used_features if feature.opaque]:
        raise RulegenError(
            f"These rules test {opaque[0]!r}, which only a database can work out. Emit them as SQL "
            "and run that, or make the expression a column of its own."
        )
    return tree.used_features


def features_of(tree: Tree) -> list[Feature]:
    """The features that the tree tests. Text from imported rules has `seen` what they name."""
    named: dict[str, set[Any]] = defaultdict(set)
    if any(feature.kind == "text" and not feature.seen for feature in tree.used_features):
        for test in tree.tests():
            if isinstance(test.values, CategorySet):
                named[test.feature] |= test.values.members
    return [
        replace(feature, seen=tuple(sorted(named[feature.name])))
        if feature.kind == "text" and not feature.seen
        else feature
        for feature in runnable_features(tree)
    ]


def series_of(frame: pd.DataFrame, name: str) -> "pd.Series[Any]":
    if name not in frame.columns:
        raise unknown("column", name, frame.columns)
    return frame[name]


def with_text(frame: pd.DataFrame, names: Collection[str]) -> pd.DataFrame:
    """The frame with these columns as text, as a CSV file would have given them."""
    frame = frame.copy(deep=False)
    for name in names:
        series = series_of(frame, name)
        frame[name] = series.astype(object).astype("string").where(series.notna())
    return frame


def column_as(feature: Feature, frame: pd.DataFrame) -> Column:
    """The feature's column. Booleans and the numbers 0 and 1 stand for each other."""
    name, kind = feature.name, feature.kind
    column = column_of(name, series_of(frame, name))
    if column.kind == kind:
        return column
    missing = column.missing
    binary = {column.kind, kind} == {"number", "boolean"}
    if missing.all() or (binary and np.isin(column.values[~missing], (0, 1)).all()):
        if feature.ordered:
            return Column(name, kind, np.where(missing, np.nan, column.values))
        codes = np.where(missing, -1, column.values).astype(np.int32)
        return Column(name, kind, codes, (False, True) if kind == "boolean" else ())
    example = python_values(column)[int(np.argmin(missing))]
    raise RulegenError(
        f"Column {name!r} must hold {kind} values, not {example!r}. Convert the column, or give "
        "the path of a CSV file, which is read as the rules need."
    )


def python_values(column: Column) -> list[Any]:
    """Each row's value as emitted Python takes it; None where it is missing."""
    if column.categories is not None:
        values: list[Any] = np.array([*column.categories, None], object)[column.values].tolist()
        return values
    convert = from_seconds if column.kind == "date" else float
    return [None if value != value else convert(value) for value in column.values.tolist()]


def rows_of(frame: pd.DataFrame, features: Sequence[Feature]) -> list[dict[str, Any]]:
    """The features' values, row by row."""
    columns = {feature.name: python_values(column_as(feature, frame)) for feature in features}
    return [{name: values[row] for name, values in columns.items()} for row in range(len(frame))]
