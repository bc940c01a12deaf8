"""The columns that a pipeline's steps derive from the raw ones."""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import islice, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulegen.errors import RulegenError, unknown
from rulegen.ir.schema import Feature, Kind
from rulegen.ir.values import MAX_EXACT, CategorySet, NumberSet, ValueSet, after, from_spans, points

Floats = NDArray[np.float64]
FloatType = type[np.floating[Any]]
# By the id() of a step, or by that and a column's position. An unknown type has no entry.
FloatTypes = dict[int | tuple[int, int], FloatType]
Scaling = Callable[[Floats], Floats]

# The key in `DerivedColumn.fixed` for a missing raw value.
MISSING = None
# As `DerivedColumn.others`: raw values that are not fixed pass on, through the scalings.
PASSED_ON = object()

# One key for every NaN among categories, since no two are equal.
NAN = object()

_UNSEEN = object()
_INFINITY_BITS = np.float64(math.inf).view(np.int64)


class DerivedColumn(NamedTuple):
    """What the steps so far make of the raw column at position `source`.

    fixed: what particular raw values have become, such as the missing one or a category. A key may
        also be a NumberSet, such as a bin. Single values come first, and then the earlier set.
    others: what every other raw value has become, if that is a constant.
    scalings: functions that never decrease.
    fault: why no rule can say what this column does. It matters only if a tree reads it.
    dense_scalings: if it is sparse, how many of the scalings came before it became so.
    """

    source: int
    fixed: dict[Any, Any]
    others: Any = PASSED_ON
    scalings: tuple[Scaling, ...] = ()
    sparse: bool = False
    fault: str | None = None
    dense_scalings: int = 0

    @property
    def is_raw(self) -> bool:
        """Whether no step has changed it."""
        if self.others is not PASSED_ON or self.scalings or len(self.fixed) > 1:
            return False
        return bool(self.fixed[MISSING] != self.fixed[MISSING])

    def mapped(self, change: Callable[[Any], Any]) -> "DerivedColumn":
        """The column with its constants changed."""
        return self._replace(
            fixed={raw: change(value) for raw, value in self.fixed.items()},
            others=PASSED_ON if self.others is PASSED_ON else change(self.others),
        )

    def scaled(self, scaling: Scaling) -> "DerivedColumn":
        with np.errstate(all="ignore"):
            column = self.mapped(lambda value: float(scaling(np.array([value], dtype=float))[0]))
        if self.others is not PASSED_ON:
            return column
        return column._replace(scalings=(*self.scalings, scaling))

    def binned(self, edges: Sequence[float]) -> "DerivedColumn":
        """The column with each number replaced by how many of the ascending edges it reaches."""
        column = self.mapped(lambda value: float(bisect_right(edges, value)))
        if self.others is not PASSED_ON:
            return column
        cuts = [cut for cut in first_reaching(self.scalings, edges) if cut == cut]
        spans = pairwise([-math.inf, *cuts])
        bins = {from_spans([span]): float(number) for number, span in enumerate(spans)}
        fixed = column.fixed | {key: n for key, n in bins.items() if key not in column.fixed}
        return column._replace(fixed=fixed, others=float(len(cuts)), scalings=())

    def stored_as(self, sparse: bool) -> "DerivedColumn":
        dense_scalings = self.dense_scalings if self.sparse else len(self.scalings)
        return self._replace(sparse=sparse, dense_scalings=dense_scalings)

    def without_zeros(self) -> "DerivedColumn":
        """The sparse column with NaN for each zero that its matrix leaves out."""
        column = self.mapped(lambda value: value or math.nan)
        if self.others is not PASSED_ON:
            return column
        start, stop = first_reaching(self.scalings[: self.dense_scalings], [0.0, after(0.0)])
        zeros = from_spans([(start, stop if stop == stop else None)] if start == start else [])
        return column._replace(fixed=column.fixed | {zeros: column.fixed.get(zeros, math.nan)})

    def missing_below(self, least: float) -> "DerivedColumn":
        """The column with NaN for smaller numbers, as a logarithm gives outside its domain."""
        if self.others is not PASSED_ON:
            return self
        [cut] = first_reaching(self.scalings, [least])
        outside = from_spans([(-math.inf, cut if cut == cut else None)])
        return self._replace(fixed=self.fixed | {outside: self.fixed.get(outside, math.nan)})


def category_key(value: object) -> object:
    return NAN if value != value else value


def natives(array: NDArray[Any]) -> list[Any]:
    """Python's own values, even from an array of objects. Dates stay NumPy's, never integers."""
    if array.dtype.kind in "mM":
        return list(array)
    return [value.item() if isinstance(value, np.generic) else value for value in array]


def first_reaching(scalings: Sequence[Scaling], bounds: Sequence[float]) -> list[float]:
    """For each bound, the least raw number that reaches it once scaled; NaN if none does.

    Bisection over every float64 is exact, which undoing the arithmetic is not.
    """
    if not scalings:
        return list(bounds)
    targets = np.array(bounds, np.float64)

    def reaches(numbers: Floats) -> NDArray[np.bool_]:
        for scaling in scalings:
            # NaN comes from an overflow, or from a number under a function's domain.
            given, numbers = numbers, scaling(numbers)
            if (lost := np.isnan(numbers)).any():
                numbers = np.where(lost, np.copysign(np.inf, given), numbers)
        return numbers >= targets

    # A float's bits, read as an integer, grow with its size. So the sign is settled first, and then
    # each bit: the result is the largest size that is on the same side of the bound as zero.
    with np.errstate(all="ignore"):
        negative = reaches(np.zeros(len(targets)))
        signs, sizes = np.where(negative, -1.0, 1.0), np.zeros(len(targets), np.int64)
        for power in range(62, -1, -1):
            trial = np.minimum(sizes, _INFINITY_BITS - 2**power) + 2**power
            sizes += (reaches(trial.view(np.float64) * signs) == negative) * (trial - sizes)
        # The bits that follow those of infinity are a NaN.
        cuts = np.where(negative, sizes, sizes + 1).view(np.float64) * signs
    return [*(cuts + 0.0).tolist()]


def raw_sets(column: DerivedColumn, kind: Kind, sets: Sequence[NumberSet]) -> Sequence[ValueSet]:
    """For each set, the raw values that the column turns into its members."""
    if column.is_raw and kind == "number":
        return sets
    filled = column.fixed.get(MISSING, column.others)
    missing = [v.missing for v in sets] if filled != filled else [v.has(filled) for v in sets]
    if column.others is PASSED_ON:
        cuts = first_reaching(column.scalings, [cut for values in sets for cut in values.cuts])
        numbers = _with_cuts(sets, cuts, missing)
    else:
        numbers = [NumberSet((), _is_in(v, column.others), m) for v, m in zip(sets, missing)]
    if kind == "number" and column.fixed.keys() <= {MISSING}:
        return numbers
    return [*map(partial(_with_fixed, column, kind), sets, numbers)]


def _is_in(values: NumberSet, value: float) -> bool:
    return values.missing if value != value else values.has(value)


def _with_cuts(
    sets: Sequence[NumberSet], cuts: list[float], missing: Sequence[bool]
) -> list[NumberSet]:
    """The sets with these cuts, in order, in place of their own."""
    if {len(values.cuts) for values in sets} == {1} and math.isfinite(sum(cuts)):
        return [*map(NumberSet, zip(cuts), [values.low for values in sets], missing)]
    # Cuts may have met, or have gone past either end.
    remaining, found = iter(cuts), []
    for values, has_missing in zip(sets, missing):
        edges = [-math.inf] * values.low
        edges += [cut for cut in islice(remaining, len(values.cuts)) if cut == cut]
        found.append(from_spans(zip(edges[::2], [*edges[1::2], None]), has_missing))
    return found


def _with_fixed(
    column: DerivedColumn, kind: Kind, values: NumberSet, numbers: NumberSet
) -> ValueSet:
    """`numbers` is right for missing values, and for those that the column does not single out."""
    inside, missing = partial(_is_in, values), numbers.missing
    for raw, value in reversed(column.fixed.items()):
        if isinstance(raw, NumberSet):
            numbers = numbers | raw if inside(value) else numbers - raw
    # An imputer's marker, such as "?", is looked for in columns of every type.
    sides = {
        raw: inside(value)
        for raw, value in column.fixed.items()
        if not isinstance(raw, NumberSet | None) and isinstance(raw, str) == (kind == "text")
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
        types: FloatTypes,
        guess: FloatType = np.float64,
    ) -> None:
        """A step that is not in `types` computes in the `guess`."""
        for name in booleans:
            if name not in names:
                raise unknown("column", name, names)
        self.names = names
        self.kinds: dict[str, Kind] = dict.fromkeys(booleans, "boolean")
        self.seen: dict[str, list[Any]] = {}
        # Columns that were fitted on more categories than those in `seen`.
        self.partly_seen: set[str] = set()
        # Columns whose missing value a step knows as None, and not as NaN.
        self.missing_as_none: set[str] = set()
        # Columns that an encoder takes only as Python objects, even if they hold numbers.
        self.objects: set[str] = set()
        # Columns on which the pipeline raises for a category that it has not seen.
        self.strict: set[str] = set()
        # Columns that the library takes only as pandas categories, and those categories.
        self.category_dtypes: dict[str, list[Any]] = {}
        # Columns that a step reads in less than float64, and whether any step's type was guessed.
        self.narrow: dict[str, FloatType] = {}
        self.guessed = False
        self._types, self._guess = types, guess

    def float_type(
        self, step: object, columns: Iterable[DerivedColumn], position: int = -1
    ) -> FloatType:
        """The type in which a step computes on these columns, or on the one at a position."""
        known = self._types.get((id(step), position)) or self._types.get(id(step))
        self.guessed |= not known
        found = known or self._guess
        if found is not np.float64:
            self.narrow |= {self.names[c.source]: found for c in columns if c.others is PASSED_ON}
        return found

    def columns(self, sparse: bool = False) -> list[DerivedColumn]:
        sources = range(len(self.names))
        return [DerivedColumn(source, {MISSING: math.nan}, sparse=sparse) for source in sources]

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

    def coded(
        self, column: DerivedColumn, codes: Mapping[Any, Any], unknown: object, step: str
    ) -> DerivedColumn:
        """The column with each category replaced by its code. `step` names what does that."""
        name = self.names[column.source]
        present = [key for key in codes if key is not None and key is not NAN]
        if column.others is PASSED_ON:
            self.seen[name] = [*dict.fromkeys([*self.seen.get(name, ()), *present])]
            self.note_kind(column, present)
            column = self.singling_out(column, present, step)._replace(others=_UNSEEN)
        coded = column.mapped(lambda value: codes.get(category_key(value), unknown))
        if None in codes:
            # To scikit-learn None is a category, which even an imputer leaves alone.
            coded.fixed[MISSING] = codes[None]
            self.missing_as_none.add(name)
            if codes.get(NAN, codes[None]) != codes[None]:
                fault = (
                    f"{step} tells None from NaN in {name!r}, but to rules both are missing. "
                    "Replace one with the other, and fit again."
                )
                return coded._replace(fault=fault)
        return coded

    def singling_out(
        self, column: DerivedColumn, values: Sequence[Any], step: str
    ) -> DerivedColumn:
        """The column with a fixed entry for each raw value that arrives as one of `values`."""
        if column.scalings:
            raise RulegenError(
                f"{step} looks for exact values of {self.names[column.source]!r} "
                "after a scaler, which rules cannot follow. Put it before the scaler."
            )
        if column.others is not PASSED_ON:
            return column
        return column._replace(fixed={value: value for value in values} | column.fixed)

    def feature(self, source: int) -> Feature:
        name = self.names[source]
        kind = self.kinds.get(name, "number")
        seen = () if kind == "boolean" or name in self.partly_seen else self.seen.get(name, ())
        return Feature(name, kind, tuple(map(str if kind == "text" else float, seen)))
