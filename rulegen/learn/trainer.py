"""Grow a tree and prune it, from a table in memory or in a database."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Protocol

import numpy as np
import pandas as pd

from rulegen import jit
from rulegen.data.columns import Column
from rulegen.data.dataset import Dataset
from rulegen.data.fingerprint import trained_on
from rulegen.errors import RulegenError, option, plural
from rulegen.execute.memory.frame_groups import predict_groups
from rulegen.execute.memory.metrics import Mask, NodeTotals
from rulegen.ir.model import Model
from rulegen.ir.origin import Score, constraint_steps
from rulegen.learn.baseline import with_baseline
from rulegen.learn.binning import BinnedColumn
from rulegen.learn.config import (
    SMOOTHING,
    GrowthParams,
    TrainConfig,
    checked_options,
    growth_record,
    make_config,
)
from rulegen.learn.flagging import most_recall
from rulegen.learn.folds import Fold
from rulegen.learn.histograms import BinMapper
from rulegen.learn.kernels import sweeps
from rulegen.learn.leaves import finished, held_out_by_leaf
from rulegen.learn.local_search import count_openings, improve
from rulegen.learn.memory import MemoryData, steps_to_grow
from rulegen.learn.nodes import preorder, to_tree
from rulegen.learn.problem import Problem, dataset_of, settle, weighted, with_rows
from rulegen.learn.pruning import methods
from rulegen.learn.pruning.methods import FoldTrees, Subtrees
from rulegen.learn.pruning.probabilities import (
    LabelledTrees,
    choose_sharpening,
    labelled_trees,
)
from rulegen.learn.pruning.pruner import prune_and_raise, raises_subtrees
from rulegen.learn.pruning.tree_arrays import totals_on
from rulegen.learn.selection import (
    Fitted,
    HeldOut,
    Trials,
    fit,
    latest_periods,
    pooled_score,
    samples,
)
from rulegen.learn.tree_batch import TreeBatch
from rulegen.learn.validation import Scheme, Validation, validation_for
from rulegen.options import AlgorithmName, TrainOptions


class TrainingData(Protocol):
    """`schema` has everything that the table settles about a tree, and no nodes."""

    schema: Model
    rows: int
    mappers: Sequence[BinMapper]

    def grow(self, folds: Sequence[Fold], params: GrowthParams) -> Iterator[TreeBatch]:
        """A tree for each fold, in one batch or several."""


class TreeTrainer:
    """The learner for a tree. Subtree raising and the search need rows, so run in memory only."""

    def __init__(self, data: TrainingData, config: TrainConfig) -> None:
        self.data, self.config = data, config
        [self.batch] = data.grow([config.holdout], config.params)
        self.subtrees = Subtrees(self.batch.arrays, config.method, config.options, config.budget)
        self.criterion = self.subtrees.criterion

    def trials(self, validation: Validation) -> Trials[FoldTrees]:
        batch, config = self.batch, self.config
        if validation.table:
            grown = self._model(batch, batch.kept)
            totals = totals_on(grown, weighted(validation.table(grown), config.factors))
            sums = np.zeros((len(batch.kept), totals.sums.shape[1]))
            sums[preorder(batch, batch.kept, self.data.mappers)] = totals.sums
            return self.subtrees.own_trials(validation, NodeTotals(sums, totals.regression))
        if validation.share is config.holdout:
            return self.subtrees.own_trials(validation, batch.held)
        batches = self.data.grow(validation.folds, config.params)
        return self.subtrees.trials(validation, (each.as_fold for each in batches))

    def fitted(self, chosen: int | None, trials: Trials[FoldTrees] | None) -> Fitted[FoldTrees]:
        data, config, batch, goal = self.data, self.config, self.batch, self.config.goal
        choice = self.subtrees.pruned(chosen, trials)
        kept, alpha, sharpening = choice.kept, choice.fold_alpha, None
        # CHAID stops by itself. Only a tree that was asked for unpruned keeps its raw shares.
        smoothing = 0.0 if config.options["prune"] == "none" else SMOOTHING

        @cache
        def labelled(trials: Trials[FoldTrees]) -> list[LabelledTrees]:
            return [labelled_trees(fold, path.at(alpha or 0), goal) for fold, path in trials.learnt]

        def replay(trials: Trials[FoldTrees]) -> list[HeldOut]:
            if sharpening:
                cuts = [(each.fold, sharpening.splits(each, config)) for each in labelled(trials)]
            elif alpha is not None:
                cuts = [(fold, path.at(alpha)) for fold, path in trials.learnt]
            else:
                # Only the one tree of the latest rows gets here.
                [(fold, _)] = trials.learnt
                own = replace(self.subtrees, arrays=fold.arrays)
                cuts = [(fold, own.pruned(None, own.trials(trials.validation, [fold])).kept)]
            folds = (fold.cut(kept)[0] for fold, kept in cuts)
            return held_out_by_leaf(folds, goal, config.factors, smoothing, not sharpening)

        if config.sharpens and trials:
            final = labelled_trees(batch.as_fold, kept, goal)
            sharpening = choose_sharpening(final, labelled(trials))
            smoothing = sharpening.smoothing
            kept = np.zeros(len(kept), bool)
            kept[final.nodes] = sharpening.splits(final, config)
        # The folds did not search, so a tree whose size they chose must not either.
        like_folds = alpha is not None
        budget = None if like_folds and chosen is not None else config.budget
        if config.searches and budget and isinstance(data, MemoryData):
            (batch, kept), like_folds = improve(data, config.params, batch, kept, budget), False
        elif config.ranks is not None and budget:
            kept, like_folds = most_recall(batch.arrays, kept, goal, budget), False
        if raises_subtrees(self.subtrees) and isinstance(data, MemoryData):
            collapsed = self._model(batch, methods.collapsed(batch.arrays).splits)
            model = prune_and_raise(collapsed, data.labelled, config.options["confidence"])
        else:
            model = self._model(batch, kept)
        model = finished(choice.recorded_in(model), goal, config.factors, smoothing, not sharpening)
        return Fitted(model, replay, like_folds)

    def _model(self, batch: TreeBatch, kept: Mask) -> Model:
        schema, params, mappers = self.data.schema, self.config.params, self.data.mappers
        algorithm, growth = params.algorithm, growth_record(self.config.options)
        tree = to_tree(batch, kept, mappers, schema.classes, algorithm.cuts_at_data)
        first = f"{algorithm.title} on {plural(int(batch.totals.rows[0]), 'row')}"
        decision = self.config.goal.decision
        model = schema.replace(trees=(tree,), criterion=params.criterion, decision=decision)
        return model.with_origin(steps=(first, *constraint_steps(growth)), growth=growth)


def train_tree(data: TrainingData, config: TrainConfig, wants_score: bool) -> Model:
    # In memory one more tree costs little beside the folds. In a database it takes more scans.
    dated = config.options["time"] is None and (wants_score or isinstance(data, MemoryData))
    dates = latest_periods(data.schema, lambda at: len(data.mappers[at].extremes()[0]))
    return fit(TreeTrainer(data, config), config.validation, dates if dated else None, wants_score)


def check_algorithm(options: TrainOptions) -> None:
    """Refuse the options that are for another algorithm."""
    scorecard = option("algorithm", "scorecard")
    if options["algorithm"] == "scorecard":
        from rulegen.learn.scorecard.card_trainer import check_scorecard_options

        check_scorecard_options(options)
    elif options["max_tests"] is not None:
        raise RulegenError(
            f"{option('max_tests')} is for {scorecard}. For a single tree, use "
            f"{option('max_leaves')}."
        )
    elif options["card"] is not None:
        raise RulegenError(f"{option('card')} is for {scorecard}.")


def train_on(
    dataset: Dataset,
    options: TrainOptions,
    progress: Callable[[float], None] | None = None,
    wants_score: bool = False,
    recorded: bool = False,
) -> Model:
    """Train on a table in memory. With `recorded`, note its fingerprint and its bands for drift."""
    problem = settle(dataset, options)
    read: Sequence[Column | BinnedColumn] = dataset.columns
    if options["algorithm"] == "scorecard":
        from rulegen.learn.scorecard.card_trainer import train_scorecard

        model = train_scorecard(problem, progress, wants_score)
    else:
        data, config = _in_memory(problem, progress)
        model = train_tree(data, config, wants_score)
        if data.rows == len(dataset.rows.labels):
            read = data.ranked
    if not recorded:
        return model
    return with_baseline(trained_on(model, dataset.rows, dataset.columns), dataset.rows, read)


def _in_memory(
    problem: Problem, progress: Callable[[float], None] | None
) -> tuple[MemoryData, TrainConfig]:
    size = problem.size
    config = make_config(problem.options, problem.goal, size, problem.directions)
    trees = 1 + len(config.folds) + config.searches * count_openings(size.rows, size.columns) // 3
    dataset = replace(problem.dataset, rows=weighted(problem.dataset.rows, config.factors))
    threads, algorithm = jit.thread_count(problem.options["threads"]), config.params.algorithm
    if threads > 1:
        small_job = partial(_train_on_a_few_rows, algorithm.name)
        jit.compile_ahead([algorithm.splitter, sweeps], steps_to_grow(dataset, trees), small_job)
    return MemoryData(dataset, threads, trees, progress), config


def _train_on_a_few_rows(algorithm: AlgorithmName) -> None:
    table = pd.DataFrame({"x": range(20), "y": [*"ab" * 2, *"a" * 8, *"b" * 8]})
    options = checked_options({"algorithm": algorithm, "threads": 1})
    train_on(dataset_of(table, "y", options), options)


def cross_validate(dataset: Dataset, options: TrainOptions) -> Score:
    """Train once without each fold, exactly as asked, and score the rows left out."""
    problem = settle(dataset, options)
    dataset, models, parts = problem.dataset, [], []
    validation = validation_for(options | {"holdout": None}, problem.size, Scheme())
    assert validation
    options = options | {"folds": None, "curve": False, "positive": problem.goal.decision.positive}
    for learn, held in samples(validation, dataset.schema, dataset.rows):
        assert learn.positions is not None
        models.append(train_on(with_rows(dataset, learn.positions, learn.rows), options))
        parts.append(predict_groups(models[-1], held.rows))
    return pooled_score(parts, models[0], validation.name)
