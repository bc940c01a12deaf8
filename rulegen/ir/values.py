"""Value sets: which values of one feature pass a test, missing and unseen ones included.

Every set has exactly one representation, so equal sets compare and hash equal.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from typing import Literal, Self

from msgspec import Struct
from msgspec.structs import replace

Order = Literal["<", "<=", ">", ">="]
# From its start up to, but not including, its stop. A stop of None includes infinity.
Interval = tuple[float, float | None]

# Past this, float64 cannot tell one whole number from the next.
MAX_EXACT = 2**53


def after(number: float) -> float:
    # Adding zero turns -0.0 into 0.0.
    return math.nextafter(number, math.inf) + 0.0


def before(number: float) -> float:
    return math.nextafter(number, -math.inf) + 0.0


class _Algebra(Struct, frozen=True, gc=False):
    def __and__(self, other: "ValueSet") -> Self:
        raise NotImplementedError

    def __invert__(self) -> Self:
        raise NotImplementedError

    def __or__(self, other: "ValueSet") -> Self:
        return ~(~self & ~other)

    def __sub__(self, other: "ValueSet") -> Self:
        return self & ~other

    def with_missing(self, missing: bool) -> Self:
        return replace(self, missing=missing)


class NumberSet(_Algebra, frozen=True, gc=False):
    """Numbers or dates. Membership starts as `low` at minus infinity and flips at each cut.

    A cut is the first float past a flip. Numbers are float64, so `x <= 5` is `x < after(5)`,
    and open and closed ends need no cases of their own.
    """

    cuts: tuple[float, ...] = ()
    low: bool = False
    missing: bool = False

    @property
    def empty(self) -> bool:
        return not (self.cuts or self.low or self.missing)

    @property
    def full(self) -> bool:
        return self.low and self.missing and not self.cuts

    def has(self, number: float) -> bool:
        return self.low != bool(bisect_right(self.cuts, number) & 1)

    def spans(self) -> list[Interval]:
        edges = (-math.inf, *self.cuts) if self.low else self.cuts
        return list(zip(edges[::2], (*edges[1::2], None)))

    def __invert__(self) -> "NumberSet":
        return NumberSet(self.cuts, not self.low, not self.missing)

    def __and__(self, other: "ValueSet") -> "NumberSet":
        assert isinstance(other, NumberSet)
        if len(other.cuts) == 1:
            # A fast path for the optimiser's most frequent case.
            cut = other.cuts[0]
            place = (bisect_left if other.low else bisect_right)(self.cuts, cut)
            edge = (cut,) if self.low != bool(place & 1) else ()
            kept = self.cuts[:place] + edge if other.low else edge + self.cuts[place:]
            return NumberSet(kept, self.low and other.low, self.missing and other.missing)
        few, many = (self, other) if len(self.cuts) <= len(other.cuts) else (other, self)
        cuts: list[float] = []
        for start, stop in few.spans():
            first = bisect_right(many.cuts, start)
            last = len(many.cuts) if stop is None else bisect_left(many.cuts, stop)
            if start != -math.inf and many.low != bool(first & 1):
                cuts.append(start)
            cuts += many.cuts[first:last]
            if stop is not None and many.low != bool(last & 1):
                cuts.append(stop)
        return NumberSet(tuple(cuts), self.low and other.low, self.missing and other.missing)


class CategorySet(_Algebra, frozen=True, gc=False):
    """Text: these `members`, or if `negated` all but these, which is where unseen values live.

    Booleans use it too: True is the only possible member, and "all but True" is False.
    """

    members: frozenset[str | bool] = frozenset()
    negated: bool = False
    missing: bool = False

    @property
    def empty(self) -> bool:
        return not (self.members or self.negated or self.missing)

    @property
    def full(self) -> bool:
        return self.negated and self.missing and not self.members

    def has(self, category: str | bool) -> bool:
        return (category in self.members) != self.negated

    def __invert__(self) -> "CategorySet":
        return CategorySet(self.members, not self.negated, not self.missing)

    def __and__(self, other: "ValueSet") -> "CategorySet":
        assert isinstance(other, CategorySet)
        mine, theirs = self.members, other.members
        if self.negated:
            members = mine | theirs if other.negated else theirs - mine
        else:
            members = mine - theirs if other.negated else mine & theirs
        return CategorySet(members, self.negated and other.negated, self.missing and other.missing)


ValueSet = NumberSet | CategorySet


def compare(order: Order, bound: float, missing: bool = False) -> NumberSet:
    """The numbers for which `number <order> bound` holds."""
    low = order in ("<", "<=")
    includes_bound_below = order in ("<=", ">")
    if bound == (math.inf if includes_bound_below else -math.inf):
        return NumberSet((), low == includes_bound_below, missing)
    return NumberSet((after(bound) if includes_bound_below else bound + 0.0,), low, missing)


def from_spans(spans: Iterable[Interval], missing: bool = False) -> NumberSet:
    """The union of intervals, in any order."""
    edges: list[float] = []
    for start, stop in sorted(spans, key=lambda span: span[0]):
        if stop is not None and stop <= start:
            continue
        if edges and start <= edges[-1]:
            reached = edges.pop()
            stop = None if stop is None else max(stop, reached)
        else:
            edges.append(start + 0.0)
        if stop is None:
            break
        edges.append(stop + 0.0)
    low = bool(edges) and edges[0] == -math.inf
    return NumberSet(tuple(edges[low:]), low, missing)


def spans_between(cuts: Sequence[float]) -> list[Interval]:
    """The intervals into which ascending cuts divide the numbers."""
    return list(zip((-math.inf, *cuts), (*cuts, None)))


def points(numbers: Iterable[float], missing: bool = False) -> NumberSet:
    return from_spans(((x, None if x == math.inf else after(x)) for x in numbers), missing)


def categories(members: Iterable[str], missing: bool = False) -> CategorySet:
    return CategorySet(frozenset(members), False, missing)


def boolean(value: bool, missing: bool = False) -> CategorySet:
    return CategorySet(frozenset({True}), not value, missing)


def only(value: str | bool | float) -> ValueSet:
    """The set of just this value."""
    if isinstance(value, bool):
        return boolean(value)
    return categories([value]) if isinstance(value, str) else points([value])


def everything(ordered: bool) -> ValueSet:
    """The full set of a feature; pass `feature.ordered`."""
    return NumberSet((), True, True) if ordered else CategorySet(frozenset(), True, True)


def only_missing(ordered: bool) -> ValueSet:
    return (~everything(ordered)).with_missing(True)


def size(values: ValueSet | None) -> int:
    """The number of cuts or listed categories."""
    if values is None:
        return 0
    return len(values.cuts if isinstance(values, NumberSet) else values.members)


def round_down(number: float, places: int) -> float:
    """Round down to the float of a decimal with this many places."""
    if math.isinf(number):
        return number
    scale: int = 10**places
    numerator, denominator = number.as_integer_ratio()
    steps = numerator * scale // denominator
    # The float 0.3 lies just under three tenths, and is still that decimal.
    return (steps + 1) / scale if (steps + 1) / scale <= number else steps / scale


def round_up(number: float, places: int) -> float:
    return -round_down(-number, places) + 0.0


def tighten(values: NumberSet, places: int) -> NumberSet:
    """Shrink each interval to its first and last decimal, and drop those that hold none."""
    spans = (
        (round_up(start, places), None if stop is None else after(round_down(before(stop), places)))
        for start, stop in values.spans()
    )
    return from_spans(spans, values.missing)
