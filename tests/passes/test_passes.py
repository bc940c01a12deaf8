"""Each pass on the case that it is for."""

import pytest

from rulegen import RulegenError, optimize
from rulegen.ir.binary import Leaf
from rulegen.ir.builder import leaf
from rulegen.ir.tree import Stats
from rulegen.passes import manager
from rulegen.passes.manager import proved_optimization
from tests.building import counted
from tests.passes.support import case, pigeonholes, rules, shape
from tests.strategies import chain

Y = ("y > 0", "a", "b")
CASES = [
    (
        "dead-branches",
        ("colour = 'EU'", case("colour = 'UK'", "a", "colour = 'EU'", "b", "c"), "d"),
        [["colour = 'EU'"], "b", "d"],
    ),
    (
        "dead-branches",
        ("x > 0 AND y > 0", "a", "x > 0 AND y <= 0", "b", "x > 1 AND y IS NOT NULL", "c", "d"),
        [["x > 0 AND y > 0", "x > 0 AND y <= 0"], "a", "b", "d"],
    ),
    ("identical-leaves", ("x > 0", case("y > 0", "a", "a"), "a"), ["a"]),
    ("equal-subtrees", ("x > 0", case(*Y), case(*Y)), [["y > 0"], "a", "b"]),
    (
        "unreachable-thresholds",
        ("x <= 5", case("x <= 9 AND y > 0", "a", "b"), "c"),
        [["x <= 5"], ["y > 0"], "a", "b", "c"],
    ),
    (
        "unreachable-thresholds",
        ("x < 10", "a", "x >= 10 AND x < 20", "b", "c"),
        [["x < 10", "x < 20"], "a", "b", "c"],
    ),
    (
        "unreachable-thresholds",
        ("colour = 'p'", "a", "colour IN ('p', 'q')", "b", "c"),
        [["colour = 'p'", "colour = 'q'"], "a", "b", "c"],
    ),
    (
        "one-hot-tests",
        ("colour = 'p'", "a", "colour = 'q'", "b", "colour = 'r'", "a", "colour = 's'", "c", "c"),
        [["colour IN ('p', 'r')", "colour = 'q'"], "a", "b", "c"],
    ),
    (
        "one-hot-tests",
        ("x = 1", case(*Y), "x = 2", "c", "x = 3", case(*Y), "d"),
        [["x IN (1, 3)", "x = 2"], ["y > 0"], "a", "b", "c", "d"],
    ),
    ("redundant-tests", ("x <= 3", "a", "x <= 5", "a", "b"), [["x <= 5"], "a", "b"]),
    (
        "redundant-tests",
        (
            "z > 0",
            case("x > 0", case(*Y), "b"),
            case("y > 0", case("x > 0", "a", "b"), "b"),
        ),
        [["y > 0"], ["x > 0"], "a", "b", "b"],
    ),
    (
        "redundant-tests",
        ("x > 0 AND y > 0", "a", "z > 0", "a", "x > 0", "a", "b"),
        [["z > 0", "x > 0"], "a", "a", "b"],
    ),
    ("fuse-chains", ("x > 0", case(*Y), "b"), [["x > 0 AND y > 0"], "a", "b"]),
    ("fuse-chains", ("x > 0", "a", *Y), [["x > 0 OR y > 0"], "a", "b"]),
    (
        "fuse-chains",
        ("x >= 1", case("x <= 5", "a", "b"), "b"),
        [["x BETWEEN 1 AND 5"], "a", "b"],
    ),
]


@pytest.mark.parametrize(("name", "before", "after"), CASES)
def test_pass(name, before, after):
    tree = rules(*before)
    assert shape(optimize(tree, passes=name)) == after
    assert optimize(tree).n_tests <= optimize(tree, passes=[name]).n_tests


def test_a_misspelt_pass_is_named():
    with pytest.raises(RulegenError, match="Did you mean 'dead-branches'"):
        optimize(rules(*Y), passes="dead-branch")


LABELLED = {"task": "classification", "classes": ("a", "b")}


def test_nine_to_one_and_six_to_four_are_one_rule_for_labels_and_two_for_probabilities():
    tree = rules("x > 0", counted("a", 9, 1), counted("a", 6, 4), **LABELLED)
    lean = optimize(tree)
    assert [node.stats for node in lean.tree.nodes] == [Stats(20, (15, 5))]
    assert optimize(tree, output="probabilities").n_leaves == 2
    with pytest.raises(RulegenError, match="optimised for labels"):
        optimize(lean, output="probabilities")


def test_a_test_stays_if_its_rows_could_not_be_counted_without_it():
    def tree(first):
        rest = case(
            "y > 0",
            case("x <= 5", counted("a", 1, 0), counted("b", 0, 1)),
            "x <= 6",
            counted("a", 1, 0),
            counted("b", 0, 1),
        )
        return rules("x <= 3", first, rest, **LABELLED)

    assert optimize(tree(counted("a", 7, 0))).n_tests == 4
    assert optimize(tree(counted("a", 0, 0))).n_tests == 3


def test_an_override_keeps_its_reason_beside_a_plain_leaf_with_its_answer():
    tree = rules("x > 0", leaf("a", override="policy"), "x > -1", "a", "b")
    assert [node.override for node in optimize(tree).tree.nodes] == [None, "policy", None, None]


def test_assumptions_specialise_the_rules_and_are_recorded():
    tree = rules("x < 18 OR x IS NULL", "minor", "colour = 'EU'", case(*Y), "abroad")
    lean = optimize(tree, assume="x >= 18 AND colour = 'EU'")
    assert shape(lean) == [["y > 0"], "a", "b"]
    assert optimize(lean).assumptions == lean.assumptions != tree.assumptions


@pytest.mark.parametrize(
    ("places", "before", "after"),
    [
        (0, "x <= 30.5", "x <= 30"),
        (0, "x >= 18", "x >= 18"),
        (0, "x > 2.5 AND x <= 3.5", "x = 3"),
        (0, "x < -0.5", "x <= -1"),
        (2, "x <= 0.30500000715255737", "x <= 0.3"),
        (2, "x > 2.449999988079071", "x > 2.44"),
    ],
)
def test_thresholds_are_as_short_as_the_assumed_decimals(places, before, after):
    assert shape(optimize(rules(before, "a", "b"), decimals={"x": places}))[0] == [after]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"assume": "x > 1 AND x < 0"}, "No row can keep"),
        ({"assume": "x > 1 AND x < 2", "decimals": {"x": 0}}, "No row can keep"),
        ({"assume": "color = 'p'"}, "Did you mean 'colour'"),
        ({"decimals": {"colour": 0}}, "columns of numbers"),
        ({"decimals": {"x": -1}}, "0 to 15"),
    ],
)
def test_bad_assumptions_are_refused(options, message):
    with pytest.raises(RulegenError, match=message):
        optimize(rules(*Y), **options)


def test_a_pass_that_changes_an_answer_fails_with_the_row(monkeypatch):
    def faulty(root, context):
        return root if isinstance(root, Leaf) else root.yes

    monkeypatch.setitem(manager.PASSES, "fuse-chains", faulty)
    with pytest.raises(manager.MiscompileError, match=r"changed the answer for the row {'x': 0.0}"):
        proved_optimization(rules("x > 0", case("y > 0", "a", "a"), "b"))


def test_the_self_check_keeps_what_it_proved_before_the_budget_ran_out(monkeypatch):
    monkeypatch.setattr(manager, "BUDGET", 100_000)
    tree = pigeonholes(6)
    assert shape(proved_optimization(tree).after) == ["a"]
    done = proved_optimization(tree, budget=0)
    assert (done.after.tree.nodes, done.unproved) == (tree.tree.nodes, "dead-branches")


def test_a_branch_too_hard_to_judge_is_left_alone(monkeypatch):
    monkeypatch.setattr(manager, "BUDGET", 0)
    assert "b" in shape(optimize(pigeonholes(6), passes="dead-branches"))


def test_a_chain_five_thousand_deep():
    tree = chain(5000)
    assert optimize(tree).n_tests == 5000
    assert optimize(tree, assume="x > 4989.5").n_tests == 10


def test_a_long_lookup_becomes_one_set_for_each_answer():
    arms = [part for n in range(600) for part in (f"colour = 'k{n}'", "abc"[n % 3])]
    lean = optimize(rules(*arms, "c"))
    assert (lean.n_tests, lean.n_leaves) == (2, 3)
