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
    SourceArrays,
    SourceTree,
    Test,
    additive_head,
    below,
    classes_of,
    codes_in,
    float32_above,
    for_class,
    leaf_covers,
    link_for,
    require_fitted,
    scored_tree,
)
from rulegen.frontends.fitted.folding import NAN, Floats, category_key, natives
from rulegen.frontends.fitted.wrappers import kind_of
from rulegen.ir.model import Model
from rulegen.ir.tree import Stats
from rulegen.ir.values import compare, points

Categories = dict[int, dict[Any, float]]

_HASHED_SPLIT = 2
# The rounds of the hash that such a split uses.
_LOWBIAS32 = ((16, 0x7FEB352D), (15, 0x846CA68B), (16, 1))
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
    arrays, classes, categories = estimator.tree_, classes_of(estimator), _categories(estimator)
    values, totals = _values(arrays, bool(classes)), arrays.weighted_n_node_samples
    weights = np.rint(values * totals[:, None])
    are_whole = np.array_equal(weights / totals[:, None], values)

    def fields(table: Floats) -> list[Iterable[Any]]:
        rows, impurities, totals = table[:, :3].T
        rows, own = rows.astype(int), table[:, 3:]
        weights = own * totals[:, None] if classes else totals[:, None]
        weights = np.rint(weights) if classes and are_whole else weights
        means = repeat(None) if classes else own[:, 0].tolist()
        stats = map(Stats, rows.tolist(), zip(*weights.T.tolist()), means, impurities.tolist())
        if are_whole or not classes:
            return [stats]
        return [stats, repeat(None), repeat(None), zip(*own.T.tolist())]

    table = np.column_stack([arrays.n_node_samples, arrays.impurity, totals, values])
    left, right, tests, thresholds = _splits(arrays, categories)
    held = SourceArrays(*thresholds, values, table, fields)
    tree = SourceTree(left, right, tests, held, _in_preorder(arrays))
    criterion = _SAME_IMPURITY.get(estimator.criterion, str(estimator.criterion))
    head = Model((), (), "classification" if classes else "regression", classes, None, criterion)
    leaves = partial(_leaves, estimator, [estimator])
    return _ensemble(estimator, head, [tree], categories=categories, leaves=leaves)


def read_forest(forest: Any, _: Any) -> Ensemble:
    """A forest averages its trees' values, or their class shares. It does not vote."""
    _check_fitted(forest, "estimators_")
    classes, members, categories = classes_of(forest), forest.estimators_, _categories(forest)
    trees = [
        _scored(each.tree_, zip(*_values(each.tree_, bool(classes)).T.tolist()), categories)
        for each in members
    ]
    head = additive_head("identity", [0.0] * (len(classes) or 1), classes, 1 / len(trees))
    leaves = partial(_leaves, forest, members)
    ensemble = _ensemble(forest, head, trees, categories=categories, leaves=leaves)
    # From 1.8, a forest that has weights draws its rows by them.
    is_weighted = forest.bootstrap and getattr(forest, "_sample_weight", None) is not None
    ensemble.counts_by_label = is_weighted or hasattr(forest, "samplers_")
    return ensemble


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
            trees.append(_scored(each.tree_, for_class(values, position, width), {}))
    base = estimator._raw_predict_init(np.zeros((1, estimator.n_features_in_), np.float32))[0]
    head = _boosted_head(estimator, base)
    if head.link == "logistic":
        # This estimator alone gives a score of exactly zero to the second class.
        head = head.replace(score_offset=-1e-300)
    leaves = partial(_leaves, estimator, estimator.estimators_.ravel())
    return _ensemble(estimator, head, trees, leaves=leaves)


def read_histogram_boosting(estimator: Any, _: Any) -> Ensemble:
    """It compares in float64, after it has encoded its categorical columns and put them first."""
    _check_fitted(estimator, "_predictors")
    categories = _categories(estimator)
    inputs = sorted(range(estimator.n_features_in_), key=lambda at: at not in categories)
    trees = [
        _histogram_tree(predictor, inputs, position, len(stage))
        for stage in estimator._predictors
        for position, predictor in enumerate(stage)
    ]
    head = _boosted_head(estimator, estimator._baseline_prediction[0])
    return _ensemble(estimator, head, trees, categories=categories)


def _categories(estimator: Any) -> Categories:
    """The codes of the columns that it encodes itself. From 1.10, trees and forests have some."""
    if getattr(estimator, "is_categorical_", None) is None:
        return {}
    if getattr(estimator, "_preprocessor", None) is None:
        # A tree that was taken from a forest is given the codes.
        return {
            at: {code: code for code in range(count)}
            for at, count in enumerate(estimator.tree_._n_categories.tolist())
            if count > 0
        }
    (_, encoder, _), *_ = estimator._preprocessor.transformers_
    positions = np.flatnonzero(estimator.is_categorical_).tolist()
    return {
        at: {k: np.nan if k is NAN else n for n, k in enumerate(map(category_key, natives(known)))}
        for at, known in zip(positions, encoder.categories_)
    }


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
    covers = leaf_covers(tests, nodes["count"].astype(float).tolist(), nodes["count"].tolist())
    return scored_tree(nodes["left"].tolist(), nodes["right"].tolist(), tests, scores, covers)


def _boosted_head(estimator: Any, base: Iterable[float]) -> Model:
    name = type(estimator._loss.link).__name__
    scale = 2.0 if name == "HalfLogitLink" else 1.0
    return additive_head(link_for(name, _LINKS, "scikit-learn"), base, classes_of(estimator), scale)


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
    ensemble = Ensemble(title, head, trees, estimator.n_features_in_, names, **fields)
    first = getattr(estimator, "estimators_", [estimator])[0]
    if head.classes and hasattr(first, "tree_") and first.tree_.value[0].sum() > 1 + 1e-9:
        ensemble.cannot_run = lambda: "scikit-learn now misreads the trees that 1.3 saved"
    return ensemble


def _values(arrays: Any, classifies: bool) -> NDArray[np.float64]:
    """Each node's value, or its class shares. Before 1.4, scikit-learn kept class weights."""
    values: NDArray[np.float64] = arrays.value[:, 0, :]
    if classifies and abs(values.sum(axis=1) - 1).max() > 1e-9:
        values = values / values.sum(axis=1, keepdims=True)
    return values


def _scored(arrays: Any, scores: Iterable[tuple[float, ...]], categories: Categories) -> SourceTree:
    left, right, tests, _ = _splits(arrays, categories)
    weights, rows = arrays.weighted_n_node_samples.tolist(), arrays.n_node_samples.tolist()
    covers = leaf_covers(tests, weights, rows)
    return scored_tree(left, right, tests, scores, covers, _in_preorder(arrays))


def _in_preorder(arrays: Any) -> bool:
    """Each left child follows its parent, unless the tree was grown best first."""
    splits = np.flatnonzero(arrays.children_left >= 0)
    return np.array_equal(arrays.children_left[splits], splits + 1)


def _splits(
    arrays: Any, categories: Categories
) -> tuple[list[int], list[int], list[Test | None], tuple[NDArray[Any], Floats, NDArray[Any]]]:
    """A row goes left if its value, rounded to float32, is at most the threshold.

    After the children and the tests come each node's input, cut and side for missing values.
    """
    left, inputs = arrays.children_left.tolist(), arrays.feature
    cuts, missing = float32_above(arrays.threshold), arrays.missing_go_to_left.astype(bool)
    tests = [
        None if child < 0 else (at, below(cut, goes_left))
        for child, at, cut, goes_left in zip(left, inputs.tolist(), cuts.tolist(), missing.tolist())
    ]
    for at, known in categories.items():
        for node in np.flatnonzero(inputs == at).tolist():
            codes = _left_codes(arrays, node, len(known))
            tests[node] = at, points(map(float, codes), bool(missing[node]))
    return left, arrays.children_right.tolist(), tests, (inputs, cuts, missing)


def _left_codes(arrays: Any, node: int, count: int) -> list[int]:
    """A best split lists its categories. A random one has a seed, and takes the odd hashes."""
    words = arrays._left_cat_bitset[node]
    if arrays.split_kind[node] != _HASHED_SPLIT:
        return codes_in(words)
    hashes = np.arange(count, dtype=np.uint32) ^ words[0]
    for shift, factor in _LOWBIAS32:
        hashes = (hashes ^ hashes >> shift) * np.uint32(factor)
    return [*np.flatnonzero(hashes & 1).tolist()]


def _leaves(estimator: Any, trees: Sequence[Any], rows: Any) -> NDArray[Any]:
    """Unlike the estimator's own `apply`, it takes missing values whatever the criterion."""
    from sklearn.utils import check_array

    if getattr(estimator, "is_categorical_", None) is not None:
        return np.reshape(estimator.apply(rows), (-1, len(trees)))
    rows = check_array(rows, accept_sparse="csr", dtype=np.float32, ensure_all_finite=False)
    return np.column_stack([tree.tree_.apply(rows) for tree in trees])
