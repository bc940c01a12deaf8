"""Which tests of a tree a smaller tree lacks, though pruning or optimising has reshaped it."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping, Set
from typing import NamedTuple

from rulegen.ir.conditions import ALWAYS, Condition, tests_of
from rulegen.ir.model import Model
from rulegen.ir.tree import ROOT, Cursor, condition_at, sides
from rulegen.ir.values import NumberSet
from rulegen.solver.alignment import aligned
from rulegen.solver.search import Solver

# The most tests followed for each node. Without a limit, two long and unrelated lists
# would take quadratic time.
_MOST_STEPS = 64

# A column and one of its thresholds. Passes regroup categories, so those have only the column.
_Boundary = tuple[str, float | None]


class Overlay(NamedTuple):
    """By position in the larger tree.

    pruned: the nodes whose branch tests what the smaller tree does not test on those rows.
    leaves: the smaller tree's leaf, for each node whose rows all reach just one.
    """

    pruned: Set[int]
    leaves: Mapping[int, int]


def overlay_of(larger: Model, smaller: Model) -> Overlay:
    """Walk the larger tree, following in the smaller one as far as the path so far decides."""
    larger, smaller, _ = aligned(larger.replace(overrides=None), smaller.replace(overrides=None))
    solver, tested = Solver(), _places_of_boundaries(smaller)
    pruned: set[int] = set()
    leaves: dict[int, int] = {}

    def tested_below(place: Cursor, boundary: _Boundary) -> bool:
        index, _, child = place
        nodes = tested.get(boundary, [])
        return bisect_left(nodes, child) < bisect_left(nodes, smaller.tree.ends[index])

    stack: list[tuple[Cursor, Cursor, int, Condition, bool]] = [(ROOT, ROOT, 1, ALWAYS, True)]
    while stack:
        own, other, length, step, holds = stack.pop()
        solver.rewind(length)
        solver.push(step, holds)
        condition = condition_at(larger.tree, own)
        other = _followed(smaller, other, solver, condition)
        index, arm, _ = own
        if arm == 0 and condition_at(smaller.tree, other) is None:
            leaves[index] = other[0]
        if condition is None:
            continue
        passing, failing = sides(larger.tree, own)
        in_step = condition == condition_at(smaller.tree, other)
        if not (in_step or any(tested_below(other, each) for each in _boundaries(condition))):
            # Failing an arm leads to a node of its own only after the last one.
            pruned.update(node for node, next_arm, _ in (passing, failing) if next_arm == 0)
        others = sides(smaller.tree, other) if in_step else (other, other)
        stack.append((failing, others[1], length + 1, condition, False))
        stack.append((passing, others[0], length + 1, condition, True))
    return Overlay(pruned, leaves)


def _followed(model: Model, place: Cursor, solver: Solver, sought: Condition | None) -> Cursor:
    """Skip the tests that the path so far decides, but stop at the sought one."""
    for _ in range(_MOST_STEPS):
        if (condition := condition_at(model.tree, place)) is None or condition == sought:
            break
        passing, failing = sides(model.tree, place)
        if solver.allows(condition) is False:
            place = failing
        elif solver.allows(condition, False) is False:
            place = passing
        else:
            break
    return place


def _places_of_boundaries(model: Model) -> dict[_Boundary, list[int]]:
    """For each boundary, the nodes whose branch tests it, in order."""
    places = defaultdict(list)
    for index, node in enumerate(model.tree.nodes):
        for child, condition in zip(model.tree.children(index), node.conditions):
            for boundary in _boundaries(condition):
                places[boundary].append(child)
    return {boundary: sorted(found) for boundary, found in places.items()}


def _boundaries(condition: Condition) -> Iterator[_Boundary]:
    for test in tests_of(condition):
        cuts = test.values.cuts if isinstance(test.values, NumberSet) else ()
        yield from ((test.feature, cut) for cut in cuts or (None,))
