"""Identical-leaf merge."""

from rulegen.passes.forks import Fork, Leaf, Subtree
from rulegen.passes.work import Work


def merge_identical_leaves(root: Subtree, work: Work) -> Subtree:
    """Remove each test whose outcomes agree.

    Before: `Wind = 'Weak'` gives Yes, otherwise Yes.  After: Yes.
    """

    def rewrite(fork: Fork) -> Subtree:
        yes, no = fork.yes, fork.no
        if isinstance(yes, Leaf) and isinstance(no, Leaf) and yes.outcome == no.outcome:
            work.note("the answer is the same either way", fork)
            return yes.absorbing(no)
        return fork

    return work.bottom_up(root, rewrite)
