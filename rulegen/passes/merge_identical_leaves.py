"""Identical-leaf merge."""

from rulegen.ir.binary import BinaryNode, Leaf, Subtree
from rulegen.ir.tree import Tree
from rulegen.passes.context import PassContext


def merge_identical_leaves(root: Subtree, context: PassContext) -> Subtree:
    """Remove each test whose outcomes agree.

    Before: `Wind = 'Weak'` gives Yes, otherwise Yes.  After: Yes.
    """

    def rewrite(split: BinaryNode) -> Subtree:
        yes, no = split.yes, split.no
        if isinstance(yes, Leaf) and isinstance(no, Leaf) and yes.outcome == no.outcome:
            context.note("the answer is the same either way", split)
            return yes.merged_with(no)
        return split

    return context.bottom_up(root, rewrite)


def has_identical_leaves(tree: Tree) -> bool:
    """A quick look at a tree of scores. False means that the pass would merge nothing."""
    nodes = tree.nodes
    return any(
        len(split.conditions) > 1 or (one.scores == other.scores and not one.conditions)
        for split, one, other in zip(nodes, nodes[1:], nodes[2:])
        if split.conditions
    )
