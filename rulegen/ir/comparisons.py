"""Turn a value set into comparisons. Every target prints these, and `n_tests` counts them."""

import math
import sys
from functools import lru_cache
from typing import Literal, NamedTuple

from rulegen.ir.values import CategorySet, Order, ValueSet, after, before


class Bound(NamedTuple):
    operator: Order
    value: float


class Membership(NamedTuple):
    """With one value it prints as equality."""

    operator: Literal["in", "not in"]
    values: tuple[str | bool | float, ...]


Comparison = Bound | Membership


def comparisons(values: ValueSet) -> list[list[Comparison]]:
    """Alternatives (OR) of comparisons (AND) that select the values that are present.

    `[]` selects none and `[[]]` all. Missing values are left to the caller's guard. Every number
    is finite, and a boolean is always one `in` lookup.
    """
    if isinstance(values, CategorySet):
        if not values.members:
            return [[]] if values.negated else []
        if True in values.members:
            return [[Membership("in", (not values.negated,))]]
        return [[Membership("not in" if values.negated else "in", tuple(sorted(values.members)))]]

    if len(values.cuts) == 1 and abs(values.cuts[0]) < sys.float_info.max:
        return [[bound_at(values.cuts[0], values.low)]]

    # Two intervals with one float between them print as one range and a `<>`.
    runs: list[tuple[float, float | None, list[float]]] = []
    for start, stop in values.spans():
        if runs and (hole := runs[-1][1]) is not None and after(hole) == start:
            runs[-1][2].append(hole)
            runs[-1] = (runs[-1][0], stop, runs[-1][2])
        else:
            runs.append((start, stop, []))
    alternatives: list[list[Comparison]] = []
    singles: list[float] = []
    for start, stop, holes in runs:
        if start != -math.inf and stop == after(start):
            singles.append(start)
            continue
        parts: list[Comparison] = []
        if start != -math.inf:
            parts.append(bound_at(start, below=False))
        if stop is not None:
            parts.append(bound_at(stop, below=True))
        if holes:
            parts.append(Membership("not in", tuple(holes)))
        alternatives.append(parts)
    return [[Membership("in", tuple(singles))], *alternatives] if singles else alternatives


@lru_cache(maxsize=1 << 15)
def bound_at(cut: float, below: bool) -> Bound:
    """One side of a cut, by the shorter of its two spellings: `<= 5`, not `< 5.000000000000001`."""
    last = before(cut)
    if cut == math.inf or (last != -math.inf and _digits(last) <= _digits(cut)):
        return Bound("<=" if below else ">", last)
    return Bound("<" if below else ">=", cut)


def _digits(number: float) -> int:
    return len(repr(number).partition("e")[0].replace(".", "").strip("-0"))


def count_comparisons(values: ValueSet) -> int:
    """A guard for missing values is free, unless it is the whole test."""
    if isinstance(values, CategorySet) or len(values.cuts) < 2:
        return 1
    return sum(map(len, comparisons(values)))
