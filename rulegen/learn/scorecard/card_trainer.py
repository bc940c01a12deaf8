"""Train a scorecard: check its options, choose its size on held-out rows, and build the model."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from rulegen.data.labels import LabelledRows, subset
from rulegen.errors import RulegenError, flag, option, plural
from rulegen.execute.memory.frame_groups import predict_groups
from rulegen.execute.memory.metrics import Mask
from rulegen.execute.memory.routing import leaf_ranks
from rulegen.ir.conditions import Condition
from rulegen.ir.model import Decision, Model
from rulegen.ir.origin import constraint_steps
from rulegen.ir.scaling import with_scale
from rulegen.ir.tree import Node
from rulegen.learn.config import growth_record
from rulegen.learn.decisions import Goal, with_flag_rate
from rulegen.learn.leaves import with_decision_step
from rulegen.learn.problem import Problem
from rulegen.learn.scorecard.bins import RankTest, ranked
from rulegen.learn.scorecard.card_file import CardFile, positive_for_scale, read_card_file
from rulegen.learn.scorecard.card_lines import given_table, with_neutral_lines
from rulegen.learn.scorecard.card_terms import Card, Limits, Term, copy_of, passing
from rulegen.learn.scorecard.fixed_lines import FixedLines
from rulegen.learn.scorecard.losses import Loss, label_outcomes, link_for, loss_of
from rulegen.learn.scorecard.points import layout_within, scale_of
from rulegen.learn.scorecard.refitting import counter
from rulegen.learn.scorecard.stepwise import cut_back, grow, one_thread, temper, with_spare
from rulegen.learn.selection import (
    Criterion,
    Fitted,
    Path,
    Sample,
    Trials,
    fit,
    latest_periods,
    replay_at,
    samples,
    trials_of,
)
from rulegen.learn.validation import Scheme, Validation, holds_out, validation_for
from rulegen.options import TrainOptions
from rulegen.rules.projection import has_whole_scores

Positions = NDArray[Any]

# Without --max-tests, held-out rows choose among cards of up to this size.
MOST_TESTS = 32
LARGEST_BUDGET = 10_000
DEPTH = 2
# On a larger table, one held-out fold is evidence enough.
_ROWS_FOR_ONE_FOLD = 100_000
# Tests are found on a sample of a larger table. Cuts and points are then fitted to all of it.
_ROWS_TO_SEARCH = 50_000

TREES_ONLY = (
    *("criterion", "significance", "prune", "alpha", "risk", "confidence", "max_leaves"),
    *("max_nodes", "min_samples_split", "min_gain", "min_impurity", "min_std_ratio"),
)


def check_scorecard_options(options: TrainOptions) -> None:
    read_card_file(options["card"]).check_decision(options)
    if options["card"] is not None and options["max_depth"] not in (None, 1):
        raise RulegenError(
            f"With {option('card')} each column has one table. Leave out {option('max_depth')}."
        )
    for name in TREES_ONLY:
        if options.get(name) is not None:
            raise RulegenError(
                f"{option(name)} is for a single tree. Size a scorecard with "
                f"{option('max_tests')}, {option('max_depth')} and {option('min_samples_leaf')}."
            )
    if options["curve"]:
        raise RulegenError(f"A scorecard has no pruning curve to draw. Leave out {flag('plot')}.")
    if options["select"] == "mean":
        raise RulegenError(
            f"A scorecard's size is chosen by {option('select', 'best')} or "
            f"{option('select', '1se')}."
        )
    if (budget := options["max_tests"]) is not None and budget not in range(LARGEST_BUDGET + 1):
        raise RulegenError(
            f"{option('max_tests')} must be from 0 to {LARGEST_BUDGET:,}, not {budget}."
        )


class CardTrainer:
    """The learner for a card. The table's columns are ranked once for all its folds."""

    def __init__(self, problem: Problem, progress: Callable[[float], None] | None) -> None:
        dataset, options = problem.dataset, problem.options
        self.dataset, self.options, self.progress = dataset, options, progress
        self.most = MOST_TESTS if options["max_tests"] is None else int(options["max_tests"])
        self.searches, self.searched = 1, 0
        self.criterion = Criterion(options["select"], paired=True)
        self.file, self.seed = read_card_file(options["card"]), options["seed"]
        self.schema, self.goal = _with_card_file(self.file, problem)
        self.columns = [*map(ranked, dataset.columns, problem.directions)]
        self.loss = self._loss(dataset.rows)
        blank = Node(scores=(0.0,) * len(self.loss.targets))
        bands = self.file.bands(self.schema)
        tables = {x: given_table(self.schema.schema[x], bands[x], blank) for x in bands}
        self.fixed = FixedLines(self.schema, tables, self.columns)
        is_classic = options["card"] is not None or options["exposure"] is not None
        depth = (
            (1 if is_classic else DEPTH) if options["max_depth"] is None else options["max_depth"]
        )
        self.limits = self.fixed.limits(Limits(depth, int(options["min_samples_leaf"] or 1)))

    def _loss(self, rows: LabelledRows, like: Loss | None = None) -> Loss:
        outcomes = label_outcomes(rows, len(self.schema.classes))
        return loss_of(link_for(self.schema), outcomes, rows.weights, rows.counts, like)

    def _card(self, positions: Positions | None, loss: Loss, trees: Sequence[Term] = ()) -> Card:
        assert positions is not None
        columns = [column.of(positions, loss.counts) for column in self.columns]
        return Card(columns, loss, self.limits, trees, self.fixed.terms(columns, loss))

    def _card_to_search(self, sample: Sample) -> Card:
        """A large table is sampled evenly by class, and reweighted to make up for that."""
        rows, positions = _repeated(sample)
        loss = self._loss(rows, self.loss)
        if positions is not None and len(positions) > _ROWS_TO_SEARCH:
            labels = rows.labels if rows.classes else np.zeros(len(positions), np.int32)
            totals = np.bincount(labels, loss.weights)
            each = _ROWS_TO_SEARCH / np.count_nonzero(totals)
            chances = np.minimum(each * loss.weights / totals[labels], 1)
            random = np.random.RandomState(self.seed)
            drawn = np.flatnonzero(random.random_sample(len(labels)) < chances)
            positions, chances, loss = positions[drawn], chances[drawn], loss.of(drawn)
            weights = loss.weights * chances.max() / chances
            loss = replace(loss, weights=weights, counts=loss.counts / chances)
        return self._card(positions, loss)

    def _report(self, share: float) -> None:
        """`share` is of one search, and there is one for each fold and one for the whole table."""
        if self.progress:
            self.progress(min((self.searched + min(share, 1)) / self.searches, 1))

    def _rounds(self, card: Card, size: int) -> Iterator[None]:
        yield
        for _ in grow(card, with_spare(size)):
            self._report(len(card.terms) / with_spare(size))
            yield
        self.searched += 1

    def finished(self, sample: Sample, trees: Sequence[Term], size: int) -> Model:
        """The model of at most `size` tests that these trees give on all the sample's rows."""
        rows, positions = _repeated(sample)
        card = self._card(positions, self._loss(rows, self.loss), trees)
        cut_back(card, size)
        count = counter(rows)
        if self.fixed:
            # The size that held-out rows choose is of the tests that the search adds.
            budget = LARGEST_BUDGET if self.options["max_tests"] is None else self.most
            model = self.fixed.model(card, budget, partial(scale_of, self.schema), count)
        else:
            temper(card)
            model = layout_within(size, card, self.schema).model(scale_of(self.schema, card), count)
        model = with_neutral_lines(model, scale_of(self.schema, card).digits)
        return with_additive_decision(model, self.goal, rows)

    def _path(self, learn: Sample, held: Sample) -> Path:
        """Sizes between two rounds of growth are given the loss on the line between theirs."""
        card, loss = self._card_to_search(learn), self._loss(held.rows, self.loss)
        stages: dict[int, list[Term]] = {}
        losses: dict[int, float] = {}
        passed = self._passing(held)
        for _ in self._rounds(card, self.most):
            stages[size := len(card.terms)] = [*map(copy_of, card.trees)]
            losses[size] = loss.total(card.scores_on(passed, len(loss.weights)))

        def model(size: int) -> Model:
            stage = min((at for at in stages if at >= with_spare(size)), default=max(stages))
            return self.finished(learn, stages[stage], size)

        by_size = np.interp(range(self.most + 1), *np.transpose(sorted(losses.items())))
        # Sizes whose losses differ only by rounding must tie.
        return Path(held.rows, by_size.astype(np.float32).astype(float), model)

    def _passing(self, sample: Sample) -> Callable[[RankTest], Mask]:
        if sample.positions is not None:
            return passing(self.columns, sample.positions)
        of = cache(lambda condition: rows_passing(self.schema, condition, sample.rows))
        return lambda test: of(self.columns[test.column].condition(test))

    def trials(self, validation: Validation) -> Trials[Path]:
        self.searches += max(len(validation.folds), 1)
        pairs = samples(validation, self.schema, self.dataset.rows, self.dataset.columns)
        paths = [self._path(*pair) for pair in pairs]
        return trials_of(validation, paths, np.arange(self.most + 1.0))

    def fitted(self, chosen: int | None, trials: Trials[Path] | None) -> Fitted[Path]:
        rows, size = self.dataset.rows, self.most if chosen is None else chosen
        whole, growth = Sample(rows, np.arange(len(rows.labels))), growth_record(self.options)
        counted = len(rows.labels) if rows.counts is None else int(rows.counts.sum())
        steps = [f"scorecard on {plural(counted, 'row')}", *constraint_steps(growth)]
        steps += [f"size chosen by {trials.validation.name}"] if trials else []
        deque(self._rounds(card := self._card_to_search(whole), size), maxlen=0)
        model = self.finished(whole, card.trees, size)
        model = model.with_origin(steps=tuple(steps), growth=growth)
        return Fitted(with_decision_step(model, self.goal), replay_at(size))


def _repeated(sample: Sample) -> Sample:
    """Each row as often as it is counted, unless that makes too many to search.

    The search goes by rows where it shares weights in the Hessian, makes bins and moves cuts.
    """
    rows, positions = sample
    if rows.counts is None or positions is None or rows.counts.sum() > _ROWS_TO_SEARCH:
        return sample
    each = np.arange(len(positions)).repeat(rows.counts.astype(np.int64))
    return Sample(subset(rows, each).with_counts(np.ones(len(each))), positions[each])


def _with_card_file(file: CardFile, problem: Problem) -> tuple[Model, Goal]:
    """The schema and the goal. Under a card file, more points are safer where that is known."""
    schema, goal = problem.dataset.schema, problem.goal
    if schema.exposure:
        schema = schema.replace(link="exp")
    if problem.options["card"] is None:
        return schema, goal
    file.check_columns(schema.schema)
    named = problem.options["positive"] is not None or bool(goal.decision.costs)
    if len(goal.classes) == 2 and (
        named or file.scale or file.grades or not isinstance(goal.classes[0], str)
    ):
        positive = positive_for_scale(goal.classes, goal.decision.positive if named else None)
        decision = structs.replace(goal.decision, positive=positive)
        schema = schema.replace(decision=decision, link="logistic", base_score=(0.0,))
        schema = file.applied_to(with_scale(schema, file.scale_for(schema)))
        return schema, replace(goal, decision=schema.decision)
    return file.applied_to(schema), goal


def rows_passing(schema: Model, condition: Condition, rows: LabelledRows) -> Mask:
    model = Model.of(schema.features, [Node((condition,)), Node(), Node()])
    passed: Mask = leaf_ranks(model, rows.frame, 1) == 0
    return passed


def with_additive_decision(model: Model, goal: Goal, rows: LabelledRows | None) -> Model:
    """An additive model with the goal's decision. A flag rate is met on these rows."""
    count = len(model.classes)
    # Among several classes a probability needs `exp`, whose last digit differs between engines.
    by_costs = count != 2 and model.link != "identity"
    # Whole points often meet a threshold exactly, and that digit would then choose the label.
    if by_costs and goal.decision.threshold and model.link == "softmax" and has_whole_scores(model):
        classes = plural(count, "class", "classes")
        raise RulegenError(
            f"With {classes} this model takes no threshold. Give {option('cost')} or "
            f"{option('flag_rate')}."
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


@one_thread()
def train_scorecard(
    problem: Problem, progress: Callable[[float], None] | None = None, wants_score: bool = False
) -> Model:
    """`--max-tests` sets the size, unless `--select` or held-out rows are given to choose it."""
    options, size, validation = problem.options, problem.size, None
    if holds_out(options) or options["max_tests"] is None or options["select"]:
        one_fold = options["select"] is None and size.rows > _ROWS_FOR_ONE_FOLD
        validation = validation_for(options, size, Scheme(share=0.2 if one_fold else None))
    trainer = CardTrainer(problem, progress)
    dates = latest_periods(trainer.schema, lambda at: trainer.columns[at].size)
    return fit(trainer, validation, dates if size.times is None else None, wants_score)
