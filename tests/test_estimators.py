import pickle
import re

import numpy as np
import pytest
from sklearn.compose import ColumnTransformer
from sklearn.datasets import load_diabetes
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

import rulegen
from rulegen import RuleTreeClassifier, RuleTreeRegressor
from tests.tables_for_training import random_table


@parametrize_with_checks(
    [
        estimator(algorithm=algorithm)
        for estimator in (RuleTreeClassifier, RuleTreeRegressor)
        for algorithm in ("cart", "scorecard")
    ]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("estimator", "classes"), [(RuleTreeClassifier, 3), (RuleTreeRegressor, 0)]
)
def test_a_frame_with_text_and_gaps_gives_the_tree_that_train_does(estimator, classes):
    frame = random_table(0, 300, classes)
    X, y = frame.drop(columns="y"), frame["y"]
    model = pickle.loads(pickle.dumps(estimator(cv=4).fit(X, y)))
    tree = rulegen.train(frame, "y", folds=4)
    assert model.tree_.tree.nodes == tree.tree.nodes
    assert list(model.predict(X)) == list(rulegen.predict(tree, frame))


def test_in_a_pipeline_and_a_grid_search():
    frame = random_table(1, 300)
    columns = ColumnTransformer([("kept", "passthrough", ["real", "word"])])
    pipeline = make_pipeline(columns, RuleTreeClassifier(cv=KFold(3)))
    grid = {
        "ruletreeclassifier__max_depth": [0, 3],
        "ruletreeclassifier__algorithm": ["cart", "c45"],
    }
    search = GridSearchCV(pipeline, grid, cv=3, error_score="raise").fit(frame, frame["y"])
    assert search.best_params_["ruletreeclassifier__max_depth"] == 3
    assert np.allclose(search.predict_proba(frame).sum(1), 1)


def test_feature_importances_are_scikit_learns():
    X, y = load_diabetes(return_X_y=True)
    ours = RuleTreeRegressor(max_depth=2, prune="none").fit(X, y)
    theirs = DecisionTreeRegressor(max_depth=2).fit(X, y)
    assert np.allclose(ours.feature_importances_, theirs.feature_importances_)


def test_a_pickle_names_no_code_but_the_estimator():
    pickled = pickle.dumps(RuleTreeClassifier(prune="none").fit([[1], [2]], ["a", "b"]))
    assert set(re.findall(rb"rulegen\.[a-z_.]+", pickled)) == {b"rulegen.estimators"}
