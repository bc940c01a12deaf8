"""What each supported scikit-learn transformer does to its columns."""

import math
import operator
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special, stats
from sklearn import preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectorMixin
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder

from rulegen.errors import RulegenError
from rulegen.frontends.fitted.folding import (
    NAN,
    PASSED_ON,
    DerivedColumn,
    Floats,
    FloatType,
    RawTable,
    category_key,
    natives,
)
from rulegen.frontends.fitted.precision import branches, flattened
from rulegen.ir.values import NumberSet

# Zero as a sparse matrix stores it. It must differ from 0.0, which stands for an absent entry.
_STORED_ZERO = 1e-300
# The increasing functions that a FunctionTransformer may hold, and the least number each takes.
_FUNCTIONS: dict[Any, float | None] = {
    **dict.fromkeys([np.log, np.log2, np.log10, np.sqrt], 0.0),
    **dict.fromkeys([np.exp, np.expm1, np.cbrt, np.arcsinh]),
    np.log1p: -1.0,
}


def _one_hot(encoder: Any, columns: Sequence[DerivedColumn], raw: RawTable) -> list[DerivedColumn]:
    outputs = []
    for position, column in enumerate(columns):
        known = _categories(encoder, position)
        codes, infrequent = _codes(encoder, position, known)
        grouped = infrequent is not None and _groups_unknown(encoder.handle_unknown)
        coded = _coded(encoder, column, raw, codes, infrequent if grouped else None)
        drop = None if encoder.drop_idx_ is None else encoder.drop_idx_[position]
        members = defaultdict(list)
        for value, code in coded.fixed.items():
            members[code].append(value)
        # Sets of numbers may overlap other keys, so none of those can be left out.
        has_sets = any(isinstance(value, NumberSet) for value in coded.fixed)
        for code in sorted(set(codes.values()) - {None if drop is None else codes[known[drop]]}):
            if code == coded.others or has_sets:
                output = coded.mapped(partial(operator.eq, code))
            else:
                output = coded._replace(fixed=dict.fromkeys(members[code], 1.0), others=0.0)
            ambiguous = code in (codes.get(None), codes.get(NAN))
            fault = coded.fault if ambiguous else column.fault
            outputs.append(output._replace(sparse=encoder.sparse_output, fault=fault))
    return outputs


@cache
def _groups_unknown(handle_unknown: str) -> bool:
    """Whether a new category joins the infrequent ones. Under "warn", it depends on the release."""
    if handle_unknown != "warn":
        return handle_unknown == "infrequent_if_exist"
    encoder = OneHotEncoder(handle_unknown="warn", min_frequency=2).fit([[0], [0], [1]])
    with warnings.catch_warnings(action="ignore"):
        return bool(encoder.transform([[2]]).sum())


def _ordinal(encoder: Any, columns: Sequence[DerivedColumn], raw: RawTable) -> list[DerivedColumn]:
    unknown = math.nan if encoder.handle_unknown == "error" else encoder.unknown_value
    outputs = []
    for position, column in enumerate(columns):
        known = _categories(encoder, position)
        codes, _ = _codes(encoder, position, [key for key in known if key is not NAN])
        if NAN in known:
            codes[NAN] = encoder.encoded_missing_value
        outputs.append(_coded(encoder, column, raw, codes, unknown))
    return outputs


def _target_encode(
    encoder: Any, columns: Sequence[DerivedColumn], raw: RawTable
) -> list[DerivedColumn]:
    """Several classes give a column for each class, from each input."""
    means = np.atleast_1d(encoder.target_mean_).tolist()
    outputs = []
    for number, encoding in enumerate(encoder.encodings_):
        position, label = divmod(number, len(means))
        codes = dict(zip(_categories(encoder, position), encoding.tolist()))
        outputs.append(_coded(encoder, columns[position], raw, codes, means[label]))
    return outputs


def _discretize(step: Any, columns: Sequence[DerivedColumn], raw: RawTable) -> list[DerivedColumn]:
    if step.dtype is not None:
        columns = [column.scaled(lambda x: x.astype(step.dtype)) for column in columns]
    bins = [c.binned(edges[1:-1].tolist()) for c, edges in zip(columns, step.bin_edges_)]
    return bins if step.encode == "ordinal" else _one_hot(step._encoder, bins, raw)


def _select(selector: Any, columns: Sequence[DerivedColumn], _: RawTable) -> list[DerivedColumn]:
    return [columns[position] for position in selector.get_support(indices=True)]


def _function(step: Any, columns: Sequence[DerivedColumn], raw: RawTable) -> list[DerivedColumn]:
    if not isinstance(step.func, np.ufunc) or step.func not in _FUNCTIONS or step.kw_args:
        name = getattr(step.func, "__name__", type(step.func).__name__)
        known = ", ".join(sorted(f"np.{function.__name__}" for function in _FUNCTIONS))
        raise RulegenError(
            f"A FunctionTransformer of {name} cannot be folded into rules. Use one of {known}, "
            "without kw_args; or run that step before the rules."
        )

    def applied(float_type: FloatType, numbers: Floats) -> Floats:
        result: Floats = step.func(numbers.astype(float_type))
        return result

    outputs = []
    for position, column in enumerate(columns):
        float_type = raw.float_type(step, [column], position)
        if (least := _FUNCTIONS[step.func]) is not None:
            column = column.missing_below(least)
        outputs.append(column.scaled(partial(applied, float_type)))
    return outputs


def _categories(encoder: Any, position: int) -> list[Any]:
    return [*map(category_key, natives(encoder.categories_[position]))]


def _codes(encoder: Any, position: int, known: list[Any]) -> tuple[dict[Any, Any], int | None]:
    """Each category's number, and the number that the infrequent ones share, which is the last."""
    listed = getattr(encoder, "infrequent_categories_", None)
    rare = [] if listed is None or listed[position] is None else natives(listed[position])
    infrequent = set(map(category_key, rare))
    frequent = [key for key in known if key not in infrequent]
    codes = dict.fromkeys(known, len(frequent)) | {key: at for at, key in enumerate(frequent)}
    return codes, len(frequent) if infrequent else None


def _coded(
    encoder: Any, column: DerivedColumn, raw: RawTable, codes: dict[Any, Any], unknown: object
) -> DerivedColumn:
    if column.others is PASSED_ON and getattr(encoder, "handle_unknown", "") == "error":
        raw.strict.add(raw.names[column.source])
    if column.is_raw and any(known.dtype == object for known in encoder.categories_):
        raw.objects.add(raw.names[column.source])
    return raw.coded(column, codes, unknown, type(encoder).__name__)


Step = Callable[[Any, Sequence[DerivedColumn], RawTable], list[DerivedColumn]]


def apply(
    steps: Iterable[Any], columns: Sequence[DerivedColumn], raw: RawTable
) -> list[DerivedColumn]:
    """The columns that come out of fitted steps."""
    for step in flattened(steps):
        # By exact type: a subclass may transform in a way of its own.
        selects = getattr(type(step), "transform", None) is SelectorMixin.transform
        fold = _select if selects else _STEPS.get(type(step))
        if not fold:
            supported = ", ".join(kind.__name__ for kind in (Pipeline, *_STEPS))
            raise RulegenError(
                f"The step {type(step).__name__} cannot be folded into rules. Use only "
                f"{supported}, feature selectors and samplers; or import the estimator alone, and "
                "run the other steps before the rules."
            )
        if getattr(step, "n_features_in_", None) != len(columns):
            raise RulegenError(
                f"The step {type(step).__name__} is not fitted to the columns that reach it. "
                "Fit the pipeline as a whole."
            )
        columns = fold(step, columns, raw)
    return list(columns)


def _side_by_side(
    transformer: Any, columns: Sequence[DerivedColumn], raw: RawTable
) -> list[DerivedColumn]:
    if transformer.transformer_weights:
        raise RulegenError(
            "A ColumnTransformer with transformer_weights cannot be folded into rules. "
            "Weights make no difference to a tree: fit it without them."
        )
    outputs = []
    for step, positions in branches(transformer):
        outputs += apply([step], [columns[position] for position in positions], raw)
    return [column.stored_as(transformer.sparse_output_) for column in outputs]


def _impute(imputer: Any, columns: Sequence[DerivedColumn], raw: RawTable) -> list[DerivedColumn]:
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
            column = raw.singling_out(column, [marker], type(imputer).__name__)
        elif marker is None:
            raw.missing_as_none.add(raw.names[column.source])
        if imputer.strategy == "most_frequent":
            raw.note_kind(column, [fill])
        flag = column.mapped(lambda value: float(is_marker(value)))
        flags.append(flag._replace(others=0.0, scalings=()) if flag.others is PASSED_ON else flag)
        # A column that was empty in training has no statistic, and is dropped.
        if fill == fill or imputer.keep_empty_features:
            stored = _STORED_ZERO if column.sparse and fill == 0 else fill
            filled.append(_filled(column, is_marker, stored))
    flagged = imputer.indicator_.features_ if imputer.add_indicator else ()
    return filled + [flags[position] for position in flagged]


def _filled(
    column: DerivedColumn, is_marker: Callable[[object], bool], fill: object
) -> DerivedColumn:
    return column.mapped(lambda value: fill if is_marker(value) else value)


def _scaler(scale: Callable[[Any, int, bool, Floats], Floats]) -> Step:
    def step(scaler: Any, columns: Sequence[DerivedColumn], raw: RawTable) -> list[DerivedColumn]:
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


def _power(step: Any, at: int, sparse: bool, numbers: Floats) -> Floats:
    # Earlier releases have a Yeo-Johnson function of their own.
    yeo_johnson = getattr(step, "_yeo_johnson_transform", stats.yeojohnson)
    function = special.boxcox if step.method == "box-cox" else yeo_johnson
    numbers[:] = function(numbers, step.lambdas_[at])
    return _standard(step._scaler, at, sparse, numbers) if step.standardize else numbers


def _quantile(step: Any, at: int, sparse: bool, numbers: Floats) -> Floats:
    if sparse:
        raise RulegenError(
            "A QuantileTransformer skips the zeros of a sparse matrix, which rules cannot follow. "
            "Give it dense columns, and fit again."
        )
    numbers[:] = step._transform_col(numbers.copy(), step.quantiles_[:, at], False)
    return numbers


_STEPS: dict[type, Step] = {
    ColumnTransformer: _side_by_side,
    SimpleImputer: _impute,
    preprocessing.OneHotEncoder: _one_hot,
    preprocessing.OrdinalEncoder: _ordinal,
    preprocessing.StandardScaler: _scaler(_standard),
    preprocessing.MinMaxScaler: _scaler(_min_max),
    preprocessing.MaxAbsScaler: _scaler(_max_abs),
    preprocessing.RobustScaler: _scaler(_robust),
    preprocessing.PowerTransformer: _scaler(_power),
    preprocessing.QuantileTransformer: _scaler(_quantile),
    preprocessing.FunctionTransformer: _function,
    preprocessing.KBinsDiscretizer: _discretize,
    preprocessing.TargetEncoder: _target_encode,
}
