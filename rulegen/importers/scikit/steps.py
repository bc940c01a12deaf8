"""What each supported pipeline step does to its columns."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import pandas as pd
from sklearn import preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline

from rulegen.errors import RulegenError
from rulegen.importers.scikit.columns import PASSED_ON, Column, Floats, natives
from rulegen.importers.scikit.encoders import one_hot, ordinal
from rulegen.importers.scikit.raw import RawTable

Step = Callable[[Any, Sequence[Column], RawTable], list[Column]]


def apply(step: Any, columns: Sequence[Column], raw: RawTable) -> list[Column]:
    """The columns that come out of a fitted step."""
    identity = type(step) is preprocessing.FunctionTransformer and step.func is None
    if step is None or identity or step == "passthrough":
        return list(columns)
    # By exact type: a subclass may transform in a way of its own.
    if type(step) not in _STEPS:
        supported = ", ".join(kind.__name__ for kind in _STEPS)
        raise RulegenError(
            f"The step {type(step).__name__} cannot be folded into rules. Use only {supported}; "
            "or import the tree alone, and run the other steps before the rules."
        )
    if type(step) is not Pipeline and getattr(step, "n_features_in_", None) != len(columns):
        raise RulegenError(
            f"The step {type(step).__name__} is not fitted to the columns that reach it. "
            "Fit the pipeline as a whole."
        )
    return _STEPS[type(step)](step, columns, raw)


def _pipeline(pipeline: Any, columns: Sequence[Column], raw: RawTable) -> list[Column]:
    for _, step in pipeline.steps:
        columns = apply(step, columns, raw)
    return list(columns)


def _side_by_side(transformer: Any, columns: Sequence[Column], raw: RawTable) -> list[Column]:
    if transformer.transformer_weights:
        raise RulegenError(
            "A ColumnTransformer with transformer_weights cannot be folded into rules. "
            "Weights make no difference to a tree: fit it without them."
        )
    outputs = []
    for name, step, _ in transformer.transformers_:
        # The public `columns` may be names, a mask, a slice or positions; this is always positions.
        positions = transformer._transformer_to_input_indices[name]
        if step != "drop" and len(positions):
            outputs += apply(step, [columns[position] for position in positions], raw)
    return [column._replace(sparse=transformer.sparse_output_) for column in outputs]


def _impute(imputer: Any, columns: Sequence[Column], raw: RawTable) -> list[Column]:
    marker = imputer.missing_values

    def is_marker(value: object) -> bool:
        return value != value if pd.isna(marker) else bool(value == marker)

    filled, flags = [], []
    for column, fill in zip(columns, natives(imputer.statistics_)):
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
    def step(scaler: Any, columns: Sequence[Column], _: RawTable) -> list[Column]:
        return [
            column.scaled(partial(scale, scaler, position, column.sparse))
            for position, column in enumerate(columns)
        ]

    return step


# These repeat scikit-learn's arithmetic operation for operation, so that they round as it does.


def _divided(numbers: Floats, scale: Any, sparse: bool) -> Floats:
    quotients: Floats = numbers * (1 / scale) if sparse else numbers / scale
    return quotients


def _standard(scaler: Any, at: int, sparse: bool, numbers: Floats) -> Floats:
    centred = numbers - scaler.mean_[at] if scaler.with_mean else numbers
    return _divided(centred, scaler.scale_[at], sparse) if scaler.with_std else centred


def _robust(scaler: Any, at: int, sparse: bool, numbers: Floats) -> Floats:
    centred = numbers - scaler.center_[at] if scaler.with_centering else numbers
    return _divided(centred, scaler.scale_[at], sparse) if scaler.with_scaling else centred


def _max_abs(scaler: Any, at: int, sparse: bool, numbers: Floats) -> Floats:
    scaled = _divided(numbers, scaler.scale_[at], sparse)
    return scaled.clip(-1.0, 1.0) if getattr(scaler, "clip", False) else scaled


def _min_max(scaler: Any, at: int, _: bool, numbers: Floats) -> Floats:
    scaled: Floats = numbers * scaler.scale_[at] + scaler.min_[at]
    return scaled.clip(*scaler.feature_range) if scaler.clip else scaled


_STEPS: dict[type, Step] = {
    Pipeline: _pipeline,
    ColumnTransformer: _side_by_side,
    SimpleImputer: _impute,
    preprocessing.OneHotEncoder: one_hot,
    preprocessing.OrdinalEncoder: ordinal,
    preprocessing.StandardScaler: _scaler(_standard),
    preprocessing.MinMaxScaler: _scaler(_min_max),
    preprocessing.MaxAbsScaler: _scaler(_max_abs),
    preprocessing.RobustScaler: _scaler(_robust),
}
