"""The columns that a pipeline's steps derive from the raw ones."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulegen.errors import RulegenError, unknown
from rulegen.ir.schema import Feature, Kind
from rulegen.ir.values import MAX_EXACT, CategorySet, NumberSet, ValueSet, points

Floats = NDArray[np.float64]
FloatType = type[np.floating[Any]]
Scaling = Callable[[Floats], Floats]

# The key in `DerivedColumn.fixed` for a missing raw value.
MISSING = None
# As `DerivedColumn.others`: raw values that are not fixed pass on, through the scalings.
PASSED_ON = object()

_MAGNITUDE = np.int64(2**63 - 1)


class DerivedColumn(NamedTuple):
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

    def mapped(self, change: Callable[[Any], Any]) -> "DerivedColumn":
        """The column with its constants changed."""
        return self._replace(
            fixed={raw: change(value) for raw, value in self.fixed.items()},
            others=PASSED_ON if self.others is PASSED_ON else change(self.others),
        )

    def scaled(self, scaling: Scaling) -> "DerivedColumn":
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
    column: DerivedColumn, kind: Kind, threshold: float, nan_left: bool, cut: float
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


class RawTable:
    def __init__(
        self,
        names: Sequence[str],
        booleans: Sequence[str],
        types: Mapping[int, FloatType],
        guess: FloatType = np.float64,
    ) -> None:
        """`types` are the steps' float types, by id(); a step without one gets the `guess`."""
        for name in booleans:
            if name not in names:
                raise unknown("column", name, names)
        self.names = names
        self.kinds: dict[str, Kind] = dict.fromkeys(booleans, "boolean")
        self.seen: dict[str, list[Any]] = {}
        # Columns on which the pipeline raises for a category that it has not seen.
        self.strict: set[str] = set()
        # Columns that a step reads in less than float64, and whether any step's type was guessed.
        self.narrow: dict[str, FloatType] = {}
        self.guessed = False
        self._types, self._guess = types, guess

    def float_type(self, step: object, columns: Iterable[DerivedColumn]) -> FloatType:
        """The type in which a step computes on these columns."""
        self.guessed |= id(step) not in self._types
        found = self._types.get(id(step), self._guess)
        if found is not np.float64:
            self.narrow |= {self.names[c.source]: found for c in columns if c.others is PASSED_ON}
        return found

    def columns(self) -> list[DerivedColumn]:
        return [DerivedColumn(source, {MISSING: math.nan}) for source in range(len(self.names))]

    def note_kind(self, column: DerivedColumn, values: Iterable[Any]) -> None:
        """Learn the raw column's type from values of `column` that a step was fitted on."""
        if column.others is not PASSED_ON or column.scalings:
            return
        name = self.names[column.source]
        for value in values:
            if not isinstance(value, str | int | float | None) or (
                isinstance(value, int) and abs(value) >= MAX_EXACT
            ):
                raise RulegenError(
                    f"The column {name!r} has categories such as {value!r}, which rules cannot "
                    "name exactly. Convert it to text, and fit again."
                )
            # Numbers prove nothing, since an imputer turns booleans into them.
            if isinstance(value, str | bool):
                self.kinds.setdefault(name, "text" if isinstance(value, str) else "boolean")

    def singling_out(
        self, column: DerivedColumn, values: Sequence[Any], step: object
    ) -> DerivedColumn:
        """The column with a fixed entry for each raw value that arrives as one of `values`."""
        if column.scalings:
            raise RulegenError(
                f"{type(step).__name__} looks for exact values of {self.names[column.source]!r} "
                "after a scaler, which rules cannot follow. Put it before the scaler."
            )
        if column.others is not PASSED_ON:
            return column
        return column._replace(fixed={value: value for value in values} | column.fixed)

    def feature(self, source: int) -> Feature:
        name = self.names[source]
        kind = self.kinds.get(name, "number")
        seen = () if kind == "boolean" else self.seen.get(name, ())
        return Feature(name, kind, tuple(map(str if kind == "text" else float, seen)))
