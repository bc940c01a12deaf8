"""The `prune` command's work: find an existing model's counts, held-out rows and folds."""

import logging
from typing import NamedTuple

from rulegen import jit
from rulegen.data.columns import column_as
from rulegen.data.dataset import Dataset
from rulegen.data.labels import LabelledRows, read_labelled, subset
from rulegen.errors import RulegenError
from rulegen.ir.model import Model, Task
from rulegen.ir.origin import Growth
from rulegen.learn.algorithms import ALGORITHMS
from rulegen.learn.config import (
    HOLDOUT,
    chooses_alpha,
    default_folds,
    holds_out,
    make_growth_params,
    needs_folds,
    pruning_method,
)
from rulegen.learn.folds import folds_of, holdout_of
from rulegen.learn.memory import MemoryData, fold_rows
from rulegen.learn.pruning.methods import Validator
from rulegen.learn.pruning.pruner import VALIDATION, as_chains, prune_tree
from rulegen.learn.pruning.tree_arrays import has_counts, with_counts
from rulegen.learn.stopping import StoppingRules
from rulegen.learn.trainer import cross_validation, given_folds, weighted, without_weightless
from rulegen.options import (
    ClassWeight,
    Data,
    PruningMethod,
    ReadOptions,
    StoppingOptions,
    TrainOptions,
    declarations,
    given_in,
)

logger = logging.getLogger("rulegen")


class Pruned(NamedTuple):
    """The tree before (with counts) and after, and the rows that pruning was given, by name."""

    before: Model
    after: Model
    rows: dict[str, LabelledRows]


def prune_model(
    model: Model, options: TrainOptions, data: Data | None, target: str | None
) -> Pruned:
    validation, task, stopping = options["validation"], options["task"], StoppingRules(options)
    weight, class_weight = _weighting(
        model, options["weight"], options["class_weight"], data is not None
    )
    budget, _ = stopping.without_leaf_budget()
    method = pruning_method(options, _default_method(model, options, data is not None))
    regrows = method == "cost-complexity" and needs_folds(options, budget)

    def read(table: Data, every_feature: bool = False) -> LabelledRows:
        found = read_labelled(
            model,
            table,
            target,
            task_for(model, task),
            weight,
            every_feature=every_feature,
            **given_in(ReadOptions, options),
        )
        return weighted(found, class_weight)

    rows = None if data is None else read(data, regrows)
    held, held_name = None, VALIDATION
    if rows and validation is None and (options["holdout"] or method == "reduced-error"):
        part = holdout_of(options["holdout"] or HOLDOUT, options["seed"])
        [sample] = fold_rows([part], rows.labels)
        rows, held = subset(rows, sample.learn), subset(rows, sample.held)
        held_name = part.held_rows
        if has_counts(model):
            logger.warning(
                "Rows that the tree was grown on cannot show where it overfits. "
                "If --data has them, give --validation instead."
            )
    model = counted(model, rows)
    if validation is not None:
        held = read(validation)
    if held is None and (options["holdout"] or method == "reduced-error"):
        raise RulegenError("Pruning on held-out rows needs them. Give --validation, or --data.")
    if regrows and rows is None and chooses_alpha(options, budget):
        raise RulegenError(
            "Cost-complexity pruning needs a way to choose its size. Give --alpha, --max-leaves, "
            "--validation, or the training rows as --data."
        )
    validator = _regrowing(model, rows, options) if regrows and rows else None
    after = prune_tree(
        model,
        method,
        options,
        stopping,
        rows,
        (held_name, held) if held else None,
        validator,
    )
    if model.origin.growth is None and validator:
        # The folds' trees only stand in for this one, so their score is not its own.
        after = after.with_origin(score=None)
    named = {"the data": rows, held_name: held}
    return Pruned(model, after, {name: found for name, found in named.items() if found})


def _weighting(
    model: Model, weight: str | None, class_weight: ClassWeight, has_data: bool
) -> tuple[str | None, ClassWeight]:
    """Rows are weighted as they were for the tree's counts, which pruning does not redo."""
    growth = model.origin.growth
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


def _default_method(model: Model, options: TrainOptions, has_data: bool) -> PruningMethod:
    if options["max_leaves"] or options["folds"] is not None or holds_out(options):
        return "cost-complexity"
    if StoppingRules(options).given:
        return "none"
    if has_data or options["curve"] or model.task == "regression":
        return "cost-complexity"
    return "pessimistic"


def task_for(model: Model, task: Task | None) -> Task:
    if model.task and task not in (None, model.task) and has_counts(model):
        raise RulegenError(f"This tree was trained for {model.task}. Leave out --task.")
    if chosen := task or model.task:
        return chosen
    raise RulegenError(
        "Every answer of these rules is an integer, which could be a class or an amount. "
        "Give --task classification or --task regression."
    )


def counted(model: Model, rows: LabelledRows | None) -> Model:
    if has_counts(model):
        return as_chains(model)
    if rows is None:
        raise RulegenError("These rules carry no counts to prune by. Give --data and --target.")
    return with_counts(as_chains(model), rows)


def _regrowing(model: Model, rows: LabelledRows, options: TrainOptions) -> Validator | None:
    """Cross-validation with trees grown as this one was, or else by CART on the same columns."""
    growth = model.origin.growth or Growth()
    if growth.algorithm not in ALGORITHMS or dict(growth.stopping).keys() - declarations(
        StoppingOptions
    ):
        raise RulegenError("The model's origin.growth is damaged. Restore it, or give --alpha.")
    algorithm, regression = ALGORITHMS[growth.algorithm], model.task == "regression"
    criteria = algorithm.regression_criteria if regression else algorithm.criteria
    rules = dict(growth.stopping) | StoppingRules(options).without_leaf_budget()[1].given
    criterion = model.criterion if model.criterion in criteria else None
    params = make_growth_params(
        algorithm, criterion, StoppingRules(rules), growth.significance, regression
    )
    columns = [column_as(feature, rows.frame) for feature in model.features]
    columns = [
        c.as_categories() if f.seen or f.categorical else c for c, f in zip(columns, model.features)
    ]
    dataset, splits = without_weightless(Dataset(tuple(columns), rows), given_folds(options, rows))
    folds = default_folds(options, len(dataset.rows.labels), len(columns))
    if splits:
        folds = folds_of(len(splits), 0)
    if not (columns and folds):
        return None
    data = MemoryData(dataset, jit.thread_count(options["threads"]), len(folds), None, splits)
    return cross_validation(data, params, folds)
