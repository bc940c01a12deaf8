"""The splits made so far, as the emitted CASE that takes a coded row to its node."""

from collections.abc import Sequence

import numpy as np

from rulegen.backends.options import Options
from rulegen.backends.sql import emit_sql
from rulegen.ir import builder
from rulegen.ir.conditions import Condition, In, all_of
from rulegen.ir.schema import Feature
from rulegen.ir.tree import Assumptions, Tree
from rulegen.ir.values import NumberSet, everything, points
from rulegen.pruning.totals import Ints, Mask
from rulegen.training.kernels.layout import Splits
from rulegen.warehouse.bins import Bins
from rulegen.warehouse.coding import code_name

# The slot of a row whose node is not being counted. It stays negative with one added.
NO_SLOT = -2


class Router:
    def __init__(self, columns: Sequence[Bins], has_missing: Mask, dialect: str) -> None:
        self.columns, self.has_missing, self.dialect = columns, has_missing, dialect
        # For each level, its splits: the node, its first child, and its conditions.
        self.levels: list[list[tuple[int, int, list[Condition]]]] = []

    def extend(self, splits: Splits) -> list[Ints]:
        """Add a level. Gives, for each split, the branch that each code takes."""
        branches = [self._branches(splits, at) for at in range(len(splits.nodes))]
        conditions = map(self._conditions, splits.columns, branches, splits.branches)
        first_children = splits.branches.cumsum() - splits.branches
        self.levels.append([*zip(splits.nodes.tolist(), first_children.tolist(), conditions)])
        return branches

    def cases(self, nodes: Ints) -> dict[int, str]:
        """For each root above one of these nodes of the last level, SQL for twice a row's node."""
        drafts = {node: builder.leaf(2 * node) for node in nodes.tolist()}
        elsewhere = builder.leaf(NO_SLOT)
        for level in reversed(self.levels):
            below, drafts = drafts, {}
            for node, first, conditions in level:
                children = [below.get(first + at, elsewhere) for at in range(len(conditions) + 1)]
                if any(child is not elsewhere for child in children):
                    drafts[node] = builder.split(zip(conditions, children), children[-1])
        return {root: self._emitted(draft) for root, draft in drafts.items()}

    def _emitted(self, draft: builder.Draft) -> str:
        # Codes are never NULL or NaN. Saying so spares every guard.
        names = map(code_name, range(len(self.columns)))
        features = tuple(Feature(name, "number", nan_is_largest=True) for name in names)
        tree = Tree(features, builder.flatten(draft))
        present = [In(f.name, everything(True).with_missing(False)) for f in tree.used_features]
        tree = tree.replace(assumptions=Assumptions(all_of(present)))
        return emit_sql(tree, Options(self.dialect, optimize=False), check_types=False)

    def _branches(self, splits: Splits, at: int) -> Ints:
        column = splits.columns[at]
        bins, routes = (
            self.columns[column],
            splits.routes[splits.bounds[at] : splits.bounds[at + 1]],
        )
        if bins.scale.categories is None:
            # Only held-out rows can fall between a cut's ranks.
            of_ranks = np.searchsorted(routes.sum(1) // 2, np.arange(bins.size))
        else:
            of_ranks = np.full(bins.size, splits.largest[at])
            of_ranks[routes[:, 0]] = routes[:, 1]
        # Where nothing is missing, code 0 goes the way that needs no test.
        return np.append(splits.missing[at] if self.has_missing[column] else of_ranks[0], of_ranks)

    def _conditions(self, column: int, branches: Ints, count: int) -> list[Condition]:
        ordered = self.columns[column].scale.categories is None
        sets = (_codes(branches == branch, ordered) for branch in range(count - 1))
        return [In(code_name(column), codes) for codes in sets]


def _codes(members: Mask, ordered: bool) -> NumberSet:
    if not ordered:
        return points(np.flatnonzero(members).astype(float).tolist())
    cuts = np.flatnonzero(np.diff(members)) + 1.0
    return NumberSet(tuple(cuts.tolist()), bool(members[0]))
