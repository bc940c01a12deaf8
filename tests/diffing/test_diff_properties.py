"""`diff`'s verdict, regions and examples, against brute force."""

import math

from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from rulegen import diff
from rulegen.ir.reference import answer, holds
from rulegen.passes.manager import optimized
from tests.passes.support import FEW, as_if_long, rule_sets
from tests.strategies import FEATURES, every_row


def check_diff(old, new, rows):
    result = diff(old, new)
    differing = [row for row in rows if answer(old, row) != answer(new, row)]
    assert result.same is (not differing)
    for change in result.changes:
        assert (answer(old, change.example), answer(new, change.example)) == (
            change.before,
            change.after,
        )
        assert change.before != change.after
    return result


@st.composite
def edited(draw, tree):
    nodes = list(tree.tree.nodes)
    leaf = draw(st.sampled_from(tree.tree.leaves))
    nodes[leaf] = replace(nodes[leaf], answer=draw(st.sampled_from([*tree.classes, None])))
    changed = tree.with_nodes(tuple(nodes))
    return optimized(changed) if draw(st.booleans()) else changed


@given(st.data(), st.sampled_from([FEW, FEW, FEATURES[2:]]), st.booleans())
def test_regions_hold_exactly_the_rows_that_differ(data, features, long):
    old = data.draw(rule_sets(features))
    new = data.draw(rule_sets(features) | edited(old))
    rows = every_row(old, new)
    with as_if_long(long):
        changes = check_diff(old, new, rows).changes
    abridged = any(change.region.after_earlier for change in changes)
    for row in rows:
        pair = answer(old, row), answer(new, row)
        found = [(c.before, c.after) for c in changes if holds(c.condition, row, old.schema)]
        if abridged:
            assert pair[0] == pair[1] or pair in found
        else:
            assert found == ([] if pair[0] == pair[1] else [pair])


@given(rule_sets(FEATURES[:2]), st.data())
def test_nan_is_a_value_of_its_own_where_only_one_side_ranks_it(tree, data):
    other = data.draw(st.just(tree) | edited(tree))
    ranked = other.replace(features=(replace(FEATURES[0], nan_is_largest=True), FEATURES[1]))
    rows = every_row(tree)
    rows += [row | {"x": math.nan} for row in rows if row["x"] is None]
    check_diff(tree, ranked, rows)
    check_diff(ranked, tree, rows)
