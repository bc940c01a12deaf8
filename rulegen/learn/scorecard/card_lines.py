"""The lines of a card that no search chooses: special codes, given bands, and the neutral line."""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from operator import or_

import numpy as np
from msgspec.structs import replace

from rulegen.ir.builder import LinkedNode, flatten, split
from rulegen.ir.conditions import ALWAYS, In, map_tests, tests_of
from rulegen.ir.model import Model
from rulegen.ir.scaling import special_codes
from rulegen.ir.schema import Feature, seen_values
from rulegen.ir.tree import Node, Stats, Tree
from rulegen.ir.values import (
    NumberSet,
    ValueSet,
    categories,
    everything,
    only_missing,
)


def column_of(tree: Tree) -> str | None:
    """The column of a table, which is a tree that tests one column."""
    return next(iter(tree.tested)) if len(tree.tested) == 1 else None


def values_by_leaf(tree: Tree, feature: Feature) -> list[ValueSet]:
    """The values that reach each leaf of a table."""
    whole = everything(feature.ordered)
    reaching = {0: whole}
    for index, node in enumerate(tree.nodes):
        if node.conditions:
            left, children = reaching.pop(index), tree.children(index)
            for condition, child in zip(node.conditions, children):
                # Rebuilding a condition joins its tests of one column into one.
                test = map_tests(condition, lambda test: test)
                values = (
                    test.values if isinstance(test, In) else whole if test == ALWAYS else ~whole
                )
                reaching[child], left = left & values, left - values
            reaching[children[-1]] = left
    return [reaching[leaf] for leaf in tree.leaves]


def unseen_values(feature: Feature) -> ValueSet:
    """What the column never held in training. A category with a place in an order is known."""
    known = categories(feature.order) if feature.order else seen_values(feature)
    new = ~known if feature.seen else ~everything(feature.ordered)
    return new.with_missing(feature.complete)


def given_table(feature: Feature, bands: Sequence[ValueSet], blank: Node) -> Tree:
    """A line for each band, and one each for other values and for missing ones, if it had any."""
    missing, unseen = only_missing(feature.ordered), unseen_values(feature)
    others = ~reduce(or_, bands, missing)
    lines = [x for x in (*bands, others - unseen, missing - unseen) if not x.empty]
    tests, earlier = [], ~everything(feature.ordered)
    for values in lines:
        # The first match wins, so a band needs only its upper end.
        earlier |= values
        is_bound = isinstance(earlier, NumberSet) and earlier.low and len(earlier.cuts) < 2
        tests.append(In(feature.name, earlier if is_bound and not values.missing else values))
    arms = [(test, LinkedNode(blank)) for test in tests]
    rest = arms.pop()[1] if earlier.full else LinkedNode(replace(blank, neutral=True))
    return Tree(flatten(split(arms, rest)))


def with_special_lines(model: Model, trees: Sequence[Tree], blank: Node) -> list[Tree]:
    """Each special code gets the first line of its column's first table, unless it has a line."""
    trees = [*trees]
    for name, at in {column_of(trees[at]): at for at in reversed(range(len(trees)))}.items():
        if name and (codes := special_codes(model, name)):
            lines = values_by_leaf(trees[at], model.schema[name])
            tests = [In(name, code) for code in codes if code not in lines]
            root, *below = trees[at].nodes
            root = replace(root, conditions=(*tests, *root.conditions))
            trees[at] = Tree((root, *[blank] * len(tests), *below))
    return trees


def special_table(model: Model, name: str, blank: Node) -> Tree:
    """For a column that has nothing but its special codes to tell."""
    tests = tuple(In(name, code) for code in special_codes(model, name))
    return Tree((Node(tests), *[blank] * (len(tests) + 1)))


def with_neutral_lines(model: Model, digits: int) -> Model:
    """Values that training never saw get the mean points of the rows that met the same test."""

    def added(draft: LinkedNode, above: frozenset[str]) -> LinkedNode:
        tests, children = draft.node.conditions, draft.children
        names = {test.feature if isinstance(test, In) else "" for test in tests}
        if len(names) != 1 or (name := names.pop()) not in model.schema.keys() - above:
            return draft
        unseen = unseen_values(model.schema[name])
        if unseen.empty or any(child.node.neutral for child in children):
            return draft
        given = [test.values for test in tests if isinstance(test, In)]
        # The last band takes all that is present, so that moving a cut by hand opens no gap.
        last = ~reduce(or_, given) if model.schema[name].seen else ~unseen
        sets = [values - unseen for values in (*given, last)]
        arms = [(In(name, x), child) for x, child in zip(sets, children) if not x.empty]
        return split(arms, LinkedNode(_mean_leaf(flatten(draft), digits)), draft.node)

    return model.replace(trees=tuple(_rebuilt(tree, added) for tree in model.trees))


def _mean_leaf(nodes: Sequence[Node], digits: int) -> Node:
    leaves = [node for node in nodes if node.scores]
    weights = np.array([sum(node.stats.weights) if node.stats else 0 for node in leaves]) + 1e-12
    mean = np.round(np.average([node.scores or () for node in leaves], 0, weights), digits) + 0.0
    stats, zero = (
        leaves[0].stats,
        0.0 if leaves[0].stats and leaves[0].stats.mean is not None else None,
    )
    nobody = stats and Stats(0, (0.0,) * len(stats.weights), zero, zero)
    return Node(stats=nobody, scores=tuple(mean.tolist()), neutral=True)


def searchable_trees(model: Model) -> Iterator[Tree]:
    """The trees without the lines that no search chooses, or the tables that were given."""
    fixed = {each.column for each in model.characteristics if each.fixed}
    codes = {In(name, x) for name in model.schema for x in special_codes(model, name)}

    def stripped(draft: LinkedNode, _: frozenset[str]) -> LinkedNode:
        arms = [
            (test, child)
            for test, child in zip((*draft.node.conditions, ALWAYS), draft.children)
            if test not in codes and not (child.node.neutral and not _has_rows(child.node))
        ]
        return split(arms[:-1], arms[-1][1], draft.node) if arms else draft

    return (_rebuilt(tree, stripped) for tree in model.trees if column_of(tree) not in fixed)


def _has_rows(node: Node) -> bool:
    return bool(node.stats and node.stats.rows)


def _rebuilt(tree: Tree, change: Callable[[LinkedNode, frozenset[str]], LinkedNode]) -> Tree:
    """Each split is changed after those below it, and is given the columns tested above it."""
    above = [frozenset[str]()]
    for parent in tree.parents[1:]:
        tests = (test for each in tree.nodes[parent].conditions for test in tests_of(each))
        above.append(above[parent] | {test.feature for test in tests})
    done: list[LinkedNode] = []
    for node, names in zip(reversed(tree.nodes), reversed(above)):
        children = [done.pop() for _ in range(len(node.conditions) + 1) if node.conditions]
        done.append(change(LinkedNode(node, children), names) if children else LinkedNode(node))
    return Tree(flatten(done[0]))
