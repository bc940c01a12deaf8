"""Overrides: rules of policy that are tried, in order, before any model."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from rulegen.ir.builder import LinkedNode, flatten, split
from rulegen.ir.conditions import ALWAYS, NEVER, Condition, all_of, negate
from rulegen.ir.model import Decision, Model
from rulegen.ir.tree import Answer, Node, Tree


class Override(NamedTuple):
    condition: Condition
    answer: Answer
    reason: str


def overrides_in(model: Model) -> list[Override]:
    if not model.overrides:
        return []
    root, *leaves = model.overrides.nodes
    return [
        Override(condition, leaf.answer, leaf.override or "")
        for condition, leaf in zip(root.conditions, leaves)
        if leaf.answer is not None
    ]


def with_overrides(model: Model, overrides: Sequence[Override]) -> Model:
    """The model with these in place of any that it has."""
    kept = (each for each in overrides if each.condition != NEVER)
    arms = [(each.condition, Node(answer=each.answer, override=each.reason)) for each in kept]
    return model.replace(overrides=_listed(arms))


def policy_of(model: Model) -> Model | None:
    """The overrides as a model of their own, with a gap where they pass a row on.

    It has no assumptions: policy holds on every row.
    """
    if not model.overrides:
        return None
    decision = Decision(_decision_among_labels(model).positive)
    return Model(model.features, (model.overrides,), model.task, model.labels, decision=decision)


def _decision_among_labels(model: Model) -> Decision:
    """Beside a new label, the second of two classes is no longer positive unless it is named."""
    if model.decision.positive is None and len(model.classes) == 2 < len(model.labels):
        return replace(model.decision, positive=model.classes[1])
    return model.decision


def _listed(arms: Sequence[tuple[Condition, Node]]) -> Tree | None:
    if not arms:
        return None
    conditions, leaves = zip(*arms)
    return Tree((Node(conditions), *leaves, Node()))


def grafted(model: Model) -> Model:
    """A single tree with its overrides among its leaves, for proofs that walk one tree."""
    if model.is_additive or not model.overrides:
        return model
    zeros = (0.0,) * (len(model.labels) - len(model.classes))

    def padded(node: Node) -> Node:
        return replace(
            node,
            stats=node.stats and replace(node.stats, weights=node.stats.weights + zeros),
            probabilities=node.probabilities and node.probabilities + zeros,
        )

    nodes = map(padded, model.tree.nodes) if zeros else model.tree.nodes
    decision = _decision_among_labels(model)
    return model.with_nodes(nodes, classes=model.labels, decision=decision, overrides=None)


def lifted(model: Model) -> Model:
    """The same answers, with overrides in their one form, from a tree that has them anywhere.

    That is how they stand in code, and in files of formats 1 and 2.
    """
    if model.overrides:
        return model.replace(overrides=_listed(_separated(model.overrides, True)[0]))
    if model.is_additive or all(node.override is None for node in model.tree.leaf_nodes):
        return model
    arms, rest = _separated(model.tree, False)
    return _without_new_labels(model.replace(trees=(rest,), overrides=_listed(arms)))


def _separated(tree: Tree, all_answers: bool) -> tuple[list[tuple[Condition, Node]], Tree]:
    """Each override with its whole condition, and the tree without them."""
    nodes, kept = tree.nodes, dict[int, LinkedNode]()
    for index in reversed(range(len(nodes))):
        node = nodes[index]
        if not node.conditions:
            if node.answer is None or not (all_answers or node.override is not None):
                kept[index] = LinkedNode(node)
            continue
        children = zip((*node.conditions, ALWAYS), tree.children(index))
        if arms := [(condition, kept[child]) for condition, child in children if child in kept]:
            kept[index] = split(arms[:-1], arms[-1][1], node)

    found: list[tuple[Condition, Node]] = []
    paths: dict[int, Condition] = {0: ALWAYS}
    for index, node in enumerate(nodes):
        path = paths.pop(index)
        if node.conditions:
            for condition, child in zip((*node.conditions, ALWAYS), tree.children(index)):
                paths[child] = all_of([path, condition])
                # An earlier override need not be excluded, since the first match wins.
                path = all_of([path, negate(condition)]) if child in kept else path
        elif index not in kept and path != NEVER:
            found.append((path, replace(node, override=node.override or "", span=None)))
    if 0 in kept:
        return found, Tree(flatten(kept[0]))
    # The overrides take every row, so the last one's condition is ALWAYS.
    return found, Tree((Node(answer=found[-1][1].answer),))


def _without_new_labels(model: Model) -> Model:
    """The model without the classes that only its overrides give."""
    tree, decision = model.trees[0], model.decision
    used = {decision.positive, *dict(decision.costs), *(node.answer for node in tree.nodes)}
    vectors = [node.probabilities or (node.stats and node.stats.weights) for node in tree.nodes]
    forced = {each.answer for each in overrides_in(model)} - used
    kept = [
        at
        for at, label in enumerate(model.classes)
        if label not in forced or any(vector[at] for vector in vectors if vector)
    ]
    if len(kept) in (0, len(model.classes)):
        return model

    def narrowed(old: Tree) -> Tree:
        nodes = []
        for node in old.nodes:
            stats, shares = node.stats, node.probabilities
            stats = stats and replace(stats, weights=tuple(stats.weights[at] for at in kept))
            shares = tuple(shares[at] for at in kept) if shares and old is tree else None
            nodes.append(replace(node, stats=stats, probabilities=shares))
        return Tree(tuple(nodes))

    return model.replace(
        classes=tuple(model.classes[at] for at in kept),
        trees=(narrowed(tree),),
        overrides=model.overrides and narrowed(model.overrides),
    )
