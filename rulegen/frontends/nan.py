"""Follow NaN through imported conditions, in languages that tell it from a missing value.

While a condition is joined, a value that no literal has stands for NaN in its sets: infinity, or
half a character. Afterwards each set shows whether NaN went the way of NULL, or the way that
`Feature.nan_is_largest` sends it.
"""

import math
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from rulegen.ir.conditions import Condition, In, conjuncts, negate, tests_of
from rulegen.ir.values import NumberSet, ValueSet

_AS_TEXT = "\ud800"


def with_nan(values: ValueSet, passes: bool) -> ValueSet:
    if _passes_nan(values) == passes:
        return values
    if isinstance(values, NumberSet):
        return replace(values, cuts=(*values.cuts, math.inf))
    return replace(values, members=values.members | {_AS_TEXT})


def without_nan(test: In) -> In:
    """The stand-in means itself again."""
    name, values = test.feature, test.values
    if not isinstance(values, NumberSet):
        return In(name, replace(values, members=values.members - {_AS_TEXT}))
    return In(name, replace(values, cuts=values.cuts[:-1])) if _singles_out_nan(values) else test


def singling_out_nan(condition: Condition) -> set[str]:
    """The columns on which NaN is unlike the largest numbers, True, or text that is not listed."""
    return {test.feature for test in tests_of(condition) if _singles_out_nan(test.values)}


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
                if _passes_nan(test.values) != test.values.missing
                and not bits[test.feature] & (inside | present)
            }
            children.append(inside)
        if conditions:
            waiting += [present, *reversed(children)]


def _present(condition: Condition) -> set[str]:
    """The columns that hold neither NaN nor NULL where the condition holds."""
    tests = (part for part in conjuncts(condition) if isinstance(part, In))
    return {x.feature for x in tests if not (x.values.missing or _passes_nan(x.values))}


def _passes_nan(values: ValueSet) -> bool:
    return values.has(math.inf) if isinstance(values, NumberSet) else values.has(_AS_TEXT)


def _singles_out_nan(values: ValueSet) -> bool:
    largest = values.has(sys.float_info.max) if isinstance(values, NumberSet) else values.has(True)
    return largest != _passes_nan(values)
