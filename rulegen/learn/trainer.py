"""Grow a tree, prune it, and score the whole procedure by cross-validation."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from rulegen import jit
from rulegen.data.dataset import Dataset
from rulegen.data.labels import LabelledRows, check_label_size, subset
from rulegen.data.read_options import ReadOptions, as_list
from rulegen.errors import RulegenError, listing, plural, unknown
from rulegen.ir.model import Model
from rulegen.ir.origin import Score
from rulegen.ir.tree import Answer
from rulegen.learn.config import ClassWeight, GrowthParams, TrainConfig, TrainPlan
from rulegen.learn.folds import Fold, folds_of
from rulegen.learn.histograms import BinMapper
from rulegen.learn.kernels.layout import Ranks
from rulegen.learn.local_search import count_openings, improve, worth_trying_without_handicap
from rulegen.learn.memory import FoldRows, MemoryData, fold_rows
from rulegen.learn.pruning import methods
from rulegen.learn.pruning.cost_complexity import FoldResult, PruningPath
from rulegen.learn.pruning.methods import PruningResult, Validator
from rulegen.learn.pruning.pruner import VALIDATION, prune_tree
from rulegen.learn.pruning.stopping import StoppingRules
from rulegen.learn.tree_batch import TreeBatch, to_nodes
from rulegen.runtime.metrics import Floats, Mask, score


class TrainingData(Protocol):
    """`schema` has everything that the table settles about a tree, and no nodes."""

    schema: Model
    rows: int
    mappers: Sequence[BinMapper]

    def grow(self, parts: Sequence[Fold], params: GrowthParams) -> Iterator[TreeBatch]:
        """A tree for each part, in one forest or several."""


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
    data: TrainingData, plan: TrainPlan, validation: Callable[[Model], LabelledRows] | None = None
) -> Model:
    """Subtree raising and the search go back to single rows, so they run in memory only."""
    [batch] = data.grow([plan.part], plan.params)
    if validation is not None:
        grown, budget = _tree(data, plan, batch, batch.kept), StoppingRules(max_leaves=plan.budget)
        held_out = (VALIDATION, validation(grown))
        return prune_tree(grown, plan.method, plan.pruning, budget, None, held_out)
    if plan.method == "pessimistic" and isinstance(data, MemoryData):
        grown = _tree(data, plan, batch, methods.collapsed(batch.arrays).splits)
        return prune_tree(grown, plan.method, plan.pruning, StoppingRules(), data.labelled, None)

    choice = _choose(data, plan, batch)
    kept = choice.kept
    if plan.searches and isinstance(data, MemoryData):
        # Folds that are there only to draw the curve must not steer the tree.
        validated = bool(plan.folds) and plan.pruning.chooses_alpha(plan.budget)
        if validated and worth_trying_without_handicap(data):
            other_plan = replace(plan, params=replace(plan.params, category_cost=0.0))
            [other] = data.grow([plan.part], other_plan.params)
            other_choice = _choose(data, other_plan, other)
            if other_choice.least_risk < choice.least_risk:
                plan, batch, choice = other_plan, other, other_choice
        # Where a budget of leaves set the size, a leaf has no price.
        path, alpha = PruningPath(batch.arrays, "error"), choice.alpha or 0.0
        price = path.typical_alphas[path.position(alpha)] if validated and choice.score else 0.0
        batch, kept = improve(data, plan.params, batch, choice.kept, price, plan.budget)
    return choice.recorded_in(_tree(data, plan, batch, kept))


def _choose(data: TrainingData, plan: TrainPlan, batch: TreeBatch) -> PruningResult:
    arrays, held_rows = batch.arrays, plan.part.held_rows
    if plan.method == "none":
        return PruningResult(batch.kept)
    if plan.method == "pessimistic":
        return methods.pessimistic(arrays, plan.pruning.confidence)
    if plan.method == "reduced-error":
        return methods.reduced_error(arrays, batch.held, held_rows)
    if plan.part.held:
        validator: Validator | None = methods.holdout_validator(arrays, batch.held, held_rows)
    else:
        validator = cross_validation(data, plan.params, plan.folds)
    return methods.cost_complexity(arrays, plan.pruning, validator, plan.budget)


def cross_validation(
    data: TrainingData, params: GrowthParams, parts: Sequence[Fold]
) -> Validator | None:
    if not parts:
        return None
    folds = parts[0].of
    rounds = f"{len(parts) // folds} rounds of " if len(parts) > folds else ""
    return Validator(
        lambda: (FoldResult(f.arrays, f.held, f.trees) for f in data.grow(parts, params)),
        folds,
        f"{rounds}{folds}-fold cross-validation",
    )


def _tree(data: TrainingData, plan: TrainPlan, batch: TreeBatch, kept: Mask) -> Model:
    schema, params = data.schema, plan.params
    nodes = to_nodes(batch, kept, data.mappers, schema.classes, params.algorithm.cuts_at_data)
    step = f"{params.algorithm.title} on {plural(int(batch.totals.rows[0]), 'row')}"
    model = schema.with_nodes(nodes, criterion=params.criterion)
    return model.with_origin(steps=(step,), growth=plan.growth)


logger = logging.getLogger("rulegen")


def train_on(
    dataset: Dataset,
    config: TrainConfig,
    validation: Callable[[Model], LabelledRows] | None = None,
    progress: Callable[[float], None] | None = None,
    folds: Sequence[FoldRows] | None = None,
) -> Model:
    """`folds` replace the ones that the request would draw."""
    labels, classes = dataset.rows.labels, len(dataset.rows.classes)
    check_label_size(dataset.rows.target, classes, max(labels.max(), -labels.min()))
    dataset = replace(dataset, rows=weighted(dataset.rows, config.class_weight))
    dataset, folds = without_weightless(dataset, folds)
    rows, columns = len(dataset.rows.labels), len(dataset.columns)
    plan = config.plan(dataset.rows.task == "regression", rows, columns)
    if folds is not None and plan.folds:
        plan = replace(plan, folds=folds_of(len(folds), 0))
    trees = 1 + len(plan.folds) + plan.searches * count_openings(rows, columns) // 3
    data = MemoryData(dataset, jit.thread_count(config.threads), trees, progress, folds)
    return fit(data, plan, validation)


def with_cleaning_noted(model: Model, reading: ReadOptions) -> Model:
    """Rules see only cleaned cells, so whoever runs them must clean their rows the same way."""
    steps = []
    if markers := as_list(reading.get("missing")):
        steps.append(f"expects {listing(markers)} to arrive as missing (--missing)")
    if reading.get("case") == "merge":
        steps.append("expects each category in its commonest spelling (--case merge)")
    for step in steps:
        logger.warning(f"The model {step}. Give predict that option too, and clean rows likewise.")
        model = model.with_step(step)
    return model


def cross_validate(dataset: Dataset, config: TrainConfig, folds: int) -> Score:
    """Train once without each fold, exactly as asked, and score the rows left out."""
    dataset, _ = without_weightless(
        replace(dataset, rows=weighted(dataset.rows, config.class_weight))
    )
    config = replace(
        config, class_weight=None, pruning=replace(config.pruning, folds=None, curve=False)
    )
    scores, weights = [], []
    for learn, held in fold_rows(folds_of(folds, config.pruning.seed), dataset.rows.labels):
        model = train_on(_only(dataset, learn), config)
        rows = subset(dataset.rows, held)
        scores.append(score(model, rows).value)
        weights.append(len(held) if rows.weights is None else rows.weights.sum())
    whole = score(model, dataset.rows)
    power = 2 if dataset.rows.task == "regression" else 1
    value = np.average(np.power(scores, power), weights=weights) ** (1 / power)
    return Score(whole.metric, f"{folds}-fold cross-validation", float(value), whole.baseline)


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
