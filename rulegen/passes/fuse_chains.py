"""Chain fusion."""

from rulegen.ir.conditions import ALWAYS, NEVER, all_of, any_of, count_tests, negate, nesting
from rulegen.passes.forks import Fork, Subtree, merged
from rulegen.passes.work import Work

# Past these, one condition reads worse than the chain did.
MOST_TESTS = 64
MOST_NESTING = 2


def fuse_chains(root: Subtree, work: Work) -> Subtree:
    """Join two tests in a row that share an outcome, by AND or OR, or into one range or set.

    Before: under `x > 1`, `x <= 5` gives a; everything else b.  After: `x > 1 AND x <= 5` gives a.
    """

    def rewrite(fork: Fork) -> Subtree:
        fused = _fuse(fork, fork.no, fork.yes) or _fuse(fork, fork.yes, fork.no)
        if fused is None:
            return fork
        work.note("it shares an outcome with the next test", fork)
        return fused

    return work.bottom_up(root, rewrite)


def _fuse(outer: Fork, inner: Subtree, beside: Subtree) -> Subtree | None:
    if not isinstance(inner, Fork):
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
    return outer.remade(condition, yes, no) if nesting(condition) <= MOST_NESTING else None
