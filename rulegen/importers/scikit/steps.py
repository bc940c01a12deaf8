"""What each supported pipeline step does to its columns."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn import preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline

from rulegen.errors import RulegenError
from rulegen.importers.scikit.columns import PASSED_ON, Column, Floats, natives
from rulegen.importers.scikit.encoders import one_hot, ordinal
from rulegen.importers.scikit.precision import branches, flattened
from rulegen.importers.scikit.raw import RawTable

Step = Callable[[Any, Sequence[Column], RawTable], list[Column]]


def apply(steps: Iterable[Any], columns: Sequence[Column], raw: RawTable) -> list[Column]:
    """The columns that come out of fitted steps."""
    for step in flattened(steps):
        # By exact type: a subclass may transform in a way of its own.
        if type(step) not in _STEPS:
            supported = ", ".join(kind.__name__ for kind in (Pipeline, *_STEPS))
            raise RulegenError(
                f"The step {type(step).__name__} cannot be folded into rules. Use only "
                f"{supported}; or import the tree alone, and run the other steps before the rules."
            )
        if getattr(step, "n_features_in_", None) != len(columns):
            raise RulegenError(
                f"The step {type(step).__name__} is not fitted to the columns that reach it. "
                "Fit the pipeline as a whole."
            )
        columns = _STEPS[type(step)](step, columns, raw)
    return list(columns)


def _side_by_side(transformer: Any, columns: Sequence[Column], raw: RawTable) -> list[Column]:
    if transformer.transformer_weights:
        raise RulegenError(
            "A ColumnTransformer with transformer_weights cannot be folded into rules. "
            "Weights make no difference to a tree: fit it without them."
        )
    outputs = []
    for step, positions in branches(transformer):
        outputs += apply([step], [columns[position] for position in positions], raw)
    return [column._replace(sparse=transformer.sparse_output_) for column in outputs]


def _impute(imputer: Any, columns: Sequence[Column], raw: RawTable) -> list[Column]:
    marker = imputer.missing_values

    def is_marker(value: object) -> bool:
        return value != value if pd.isna(marker) else bool(value == marker)

    fills = imputer.statistics_
    # Later releases round the statistics to the type that they were fitted in, whatever is given.
    for dtype in (getattr(imputer, "_fill_dtype", float), raw.float_type(imputer, columns)):
        if dtype in (np.float32, np.float16):
            fills = fills.astype(dtype)
    filled, flags = [], []
    for column, fill in zip(columns, natives(fills)):
        if not pd.isna(marker):
            column = raw.singling_out(column, [marker], imputer)
        if imputer.strategy == "most_frequent":
            raw.note_kind(column, [fill])
        flag = column.mapped(lambda value: float(is_marker(value)))
        flags.append(flag._replace(others=0.0, scalings=()) if flag.others is PASSED_ON else flag)
        # A column that was empty in training has no statistic, and is dropped.
        if fill == fill or imputer.keep_empty_features:
            filled.append(_filled(column, is_marker, fill))
    flagged = imputer.indicator_.features_ if imputer.add_indicator else ()
    return filled + [flags[position] for position in flagged]


def _filled(column: Column, is_marker: Callable[[object], bool], fill: object) -> Column:
    return column.mapped(lambda value: fill if is_marker(value) else value)


def _scaler(scale: Callable[[Any, int, bool, Floats], Floats]) -> Step:
    def step(scaler: Any, columns: Sequence[Column], raw: RawTable) -> list[Column]:
        float_type = raw.float_type(scaler, columns)

        def scaled(position: int, sparse: bool, numbers: Floats) -> Floats:
            return scale(scaler, position, sparse, numbers.astype(float_type))

        return [c.scaled(partial(scaled, at, c.sparse)) for at, c in enumerate(columns)]

    return step


# These repeat scikit-learn's arithmetic operation for operation, so that they round as it does.
# Like it, they work in place, which rounds each result to the type of `numbers`.


def _divided(numbers: Floats, scale: Any, sparse: bool) -> Floats:
    if sparse:
        numbers *= 1 / scale
    else:
        numbers /= scale
    return numbers


@cache
def _standard_rounds_first() -> bool:
    """Whether StandardScaler rounds its mean and scale to float32 data's type, as later ones do."""
    scaler = preprocessing.StandardScaler(with_std=False).fit([[1 + 2**-30]])
    return bool(scaler.transform(np.ones((1, 1), np.float32))[0, 0] == 0)


def _standard(scaler: Any, at: int, sparse: bool, numbers: Floats) -> Floats:
    rounds = numbers.dtype != np.float64 and not sparse and _standard_rounds_first()
    rounded = numbers.dtype.type if rounds else np.float64
    if scaler.with_mean:
        numbers -= rounded(scaler.mean_[at])
    return _divided(numbers, rounded(scaler.scale_[at]), sparse) if scaler.with_std else numbers


def _robust(scaler: Any, at: int, sparse: bool, numbers: Floats) -> Floats:
    if scaler.with_centering:
        numbers -= scaler.center_[at]
    return _divided(numbers, scaler.scale_[at], sparse) if scaler.with_scaling else numbers


def _max_abs(scaler: Any, at: int, sparse: bool, numbers: Floats) -> Floats:
    scaled = _divided(numbers, scaler.scale_[at], sparse)
    return scaled.clip(-1.0, 1.0) if getattr(scaler, "clip", False) else scaled


def _min_max(scaler: Any, at: int, _: bool, numbers: Floats) -> Floats:
    numbers *= scaler.scale_[at]
    numbers += scaler.min_[at]
    return numbers.clip(*np.array(scaler.feature_range, numbers.dtype)) if scaler.clip else numbers


_STEPS: dict[type, Step] = {
    ColumnTransformer: _side_by_side,
    SimpleImputer: _impute,
    preprocessing.OneHotEncoder: one_hot,
    preprocessing.OrdinalEncoder: ordinal,
    preprocessing.StandardScaler: _scaler(_standard),
    preprocessing.MinMaxScaler: _scaler(_min_max),
    preprocessing.MaxAbsScaler: _scaler(_max_abs),
    preprocessing.RobustScaler: _scaler(_robust),
}
