"""The `prune` command's work: find an existing model's counts, folds and decision."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from msgspec import structs

from rulegen import jit
from rulegen.data.columns import Column, column_as
from rulegen.data.dataset import Dataset
from rulegen.data.fingerprint import with_table
from rulegen.data.frames import column_names
from rulegen.data.labels import LabelledRows, RowColumns, read_labelled, with_exposure
from rulegen.errors import RulegenError, option, plural
from rulegen.ir.model import Model, Task
from rulegen.ir.origin import Growth, Score, constraint_steps, without_score_bands
from rulegen.ir.schema import Feature
from rulegen.learn.algorithms import ALGORITHMS
from rulegen.learn.baseline import with_baseline
from rulegen.learn.config import (
    SMOOTHING,
    checked_options,
    chooses_alpha,
    make_growth_params,
    needs_held_rows,
    pruning_method,
    tree_validation,
)
from rulegen.learn.decisions import DECIDING, Goal, decision_options, goal_of, with_positive
from rulegen.learn.folds import Fold, fold_rows
from rulegen.learn.leaves import (
    inverse,
    reweighted,
    with_decision,
    with_decision_step,
    with_estimates,
)
from rulegen.learn.memory import MemoryData
from rulegen.learn.problem import weighted, without_weightless
from rulegen.learn.pruning.cost_complexity import FoldResult
from rulegen.learn.pruning.pruner import Regrow, TreePruner, as_chains
from rulegen.learn.pruning.tree_arrays import (
    direction_of,
    has_counts,
    to_arrays,
    totals_on,
    with_counts,
)
from rulegen.learn.scorecard.shrinking import check_pruning_options, prune_additive, read_given
from rulegen.learn.selection import fit
from rulegen.learn.stopping import StoppingRules, with_least_rows
from rulegen.learn.trainer import cross_validate
from rulegen.learn.validation import (
    VALIDATION,
    TableSize,
    Validation,
    given_folds,
    holds_out,
    size_of,
)
from rulegen.options import (
    Data,
    PruningMethod,
    ReadOptions,
    StoppingOptions,
    TrainOptions,
    declarations,
    given_in,
)
from rulegen.solver.monotonicity import check_monotonicity

Rows = LabelledRows | None

_DATA = "the data"
_LEARNT = "the data, which flatters a model that learnt from it"

logger = logging.getLogger("rulegen")


class Pruned(NamedTuple):
    """The tree before (with counts) and after, and the rows that pruning was given, by name."""

    before: Model
    after: Model
    rows: dict[str, LabelledRows]


def prune_model(
    model: Model,
    options: TrainOptions,
    data: Data | None,
    target: str | None,
    max_loss: float | None = None,
    progress: Callable[[float], None] | None = None,
) -> Pruned:
    check_pruning_options(model, options, max_loss)
    model = with_exposure(model, options["exposure"])
    if model.origin.stale_counts and data is None:
        raise RulegenError(
            f"These rules were edited, so pruning must count rows again. Give {option('data')}."
        )
    columns = row_columns(model, options, data is not None)

    def read(table: Data, in_folds: bool = False, every_feature: bool = False) -> Rows:
        if table is None:
            return None
        named = columns if in_folds else columns._replace(id=None, time=None)
        task, reading = task_for(model, options["task"]), given_in(ReadOptions, options)
        return read_labelled(
            model, table, target, task, named.weight, every_feature, named, **reading
        )

    if model.is_additive:
        task_for(model, options["task"])
        reading, unfolded = given_in(ReadOptions, options), columns._replace(id=None, time=None)
        rows = read_given(model, data, target, columns, reading)
        held = read_given(model, options["validation"], target, unfolded, reading)
        after = prune_additive(model, options, rows, held, max_loss, progress)
        if rows:
            after = with_baseline(after, rows.rows)
        elif (after.trees, after.base_score) != (model.trees, model.base_score):
            after = after.with_origin(baseline=without_score_bands(after.origin.baseline))
        tables = {_DATA if after.trees == model.trees else _LEARNT: rows, VALIDATION: held}
        return Pruned(model, after, {at: x.rows for at, x in tables.items() if x and x.labelled})
    pruned = _prune_tree(model.replace(overrides=None), options, data, read)
    return pruned._replace(before=model, after=pruned.after.replace(overrides=model.overrides))


def _prune_tree(
    model: Model, options: TrainOptions, data: Data | None, read: Callable[..., Rows]
) -> Pruned:
    budget, _ = StoppingRules(options).without_leaf_budget()
    method = pruning_method(options, _default_method(model, options, data is not None))
    validates = needs_held_rows(options, method, budget)
    regrows = validates and method == "cost-complexity" and not holds_out(options)
    cross_validates = method == "cost-complexity" and _is_quick_to_regrow(model, data, options)
    splits = validates and options["validation"] is None
    rows = read(data, splits or cross_validates, regrows or cross_validates)
    model = with_baseline(with_table(model, rows), rows) if rows else model
    held, held_name = read(options["validation"]), VALIDATION
    stale = rows is not None and _counts_differ(model, rows)
    # Reduced-error pruning fits every split to the held-out rows, so they flatter it.
    flattered = method == "reduced-error"
    if rows and splits and not regrows:
        share = tree_validation(options, method, size_of(rows, 0))
        assert share
        (rows, held), held_name = next(fold_rows(share.folds, rows)).parts(rows), share.name
        if has_counts(model) and not stale:
            flattered = True
            logger.warning(
                "Rows that the tree was grown on cannot show where it overfits. If "
                f"{option('data')} has them, give {option('validation')} instead."
            )
    if rows and stale:
        logger.info(
            f"The model's counts are not those of {option('data')}, so they were made afresh."
        )
        model = recounted(model, rows)
        model = model.with_step(f"counted on {plural(int(to_arrays(model).totals.rows[0]), 'row')}")
    else:
        model = counted(model, rows)
    options = with_least_rows(options, to_arrays(model).totals.rows[0])
    if held is None and validates and not regrows:
        raise RulegenError(
            f"Pruning on held-out rows needs them. Give {option('validation')}, or "
            f"{option('data')}."
        )
    if regrows and rows is None and chooses_alpha(options, budget):
        raise RulegenError(
            f"Cost-complexity pruning needs a way to choose its size. Give {option('alpha')}, "
            f"{option('max_leaves')}, {option('validation')}, or the training rows as "
            f"{option('data')}."
        )

    totals = to_arrays(model).totals.sums[0, 1 : 1 + len(model.classes)]
    goal = goal_of(options, model.classes, totals, model.decision)
    decides = any(options.get(name) is not None for name in DECIDING)
    start = with_positive(model, goal)
    if method != "none" and start.origin.growth and not start.origin.growth.smoothing:
        start = _smoothed(start)
    start = with_decision(start, goal, decides)
    # Pruning heeds the costs by weighting the classes.
    by_threshold = replace(goal, decision=start.decision)
    factors = None if method == "none" else by_threshold.factors()
    learn = rows and weighted(rows, factors)

    def finish(after: Model) -> Model:
        after = reweighted(after, inverse(factors))
        if method == "pessimistic" and rows and after.origin.growth:
            # Raising subtrees counted the rows afresh.
            after = _smoothed(after)
        recorded = not goal.takes_likeliest and after.optimized_for != "label"
        after = with_decision(after, goal, decides or recorded)
        _check_constraints(model, after)
        return with_decision_step(after, goal) if decides else after

    validation, regrow = None, None
    if held:
        validation = Validation(held_name, table=lambda _: held)
    elif regrows and learn:
        validation, regrow = _regrowing(start, learn, options)
    weighted_start = reweighted(start, factors)
    pruner = TreePruner(
        weighted_start, method, options, by_threshold, factors, learn, regrow, finish
    )
    after = fit(pruner, validation).with_origin(imitation=None)
    if flattered:
        after = after.with_origin(score=None)
    elif not after.origin.score and cross_validates and rows and not stale:
        after = after.with_origin(score=_cross_validated(model, rows, options, goal))
    tables = {_DATA: rows, held_name: held}
    return Pruned(model, after, {name: table for name, table in tables.items() if table})


def _smoothed(model: Model) -> Model:
    """A tree that is labelled by majority, with probabilities as training would give them."""
    if model.optimized_for == "label":
        return model
    return with_estimates(model, SMOOTHING, Goal(model.classes, model.decision).takes_likeliest)


def _counts_differ(model: Model, rows: LabelledRows) -> bool:
    """Whether the tree has counts, and they are not those of these rows."""
    if model.origin.stale_counts or not has_counts(model):
        return model.origin.stale_counts
    leaves = model.tree.leaves
    old, new = to_arrays(model).totals[leaves], totals_on(model, rows)[leaves]
    if (old.rows != new.rows).any() or old.sums.shape != new.sums.shape:
        return True
    # An imported tree may have been fitted with weights that are not known here.
    return model.origin.growth is not None and not np.allclose(old.sums, new.sums, 1e-6)


def recounted(model: Model, rows: LabelledRows) -> Model:
    """The tree with the counts of these rows, and the probabilities that follow from them."""
    model = with_counts(as_chains(model), rows).with_origin(score=None, stale_counts=False)
    arrays = to_arrays(model)
    if arrays.sides is not None:
        # A split that becomes a leaf must answer within the constraints.
        raw = replace(arrays, answers=arrays.totals.answers[arrays.nearest(arrays.totals.rows > 0)])
        answers = raw.constrained(arrays.sides).answers.tolist()
        model = model.with_nodes(
            structs.replace(node, answer=model.classes[int(answer)] if model.classes else answer)
            for node, answer in zip(model.tree.nodes, answers)
        )
    return with_estimates(model, (model.origin.growth or Growth()).smoothing, False)


def broken_constraints(model: Model) -> list[str]:
    """The columns whose recorded direction the model is proved not to keep."""
    growth = model.origin.growth or Growth()
    names = (*growth.increasing, *growth.decreasing)
    return [x for x in names if check_monotonicity(model, x, x in growth.increasing).holds is False]


def _check_constraints(before: Model, after: Model) -> None:
    """Pruning keeps a trained tree's constraints. One that was since rewritten may lose them."""
    rising = (before.origin.growth or Growth()).increasing
    for name in broken_constraints(after):
        if check_monotonicity(before, name, name in rising).holds:
            raise RulegenError(
                f"Pruning these rules would break their constraint on {name!r}. Prune the model "
                "as it was trained, before any optimising or editing."
            )


def row_columns(model: Model, options: TrainOptions, has_data: bool) -> RowColumns:
    """Those that the options name, or else those that the model was trained with."""
    given, growth = RowColumns.of(options), model.origin.growth or Growth()
    recorded = RowColumns(growth.weight, growth.count, growth.id, growth.time, model.exposure)
    if not has_data and any(new not in (None, old) for new, old in zip(given[:2], recorded)):
        raise RulegenError(
            "This tree's counts were not made with these weights, and pruning goes by its "
            f"counts. Give {option('data')} to count afresh."
        )
    if given.weight or given.counted_by:
        recorded = recorded._replace(weight=None, counted_by=None)
    return RowColumns._make(new or old for new, old in zip(given, recorded))


def _default_method(model: Model, options: TrainOptions, has_data: bool) -> PruningMethod:
    if options["max_leaves"] or options["folds"] is not None or holds_out(options):
        return "cost-complexity"
    if StoppingRules(options).given or (decision_options(options) and not options["curve"]):
        return "none"
    if has_data or options["curve"] or model.task == "regression":
        return "cost-complexity"
    return "pessimistic"


def task_for(model: Model, task: Task | None) -> Task:
    if model.task and task not in (None, model.task) and has_counts(model):
        raise RulegenError(f"This tree was trained for {model.task}. Leave out {option('task')}.")
    if chosen := task or model.task:
        return chosen
    raise RulegenError(
        "Every answer of these rules is an integer, which could be a class or an amount. Give "
        f"{option('task', 'classification')} or {option('task', 'regression')}."
    )


def counted(model: Model, rows: LabelledRows | None) -> Model:
    if has_counts(model):
        return as_chains(model)
    if rows is None:
        raise RulegenError(
            f"These rules carry no counts to prune by. Give {option('data')} and "
            f"{option('target')}."
        )
    return with_counts(as_chains(model), rows)


def _regrowing(
    model: Model, rows: LabelledRows, options: TrainOptions
) -> tuple[Validation | None, Regrow]:
    """Cross-validation with trees grown as this one was, or else by CART on the same columns."""
    growth = model.origin.growth or Growth()
    if growth.algorithm not in ALGORITHMS or dict(growth.stopping).keys() - declarations(
        StoppingOptions
    ):
        raise RulegenError(
            f"The model's origin.growth is damaged. Restore it, or give {option('alpha')}."
        )
    algorithm, regression = ALGORITHMS[growth.algorithm], model.task == "regression"
    criteria = algorithm.regression_criteria if regression else algorithm.criteria
    rules = dict(growth.stopping) | StoppingRules(options).without_leaf_budget()[1].given
    criterion = model.criterion if model.criterion in criteria else None
    params = make_growth_params(
        algorithm, criterion, StoppingRules(rules), growth.significance, regression
    )
    directions = tuple(direction_of(feature.name, model) for feature in model.features)
    dataset, splits = without_weightless(_dataset(model, rows), given_folds(options, rows))
    size = size_of(dataset.rows, len(dataset.columns), splits)

    def regrow(folds: Sequence[Fold]) -> Iterable[FoldResult]:
        data = MemoryData(dataset, jit.thread_count(options["threads"]), len(folds))
        return (batch.as_fold for batch in data.grow(folds, replace(params, directions=directions)))

    return tree_validation(options, "cost-complexity", size) if dataset.columns else None, regrow


def _is_quick_to_regrow(model: Model, data: Data, options: TrainOptions) -> bool:
    """Whether the tree is as it was grown, on a small table, and `data` has all its columns."""
    growth, root = model.origin.growth, model.tree.nodes[0].stats
    if data is None or not (growth and root and growth.algorithm in ALGORITHMS):
        return False
    as_grown = len(model.origin.steps) == 1 + len(constraint_steps(growth))
    if not (as_grown and TableSize(root.rows, len(model.features), root.rows).is_quick_to_score):
        return False
    needed = {*model.schema, growth.id, growth.time} - {None}
    return needed <= {*(column_names(data, given_in(ReadOptions, options)) or ())}


def _cross_validated(model: Model, rows: LabelledRows, options: TrainOptions, goal: Goal) -> Score:
    """The score of growing a tree as this one was, and pruning it to the size asked for."""
    growth, dataset = model.origin.growth or Growth(), _dataset(model, rows)
    kept = {name: options.get(name) for name in (*DECIDING, "risk", "seed", "threads")}
    grown = {
        name: getattr(growth, name)
        for name in ("algorithm", "significance", "increasing", "decreasing")
    }
    sized = {
        **dict(growth.stopping),
        **StoppingRules(options).given,
        "alpha": options["alpha"] or 0,
    }
    others = {"criterion": model.criterion, "positive": goal.decision.positive}
    return cross_validate(dataset, checked_options(kept | grown | sized | others))


def _dataset(model: Model, rows: LabelledRows) -> Dataset:
    columns = (_column(f, rows, bool(direction_of(f.name, model))) for f in model.features)
    return Dataset(tuple(columns), rows)


def _column(feature: Feature, rows: LabelledRows, constrained: bool) -> Column:
    column = column_as(feature, rows.frame)
    if feature.order:
        return column.in_order(feature.order)
    if feature.kind == "boolean":
        return replace(column, ranked=constrained)
    return column.as_categories() if feature.seen or feature.categorical else column
