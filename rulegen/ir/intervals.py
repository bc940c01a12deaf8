"""Bounds on an expression of numbers, from bounds on its variables.

Rounding never reverses an order, so working the ends out in floats bounds the floats that result.
"""

import math
from collections.abc import Callable
from itertools import product

from rulegen.ir.expr import FUNCTIONS, Call, Const, Term, Var, folder, pairs

Bounds = tuple[float, float]

_RISING = frozenset({"+", "sum", "exp", "greatest", "least"})
_TESTS = frozenset({"=", "<", "<=", ">", ">="})


def bounder(bounds_of: Callable[[Var], Bounds]) -> Callable[[Term], Bounds]:
    def leaf(term: Term) -> Bounds:
        if isinstance(term, Var):
            return bounds_of(term)
        value = term.value if isinstance(term, Const) else term
        return (value, value) if isinstance(value, int | float) else (-math.inf, math.inf)

    return folder(leaf, _bounds_of_call)


def _bounds_of_call(term: Call, parts: list[Bounds]) -> Bounds:
    name, function = term.function, FUNCTIONS[term.function]
    lows, highs = zip(*parts)
    if name in _RISING:
        return function(*lows), function(*highs)
    if name in _TESTS:
        return 0.0, 1.0
    if name == "log":
        return tuple(math.log(x) if x > 0 else -math.inf for x in parts[0])  # type: ignore[return-value]
    if name == "abs":
        return max(lows[0], -highs[0], 0.0), max(-lows[0], highs[0])
    if name == "divide" and lows[1] <= 0 <= highs[1]:
        return -math.inf, math.inf
    if name in ("-", "*", "divide", "negate"):
        corners = [function(*corner) for corner in product(*parts)]
    elif name == "interpolate":
        (low, high), knots = parts[0], lows[1:]
        corners = [function(x, *knots) for x in (low, high)]
        corners += [y for x, y in pairs(knots) if low <= x <= high]
    else:
        results = {"case": [*parts[1::2], parts[-1]], "best": parts[1::2]}
        results["switch"] = [*parts[2::2], parts[-1]]
        corners = [end for part in results[name] for end in part]
    return (-math.inf, math.inf) if any(map(math.isnan, corners)) else (min(corners), max(corners))
