"""scikit-learn estimators, which take frames with text columns and missing values as they are."""

import inspect
import logging
from dataclasses import replace
from numbers import Integral
from typing import Any, Self, Unpack

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulegen.api.arguments import check_arguments, spell_out_options, unknown_keyword
from rulegen.api.learn import warn_of_weak_rules, with_teacher_loaded
from rulegen.data.dataset import prepare
from rulegen.data.frames import to_frame, unused_name
from rulegen.data.labels import LabelledRows
from rulegen.errors import RulegenError, import_extra
from rulegen.execute.memory.predictor import predictor_of
from rulegen.execute.memory.routing import leaf_ranks_by_tree, leaves_of
from rulegen.ir.model import Model, Task
from rulegen.ir.serialize import decode, encode
from rulegen.learn.config import checked_options
from rulegen.learn.problem import with_weights_as_counts
from rulegen.learn.pruning.tree_arrays import impurity_gains
from rulegen.learn.scorecard.card_trainer import TREES_ONLY
from rulegen.learn.teacher import train_student
from rulegen.learn.trainer import check_algorithm, train_on
from rulegen.options import Folds, TrainOptions, TreeOptions, declarations
from rulegen.rules.effects import effect_shares

import_extra("sklearn", "sklearn")
from sklearn import base, model_selection  # noqa: E402
from sklearn.utils import multiclass, validation  # noqa: E402

Array = NDArray[Any]

# Whole-number weights up to this mean are repeats of rows. Larger ones are taken for amounts.
_MOST_REPEATS = 10

logger = logging.getLogger("rulegen")


class _RuleTree(base.BaseEstimator):  # type: ignore[misc]
    tree_: Model

    def __init__(self, *, cv: Folds = None, **options: Unpack[TreeOptions]) -> None:
        """Set the parameters, which are those of `rulegen.train`.

        Args:
            cv: A number of folds, a splitter or a list of splits, for choosing the tree's size.
            **options: How the tree is grown and pruned.
        """
        declared = declarations(TreeOptions)
        for name in options.keys() - declared.keys():
            raise unknown_keyword(name, inspect.signature(type(self)))
        self.cv = cv
        # scikit-learn wants each parameter kept, unchecked, under its own name.
        for name, (_, option) in declared.items():
            setattr(self, name, options.get(name, option.default))

    spell_out_options(__init__)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """The model is pickled as its file, which every later version of rulegen can read."""
        state: dict[str, Any] = super().__getstate__()
        return {**state, "tree_": encode(self.tree_)} if "tree_" in state else state

    def __setstate__(self, state: dict[str, Any]) -> None:
        defaults = {name: option.default for name, (_, option) in declarations(TreeOptions).items()}
        fitted = {"tree_": decode(state["tree_"])} if "tree_" in state else {}
        super().__setstate__({**defaults, **state, **fitted})

    def _fit(self, X: Any, y: Any, sample_weight: Any, groups: Any, task: Task) -> None:
        params = self.get_params(deep=False)
        check_arguments(inspect.signature(_RuleTree), params)
        frame, target = self._frame(X, reset=True), str(getattr(y, "name", None) or "target")
        y = validation.check_array(
            validation.column_or_1d(y, warn=True), ensure_2d=False, dtype=None
        )
        validation.check_consistent_length(frame, y, groups)
        if groups is not None and params["id"] is not None:
            raise RulegenError("groups and id do the same job. Give one of them.")
        if task == "classification":
            multiclass.check_classification_targets(y)
            self.classes_ = np.unique(y)
        folds: Any = self.cv
        if folds is not None and not isinstance(folds, Integral):
            folds = list(model_selection.check_cv(folds).split(frame, y, groups))
        # As in scikit-learn, a parameter of another algorithm is ignored, so a grid may hold both.
        for name in TREES_ONLY if params["algorithm"] == "scorecard" else ["max_tests"]:
            if params.pop(name) is not None:
                logger.warning(f"{name}= is ignored with algorithm={params['algorithm']!r}.")
        options = checked_options({**params, "folds": folds})
        check_algorithm(options)
        target = unused_name(target, frame)
        table = frame.assign(**{target: y if task == "classification" else y.astype(float)})
        if options["teacher"] is not None:
            self.tree_ = self._student(
                table, target, options | {"task": task}, weight=sample_weight, id=groups
            )
            return
        dataset = prepare(
            table,
            target,
            task=task,
            categorical=options["categorical"],
            ordered=options["ordered"],
            count=options["count"],
            id=options["id"],
            time=options["time"],
            guard_rails=False,
        )
        rows = dataset.rows if groups is None else dataset.rows.with_groups(groups)
        if sample_weight is not None:
            weights = validation._check_sample_weight(sample_weight, y, ensure_non_negative=True)
            rows = replace(rows, weights=weights * (1.0 if rows.counts is None else rows.counts))
        dataset = with_weights_as_counts(replace(dataset, rows=rows), None)
        if options["algorithm"] == "scorecard":
            dataset = replace(dataset, rows=_with_repeats(dataset.rows))
        self.tree_ = train_on(dataset, options, recorded=True)
        warn_of_weak_rules(self.tree_)

    def _student(
        self, table: pd.DataFrame, target: str, options: TrainOptions, **by_row: Any
    ) -> Model:
        """`by_row` has each row's `weight` and `id`, which become columns of the table."""
        named: Any = {}
        for option, values in by_row.items():
            if values is not None:
                named[option] = name = unused_name(option, table)
                table = table.assign(**{name: np.asarray(values)})
        options = with_teacher_loaded(options) | named
        student = train_student(table, target, options, compared=False)
        if student.classes:
            self.classes_ = np.array(student.classes)
        return student

    def _frame(self, X: Any, reset: bool) -> pd.DataFrame:
        if hasattr(X, "columns"):
            validation.validate_data(self, X, reset=reset, skip_check_array=True)
            frame = to_frame(X)
        else:
            array = validation.validate_data(
                self, X, reset=reset, dtype=None, ensure_all_finite=False
            )
            frame = pd.DataFrame(array).infer_objects()
        return frame.set_axis(self._names(), axis=1)

    def _names(self) -> list[str]:
        numbered = (f"x{at}" for at in range(self.n_features_in_))
        return list(getattr(self, "feature_names_in_", numbered))

    @property
    def feature_importances_(self) -> Array:
        """Each column's share of the impurity that the splits remove, as scikit-learn counts it.

        For a scorecard, its share of the variance of the points.
        """
        validation.check_is_fitted(self)
        by_name = (effect_shares if self.tree_.is_additive else impurity_gains)(self.tree_)
        gains = np.array([by_name.get(name, 0.0) for name in self._names()])
        shares: Array = gains / (gains.sum() or 1)
        return shares

    def apply(self, X: Any) -> Array:
        """The position of each row's leaf among the nodes. A scorecard has a column a tree."""
        validation.check_is_fitted(self)
        model, frame = self.tree_, self._frame(X, reset=False)
        if not model.is_additive:
            return leaves_of(model, frame)
        leaves = np.concatenate([tree.leaves for tree in model.trees])
        return leaves[leaf_ranks_by_tree(model, frame).T]

    def _predicted(self, X: Any, output: str) -> Any:
        validation.check_is_fitted(self)
        frame = self._frame(X, reset=False)
        return predictor_of(self.tree_, output, False, frame.columns).result(frame, 1, None)


def _with_repeats(rows: LabelledRows) -> LabelledRows:
    """In scikit-learn a weight of 2 is the row twice, which a scorecard's penalty must allow for.

    The repeats of a row stay in one fold.
    """
    weights = rows.weights
    if weights is None or rows.counts is not None:
        return rows
    if (weights % 1).any() or weights.mean() > _MOST_REPEATS:
        return rows
    groups = np.arange(len(weights)) if rows.groups is None else rows.groups
    return replace(rows, counts=weights, groups=groups)


class RuleTreeClassifier(base.ClassifierMixin, _RuleTree):  # type: ignore[misc]
    """A classification tree. After `fit`, `tree_` is a `rulegen.Model`, ready for `rulegen.emit`.

    Example:
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> rulegen.RuleTreeClassifier(max_leaves=3).fit(X, y).score(X, y)
        0.96
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Rows with the same value in `groups` share a fold."""
        self._fit(X, y, sample_weight, groups, "classification")
        return self

    def predict(self, X: Any) -> Array:
        answers = self._predicted(X, "label")
        codes = pd.Index(self.tree_.classes).get_indexer(answers)
        labels: Array = self.classes_[codes]
        return labels

    def predict_proba(self, X: Any) -> Array:
        return np.array(self._predicted(X, "probabilities"))


class RuleTreeRegressor(base.RegressorMixin, _RuleTree):  # type: ignore[misc]
    """A regression tree. After `fit`, `tree_` is a `rulegen.Model`, ready for `rulegen.emit`.

    Example:
        >>> fitted = rulegen.RuleTreeRegressor(prune="none").fit([[1], [2]], [10.0, 20.0])
        >>> fitted.predict([[0], [3]]).tolist()
        [10.0, 20.0]
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Rows with the same value in `groups` share a fold."""
        self._fit(X, y, sample_weight, groups, "regression")
        return self

    def predict(self, X: Any) -> Array:
        return np.asarray(self._predicted(X, "label"))
