"""`rulegen.train`."""

from collections.abc import Callable, Sequence
from typing import Unpack

from rulegen.ir.tree import Task, Tree
from rulegen.prediction.scores import score
from rulegen.pruning.pruner import VALIDATION
from rulegen.tables.dataset import prepare
from rulegen.tables.labels import Labelled, read_labelled
from rulegen.tables.sources import Data
from rulegen.training.in_memory import cross_validate, train_on
from rulegen.training.request import ClassWeight, SizeOptions, make_request
from rulegen.training.weighting import weighted

# A table up to this size is cross-validated for its summary even when pruning did not need it.
_CELLS_TO_SCORE = 500_000
_FOLDS_TO_SCORE = 5


def train(
    data: Data,
    target: str,
    *,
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
    """
    request = make_request(
        options,
        prune,
        validation,
        algorithm=algorithm,
        criterion=criterion,
        significance=significance,
        class_weight=class_weight,
        threads=threads,
    )
    dataset = prepare(
        data,
        target,
        task=task,
        ignore=ignore,
        categorical=categorical,
        weight=weight,
        **request.reading,
    )
    checked: list[Labelled] = []

    def read_validation(tree: Tree) -> Labelled:
        rows = read_labelled(tree, validation, weight=weight, **request.reading)
        checked.append(weighted(rows, class_weight))
        return checked[0]

    tree = train_on(dataset, request, None if validation is None else read_validation, progress)
    if tree.origin.score or not (scored or request.pruning.folds):
        return tree
    rows = len(dataset.rows.labels)
    affordable = request.pruning.folds or rows * len(dataset.columns) <= _CELLS_TO_SCORE
    if checked:
        found = score(tree, checked[0], VALIDATION)
    elif affordable and rows >= 2 * _FOLDS_TO_SCORE:
        found = cross_validate(
            dataset, request, min(request.pruning.folds or _FOLDS_TO_SCORE, rows)
        )
    else:
        found = score(tree, weighted(dataset.rows, class_weight), "the training rows")
    return tree.with_origin(score=found)
