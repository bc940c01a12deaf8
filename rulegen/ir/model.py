"""The tree: a flat, frozen tuple of nodes in preorder, with what is known about it."""

import importlib
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, Literal, get_args

from msgspec import Struct
from msgspec.structs import replace

from rulegen.errors import plural
from rulegen.ir.conditions import ALWAYS, Condition, In, all_of, count_tests, tests_of
from rulegen.ir.origin import Origin
from rulegen.ir.schema import Feature, SqlLiterals
from rulegen.ir.tree import Answer, Node

Task = Literal["classification", "regression"]
TASKS: tuple[Task, ...] = get_args(Task)


class Assumptions(Struct, frozen=True):
    """What the user promised about rows. Answers are preserved only for rows that keep to it.

    `decimals` pairs a column with its decimal places: 0 for whole numbers.
    """

    condition: Condition = ALWAYS
    decimals: tuple[tuple[str, int], ...] = ()
    gaps_filled: bool = False


class Model(Struct, frozen=True, dict=True):
    """A decision tree. Parents come before children, so bottom-up work is a reversed loop.

    task: None for imported rules whose answers are all integers, which could be either.
    classes: every label, in the order of `Stats.weights`; empty unless it is classification.
    criterion: the impurity that grew it: gini, entropy, squared_error or another loss.
    optimized_for: the output that the optimiser preserved, if it has run.
    literals: the answers as imported SQL wrote them.
    """

    features: tuple[Feature, ...]
    nodes: tuple[Node, ...]
    task: Task | None = None
    classes: tuple[Answer, ...] = ()
    target: str | None = None
    criterion: str | None = None
    optimized_for: Literal["label", "probabilities"] | None = None
    assumptions: Assumptions = Assumptions()
    origin: Origin = Origin()
    literals: SqlLiterals | None = None

    @cached_property
    def ends(self) -> list[int]:
        """For each node, the position just past its subtree."""
        ends = list(range(1, len(self.nodes) + 1))
        for index in range(len(ends) - 1, -1, -1):
            if conditions := self.nodes[index].conditions:
                end = ends[index + 1]
                for _ in conditions:
                    end = ends[end]
                ends[index] = end
        return ends

    def children(self, index: int) -> list[int]:
        ends = self.ends
        found, child = [], index + 1
        while child < ends[index]:
            found.append(child)
            child = ends[child]
        return found

    @cached_property
    def parents(self) -> list[int]:
        """For each node, its parent's position; -1 for the root."""
        parents, waiting = [], [-1]
        for index, node in enumerate(self.nodes):
            parents.append(waiting.pop())
            if node.conditions:
                waiting += [index] * (len(node.conditions) + 1)
        return parents

    @cached_property
    def depths(self) -> list[int]:
        depths = [0]
        for parent in self.parents[1:]:
            depths.append(depths[parent] + 1)
        return depths

    @cached_property
    def leaves(self) -> list[int]:
        return [index for index, node in enumerate(self.nodes) if not node.conditions]

    @cached_property
    def leaf_nodes(self) -> list[Node]:
        return [self.nodes[leaf] for leaf in self.leaves]

    def answers(self) -> Iterator[Answer]:
        """Every answer that a node holds, in preorder, with repeats."""
        return (node.answer for node in self.nodes if node.answer is not None)

    def conditions(self) -> Iterator[Condition]:
        return (condition for node in self.nodes for condition in node.conditions)

    def tests(self) -> Iterator[In]:
        """Every test of one column, in preorder, with repeats."""
        for condition in self.conditions():
            if isinstance(condition, In):
                yield condition
            else:
                yield from tests_of(condition)

    @cached_property
    def schema(self) -> dict[str, Feature]:
        return {feature.name: feature for feature in self.features}

    @cached_property
    def used_features(self) -> tuple[Feature, ...]:
        """The features that some condition reads, in the order of `features`."""
        used = {test.feature for test in self.tests()}
        return tuple(feature for feature in self.features if feature.name in used)

    @cached_property
    def n_rules(self) -> int:
        """Answers written out. A gap is not a rule."""
        return sum(self.nodes[leaf].answer is not None for leaf in self.leaves)

    @cached_property
    def n_tests(self) -> int:
        """Comparisons and set lookups."""
        return sum(map(count_tests, self.conditions()))

    def replace(self, **changes: Any) -> "Model":
        return replace(self, **changes)

    def with_origin(self, **changes: Any) -> "Model":
        return self.replace(origin=replace(self.origin, **changes))

    def with_step(self, step: str) -> "Model":
        """The tree with one more phrase in its history."""
        return self.with_origin(steps=(*self.origin.steps, step))

    def __repr__(self) -> str:
        subject = f" for {self.target!r}" if self.target else ""
        return f"<Tree{subject}: {plural(self.n_rules, 'rule')}, {plural(self.n_tests, 'test')}>"

    def _repr_html_(self) -> str:
        # Found by name when a notebook asks, so that the IR depends on nothing above it.
        return str(importlib.import_module("rulegen.reporting.notebook").tree_html(self))


def combine_assumptions(parts: Sequence[Assumptions]) -> Assumptions:
    """Rows keep to the result exactly when they keep to every part."""
    # Most places first, so that the fewest is the one that stays.
    decimals = dict(sorted((pair for part in parts for pair in part.decimals), reverse=True))
    return Assumptions(
        all_of(part.condition for part in parts),
        tuple(sorted(decimals.items())),
        any(part.gaps_filled for part in parts),
    )


def limits_rows(assumptions: Assumptions) -> bool:
    return assumptions.condition != ALWAYS or bool(assumptions.decimals)
