"""Rows as a model sees them: for each column, the cell between the model's own tests.

The model answers alike for all the values of a cell. So a row of cells can be made up and scored,
whatever expressions and cleaning lie behind the features.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rulegen.data.columns import Column, column_as
from rulegen.errors import RulegenError, option
from rulegen.execute.memory.metrics import Mask, predict_rows
from rulegen.ir.conditions import In, any_of
from rulegen.ir.model import Assumptions, Model
from rulegen.ir.schema import Feature
from rulegen.ir.tree import Node, Tree
from rulegen.ir.values import CategorySet, NumberSet, ValueSet, after, before
from rulegen.learn.kernels.layout import Floats, Ints, Ranks
from rulegen.learn.scorecard.bins import RankedColumn
from rulegen.learn.scorecard.card_lines import searchable_trees
from rulegen.learn.scorecard.card_terms import Term
from rulegen.rules.effects import node_weights

# Rows are drawn from a model's counts by matching them to this many splits, a tree at a time.
_SPLITS_TO_MATCH = 6_000
_MOST_PASSES = 5


class CellAnswers(NamedTuple):
    """For each row, its class's position or its amount. `outcomes` are as `loss_of` takes them."""

    labels: Floats
    outcomes: Floats


class ModelCells:
    """Ranks have a line for each of `columns`, which hold no rows themselves."""

    def __init__(self, model: Model) -> None:
        self.model = model = model.replace(overrides=None)
        sets: dict[str, set[ValueSet]] = defaultdict(set)
        for test in model.tests():
            sets[test.feature].add(test.values)
        self.features = model.used_features
        self.columns = [_cells_of(feature, sets[feature.name]) for feature in self.features]
        self._plain = tuple(
            Feature(each.name, "number" if each.ordered else each.kind) for each in self.features
        )
        self._original = self._reading_cells(model)

    def ranks_of(self, frame: pd.DataFrame) -> Ranks:
        pairs = zip(self.features, self.columns)
        lines = [_ranks(cells, column_as(feature, frame)) for feature, cells in pairs]
        return np.array(lines, np.uint32).reshape(len(lines), len(frame))

    def _reading_cells(self, model: Model) -> Model:
        return model.replace(features=self._plain, overrides=None, assumptions=Assumptions())

    def ask(self, ranks: Ranks, model: Model | None = None) -> CellAnswers:
        """The answers of the model, or of another that cuts no cell."""
        values = {c.column.name: _values(c, line) for c, line in zip(self.columns, ranks)}
        frame = pd.DataFrame(values, pd.RangeIndex(ranks.shape[1]), copy=False)
        plain, classes = self._reading_cells(model) if model else self._original, self.model.classes
        labels, shares = predict_rows(
            plain, frame, "probabilities" if classes else "label", classes
        )
        return CellAnswers(
            labels, labels[None] if shares is None else np.ascontiguousarray(shares.T)
        )

    def own_trees(self, unit: float) -> list[Term]:
        """The model's trees as terms, whose coefficients count in `unit`s of its sums.

        There are none if some test is neither a cut nor a subset.
        """
        places = {feature.name: at for at, feature in enumerate(self.features)}
        trees: list[Term] = []
        for tree in searchable_trees(self.model):
            below: dict[int, tuple[Term | None, bool]] = {0: (None, True)}
            # As separate steps, any edge of a table's bands can be dropped.
            is_table = (
                len(tree.leaves) == len(tree.nodes) - 1
                and len({t.feature for t in tree.tests()}) == 1
            )
            for index, node in enumerate(tree.nodes):
                (parent, side), children = below[index], tree.children(index)
                for arm, condition in enumerate(node.conditions):
                    condition = any_of(node.conditions[: arm + 1]) if is_table else condition
                    if not isinstance(condition, In):
                        return []
                    column = self.columns[at := places[condition.feature]]
                    passes = column.passes(condition.values)
                    if column.ordered and np.count_nonzero(np.diff(passes[:-1])) > 1:
                        return []
                    # The low values pass a cut.
                    kept = bool(passes[0] or not column.ordered)
                    # Where no later term adds anything, a row goes on to a split's last leaf.
                    rest = children[arm + 1] if is_table else index
                    ends = (tree.nodes[tree.ends[each] - 1] for each in (children[arm], rest))
                    mine, others = np.array([leaf.scores for leaf in ends]) / unit
                    step = mine - others
                    term = Term(column.test_of(at, passes == kept), step, parent, side, marked=kept)
                    if parent:
                        parent.children[side] = term
                    else:
                        trees.append(term)
                    below[children[arm]] = term, kept
                    parent, side = (None, True) if is_table else (term, not kept)
                if children:
                    below[children[-1]] = parent, side
        return trees

    def holding(self, ranks: Ranks, counts: Floats, signs: Sequence[int]) -> list[RankedColumn]:
        return [
            replace(column, ranks=line, row_counts=counts, direction=sign)
            for column, line, sign in zip(self.columns, np.ascontiguousarray(ranks), signs)
        ]

    def drawn(self, count: int, seed: int) -> Ranks:
        """Rows that reach the trees' leaves in about the shares that their counts record.

        They start at random. At each split, rows on a side that has too many take the tested value
        of a row on the other side. The first trees matter most, and so have the last word.
        """
        trees, random = self.model.trees, np.random.RandomState(seed)
        if not all(node.cover or node.stats for tree in trees for node in tree.leaf_nodes):
            raise RulegenError(f"This model carries no counts to prune by. Give {option('data')}.")
        sizes = [c.size + (not each.complete) for c, each in zip(self.columns, self.features)]
        ranks = np.array([random.randint(size, size=count) for size in sizes], np.uint32)
        places = {feature.name: at for at, feature in enumerate(self.features)}
        passes = cache(lambda test: self.columns[places[test.feature]].passes(test.values))

        def match(tree: Tree) -> None:
            weights = [0 if x.conditions else w for x, w in zip(tree.nodes, node_weights(tree))]
            until = np.cumsum([0, *weights]).tolist()
            waiting: list[tuple[int, Ints, dict[int, Mask]]] = [(0, np.arange(count), {})]
            for index, rows, box in waiting:
                conditions, children = tree.nodes[index].conditions, tree.children(index)
                for test, child in zip(conditions, children):
                    whole = until[tree.ends[index]] - until[child]
                    if not (isinstance(test, In) and whole and len(rows) > 20):
                        break
                    at, mask = places[test.feature], passes(test)
                    share, allowed = (
                        (until[tree.ends[child]] - until[child]) / whole,
                        box.get(at, True),
                    )
                    passed = _balance(ranks[at], rows, mask, allowed, share, random)
                    waiting.append((child, rows[passed], box | {at: allowed & mask}))
                    rows, box = rows[~passed], box | {at: allowed & ~mask}
                else:
                    waiting += [(child, rows, box) for child in children[-1:]]

        splits = np.cumsum([len(tree.arms) for tree in trees * _MOST_PASSES])
        for tree in reversed(
            (trees * _MOST_PASSES)[: 1 + np.searchsorted(splits, _SPLITS_TO_MATCH)]
        ):
            match(tree)
        return ranks


def counted_rows(model: Model) -> float:
    """The most rows that any tree counts. It is 0 if some tree has only hessians."""

    def rows(leaf: Node) -> float:
        if leaf.cover:
            return leaf.cover.rows or leaf.cover.weight * (leaf.cover.hessian is None)
        return leaf.stats.rows if leaf.stats else 0

    totals = [sum(map(rows, tree.leaf_nodes)) for tree in model.trees if tree.arms]
    return max(totals, default=0) * all(totals)


def _balance(
    ranks: Ranks,
    rows: Ints,
    passes: Mask,
    allowed: Any,
    share: float,
    random: np.random.RandomState,
) -> Mask:
    """Change the ranks of some of these rows, so that a share of them pass. Gives which do."""
    held = ranks.take(rows)
    passed: Mask = passes.take(held)
    wanted = round(share * len(rows)) - np.count_nonzero(passed)
    short = passed == (wanted > 0)
    donors = held[short] if short.any() else np.flatnonzero((passes == (wanted > 0)) & allowed)
    if wanted and len(donors):
        others = np.flatnonzero(~short)
        moved = others[random.randint(len(others), size=abs(wanted))]
        ranks[rows[moved]] = donors[random.randint(len(donors), size=len(moved))]
        passed[moved] = wanted > 0
    return passed


def _cells_of(feature: Feature, sets: set[ValueSet]) -> RankedColumn:
    """Categories in no order start with one that stands for all those that no test names."""
    numbers = [values for values in sets if isinstance(values, NumberSet)]
    cuts = sorted({cut for values in numbers for cut in values.cuts})
    levels: Any
    if feature.kind == "boolean":
        levels = (False, True)
    elif not feature.ordered:
        named = {x for values in sets if isinstance(values, CategorySet) for x in values.members}
        other = "?" * (1 + max(map(len, map(str, named)), default=0))
        levels = (other, *(feature.order or sorted(named)))
        if feature.order and named <= {*feature.order}:
            levels = feature.order
    elif cuts and all(map(_is_points, numbers)) and feature.kind == "number":
        listed = sorted({cut for values in numbers for cut in values.cuts[::2]})
        levels = (before(listed[0]), *listed)
    else:
        column = Column(feature.name, feature.kind, np.empty(0))
        return RankedColumn(
            column, np.array([-math.inf, *cuts]), np.empty(0, np.uint32), fixed=True
        )
    in_order = levels is feature.order or feature.kind == "boolean"
    column = Column(feature.name, feature.kind, np.empty(0), levels, in_order)
    return RankedColumn(column, levels, np.empty(0, np.uint32), fixed=True)


def _is_points(values: NumberSet) -> bool:
    return [*map(after, values.cuts[::2])] == [*values.cuts[1::2]]


def _ranks(cells: RankedColumn, column: Column) -> Ints:
    if cells.column.categories is None:
        ranks = np.searchsorted(cells.levels, column.values, "right") - 1
        return np.where(column.missing, cells.size, ranks)
    column, places = column.as_categories(), {x: at for at, x in enumerate(cells.levels)}
    # A category outside an order is like a missing one: the order says nothing of it.
    other = cells.size if cells.ordered else 0
    ranks = np.array([*(places.get(x, other) for x in column.categories or ()), cells.size])
    return ranks.take(column.values)


def _values(cells: RankedColumn, ranks: Ranks) -> Any:
    """A value from each cell."""
    if cells.column.kind == "text":
        codes = np.where(ranks == cells.size, -1, ranks.astype(np.int64))
        return pd.Categorical.from_codes(codes, cells.levels)
    return np.append(np.array(cells.levels, float), np.nan).take(ranks)
