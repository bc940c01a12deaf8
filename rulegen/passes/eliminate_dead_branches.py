"""Dead-branch elimination."""

from rulegen.ir.conditions import negate
from rulegen.passes.forks import Fork, Subtree, is_gap
from rulegen.passes.work import Finding, Work

DEAD_BRANCH = "no row reaches this branch"
DEAD_ELSE = "no row is left for this last branch"
ALWAYS_TRUE = "every row that comes here passes it"


def eliminate_dead_branches(root: Subtree, work: Work) -> Subtree:
    """Remove each branch that no row can reach, given the tests above it.

    Before: under `zone = 'EU'`, `zone = 'UK'` gives a and `zone = 'EU'` gives b.  After: b.
    """
    search = work.search

    def rewrite(fork: Fork) -> Subtree:
        if search.plainly_splits(fork.condition):
            return fork
        if search.allows(fork.condition) is False:
            work.note(DEAD_BRANCH, fork)
            return fork.no
        # That a long CASE has no rows left is hard to show; that each later arm is dead is easy.
        if isinstance(fork.no, Fork) and search.live:
            return fork
        if search.allows(fork.condition, False) is not False:
            return fork
        if is_gap(fork.no):
            work.note(ALWAYS_TRUE, fork)
        rest = fork.no
        while isinstance(rest, Fork) and rest.node is fork.node:
            work.note(DEAD_BRANCH, rest)
            rest = rest.no
        if not is_gap(rest):
            work.findings.append(Finding(DEAD_ELSE, negate(fork.condition), rest.node.line))
        return fork.yes

    return work.top_down(root, rewrite)
