from hypothesis import given
from hypothesis import strategies as st

from rulegen.ir.conditions import all_of
from rulegen.ir.evaluate import find_leaf, holds
from rulegen.ir.examples import example_row
from rulegen.ir.regions import Region, walk
from rulegen.ir.search import find_box
from rulegen.ir.tree import Tree
from tests.strategies import FEATURES, conditions, every_row, trees

EMPTY = Tree(FEATURES, ())


@given(st.lists(conditions(), max_size=6))
def test_search_finds_a_row_exactly_when_there_is_one(parts):
    region = Region().where(all_of(parts))
    box = region and find_box(region)
    candidates = every_row(EMPTY, conditions=parts) if box is None else [example_row(box, FEATURES)]
    found = any(all(holds(part, row, EMPTY.schema) for part in parts) for row in candidates)
    assert found == (box is not None)


@given(trees(size=4))
def test_regions_hold_the_rows_that_reach_each_leaf(tree):
    reached = set()
    for index, region in walk(tree):
        if not tree.nodes[index].conditions and (box := find_box(region)) is not None:
            assert find_leaf(tree, example_row(box, tree.features)) == index
            reached.add(index)
    assert reached == {find_leaf(tree, row) for row in every_row(tree)}
