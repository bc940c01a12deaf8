"""`train`, `prune` and `pruning_path`."""

from collections.abc import Callable, Sequence
from typing import Unpack

import pandas as pd

from rulegen.api.arguments import require_model
from rulegen.data.dataset import Dataset, prepare
from rulegen.data.frames import Data
from rulegen.data.labels import LabelledRows, read_labelled
from rulegen.data.read_options import ReadOptions, as_list, check_options
from rulegen.db.location import locate
from rulegen.errors import RulegenError
from rulegen.ir.model import Model, Task
from rulegen.ir.origin import Score
from rulegen.learn.config import ClassWeight, SizeOptions, TrainConfig, make_config
from rulegen.learn.prune_model import counted, prune_as_requested, task_for
from rulegen.learn.pruning.cost_complexity import PruningPath
from rulegen.learn.pruning.options import PruningConfig
from rulegen.learn.pruning.pruner import VALIDATION
from rulegen.learn.pruning.tree_arrays import to_arrays
from rulegen.learn.trainer import cross_validate, train_on, weighted, with_cleaning_noted
from rulegen.reporting.counts import training_score
from rulegen.runtime.metrics import score

# A table up to this size is cross-validated for its summary even when pruning did not need it.
_CELLS_TO_SCORE = 500_000
_FOLDS_TO_SCORE = 5


def train(
    data: Data = None,
    target: str | None = None,
    *,
    database: str | None = None,
    table: str | None = None,
    query: str | None = None,
    id: str | None = None,
    bins: int | None = None,
    algorithm: str = "cart",
    criterion: str | None = None,
    task: Task | None = None,
    ignore: str | Sequence[str] | None = (),
    categorical: str | Sequence[str] | None = (),
    weight: str | None = None,
    class_weight: ClassWeight = None,
    significance: float | None = None,
    prune: str | None = None,
    validation: Data | None = None,
    threads: int | None = None,
    progress: Callable[[float], None] | None = None,
    scored: bool = False,
    **options: Unpack[SizeOptions],
) -> Model:
    """Grow and prune a tree that predicts `target` from the other columns of `data`.

    `data` is a path, or a pandas, Polars or Arrow table. The keywords are the options of
    `rulegen train`. `progress` is called with the share done. `model.origin.score` has the held-out
    score if pruning made one; with `scored`, it always has one, at the cost of more training.

    A Spark DataFrame stays in Spark, as a `table` or `query` stays in its `database` (a URL). There
    a column of numbers has at most so many `bins`, and rows that share an `id` share a fold.
    """
    if target is None:
        raise RulegenError("Name the column to predict, with target=.")
    config = make_config(
        options,
        prune,
        validation,
        algorithm=algorithm,
        criterion=criterion,
        significance=significance,
        weight=weight,
        class_weight=class_weight,
        threads=threads,
    )
    checked: list[LabelledRows] = []

    def read_validation(model: Model) -> LabelledRows:
        rows = read_labelled(model, validation, weight=weight, **config.reading)
        checked.append(weighted(rows, class_weight))
        return checked[0]

    validating = None if validation is None else read_validation
    dataset = None
    if location := locate(data, database, table, query, {} if validating else config.reading):
        from rulegen.db.training import ColumnRoles, train_in

        roles = ColumnRoles(str(target), weight, id, as_list(ignore), as_list(categorical))
        model = train_in(location, roles, task, bins, config, validating, progress)
    elif id is not None or bins is not None:
        raise RulegenError(
            "--id and --bins are for a database. In memory, splits are exact, and --ignore leaves "
            "a column out."
        )
    else:
        dataset = prepare(
            data,
            target,
            task=task,
            ignore=ignore,
            categorical=categorical,
            weight=weight,
            can_regress=config.can_regress,
            **config.reading,
        )
        model = with_cleaning_noted(train_on(dataset, config, validating, progress), config.reading)
    if model.origin.score or not (scored or config.pruning.folds):
        return model
    found = score(model, checked[0], VALIDATION) if checked else _score(model, dataset, config)
    return model.with_origin(score=found)


def _score(model: Model, dataset: Dataset | None, config: TrainConfig) -> Score:
    """By cross-validation if the rows are here and that is cheap or asked for."""
    if dataset is not None:
        rows, folds = len(dataset.rows.labels), config.pruning.folds
        affordable = folds or rows * len(dataset.columns) <= _CELLS_TO_SCORE
        if affordable and rows >= 2 * _FOLDS_TO_SCORE:
            return cross_validate(dataset, config, min(folds or _FOLDS_TO_SCORE, rows))
    return training_score(model)


def prune(
    model: Model,
    *,
    data: Data | None = None,
    validation: Data | None = None,
    target: str | None = None,
    task: Task | None = None,
    method: str | None = None,
    weight: str | None = None,
    class_weight: ClassWeight = None,
    threads: int | None = None,
    **options: Unpack[SizeOptions],
) -> Model:
    """A smaller tree, which may answer some rows differently.

    The keywords are the options of `rulegen prune`. `data` supplies counts to a tree that has none,
    and rows for cross-validation and subtree raising.
    """
    require_model(model)
    config = make_config(options, method, validation, class_weight=class_weight, threads=threads)
    return prune_as_requested(model, config, data, validation, target, task, weight).after


def pruning_path(
    model: Model,
    *,
    risk: str = "error",
    data: Data | None = None,
    target: str | None = None,
    task: Task | None = None,
    **options: Unpack[ReadOptions],
) -> pd.DataFrame:
    """Each tree of the cost-complexity path: the `alpha` where it starts, `leaves` and `risk`."""
    require_model(model)
    check_options(options)
    PruningConfig(risk=risk)  # Refuses an unknown risk.
    rows = (
        None
        if data is None
        else read_labelled(model, data, target, task_for(model, task), **options)
    )
    path = PruningPath(to_arrays(counted(model, rows)), risk)
    risks = path.along(path.arrays.risks(risk))
    return pd.DataFrame({"alpha": path.alphas, "leaves": path.leaves, "risk": risks})
