"""The room between the ranges of a CASE's arms, and whether it looks like a mistake."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from rulegen.ir.conditions import Condition, In, all_of, alternatives, conjuncts
from rulegen.ir.expr import Call, terms_in
from rulegen.ir.schema import Feature
from rulegen.ir.values import NumberSet, ValueSet, after, from_spans

_DAY = 86_400.0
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


class Room(NamedTuple):
    """Two neighbouring ranges of a feature that do not meet, out of `size` in all."""

    feature: str
    below: Range
    above: Range
    size: int

    @property
    def context(self) -> Condition:
        return all_of(sorted(self.below.context | self.above.context, key=repr))

    @property
    def is_mixed(self) -> bool:
        return self.below.context != self.above.context


def rooms_between(
    arms: Iterable[tuple[Condition, int]], as_range: Callable[[In], In]
) -> Iterator[Room]:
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
            yield from (room for room in _neighbours(name, shared) if room.is_mixed)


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


def _neighbours(feature: str, ranges: list[Range]) -> Iterator[Room]:
    """Single values are codes, which leave room by their nature."""
    below = None
    for above in sorted(ranges, key=lambda each: each[:3]):
        if below and below.stop < above.start and not (below.is_point and above.is_point):
            yield Room(feature, below, above, len(ranges))
        if below is None or above.stop > below.stop:
            below = above


class Verdict(NamedTuple):
    """`values` are the best examples. They `can_occur` with no more digits than the bounds have."""

    values: ValueSet
    can_occur: bool
    is_slip: bool


def weigh(room: Room, unanswered: NumberSet, feature: Feature) -> Verdict | None:
    """None if the hole is not worth a word."""
    below, above, unit = room.below, room.above, _DAY if feature.kind == "date" else 1.0
    start, stop = unanswered.spans()[0]
    whole = math.ceil(start / unit) * unit
    holds_whole = stop is None or whole < stop
    can_occur = holds_whole or after(below.stop) == above.start or _is_quotient(feature)
    if not can_occur and (below.is_point or above.is_point):
        return None  # `= 2` and then `>= 3` say that the values are whole.
    width = above.start - below.stop
    # Far apart, two ranges alone pick out the two ends, and narrow ones are blocks of codes.
    is_band = room.size > 2 and width <= 2 * max(x.stop - x.start + unit for x in (below, above))
    is_slip = can_occur and (width <= 2 * unit or (is_band and not room.is_mixed))
    values = from_spans([(whole, after(whole))]) if holds_whole else unanswered
    return Verdict(values, can_occur, is_slip)


def _is_quotient(feature: Feature) -> bool:
    call = feature.opaque and feature.opaque.call
    terms = terms_in(call) if call else ()
    return any(isinstance(x, Call) and x.function in ("/", "ieee_divide") for x in terms)
