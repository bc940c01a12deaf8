"""How much each column moves an additive model's score, by the counts that its leaves carry."""

from collections import defaultdict
from operator import mul

from rulegen.ir.cache import cached
from rulegen.ir.conditions import tests_of
from rulegen.ir.model import Model
from rulegen.ir.tree import Node, Tree


@cached
def with_single_arms(tree: Tree) -> Tree:
    """The tree with one condition at each split. A row that passes it goes to the next node."""
    if len(tree.arms) == len(tree.nodes) - len(tree.leaves):
        return tree
    nodes, leading = [], dict[int, Node]()
    for index, node in enumerate(tree.nodes):
        for child, arm in zip(tree.children(index), node.conditions):
            leading[child] = Node((arm,), input=node.input)
        nodes += [leading[index]] if index in leading else []
        nodes += [] if node.conditions else [node]
    return Tree(tuple(nodes))


def has_weights(model: Model) -> bool:
    """Whether every tree that tests something knows how its training rows were shared out."""
    return all(node_weights(tree)[0] > 0 for tree in model.trees if tree.arms)


@cached
def node_weights(tree: Tree, by_hessian: bool = False) -> list[float]:
    """The training rows under each node, weighed as the library's SHAP values weigh them."""
    weights = [0.0 if node.conditions else _weight(node, by_hessian) for node in tree.nodes]
    return _added_up(tree, weights)


def _added_up(tree: Tree, numbers: list[float]) -> list[float]:
    """The leaves' numbers, with each split's total filled in."""
    parents = tree.parents
    for index in range(len(numbers) - 1, 0, -1):
        numbers[parents[index]] += numbers[index]
    return numbers


def _weight(leaf: Node, by_hessian: bool) -> float:
    if leaf.cover is None:
        return sum(leaf.stats.weights) if leaf.stats else 0.0
    return (
        leaf.cover.hessian if by_hessian and leaf.cover.hessian is not None else leaf.cover.weight
    )


@cached
def node_means(tree: Tree, by_hessian: bool = False) -> list[list[float]]:
    """For each score, the mean over the training rows under each node."""
    weights, zeros = node_weights(tree, by_hessian), (0.0,) * len(tree.nodes[-1].scores or ())
    means = []
    for own in zip(*[node.scores or zeros for node in tree.nodes]):
        totals = _added_up(tree, [*map(mul, weights, own)]) if any(own) else own
        means.append([x or (total / w if w else 0.0) for x, total, w in zip(own, totals, weights)])
    return means


@cached
def effect_shares(model: Model) -> dict[str, float]:
    """Each column's share of the variance that the splits make in their trees' scores.

    The greatest is first. It is empty without weights. Hessians are used where they were recorded,
    since a large step on rows that are already certain changes little.
    """
    found = defaultdict[str, float](float)
    for tree in model.trees if has_weights(model) else ():
        weights, spreads = node_weights(tree, True), [0.0] * len(tree.nodes)
        for means in filter(any, node_means(tree, True)):
            for parent, weight, mean in zip(tree.parents[1:], weights[1:], means[1:]):
                spreads[parent] += weight * (mean - means[parent]) ** 2
        for node, spread in zip(tree.nodes, spreads):
            if node.conditions:
                names = {test.feature: None for arm in node.conditions for test in tests_of(arm)}
                for name in names:
                    found[name] += spread / len(names)
    total = sum(found.values()) or 1
    return {
        name: found[name] / total for name in sorted(found, key=found.__getitem__, reverse=True)
    }
