"""Lower trees to steps of one shape: compare a column with a cut, then jump.

Categories are numbered, so a set of them is a set of numbers; a set with many cuts is a binary
search; AND and OR are jumps. The kernel therefore knows nothing of kinds or conditions.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rulegen.data.columns import runnable_features
from rulegen.ir.conditions import And, Condition, In
from rulegen.ir.model import Model
from rulegen.ir.schema import Feature
from rulegen.ir.tree import Tree
from rulegen.ir.values import NumberSet
from rulegen.runtime.kernels import BLOCK_ROWS

Numbering = dict[str | bool, int]


@dataclass(frozen=True, eq=False)
class Program:
    """The first steps are the leaves of `model.all_trees`, in order, each leading to itself.

    `links` has four entries a step: where its column starts in a block, then the place in `links`
    to go to when the value is below the step's cut, not below it, or missing. `numbering` has, for
    each feature, the categories that some test names; all others are -1. `starts` has each node's
    first step, and `roots` each tree's. Tree i has the leaves from `first_leaves[i]` and the other
    steps from `first_steps[i]`, up to those of the next. A step leads only to earlier ones.
    """

    features: tuple[Feature, ...]
    numbering: tuple[Numbering, ...]
    cuts: NDArray[np.float64]
    links: NDArray[np.uint32]
    starts: NDArray[np.intp]
    roots: NDArray[np.intp]
    first_leaves: NDArray[np.intp]
    first_steps: NDArray[np.intp]
    longest_paths: int

    @property
    def n_leaves(self) -> int:
        return int(self.first_leaves[-1])

    @property
    def owners(self) -> NDArray[np.intp]:
        """Each step's node. A node's steps lie together, and the one that starts it is the last."""
        nodes = np.argsort(self.starts)
        return np.repeat(nodes, np.diff(self.starts[nodes], prepend=-1))


def program_of(model: Model) -> Program:
    """The model's program. It is cached on the model, which is frozen."""
    if "program" not in vars(model):
        vars(model)["program"] = _Lowering(model).program()
    program: Program = vars(model)["program"]
    return program


class _Lowering:
    """Adds steps from the leaves up, so that each one's destinations already exist."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.features = runnable_features(model)
        self.positions = {feature.name: index for index, feature in enumerate(self.features)}
        self.numbering: tuple[Numbering, ...] = tuple({} for _ in self.features)
        self.first_leaves = np.cumsum([0, *(len(tree.leaves) for tree in model.all_trees)])
        self.cuts = [0.0] * self.first_leaves[-1]
        self.heights = [0] * self.first_leaves[-1]
        self.links: list[int] = []

    def program(self) -> Program:
        starts, roots, first_steps = list[int](), [], [len(self.cuts)]
        for tree, end in zip(self.model.all_trees, self.first_leaves[1:].tolist()):
            own = self.tree(tree, end)
            starts += own
            roots.append(own[0])
            first_steps.append(len(self.cuts))
        loops = np.outer(np.arange(self.first_leaves[-1]), (0, 1, 1, 1))
        links = np.vstack([loops, np.reshape(self.links, (-1, 4))]) * (BLOCK_ROWS, 4, 4, 4)
        return Program(
            self.features,
            self.numbering,
            np.array(self.cuts, np.float64),
            links.astype(np.uint32).ravel(),
            np.array(starts, np.intp),
            np.array(roots, np.intp),
            self.first_leaves,
            np.array(first_steps, np.intp),
            sum(self.heights[root] for root in roots),
        )

    def tree(self, tree: Tree, rank: int) -> list[int]:
        """Each node's first step. The tree's leaves are the steps just before `rank`."""
        waiting: list[int] = []
        starts = []
        for node in reversed(tree.nodes):
            if node.conditions:
                children = [waiting.pop() for _ in node.conditions]
                start = waiting.pop()
                for condition in reversed(node.conditions):
                    start = self.condition(condition, children.pop(), start)
            else:
                start = rank = rank - 1
            waiting.append(start)
            starts.append(start)
        return starts[::-1]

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
        self.heights.append(1 + max(self.heights[below], self.heights[above]))
        self.links += (column, below, above, missing)
        return len(self.cuts) - 1
