"""A tree that keeps the arrays that it was fitted in, and makes its nodes when they are asked for.

Making a large tree's nodes takes a third as long as growing it, and `predict` would only turn them
back into arrays.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulegen.collector import collector_paused
from rulegen.ir.conditions import Condition, In
from rulegen.ir.tree import Answer, Node, Tree
from rulegen.ir.values import NumberSet

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]


class Thresholds(NamedTuple):
    """Arms that take the values under a cut, and perhaps the missing. `columns` index `names`."""

    names: Sequence[str]
    columns: Ints
    cuts: NDArray[np.float64]
    missing: NDArray[np.bool_]


class Counts(NamedTuple):
    """A line for each node. From some lines, `fields` makes those of `Node` after its answer."""

    table: Floats
    fields: Callable[[Floats], Sequence[Iterable[Any]]]


class ArrayTree(Tree):
    """Each array is in preorder. `arities` counts each node's arms.

    `others` has, by ascending position among the arms, those that are not among the `thresholds`.
    `answers` are amounts, or positions in `classes`.
    """

    def __init__(
        self,
        arities: Ints,
        thresholds: Thresholds,
        others: Mapping[int, In],
        counts: Counts,
        answers: NDArray[np.float64],
        classes: tuple[Answer, ...],
        leaf_shares: Floats | None = None,
    ) -> None:
        self.leaf_shares = leaf_shares
        self.arities, self.thresholds, self.others = arities, thresholds, others
        self._counts, self._answers, self._classes = counts, answers, classes

    @cached_property
    def tested(self) -> set[str]:
        names, columns, *_ = self.thresholds
        cut = (names[at] for at in np.flatnonzero(np.bincount(columns)).tolist())
        return {*cut, *(arm.feature for arm in self.others.values())}

    @cached_property
    def leaves(self) -> list[int]:
        leaves: list[int] = np.flatnonzero(self.arities == 0).tolist()
        return leaves

    @cached_property
    def n_leaves(self) -> int:
        return int(np.count_nonzero(self.arities == 0))

    @cached_property
    def leaf_answers(self) -> Sequence[Answer | None]:
        return self._answers_at(np.flatnonzero(self.arities == 0))

    @cached_property
    def arms(self) -> list[Condition]:
        names, columns, cuts, missing = self.thresholds
        arms = np.empty(len(cuts) + len(self.others), object)
        plain = np.ones(len(arms), bool)
        arms[[*self.others]], plain[[*self.others]] = _objects(self.others.values()), False
        first, codes = _distinct([columns, cuts, missing])
        sets = map(NumberSet, zip(cuts[first].tolist()), repeat(True), missing[first].tolist())
        arms[plain] = _objects(map(In, np.array(names, object)[columns[first]], sets))[codes]
        found: list[Condition] = arms.tolist()
        return found

    @cached_property
    @collector_paused()
    def nodes(self) -> tuple[Node, ...]:  # type: ignore[override]
        """Leaves that are equal are made once."""
        splits, leaves = np.flatnonzero(self.arities), np.flatnonzero(self.arities == 0)
        arms, ends = tuple(self.arms), self.arities[splits].cumsum().tolist()
        conditions = map(arms.__getitem__, map(slice, [0, *ends], ends))
        first, codes = _distinct([*self._counts.table.take(leaves, 0).T, self._answers[leaves]])
        nodes = np.empty(len(self.arities), object)
        nodes[splits] = self._made(splits, conditions)
        nodes[leaves] = self._made(leaves[first], repeat(()))[codes]
        return tuple(nodes.tolist())

    def _made(self, places: Ints, conditions: Iterable[tuple[Condition, ...]]) -> NDArray[Any]:
        fields = self._counts.fields(self._counts.table.take(places, 0))
        return _objects(map(Node, conditions, self._answers_at(places), *fields))

    def _answers_at(self, places: Ints) -> list[Answer]:
        found = self._answers[places]
        named = np.array(self._classes, object)[found.astype(np.intp)] if self._classes else found
        answers: list[Answer] = named.tolist()
        return answers


def _objects(items: Iterable[object]) -> NDArray[np.object_]:
    return np.fromiter(items, object)


def _distinct(columns: Sequence[NDArray[Any]]) -> tuple[Ints, Ints]:
    """Of a table's distinct lines: where each stands, and for every line which one it is."""
    hashes = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        hashes += column.astype(np.float64).view(np.uint64)
        hashes ^= hashes >> np.uint64(29)
        hashes *= np.uint64(0xBF58476D1CE4E5B9)
        hashes ^= hashes >> np.uint64(32)
    codes, found = pd.factorize(hashes)
    places = np.empty(len(found), np.int64)
    places[codes] = np.arange(len(codes))
    chosen = places[codes]
    if all(np.array_equal(column[chosen], column) for column in columns):
        return places, codes
    return np.arange(len(codes)), np.arange(len(codes))
