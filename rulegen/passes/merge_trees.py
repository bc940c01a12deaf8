"""Passes over the trees of an additive model, each of which leaves fewer trees.

Float addition depends on order. So these passes move a score only where every sum stays the same
float: a zero anywhere, a constant that is added first, and anything in a sum that never rounds.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from itertools import groupby
from typing import NamedTuple

from msgspec.structs import replace

from rulegen.ir.builder import LinkedNode, flatten, leaf, split
from rulegen.ir.conditions import Condition, In, count_tests, negate
from rulegen.ir.outputs import TREES_PER_GROUP
from rulegen.ir.tree import (
    ROOT,
    Cursor,
    Node,
    Tree,
    Vector,
    add_scores,
    condition_at,
    constant_tree,
    scores_changed,
    sides,
)
from rulegen.ir.values import (
    CategorySet,
    Interval,
    NumberSet,
    ValueSet,
    from_spans,
    only_missing,
    spans_between,
)
from rulegen.solver.path import PathCondition, truth_in_box
from rulegen.solver.sums import sums_exactly

# The base score counts as a tree of one leaf, with this number.
BASE = -1
# The base and then the trees, by number, in the order that they are added.
Trees = Mapping[int, Tree]

# A longer table of bands is searched by halves.
_MOST_BANDS = 32
# How many of the trees that share its tests one tree is tried against.
_MOST_HOSTS = 3
# Trees with up to this many tests are tried together even if they share only their first.
_FEW_TESTS = 3


class Merge(NamedTuple):
    """Tree number `into` becomes `tree`, which is its sum with the `absorbed` trees."""

    into: int
    absorbed: tuple[int, ...]
    tree: Tree
    reason: str


def _adds_exactly(trees: Trees) -> bool:
    return sums_exactly(
        (score for node in tree.nodes for score in node.scores or ()) for tree in trees.values()
    )


def fold_constant_trees(trees: Trees) -> Iterator[Merge]:
    """Add each tree that has no test to the base score.

    Before: 600, plus a tree that always gives 12.  After: 612.
    """
    if all(len(tree.nodes) > 1 for number, tree in trees.items() if number != BASE):
        return
    exact, base, folded = _adds_exactly(trees), _scores(trees[BASE].nodes[0]), []
    if not exact and len(trees) - 1 > TREES_PER_GROUP:
        # Taking out even a zero would move later trees into another group.
        return
    varying: set[int] = set()
    for number, tree in trees.items():
        if number == BASE:
            continue
        changed = scores_changed(tree)
        if len(tree.nodes) == 1 and (exact or varying.isdisjoint(changed)):
            base = add_scores(base, _scores(tree.nodes[0]))
            folded.append(number)
        else:
            varying.update(changed)
    # A model keeps one tree, so a lone tree of zeros is what folding would leave anyway.
    if folded and (len(trees) > 2 or base != _scores(trees[BASE].nodes[0])):
        yield Merge(BASE, tuple(folded), constant_tree(base), "it gives every row the same score")


def merge_shared_tests(trees: Trees) -> Iterator[Merge]:
    """Add a tree into another that makes its tests already.

    Before: `x > 0` gives 5; and `x > 0` then `y > 0` gives 2.  After: one tree, with two tests.
    """
    if len(trees) < 3 or not _adds_exactly(trees):
        return
    # The trees that may take in another, by their first test and the scores that they add to.
    hosts: dict[tuple[Condition, tuple[int, ...]], list[int]] = defaultdict(list)
    current = {number: tree for number, tree in trees.items() if len(tree.nodes) > 1}
    tests = {number: set(tree.arms) for number, tree in current.items()}
    for number in sorted(current, key=lambda number: -len(tests[number])):
        guest, own = current[number], tests[number]
        first, changed = guest.nodes[0].conditions[0], scores_changed(guest)
        sharing = [
            host
            for host in (*hosts[first, changed], *hosts[negate(first), changed])
            if len(own) <= _FEW_TESTS or own <= tests[host]
        ]
        for host in sharing[-_MOST_HOSTS:]:
            if both := _added_under(current[host], guest):
                current[host] = both
                yield Merge(host, (number,), both, f"tree {host + 1} makes this test already")
                break
        else:
            if len({test.feature for test in guest.tests()}) > 1:
                hosts[first, changed].append(number)


def _added_under(host: Tree, guest: Tree) -> Tree | None:
    """The host, with what is left of the guest under each leaf. None unless that saves a test."""
    path, nodes, spare = PathCondition(), [], guest.n_tests
    waiting: list[tuple[int, Cursor, list[tuple[Condition, bool]]]] = [(1, ROOT, [])]
    for node in host.nodes:
        length, cursor, steps = waiting.pop()
        path.rewind(length)
        for step in steps:
            path.push(*step)
        path.update()
        while (test := condition_at(guest, cursor)) is not None:
            outcome = next((holds for made, holds in steps if made == test), None)
            if outcome is None and (outcome := truth_in_box(test, path.box)) is None:
                break
            cursor = sides(guest, cursor)[not outcome]
        if node.conditions:
            nodes.append(replace(node, answer=None))
            failed = [(test, False) for test in node.conditions]
            ways = [[*failed[:arm], (test, True)] for arm, test in enumerate(node.conditions)]
            waiting += [(len(path.steps), cursor, way) for way in reversed([*ways, failed])]
        elif test is None:
            scores = add_scores(_scores(node), _scores(guest.nodes[cursor[0]]))
            nodes.append(replace(node, scores=scores, cover=None))
        else:
            index, arm, child = cursor
            rest = [Node(guest.nodes[index].conditions[arm:])]
            for each in guest.nodes[child : guest.ends[index]]:
                added = each.scores and add_scores(each.scores, _scores(node))
                rest.append(Node(each.conditions, scores=added))
            if (spare := spare - Tree(tuple(rest)).n_tests) <= 0:
                return None
            nodes += rest
    return Tree(tuple(nodes))


def fold_into_bands(trees: Trees) -> Iterator[Merge]:
    """Replace the trees that read one column alone with one table of bands.

    Before: `x < 2` gives 5; and `x < 7` gives 3.  After: `x < 2` gives 8, `x < 7` gives 3, else 0.
    """
    columns: dict[tuple[str, tuple[int, ...]], list[int]] = defaultdict(list)
    for number, tree in trees.items():
        first = tree.nodes[0].conditions[:1]
        name = first[0].feature if first and isinstance(first[0], In) else None
        if name and all(isinstance(t, In) and t.feature == name for t in tree.arms):
            columns[name, scores_changed(tree)].append(number)
    groups = [(name, numbers) for (name, _), numbers in columns.items() if len(numbers) > 1]
    if not (groups and _adds_exactly(trees)):
        return

    def merge(name: str, numbers: list[int]) -> Merge | None:
        parts = [trees[number] for number in numbers]
        if len(parts) < 2 or (table := table_of_bands(name, parts)).n_tests > sum(
            t.n_tests for t in parts
        ):
            return None
        first, *others = numbers
        return Merge(first, tuple(others), table, f"tree {first + 1} reads the same column")

    def missing_is_low(number: int) -> bool:
        return _scores_at(trees[number], None) == _scores_at(trees[number], -math.inf)

    for name, numbers in groups:
        if whole := merge(name, numbers):
            yield whole
            continue
        # Missing values would need a band and a test of their own. Two tables can do without.
        for _, half in groupby(sorted(numbers, key=missing_is_low), missing_is_low):
            if part := merge(name, list(half)):
                yield part


def table_of_bands(name: str, trees: Sequence[Tree]) -> Tree:
    """The sum of trees whose every arm is one test of this column."""

    def total(value: str | bool | float | None) -> Vector:
        return reduce(add_scores, [_scores_at(tree, value) for tree in trees])

    sets = [test.values for tree in trees for test in tree.tests()]
    ordered = isinstance(sets[0], NumberSet)
    # Minus infinity is below every cut, and is in no list of categories.
    lowest, missing = total(-math.inf), total(None)
    if not ordered:
        named = {
            member for each in sets if isinstance(each, CategorySet) for member in each.members
        }
        members = defaultdict(list)
        for member in sorted(named):
            members[total(member)].append(member)
        groups = {scores: CategorySet(frozenset(found)) for scores, found in members.items()}
        return _by_sets(name, groups, missing, lowest, ordered)
    bands = [(-math.inf, lowest)]
    for cut in sorted({cut for each in sets if isinstance(each, NumberSet) for cut in each.cuts}):
        if (scores := total(cut)) != bands[-1][1]:
            bands.append((cut, scores))
    spans: dict[Vector, list[Interval]] = defaultdict(list)
    for (_, scores), span in zip(bands, spans_between([cut for cut, _ in bands[1:]])):
        spans[scores].append(span)
    ranges = {scores: from_spans(found) for scores, found in spans.items()}
    costliest = max(ranges, key=lambda scores: count_tests(In(name, ranges[scores])))
    missing_band = next((place for place, band in enumerate(bands) if band[1] == missing), None)
    chain = _by_thresholds(name, bands, -1 if missing_band is None else missing_band)
    if missing_band is None:
        chain = _with_arm(In(name, only_missing(True)), leaf(None, scores=missing), chain)
    layouts = Tree(flatten(chain)), _by_sets(name, ranges, missing, costliest, ordered)
    return min(layouts, key=lambda tree: tree.n_tests)


def _by_thresholds(
    name: str, bands: Sequence[tuple[float, Vector]], missing_band: int
) -> LinkedNode:
    """Each band is given by its start. Missing values go to `missing_band`, or else last."""

    def below(place: int) -> In:
        return In(name, NumberSet((bands[place][0],), True, 0 <= missing_band < place))

    if len(bands) > _MOST_BANDS:
        half = len(bands) // 2
        low, high = (
            _by_thresholds(name, bands[:half], missing_band),
            _by_thresholds(name, bands[half:], missing_band - half),
        )
        return split([(below(half), low)], high)
    *leaves, last = (leaf(None, scores=scores) for _, scores in bands)
    return split(zip(map(below, range(1, len(bands))), leaves), last)


def _with_arm(condition: Condition, child: LinkedNode, rest: LinkedNode) -> LinkedNode:
    *children, last = rest.children or [rest]
    return split([(condition, child), *zip(rest.node.conditions, children)], last)


def _by_sets(
    name: str, groups: Mapping[Vector, ValueSet], missing: Vector, rest: Vector, ordered: bool
) -> Tree:
    """An arm for each score but `rest`, which every other value gets."""
    arms = dict(groups)
    arms[missing] = arms.get(missing, only_missing(ordered)).with_missing(True)
    arms.pop(rest, None)
    listed = [(In(name, values), leaf(None, scores=scores)) for scores, values in arms.items()]
    return Tree(flatten(split(listed, leaf(None, scores=rest))))


def _scores_at(tree: Tree, value: str | bool | float | None) -> Vector:
    """What a tree on one column gives this value."""
    index, nodes, ends = 0, tree.nodes, tree.ends
    while conditions := nodes[index].conditions:
        index += 1
        for test in conditions:
            assert isinstance(test, In)
            if test.values.missing if value is None else test.values.has(value):  # type: ignore[arg-type]
                break
            index = ends[index]
    return _scores(nodes[index])


def _scores(node: Node) -> Vector:
    return node.scores or ()
