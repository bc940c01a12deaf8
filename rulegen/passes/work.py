"""What a pass is given besides the tree: the two ways to walk it, and somewhere to report."""

from collections.abc import Callable
from typing import NamedTuple

from rulegen.ir.conditions import Condition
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
        is safe while no more is known about their rows; a pass that breaks this sets `rerouted`.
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
        steps = search.steps
        above: list[tuple[Fork, Subtree | None]] = []
        subtree = root
        while True:
            while isinstance(subtree, Fork) and subtree not in settled:
                fork, subtree = subtree, rewrite(subtree)
                if subtree is fork:
                    above.append((fork, None))
                    steps.append((fork.condition, True))
                    subtree = fork.yes
            while above:
                fork, yes = above.pop()
                search.rewind(len(steps) - 1)
                if yes is None:
                    above.append((fork, subtree))
                    steps.append((fork.condition, False))
                    subtree = fork.no
                    break
                if yes is fork.yes and subtree is fork.no:
                    settled.add(subtree := fork)
                else:
                    subtree = Fork(fork.condition, yes, subtree, fork.node, fork.line)
            else:
                return subtree

    def bottom_up(self, root: Subtree, rewrite: Rewrite) -> Subtree:
        """Rewrite each fork once, after its children."""
        settled = self.settled
        forks = [root] if isinstance(root, Fork) and root not in settled else []
        for fork in forks:
            if isinstance(fork.yes, Fork) and fork.yes not in settled:
                forks.append(fork.yes)
            if isinstance(fork.no, Fork) and fork.no not in settled:
                forks.append(fork.no)
        new: dict[Subtree, Subtree] = {}
        for fork in reversed(forks):
            current = fork
            if fork.yes in new or fork.no in new:
                yes, no = new.get(fork.yes, fork.yes), new.get(fork.no, fork.no)
                current = Fork(fork.condition, yes, no, fork.node, fork.line)
            if (result := rewrite(current)) is current:
                settled.add(current)
            if result is not fork:
                new[fork] = result
        return new.get(root, root)
