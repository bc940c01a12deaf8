"""Small sums of trees that answer as a large one does, and their losses on held-out rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from rulegen.data.labels import LabelledRows, subset
from rulegen.execute.memory.metrics import Mask, NodeTotals, totals_by
from rulegen.ir.model import Model
from rulegen.ir.origin import Basis, Growth, Shrinkage
from rulegen.ir.tree import Stats
from rulegen.learn.kernels.layout import Floats, Ints, Ranks
from rulegen.learn.made_up import donors
from rulegen.learn.scorecard.card_lines import column_of, searchable_trees, with_neutral_lines
from rulegen.learn.scorecard.card_terms import Card, Limits, Term
from rulegen.learn.scorecard.fixed_lines import FixedLines
from rulegen.learn.scorecard.losses import (
    Logistic,
    Loss,
    Softmax,
    label_outcomes,
    link_for,
    loss_of,
)
from rulegen.learn.scorecard.points import layout_within, margins_of, own_scale
from rulegen.learn.scorecard.row_cells import CellAnswers, ModelCells, counted_rows
from rulegen.learn.scorecard.stepwise import BLOCK
from rulegen.solver.monotonicity import check_monotonicity

DEPTH = 8
# A larger table is sampled.
ROWS_TO_SEARCH = 40_000
# A small table gets made-up rows, each of which counts for less than a real one.
ENOUGH_ROWS, MOST_COPIES, MADE_UP_WEIGHT = 24_000, 12, 0.3
# A target is this part label at most, and half that where there are so many rows for each test.
LABEL_SHARE, ROWS_A_TEST = 0.6, 25
# An amount counts as no more than this many standard errors from the original's.
OUTLYING = 2
# A direction is tried on so many pairs of rows before a proof is sought.
_PAIRS, _COLUMNS_AT_ONCE = 200, 16
_MOST_OWN_TESTS = 30_000
# The normal quantile for a one-sided confidence of 95%.
_Z = 1.645


@dataclass(frozen=True, eq=False)
class Table:
    """Rows as cells, with the original's answers. `labelled` has their labels, if they have any.

    reached: whether the trees answer a row, and no override.
    """

    ranks: Ranks
    answers: CellAnswers
    weights: Floats
    counts: Floats
    reached: Mask
    labelled: LabelledRows | None = None

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def mattering(self) -> Floats:
        weights: Floats = self.weights * self.reached
        return weights if weights.any() else np.ones(len(self))

    def of(self, at: Ints | Ranks) -> "Table":
        return Table(
            self.ranks.take(at, 1),
            CellAnswers(*(each.take(at, -1) for each in self.answers)),
            self.weights.take(at),
            self.counts.take(at),
            self.reached.take(at),
            self.labelled and subset(self.labelled, at),
        )


class Imitator:
    """Cards that imitate `model`, whose final intercept and counts come from the `whole` table.

    Their tests cut no cell of the model's, and they keep the directions that it can be proved to.
    """

    def __init__(self, model: Model, cells: ModelCells, whole: Table, depth: int | None, seed: int):
        self.model, self.cells, self.whole, self.seed = model, cells, whole, seed
        self.link = link_for(model)
        deepest = max(max(tree.depths) for tree in model.trees)
        self.limits = Limits(min(deepest, DEPTH) if depth is None else depth)
        self.signs = self._directions()
        given = {each.column for each in model.characteristics if each.fixed}
        tables = {name: x for x in model.trees if (name := column_of(x)) and name in given}
        self.fixed = FixedLines(model, tables, cells.holding(whole.ranks, whole.counts, self.signs))
        self.limits = self.fixed.limits(self.limits)
        self.has_neutral_lines = any(x.neutral for tree in model.trees for x in tree.leaf_nodes)
        self.fixed_tests = 0
        if self.fixed:
            self.fixed_tests = cells.model.n_tests - sum(x.n_tests for x in searchable_trees(model))
        self.like = loss_of(self.link, whole.answers.outcomes, whole.mattering)

    def _directions(self) -> list[int]:
        """Those of the amount, or of the second class. A few rows rule most columns out."""
        columns, random = self.cells.columns, np.random.RandomState(0)
        signs = [0] * len(columns)
        if len(self.model.classes) > 2:
            return signs
        pairs = self.whole.ranks[:, random.randint(len(self.whole), size=_PAIRS).repeat(2)]
        ordered = [at for at, column in enumerate(columns) if column.ordered and column.size > 1]
        for first in range(0, len(ordered), _COLUMNS_AT_ONCE):
            some = ordered[first : first + _COLUMNS_AT_ONCE]
            rows = np.repeat(pairs[:, None], len(some), 1)
            for probe, at in enumerate(some):
                low = random.randint(columns[at].size - 1, size=_PAIRS)
                rows[at, probe, ::2], rows[at, probe, 1::2] = low, low + 1
            answers = self.cells.ask(rows.reshape(len(columns), -1)).outcomes[-1]
            for at, rises in zip(some, (answers[1::2] - answers[::2]).reshape(-1, _PAIRS)):
                signs[at] = self._direction(columns[at].column.name, rises)
        return signs

    def _direction(self, name: str, rises: Floats) -> int:
        model = self.model
        growth = model.origin.growth or Growth()
        second = model.classes[-1] if model.classes else None
        if name in (*growth.increasing, *growth.decreasing):
            flipped = model.decision.positive not in (None, second)
            return 1 if (name in growth.increasing) != flipped else -1
        for sign in (1, -1):
            if (sign * rises).min() > -1e-12 and check_monotonicity(
                self.cells.model, name, sign > 0, positive=second
            ).holds:
                return sign
        return 0

    def loss(self, table: Table, by_labels: bool = False) -> Loss:
        """Against the original's predictions, or against the labels."""
        outcomes, weights = table.answers.outcomes, table.mattering
        if by_labels and table.labelled:
            labels = label_outcomes(table.labelled, len(self.model.classes))
            # A label that the link cannot give says nothing about its scores.
            usable = labels.any(0) if self.model.classes else self.like.can_give(labels[0])
            outcomes = np.where(usable, labels, outcomes)
        return replace(loss_of(self.link, outcomes, weights, table.counts, self.like), drawn=False)

    @property
    def can_hold_own_trees(self) -> bool:
        """Whether a card can, of the model's link and size."""
        model, largest = self.model, max(tree.n_tests for tree in self.model.trees)
        return (
            model.link == self.link and largest <= BLOCK // 2 and model.n_tests <= _MOST_OWN_TESTS
        )

    def own_trees(self) -> list[Term]:
        return self.cells.own_trees(margins_of(self.like)[1] / self.model.score_scale)

    def card(self, table: Table, trees: Sequence[Term], size: int | None, cautious: bool) -> Card:
        """A card to search with. It uses the labels if its likely `size` is given.

        If `cautious` too, it leaves out what is no more than the noise in them.
        """
        random = np.random.RandomState(self.seed)
        if len(table) > ROWS_TO_SEARCH:
            table = table.of(np.sort(random.permutation(len(table))[:ROWS_TO_SEARCH]))
        loss, real, noise = self.loss(table), len(table), 0.0
        targets = loss.targets
        if size is not None and table.labelled:
            labels = self.loss(table, by_labels=True)
            errors = labels.targets - targets
            # A model that is off on average was fitted to something else, such as a quantile.
            bias, squares = (np.average(each, 1, loss.weights) for each in (errors, errors**2))
            if (bias**2 <= squares * (9 / real + 1e-3)).all():
                furthest = np.inf if self.model.classes else OUTLYING * math.sqrt(squares[0])
                share = LABEL_SHARE * real / (real + ROWS_A_TEST * size)
                noise = self._noise_of_a_row(labels, loss.scores_for(targets)) if cautious else 0
                targets = targets + share * errors.clip(-furthest, furthest)
        count = max(min(ENOUGH_ROWS, MOST_COPIES * real), real)
        origins = np.arange(count) % real
        ranks = np.take_along_axis(table.ranks, donors(real, count, len(table.ranks), self.seed), 1)
        if count > real:
            asked = loss_of(self.link, self.cells.ask(ranks[:, real:]).outcomes, like=loss)
            targets = np.hstack([targets, asked.targets])
        is_real = np.arange(count) < real
        weights = loss.weights[origins] * np.where(is_real, 1, MADE_UP_WEIGHT)
        # Every leaf needs a real row.
        counts = loss.counts[origins] * np.where(is_real, 1, 1e-6)
        noise *= weights.sum()
        loss = replace(loss, targets=targets, weights=weights, counts=counts, label_noise=noise)
        columns = self.cells.holding(ranks, loss.counts, self.signs)
        return Card(columns, loss, self.limits, trees, self.fixed.terms(columns, loss))

    def _noise_of_a_row(self, labels: Loss, original: Floats) -> float:
        """The labels' dispersion, over the rows that the original learnt from. 0 if it is unknown.

        An original that overfits hides the dispersion of amounts in part, which errs towards it.
        """
        model, share = self.model, float(np.average(labels.targets[0], weights=labels.weights))
        # XGBoost records only hessians. Its first tree's are those of the mean.
        hessian = sum(x.cover.hessian or 0 for x in model.trees[0].leaf_nodes if x.cover)
        rows = counted_rows(model) or hessian / (share * (1 - share) or 1 if model.classes else 1)
        noise = 1 if model.classes else labels.noise(*labels.derivatives(original))
        return noise / max(rows, labels.counts.sum()) if rows else 0

    def finished(self, trees: Sequence[Term], size: int, rows_each: float = 1) -> Model:
        """The trees as a model with the original's mean prediction. Counts are scaled up."""
        whole, model, loss = self.whole, self.model, self.loss(self.whole)
        columns = self.cells.holding(whole.ranks, loss.counts, self.signs)
        card = Card(columns, loss, self.limits, trees, self.fixed.terms(columns, loss))
        card.fit([], 1e-9)
        outcomes = whole.answers.outcomes
        if whole.labelled:
            outcomes = label_outcomes(whole.labelled, len(model.classes))

        def count(leaves: Ints, size: int) -> Sequence[Stats | None]:
            """Without labels, a row is taken to be as the original expects."""
            if not rows_each:
                return [None] * size
            held = np.bincount(leaves, whole.counts, size)
            rows = np.rint(held * rows_each).clip(held > 0)
            weights = whole.weights * (rows / np.maximum(held, 1))[leaves]
            if model.classes:
                by_class = [np.bincount(leaves, weights * line, size) for line in outcomes]
                return NodeTotals(np.column_stack([rows, *np.round(by_class, 9)]), False).to_stats()
            amounts = LabelledRows(pd.DataFrame(), "", "regression", (), outcomes[0], weights)
            totals = totals_by(leaves, size, amounts)
            totals.sums[:, 0] = rows
            return totals.to_stats()

        if self.fixed:
            pruned = self.fixed.model(
                card,
                max(size, self.fixed.required) + self.fixed_tests,
                partial(own_scale, model),
                count,
            )
        else:
            pruned = layout_within(size, card, model).model(own_scale(model, card), count)
        if not self.has_neutral_lines:
            return pruned
        return with_neutral_lines(pruned, own_scale(model, card).digits)


class Judge:
    """Losses on some rows: against their labels if `by_labels`, or else against the original."""

    def __init__(self, imitator: Imitator, table: Table, name: str, by_labels: bool) -> None:
        self.imitator, self.table, self.name, self.by_labels = imitator, table, name, by_labels
        own, labels = self.both = imitator.loss(table), imitator.loss(table, by_labels=True)
        self.loss = labels if by_labels else own
        self.original = self._scores(table.answers)
        self.basis: Basis = "labels" if by_labels else "predictions"
        self.floor = 0.0
        if not (by_labels or isinstance(own, Logistic | Softmax)):
            # The original has no loss against its own amounts. So it is given its loss against the
            # labels, and without those the loss of always answering the mean.
            self.floor = labels.reported(self.original)
            if not table.labelled:
                self.basis, self.floor = "spread", own.reported(own.start()[:, None])
        self.before = self.of_scores(self.original)

    def _scores(self, answers: CellAnswers) -> Floats:
        targets = loss_of(self.imitator.link, answers.outcomes, like=self.loss).targets
        return self.loss.scores_for(targets)

    def of_scores(self, scores: Floats) -> float:
        return self.floor + self.loss.reported(scores)

    def scores_of(self, card: Card) -> Floats:
        ranks = self.table.ranks
        return card.scores_on(lambda test: test.passes.take(ranks[test.column]), len(self.table))

    def misfits(self, scores: Floats) -> Floats:
        """Each row's loss against both the original and any label, since a card aims between."""
        own, labels = self.both
        return (own.by_row(scores) + labels.by_row(scores)) * own.weights

    def verdict(self, pruned: Model, curve: dict[int, float]) -> Shrinkage:
        table, model = self.table, self.imitator.model
        answers = self.imitator.cells.ask(table.ranks, pruned)
        after, rows = self.of_scores(self._scores(answers)), float(table.counts.sum())
        changed = most = None
        if model.classes:
            differs = table.answers.labels != answers.labels
            changed = float(table.counts[differs & table.reached].sum() / rows)
            most = _upper_limit(changed, rows)
        points = curve | {pruned.n_tests: after, model.n_tests: self.before}
        curve_points = tuple((size, _short(loss)) for size, loss in sorted(points.items()))
        return Shrinkage(
            self.loss.name,
            self.name,
            self.basis,
            _short(self.before),
            _short(after),
            curve_points,
            changed,
            most,
        )


def _short(number: float) -> float:
    return float(f"{number:.7g}")


def _upper_limit(share: float, rows: float) -> float:
    """Wilson's."""
    spread = _Z * math.sqrt(share * (1 - share) / rows + (_Z / rows) ** 2 / 4)
    return min((share + _Z**2 / rows / 2 + spread) / (1 + _Z**2 / rows), 1.0)
