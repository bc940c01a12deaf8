"""Rows given with a model: as its pipeline takes them, and to check the rules against it."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_array

from rulegen.data.columns import series_of
from rulegen.data.frames import opened, to_frame
from rulegen.errors import RulegenError, plural
from rulegen.frontends.sklearn.importer import preorder
from rulegen.frontends.sklearn.precision import FloatTypes, transformed
from rulegen.ir.model import Model
from rulegen.ir.schema import Feature
from rulegen.options import Data, ReadOptions
from rulegen.runtime.routing import leaves_of


def read_rows(
    data: Data,
    names: list[str],
    features: Sequence[Feature],
    by_position: bool,
    options: ReadOptions,
) -> tuple[pd.DataFrame, bool]:
    """A column for each name, and whether the table has types, as CSV has not.

    `features` are the columns that reach the tree. `by_position` allows a table of as many columns
    under other names, for a model that was fitted on an array.
    """
    if isinstance(data, np.ndarray | list):
        data, by_position = pd.DataFrame(data), True
    if isinstance(data, pd.DataFrame):
        frame, typed = data.rename(columns=str), True
    else:
        with opened(data, options) as table:
            typed, known = table.typed, table.names(options).names
        named = not by_position or set(names) <= set(known)
        frame = to_frame(data, features if named else None, **options)
        frame = frame.apply(_as_pandas_reads) if len(frame) else frame
    if not len(frame):
        raise RulegenError("The table has no rows to check the rules on. Give one that has.")
    if by_position and not set(names) <= set(frame.columns):
        if frame.shape[1] != len(names):
            raise RulegenError(
                f"The model was fitted on {plural(len(names), 'column')} without names, and the "
                f"table has {frame.shape[1]:,}. Say which they are with --feature-names "
                "(feature_names= in Python)."
            )
        frame = frame.set_axis(names, axis=1)
    for feature in features:
        series_of(frame, feature.name)
    return frame.reindex(columns=names), typed


def _as_pandas_reads(series: "pd.Series[Any]") -> "pd.Series[Any]":
    """scikit-learn takes NumPy's types, with NaN for what is missing."""
    if isinstance(series.dtype, np.dtype) and series.dtype != object:
        return series
    values = pd.Series(series.to_numpy(object, na_value=np.nan), series.index, object)
    return values.infer_objects() if pd.api.types.is_numeric_dtype(series) else values


def pipeline_leaves(
    steps: Sequence[Any], estimator: Any, frame: pd.DataFrame, types: FloatTypes
) -> Any:
    """Each row's leaf, as a position among the imported nodes. It fills in `types`."""
    # A copy, since a step with copy=False changes what it is given.
    rows = frame.copy()
    try:
        with warnings.catch_warnings(action="ignore"):
            rows = transformed(steps, rows, types)
            rows = check_array(rows, accept_sparse="csr", dtype=np.float32, ensure_all_finite=False)
    except (ValueError, TypeError) as error:
        raise RulegenError(
            f"The model itself fails on these rows ({error}). Give rows that it can predict."
        ) from None
    return np.argsort(preorder(estimator.tree_))[estimator.apply(rows, check_input=False)]


def check_leaves(model: Model, frame: pd.DataFrame, expected: Any) -> None:
    """Rows that reach the same leaf have the same label and the same probabilities."""
    if len(wrong := np.flatnonzero(leaves_of(model, frame) != expected)):
        raise RulegenError(
            f"The rules differ from the model on {len(wrong):,} of {plural(len(frame), 'row')}, "
            f"first on row {wrong[0] + 1:,}. Give the columns the types that the model was fitted "
            "on, in a frame or a Parquet file."
        )
