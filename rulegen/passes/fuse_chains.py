"""Chain fusion."""

from rulegen.ir.binary import BinaryNode, Subtree, merged
from rulegen.ir.conditions import ALWAYS, NEVER, all_of, any_of, count_tests, negate, nesting
from rulegen.passes.context import PassContext

# Past these, one condition reads worse than the chain did.
MOST_TESTS = 64
MOST_NESTING = 2


def fuse_chains(root: Subtree, context: PassContext) -> Subtree:
    """Join two tests in a row that share an outcome, by AND or OR, or into one range or set.

    Before: under `x > 1`, `x <= 5` gives a; everything else b.  After: `x > 1 AND x <= 5` gives a.
    """

    def rewrite(split: BinaryNode) -> Subtree:
        fused = _fuse(split, split.no, split.yes) or _fuse(split, split.yes, split.no)
        if fused is None:
            return split
        context.note("it shares an outcome with the next test", split)
        return fused

    return context.bottom_up(root, rewrite)


def _fuse(outer: BinaryNode, inner: Subtree, beside: Subtree) -> Subtree | None:
    if not isinstance(inner, BinaryNode):
        return None
    first, inner_is_yes = outer.condition, inner is outer.yes
    if (shared := merged(beside, inner.yes)) is not None:
        condition = any_of([negate(first) if inner_is_yes else first, inner.condition])
        yes, no = shared, inner.no
    elif (shared := merged(inner.no, beside)) is not None:
        condition = all_of([first if inner_is_yes else negate(first), inner.condition])
        yes, no = inner.yes, shared
    else:
        return None
    most = min(count_tests(first) + count_tests(inner.condition), MOST_TESTS)
    if condition in (ALWAYS, NEVER) or count_tests(condition) > most:
        return None
    return outer.rebuilt(condition, yes, no) if nesting(condition) <= MOST_NESTING else None
