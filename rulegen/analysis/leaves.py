"""What to say of a leaf: its answer, how well it fits, and what its counts mean."""

import math
from collections.abc import Iterator

from rulegen.analysis.rules import Rule
from rulegen.analysis.wording import (
    column_name,
    describe_assumptions,
    describe_figure,
    describe_percent,
    describe_shares,
    literal,
)
from rulegen.errors import listing, plural
from rulegen.ir.conditions import In, conjuncts
from rulegen.ir.nodes import Node
from rulegen.ir.outcomes import probabilities
from rulegen.ir.tree import Tree
from rulegen.ir.values import CategorySet


def answer_text(tree: Tree, node: Node, output: str) -> str:
    if node.answer is None:
        return "no answer"
    if output == "probabilities" and (shares := probabilities(tree, node)):
        return describe_shares(zip(tree.classes, shares))
    return literal(node.answer)


def leaf_facts(tree: Tree, node: Node) -> list[str]:
    facts = [plural(node.stats.rows, "row")] if node.stats else []
    if fit := fit_text(tree, node):
        facts.append(f"{fit} right" if tree.classes else f"RMSE {fit}")
    return facts if node.override is None else [*facts, f"override: {node.override}"]


def leaf_fit(tree: Tree, node: Node) -> float | None:
    """The share of the leaf's training rows that it answers rightly, or its RMSE on them."""
    stats = node.stats
    if stats is None or node.answer is None or not (total := sum(stats.weights)):
        return None
    if tree.classes:
        return stats.weights[tree.classes.index(node.answer)] / total
    if tree.criterion not in (None, "squared_error", "std") or stats.mean is None:
        return None
    return math.hypot(math.sqrt(max(stats.impurity or 0, 0)), stats.mean - float(node.answer))


def fit_text(tree: Tree, node: Node) -> str:
    if (fit := leaf_fit(tree, node)) is None:
        return ""
    return describe_percent(fit) if tree.classes else describe_figure(fit)


def count_notes(tree: Tree) -> Iterator[str]:
    """Where unseen values go, and what counts mean if not the training rows that meet each rule."""
    if any(feature.seen for feature in tree.used_features):
        yield "A category unseen in training passes <> and NOT IN, and fails = and IN."
    if not any(node.stats for node in tree.leaf_nodes):
        return
    if has_weights(tree):
        yield "Training rows had weights: shares and errors are weighted, row counts are not."
    if counted_before_overrides(tree):
        yield "Rows were counted before the overrides, which may now take some of them."
    if describe_assumptions(tree):
        yield "Rows were counted before the assumptions were made."


def unseen_note(tree: Tree, rule: Rule) -> str:
    """NOT IN the other way round: the known categories that the rule takes, with unseen ones."""
    notes = []
    for test in conjuncts(rule.condition):
        if isinstance(test, In) and isinstance(values := test.values, CategorySet):
            feature = tree.schema[test.feature]
            if feature.seen and values.negated and len(values.members) > 1:
                others = [name for name in feature.seen if name not in values.members]
                known = f"{listing(others, 6)} or " if others else ""
                notes.append(f"{column_name(feature)} is {known}unseen")
    return "; ".join(notes)


def has_weights(tree: Tree) -> bool:
    """Whether training weighed some rows more than others."""
    counts = (node.stats for node in tree.leaf_nodes if node.stats)
    return any(not math.isclose(sum(stats.weights), stats.rows) for stats in counts)


def counted_before_overrides(tree: Tree) -> bool:
    return any(node.override is not None and not node.stats for node in tree.leaf_nodes)
