"""Grow a tree, prune it, and score the whole procedure by cross-validation."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd

from rulegen import jit
from rulegen.data.dataset import Dataset
from rulegen.data.labels import LabelledRows
from rulegen.errors import plural
from rulegen.execute.memory.metrics import Floats, Mask, predict_groups, score
from rulegen.ir.model import Model
from rulegen.ir.origin import Score
from rulegen.learn.config import (
    SMOOTHING,
    GrowthParams,
    TrainConfig,
    checked_options,
    chooses_alpha,
    constraint_steps,
    growth_record,
    make_config,
)
from rulegen.learn.flagging import most_recall
from rulegen.learn.folds import ALL_ROWS, Fold, Period, describe_folds, folds_of
from rulegen.learn.histograms import BinMapper
from rulegen.learn.kernels import sweeps
from rulegen.learn.leaves import finished, pooled_score, score_fold_trees, scored
from rulegen.learn.local_search import count_openings, improve
from rulegen.learn.memory import MemoryData, steps_to_grow
from rulegen.learn.nodes import to_nodes
from rulegen.learn.problem import dataset_of, settle, weighted, with_rows
from rulegen.learn.pruning import methods
from rulegen.learn.pruning.cost_complexity import FoldResult, PruningPath
from rulegen.learn.pruning.methods import PruningResult, Validator
from rulegen.learn.pruning.probabilities import Sharpening, choose_sharpening, labelled_trees
from rulegen.learn.pruning.pruner import VALIDATION, prune_tree
from rulegen.learn.scorecard.trainer import train_scorecard
from rulegen.learn.stopping import StoppingRules
from rulegen.learn.tree_batch import TreeBatch
from rulegen.options import AlgorithmName, TrainOptions

# Rules that test a date are also scored on the last fifth of its values.
_LATEST = Fold(1, 5)
# Past this, two folds hold out 400,000 rows, which is plenty to choose alpha by.
_ROWS_FOR_ALL_FOLDS = 1_000_000


class TrainingData(Protocol):
    """`schema` has everything that the table settles about a tree, and no nodes."""

    schema: Model
    rows: int
    mappers: Sequence[BinMapper]

    def grow(self, folds: Sequence[Fold], params: GrowthParams) -> Iterator[TreeBatch]:
        """A tree for each fold, in one batch or several."""


class _Fitted(NamedTuple):
    """A pruned tree before it is `finished`, and what chose its size."""

    model: Model
    choice: PruningResult | None = None
    sharpening: Sharpening | None = None


def fit(
    data: TrainingData,
    config: TrainConfig,
    validation: Callable[[Model], LabelledRows] | None = None,
    wants_score: bool = False,
) -> Model:
    """Subtree raising and the search go back to single rows, so they run in memory only."""
    [batch] = data.grow([config.holdout], config.params)
    options, held = config.options, None
    if validation is not None:
        grown = _model(data, config, batch, batch.kept)
        budget, held = StoppingRules({"max_leaves": config.budget}), validation(grown)
        held_out = (VALIDATION, weighted(held, config.factors))
        fitted = _Fitted(prune_tree(grown, config.method, options, budget, None, held_out))
    elif config.method == "pessimistic" and isinstance(data, MemoryData):
        grown = _model(data, config, batch, methods.collapsed(batch.arrays).splits)
        rules = StoppingRules({})
        fitted = _Fitted(prune_tree(grown, config.method, options, rules, data.labelled, None))
    else:
        fitted = _pruned(data, config, batch)

    smoothing = fitted.choice.smoothing if fitted.choice else SMOOTHING
    model = finished(fitted.model, config.goal, config.factors, smoothing)
    if held is not None and model.origin.score:
        return model.with_origin(score=score(model, held, VALIDATION))
    # In memory one more tree costs little beside the folds. In a database it takes more scans.
    wants_score |= model.origin.score is not None and isinstance(data, MemoryData)
    if wants_score and held is None and options["time"] is None:
        return model.with_origin(latest_score=_latest_score(data, config, fitted))
    return model


def _pruned(data: TrainingData, config: TrainConfig, batch: TreeBatch) -> _Fitted:
    choice, goal = _choose(data, config, batch), config.goal
    kept, answers, sharpening = choice.kept, None, None
    if config.sharpens and choice.score:
        final = labelled_trees(_as_fold(batch), kept, goal)
        folds = [labelled_trees(fold, own, goal) for fold, own in choice.fold_trees]
        sharpening = choose_sharpening(final, folds)
        fold_trees = [(trees.fold, sharpening.splits(trees, config)) for trees in folds]
        choice = choice._replace(fold_trees=fold_trees, smoothing=sharpening.smoothing)
        kept, answers = np.zeros(len(kept), bool), np.zeros(len(kept))
        kept[final.nodes] = sharpening.splits(final, config)
        answers[final.nodes] = final.fold.arrays.answers
    # The folds did not search, so a tree whose size they chose must not either.
    budget = (
        None if choice.score and chooses_alpha(config.options, config.budget) else config.budget
    )
    if config.searches and budget and isinstance(data, MemoryData):
        batch, kept = improve(data, config.params, batch, kept, budget)
        choice = choice._replace(score=None)
    elif config.ranks is not None and budget:
        kept, choice = most_recall(batch.arrays, kept, goal, budget), choice._replace(score=None)
    choice = scored(choice, goal, config.factors)
    model = choice.recorded_in(_model(data, config, batch, kept, answers))
    return _Fitted(model, choice, sharpening)


def _latest_score(data: TrainingData, config: TrainConfig, fitted: _Fitted) -> Score | None:
    """If the tree tests a date: the score on the latest rows of one grown on the others.

    Random folds let a tree learn what happened on each day, which tells it nothing of later days.
    """
    model, choice, sharpening = fitted
    dates = {feature.name for feature in model.features if feature.kind == "date"}
    tested = (test.feature for test in (model.tests() if dates else ()) if test.feature in dates)
    if (name := next(tested, None)) is None:
        return None
    column = [mapper.feature.name for mapper in data.mappers].index(name)
    size = len(data.mappers[column].extremes()[0])
    if size < _LATEST.of:
        return None
    latest = _LATEST._replace(period=Period(size - size // _LATEST.of, size, column))
    [batch] = data.grow([latest], config.params)
    if choice and choice.score:
        kept = PruningPath(batch.arrays, config.options["risk"] or "error").at(choice.fold_alpha)
    else:
        kept = _choose(data, replace(config, holdout=ALL_ROWS, folds=()), batch).kept
    fold = _as_fold(batch)
    if sharpening:
        trees = labelled_trees(fold, kept, config.goal)
        fold, kept = trees.fold, sharpening.splits(trees, config)
    smoothing, method = choice.smoothing if choice else SMOOTHING, f"the latest rows by {name!r}"
    return score_fold_trees([fold.cut(kept)[0]], config.goal, config.factors, smoothing, method)


def _as_fold(batch: TreeBatch) -> FoldResult:
    return FoldResult(batch.arrays, batch.held, batch.trees)


def _choose(data: TrainingData, config: TrainConfig, batch: TreeBatch) -> PruningResult:
    arrays, held_rows = batch.arrays, config.holdout.held_rows
    if config.method == "none":
        # CHAID stops by itself. Only a tree that was asked for unpruned keeps its raw shares.
        return PruningResult(batch.kept, smoothing=0.0 if config.options["prune"] else SMOOTHING)
    if config.method == "pessimistic":
        return methods.pessimistic(arrays, config.options["confidence"])
    if config.method == "reduced-error":
        return methods.reduced_error(arrays, batch.held, held_rows)
    if config.holdout.held:
        validator: Validator | None = methods.holdout_validator(arrays, batch.held, held_rows)
    else:
        validator = cross_validation(data, config.params, config.folds)
    return methods.cost_complexity(arrays, config.options, validator, config.budget)


def cross_validation(
    data: TrainingData, params: GrowthParams, folds: Sequence[Fold]
) -> Validator | None:
    if not folds:
        return None
    count = folds[0].of
    name = describe_folds(count, len(folds) // count, folds[0].period is not None)
    name = f"{len(folds)} folds of {name}" if len(folds) < count else name
    return Validator(lambda: map(_as_fold, data.grow(folds, params)), count, name)


def _model(
    data: TrainingData,
    config: TrainConfig,
    batch: TreeBatch,
    kept: Mask,
    answers: Floats | None = None,
) -> Model:
    schema, algorithm = data.schema, config.params.algorithm
    nodes = to_nodes(batch, kept, data.mappers, schema.classes, algorithm.cuts_at_data, answers)
    steps: tuple[str, ...] = (f"{algorithm.title} on {plural(int(batch.totals.rows[0]), 'row')}",)
    growth = growth_record(config.options)
    steps += constraint_steps(growth)
    model = schema.with_nodes(
        nodes, criterion=config.params.criterion, decision=config.goal.decision
    )
    return model.with_origin(steps=steps, growth=growth)


def train_on(
    dataset: Dataset,
    options: TrainOptions,
    validation: Callable[[Model], LabelledRows] | None = None,
    progress: Callable[[float], None] | None = None,
    wants_score: bool = False,
) -> Model:
    """Train on a table in memory."""
    problem = settle(dataset, options)
    if options["algorithm"] == "scorecard":
        return train_scorecard(problem, validation, progress, wants_score)
    size, splits = problem.size, None
    config = make_config(options, problem.goal, size, problem.directions)
    if problem.splits and config.folds:
        splits, config = problem.splits, replace(config, folds=folds_of(len(problem.splits), 0))
    elif options["folds"] is None and size.times is None and size.units > _ROWS_FOR_ALL_FOLDS:
        config = replace(config, folds=config.folds[:2])
    trees = 1 + len(config.folds) + config.searches * count_openings(size.rows, size.columns) // 3
    dataset = replace(problem.dataset, rows=weighted(problem.dataset.rows, config.factors))
    threads, algorithm = jit.thread_count(options["threads"]), config.params.algorithm
    if threads > 1:
        small_job = partial(_train_on_a_few_rows, algorithm.name)
        jit.compile_ahead([algorithm.splitter, sweeps], steps_to_grow(dataset, trees), small_job)
    data = MemoryData(dataset, threads, trees, progress, splits)
    return fit(data, config, validation, wants_score)


def _train_on_a_few_rows(algorithm: AlgorithmName) -> None:
    table = pd.DataFrame({"x": range(20), "y": [*"ab" * 2, *"a" * 8, *"b" * 8]})
    options = checked_options({"algorithm": algorithm, "threads": 1})
    train_on(dataset_of(table, "y", options), options)


def cross_validate(dataset: Dataset, options: TrainOptions, count: int) -> Score:
    """Train once without each fold, exactly as asked, and score the rows left out."""
    problem = settle(dataset, options)
    folds, parts = problem.fold_rows(count), []
    options = options | {"folds": None, "curve": False, "positive": problem.goal.decision.positive}
    for fold in folds:
        learn, held = fold.parts(problem.dataset.rows)
        model = train_on(with_rows(problem.dataset, fold.learn, learn), options)
        parts.append(predict_groups(model, held))
    return pooled_score(parts, problem.goal, problem.describe_folds(len(folds)))
