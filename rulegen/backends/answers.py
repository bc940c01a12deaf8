"""What each leaf gives for the output asked for."""

from rulegen.analysis.rules import rule_ids
from rulegen.ir.nodes import Answer
from rulegen.ir.outcomes import Output, probabilities
from rulegen.ir.tree import Tree
from rulegen.passes.pipeline import optimized

Result = Answer | dict[Answer, float] | None


def tree_to_emit(tree: Tree, output: Output, optimize: bool) -> Tree:
    """Rule ids belong to the tree optimised for labels, whatever `optimize` says."""
    if output == "rule":
        return optimized(tree, "label")
    return optimized(tree, output) if optimize else tree


def leaf_results(tree: Tree, output: Output) -> dict[int, Result]:
    """By the leaf's position. A gap gives None."""
    if output == "label":
        return {leaf: tree.nodes[leaf].answer for leaf in tree.leaves}
    if output == "rule":
        return {**dict.fromkeys(tree.leaves), **rule_ids(tree)}
    shares = {leaf: probabilities(tree, tree.nodes[leaf]) for leaf in tree.leaves}
    return {leaf: dict(zip(tree.classes, row)) if row else None for leaf, row in shares.items()}
