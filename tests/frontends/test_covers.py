"""The counts that an import keeps are enough to give each library's own SHAP values."""

import json
from itertools import combinations
from math import comb

import catboost
import numpy as np
import pytest
import xgboost
from sklearn import ensemble as sk
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import rulegen
from rulegen.ir.reference import find_leaf, holds
from rulegen.ir.serialize import decode, encode
from tests.fitted import NUMBERS, cat, labels, lgb, table, xgb

pytestmark = pytest.mark.filterwarnings("ignore")

FRAME = table()[[*NUMBERS, "home"]].astype({"home": object})
WEIGHTS = np.linspace(0.2, 3, len(FRAME))


def player(node):
    return node.conditions[0].feature, node.input


def expected_score(model, tree, row, known, at=0):
    """The subtree's mean score if only these inputs are known, and its cover."""
    node = tree.nodes[at]
    if not node.conditions:
        return node.scores[0], node.cover.weight
    parts = [expected_score(model, tree, row, known, child) for child in tree.children(at)]
    total = sum(weight for _, weight in parts)
    if player(node) in known:
        return parts[not holds(node.conditions[0], row, model.schema)][0], total
    return sum(score * weight for score, weight in parts) / (total or 1), total


def shapley_values(model, row):
    """By their definition, added up for each column."""
    values = dict.fromkeys(row, 0.0)
    for tree in model.trees:
        players = {player(node) for node in tree.nodes if node.conditions}
        for one in players:
            for size in range(len(players)):
                for known in combinations(players - {one}, size):
                    before, after = (
                        expected_score(model, tree, row, each)[0] for each in (known, (*known, one))
                    )
                    values[one[0]] += (after - before) / len(players) / comb(len(players) - 1, size)
    return [*values.values()]


def own_values(fitted, rows):
    if isinstance(fitted, xgboost.XGBModel):
        return fitted.get_booster().predict(xgboost.DMatrix(rows), pred_contribs=True)
    if isinstance(fitted, catboost.CatBoost):
        return fitted.get_feature_importance(catboost.Pool(rows), "ShapValues")
    return fitted.predict(rows, pred_contrib=True)


@pytest.mark.parametrize(
    "estimator",
    [
        xgb(n_estimators=3),
        lgb(n_estimators=3),
        lgb(n_estimators=3, subsample=0.6, subsample_freq=1),
        cat(iterations=3),
        cat(iterations=3, grow_policy="Depthwise"),
    ],
)
def test_covers_give_the_librarys_shap_values_through_a_pipeline(estimator):
    columns = make_column_transformer(
        ("passthrough", NUMBERS), (OneHotEncoder(), ["home"]), sparse_threshold=0
    )
    rows = columns.fit_transform(FRAME)
    y = (labels(FRAME, 2) == 1) ^ FRAME["home"].isin(["a", "c"])
    estimator.fit(rows, y, sample_weight=WEIGHTS)
    model = decode(encode(rulegen.from_sklearn(make_pipeline(columns, estimator))))
    assert len({node.input for tree in model.trees for node in tree.nodes}) > 2
    own = own_values(estimator, rows[:4])
    expected = np.column_stack([own[:, :3], own[:, 3:-1].sum(axis=1)])
    found = [shapley_values(model, row) for row in FRAME[:4].to_dict("records")]
    np.testing.assert_allclose(found, expected, 0, 1e-6)
    ours = rulegen.predict(model, FRAME[:4], output="contributions")
    np.testing.assert_allclose(ours, np.column_stack([expected, own[:, -1]]), 0, 1e-6)


@pytest.mark.parametrize(
    "estimator",
    [
        lgb(n_estimators=2),
        lgb(n_estimators=40, num_leaves=2),
        sk.HistGradientBoostingClassifier(max_iter=2),
        sk.GradientBoostingClassifier(n_estimators=2),
        sk.ExtraTreesClassifier(2, max_depth=3),
        CalibratedClassifierCV(lgb(n_estimators=2), cv=2, ensemble=False),
    ],
)
def test_rows_are_true_counts_whatever_the_weights(estimator):
    frame = FRAME[NUMBERS].fillna(0)
    model = rulegen.from_sklearn(estimator.fit(frame, labels(FRAME, 2), WEIGHTS), NUMBERS)
    for number, tree in enumerate(model.trees[:2]):
        reached = [find_leaf(model, row, number) for row in frame.to_dict("records")]
        assert [node.cover.rows for node in tree.leaf_nodes] == [*map(reached.count, tree.leaves)]


@pytest.mark.parametrize(
    ("estimator", "classes"),
    [
        (xgb(), 2),
        (xgb(), 3),
        (xgb(scale_pos_weight=3.3, tree_method="exact", gamma=3, enable_categorical=False), 2),
        (xgb(scale_pos_weight=3.3, reg_lambda=4), 2),
        (xgb(scale_pos_weight=0.4, max_depth=1), 2),
        (xgb(1, objective="count:poisson"), 2),
        (xgb(1, objective="reg:tweedie", tweedie_variance_power=1.2), 3),
    ],
)
def test_xgboosts_first_round_is_turned_back_into_rows(estimator, classes):
    frame = FRAME[NUMBERS]
    model = rulegen.from_sklearn(estimator.fit(frame, labels(frame, classes)))
    for number, tree in enumerate(model.trees[: len(model.base_score)]):
        reached = [find_leaf(model, row, number) for row in frame.to_dict("records")]
        assert [node.cover.rows for node in tree.leaf_nodes] == [*map(reached.count, tree.leaves)]


def test_a_dump_has_the_covers_of_the_text(tmp_path):
    booster = lgb().fit(FRAME[NUMBERS], labels(FRAME, 2)).booster_
    (tmp_path / "m.json").write_text(json.dumps(booster.dump_model()))
    dumped, text = rulegen.load(tmp_path / "m.json"), rulegen.from_booster(booster)
    assert dumped.trees == text.trees
    assert sum(node.cover.hessian for node in text.trees[0].leaf_nodes) == pytest.approx(240 / 4)


@pytest.mark.parametrize(
    "estimator", [sk.ExtraTreesClassifier(9), xgb(n_estimators=60, max_depth=2)]
)
def test_optimising_keeps_a_trees_total_or_forgets_it(estimator):
    frame = FRAME[NUMBERS]
    model = rulegen.from_sklearn(estimator.fit(frame, labels(FRAME, 2)))

    def totals(model):
        counted = (tree.leaf_nodes for tree in model.trees)
        return {
            round(sum(n.cover.weight for n in x), 6) for x in counted if all(n.cover for n in x)
        }

    assert set() < totals(rulegen.optimize(model)) <= totals(model)
