"""Import a fitted scikit-learn model, folding the steps before the tree into its tests."""

import logging
import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rulegen.errors import RulegenError, import_extra, listing, plural
from rulegen.frontends.sklearn.derived import (
    PASSED_ON,
    DerivedColumn,
    Floats,
    RawTable,
    first_to_go_right,
    going_left,
    natives,
)
from rulegen.ir.conditions import Condition, In
from rulegen.ir.model import Model
from rulegen.ir.origin import Origin
from rulegen.ir.schema import Feature
from rulegen.ir.tree import Answer, Node, Stats
from rulegen.options import ReadOptions


def open_pickle(path: Path) -> object:
    joblib = import_extra("joblib", "sklearn")
    with path.open("rb") as file, warnings.catch_warnings(record=True, action="always") as caught:
        try:
            fitted = joblib.load(file)
        # The file's own code can raise anything.
        except Exception as error:
            raise RulegenError(_why_not(error)) from None
    # scikit-learn warns once for each step that another release saved.
    releases = {getattr(each.message, "original_sklearn_version", None) for each in caught}
    for release in sorted(filter(None, releases)):
        logging.getLogger("rulegen").info(
            f"{path.name} was saved by scikit-learn {release}, and is read as {_installed()} would."
        )
    return fitted


def _installed() -> str:
    return str(import_extra("sklearn", "sklearn").__version__)


def _why_not(error: Exception) -> str:
    if "node array from the pickle" in str(error):
        return (
            f"It was saved by a version of scikit-learn before 1.3, whose trees {_installed()} "
            "cannot open. Fit the model again with a later version."
        )
    if "'sklearn." in str(error):
        return (
            f"It was saved by another version of scikit-learn, and {_installed()} cannot open it "
            f"({error}). Install that version, or fit the model again with this one."
        )
    return (
        f"It cannot be opened as a pickle ({type(error).__name__}: {error}). Check that it is "
        "whole, and that the packages that saved it are installed here."
    )


def read_nodes(
    arrays: Any,
    classes: Sequence[Answer],
    columns: Sequence[DerivedColumn],
    features: Mapping[int, Feature],
) -> tuple[Node, ...]:
    """`arrays` is a fitted `tree_`; `features` are by raw position. No classes means regression."""
    values, totals = arrays.value[:, 0, :], arrays.weighted_n_node_samples
    rows, impurities = arrays.n_node_samples.tolist(), arrays.impurity.tolist()
    nothing = [None] * len(rows)
    shares: Sequence[tuple[float, ...] | None] = nothing
    if classes:
        answers = [classes[best] for best in values.argmax(axis=1).tolist()]
        # Before 1.4, scikit-learn kept each class's weight, and not its share.
        if not np.allclose(sums := values.sum(axis=1, keepdims=True), 1, rtol=1e-9, atol=0):
            values = values / sums
        weights = np.rint(values * totals[:, None])
        if not np.array_equal(weights / totals[:, None], values):
            weights, shares = values * totals[:, None], [*zip(*values.T.tolist())]
        stats = map(Stats, rows, zip(*weights.T.tolist()), nothing, impurities)
    else:
        answers = values[:, 0].tolist()
        stats = map(Stats, rows, zip(totals.tolist()), answers, impurities)
    conditions = _conditions(arrays, columns, features)
    nodes = [*map(Node, conditions, answers, stats, nothing, nothing, shares)]
    return tuple(map(nodes.__getitem__, preorder(arrays)))


def preorder(arrays: Any) -> list[int]:
    """The nodes' positions in preorder, in which a tree grown best first is not stored."""
    left, right = arrays.children_left.tolist(), arrays.children_right.tolist()
    order, stack = [], [0]
    while stack:
        index = stack.pop()
        order.append(index)
        if left[index] >= 0:
            stack += right[index], left[index]
    return order


def _conditions(
    arrays: Any, columns: Sequence[DerivedColumn], features: Mapping[int, Feature]
) -> list[tuple[Condition, ...]]:
    tests = [
        *zip(arrays.feature.tolist(), arrays.threshold.tolist(), arrays.missing_go_to_left.tolist())
    ]
    splits = np.flatnonzero(arrays.children_left >= 0).tolist()
    # Large trees repeat their tests, and columns without scalers can all be bisected at once.
    by_scalings = defaultdict(list)
    for test in dict.fromkeys(tests[index] for index in splits):
        by_scalings[columns[test[0]].scalings].append(test)
    undone: dict[object, tuple[Condition, ...]] = {}
    for scalings, group in by_scalings.items():
        cuts = first_to_go_right(scalings, np.array([threshold for _, threshold, _ in group]))
        for test, cut in zip(group, cuts.tolist()):
            position, threshold, nan_left = test
            column = columns[position]
            if column.fault:
                raise RulegenError(column.fault)
            feature = features[column.source]
            values = going_left(column, feature.kind, threshold, bool(nan_left), cut)
            undone[test] = (In(feature.name, values),)
    return [undone.get(test, ()) for test in tests]


_TREES = (
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreeClassifier",
    "ExtraTreeRegressor",
)
_SAME_IMPURITY = {"log_loss": "entropy", "friedman_mse": "squared_error"}

logger = logging.getLogger("rulegen")


def read_sklearn(
    fitted: Any,
    names: Sequence[str] | None,
    booleans: Sequence[str],
    data: Any,
    options: ReadOptions,
) -> Model:
    steps, estimator = _unwrap(fitted)
    first = next(step for step in [*steps, estimator] if hasattr(step, "n_features_in_"))
    names, types = _column_names(first, names), {}
    if steps:
        from rulegen.frontends.sklearn.precision import fitted_types

        types = fitted_types(steps)
    raw = RawTable(names, booleans, types)
    columns = _folded(steps, estimator, raw)
    expected = None
    if data is not None:
        from rulegen.frontends.sklearn.checking import check_leaves, pipeline_leaves, read_rows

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
    model = Model.of(
        tuple(features.values()),
        read_nodes(estimator.tree_, classes, columns, features),
        "classification" if classes else "regression",
        classes,
        criterion=_criterion(estimator),
        origin=Origin(steps=(f"imported from scikit-learn's {type(estimator).__name__}",)),
    )
    if expected is not None:
        check_leaves(model, frame, expected)
        logger.info(f"The rules agree with the model on {plural(len(frame), 'row')}.")
    if raw.guessed:
        narrow = _folded(steps, estimator, RawTable(names, booleans, types, np.float32))
        _warn_if_type_matters(estimator.tree_, columns, narrow)
    _give_notes(estimator.tree_, columns, raw)
    return model


def _folded(steps: list[Any], estimator: Any, raw: RawTable) -> list[DerivedColumn]:
    """The tree's inputs, each as a function of a raw column."""
    columns = raw.columns()
    if steps:
        from rulegen.frontends.sklearn.transformers import apply

        columns = apply(steps, columns, raw)
    if len(columns) != estimator.n_features_in_:
        raise RulegenError(
            f"The steps give {plural(len(columns), 'column')}, but the tree was fitted on "
            f"{estimator.n_features_in_:,}. Fit the pipeline as a whole."
        )
    return columns


def _features(columns: Sequence[DerivedColumn], raw: RawTable) -> dict[int, Feature]:
    return {source: raw.feature(source) for source in sorted({c.source for c in columns})}


def _warn_if_type_matters(
    arrays: Any, wide: Sequence[DerivedColumn], narrow: Sequence[DerivedColumn]
) -> None:
    """It matters if some float32 value changes sides with the type that it is scaled in."""

    def first_float32(column: DerivedColumn, thresholds: Floats) -> Any:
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


def _give_notes(arrays: Any, columns: Sequence[DerivedColumn], raw: RawTable) -> None:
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


def _unwrap(fitted: Any) -> tuple[list[Any], Any]:
    """The steps that transform, in order, and the tree after them."""
    trees = import_extra("sklearn.tree", "sklearn")
    steps: list[Any] = []
    # By exact type: a subclass may predict in a way of its own.
    while type(fitted) not in [getattr(trees, name) for name in _TREES]:
        if isinstance(fitted, import_extra("sklearn.pipeline", "sklearn").Pipeline):
            *before, fitted = [step for _, step in fitted.steps]
            steps += before
        elif type(fitted).__name__.endswith("SearchCV"):
            if not hasattr(fitted, "best_estimator_"):
                raise RulegenError(
                    f"This {type(fitted).__name__} holds no fitted model. Fit it with refit=True."
                )
            fitted = fitted.best_estimator_
        elif type(fitted).__module__ == "rulegen.estimators":
            raise RulegenError(
                f"A {type(fitted).__name__} needs no importing: once it is fitted, its rules are "
                "its .tree_."
            )
        else:
            raise RulegenError(
                f"A {type(fitted).__name__} cannot be imported. Give one DecisionTreeClassifier or "
                "DecisionTreeRegressor, bare or in a Pipeline or GridSearchCV."
            )
    if not hasattr(fitted, "tree_"):
        raise RulegenError(f"This {type(fitted).__name__} is not fitted. Call fit first.")
    if fitted.n_outputs_ != 1:
        raise RulegenError(
            f"This {type(fitted).__name__} is multi-output: it has {fitted.n_outputs_} targets, "
            "and rules give one answer. Fit one tree for each target."
        )
    return steps, fitted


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
