"""Read the rows that are given with a fitted model, in the form that its pipeline takes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from rulegen.data.columns import series_of
from rulegen.data.frames import opened, to_frame
from rulegen.errors import RulegenError, option, plural
from rulegen.ir.schema import Feature
from rulegen.options import Data, ReadOptions


def is_sparse(data: Data) -> bool:
    return hasattr(data, "toarray")


def column_names(data: Data, options: ReadOptions) -> list[str]:
    if isinstance(data, np.ndarray | list) or is_sparse(data):
        return []
    if isinstance(data, pd.DataFrame):
        return [*map(str, data.columns)]
    with opened(data, options) as table:
        return [*table.names(options).names]


def read_rows(
    data: Data,
    names: list[str],
    features: Sequence[Feature],
    untyped: Sequence[str],
    by_position: bool,
    options: ReadOptions,
) -> tuple[pd.DataFrame, bool]:
    """A column for each name, and whether the table has types, as CSV has not.

    The columns that reach the trees are the `features`, and the `untyped` ones, whose kind only
    the rows can show. `by_position` allows a table of as many columns under other names, for a
    model that was fitted on an array.
    """
    if is_sparse(data):
        data = data.toarray()
    if isinstance(data, np.ndarray | list):
        data, by_position = pd.DataFrame(data), True
    if isinstance(data, pd.DataFrame):
        frame, typed = data.rename(columns=str), True
    else:
        with opened(data, options) as table:
            typed, known = table.typed, table.names(options).names
        named = not by_position or set(names) <= set(known)
        frame = to_frame(data, features if named else None, **options)
        if named and untyped:
            inferred = to_frame(data, None, **options)
            frame = frame.assign(**{name: series_of(inferred, name) for name in untyped})
        frame = frame.apply(_as_pandas_reads) if len(frame) else frame
    if not len(frame):
        raise RulegenError("The table has no rows to check the rules on. Give one that has.")
    if by_position and not set(names) <= set(frame.columns):
        if frame.shape[1] != len(names):
            raise RulegenError(
                f"The model was fitted on {plural(len(names), 'column')} without names, and the "
                f"table has {frame.shape[1]:,}. Say which they are with {option('feature_names')} "
                "(feature_names= in Python)."
            )
        frame = frame.set_axis(names, axis=1)
    for name in (*(feature.name for feature in features), *untyped):
        series_of(frame, name)
    return frame.reindex(columns=names), typed


def _as_pandas_reads(series: "pd.Series[Any]") -> "pd.Series[Any]":
    """scikit-learn takes NumPy's types, with NaN for what is missing."""
    if isinstance(series.dtype, np.dtype) and series.dtype != object:
        return series
    values = pd.Series(series.to_numpy(object, na_value=np.nan), series.index, object)
    return values.infer_objects() if pd.api.types.is_numeric_dtype(series) else values
