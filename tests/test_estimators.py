import pickle

import numpy as np
import pytest
from sklearn.compose import ColumnTransformer
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import rulegen
from rulegen import RuleTreeClassifier, RuleTreeRegressor
from tests.tables_for_training import random_table


@parametrize_with_checks([RuleTreeClassifier(), RuleTreeRegressor()])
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
