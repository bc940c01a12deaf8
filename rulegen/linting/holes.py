"""The holes between the ranges of a CASE's arms, and whether each looks like a mistake."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from typing import NamedTuple

from rulegen.ir.conditions import Condition, In, all_of, alternatives, conjuncts
from rulegen.ir.expr import Call, terms_in
from rulegen.ir.schema import Feature
from rulegen.ir.values import NumberSet, ValueSet, after, before, points

_DAY = Decimal(86_400)
# Comparing every context with every other is quadratic, so it stops here.
_MOST_CONTEXTS = 64

# The other tests of an arm.
_Context = frozenset[Condition]


class Range(NamedTuple):
    """From `start` up to but not including `stop`. `arm` is the node that it leads to."""

    start: float
    stop: float
    arm: int
    context: _Context

    @property
    def is_point(self) -> bool:
        return after(self.start) == self.stop


class Hole(NamedTuple):
    """Two neighbouring ranges of a feature that do not meet. `size` counts all of its ranges."""

    feature: str
    below: Range
    above: Range
    size: int

    @property
    def context(self) -> Condition:
        return all_of(sorted(self.below.context | self.above.context, key=repr))

    @property
    def contexts_differ(self) -> bool:
        return self.below.context != self.above.context


def holes_between(
    arms: Iterable[tuple[Condition, int]], as_range: Callable[[In], In]
) -> Iterator[Hole]:
    """First between arms whose other tests are the same, then between those where they overlap."""
    found = defaultdict[str, dict[_Context, list[Range]]](dict)
    for condition, arm in arms:
        for parts in map(conjuncts, alternatives(condition)):
            for name, (values, tests) in _numbers_in(parts, as_range).items():
                context = frozenset(parts) - tests
                found[name].setdefault(context, []).extend(
                    Range(start, math.inf if stop is None else stop, arm, context)
                    for start, stop in values.spans()
                )
    for name, by_context in found.items():
        for ranges in by_context.values():
            yield from _neighbours(name, ranges)
        for context in by_context if 1 < len(by_context) <= _MOST_CONTEXTS else ():
            shared = [x for other, own in by_context.items() if _meets(context, other) for x in own]
            yield from (hole for hole in _neighbours(name, shared) if hole.contexts_differ)


def _numbers_in(
    parts: Iterable[Condition], as_range: Callable[[In], In]
) -> dict[str, tuple[NumberSet, set[Condition]]]:
    """For each ordered feature, the values that pass all of its tests, and those tests."""
    found: dict[str, tuple[NumberSet, set[Condition]]] = {}
    for part in parts:
        if isinstance(part, In) and isinstance((test := as_range(part)).values, NumberSet):
            values, tests = found.get(test.feature, (test.values, set()))
            found[test.feature] = values & test.values, tests | {part}
    return found


def _meets(context: _Context, other: _Context) -> bool:
    """Whether the other tests nothing new, and shares some values with each test of the context."""
    own = {test.feature: test.values for test in context if isinstance(test, In)}
    return all(
        isinstance(test, In) and test.feature in own and not (own[test.feature] & test.values).empty
        for test in other - context
    )


def _neighbours(feature: str, ranges: list[Range]) -> Iterator[Hole]:
    """Single values are codes, which are apart by their nature."""
    below = None
    for above in sorted(ranges, key=lambda each: each[:3]):
        is_apart = below and below.stop < above.start < math.inf
        if below and is_apart and not (below.is_point and above.is_point):
            yield Hole(feature, below, above, len(ranges))
        if below is None or above.stop > below.stop:
            below = above


class Assessment(NamedTuple):
    """`values` are the best examples. They `can_occur` with no more digits than the bounds have."""

    values: ValueSet
    can_occur: bool
    is_mistake: bool


def assess(hole: Hole, unanswered: NumberSet, feature: Feature) -> Assessment | None:
    """None if the hole is not worth reporting."""
    below, above = hole.below, hole.above
    low, high = _as_written(below.stop), _as_written(above.start)
    last_digit = min(0, *(int(each.as_tuple().exponent) for each in (low, high)))
    unit = _DAY if feature.kind == "date" else Decimal(10) ** last_digit
    first = math.ceil(_as_written(unanswered.spans()[0][0]) / unit)
    round_ones = [x for n in (first, first + 1) if unanswered.has(x := float(n * unit))]
    can_occur = bool(round_ones) or low == high or _is_quotient(feature)
    if not can_occur and (below.is_point or above.is_point):
        return None  # `= 2` and then `>= 3` say that the values are whole.
    # A wide hole is meant if there are only two ranges, such as very low and very high, or if
    # the ranges are much narrower than it, as blocks of codes are.
    widest = max(each.stop - each.start for each in (below, above)) + float(unit)
    is_missing_arm = hole.size > 2 and not hole.contexts_differ and high - low <= 2 * widest
    is_mistake = can_occur and (high - low <= 2 * unit or is_missing_arm)
    return Assessment(points(round_ones[:1]) if round_ones else unanswered, can_occur, is_mistake)


def _as_written(cut: float) -> Decimal:
    """The constant of a bound, whether its cut is at it or just after it."""
    return Decimal(min(repr(cut), repr(before(cut)), key=len)).normalize()


def _is_quotient(feature: Feature) -> bool:
    call = feature.opaque and feature.opaque.call
    terms = terms_in(call) if call else ()
    return any(isinstance(x, Call) and x.function in ("/", "ieee_divide") for x in terms)
