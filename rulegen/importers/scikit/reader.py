"""Find the tree inside a fitted model, and fold the steps before it into its tests."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from rulegen.errors import RulegenError, import_extra, listing, plural
from rulegen.importers.scikit.columns import PASSED_ON, Column, Floats, first_to_go_right, natives
from rulegen.importers.scikit.nodes import read_nodes
from rulegen.importers.scikit.raw import RawTable
from rulegen.ir.nodes import Answer
from rulegen.ir.origin import Origin
from rulegen.ir.schema import Feature
from rulegen.ir.tree import Tree
from rulegen.tables.options import ReadOptions

_TREES = (
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreeClassifier",
    "ExtraTreeRegressor",
)
_SAME_IMPURITY = {"log_loss": "entropy", "friedman_mse": "squared_error"}

logger = logging.getLogger("rulegen")


def read_model(
    model: Any,
    names: Sequence[str] | None,
    booleans: Sequence[str],
    data: Any,
    options: ReadOptions,
) -> Tree:
    steps, estimator = _unwrap(model)
    first = next(step for step in [*steps, estimator] if hasattr(step, "n_features_in_"))
    names, types = _column_names(first, names), {}
    if steps:
        from rulegen.importers.scikit.precision import fitted_types

        types = fitted_types(steps)
    raw = RawTable(names, booleans, types)
    columns = _folded(steps, estimator, raw)
    expected = None
    if data is not None:
        from rulegen.importers.scikit.checking import check_leaves, pipeline_leaves, read_rows

        named = hasattr(first, "feature_names_in_")
        frame, typed = read_rows(
            data, names, [*_features(columns, raw).values()], not named, options
        )
        booleans = [*booleans, *(name for name in names if frame[name].dtype.kind == "b")]
        # A text file has no types, so its numbers get those that the steps were fitted on.
        given, seen = frame if typed else frame.astype(raw.narrow), dict(types)
        given = given.set_axis(getattr(first, "feature_names_in_", range(len(names))), axis=1)
        try:
            expected = pipeline_leaves(steps, estimator, given, seen)
        except AttributeError as error:
            logger.warning(
                f"The rules are not checked: this version of scikit-learn cannot run a pipeline "
                f"that another saved ({error}). To check them, fit it again."
            )
        types = seen if typed else types
        raw = RawTable(names, booleans, types)
        columns = _folded(steps, estimator, raw)

    # An array is matched by position, so even the columns that the pipeline drops are recorded.
    by_position = not hasattr(first, "feature_names_in_")
    features = _features(raw.columns() if by_position else columns, raw)
    classes = _classes(estimator)
    tree = Tree(
        tuple(features.values()),
        read_nodes(estimator.tree_, classes, columns, features),
        "classification" if classes else "regression",
        classes,
        criterion=_criterion(estimator),
        origin=Origin(steps=(f"imported from scikit-learn's {type(estimator).__name__}",)),
    )
    if expected is not None:
        check_leaves(tree, frame, expected)
        logger.info(f"The rules agree with the model on {plural(len(frame), 'row')}.")
    if raw.guessed:
        narrow = _folded(steps, estimator, RawTable(names, booleans, types, np.float32))
        _warn_if_type_matters(estimator.tree_, columns, narrow)
    _give_notes(estimator.tree_, columns, raw)
    return tree


def _folded(steps: list[Any], estimator: Any, raw: RawTable) -> list[Column]:
    """The tree's inputs, each as a function of a raw column."""
    columns = raw.columns()
    if steps:
        from rulegen.importers.scikit.steps import apply

        columns = apply(steps, columns, raw)
    if len(columns) != estimator.n_features_in_:
        raise RulegenError(
            f"The steps give {plural(len(columns), 'column')}, but the tree was fitted on "
            f"{estimator.n_features_in_:,}. Fit the pipeline as a whole."
        )
    return columns


def _features(columns: Sequence[Column], raw: RawTable) -> dict[int, Feature]:
    return {source: raw.feature(source) for source in sorted({c.source for c in columns})}


def _warn_if_type_matters(arrays: Any, wide: Sequence[Column], narrow: Sequence[Column]) -> None:
    """It matters if some float32 value changes sides with the type that it is scaled in."""

    def first_float32(column: Column, thresholds: Floats) -> Any:
        cuts = first_to_go_right(column.scalings, thresholds)
        with np.errstate(over="ignore"):
            near = cuts.astype(np.float32)
            return np.where(near < cuts, np.nextafter(near, np.float32(np.inf)), near)

    for at in np.unique(arrays.feature[arrays.children_left >= 0]).tolist():
        if wide[at].scalings:
            thresholds = np.unique(arrays.threshold[arrays.feature == at])
            one, other = (first_float32(columns[at], thresholds) for columns in (wide, narrow))
            if not np.array_equal(one, other, equal_nan=True):
                logger.warning(
                    "The scaler does not record whether it was fitted on float64 or float32, and "
                    "values on a threshold depend on it. The rules assume float64. To settle it, "
                    "give typed rows: --data with a Parquet file, or data= in Python."
                )
                return


def _give_notes(arrays: Any, columns: Sequence[Column], raw: RawTable) -> None:
    split = arrays.children_left >= 0
    tested = {at: raw.names[columns[at].source] for at in np.unique(arrays.feature[split]).tolist()}
    if strict := sorted(raw.strict.intersection(tested.values())):
        logger.info(
            f"The pipeline raises an error on a new category in {listing(strict)}. "
            "The rules give an answer: `rulegen show` says which."
        )
    elsewhere = set(arrays.feature[arrays.threshold != 0.5].tolist())
    if halves := [
        name
        for at, name in tested.items()
        if columns[at].others is PASSED_ON and at not in elsewhere and name not in raw.kinds
    ]:
        logger.info(
            f"Read as numbers: {listing(halves)}. Name with --boolean any that hold true and false."
        )


def _unwrap(model: Any) -> tuple[list[Any], Any]:
    """The steps that transform, in order, and the tree after them."""
    trees = import_extra("sklearn.tree", "sklearn")
    steps: list[Any] = []
    # By exact type: a subclass may predict in a way of its own.
    while type(model) not in [getattr(trees, name) for name in _TREES]:
        if isinstance(model, import_extra("sklearn.pipeline", "sklearn").Pipeline):
            *before, model = [step for _, step in model.steps]
            steps += before
        elif type(model).__name__.endswith("SearchCV"):
            if not hasattr(model, "best_estimator_"):
                raise RulegenError(
                    f"This {type(model).__name__} holds no fitted model. Fit it with refit=True."
                )
            model = model.best_estimator_
        elif type(model).__module__ == "rulegen.estimators":
            raise RulegenError(
                f"A {type(model).__name__} needs no importing: once it is fitted, its rules are "
                "its .tree_."
            )
        else:
            raise RulegenError(
                f"A {type(model).__name__} cannot be imported. Give one DecisionTreeClassifier or "
                "DecisionTreeRegressor, bare or in a Pipeline or GridSearchCV."
            )
    if not hasattr(model, "tree_"):
        raise RulegenError(f"This {type(model).__name__} is not fitted. Call fit first.")
    if model.n_outputs_ != 1:
        raise RulegenError(
            f"This {type(model).__name__} is multi-output: it has {model.n_outputs_} targets, and "
            "rules give one answer. Fit one tree for each target."
        )
    return steps, model


def _column_names(first: Any, given: Sequence[str] | None) -> list[str]:
    count = first.n_features_in_
    if given is None:
        given = getattr(first, "feature_names_in_", [f"x{position}" for position in range(count)])
    names = [str(name) for name in given]
    if len(set(names)) != count or len(names) != count:
        raise RulegenError(
            f"The model was fitted on {plural(count, 'column')}, so feature_names needs that many "
            f"different names, not {listing(names)}."
        )
    return names


def _classes(estimator: Any) -> tuple[Answer, ...]:
    classes = tuple(natives(getattr(estimator, "classes_", np.array([]))))
    if not all(isinstance(label, Answer) for label in classes):
        raise RulegenError(
            f"Rules answer with text, numbers or booleans, not labels such as {classes[0]!r}. "
            "Convert the labels, and fit again."
        )
    return classes


def _criterion(estimator: Any) -> str:
    name = str(estimator.criterion)
    return _SAME_IMPURITY.get(name, name)
