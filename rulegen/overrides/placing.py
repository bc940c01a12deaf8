"""A policy as the first split of a tree."""

from collections.abc import Sequence

from msgspec.structs import replace

from rulegen.ir.builder import Draft, flatten, leaf, split, unflatten
from rulegen.ir.nodes import Answer, Node
from rulegen.ir.tree import Tree
from rulegen.overrides.policy import Policy


def place(policy: Policy, tree: Tree) -> Tree:
    """Earlier overrides come after the new ones, less those that a new one restates."""
    if tree.classes:
        tree = _with_labels(tree, [override.answer for override in policy.overrides])
    arms = [(each.condition, leaf(each.answer, override=each.reason)) for each in policy.overrides]
    model = unflatten(tree)
    *earlier, rest = model.children or [model]
    if earlier and all(map(_is_override, earlier)):
        restated = {condition for condition, _ in arms}
        arms += [arm for arm in zip(model.node.conditions, earlier) if arm[0] not in restated]
        model = rest
    return tree.replace(nodes=flatten(split(arms, model)), features=policy.features)


def _is_override(draft: Draft) -> bool:
    return draft.node.override is not None


def _with_labels(tree: Tree, labels: Sequence[Answer]) -> Tree:
    """New labels come last, with no training rows."""
    classes = tuple(dict.fromkeys([*tree.classes, *labels]))
    zeros = (0.0,) * (len(classes) - len(tree.classes))

    def padded(node: Node) -> Node:
        return replace(
            node,
            stats=node.stats and replace(node.stats, weights=node.stats.weights + zeros),
            probabilities=node.probabilities and node.probabilities + zeros,
        )

    return tree.replace(classes=classes, nodes=tuple(map(padded, tree.nodes))) if zeros else tree
