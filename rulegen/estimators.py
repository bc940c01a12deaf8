"""scikit-learn estimators, which take frames with text columns and gaps as they are."""

from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulegen.data.dataset import prepare
from rulegen.data.frames import to_frame
from rulegen.errors import import_extra
from rulegen.ir.model import Task
from rulegen.ir.outputs import probabilities
from rulegen.learn.config import make_config
from rulegen.learn.memory import FoldRows
from rulegen.learn.trainer import train_on
from rulegen.runtime.routing import leaves_of

import_extra("sklearn", "sklearn")

from sklearn import base, model_selection  # noqa: E402
from sklearn.utils import multiclass, validation  # noqa: E402

Array = NDArray[Any]


class _RuleTree(base.BaseEstimator):  # type: ignore[misc]
    """Parameters are `rulegen.train`'s. `cv` is a number of folds, a splitter or a list of splits.

    After `fit`, `tree_` is a rulegen Tree, ready for `rulegen.emit`.
    """

    def __init__(
        self,
        *,
        algorithm: str = "cart",
        criterion: str | None = None,
        categorical: Any = None,
        class_weight: Any = None,
        max_depth: int | None = None,
        max_leaves: int | None = None,
        max_nodes: int | None = None,
        min_samples_split: int | None = None,
        min_samples_leaf: int | None = None,
        min_gain: float | None = None,
        min_impurity: float | None = None,
        min_std_ratio: float | None = None,
        significance: float | None = None,
        prune: str | None = None,
        alpha: float | None = None,
        risk: str | None = None,
        cv: Any = None,
        select: str | None = None,
        confidence: float | None = None,
        holdout: float | None = None,
        seed: int = 0,
        threads: int | None = None,
    ) -> None:
        # scikit-learn wants each parameter kept, untouched, under its own name.
        for name, value in list(locals().items())[1:]:
            setattr(self, name, value)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _fit(self, X: Any, y: Any, sample_weight: Any, task: Task) -> None:
        options = self.get_params(deep=False)
        cv, categorical, method = map(options.pop, ("cv", "categorical", "prune"))
        names = ("algorithm", "criterion", "significance", "class_weight", "threads")
        growing = {name: options.pop(name) for name in names}
        options["folds"] = cv if isinstance(cv, Integral) else None
        config = make_config(options, method, None, **growing)

        frame, target = self._frame(X, reset=True), str(getattr(y, "name", None) or "target")
        y = validation.check_array(
            validation.column_or_1d(y, warn=True), ensure_2d=False, dtype=None
        )
        validation.check_consistent_length(frame, y)
        if task == "classification":
            multiclass.check_classification_targets(y)
            self.classes_ = np.unique(y)
        while target in frame.columns:
            target += "_"
        table = frame.assign(**{target: y if task == "classification" else y.astype(float)})
        dataset = prepare(table, target, task=task, categorical=categorical, guard_rails=False)
        if sample_weight is not None:
            weights = validation._check_sample_weight(sample_weight, y, ensure_non_negative=True)
            dataset = replace(dataset, rows=replace(dataset.rows, weights=weights.astype(float)))
        folds = None
        if cv is not None and not isinstance(cv, Integral):
            splits = model_selection.check_cv(cv).split(frame, y)
            folds = [
                FoldRows(*(np.unique(rows).astype(np.uint32) for rows in pair)) for pair in splits
            ]
        self.tree_ = train_on(dataset, config, folds=folds)

    def _frame(self, X: Any, reset: bool) -> pd.DataFrame:
        if hasattr(X, "columns"):
            validation.validate_data(self, X, reset=reset, skip_check_array=True)
            frame = to_frame(X)
        else:
            array = validation.validate_data(
                self, X, reset=reset, dtype=None, ensure_all_finite=False
            )
            frame = pd.DataFrame(array).infer_objects()
        names = getattr(self, "feature_names_in_", [f"x{at}" for at in range(frame.shape[1])])
        return frame.set_axis(list(names), axis=1)

    def apply(self, X: Any) -> Array:
        """The position in `tree_.tree.nodes` of each row's leaf."""
        validation.check_is_fitted(self)
        return leaves_of(self.tree_, self._frame(X, reset=False))


class RuleTreeClassifier(base.ClassifierMixin, _RuleTree):  # type: ignore[misc]
    __doc__ = _RuleTree.__doc__

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self._fit(X, y, sample_weight, "classification")
        return self

    def predict(self, X: Any) -> Array:
        leaves = self.apply(X)
        positions: dict[object, int] = {
            label: position for position, label in enumerate(self.tree_.classes)
        }
        codes = np.array([positions.get(node.answer, 0) for node in self.tree_.tree.nodes])
        labels: Array = self.classes_[codes[leaves]]
        return labels

    def predict_proba(self, X: Any) -> Array:
        leaves = self.apply(X)
        return np.array([probabilities(self.tree_, node) for node in self.tree_.tree.nodes])[leaves]


class RuleTreeRegressor(base.RegressorMixin, _RuleTree):  # type: ignore[misc]
    __doc__ = _RuleTree.__doc__

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self._fit(X, y, sample_weight, "regression")
        return self

    def predict(self, X: Any) -> Array:
        leaves = self.apply(X)
        return np.array([node.answer for node in self.tree_.tree.nodes], float)[leaves]
