"""What every pass is given: the solver, two tree traversals, and a list of remarks."""

from collections.abc import Callable
from typing import NamedTuple

from rulegen.ir.binary import BinaryNode, Subtree
from rulegen.ir.conditions import ALWAYS, Condition
from rulegen.ir.model import Model
from rulegen.ir.tree import Span
from rulegen.solver.search import Solver

Rewrite = Callable[[BinaryNode], Subtree]


class Remark(NamedTuple):
    """A condition that a pass removed or rewrote, and why.

    `span` is its place in the source, and `tree` its tree's position in an additive model.
    """

    reason: str
    condition: Condition
    span: Span | None
    tree: int | None = None

    @property
    def line(self) -> int | None:
        return self.span.line if self.span else None


class PassContext:
    """One pass's state through every round.

    settled: subtrees in which the pass found nothing, and which it therefore skips next time. That
        is safe while subtrees only gain rows; a pass that takes rows from one sets `rerouted`.
    """

    def __init__(self, model: Model, solver: Solver) -> None:
        self.model = model
        self.solver = solver
        self.remarks: list[Remark] = []
        self.settled: set[BinaryNode] = set()
        self.rerouted = False

    def note(self, reason: str, split: BinaryNode, condition: Condition | None = None) -> None:
        self.remarks.append(Remark(reason, condition or split.condition, split.span))

    def top_down(self, root: Subtree, rewrite: Rewrite) -> Subtree:
        """Rewrite each split until it stays, then its children. `solver` leads to that split."""
        solver, settled = self.solver, self.settled
        start = len(solver.steps)
        splits: list[tuple[BinaryNode, BinaryNode]] = []
        new: dict[Subtree, Subtree] = {}
        stack: list[tuple[BinaryNode, int, Condition, bool]] = []
        if isinstance(root, BinaryNode) and root not in settled:
            stack.append((root, start, ALWAYS, True))
        while stack:
            original, length, condition, holds = stack.pop()
            solver.rewind(length)
            solver.push(condition, holds)
            split: Subtree = original
            while isinstance(split, BinaryNode) and (result := rewrite(split)) is not split:
                new[original] = split = result
            if isinstance(split, BinaryNode):
                splits.append((original, split))
                if isinstance(split.no, BinaryNode) and split.no not in settled:
                    stack.append((split.no, length + 1, split.condition, False))
                if isinstance(split.yes, BinaryNode) and split.yes not in settled:
                    stack.append((split.yes, length + 1, split.condition, True))
        solver.rewind(start)
        for original, split in reversed(splits):
            if split.yes in new or split.no in new:
                new[original] = _relinked(split, new)
            else:
                settled.add(split)
        return new.get(root, root)

    def bottom_up(self, root: Subtree, rewrite: Rewrite) -> Subtree:
        """Rewrite each split until it stays, after its children."""
        settled = self.settled
        splits = [root] if isinstance(root, BinaryNode) and root not in settled else []
        for split in splits:
            if isinstance(split.yes, BinaryNode) and split.yes not in settled:
                splits.append(split.yes)
            if isinstance(split.no, BinaryNode) and split.no not in settled:
                splits.append(split.no)
        new: dict[Subtree, Subtree] = {}
        for split in reversed(splits):
            subtree: Subtree = (
                _relinked(split, new) if split.yes in new or split.no in new else split
            )
            while isinstance(subtree, BinaryNode) and (result := rewrite(subtree)) is not subtree:
                subtree = result
            if isinstance(subtree, BinaryNode):
                settled.add(subtree)
            if subtree is not split:
                new[split] = subtree
        return new.get(root, root)


def _relinked(split: BinaryNode, new: dict[Subtree, Subtree]) -> BinaryNode:
    yes, no = new.get(split.yes, split.yes), new.get(split.no, split.no)
    return BinaryNode(split.condition, yes, no, split.node, split.span)
