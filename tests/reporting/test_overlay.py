"""Which branches are greyed."""

from hypothesis import given
from hypothesis import strategies as st

import rulegen
from rulegen.ir.builder import flatten, leaf
from rulegen.ir.reference import find_leaf
from rulegen.reporting.overlay import overlay_of
from tests.reporting.support import CREDIT, data_of, from_sql
from tests.strategies import FEATURES, every_row, trees


def grey_conditions(after, before):
    *_, view = data_of(rulegen.report(after, against=before))["views"]
    return [line.get("condition", "else") for line in view["lines"] if line.get("pruned")]


@given(trees(), st.data())
def test_cutting_off_a_subtree_greys_exactly_that(tree, data):
    cut = data.draw(st.sampled_from(range(len(tree.tree.nodes))))
    stump = flatten(leaf("a"))
    smaller = tree.with_nodes(
        tree.tree.nodes[:cut] + stump + tree.tree.nodes[tree.tree.ends[cut] :]
    )
    assert overlay_of(tree, smaller).pruned == set(range(cut + 1, tree.tree.ends[cut]))


@given(trees(FEATURES[1:4]), trees(FEATURES[1:4]))
def test_rows_reach_the_leaf_that_the_overlay_names(larger, smaller):
    leaves = overlay_of(larger, smaller).leaves
    for row in every_row(larger, smaller):
        node = find_leaf(larger, row)
        while node >= 0:
            assert leaves.get(node) in (None, find_leaf(smaller, row))
            node = larger.tree.parents[node]


def test_optimising_or_overriding_the_pruned_tree_greys_the_same(tmp_path):
    full = rulegen.train(CREDIT, target="Status", prune="none", max_depth=5)
    small = rulegen.prune(full, alpha=0.002)
    policy = tmp_path / "policy.toml"
    policy.write_text('[[override]]\nwhen = "Age < 21"\nanswer = "bad"\nreason = "Too young"\n')
    pruned = overlay_of(full, small).pruned
    assert len(pruned) == len(full.tree.nodes) - len(small.tree.nodes) > 0
    assert overlay_of(full, rulegen.optimize(small)).pruned == pruned
    assert overlay_of(full, rulegen.override(small, policy)).pruned == pruned


def test_a_raised_subtree_is_not_grey(tmp_path):
    kept = "CASE WHEN b > 1 THEN 'p' ELSE 'q' END"
    other = "CASE WHEN c > 1 THEN 'p' ELSE 'q' END"
    before = from_sql(tmp_path, f"CASE WHEN a > 1 THEN {kept} ELSE {other} END")
    grey = grey_conditions(from_sql(tmp_path, kept), before)
    assert grey == ["a > 1", "c > 1", "else"]


def test_the_larger_tree_is_drawn_whichever_came_first(full, small):
    assert grey_conditions(small, full) == grey_conditions(full, small) != []
    assert grey_conditions(full, full) == []
