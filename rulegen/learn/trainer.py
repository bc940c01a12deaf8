"""Grow a tree, prune it, and score the whole procedure by cross-validation."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from rulegen import jit
from rulegen.data.dataset import Dataset
from rulegen.data.labels import LabelledRows, check_label_size, subset
from rulegen.errors import RulegenError, plural, unknown
from rulegen.ir.model import Model
from rulegen.ir.origin import Score
from rulegen.ir.tree import Answer
from rulegen.learn.config import (
    GrowthParams,
    TrainConfig,
    chooses_alpha,
    fold_count,
    growth_record,
    make_config,
)
from rulegen.learn.folds import Fold, folds_of
from rulegen.learn.histograms import BinMapper
from rulegen.learn.kernels.layout import Ranks
from rulegen.learn.local_search import count_openings, improve, worth_trying_without_handicap
from rulegen.learn.memory import FoldRows, MemoryData, fold_rows
from rulegen.learn.pruning import methods
from rulegen.learn.pruning.cost_complexity import FoldResult, PruningPath
from rulegen.learn.pruning.methods import PruningResult, Validator
from rulegen.learn.pruning.pruner import VALIDATION, prune_tree
from rulegen.learn.stopping import StoppingRules
from rulegen.learn.tree_batch import TreeBatch, to_nodes
from rulegen.options import ClassWeight, TrainOptions
from rulegen.runtime.metrics import Floats, Mask, score


class TrainingData(Protocol):
    """`schema` has everything that the table settles about a tree, and no nodes."""

    schema: Model
    rows: int
    mappers: Sequence[BinMapper]

    def grow(self, folds: Sequence[Fold], params: GrowthParams) -> Iterator[TreeBatch]:
        """A tree for each fold, in one batch or several."""


def class_factors(class_weight: ClassWeight, classes: tuple[Answer, ...], totals: Floats) -> Floats:
    """What each class's rows are multiplied by, given the weight that each class has."""
    if not classes:
        raise RulegenError("--class-weight is for classification. Use --weight for regression.")
    if not isinstance(class_weight, Mapping):
        if class_weight != "balanced":
            raise unknown("class weight", class_weight, ["balanced"])
        balanced: Floats = totals.sum() / np.count_nonzero(totals) / np.where(totals, totals, 1)
        return balanced
    for label in class_weight:
        if label not in classes:
            raise unknown("class", label, classes)
    factors = np.array([class_weight.get(label, 1) for label in classes], float)
    if not (np.isfinite(factors).all() and factors.min() >= 0 and (factors * totals).any()):
        raise RulegenError("Class weights must be finite, none negative and not all zero.")
    return factors


def weighted(rows: LabelledRows, class_weight: ClassWeight) -> LabelledRows:
    if class_weight is None:
        return rows
    totals = (
        np.bincount(rows.labels, rows.weights, len(rows.classes)) if rows.classes else np.empty(0)
    )
    factors = class_factors(class_weight, rows.classes, totals.astype(float))[rows.labels]
    return replace(rows, weights=factors if rows.weights is None else factors * rows.weights)


def fit(
    data: TrainingData,
    config: TrainConfig,
    validation: Callable[[Model], LabelledRows] | None = None,
) -> Model:
    """Subtree raising and the search go back to single rows, so they run in memory only."""
    [batch] = data.grow([config.holdout], config.params)
    if validation is not None:
        grown, budget = (
            _tree(data, config, batch, batch.kept),
            StoppingRules({"max_leaves": config.budget}),
        )
        held_out = (VALIDATION, validation(grown))
        return prune_tree(grown, config.method, config.options, budget, None, held_out)
    if config.method == "pessimistic" and isinstance(data, MemoryData):
        grown = _tree(data, config, batch, methods.collapsed(batch.arrays).splits)
        return prune_tree(
            grown, config.method, config.options, StoppingRules({}), data.labelled, None
        )

    choice = _choose(data, config, batch)
    kept = choice.kept
    if config.searches and isinstance(data, MemoryData):
        # Folds that are there only to draw the curve must not steer the tree.
        validated = bool(config.folds) and chooses_alpha(config.options, config.budget)
        if validated and worth_trying_without_handicap(data):
            other_config = replace(config, params=replace(config.params, category_cost=0.0))
            [other] = data.grow([config.holdout], other_config.params)
            other_choice = _choose(data, other_config, other)
            if other_choice.least_risk < choice.least_risk:
                config, batch, choice = other_config, other, other_choice
        # Where a budget of leaves set the size, a leaf has no price.
        path, alpha = PruningPath(batch.arrays, "error"), choice.alpha or 0.0
        price = path.typical_alphas[path.position(alpha)] if validated and choice.score else 0.0
        batch, kept = improve(data, config.params, batch, choice.kept, price, config.budget)
    return choice.recorded_in(_tree(data, config, batch, kept))


def _choose(data: TrainingData, config: TrainConfig, batch: TreeBatch) -> PruningResult:
    arrays, held_rows = batch.arrays, config.holdout.held_rows
    if config.method == "none":
        return PruningResult(batch.kept)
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
    rounds = f"{len(folds) // count} rounds of " if len(folds) > count else ""
    return Validator(
        lambda: (FoldResult(f.arrays, f.held, f.trees) for f in data.grow(folds, params)),
        count,
        f"{rounds}{count}-fold cross-validation",
    )


def _tree(data: TrainingData, config: TrainConfig, batch: TreeBatch, kept: Mask) -> Model:
    schema, params = data.schema, config.params
    nodes = to_nodes(batch, kept, data.mappers, schema.classes, params.algorithm.cuts_at_data)
    step = f"{params.algorithm.title} on {plural(int(batch.totals.rows[0]), 'row')}"
    model = schema.with_nodes(nodes, criterion=params.criterion)
    return model.with_origin(steps=(step,), growth=growth_record(config.options))


logger = logging.getLogger("rulegen")


def train_on(
    dataset: Dataset,
    options: TrainOptions,
    validation: Callable[[Model], LabelledRows] | None = None,
    progress: Callable[[float], None] | None = None,
) -> Model:
    """Train on a table in memory."""
    labels, classes = dataset.rows.labels, len(dataset.rows.classes)
    check_label_size(dataset.rows.target, classes, max(labels.max(), -labels.min()))
    dataset = replace(dataset, rows=weighted(dataset.rows, options["class_weight"]))
    dataset, folds = without_weightless(dataset, given_folds(options, dataset.rows))
    rows, columns = len(dataset.rows.labels), len(dataset.columns)
    config = make_config(options, dataset.rows.task == "regression", rows, columns)
    if folds is not None and config.folds:
        config = replace(config, folds=folds_of(len(folds), 0))
    trees = 1 + len(config.folds) + config.searches * count_openings(rows, columns) // 3
    data = MemoryData(dataset, jit.thread_count(options["threads"]), trees, progress, folds)
    return fit(data, config, validation)


def given_folds(options: TrainOptions, rows: LabelledRows) -> list[FoldRows] | None:
    """The splits, if `folds` is a scikit-learn splitter or a list of pairs of row positions."""
    folds: Any = options["folds"]
    if folds is None or fold_count(options):
        return None
    try:
        splits = folds.split(rows.frame, rows.labels) if hasattr(folds, "split") else folds
        positions = np.arange(len(rows.labels), dtype=np.uint32)
        found = [FoldRows(*(np.unique(positions[part]) for part in pair)) for pair in splits]
    except (TypeError, ValueError, IndexError) as error:
        raise RulegenError(
            f"--folds cannot split the rows that have a label: {str(error).rstrip('.')}. Give a "
            "number, a splitter, or a list of pairs of row positions."
        ) from error
    if len(found) < 2 or not all(len(part) for fold in found for part in fold):
        raise RulegenError("--folds needs two or more splits, each with rows on both sides.")
    return found


def cross_validate(dataset: Dataset, options: TrainOptions, count: int) -> Score:
    """Train once without each fold, exactly as asked, and score the rows left out."""
    dataset = replace(dataset, rows=weighted(dataset.rows, options["class_weight"]))
    dataset, folds = without_weightless(dataset, given_folds(options, dataset.rows))
    folds = folds or fold_rows(folds_of(count, options["seed"]), dataset.rows.labels)
    options = options | {"class_weight": None, "folds": None, "curve": False}
    scores, weights = [], []
    for learn, held in folds:
        model = train_on(_only(dataset, learn), options)
        rows = subset(dataset.rows, held)
        scores.append(score(model, rows).value)
        weights.append(len(held) if rows.weights is None else rows.weights.sum())
    whole = score(model, dataset.rows)
    power = 2 if dataset.rows.task == "regression" else 1
    value = np.average(np.power(scores, power), weights=weights) ** (1 / power)
    return Score(whole.metric, f"{len(folds)}-fold cross-validation", float(value), whole.baseline)


def without_weightless(
    dataset: Dataset, folds: Sequence[FoldRows] | None = None
) -> tuple[Dataset, Sequence[FoldRows] | None]:
    """A row of no weight must not even move a threshold."""
    weights = dataset.rows.weights
    if weights is None or weights.all():
        return dataset, folds
    kept = weights > 0
    places = (kept.cumsum() - 1).astype(np.uint32)
    folds = folds and [FoldRows(*(places[rows[kept[rows]]] for rows in fold)) for fold in folds]
    return _only(dataset, np.flatnonzero(kept).astype(np.uint32)), folds


def _only(dataset: Dataset, positions: Ranks) -> Dataset:
    columns = tuple(replace(column, values=column.values[positions]) for column in dataset.columns)
    return replace(dataset, columns=columns, rows=subset(dataset.rows, positions))
