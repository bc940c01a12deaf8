"""Training on a table in memory, and scoring the whole procedure by cross-validation."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from rulegen import jit
from rulegen.errors import listing
from rulegen.ir.origin import Score
from rulegen.ir.tree import Tree
from rulegen.prediction.scores import score
from rulegen.tables.dataset import Dataset
from rulegen.tables.label_rules import check_label_size
from rulegen.tables.labels import Labelled, subset
from rulegen.tables.options import ReadOptions, as_list
from rulegen.training.kernels.layout import Ranks
from rulegen.training.memory import Sample
from rulegen.training.memory_ground import MemoryGround, samples_of
from rulegen.training.parts import folds_of
from rulegen.training.request import Request
from rulegen.training.search import count_openings
from rulegen.training.trainer import fit
from rulegen.training.weighting import weighted

logger = logging.getLogger("rulegen")


def train_on(
    dataset: Dataset,
    request: Request,
    validation: Callable[[Tree], Labelled] | None = None,
    progress: Callable[[float], None] | None = None,
    folds: Sequence[Sample] | None = None,
) -> Tree:
    """`folds` replace the ones that the request would draw."""
    labels, classes = dataset.rows.labels, len(dataset.rows.classes)
    check_label_size(dataset.rows.target, classes, max(labels.max(), -labels.min()))
    dataset = replace(dataset, rows=weighted(dataset.rows, request.class_weight))
    dataset, folds = without_weightless(dataset, folds)
    rows, columns = len(dataset.rows.labels), len(dataset.columns)
    plan = request.plan(dataset.rows.task == "regression", rows, columns)
    if folds is not None and plan.folds:
        plan = replace(plan, folds=folds_of(len(folds), 0))
    trees = 1 + len(plan.folds) + plan.searches * count_openings(rows, columns) // 3
    ground = MemoryGround(dataset, jit.thread_count(request.threads), trees, progress, folds)
    return fit(ground, plan, validation)


def with_cleaning_noted(tree: Tree, reading: ReadOptions) -> Tree:
    """Rules see only cleaned cells, so whoever runs them must clean their rows the same way."""
    steps = []
    if markers := as_list(reading.get("missing")):
        steps.append(f"expects {listing(markers)} to arrive as missing (--missing)")
    if reading.get("case") == "merge":
        steps.append("expects each category in its commonest spelling (--case merge)")
    for step in steps:
        logger.warning(f"The model {step}. Give predict that option too, and clean rows likewise.")
        tree = tree.with_step(step)
    return tree


def cross_validate(dataset: Dataset, request: Request, folds: int) -> Score:
    """Train once without each fold, exactly as asked, and score the rows left out."""
    dataset, _ = without_weightless(
        replace(dataset, rows=weighted(dataset.rows, request.class_weight))
    )
    request = replace(
        request, class_weight=None, pruning=replace(request.pruning, folds=None, curve=False)
    )
    scores, weights = [], []
    for learn, held in samples_of(folds_of(folds, request.pruning.seed), dataset.rows.labels):
        tree = train_on(_only(dataset, learn), request)
        rows = subset(dataset.rows, held)
        scores.append(score(tree, rows).value)
        weights.append(len(held) if rows.weights is None else rows.weights.sum())
    whole = score(tree, dataset.rows)
    power = 2 if dataset.rows.task == "regression" else 1
    value = np.average(np.power(scores, power), weights=weights) ** (1 / power)
    return Score(whole.metric, f"{folds}-fold cross-validation", float(value), whole.baseline)


def without_weightless(
    dataset: Dataset, folds: Sequence[Sample] | None = None
) -> tuple[Dataset, Sequence[Sample] | None]:
    """A row of no weight must not even move a threshold."""
    weights = dataset.rows.weights
    if weights is None or weights.all():
        return dataset, folds
    kept = weights > 0
    places = (kept.cumsum() - 1).astype(np.uint32)
    folds = folds and [Sample(*(places[rows[kept[rows]]] for rows in fold)) for fold in folds]
    return _only(dataset, np.flatnonzero(kept).astype(np.uint32)), folds


def _only(dataset: Dataset, positions: Ranks) -> Dataset:
    columns = tuple(replace(column, values=column.values[positions]) for column in dataset.columns)
    return replace(dataset, columns=columns, rows=subset(dataset.rows, positions))
