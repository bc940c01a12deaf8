"""Equal-subtree merge."""

from rulegen.passes.forks import Fork, Subtree, merged
from rulegen.passes.work import Work


def merge_equal_subtrees(root: Subtree, work: Work) -> Subtree:
    """Remove each test that has the same rules on both sides.

    Before: under `x <= 5`, and otherwise too, `y > 0` gives a, else b.
    After: `y > 0` gives a, else b.
    """

    def rewrite(fork: Fork) -> Subtree:
        if (both := merged(fork.yes, fork.no)) is None:
            return fork
        work.note("the same rules follow either way", fork)
        return both

    return work.bottom_up(root, rewrite)
