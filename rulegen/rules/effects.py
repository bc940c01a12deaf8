"""How much each column moves an additive model's score, by the counts that its leaves carry."""

from collections import defaultdict

from rulegen.ir.cache import cached
from rulegen.ir.conditions import tests_of
from rulegen.ir.model import Model
from rulegen.ir.tree import Node, Tree


def has_weights(model: Model) -> bool:
    """Whether every tree that tests something knows how its training rows were shared out."""
    return all(node_weights(tree)[0] > 0 for tree in model.trees if tree.arms)


@cached
def node_weights(tree: Tree, by_hessian: bool = False) -> list[float]:
    """The training rows under each node, weighed as the library's SHAP values weigh them."""
    weights = [0.0 if node.conditions else _weight(node, by_hessian) for node in tree.nodes]
    for index in range(len(weights) - 1, 0, -1):
        weights[tree.parents[index]] += weights[index]
    return weights


def _weight(leaf: Node, by_hessian: bool) -> float:
    if leaf.cover is None:
        return sum(leaf.stats.weights) if leaf.stats else 0.0
    return (
        leaf.cover.hessian if by_hessian and leaf.cover.hessian is not None else leaf.cover.weight
    )


@cached
def node_means(tree: Tree, by_hessian: bool = False) -> list[list[float]]:
    """The mean scores of the training rows under each node."""
    weights, means = node_weights(tree, by_hessian), [[*(node.scores or ())] for node in tree.nodes]
    for index in reversed(range(len(means))):
        if below := tree.children(index):
            shares = [weights[child] / (weights[index] or 1) for child in below]
            by_score = zip(*(means[child] for child in below))
            means[index] = [sum(map(float.__mul__, shares, map(float, x))) for x in by_score]
    return means


@cached
def effect_shares(model: Model) -> dict[str, float]:
    """Each column's share of the variance that the splits make in their trees' scores.

    The greatest is first. It is empty without weights. Hessians are used where they were recorded,
    since a large step on rows that are already certain changes little.
    """
    found = defaultdict[str, float](float)
    for tree in model.trees if has_weights(model) else ():
        weights, means = node_weights(tree, True), node_means(tree, True)
        for index, node in enumerate(tree.nodes):
            names = {test.feature: None for arm in node.conditions for test in tests_of(arm)}
            spread = sum(
                weights[child] * (own - mean) ** 2
                for child in tree.children(index)
                for own, mean in zip(means[child], means[index])
            )
            for name in names:
                found[name] += spread / len(names)
    total = sum(found.values()) or 1
    return {
        name: found[name] / total for name in sorted(found, key=found.__getitem__, reverse=True)
    }
