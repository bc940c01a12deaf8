"""`train`, `prune`, `refit` and `pruning_path`.

Each imports its own learner, so that growing a tree does not wait for those of sums to load.
"""

import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import Unpack

import pandas as pd
from numpy.typing import ArrayLike

from rulegen.api.arguments import public
from rulegen.api.io import from_booster, load
from rulegen.data.cleaning import warn_if_reader_matters
from rulegen.data.dataset import Dataset
from rulegen.data.frames import with_labels
from rulegen.data.labels import read_labelled
from rulegen.errors import RulegenError, on_command_line, option
from rulegen.execute.db.location import locate
from rulegen.execute.memory.frame_groups import score
from rulegen.execute.memory.metrics import TRAINING_ROWS
from rulegen.ir.model import Model, Task
from rulegen.ir.origin import Score
from rulegen.learn.config import checked_options
from rulegen.learn.problem import dataset_of, with_weights_as_counts
from rulegen.learn.pruning.cost_complexity import PruningPath
from rulegen.learn.pruning.tree_arrays import to_arrays, training_score
from rulegen.learn.trainer import check_algorithm, cross_validate, train_on
from rulegen.learn.validation import FOLDS_TO_SCORE, size_of
from rulegen.options import (
    Data,
    PruneOptions,
    PruningMethod,
    ReadOptions,
    RefitOptions,
    Risk,
    TrainOptions,
    given_in,
)
from rulegen.reporting.summary import warnings_about


@public
def train(
    data: Data = None,
    target: str | ArrayLike | None = None,
    *,
    progress: Callable[[float], None] | None = None,
    scored: bool = False,
    **options: Unpack[TrainOptions],
) -> Model:
    """Grow and prune a model that predicts `target` from the other columns of `data`.

    Args:
        data: A path, an array, or a pandas, Polars or Arrow table. A Spark table stays in Spark.
        target: The name of the label's column, or the labels themselves, as in `train(X, y)`.
            With a `teacher`, the table need not have labels.
        progress: Called now and then with the share of the work that is done.
        scored: Always fill `origin.score`, even where that takes more training.
        **options: The options of `rulegen train`.

    Returns:
        The model, not yet optimised. `origin.score` has its held-out score, if pruning made one.

    Example:
        >>> model = rulegen.train("samples/iris.csv", "species", max_leaves=3)
        >>> model.n_rules
        3
    """
    if target is None and options.get("teacher") is None:
        raise RulegenError(f"Name the column to predict, with {option('target')}.")
    options, reading = checked_options(options), given_in(ReadOptions, options)
    check_algorithm(options)
    if pd.api.types.is_list_like(target):
        data, target = with_labels(data, target, reading)
    dataset = None
    if options["exposure"] is not None and options["teacher"] is not None:
        raise RulegenError(f"A student learns its teacher's rates. Leave out {option('exposure')}.")
    if location := locate(data, options, reading if options["validation"] is None else {}):
        in_memory = [option(x) for x in ("teacher", "exposure") if options.get(x) is not None]
        if options["algorithm"] == "scorecard" or in_memory:
            given = in_memory[0] if in_memory else option("algorithm", "scorecard")
            raise RulegenError(
                f"{given} trains in memory, not inside a database. Export the table, or a sample "
                "of it, and train on that. The model will still run in the database."
            )
        from rulegen.learn.db.training import train_in

        model = train_in(location, str(target), options, progress, scored)
    elif options["bins"] is not None:
        raise RulegenError(f"{option('bins')} is for a database. In memory, splits are exact.")
    elif options["teacher"] is not None:
        from rulegen.learn.teacher import train_student

        named = None if target is None else str(target)
        model = train_student(data, named, with_teacher_loaded(options))
        warn_if_reader_matters(model)
    else:
        dataset = dataset_of(data, str(target), options)
        dataset = with_weights_as_counts(dataset, options["weight"])
        if dataset.rows.counts is not None and options["count"] is None:
            options = options | {"count": options["weight"], "weight": None}
        model = train_on(dataset, options, progress, scored, recorded=True)
        if dataset.cleaning:
            warn_if_reader_matters(model)
    wanted = (scored or options["folds"] is not None) and options["teacher"] is None
    if wanted and not model.origin.score:
        model = model.with_origin(score=_score(model, dataset, options))
    warn_of_weak_rules(model)
    return model


def with_teacher_loaded(options: TrainOptions) -> TrainOptions:
    """A file or a bare booster becomes a model, which says what its columns and classes are."""
    teacher = options["teacher"]
    if isinstance(teacher, str | os.PathLike):
        teacher = load(teacher).with_origin(source=Path(teacher).name)
    elif isinstance(teacher, Model):
        teacher = teacher.with_origin(source="")
    elif type(teacher).__name__ == "Booster":
        teacher = from_booster(teacher)
    loaded: TrainOptions = {**options, "teacher": teacher}
    return loaded


def warn_of_weak_rules(model: Model) -> None:
    """Tell a Python caller what the command line's summary would."""
    if not on_command_line():
        for line in warnings_about(model):
            logging.getLogger("rulegen").warning(line)


def _score(model: Model, dataset: Dataset | None, options: TrainOptions) -> Score:
    """By cross-validation, if the rows are in memory and that is cheap or was asked for."""
    if dataset is not None:
        size = size_of(dataset.rows, len(dataset.columns))
        asked = options["folds"] is not None and size.units >= 2 * FOLDS_TO_SCORE
        if asked or size.is_quick_to_score:
            return cross_validate(dataset, options)
        if model.is_additive:
            return score(model, dataset.rows, TRAINING_ROWS)
    return training_score(model)


@public
def prune(
    model: Model,
    *,
    data: Data = None,
    target: str | None = None,
    method: PruningMethod | None = None,
    max_loss: float | None = None,
    progress: Callable[[float], None] | None = None,
    **options: Unpack[PruneOptions],
) -> Model:
    """Make a model smaller, or set its decision, at the price of changing some answers.

    Args:
        model: A trained or imported model.
        data: Training rows, to count and to learn from. For several trees they need no labels.
        target: The label's column, if the model does not name it.
        method: The pruning method. By default, the one that the other options imply.
        max_loss: For several trees, the share by which the loss may rise. With no size, 0.01.
        progress: Called now and then with the share of the work that is done.
        **options: The options of `rulegen prune`.

    Returns:
        The pruned model.

    Example:
        >>> full = rulegen.train("samples/iris.csv", "species", prune="none")
        >>> rulegen.prune(full, max_leaves=3).n_rules
        3
    """
    from rulegen.learn.prune_model import prune_model

    chosen = checked_options({**options, "prune": method})
    return prune_model(model, chosen, data, target, max_loss, progress).after


@public
def refit(
    model: Model, data: Data = None, *, target: str | None = None, **options: Unpack[RefitOptions]
) -> Model:
    """Keep every test of a model, and learn its points, answers and counts again.

    It keeps its overrides, constraints, scale, grades and decision, unless options replace them.

    Args:
        model: Any model.
        data: The rows to learn from. A `card` with only a cutoff, grades and reasons needs none.
        target: The label's column, if the model does not name it.
        **options: The options of `rulegen refit`.

    Returns:
        The refitted model.

    Example:
        >>> rules = rulegen.load("samples/emitted/golf.py")
        >>> counted = rulegen.refit(rules, data="samples/golf.csv", target="Decision")
        >>> rulegen.diff(rules, counted).same
        True
    """
    from rulegen.learn.refit_model import refit_model

    return refit_model(model, checked_options(options), data, target).after


@public
def pruning_path(
    model: Model,
    *,
    risk: Risk = "error",
    data: Data = None,
    target: str | None = None,
    task: Task | None = None,
    **options: Unpack[ReadOptions],
) -> pd.DataFrame:
    """List the trees that cost-complexity pruning can choose from.

    Args:
        model: A trained or imported tree.
        risk: What alpha is weighed against.
        data: Rows to count at each leaf, for a tree that has no counts.
        target: The label's column, if the model does not name it.
        task: Whether whole-number answers are classes or amounts.
        **options: How to read `data`.

    Returns:
        One row for each tree: the `alpha` at which it starts, its `leaves` and its `risk`.

    Example:
        >>> full = rulegen.train("samples/iris.csv", "species", prune="none")
        >>> rulegen.pruning_path(full)["leaves"].tolist()[-3:]
        [3, 2, 1]
    """
    from rulegen.learn.prune_model import counted, task_for

    rows = None
    if data is not None:
        rows = read_labelled(model, data, target, task_for(model, task), **options)
    path = PruningPath(to_arrays(counted(model.replace(overrides=None), rows)), risk)
    risks = path.along(path.arrays.risks(risk))
    return pd.DataFrame({"alpha": path.alphas, "leaves": path.leaves, "risk": risks})
