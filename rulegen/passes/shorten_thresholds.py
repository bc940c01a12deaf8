"""Short thresholds for columns with an assumed number of decimal places."""

import math

from rulegen.ir.binary import BinaryNode, Subtree
from rulegen.ir.comparisons import bound_at
from rulegen.ir.conditions import In, count_tests, map_tests, tests_of
from rulegen.ir.values import Interval, NumberSet, after, before, from_spans, round_down, round_up
from rulegen.passes.context import PassContext


def shorten_thresholds(root: Subtree, context: PassContext) -> Subtree:
    """Move each cut onto a value that the column is assumed able to hold.

    Before: `age <= 30.5`, with `age` in whole numbers.  After: `age <= 30`.
    """
    decimals = dict(context.model.assumptions.decimals)

    def shorten(test: In) -> In:
        if test.feature not in decimals or not isinstance(test.values, NumberSet):
            return test
        return In(test.feature, with_short_cuts(test.values, decimals[test.feature]))

    def rewrite(split: BinaryNode) -> Subtree:
        if all(shorten(test) == test for test in tests_of(split.condition)):
            return split
        short = map_tests(split.condition, shorten)
        if count_tests(short) > count_tests(split.condition):
            return split
        context.note("it has more decimals than the column", split)
        return split.rebuilt(short, split.yes, split.no)

    return context.bottom_up(root, rewrite) if decimals else root


def with_short_cuts(values: NumberSet, places: int) -> NumberSet:
    """The same numbers of this many decimal places, between cuts that have no more."""
    return from_spans((_short_span(*span, places) for span in values.spans()), values.missing)


def _short_span(start: float, stop: float | None, places: int) -> Interval:
    if stop is None:
        return _short_cut(start, places), None
    first = round_up(start, places)
    if first == round_down(before(stop), places):
        return first, after(first)
    return _short_cut(start, places), _short_cut(stop, places)


def _short_cut(cut: float, places: int) -> float:
    if math.isinf(cut):
        return cut
    printed = bound_at(cut, below=True).value
    return cut if round_down(printed, places) == printed else after(round_down(before(cut), places))
