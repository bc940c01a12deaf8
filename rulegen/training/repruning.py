"""Pruning a tree that exists already: finding its counts, held-out rows and folds."""

import logging
from typing import Any, NamedTuple

from rulegen import jit
from rulegen.errors import RulegenError
from rulegen.ir.origin import Growth
from rulegen.ir.tree import Task, Tree
from rulegen.pruning.chains import as_chains
from rulegen.pruning.counting import has_counts, with_counts
from rulegen.pruning.methods import Judge
from rulegen.pruning.options import HOLDOUT
from rulegen.pruning.pruner import VALIDATION, prune_tree
from rulegen.pruning.stopping import Stopping
from rulegen.tables.dataset import Dataset
from rulegen.tables.features import column_as
from rulegen.tables.labels import Labelled, read_labelled, subset
from rulegen.tables.sources import Data
from rulegen.training.algorithms import ALGORITHMS
from rulegen.training.in_memory import without_weightless
from rulegen.training.memory_ground import MemoryGround, samples_of
from rulegen.training.parts import holdout_of
from rulegen.training.plan import default_folds
from rulegen.training.recipe import make_recipe
from rulegen.training.request import ClassWeight, Request
from rulegen.training.trainer import cross_validation
from rulegen.training.weighting import weighted

logger = logging.getLogger("rulegen")


class Pruned(NamedTuple):
    """The tree before (with counts) and after, and the rows that pruning was given, by name."""

    before: Tree
    after: Tree
    rows: dict[str, Labelled]


def prune_as_requested(
    tree: Tree,
    request: Request,
    data: Data | None,
    validation: Data | None,
    target: str | None,
    task: Task | None,
    weight: str | None,
) -> Pruned:
    weight, class_weight = _weighting(tree, weight, request.class_weight, data is not None)
    options, (budget, _) = request.pruning, request.stopping.without_leaf_budget()
    method = options.method_or(_default_method(tree, request, data is not None))
    needs_folds = method == "cost-complexity" and options.needs_folds(budget)

    def read(table: Data, every_feature: bool = False) -> Labelled:
        found = read_labelled(
            tree,
            table,
            target,
            task_for(tree, task),
            weight,
            every_feature=every_feature,
            **request.reading,
        )
        return weighted(found, class_weight)

    rows = None if data is None else read(data, needs_folds)
    held, held_name = None, VALIDATION
    if rows and validation is None and (options.holdout or method == "reduced-error"):
        part = holdout_of(options.holdout or HOLDOUT, options.seed)
        [sample] = samples_of([part], rows.labels)
        rows, held = subset(rows, sample.learn), subset(rows, sample.held)
        held_name = part.held_rows
        if has_counts(tree):
            logger.warning(
                "Rows that the tree was grown on cannot show where it overfits. "
                "If --data has them, give --validation instead."
            )
    tree = counted(tree, rows)
    if validation is not None:
        held = read(validation)
    if held is None and (options.holdout or method == "reduced-error"):
        raise RulegenError("Pruning on held-out rows needs them. Give --validation, or --data.")
    if needs_folds and rows is None and options.chooses_alpha(budget):
        raise RulegenError(
            "Cost-complexity pruning needs a way to choose its size. Give --alpha, --max-leaves, "
            "--validation, or the training rows as --data."
        )
    judge = _regrowing(tree, rows, request) if needs_folds and rows else None
    after = prune_tree(
        tree, method, options, request.stopping, rows, (held_name, held) if held else None, judge
    )
    if tree.origin.growth is None and judge:
        # The folds' trees only stand in for this one, so their score is not its own.
        after = after.with_origin(score=None)
    named = {"the data": rows, held_name: held}
    return Pruned(tree, after, {name: found for name, found in named.items() if found})


def _weighting(
    tree: Tree, weight: str | None, class_weight: ClassWeight, has_data: bool
) -> tuple[str | None, ClassWeight]:
    """Rows are weighted as they were for the tree's counts, which pruning does not redo."""
    growth = tree.origin.growth
    if growth is None and (has_data or not (weight or class_weight)):
        return weight, class_weight
    growth = growth or Growth()
    known = growth.class_weight
    recorded: ClassWeight = dict(known) if isinstance(known, tuple) else known
    if weight not in (None, growth.weight) or class_weight not in (None, recorded):
        raise RulegenError(
            "This tree's counts were not made with these weights, and pruning goes by its counts. "
            "Give --weight and --class-weight to train instead."
        )
    return growth.weight, recorded


def _default_method(tree: Tree, request: Request, has_data: bool) -> str:
    options = request.pruning
    if request.stopping.max_leaves or options.folds or options.validation or options.holdout:
        return "cost-complexity"
    if request.stopping.given:
        return "none"
    if has_data or options.curve or tree.task == "regression":
        return "cost-complexity"
    return "pessimistic"


def task_for(tree: Tree, task: Task | None) -> Task:
    if tree.task and task not in (None, tree.task) and has_counts(tree):
        raise RulegenError(f"This tree was trained for {tree.task}. Leave out --task.")
    if chosen := task or tree.task:
        return chosen
    raise RulegenError(
        "Every answer of these rules is an integer, which could be a class or an amount. "
        "Give --task classification or --task regression."
    )


def counted(tree: Tree, rows: Labelled | None) -> Tree:
    if has_counts(tree):
        return as_chains(tree)
    if rows is None:
        raise RulegenError("These rules carry no counts to prune by. Give --data and --target.")
    return with_counts(as_chains(tree), rows)


def _regrowing(tree: Tree, rows: Labelled, request: Request) -> Judge | None:
    """Cross-validation with trees grown as this one was, or else by CART on the same columns."""
    growth = tree.origin.growth or Growth()
    if growth.algorithm not in ALGORITHMS or dict(growth.stopping).keys() - vars(Stopping()):
        raise RulegenError("The model's origin.growth is damaged. Restore it, or give --alpha.")
    algorithm, regression = ALGORITHMS[growth.algorithm], tree.task == "regression"
    criteria = algorithm.regression_criteria if regression else algorithm.criteria
    rules: dict[str, Any] = dict(growth.stopping) | request.stopping.without_leaf_budget()[1].given
    criterion = tree.criterion if tree.criterion in criteria else None
    recipe = make_recipe(algorithm, criterion, Stopping(**rules), growth.significance, regression)
    columns = [column_as(feature, rows.frame) for feature in tree.features]
    columns = [c.as_categories() if f.seen else c for c, f in zip(columns, tree.features)]
    dataset, _ = without_weightless(Dataset(tuple(columns), rows))
    folds = default_folds(request.pruning, len(dataset.rows.labels), len(columns))
    if not (columns and folds):
        return None
    ground = MemoryGround(dataset, jit.thread_count(request.threads), len(folds))
    return cross_validation(ground, recipe, folds)
