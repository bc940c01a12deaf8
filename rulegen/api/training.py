"""`rulegen.train`."""

from collections.abc import Callable, Sequence
from typing import Unpack

from rulegen.errors import RulegenError
from rulegen.ir.origin import Score
from rulegen.ir.tree import Task, Tree
from rulegen.prediction.scores import score
from rulegen.pruning.pruner import VALIDATION
from rulegen.reporting.scores import training_score
from rulegen.tables.dataset import Dataset, prepare
from rulegen.tables.labels import Labelled, read_labelled
from rulegen.tables.options import as_list
from rulegen.tables.sources import Data
from rulegen.training.in_memory import cross_validate, train_on, with_cleaning_noted
from rulegen.training.request import ClassWeight, Request, SizeOptions, make_request
from rulegen.training.weighting import weighted
from rulegen.warehouse.location import locate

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
) -> Tree:
    """Grow and prune a tree that predicts `target` from the other columns of `data`.

    `data` is a path, or a pandas, Polars or Arrow table. The keywords are the options of
    `rulegen train`. `progress` is called with the share done. `tree.origin.score` has the held-out
    score if pruning made one; with `scored`, it always has one, at the cost of more training.

    A Spark DataFrame stays in Spark, as a `table` or `query` stays in its `database` (a URL). There
    a column of numbers has at most so many `bins`, and rows that share an `id` share a fold.
    """
    if target is None:
        raise RulegenError("Name the column to predict, with target=.")
    request = make_request(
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
    checked: list[Labelled] = []

    def read_validation(tree: Tree) -> Labelled:
        rows = read_labelled(tree, validation, weight=weight, **request.reading)
        checked.append(weighted(rows, class_weight))
        return checked[0]

    validating = None if validation is None else read_validation
    dataset = None
    if location := locate(data, database, table, query, {} if validating else request.reading):
        from rulegen.warehouse.training import Roles, train_in

        roles = Roles(str(target), weight, id, as_list(ignore), as_list(categorical))
        tree = train_in(location, roles, task, bins, request, validating, progress)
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
            can_regress=request.can_regress,
            **request.reading,
        )
        tree = with_cleaning_noted(
            train_on(dataset, request, validating, progress), request.reading
        )
    if tree.origin.score or not (scored or request.pruning.folds):
        return tree
    found = score(tree, checked[0], VALIDATION) if checked else _score(tree, dataset, request)
    return tree.with_origin(score=found)


def _score(tree: Tree, dataset: Dataset | None, request: Request) -> Score:
    """By cross-validation if the rows are here and that is cheap or asked for."""
    if dataset is not None:
        rows, folds = len(dataset.rows.labels), request.pruning.folds
        affordable = folds or rows * len(dataset.columns) <= _CELLS_TO_SCORE
        if affordable and rows >= 2 * _FOLDS_TO_SCORE:
            return cross_validate(dataset, request, min(folds or _FOLDS_TO_SCORE, rows))
    return training_score(tree)
