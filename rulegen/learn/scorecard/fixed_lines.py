"""Search around what a card file fixes, and put the two together."""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from operator import or_

import numpy as np

from rulegen.errors import RulegenError, option, plural
from rulegen.ir.conditions import In
from rulegen.ir.model import Model
from rulegen.ir.scaling import special_codes
from rulegen.ir.tree import Node, Tree
from rulegen.ir.values import ValueSet
from rulegen.learn.kernels.layout import Ints
from rulegen.learn.scorecard.bins import RankedColumn, RankTest
from rulegen.learn.scorecard.card_lines import (
    column_of,
    special_table,
    values_by_leaf,
    with_special_lines,
)
from rulegen.learn.scorecard.card_terms import Card, Limits, Term
from rulegen.learn.scorecard.losses import Loss
from rulegen.learn.scorecard.moving import move_cut
from rulegen.learn.scorecard.points import Count, Units, layout_within
from rulegen.learn.scorecard.refitting import refitted_card, spread_of, table_steps
from rulegen.learn.scorecard.stepwise import grow, shrink

# Special codes alone bring their column into the card if they gain this much each.
_LEAST_GAIN = 4.0


class FixedLines:
    """The `tables` that are given, and the special codes and required columns of `schema`."""

    def __init__(
        self, schema: Model, tables: Mapping[str, Tree], columns: Sequence[RankedColumn]
    ) -> None:
        self.schema, self.tables = schema, tables
        self.places = {column.column.name: at for at, column in enumerate(columns)}
        self.directions = {x.column.name: x.direction for x in columns if x.direction}
        self.known = [each for each in schema.characteristics if each.column in self.places]
        self.required = sum(each.required and not each.fixed for each in self.known)

    def __bool__(self) -> bool:
        return any(each.special or each.fixed or each.required for each in self.known)

    def limits(self, limits: Limits) -> Limits:
        return limits._replace(barred=tuple(self.places[name] for name in self.tables))

    def terms(self, columns: Sequence[RankedColumn], loss: Loss) -> list[Term]:
        """The terms that every fit includes."""
        found: list[tuple[str, ValueSet, int]] = []
        for each in self.known:
            found += [(each.column, code, 0) for code in special_codes(self.schema, each.column)]
        for name, table in self.tables.items():
            lines = values_by_leaf(table, self.schema.schema[name])
            for leaves, direction in table_steps(self.schema, table, self.directions)[0]:
                found.append((name, reduce(or_, (lines[at] for at in leaves)), direction))
        terms = []
        for name, values, direction in dict.fromkeys(found):
            column = columns[at := self.places[name]]
            test = RankTest(at, column.passes(values), None, direction, values)
            marked = bool(2 * column.counts[test.passes].sum() <= column.counts.sum())
            terms.append(Term(test, np.zeros(len(loss.targets)), marked=marked))
        return terms

    def model(
        self, card: Card, budget: int, scale_for: Callable[[Card], Units], count: Count
    ) -> Model:
        """The card's tests and these lines, within the budget, with their points fitted again."""
        trees = self._trees(card, budget)
        leaves = [self._leaves(card, tree) for tree in trees]
        model = refitted_card(
            self.schema.replace(trees=tuple(trees)),
            leaves,
            card.loss,
            self.directions,
            scale_for,
            count,
        )
        return model.replace(trees=tuple(sorted(model.trees, key=_spread, reverse=True)))

    def _trees(self, card: Card, budget: int) -> list[Tree]:
        blank = Node(scores=(0.0,) * len(card.base))
        tables, left_out = dict(self.tables), set[str]()
        while True:
            found = layout_within(budget, card, self.schema).blank_trees()
            tested = {name for tree in (*found, *tables.values()) for name in tree.tested}
            if absent := [x.column for x in self.known if x.required and x.column not in tested]:
                tables[absent[0]] = self._required_table(card, absent[0], blank)
                continue
            found += tables.values()
            gains, tabled = _gains(card), {*map(column_of, found)}
            optional = {
                each.column: np.mean([gains.get(x, 0) for x in self._given(card, each.column)])
                for each in self.known
                if each.special and each.column not in tabled | left_out
            }
            optional = {
                x: gain for x, gain in optional.items() if x in tested or gain > _LEAST_GAIN
            }
            found += [special_table(self.schema, name, blank) for name in optional]
            trees = with_special_lines(self.schema, found, blank) or [Tree((blank,))]
            if (tests := sum(tree.n_tests for tree in trees)) <= budget:
                return trees
            weakest = min((gains[term] for term in card.terms), default=np.inf)
            if optional and min(optional.values()) < weakest:
                left_out.add(min(optional, key=optional.__getitem__))
            elif card.terms:
                shrink(card, len(card.terms) - 1)
            else:
                raise too_many_fixed(tests)

    def _given(self, card: Card, name: str) -> list[Term]:
        return [term for term in card.given if term.test.column == self.places[name]]

    def _required_table(self, card: Card, name: str, blank: Node) -> Tree:
        """The column's best test. If none helps, one that parts its rows about evenly."""
        column, limits = card.columns[at := self.places[name]], card.limits
        others = tuple(place for place in range(len(card.columns)) if place != at)
        card.limits = limits._replace(depth=1, barred=others)
        next(grow(card, len(card.terms) + 1), None)
        card.limits = limits
        if term := next((x for x in card.trees if x.test.column == at), None):
            move_cut(card, term)
            test = term.test
            card.drop(term)
        else:
            counts = column.counts[:-1].copy()
            for code in special_codes(self.schema, name):
                counts[column.passes(code)[:-1]] = 0
            if len(held := np.flatnonzero(counts)) < 2:
                raise RulegenError(f"The card file requires {name!r}, but it holds only one value.")
            middle = min(np.searchsorted(counts.cumsum(), counts.sum() / 2), held[-2])
            test = column.test_of(at, np.arange(column.size + 1) <= middle)
        return Tree((Node((column.condition(test),)), blank, blank))

    def _leaves(self, card: Card, tree: Tree) -> Ints:
        """Each row's place among the tree's leaves."""
        leaves = np.zeros(len(card.loss.weights), np.int64)
        rows = {0: np.arange(len(leaves))}
        for index, node in enumerate(tree.nodes):
            left, children = rows.pop(index), tree.children(index)
            for test, child in zip(node.conditions, children):
                assert isinstance(test, In)
                column = card.columns[self.places[test.feature]]
                passed = column.passes(test.values).take(column.ranks.take(left))
                rows[child], left = left[passed], left[~passed]
            if children:
                rows[children[-1]] = left
            else:
                leaves[left] = tree.leaves.index(index)
        return leaves


def too_many_fixed(tests: int) -> RulegenError:
    return RulegenError(
        f"What the card file fixes takes {plural(tests, 'test')}. Raise {option('max_tests')} to "
        "that, or fix less."
    )


def _gains(card: Card) -> dict[Term, float]:
    """Wald's statistic for each term."""
    fit = card.fit(card.trees)
    variances = fit.covariance.diagonal()[1:] * card.noise
    return {x: float((x.coefficient**2).sum() / v) for x, v in zip(fit.terms, variances)}


def _spread(tree: Tree) -> float:
    """The tables that matter most come first."""
    weights = [sum(node.stats.weights) if node.stats else 1 for node in tree.leaf_nodes]
    scores = np.array([node.scores for node in tree.leaf_nodes])
    return float(np.float32(spread_of(scores, np.array(weights))))
