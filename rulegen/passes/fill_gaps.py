"""Gap filling, which runs only when the user has said that any answer will do in a gap."""

from rulegen.ir.binary import BinaryNode, Subtree, is_gap
from rulegen.passes.context import PassContext


def fill_gaps(root: Subtree, context: PassContext) -> Subtree:
    """Remove each test that only separates answers from a gap.

    Before: `Humidity > 65` gives Yes, otherwise there is no answer.  After: Yes.
    """

    def rewrite(split: BinaryNode) -> Subtree:
        if not (is_gap(split.yes) or is_gap(split.no)):
            return split
        context.note("its other side is a gap", split)
        return split.no if is_gap(split.yes) else split.yes

    return context.bottom_up(root, rewrite) if context.model.assumptions.gaps_filled else root
