"""Equal-subtree merge."""

from rulegen.ir.binary import BinaryNode, Subtree, merged
from rulegen.passes.context import PassContext


def merge_equal_subtrees(root: Subtree, context: PassContext) -> Subtree:
    """Remove each test that has the same rules on both sides.

    Before: under `x <= 5`, and otherwise too, `y > 0` gives a, else b.
    After: `y > 0` gives a, else b.
    """

    def rewrite(split: BinaryNode) -> Subtree:
        if (both := merged(split.yes, split.no)) is None:
            return split
        context.note("the same rules follow either way", split)
        return both

    return context.bottom_up(root, rewrite)
