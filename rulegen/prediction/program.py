"""Lower a tree to steps of one shape: compare a column with a cut, then jump.

Categories are numbered, so a set of them is a set of numbers; a set with many cuts is a binary
search; AND and OR are jumps. The kernel therefore knows nothing of kinds or conditions.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rulegen.ir.conditions import And, Condition, In
from rulegen.ir.schema import Feature
from rulegen.ir.tree import Tree
from rulegen.ir.values import NumberSet
from rulegen.tables.features import runnable_features

Numbering = dict[str | bool, int]


@dataclass(frozen=True, eq=False)
class Program:
    """Step 0 starts. `links` has four entries a step: its column, then where to go when the value
    is below the cut, not below it, or missing. A negative link is the complement of a leaf.

    `numbering` has, for each feature, the categories that a test names; all others are -1.
    """

    features: tuple[Feature, ...]
    numbering: tuple[Numbering, ...]
    cuts: NDArray[np.float64]
    links: NDArray[np.int32]


def program_of(tree: Tree) -> Program:
    """The program of a tree with at least one split. It is kept on the tree, which is frozen."""
    if "program" not in vars(tree):
        vars(tree)["program"] = _Lowering(runnable_features(tree)).program(tree)
    program: Program = vars(tree)["program"]
    return program


class _Lowering:
    """Adds steps last to first, so that each one's destinations already exist."""

    def __init__(self, features: tuple[Feature, ...]) -> None:
        self.features = features
        self.positions = {feature.name: index for index, feature in enumerate(features)}
        self.numbering: tuple[Numbering, ...] = tuple({} for _ in features)
        self.cuts: list[float] = []
        self.links: list[int] = []

    def program(self, tree: Tree) -> Program:
        starts: list[int] = []
        for index, node in zip(range(len(tree.nodes) - 1, -1, -1), reversed(tree.nodes)):
            if not node.conditions:
                starts.append(~index)
                continue
            count = len(node.conditions)
            start, *children = starts[-count - 1 :]
            for condition, child in zip(reversed(node.conditions), children):
                start = self.condition(condition, child, start)
            starts[-count - 1 :] = [start]
        links = np.array(self.links, np.int32).reshape(-1, 4)[::-1].copy()
        jumps = links[:, 1:]
        np.subtract(len(links) - 1, jumps, out=jumps, where=jumps >= 0)
        return Program(self.features, self.numbering, np.array(self.cuts[::-1]), links.ravel())

    def condition(self, condition: Condition, yes: int, no: int) -> int:
        if not isinstance(condition, In):
            conjunction = isinstance(condition, And)
            for part in reversed(condition.parts):
                start = self.condition(part, yes, no)
                yes, no = (start, no) if conjunction else (yes, start)
            return yes if conjunction else no
        column, values = self.positions[condition.feature], condition.values
        cuts: Sequence[float]
        if isinstance(values, NumberSet):
            cuts, low = values.cuts, values.low
        else:
            numbering = self.numbering[column]
            members = {numbering.setdefault(m, len(numbering)) for m in values.members}
            cuts, low = sorted(members ^ {number + 1 for number in members}), values.negated
        below, above = (yes, no) if low else (no, yes)
        return self.search(column, cuts, below, above, yes if values.missing else no)

    def search(self, column: int, cuts: Sequence[float], even: int, odd: int, missing: int) -> int:
        """Steps that go to `even` or `odd` by how many of the cuts a value has reached."""
        middle = len(cuts) // 2
        below, above = even, (odd if len(cuts) & 1 else even)
        if middle:
            below = self.search(column, cuts[:middle], even, odd, missing)
        if len(cuts) > 2:
            sides = (even, odd) if middle & 1 else (odd, even)
            above = self.search(column, cuts[middle + 1 :], *sides, missing)
        self.cuts.append(cuts[middle] if cuts else 0.0)
        self.links += (column, below, above, missing)
        return len(self.cuts) - 1
