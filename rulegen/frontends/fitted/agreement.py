"""Rows given with a model, and the comparison of its rules with its library on any rows."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulegen.data.columns import series_of
from rulegen.data.frames import opened, to_frame
from rulegen.errors import RulegenError, option, plural
from rulegen.execute.memory.predictor import predict_columns
from rulegen.execute.memory.routing import leaf_ranks_by_tree
from rulegen.frontends.fitted.ensemble import Ensemble
from rulegen.frontends.fitted.folding import FloatType
from rulegen.ir.links import largest_sum
from rulegen.ir.model import Model
from rulegen.ir.outputs import steepest_calibration
from rulegen.ir.schema import Feature
from rulegen.options import Data, ReadOptions

# Rows times trees, at most, in one comparison of leaves.
_BATCH_CELLS = 2**23


class CannotRun(RulegenError):
    """The library raised an error, which is the `__cause__`."""


class Disagreement(Exception):
    """`rows` says how many differ, and `first` is the position of one."""

    def __init__(self, wrong: NDArray[np.bool_]) -> None:
        self.rows = f"{wrong.sum():,} of {plural(len(wrong), 'row')}"
        self.first = int(wrong.argmax())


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


def with_categories(frame: pd.DataFrame, categories: dict[str, list[Any]]) -> pd.DataFrame:
    """The frame with these columns as pandas categories, in which a new value is missing."""
    return frame.assign(
        **{
            name: pd.Categorical(frame[name].astype(object).where(frame[name].isin(known)), known)
            for name, known in categories.items()
            if frame[name].dtype != "category"
        }
    )


@contextmanager
def running_the_model() -> Iterator[None]:
    try:
        # LightGBM prints its warnings.
        with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()):
            yield
    except RulegenError:
        raise
    # Each library has exceptions of its own.
    except Exception as error:
        raise CannotRun(str(error).strip().partition("\n")[0]) from error


def check_leaves(model: Model, ensemble: Ensemble, frame: pd.DataFrame, rows: Any) -> None:
    """Each row of the frame must reach the leaves that the library finds for it in `rows`."""
    if not (ensemble.leaves and ensemble.trees):
        return
    numbers = np.array(
        [index for tree in ensemble.trees for index in tree.preorder() if not tree.tests[index]]
    )
    wrong, size = [], _BATCH_CELLS // len(ensemble.trees) + 1
    for start in range(0, len(frame), size):
        with running_the_model():
            expected = ensemble.leaves(getattr(rows, "iloc", rows)[start : start + size])
        found = numbers[leaf_ranks_by_tree(model, frame.iloc[start : start + size])]
        wrong.append((expected != found.T).any(axis=1))
    _require_none(np.concatenate(wrong))


def check_answers(
    model: Model,
    frame: pd.DataFrame,
    numbers: Any,
    labels: Any,
    float_type: FloatType,
    slack: float,
) -> int:
    """Compare with the library's values or probabilities, and with its labels if it gives any.

    The numbers may differ by its rounding and the `slack`. It gives the number of rows whose labels
    differ because their classes tie within that.
    """
    output = "probabilities" if model.classes else "label"
    answers, *shares = predict_columns(model, frame, output).values()
    expected = np.reshape(numbers, (len(frame), -1)).astype(float)
    found = np.column_stack(shares or [answers])[:, -expected.shape[1] :]
    allowed = _rounding(model, expected, float_type) + slack
    _require_none(~(abs(found - expected) <= allowed).all(axis=1))
    # With a softmax of two classes, XGBoost predicts a pair of flags and not a label.
    if labels is None or np.size(labels) != len(frame):
        return 0
    if not (differ := answers != np.ravel(labels)).any():
        return 0
    positive, threshold = model.decision.positive, model.decision.threshold
    if threshold is None:
        lead = np.diff(np.sort(found)[:, -2:]).ravel()
    else:
        lead = abs(found[:, model.classes.index(positive)] - threshold)
    _require_none(differ & (lead > 2 * allowed.max()))
    return int(differ.sum())


def _rounding(model: Model, expected: NDArray[Any], float_type: FloatType) -> NDArray[Any]:
    """A bound on the library's error, when it adds the trees in this type and applies the link."""
    epsilon = max(float(np.finfo(float_type).eps), 1e-12)
    largest = largest_sum(model) if model.is_additive else 0.0
    error = epsilon * len(model.trees) * largest * abs(model.score_scale)
    if model.link != "identity":
        error = (error + 4 * epsilon) * steepest_calibration(model)
    relative = 4 * epsilon + (0 if model.link == "identity" else error)
    bound: NDArray[Any] = error + epsilon + relative * abs(expected)
    return bound


def _require_none(wrong: NDArray[np.bool_]) -> None:
    if wrong.any():
        raise Disagreement(wrong)
