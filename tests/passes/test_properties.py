"""Every pass, against brute force over every kind of row."""

from collections import Counter

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from msgspec.structs import replace

from rulegen.ir.conditions import ALWAYS
from rulegen.ir.model import Assumptions
from rulegen.ir.outputs import probabilities
from rulegen.ir.reference import answer, find_leaf, holds
from rulegen.ir.tree import Stats
from rulegen.ir.validate import validate
from rulegen.passes.manager import PASSES, after_runs, optimized, proved_optimization, run_passes
from tests.passes.support import FEW, as_if_long, rule_sets
from tests.strategies import FEATURES, conditions, every_row, trees


def check_steps(tree, rows, names=PASSES):
    filling = tree.assumptions.gaps_filled
    wanted = [(row, found) for row in rows if (found := answer(tree, row)) or not filling]
    last = tree
    for step in run_passes(tree, "label", names):
        lean = after_runs(tree, [step], "label")
        validate(lean)
        assert step.remarks
        assert lean.n_tests <= last.n_tests, step.name
        assert all(answer(lean, row) == found for row, found in wanted), step.name
        last = lean
    assert not list(run_passes(last, "label", names)), "not a fixed point"
    return last


@given(rule_sets(), st.booleans())
def test_each_pass_alone_keeps_every_answer_and_adds_no_test(tree, long):
    rows = every_row(tree)
    with as_if_long(long):
        for name in PASSES:
            check_steps(tree, rows, [name])


@given(rule_sets() | rule_sets(FEATURES[2:]), st.booleans())
def test_the_pipeline_keeps_every_answer_and_leaves_nothing_dead(tree, long):
    rows = every_row(tree)
    with as_if_long(long):
        lean = check_steps(tree, rows)
        proved = proved_optimization(tree)
    assert (proved.after.tree.nodes, proved.unproved) == (lean.tree.nodes, None)
    assert {find_leaf(lean, row) for row in rows} == set(lean.tree.leaves) or "day" in tree.schema


@given(rule_sets(), st.just(ALWAYS) | conditions(FEW), st.booleans())
def test_answers_are_kept_on_the_assumed_and_answered_rows(tree, condition, fill):
    rows = [r for r in every_row(tree, conditions=[condition]) if holds(condition, r, tree.schema)]
    assume(rows)
    tree = tree.replace(assumptions=Assumptions(condition, (), fill))
    lean = check_steps(tree, rows)
    assert proved_optimization(tree).unproved is None
    assert not fill or lean.n_leaves in (0, len(lean.tree.leaves))


@given(rule_sets(FEATURES[:2]), st.sampled_from([0, 1]))
def test_answers_are_kept_on_a_column_of_assumed_decimals(tree, places):
    tree = tree.replace(assumptions=Assumptions(decimals=(("x", places),)))
    steps = [-20, -16, -15, -14, -10, -1, 0, 1, 2, 10, 40, 49, 50, 51, 60]
    xs = [None, *(step / 10 for step in steps if places or step % 10 == 0)]
    rows = [{"x": x, "y": y} for y in {row["y"] for row in every_row(tree)} for x in xs]
    lean = check_steps(tree, rows)
    assert proved_optimization(tree).unproved is None
    assert {find_leaf(lean, row) for row in rows} == set(lean.tree.leaves)


@given(trees(FEW, labels=("a", "b")))
def test_probabilities_are_kept_to_the_bit(tree):
    def shares(tree, row):
        return probabilities(tree, tree.tree.nodes[find_leaf(tree, row)])

    lean = optimized(tree, "probabilities")
    validate(lean)
    assert all(shares(lean, row) == shares(tree, row) for row in every_row(tree))


@pytest.mark.parametrize("output", ["label", "probabilities"])
@given(tree=trees(FEW, labels=("a", "b"), gaps=False, size=10), data=st.data())
def test_row_counts_stay_true(output, tree, data):
    def counts(tree):
        reached = Counter()
        for row in rows:
            index = find_leaf(tree, row)
            while index >= 0:
                reached[index] += 1
                index = tree.tree.parents[index]
        return [reached[index] for index in range(len(tree.tree.nodes))]

    rows = every_row(tree)[:: data.draw(st.sampled_from([1, 7, 31]))]
    stats = (Stats(count, (count, 0.0)) for count in counts(tree))
    tree = tree.with_nodes(tuple(replace(n, stats=s) for n, s in zip(tree.tree.nodes, stats)))
    lean = optimized(tree, output)
    assert [node.stats.rows for node in lean.tree.nodes] == counts(lean)
