"""How far an expression can move between two rows, from how far its variables can.

This is interval arithmetic on changes. A positive value also carries the logarithm of its growth,
which stays small under `exp` where the change itself has no useful bound.
"""

import math
from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import NamedTuple

from rulegen.ir.expr import LARGEST_EXPONENT, Call, Term, Var, folder, pairs
from rulegen.ir.intervals import Bounds, bounder

_STILL: Bounds = 0.0, 0.0
_ANY: Bounds = -math.inf, math.inf


class _Motion(NamedTuple):
    """Bounds on the value in either row, on `new - old`, and on `log(new / old)`."""

    value: Bounds
    step: Bounds
    growth: Bounds


def stepper(
    bounds_of: Callable[[Var], Bounds], step_of: Callable[[Var], Bounds], rounding: float = 0.0
) -> Callable[[Term], Bounds]:
    """Bounds on a term's change. Each operation may be out by `rounding`, relative to its size."""
    bounds = bounder(bounds_of)

    def leaf(term: Term) -> _Motion:
        return _tightened(bounds(term), step_of(term) if isinstance(term, Var) else _STILL, _ANY)

    def apply(term: Call, parts: list[_Motion]) -> _Motion:
        value = bounds(term)
        if all(part.step == _STILL for part in parts):
            return _tightened(value, _STILL, _STILL)
        rest = [*map(motion, _rest_of_total(term))]
        if rest and all(each.value[0] > 0 for each in (parts[0], *rest)):
            # A share moves by at most a quarter of the change in its log-odds.
            room = rounding * len(rest) * (parts[0].step != _STILL)
            odds = _sum(parts[0].growth, _minus(_hull(x.growth for x in rest)), (-room, room))
            odds = _hull([odds, _STILL])
            value, step, growth = _both(value, (0.0, 1.0)), _times(odds, (0.25, 0.25)), odds
        else:
            step, growth = _motion_of(term.function, value, parts)
        _, step, growth = _tightened(value, step, growth)
        size = max(map(abs, value))
        return _Motion(value, _rounded(step, rounding, size), _rounded(growth, rounding, 1.0))

    motion = folder(leaf, apply)
    return lambda term: motion(term).step


def _rest_of_total(term: Call) -> list[Term]:
    """For a part divided by its total, the other parts."""
    match term:
        case Call("divide", (part, Call("+" | "sum", addends))):
            for at, addend in enumerate(addends):
                if addend is part or (isinstance(part, float) and addend == part):
                    return [*addends[:at], *addends[at + 1 :]]
    return []


def _motion_of(function: str, value: Bounds, parts: list[_Motion]) -> tuple[Bounds, Bounds]:
    """A call's step and growth. Any other function may move anywhere within its bounds."""
    first, last = parts[0], parts[-1]
    match function:
        case "+" | "sum":
            return _sum(*(x.step for x in parts)), _hull(x.growth for x in parts)
        case "-":
            return _sum(first.step, _minus(last.step)), _ANY
        case "negate":
            return _minus(first.step), _ANY
        case "*":
            step = _sum(_times(first.step, last.value), _times(first.value, last.step))
            return step, _sum(first.growth, last.growth)
        case "divide" if last.value[0] > 0:
            top = _sum(first.step, _minus(_times(value, last.step)))
            step = _times(top, (1 / last.value[1], 1 / last.value[0]))
            return step, _sum(first.growth, _minus(last.growth))
        case "exp":
            is_clipped = max(map(abs, first.value)) > LARGEST_EXPONENT
            return _ANY, _hull([first.step, _STILL]) if is_clipped else first.step
        case "log":
            return first.growth, _ANY
        case "greatest" | "least":
            return _hull(x.step for x in parts), _hull(x.growth for x in parts)
        case "interpolate":
            knots = pairwise(pairs([x.value[0] for x in parts[1:]]))
            slopes = [0.0, *((y1 - y0) / (x1 - x0) for (x0, y0), (x1, y1) in knots)]
            return _times(first.step, (min(slopes), max(slopes))), _ANY
    return _ANY, _ANY


def _tightened(value: Bounds, step: Bounds, growth: Bounds) -> _Motion:
    """Each of the three limits the others. Only a positive value has a growth."""
    low, high = value
    step = _both(step, (low - high, high - low))
    if low <= 0:
        return _Motion(value, step, _ANY)
    least, most = (math.expm1(x) if x < LARGEST_EXPONENT else math.inf for x in growth)
    step = _both(step, _times(value, (least, most)))
    shares = _times(step, (1 / high, 1 / low))
    least, most = (math.log1p(x) if x > -1 else -math.inf for x in shares)
    return _Motion(value, step, _both(growth, (least, most)))


def _rounded(ends: Bounds, rounding: float, size: float) -> Bounds:
    """Rounding keeps order, so it cannot turn a rise into a fall."""
    if not rounding:
        return ends
    low, high = ends
    room = rounding * (size + max(abs(low), abs(high)))
    if room == math.inf:
        return 0.0 if low >= 0 else -room, 0.0 if high <= 0 else room
    return (
        max(low - room, 0.0) if low >= 0 else low - room,
        min(high + room, 0.0) if high <= 0 else high + room,
    )


def _both(one: Bounds, other: Bounds) -> Bounds:
    return max(one[0], other[0]), min(one[1], other[1])


def _hull(parts: Iterable[Bounds]) -> Bounds:
    lows, highs = zip(*parts)
    return min(lows), max(highs)


def _sum(*parts: Bounds) -> Bounds:
    low, high = map(sum, zip(*parts))
    return _ANY if math.isnan(low) or math.isnan(high) else (low, high)


def _minus(ends: Bounds) -> Bounds:
    return -ends[1], -ends[0]


def _times(one: Bounds, other: Bounds) -> Bounds:
    corners = [x * y if x and y else 0.0 for x in one for y in other]
    return min(corners), max(corners)
