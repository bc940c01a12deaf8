"""Train a scorecard: check its options, choose its size on held-out rows, and build the model."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulegen.data.labels import LabelledRows, subset
from rulegen.errors import RulegenError, plural
from rulegen.execute.memory.metrics import Mask, predict_groups
from rulegen.execute.memory.routing import leaf_ranks
from rulegen.ir.conditions import And, Condition, In
from rulegen.ir.model import Decision, Model
from rulegen.ir.origin import Score
from rulegen.ir.tree import Node
from rulegen.ir.values import everything
from rulegen.learn.config import constraint_steps, fold_count, growth_record
from rulegen.learn.decisions import Goal, with_flag_rate
from rulegen.learn.folds import fold_rows, holdout_of
from rulegen.learn.kernels.layout import Floats
from rulegen.learn.leaves import pooled_score, with_decision_step
from rulegen.learn.problem import Problem
from rulegen.learn.pruning.pruner import VALIDATION
from rulegen.learn.scorecard.bins import ranked
from rulegen.learn.scorecard.losses import Loss, loss_of
from rulegen.learn.scorecard.points import Layout
from rulegen.learn.scorecard.search import Card, Limits, Term, cut_back, grow, with_spare
from rulegen.options import TrainOptions, flag

Positions = NDArray[Any]
# A card's terms and their coefficients, at some point of its growth.
Stage = tuple[list[Term], Floats]

# Without --max-tests, held-out rows choose among cards of up to this size.
MOST_TESTS = 32
LARGEST_BUDGET = 500
DEPTH = 2
_FOLDS = 5
# On a larger table, one held-out fold is evidence enough.
_ROWS_FOR_ONE_FOLD = 100_000
# Tests are found on a sample of a larger table. Cuts and points are then fitted to all of it.
_ROWS_TO_SEARCH = 50_000

TREES_ONLY = (
    *("criterion", "significance", "prune", "alpha", "risk", "confidence", "max_leaves"),
    *("max_nodes", "min_samples_split", "min_gain", "min_impurity", "min_std_ratio"),
)


def check_scorecard_options(options: TrainOptions) -> None:
    if options["algorithm"] != "scorecard":
        if options["max_tests"] is not None:
            raise RulegenError(
                "--max-tests is for --algorithm scorecard. For a single tree, use --max-leaves."
            )
        return
    for name in TREES_ONLY:
        if options.get(name) is not None:
            raise RulegenError(
                f"{flag(name)} is for a single tree. Size a scorecard with --max-tests, "
                "--max-depth and --min-samples-leaf."
            )
    if options["curve"]:
        raise RulegenError("A scorecard has no pruning curve to draw. Leave out --plot.")
    if options["select"] == "mean":
        raise RulegenError("A scorecard's size is chosen by --select best or --select 1se.")
    if (budget := options["max_tests"]) is not None and budget not in range(LARGEST_BUDGET + 1):
        raise RulegenError(f"--max-tests must be from 0 to {LARGEST_BUDGET}, not {budget}.")


class Sample(NamedTuple):
    """Some labelled rows, and their positions in the training table. None for another table's."""

    rows: LabelledRows
    positions: Positions | None = None


class FoldCard(NamedTuple):
    """A card learnt from some rows: its stage at each size, and that one's held-out loss."""

    learn: Sample
    held: Sample
    stages: list[Stage]
    losses: Floats


class CardTrainer:
    """Cards from parts of one table, whose columns are ranked once."""

    def __init__(self, problem: Problem) -> None:
        dataset, options = problem.dataset, problem.options
        self.schema, self.goal, self.seed = dataset.schema, problem.goal, options["seed"]
        self.columns = [*map(ranked, dataset.columns, problem.directions)]
        self.loss = loss_of(dataset.rows)
        depth = DEPTH if options["max_depth"] is None else options["max_depth"]
        self.limits = Limits(depth, options["min_samples_leaf"] or 1)

    def _card(self, positions: Positions | None, loss: Loss) -> Card:
        assert positions is not None
        columns = [column.of(positions, loss.counts) for column in self.columns]
        return Card(columns, loss, self.limits)

    def _condition(self, term: Term) -> Condition:
        return self.columns[term.test.column].condition(term.test)

    def _card_to_search(self, sample: Sample) -> Card:
        """A large table is sampled evenly by class, and reweighted to make up for that."""
        rows, positions = sample
        loss = loss_of(rows, self.loss)
        if positions is not None and len(positions) > _ROWS_TO_SEARCH:
            labels = rows.labels if rows.classes else np.zeros(len(positions), np.int32)
            totals = np.bincount(labels, loss.weights)
            each = _ROWS_TO_SEARCH / np.count_nonzero(totals)
            chances = np.minimum(each * loss.weights / totals[labels], 1)
            drawn = np.random.RandomState(self.seed).random_sample(len(labels)) < chances
            positions, chances, loss = positions[drawn], chances[drawn], loss.of(drawn)
            weights = loss.weights * chances.max() / chances
            loss = replace(loss, weights=weights, counts=loss.counts / chances)
        return self._card(positions, loss)

    def grown(self, sample: Sample, size: int) -> Stage:
        card = self._card_to_search(sample)
        deque(grow(card, with_spare(size)), maxlen=0)
        return card.terms, card.coefficients

    def finished(self, sample: Sample, stage: Stage, size: int) -> Model:
        """The model of at most `size` tests that these terms give on all the sample's rows."""
        card = self._card(sample.positions, loss_of(sample.rows, self.loss))
        card.set_terms(*stage)
        cut_back(card, size)
        conditions = {term: self._condition(term) for term in card.terms}
        model = model_within(size, card, conditions, self.schema, sample.rows)
        return with_additive_decision(model, self.goal, sample.rows)

    def fold_card(self, learn: Sample, held: Sample, most: int) -> FoldCard:
        card, loss = self._card_to_search(learn), loss_of(held.rows, self.loss)
        stages: list[Stage] = []
        losses, passed = np.empty(most + 1), dict[Term, Mask]()
        for _ in chain([None], grow(card, with_spare(most))):
            size = len(card.terms)
            stages[size:] = [([*card.terms], card.coefficients)]
            if size <= most:
                passed |= {t: self._passing(t, held) for t in card.terms if t not in passed}
                losses[size:] = loss.total(card.scores_of(passed, len(loss.weights)))
        return FoldCard(learn, held, stages, losses)

    def _passing(self, term: Term, sample: Sample) -> Mask:
        if sample.positions is None:
            return rows_passing(self.schema, self._condition(term), sample.rows)
        passed: Mask = term.test.passes[self.columns[term.test.column].ranks[sample.positions]]
        return passed

    def score(self, folds: Sequence[FoldCard], size: int, method: str) -> Score:
        """Each fold's card of this size, finished as the final one is, on its held-out rows."""
        models = (
            self.finished(fold.learn, fold.stages[: with_spare(size) + 1][-1], size)
            for fold in folds
        )
        parts = [predict_groups(model, fold.held.rows) for model, fold in zip(models, folds)]
        return pooled_score(parts, self.goal, method)

    def latest_score(self, model: Model, rows: LabelledRows, size: int) -> Score | None:
        """If the card tests a date: the score on its last fifth, of a card learnt from the rest."""
        dates = [feature.name for feature in model.used_features if feature.kind == "date"]
        column = next((each for each in self.columns if each.column.name in dates), None)
        if column is None or column.size < _FOLDS:
            return None
        start = column.size - column.size // _FOLDS
        early, late = column.ranks < start, (start <= column.ranks) & (column.ranks < column.size)
        learn = Sample(subset(rows, np.flatnonzero(early)), np.flatnonzero(early))
        earlier = self.finished(learn, self.grown(learn, size), size)
        parts = [predict_groups(earlier, subset(rows, np.flatnonzero(late)))]
        return pooled_score(parts, self.goal, f"the latest rows by {column.column.name!r}")


def rows_passing(schema: Model, condition: Condition, rows: LabelledRows) -> Mask:
    model = Model.of(schema.features, [Node((condition,)), Node(), Node()])
    passed: Mask = leaf_ranks(model, rows.frame, 1) == 0
    return passed


def model_within(
    budget: int, card: Card, conditions: dict[Term, Condition], schema: Model, rows: LabelledRows
) -> Model:
    """The card as a model, less its weakest terms if it has too many tests or too small a leaf."""
    while (layout := Layout(card, conditions, schema.schema)).too_fine or layout.n_tests > budget:
        card.drop(card.weakest(layout.too_fine or None))
        card.fit()
    return layout.model(schema, rows)


def with_additive_decision(model: Model, goal: Goal, rows: LabelledRows | None) -> Model:
    """An additive model with the goal's decision. A flag rate is met on these rows."""
    count = len(model.classes)
    # Among several classes a probability needs `exp`, whose last digit differs between engines.
    by_costs = count != 2 and model.link != "identity"
    if by_costs and goal.decision.threshold:
        classes = plural(count, "class", "classes")
        raise RulegenError(
            f"With {classes} this model takes no threshold. Give --cost or --flag-rate."
        )
    if goal.flag_rate is None or rows is None:
        return model.replace(decision=goal.decision)
    totals, (_, shares) = predict_groups(model, rows)
    assert shares is not None
    if not by_costs:
        return model.replace(decision=goal.settled(shares, totals.weight))
    own, rival = shares[:, goal.positive_at], np.delete(shares, goal.positive_at, 1).max(1)
    found = with_flag_rate(goal.decision, goal.flag_rate, own / (own + rival), totals.weight)
    # Flagging above that ratio is the same as giving the class this cost.
    assert found.positive is not None and found.threshold is not None
    cost = float(f"{1 / found.threshold - 1:.12g}")
    return model.replace(decision=Decision(found.positive, costs=((found.positive, cost),)))


def best_size(losses: Floats, select: str | None) -> int:
    """`losses` has a line for each fold, with its held-out loss at each size."""
    totals = losses.sum(0)
    if select == "1se" and len(losses) > 1:
        errors = (losses - losses[:, [totals.argmin()]]).std(0, ddof=1) * len(losses) ** 0.5
        return int(np.argmax(totals <= totals.min() + errors))
    return int(np.argmin(totals.astype(np.float32)))


def train_scorecard(
    problem: Problem,
    validation: Callable[[Model], LabelledRows] | None = None,
    progress: Callable[[float], None] | None = None,
    wants_score: bool = False,
) -> Model:
    """`--max-tests` sets the size, unless `--select` or held-out rows are given to choose it."""
    options, rows, trainer = problem.options, problem.dataset.rows, CardTrainer(problem)
    whole, budget = Sample(rows, np.arange(len(rows.labels))), options["max_tests"]
    size = MOST_TESTS if budget is None else int(budget)
    parts: list[tuple[Sample, Sample]] = []
    if validation:
        method, parts = VALIDATION, [(whole, Sample(_of_known_classes(validation, trainer.schema)))]
    elif options["holdout"] or budget is None or options["select"]:
        method, parts = _held_out(problem)
    folds = []
    for learn, held in parts:
        folds.append(trainer.fold_card(learn, held, size))
        if progress:
            progress(len(folds) / (len(parts) + 1))
    counted = len(rows.labels) if rows.counts is None else int(rows.counts.sum())
    growth, score = growth_record(options), None
    steps = [f"scorecard on {plural(counted, 'row')}", *constraint_steps(growth)]
    if folds:
        size = best_size(np.array([fold.losses for fold in folds]), options["select"])
        steps.append(f"size chosen by {method}")
        score = None if validation else trainer.score(folds, size, method)
    model = trainer.finished(whole, trainer.grown(whole, size), size)
    model = model.with_origin(steps=tuple(steps), growth=growth, score=score)
    if (score or wants_score) and rows.times is None and not validation:
        model = model.with_origin(latest_score=trainer.latest_score(model, rows, size))
    return with_decision_step(model, problem.goal)


def _held_out(problem: Problem) -> tuple[str, list[tuple[Sample, Sample]]]:
    """How rows are held out, and the parts to learn from and to score on. One row gives none."""
    options, rows = problem.options, problem.dataset.rows
    by_default = options["folds"] is None and options["select"] is None
    if options["holdout"] or (by_default and len(rows.labels) > _ROWS_FOR_ONE_FOLD):
        share = holdout_of(options["holdout"] or 1 / _FOLDS, options["seed"], rows.times)
        method, folds = share.held_rows, [*fold_rows([share], rows)]
    else:
        folds = [*problem.fold_rows(fold_count(options) or _FOLDS)]
        method = problem.describe_folds(len(folds))
    sides = ((fold, *fold.parts(rows)) for fold in folds if len(fold.learn) and len(fold.held))
    return method, [
        (Sample(learn, fold.learn), Sample(held, fold.held)) for fold, learn, held in sides
    ]


def _of_known_classes(validation: Callable[[Model], LabelledRows], schema: Model) -> LabelledRows:
    """The validation rows, with every feature read. A new class says nothing about the size."""
    present = (In(feature.name, everything(feature.ordered)) for feature in schema.features)
    rows = validation(schema.with_nodes([Node((And(tuple(present)),)), Node(), Node()]))
    if not schema.classes:
        return rows
    known = np.flatnonzero(rows.labels < len(schema.classes))
    if not len(known):
        raise RulegenError("No label in the validation table is one of the classes learnt from.")
    return replace(subset(rows, known), classes=schema.classes)
