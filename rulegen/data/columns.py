"""A frame's columns as plain arrays, of the kinds that a model expects."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from msgspec import structs
from numpy.typing import NDArray

from rulegen.errors import RulegenError, listing, option, unknown
from rulegen.ir.cleaning_steps import clean, markers_of
from rulegen.ir.derived import columns_read, is_derived
from rulegen.ir.expr import FUNCTIONS, Call, ColumnRef, Expr, Term, compute
from rulegen.ir.model import Model
from rulegen.ir.reference import read_value
from rulegen.ir.schema import FIRST_DATE, LAST_DATE, NAN_AS, Feature, Kind, from_seconds
from rulegen.ir.values import CategorySet

_KIND_OF_TYPE: tuple[tuple[Any, Kind], ...] = (
    (str, "text"),
    (bool | np.bool_, "boolean"),
    (Real | Decimal, "number"),
    (date, "date"),
)

_PROBED_ROWS = 2000


@dataclass(frozen=True, eq=False)
class Column:
    """Ordered: contiguous float64 `values` (NaN missing, dates as seconds) and no `categories`.

    Otherwise int32 codes (-1 missing) into the sorted `categories`. `values` may be the frame's own
    memory, and so read-only. `ranked` categories go from the lowest instead, may include some that
    no row holds, and are cut like numbers.
    """

    name: str
    kind: Kind
    values: NDArray[Any]
    categories: tuple[Any, ...] | None = None
    ranked: bool = False

    @property
    def ordered(self) -> bool:
        return self.categories is None or self.ranked

    @property
    def missing(self) -> NDArray[np.bool_]:
        return np.isnan(self.values) if self.categories is None else self.values < 0

    def as_categories(self) -> "Column":
        """The column with each distinct number as a category."""
        if self.categories is not None:
            return self
        check_categorical(self.name, self.kind)
        codes, numbers = pd.factorize(self.values + 0.0)
        return _coded(self.name, self.kind, codes, numbers.tolist())

    def in_order(self, order: Sequence[str]) -> "Column":
        """A column of text as ranked categories."""
        check_order(self.name, self.kind, self.categories or (), order)
        places = {category: place for place, category in enumerate(order)}
        codes = np.array([*map(places.get, self.categories or ()), -1], np.int32)
        return Column(self.name, self.kind, codes.take(self.values), tuple(order), ranked=True)


def check_categorical(name: str, kind: Kind) -> None:
    if kind == "date":
        raise RulegenError(f"Column {name!r} holds dates. For categories, make it text.")


def check_dates(name: str, earliest: float, latest: float) -> None:
    if not FIRST_DATE <= earliest <= latest <= LAST_DATE:
        raise RulegenError(f"Column {name!r} has a date outside the years 1 to 9999. Correct it.")


def check_order(name: str, kind: Kind, categories: Sequence[Any], order: Sequence[str]) -> None:
    if kind != "text":
        raise RulegenError(
            f"Column {name!r} holds {kind} values, which have an order already. Leave it out of "
            f"{option('ordered')}, or make it text."
        )
    if repeated := [category for category, times in Counter(order).items() if times > 1]:
        raise RulegenError(f"The order of {name!r} lists {listing(repeated)} more than once.")
    if unlisted := sorted(set(categories).difference(order)):
        raise RulegenError(
            f"Column {name!r} holds {listing(unlisted)}, which its order lacks. List every "
            f"category in {option('ordered')}."
        )


def order_of(name: str, dtype: object) -> tuple[str, ...]:
    """The categories from the lowest, if the column's type gives its text an order."""
    if not isinstance(dtype, pd.CategoricalDtype) or not dtype.ordered:
        return ()
    listed = _categories(name, dtype)
    return tuple(python_values(listed)) if listed.kind == "text" else ()


def _categories(name: str, dtype: pd.CategoricalDtype) -> Column:
    """The bands that `pd.cut` makes are text, as they would be in a file."""
    listed = dtype.categories
    bands = isinstance(listed, pd.IntervalIndex)
    return column_of(name, pd.Series([*map(str, listed)] if bands else listed))


def column_of(name: str, series: "pd.Series[Any]") -> Column:
    """The column with the kind that its own type gives."""
    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return _without_unused(_expanded(_categories(name, dtype), series.cat.codes.to_numpy()))
    if dtype == np.dtype(object) and (shared := _shared_objects(series)):
        return _expanded(_of_few_objects(name, shared[0]), shared[1])
    if holds_text(series):
        encoded = _encoded(name, series)
        codes = encoded.indices.fill_null(-1).to_numpy()
        return _coded(name, "text", codes, encoded.dictionary.to_pylist())
    if dtype.kind == "b":
        codes = np.where(series.isna(), np.int32(-1), series.to_numpy(bool, na_value=False))
        return Column(name, "boolean", codes, (False, True))
    if dtype.kind in "iuf":
        plain = isinstance(dtype, np.dtype)
        numbers = series.to_numpy() if plain else series.to_numpy(np.float64, na_value=np.nan)
        return Column(name, "number", np.ascontiguousarray(numbers, np.float64))
    if dtype.kind == "M":
        return Column(name, "date", _seconds(name, series))
    return _from_objects(name, series)


def is_nominal(series: "pd.Series[Any]") -> bool:
    """Whether its type says that it holds categories in no order, even if they are numbers."""
    return isinstance(series.dtype, pd.CategoricalDtype) and not series.dtype.ordered


def holds_text(series: "pd.Series[Any]") -> bool:
    return series.dtype.kind in "OU" and pd.api.types.infer_dtype(series) == "string"


def _shared_objects(series: "pd.Series[Any]") -> tuple[NDArray[Any], NDArray[np.intp]] | None:
    """If a column repeats a few objects: those, and each row's position among them.

    They are told apart by address, which is several times faster than looking at each row's.
    """
    objects = np.ascontiguousarray(series.to_numpy())
    addresses = np.frombuffer(objects.data, np.intp)
    probed = np.sort(addresses[:_PROBED_ROWS])
    if 2 * (np.count_nonzero(probed[1:] != probed[:-1]) + 1) > len(probed):
        return None
    positions, distinct = pd.factorize(addresses, size_hint=_PROBED_ROWS)
    rows = np.empty(len(distinct), np.intp)
    rows[positions] = np.arange(len(positions))
    return objects[rows], positions


def _of_few_objects(name: str, objects: NDArray[Any]) -> Column:
    """A few words are coded sooner than Arrow could be handed them."""
    cells = objects.tolist()
    words = sorted({cell for cell in cells if type(cell) is str and cell.isascii()})
    codes = dict(zip(words, range(len(words))))
    found = np.array([codes.get(cell, -1) if type(cell) is str else -1 for cell in cells], np.int32)
    if words and pd.isna(objects[found < 0]).all():
        return Column(name, "text", found, tuple(words))
    return column_of(name, pd.Series(objects, dtype=object))


def _encoded(name: str, series: "pd.Series[Any]") -> Any:
    try:
        encoded = pa.array(series, from_pandas=True).dictionary_encode()
    except UnicodeError as error:
        raise RulegenError(f"Column {name!r} holds text that is not valid Unicode.") from error
    return encoded.combine_chunks() if isinstance(encoded, pa.ChunkedArray) else encoded


def _seconds(name: str, series: "pd.Series[Any]") -> NDArray[np.float64]:
    moments = pa.array(series, from_pandas=True)
    finer = getattr(moments.type, "unit", None) == "ns"
    ticks = moments.cast(pa.timestamp("ns" if finer else "us"), safe=False).cast(pa.int64())
    micro = ticks.fill_null(0).to_numpy() // (1000 if finer else 1)
    whole, part = np.divmod(micro, 1_000_000)
    check_dates(name, whole.min(initial=0), whole.max(initial=0) + 1)
    # Dividing once rounds as ir.schema does; whole seconds stay exact even in the year 9999.
    seconds: NDArray[np.float64] = np.where(part == 0, whole, micro / 1e6)
    seconds[series.isna().to_numpy()] = np.nan
    return seconds


def _from_objects(name: str, series: "pd.Series[Any]") -> Column:
    present = series.notna().to_numpy()
    objects = series[present].tolist()
    first = objects[0] if objects else 0.0
    kind = next((kind for types, kind in _KIND_OF_TYPE if isinstance(first, types)), None)
    if kind is None:
        raise RulegenError(
            f"Column {name!r} holds {type(first).__name__} values, which rules cannot test. "
            "Convert it to numbers, text, booleans or dates, or leave it out with "
            f"{option('ignore')}."
        )
    feature = Feature(name, kind)
    try:
        values = [read_value(feature, item) for item in objects]
    except RulegenError as error:
        raise RulegenError(f"{error} It starts with {first!r}; give it one type.") from error
    except OverflowError as error:
        raise RulegenError(f"Column {name!r} has a number too large for float64.") from error
    positions = np.where(present, np.cumsum(present) - 1, -1)
    if feature.ordered:
        return _expanded(Column(name, kind, np.array(values, np.float64)), positions)
    return _expanded(column_of(name, pd.Series(values)), positions)


def _expanded(distinct: Column, positions: NDArray[Any]) -> Column:
    """The values at these positions, where -1 is missing."""
    if distinct.categories is None:
        return replace(distinct, values=np.append(distinct.values, np.nan)[positions])
    return replace(distinct, values=np.append(distinct.values, np.int32(-1)).take(positions))


def _without_unused(column: Column) -> Column:
    """The column with only the categories that some row holds."""
    if column.categories is None or column.kind == "boolean":
        return column
    used = np.zeros(len(column.categories) + 1, bool)
    used[column.values] = True
    if used[:-1].all():
        return column
    codes = np.append(np.cumsum(used[:-1]) - 1, -1).astype(np.int32)
    kept = tuple(category for category, keep in zip(column.categories, used) if keep)
    return replace(column, values=codes.take(column.values), categories=kept)


def _coded(name: str, kind: Kind, codes: NDArray[Any], categories: list[Any]) -> Column:
    order = sorted(range(len(categories)), key=categories.__getitem__)
    ranks = np.full(len(order) + 1, -1, np.int32)
    ranks[order] = np.arange(len(order))
    return Column(name, kind, ranks.take(codes), tuple(map(categories.__getitem__, order)))


def runnable_features(model: Model) -> tuple[Feature, ...]:
    model.require_constant_answers("Work on a table")
    if opaque := [feature.name for feature in model.used_features if _needs_database(feature)]:
        raise RulegenError(
            f"These rules test {opaque[0]!r}, which only a database can work out. Emit them as SQL "
            "and run that, or make the expression a column of its own."
        )
    return model.used_features


def _needs_database(feature: Feature) -> bool:
    return feature.opaque is not None and not is_derived(feature)


def features_of(model: Model) -> list[Feature]:
    """The features that the tree tests. Text from imported rules has `seen` what they name."""
    named: dict[str, set[Any]] = defaultdict(set)
    if any(feature.kind == "text" and not feature.seen for feature in model.used_features):
        for test in model.tests():
            if isinstance(test.values, CategorySet):
                named[test.feature] |= test.values.members
    return [
        structs.replace(feature, seen=tuple(sorted(named[feature.name])))
        if feature.kind == "text" and not feature.seen
        else feature
        for feature in columns_read(runnable_features(model))
    ]


def series_of(frame: pd.DataFrame, name: str) -> "pd.Series[Any]":
    if name not in frame.columns:
        raise unknown("column", name, frame.columns)
    return frame[name]


def series_for(frame: pd.DataFrame, feature: Feature) -> "pd.Series[Any]":
    """The feature's own column, or its values as worked out from other columns."""
    if not (is_derived(feature) and feature.opaque and (call := feature.opaque.call)):
        series = series_of(frame, feature.name)
        if feature.nan_in_frames and feature.nan_is_largest and (nan := _is_nan(series)).any():
            return series.astype(object).mask(nan, NAN_AS[feature.kind]).infer_objects()
        return series
    if call.function == "is_null":
        series = series_of(frame, feature.columns[0])
        is_null = series.isna().to_numpy()
        return pd.Series(is_null & ~_is_nan(series) if feature.nan_in_frames else is_null)
    inputs = {each.name: _column_of_kind(each, frame) for each in columns_read([feature])}
    missing = np.logical_or.reduce([column.missing for column in inputs.values()])
    if feature.kind != "number":
        (column,) = inputs.values()
        texts = [compute(call, {column.name: text}.get) for text in column.categories or ()]
        return pd.Series(np.array([*texts, None], object)[column.values], dtype=object)
    with np.errstate(all="ignore"):
        values = _computed(call, inputs)
    if feature.nan_is_largest:
        values = np.where(np.isnan(values) & ~missing, np.inf, values)
    return pd.Series(values)


def _is_nan(series: "pd.Series[Any]") -> NDArray[np.bool_]:
    """Which cells a function of the row would find NaN in, and not None or NA."""
    found = series.isna().to_numpy(copy=True)
    found[found] = [isinstance(cell, float | np.floating) for cell in series[found]]
    return found


def _computed(term: Term, inputs: Mapping[str, Column]) -> Any:
    if not isinstance(term, Call):
        return inputs[term.name].values if isinstance(term, ColumnRef) else term
    values = [_computed(argument, inputs) for argument in term.arguments]
    if term.function == "/":
        values[1] = np.where(values[1] == 0, np.nan, values[1])
    divides = term.function in ("/", "ieee_divide")
    return (np.divide if divides else FUNCTIONS[term.function])(*values)


def with_text(frame: pd.DataFrame, names: Collection[str]) -> pd.DataFrame:
    """The frame with these columns as text, as a CSV file would have given them."""
    frame = frame.copy(deep=False)
    for name in names:
        series = series_of(frame, name)
        text = series.astype(object).astype("string").where(series.notna())
        frame[name] = (
            text.astype(object).mask(nan, np.nan) if (nan := _is_nan(series)).any() else text
        )
    return frame


def column_as(feature: Feature, frame: pd.DataFrame) -> Column:
    """The feature's column, cleaned as the model records."""
    return cleaned(_column_of_kind(feature, frame), feature.expr)


def missing_in(feature: Feature, frame: pd.DataFrame) -> NDArray[np.bool_]:
    if feature.is_cleaned:
        return column_as(feature, frame).missing
    return series_for(frame, feature).isna().to_numpy()


def cleaned(column: Column, expr: Expr | None) -> Column:
    if not isinstance(expr, Call) or column.kind == "boolean":
        return column
    if column.categories is None:
        markers = [marker for marker in markers_of(expr) if not isinstance(marker, str)]
        values = np.where(np.isin(column.values, markers), np.nan, column.values)
        return replace(column, values=values)
    # The last entry is for missing values, whose code is -1.
    results = [clean(expr, category) for category in (*column.categories, None)]
    codes, distinct = pd.factorize(np.array(results, object))
    return _coded(column.name, column.kind, codes.take(column.values), distinct.tolist())


def _column_of_kind(feature: Feature, frame: pd.DataFrame) -> Column:
    """Booleans and the numbers 0 and 1 stand for each other."""
    name, kind = feature.name, feature.kind
    column = column_of(name, series_for(frame, feature))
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
    """The features' cells, row by row, before the model's cleaning."""
    columns = {feature.name: python_values(_column_of_kind(feature, frame)) for feature in features}
    for name in (x.name for x in features if x.nan_in_frames and not (x.nan_is_largest or x.expr)):
        for row in np.flatnonzero(_is_nan(series_of(frame, name))):
            columns[name][row] = np.nan
    return [{name: values[row] for name, values in columns.items()} for row in range(len(frame))]
