"""Gap filling, which runs only when the user has said that any answer will do in a gap."""

from rulegen.passes.forks import Fork, Subtree, is_gap
from rulegen.passes.work import Work


def fill_gaps(root: Subtree, work: Work) -> Subtree:
    """Remove each test that only separates answers from a gap.

    Before: `Humidity > 65` gives Yes, otherwise there is no answer.  After: Yes.
    """

    def rewrite(fork: Fork) -> Subtree:
        if not (is_gap(fork.yes) or is_gap(fork.no)):
            return fork
        work.note("its other side is a gap", fork)
        return fork.no if is_gap(fork.yes) else fork.yes

    return work.bottom_up(root, rewrite) if work.tree.assumptions.gaps_filled else root
