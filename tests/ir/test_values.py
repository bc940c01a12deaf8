import math
import operator

import pytest
from hypothesis import given

from rulegen.ir.comparisons import Bound, Membership, comparisons, count_comparisons
from rulegen.ir.values import after, before, boolean, compare, from_spans, points
from tests.strategies import FEATURES, NUMBERS, WORDS, value_sets

PROBES = [-math.inf, math.inf, -0.0, *(x for n in NUMBERS for x in (before(n), n, after(n)))]
OPERATORS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "in": lambda value, values: value in values,
    "not in": lambda value, values: value not in values,
}
numbers, words = value_sets(FEATURES[0]), value_sets(FEATURES[2])


@pytest.mark.parametrize("order", ["<", "<=", ">", ">="])
@pytest.mark.parametrize("bound", [5.0, 0.0, -0.0, math.inf, -math.inf, before(math.inf)])
def test_compare_agrees_with_python(order, bound):
    for probe in [*PROBES, before(math.inf)]:
        assert compare(order, bound).has(probe) == OPERATORS[order](probe, bound)


def check_algebra(a, b, probes):
    for probe in probes:
        assert (a & b).has(probe) == (a.has(probe) and b.has(probe))
        assert (a | b).has(probe) == (a.has(probe) or b.has(probe))
        assert (a - b).has(probe) == (a.has(probe) and not b.has(probe))
    assert (a & b).missing == (a.missing and b.missing)
    assert (a & b) | (a - b) == a
    assert (a & ~a).empty and (a | ~a).full


@given(numbers, numbers)
def test_number_algebra(a, b):
    check_algebra(a, b, PROBES)
    assert from_spans([*a.spans(), *b.spans()], a.missing or b.missing) == a | b


@given(words, words)
def test_category_algebra(a, b):
    check_algebra(a, b, [*WORDS, "unseen"])


@given(numbers, numbers)
def test_comparisons_select_the_same_numbers(a, b):
    for values in (a, a | b, a - b):
        for probe in PROBES:
            passes = any(
                all(OPERATORS[name](probe, operand) for name, operand in parts)
                for parts in comparisons(values)
            )
            assert passes == values.has(probe)


def test_comparisons_keep_the_short_spelling():
    for order in ("<", "<=", ">", ">="):
        for bound in (0.0, 5.0, 2.45, -1e-7, 1704412800.0, 1e15):
            assert comparisons(compare(order, bound)) == [[Bound(order, bound)]]
    assert comparisons(~points([1.0, 2.0])) == [[Membership("not in", (1.0, 2.0))]]
    assert comparisons(boolean(False)) == [[Membership("in", (False,))]]


def test_a_range_is_two_tests_and_a_lookup_one():
    assert count_comparisons(compare(">", 1, missing=True) & compare("<", 3, missing=True)) == 2
    assert count_comparisons(points([1.0, 2.0, 3.0])) == 1
    assert (compare(">", 5) & compare("<", after(5))).empty
