"""`--assume-from`: turn the ranges and categories of a table into assumptions."""

import numpy as np

from rulegen.data.columns import Column, column_as, series_of
from rulegen.data.frames import source_name, to_frame
from rulegen.errors import RulegenError
from rulegen.ir.conditions import In, all_of
from rulegen.ir.model import Assumptions, Model
from rulegen.ir.retyping import untyped
from rulegen.ir.values import ValueSet, boolean, categories, compare, only_missing
from rulegen.options import Data, ReadOptions

# With more places than this, a column is taken to hold any number.
_MOST_DECIMALS = 6


def limits_of(model: Model, data: Data, options: ReadOptions) -> Assumptions:
    """Each tested column's range or categories, its decimals, and whether it can be missing."""
    features = [feature for feature in model.used_features if not feature.opaque]
    frame = to_frame(data, features, **options)
    if not len(frame):
        raise RulegenError(
            f"{source_name(data) or 'The table'} has no rows to assume anything from."
        )
    # Of a column whose kind is unknown, all that can be assumed is that it is never missing.
    unknown = sorted(untyped(model))
    columns = [column_as(feature, frame) for feature in features if feature.name not in unknown]
    limits = [In(column.name, _values(column)) for column in columns]
    limits += [
        In(name, ~only_missing(False)) for name in unknown if series_of(frame, name).notna().all()
    ]
    places = ((column.name, _decimals(column)) for column in columns)
    return Assumptions(
        all_of(limits),
        tuple((name, count) for name, count in places if count is not None),
    )


def _values(column: Column) -> ValueSet:
    present = column.values[~column.missing]
    values = only_missing(column.categories is None)
    if column.kind == "boolean":
        for code in np.unique(present):
            values |= boolean(bool(code))
    elif column.categories is not None:
        values = categories(column.categories)
    elif len(present):
        values = compare(">=", float(present.min())) & compare("<=", float(present.max()))
    return values.with_missing(len(present) < len(column.values))


def _decimals(column: Column) -> int | None:
    if column.kind != "number" or column.missing.all():
        return None
    numbers = np.unique(column.values[~column.missing])
    with np.errstate(over="ignore"):
        fits = (n for n in range(_MOST_DECIMALS + 1) if (numbers.round(n) == numbers).all())
        return next(fits, None)
