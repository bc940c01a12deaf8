"""What a pass is given besides the tree: the two ways to walk it, and somewhere to report."""

from collections.abc import Callable
from typing import NamedTuple

from rulegen.ir.conditions import ALWAYS, Condition
from rulegen.ir.search import Search
from rulegen.ir.tree import Tree
from rulegen.passes.forks import Fork, Subtree

Rewrite = Callable[[Fork], Subtree]


class Finding(NamedTuple):
    """A condition that a pass removed or rewrote, and why. `line` is its line in the source."""

    reason: str
    condition: Condition
    line: int | None


class Work:
    """One pass's state through every round.

    settled: subtrees in which the pass found nothing, and which it therefore skips next time. That
        is safe while subtrees only gain rows; a pass that takes rows from one sets `rerouted`.
    """

    def __init__(self, tree: Tree, search: Search) -> None:
        self.tree = tree
        self.search = search
        self.findings: list[Finding] = []
        self.settled: set[Fork] = set()
        self.rerouted = False

    def note(self, reason: str, fork: Fork, condition: Condition | None = None) -> None:
        self.findings.append(Finding(reason, condition or fork.condition, fork.line))

    def top_down(self, root: Subtree, rewrite: Rewrite) -> Subtree:
        """Rewrite each fork until it stays, then its children. `search` leads to that fork."""
        search, settled = self.search, self.settled
        start = len(search.steps)
        forks: list[tuple[Fork, Fork]] = []
        new: dict[Subtree, Subtree] = {}
        stack: list[tuple[Fork, int, Condition, bool]] = []
        if isinstance(root, Fork) and root not in settled:
            stack.append((root, start, ALWAYS, True))
        while stack:
            original, length, condition, holds = stack.pop()
            search.rewind(length)
            search.push(condition, holds)
            fork: Subtree = original
            while isinstance(fork, Fork) and (result := rewrite(fork)) is not fork:
                new[original] = fork = result
            if isinstance(fork, Fork):
                forks.append((original, fork))
                if isinstance(fork.no, Fork) and fork.no not in settled:
                    stack.append((fork.no, length + 1, fork.condition, False))
                if isinstance(fork.yes, Fork) and fork.yes not in settled:
                    stack.append((fork.yes, length + 1, fork.condition, True))
        search.rewind(start)
        for original, fork in reversed(forks):
            if fork.yes in new or fork.no in new:
                new[original] = _relinked(fork, new)
            else:
                settled.add(fork)
        return new.get(root, root)

    def bottom_up(self, root: Subtree, rewrite: Rewrite) -> Subtree:
        """Rewrite each fork until it stays, after its children."""
        settled = self.settled
        forks = [root] if isinstance(root, Fork) and root not in settled else []
        for fork in forks:
            if isinstance(fork.yes, Fork) and fork.yes not in settled:
                forks.append(fork.yes)
            if isinstance(fork.no, Fork) and fork.no not in settled:
                forks.append(fork.no)
        new: dict[Subtree, Subtree] = {}
        for fork in reversed(forks):
            subtree: Subtree = _relinked(fork, new) if fork.yes in new or fork.no in new else fork
            while isinstance(subtree, Fork) and (result := rewrite(subtree)) is not subtree:
                subtree = result
            if isinstance(subtree, Fork):
                settled.add(subtree)
            if subtree is not fork:
                new[fork] = subtree
        return new.get(root, root)


def _relinked(fork: Fork, new: dict[Subtree, Subtree]) -> Fork:
    yes, no = new.get(fork.yes, fork.yes), new.get(fork.no, fork.no)
    return Fork(fork.condition, yes, no, fork.node, fork.line)
