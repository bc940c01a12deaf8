"""A column inside a pipeline, as a function of one raw column; and splits on it, undone."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulegen.ir.schema import Kind
from rulegen.ir.values import CategorySet, NumberSet, ValueSet, points

Floats = NDArray[np.float64]
FloatType = type[np.floating[Any]]
Scaling = Callable[[Floats], Floats]

# The key in `Column.fixed` for a missing raw value.
MISSING = None
# As `Column.others`: raw values that are not fixed pass on, through the scalings.
PASSED_ON = object()

_MAGNITUDE = np.int64(2**63 - 1)


class Column(NamedTuple):
    """What the steps so far make of the raw column at position `source`.

    fixed: what particular raw values have become, such as the missing one or a category.
    others: what every other raw value has become, if that is a constant.
    scalings: functions that never decrease.
    fault: why no rule can say what this column does. It matters only if the tree reads it.
    """

    source: int
    fixed: dict[Any, Any]
    others: Any = PASSED_ON
    scalings: tuple[Scaling, ...] = ()
    sparse: bool = False
    fault: str | None = None

    def mapped(self, change: Callable[[Any], Any]) -> "Column":
        """The column with its constants changed."""
        return self._replace(
            fixed={raw: change(value) for raw, value in self.fixed.items()},
            others=PASSED_ON if self.others is PASSED_ON else change(self.others),
        )

    def scaled(self, scaling: Scaling) -> "Column":
        column = self.mapped(lambda value: float(scaling(np.array([value], dtype=float))[0]))
        if self.others is not PASSED_ON:
            return column
        return column._replace(scalings=(*self.scalings, scaling))


def natives(array: NDArray[Any]) -> list[Any]:
    """Python's own values, even from an array of objects. Dates stay NumPy's, never integers."""
    if array.dtype.kind in "mM":
        return list(array)
    return [value.item() if isinstance(value, np.generic) else value for value in array]


def first_to_go_right(scalings: Sequence[Scaling], thresholds: Floats) -> Floats:
    """For each threshold, the least raw number that is above it once scaled and cut to float32.

    NaN where none is. Bisection over every float64 is exact, which undoing the arithmetic is not.
    """

    def goes_right(numbers: Floats) -> NDArray[np.bool_]:
        for scaling in scalings:
            numbers = scaling(numbers)
        return numbers.astype(np.float32) > thresholds

    def number_at(ranks: NDArray[np.int64]) -> Floats:
        return np.where(ranks < 0, ranks ^ _MAGNITUDE, ranks).view(np.float64)

    high = np.full(len(thresholds), math.inf).view(np.int64)
    low = ~high
    with np.errstate(over="ignore"):
        for _ in range(64):
            middle = (low >> 1) + (high >> 1) + (low & high & 1)
            right = goes_right(number_at(middle))
            low, high = np.where(right, low, middle + 1), np.where(right, middle, high)
            low = np.minimum(low, high)
        cuts = number_at(high)
        return np.where(goes_right(cuts), cuts + 0.0, math.nan)


def going_left(
    column: Column, kind: Kind, threshold: float, nan_left: bool, cut: float
) -> ValueSet:
    """The raw values that a split sends left. `cut` comes from `first_to_go_right`."""

    def left(value: float) -> bool:
        return nan_left if value != value else float(np.float32(value)) <= threshold

    passed_on = column.others is PASSED_ON
    missing = left(column.fixed.get(MISSING, column.others))
    if passed_on:
        # With a cut of NaN every number goes left, and with one of minus infinity none does.
        numbers = NumberSet((cut,) if cut > -math.inf else (), cut != -math.inf, missing)
        if kind == "number" and len(column.fixed) == 1:
            return numbers
    else:
        numbers = NumberSet((), left(column.others), missing)
    # An imputer's marker, such as "?", is looked for in columns of every type.
    sides = {
        raw: left(value)
        for raw, value in column.fixed.items()
        if raw is not MISSING and isinstance(raw, str) == (kind == "text")
    }
    if kind == "text":
        members = frozenset(raw for raw, side in sides.items() if side != numbers.low)
        return CategorySet(members, numbers.low, missing)
    if kind == "boolean":
        false, true = (sides.get(value, numbers.has(value)) for value in (False, True))
        return CategorySet(frozenset([True] if false != true else []), false, missing)
    joining = points(float(raw) for raw, side in sides.items() if side)
    return (numbers - points(map(float, sides))) | joining
