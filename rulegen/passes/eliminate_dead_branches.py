"""Dead-branch elimination."""

from rulegen.ir.binary import BinaryNode, Subtree, is_gap
from rulegen.ir.conditions import negate
from rulegen.passes.context import PassContext, Remark

_UNREACHED = "no row reaches this branch"


def eliminate_dead_branches(root: Subtree, context: PassContext) -> Subtree:
    """Remove each branch that no row can reach, given the tests above it.

    Before: under `zone = 'EU'`, `zone = 'UK'` gives a and `zone = 'EU'` gives b.  After: b.
    """
    solver = context.solver

    def rewrite(split: BinaryNode) -> Subtree:
        if solver.plainly_splits(split.condition):
            return split
        if solver.allows(split.condition) is False:
            context.note(_UNREACHED, split)
            return split.no
        # That a long CASE has no rows left is hard to show; that each later arm is dead is easy.
        if isinstance(split.no, BinaryNode) and solver.live:
            return split
        if solver.allows(split.condition, False) is not False:
            return split
        if is_gap(split.no):
            context.note("every row that comes here passes it", split)
        rest = split.no
        while isinstance(rest, BinaryNode) and rest.node is split.node:
            context.note(_UNREACHED, rest)
            rest = rest.no
        if not is_gap(rest):
            reason = "no row is left for this last branch"
            context.remarks.append(Remark(reason, negate(split.condition), rest.node.span))
        return split.yes

    return context.top_down(root, rewrite)
