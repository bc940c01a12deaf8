"""Read scikit-learn's own trees, forests and gradient boosting."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulegen.errors import RulegenError
from rulegen.frontends.fitted.ensemble import (
    Ensemble,
    SourceTree,
    Test,
    additive_head,
    below,
    classes_of,
    codes_in,
    float32_above,
    for_class,
    link_of,
    require_fitted,
    scored_tree,
)
from rulegen.frontends.fitted.folding import NAN, category_key, natives
from rulegen.frontends.fitted.wrappers import kind_of
from rulegen.ir.model import Model
from rulegen.ir.tree import Stats
from rulegen.ir.values import compare, points

_SAME_IMPURITY = {"log_loss": "entropy", "friedman_mse": "squared_error"}
_LINKS: dict[str, str] = {
    "IdentityLink": "identity",
    "LogLink": "exp",
    "LogitLink": "logistic",
    "HalfLogitLink": "logistic",
    "MultinomialLogit": "softmax",
}


def read_tree(estimator: Any, _: Any) -> Ensemble:
    _check_fitted(estimator, "tree_")
    arrays, classes, nothing = estimator.tree_, classes_of(estimator), repeat(None)
    values, totals = _values(arrays, bool(classes)), arrays.weighted_n_node_samples
    rows, impurities = arrays.n_node_samples.tolist(), arrays.impurity.tolist()
    shares: Iterable[tuple[float, ...] | None] = nothing
    if classes:
        answers = [classes[best] for best in values.argmax(axis=1).tolist()]
        weights = np.rint(values * totals[:, None])
        if not np.array_equal(weights / totals[:, None], values):
            weights, shares = values * totals[:, None], [*zip(*values.T.tolist())]
        stats = map(Stats, rows, zip(*weights.T.tolist()), nothing, impurities)
    else:
        answers = values[:, 0].tolist()
        stats = map(Stats, rows, zip(totals.tolist()), answers, impurities)
    fields: list[Iterable[Any]] = [answers, list(stats), nothing, nothing, shares]
    tree = SourceTree(*_splits(arrays), fields, _in_preorder(arrays))
    criterion = _SAME_IMPURITY.get(estimator.criterion, str(estimator.criterion))
    head = Model((), (), "classification" if classes else "regression", classes, None, criterion)
    return _ensemble(estimator, head, [tree], leaves=partial(_leaves, [estimator]))


def read_forest(forest: Any, _: Any) -> Ensemble:
    """A forest averages its trees' values, or their class shares. It does not vote."""
    _check_fitted(forest, "estimators_")
    classes, members = classes_of(forest), forest.estimators_
    trees = [
        _scored(each.tree_, zip(*_values(each.tree_, bool(classes)).T.tolist())) for each in members
    ]
    head = additive_head("identity", [0.0] * (len(classes) or 1), classes, 1 / len(trees))
    return _ensemble(forest, head, trees, leaves=partial(_leaves, members))


def read_boosting(estimator: Any, _: Any) -> Ensemble:
    _check_fitted(estimator, "estimators_")
    start = estimator.init_
    constant = kind_of(start) in ("sklearn.DummyClassifier", "sklearn.DummyRegressor")
    if start != "zero" and not (constant and start.strategy != "stratified"):
        raise RulegenError(
            f"This {type(estimator).__name__} starts from a {type(start).__name__}, which cannot "
            'be imported. Fit it with init=None or init="zero".'
        )
    width = estimator.estimators_.shape[1]
    trees = []
    for stage in estimator.estimators_:
        for position, each in enumerate(stage):
            values = (estimator.learning_rate * each.tree_.value[:, 0, 0]).tolist()
            trees.append(_scored(each.tree_, for_class(values, position, width)))
    base = estimator._raw_predict_init(np.zeros((1, estimator.n_features_in_), np.float32))[0]
    head = _boosted_head(estimator, base)
    if head.link == "logistic":
        # This estimator alone gives a score of exactly zero to the second class.
        head = head.replace(score_offset=-1e-300)
    return _ensemble(estimator, head, trees, leaves=partial(_leaves, estimator.estimators_.ravel()))


def read_histogram_boosting(estimator: Any, _: Any) -> Ensemble:
    """It compares in float64, after it has encoded its categorical columns and put them first."""
    _check_fitted(estimator, "_predictors")
    inputs, categories = [*range(estimator.n_features_in_)], {}
    if estimator._preprocessor is not None:
        inputs.sort(key=lambda position: not estimator.is_categorical_[position])
        encoder = estimator._preprocessor.named_transformers_["encoder"]
        for position, known in zip(inputs, encoder.categories_):
            keys = map(category_key, natives(known))
            categories[position] = {k: np.nan if k is NAN else n for n, k in enumerate(keys)}
    trees = [
        _histogram_tree(predictor, inputs, position, len(stage))
        for stage in estimator._predictors
        for position, predictor in enumerate(stage)
    ]
    head = _boosted_head(estimator, estimator._baseline_prediction[0])
    return _ensemble(estimator, head, trees, categories=categories)


def _histogram_tree(predictor: Any, inputs: list[int], position: int, width: int) -> SourceTree:
    nodes = predictor.nodes
    fields = ["is_leaf", "feature_idx", "num_threshold", "missing_go_to_left", "is_categorical"]
    tests: list[Test | None] = []
    for leaf, at, threshold, missing, categorical, bitset in nodes[
        [*fields, "bitset_idx"]
    ].tolist():
        if leaf:
            tests.append(None)
        elif categorical:
            codes = codes_in(predictor.raw_left_cat_bitsets[bitset])
            tests.append((inputs[at], points(map(float, codes), bool(missing))))
        else:
            tests.append((inputs[at], compare("<=", threshold, bool(missing))))
    scores = for_class(nodes["value"].tolist(), position, width)
    return scored_tree(nodes["left"].tolist(), nodes["right"].tolist(), tests, scores)


def _boosted_head(estimator: Any, base: Iterable[float]) -> Model:
    name = type(estimator._loss.link).__name__
    scale = 2.0 if name == "HalfLogitLink" else 1.0
    return additive_head(link_of(name, _LINKS, "scikit-learn"), base, classes_of(estimator), scale)


def _check_fitted(estimator: Any, attribute: str) -> None:
    name = type(estimator).__name__
    require_fitted(estimator, hasattr(estimator, attribute))
    if getattr(estimator, "n_outputs_", 1) != 1:
        raise RulegenError(
            f"This {name} is multi-output: it has {estimator.n_outputs_} targets, "
            "and rules give one answer. Fit one model for each target."
        )


def _ensemble(estimator: Any, head: Model, trees: list[SourceTree], **fields: Any) -> Ensemble:
    title = f"scikit-learn's {type(estimator).__name__}"
    names = getattr(estimator, "feature_names_in_", None)
    return Ensemble(title, head, trees, estimator.n_features_in_, names, **fields)


def _values(arrays: Any, classifies: bool) -> NDArray[np.float64]:
    """Each node's value, or its class shares. Before 1.4, scikit-learn kept class weights."""
    values: NDArray[np.float64] = arrays.value[:, 0, :]
    if classifies and abs(values.sum(axis=1) - 1).max() > 1e-9:
        values = values / values.sum(axis=1, keepdims=True)
    return values


def _scored(arrays: Any, scores: Iterable[tuple[float, ...]]) -> SourceTree:
    return scored_tree(*_splits(arrays), scores, _in_preorder(arrays))


def _in_preorder(arrays: Any) -> bool:
    """Each left child follows its parent, unless the tree was grown best first."""
    splits = np.flatnonzero(arrays.children_left >= 0)
    return np.array_equal(arrays.children_left[splits], splits + 1)


def _splits(arrays: Any) -> tuple[list[int], list[int], list[Test | None]]:
    """A row goes left if its value, rounded to float32, is at most the threshold."""
    left, cuts = arrays.children_left.tolist(), float32_above(arrays.threshold).tolist()
    missing = arrays.missing_go_to_left.astype(bool).tolist()
    tests = [
        None if child < 0 else (at, below(cut, missing_left))
        for child, at, cut, missing_left in zip(left, arrays.feature.tolist(), cuts, missing)
    ]
    return left, arrays.children_right.tolist(), tests


def _leaves(trees: Sequence[Any], rows: Any) -> NDArray[Any]:
    from sklearn.utils import check_array

    rows = check_array(rows, accept_sparse="csr", dtype=np.float32, ensure_all_finite=False)
    return np.column_stack([tree.apply(rows, check_input=False) for tree in trees])
