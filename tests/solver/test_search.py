from hypothesis import given
from hypothesis import strategies as st

from rulegen.ir.conditions import And, In
from rulegen.ir.model import Assumptions, Model
from rulegen.ir.reference import find_leaf, holds
from rulegen.ir.values import categories, compare, round_down, round_up
from rulegen.rules.flattening import leaf_paths
from rulegen.solver.examples import example_row
from rulegen.solver.path import truth_in_box
from rulegen.solver.search import Solver
from tests.passes.support import FEW, as_if_long, pigeonholes, when
from tests.strategies import conditions, every_row, trees

EMPTY = Model.of(FEW, ())


@given(
    st.lists(st.tuples(conditions(FEW), st.booleans(), st.integers(0, 9)), max_size=12),
    st.booleans(),
)
def test_search_finds_a_row_exactly_when_there_is_one(moves, long):
    rows = every_row(EMPTY, conditions=[condition for condition, _, _ in moves])
    search = Solver()

    def on_path(row):
        return all(holds(test, row, EMPTY.schema) == wanted for test, wanted in search.steps)

    with as_if_long(long):
        for condition, wanted, length in moves:
            search.rewind(length + 1)
            search.push(condition, wanted)
            exists = any(map(on_path, rows))
            assert search.has_rows() is exists
            box = search.sample()
            assert on_path(example_row(box, FEW)) if exists else box is None


@given(trees(size=4))
def test_paths_hold_the_rows_that_reach_each_leaf(tree):
    reached, search = set(), Solver()
    for leaf, _ in leaf_paths(tree, search):
        if (box := search.sample()) is not None:
            assert find_leaf(tree, example_row(box, tree.features)) == leaf
            reached.add(leaf)
    assert reached == {find_leaf(tree, row) for row in every_row(tree)}


def test_search_says_when_it_runs_out_of_budget():
    tree = pigeonholes(5)
    for budget, expected in ((0, None), (100_000, False)):
        search = Solver(budget=budget)
        for condition in tree.tree.nodes[0].conditions:
            search.push(condition, False)
        assert search.has_rows() is expected


def test_an_example_has_missing_values_only_where_it_must():
    search = Solver()
    search.push(when("x > 0 AND y > 0"), False)
    search.push(when("x <= 0 AND y <= 0"), False)
    row = example_row(search.sample(), FEW[:2])
    assert None not in row.values()


def test_no_whole_number_lies_between_two_neighbours():
    search = Solver(Assumptions(decimals=(("x", 0),)))
    assert search.allows(when("x > 2 AND x < 3")) is False
    assert search.allows(when("x > 2 AND x <= 3")) is True


@given(st.integers(-(10**9), 10**9), st.integers(0, 6))
def test_a_decimal_rounds_to_itself(digits, places):
    number = float(f"{digits}e-{places}")
    assert round_down(number, places) == number == round_up(number, places)


def test_a_row_that_misses_a_long_lookup_takes_few_steps():
    solver = Solver(budget=0)
    for key in range(300):
        solver.push(And((In("sku", categories([f"s{key}"])), In("n", compare(">", -key)))), False)
    box = solver.sample()
    assert not solver.gave_up and not any(values.missing for values in box.values())
    assert all(truth_in_box(condition, box) is side for condition, side in solver.steps)
