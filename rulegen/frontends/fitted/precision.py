"""Which float type each step of a pipeline computes in. scikit-learn keeps float32 as float32."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

import numpy as np
from sklearn import preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.utils import _safe_indexing

from rulegen.frontends.fitted.folding import FloatType, FloatTypes
from rulegen.frontends.fitted.wrappers import kind_of, pipeline_steps

# The fitted attribute, if any, that has the type of the training data.
_TYPED_ATTRIBUTE = {
    SimpleImputer: "_fit_dtype",
    preprocessing.StandardScaler: "",
    preprocessing.MinMaxScaler: "data_min_",
    preprocessing.MaxAbsScaler: "max_abs_",
    preprocessing.RobustScaler: "center_",
    preprocessing.PowerTransformer: "lambdas_",
    preprocessing.QuantileTransformer: "",
    preprocessing.FunctionTransformer: "",
}


def flattened(steps: Iterable[Any]) -> Iterator[Any]:
    """The steps that do something, with those of nested pipelines in their place."""
    for step in steps:
        identity = type(step) is preprocessing.FunctionTransformer and step.func is None
        if (inner := pipeline_steps(step)) is not None:
            yield from flattened(inner)
        elif kind_of(step) == "sklearn.FrozenEstimator":
            yield from flattened([step.estimator])
        elif not (step is None or identity or step == "passthrough"):
            yield step


def branches(transformer: Any) -> Iterator[tuple[Any, list[int]]]:
    """Each step of a ColumnTransformer that gives columns, and the positions that it reads."""
    for name, step, _ in getattr(transformer, "transformers_", ()):
        # The public `columns` may be names, a mask, a slice or positions; this is always positions.
        positions = transformer._transformer_to_input_indices[name]
        if step != "drop" and len(positions):
            yield step, positions


def fitted_types(steps: Iterable[Any]) -> FloatTypes:
    """The types in which the steps were fitted, as far as they record them."""
    types: FloatTypes = {}
    _follow(steps, types)
    return types


def _follow(steps: Iterable[Any], types: FloatTypes) -> FloatType | None:
    """Fill in `types`, and give the type that comes out of the steps."""
    current = None
    for keeps_type, group in groupby(flattened(steps), lambda s: type(s) in _TYPED_ATTRIBUTE):
        run = [*group]
        if keeps_type:
            # Each hands its type to the next, so one that records it speaks for them all.
            current = next(filter(None, map(_recorded_type, run)), current)
            types.update({id(step): current for step in run if current})
            continue
        for step in run:
            if type(step) is ColumnTransformer:
                parts = {_follow([inner], types) for inner, _ in branches(step)}
                current = np.float64 if np.float64 in parts else None
                if len(parts) == 1:
                    [current] = parts
            else:
                is_encoder = hasattr(step, "categories_")
                current = _float_type(getattr(step, "dtype", float)) if is_encoder else None
    return current


def _recorded_type(step: Any) -> FloatType | None:
    recorded = getattr(step, _TYPED_ATTRIBUTE[type(step)], None)
    return None if recorded is None else _float_type(getattr(recorded, "dtype", recorded))


def _float_type(dtype: Any) -> FloatType:
    found: FloatType = np.dtype(dtype).type if np.dtype(dtype).kind == "f" else np.float64
    return found


def transformed(steps: Iterable[Any], rows: Any, types: FloatTypes | None) -> Any:
    """Run the steps on rows, and record in `types` what each computed in."""
    for step in flattened(steps):
        if types is None:
            rows = step.transform(rows)
            continue
        if type(step) is ColumnTransformer:
            first = _safe_indexing(rows, [0])
            for inner, positions in branches(step):
                transformed([inner], _safe_indexing(first, positions, axis=1), types)
        rows = step.transform(rows)
        if type(step) in _TYPED_ATTRIBUTE:
            array = rows if hasattr(rows, "dtype") else np.asarray(rows[:1])
            types[id(step)] = _float_type(array.dtype)
        if type(step) is preprocessing.FunctionTransformer:
            # A function takes each column of a frame in its own type.
            for position, dtype in enumerate(getattr(rows, "dtypes", ())):
                types[id(step), position] = _float_type(getattr(dtype, "numpy_dtype", dtype))
    return rows
