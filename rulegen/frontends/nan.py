"""Follow NaN through imported conditions, in languages that tell it from a missing value.

While a condition is joined, infinity stands for NaN in its sets; no literal is infinite, so the
place is free. Afterwards each set shows whether NaN went the way of NULL.
"""

import math
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from rulegen.ir.conditions import And, Condition, In, negate, tests_of
from rulegen.ir.values import NumberSet, ValueSet


def with_nan(values: ValueSet, passes: bool) -> ValueSet:
    assert isinstance(values, NumberSet)
    if values.has(sys.float_info.max) == passes:
        return values
    return replace(values, cuts=(*values.cuts, math.inf))


def without_nan(condition: Condition) -> Condition:
    """Infinity means itself again."""
    if not isinstance(condition, In):
        return type(condition)(tuple(map(without_nan, condition.parts)))
    name, values = condition.feature, condition.values
    if isinstance(values, NumberSet) and _singles_out_nan(condition):
        return In(name, replace(values, cuts=values.cuts[:-1]))
    return condition


def singling_out_nan(condition: Condition) -> set[str]:
    """The columns on which NaN does not go the way of the largest numbers."""
    return {test.feature for test in tests_of(condition) if _singles_out_nan(test)}


def telling_nan_from_null(splits: Sequence[Sequence[Condition]]) -> Iterator[set[str]]:
    """For each condition of some trees in preorder, the columns on which NaN and NULL part ways.

    A test is exempt where the tests before it have turned both away.
    """
    # Sets of columns are bit masks, since every arm keeps one.
    bits: defaultdict[str, int] = defaultdict(lambda: 1 << len(bits))
    waiting: list[int] = []
    for conditions in splits:
        present = waiting.pop() if waiting else 0
        children = []
        for condition in conditions:
            inside = present | sum(bits[name] for name in _present(condition))
            present |= sum(bits[name] for name in _present(negate(condition)))
            yield {
                test.feature
                for test in tests_of(condition)
                if isinstance(values := test.values, NumberSet)
                and values.has(math.inf) != values.missing
                and not bits[test.feature] & (inside | present)
            }
            children.append(inside)
        if conditions:
            waiting += [present, *reversed(children)]


def _present(condition: Condition) -> set[str]:
    """The columns that hold neither NaN nor NULL where the condition holds."""
    return {
        part.feature
        for part in (condition.parts if isinstance(condition, And) else [condition])
        if isinstance(part, In)
        and isinstance(part.values, NumberSet)
        and not (part.values.missing or part.values.has(math.inf))
    }


def _singles_out_nan(test: In) -> bool:
    return isinstance(test.values, NumberSet) and test.values.cuts[-1:] == (math.inf,)
