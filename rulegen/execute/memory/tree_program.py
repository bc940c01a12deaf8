"""Lower trees to steps of one shape: compare a column with a cut, then jump.

Categories are numbered, so a set of them is a set of numbers; a set with many cuts is a binary
search; AND and OR are jumps. The kernel therefore knows nothing of kinds or conditions.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulegen.data.columns import runnable_features
from rulegen.execute.memory.array_tree import ArrayTree
from rulegen.ir.cache import cached
from rulegen.ir.conditions import And, Condition, In
from rulegen.ir.model import Model
from rulegen.ir.schema import Feature
from rulegen.ir.tree import Node, Tree
from rulegen.ir.values import NumberSet

Indices = NDArray[np.intp]
Numbering = dict[str | bool, int]
# How many steps each of some arms has; then their cuts, and a line for each of their four links.
_Lowered = tuple[Indices, NDArray[np.float64], Indices]

# Where a condition's steps lead once it is settled.
_YES, _NO = -1, -2


@dataclass(frozen=True, eq=False)
class Program:
    """The first steps are the leaves of `model.all_trees`, in order, each leading to itself.

    `links` has four entries a step: its column, then the place in `links` to go to when the value
    is below the step's cut, not below it, or missing. `numbering` has, for each feature, the
    categories that some test names; all others are -1. `starts` has each node's first step, and
    `roots` each tree's. Tree i has the leaves from `first_leaves[i]` and the other steps from
    `first_steps[i]`, up to those of the next. A step leads only to earlier ones.
    """

    features: tuple[Feature, ...]
    numbering: tuple[Numbering, ...]
    cuts: NDArray[np.float64]
    links: NDArray[np.uint32]
    starts: Indices
    roots: Indices
    first_leaves: Indices
    first_steps: Indices

    @cached_property
    def n_leaves(self) -> int:
        return int(self.first_leaves[-1])

    @cached_property
    def total_depth(self) -> int:
        """About how many steps a row takes at most, through all the trees."""
        steps = np.arange(len(self.cuts))
        above = steps.copy()
        above[self.links.reshape(-1, 4)[self.n_leaves :, 1:] // 4] = steps[self.n_leaves :, None]
        depths = (above != steps).astype(np.intp)
        while (further := depths[above]).any():
            depths, above = depths + further, above[above]
        return int(np.maximum.reduceat(depths[: self.n_leaves], self.first_leaves[:-1]).sum())

    @cached_property
    def turns(self) -> int:
        """The steps to take before looking for rows that are done: all those of a shallow tree."""
        is_shallow = len(self.roots) == 1 and self.n_leaves <= 2**10 and 0 < self.total_depth <= 10
        return self.total_depth if is_shallow else 4

    def reading(self, positions: Indices) -> "Program":
        """The program for a block that has its features at these positions."""
        if np.array_equal(positions, range(len(positions))):
            return self
        links = self.links.copy()
        links[::4] = positions.take(links[::4])
        return replace(self, links=links)

    @property
    def owners(self) -> Indices:
        """Each step's node. A node's steps lie together, and the one that starts it is the last."""
        nodes = np.argsort(self.starts)
        return np.repeat(nodes, np.diff(self.starts[nodes], prepend=-1))


@cached
def program_of(model: Model) -> Program:
    """It works on whole arrays, since a loop over a deep tree takes longer than routing does."""
    trees, features = model.all_trees, runnable_features(model)
    steps = _Steps(features)
    if len(trees) == 1 and isinstance(grown := trees[0], ArrayTree):
        arities, first_nodes = grown.arities, np.array([0, len(grown.arities)])
        sizes, cuts, links = steps.of_arrays(grown)
    else:
        arities = _lengths([node.conditions for tree in trees for node in tree.nodes])
        first_nodes = np.cumsum([0, *(len(tree.nodes) for tree in trees)])
        sizes, cuts, links = steps.of_arms([*chain.from_iterable(tree.arms for tree in trees)])
    splits, leaves = np.flatnonzero(arities > 0), np.flatnonzero(arities == 0)
    first_arms = np.append(0, arities.cumsum())[first_nodes]

    # Within a tree, later arms get earlier steps. An arm starts at the last of its own.
    passed = np.concatenate([[0], np.cumsum(sizes)])
    first_steps = len(leaves) + passed[first_arms]
    entries = np.repeat(first_steps[1:] - 1 + passed[first_arms[:-1]], np.diff(first_arms))
    entries -= passed[:-1]
    counts = arities[splits]
    ends = np.cumsum(counts)
    starts = np.empty(len(arities), np.intp)
    starts[leaves], starts[splits] = np.arange(len(leaves)), entries[ends - counts]

    children = starts[_children(arities, splits, len(trees))]
    last_children = ends + np.arange(len(ends))
    yes, no = np.delete(children, last_children), np.roll(entries, -1)
    no[ends - 1] = children[last_children]
    if len(cuts) > len(sizes):
        offsets = np.repeat(entries - sizes + 1, sizes)
        places = offsets + np.arange(len(cuts)) - np.repeat(passed[:-1], sizes)
        yes, no = np.repeat(yes, sizes), np.repeat(no, sizes)
    else:
        offsets = places = entries

    all_cuts = np.zeros(first_steps[-1])
    all_links = np.zeros((len(all_cuts), 4), np.uint32)
    all_cuts[places], all_links[places, 0] = cuts, links[0]
    for way, target in enumerate(links[1:], 1):
        onward = no + (target == _YES) * (yes - no)
        onward = np.where(target < 0, onward, offsets + target)
        all_links[places, way] = 4 * onward
        all_links[: len(leaves), way] = np.arange(0, 4 * len(leaves), 4)
    return Program(
        features,
        steps.numbering,
        all_cuts,
        all_links.ravel(),
        starts,
        starts[first_nodes[:-1]],
        np.searchsorted(leaves, first_nodes),
        first_steps,
    )


def stumps_of(model: Model, conditions: Iterable[Condition]) -> Model:
    """A tree for each condition on the model's features. Rows that meet it reach the first leaf."""
    leaves = Node(answer=0), Node(answer=1)
    return Model(model.features, tuple(Tree((Node((each,)), *leaves)) for each in conditions))


def _integers(numbers: list[int] | list[bool]) -> Indices:
    try:
        # Several times as fast as NumPy's own conversion.
        return np.frombuffer(bytes(numbers), np.uint8).astype(np.intp)
    except ValueError:
        return np.array(numbers, np.intp)


def _lengths(items: Sequence[Sequence[Any]]) -> Indices:
    return _integers([*map(len, items)])


def _children(arities: Indices, splits: Indices, trees: int) -> Indices:
    """Each split's children in turn, for trees that follow one another in preorder.

    A reader of the nodes keeps a stack of the children still to come. At any one height of that
    stack, the nodes come in the order in which they were pushed.
    """
    growth = arities - (arities == 0)
    heights = trees + np.cumsum(growth) - growth
    counts = arities[splits] + 1
    ends = np.cumsum(counts)
    pushed = np.repeat(heights[splits] + ends - 1, counts) - np.arange(counts.sum())
    pushed = np.concatenate([np.arange(trees, 0, -1), pushed])
    # NumPy sorts small integers in linear time.
    small = np.min_scalar_type(heights.max())
    nodes = np.empty(len(arities), np.intp)
    nodes[pushed.astype(small).argsort(kind="stable")] = heights.astype(small).argsort(
        kind="stable"
    )
    return nodes[trees:]


class _Steps:
    """Lowers conditions. A step leads to `_YES`, to `_NO`, or to an earlier one of its arm."""

    def __init__(self, features: Sequence[Feature]) -> None:
        self.positions = {feature.name: index for index, feature in enumerate(features)}
        self.numbering: tuple[Numbering, ...] = tuple({} for _ in features)
        self.steps: list[tuple[float, int, int, int, int]] = []

    def of_arms(self, arms: Sequence[Condition]) -> _Lowered:
        with suppress(AttributeError, ValueError):
            return self.of_thresholds(arms)
        is_plain = np.fromiter(map(_is_threshold, arms), bool, len(arms))
        others = [*compress(arms, ~is_plain)]
        lowered = {arm: self.of_arm(arm) for arm in dict.fromkeys(others)}
        own = [*map(lowered.__getitem__, others)]
        table = np.transpose([*chain.from_iterable(own)])
        rest = _lengths(own), table[0], table[1:].astype(np.intp)
        return _joined(is_plain, self.of_thresholds([*compress(arms, is_plain)]), rest)

    def of_arrays(self, tree: ArrayTree) -> _Lowered:
        names, columns, cuts, missing = tree.thresholds
        columns = np.array([self.positions.get(name, -1) for name in names], np.intp)[columns]
        plain = _single_steps(cuts, columns, np.ones_like(columns), missing)
        if not tree.others:
            return plain
        is_plain = np.ones(len(cuts) + len(tree.others), bool)
        is_plain[[*tree.others]] = False
        return _joined(is_plain, plain, self.of_arms([*tree.others.values()]))

    def of_thresholds(self, arms: Sequence[Any]) -> _Lowered:
        """One step for each. It raises unless every arm compares a number with one cut."""
        sets, positions = [arm.values for arm in arms], self.positions
        cuts = [cut for (cut,) in [values.cuts for values in sets]]
        columns = _integers([positions[arm.feature] for arm in arms])
        low, missing = _integers([x.low for x in sets]), _integers([x.missing for x in sets])
        return _single_steps(np.fromiter(cuts, np.float64, len(cuts)), columns, low, missing)

    def of_arm(self, condition: Condition) -> list[tuple[float, int, int, int, int]]:
        self.steps = []
        start = self.condition(condition, _YES, _NO)
        if not self.steps or start != len(self.steps) - 1:
            self.steps.append((0.0, 0, start, start, start))
        return self.steps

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
        self.steps.append((cuts[middle] if cuts else 0.0, column, below, above, missing))
        return len(self.steps) - 1


def _single_steps(
    cuts: NDArray[np.float64], columns: Indices, low: Indices, missing: NDArray[Any]
) -> _Lowered:
    return np.ones_like(columns), cuts, np.array([columns, _NO + low, _YES - low, _NO + missing])


def _joined(is_first: NDArray[np.bool_], first: _Lowered, second: _Lowered) -> _Lowered:
    """The steps of two lists of arms. `is_first` says which list each arm in turn comes from."""

    def mixed(chosen: NDArray[np.bool_], one: NDArray[Any], other: NDArray[Any]) -> NDArray[Any]:
        found = np.empty((*one.shape[:-1], len(chosen)), one.dtype)
        found[..., chosen], found[..., ~chosen] = one, other
        return found

    sizes = mixed(is_first, first[0], second[0])
    by_step = is_first.repeat(sizes)
    return sizes, mixed(by_step, first[1], second[1]), mixed(by_step, first[2], second[2])


def _is_threshold(condition: Condition) -> bool:
    values = condition.values if isinstance(condition, In) else None
    return isinstance(values, NumberSet) and len(values.cuts) == 1
