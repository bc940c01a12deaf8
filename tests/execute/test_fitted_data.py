"""Rules from scikit-learn answer the very table that the model was fitted on."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import rulegen

X = np.random.default_rng(0).normal(size=(60, 3)).round(2)
Y = (X.sum(axis=1) > 0).astype(int)
NAMED = pd.DataFrame(X, columns=["a", "b", "c"])
TABLES = {
    "array": X,
    "float32": X.astype(np.float32),
    "booleans": X > 0,
    "gaps": np.where(X > 1, np.nan, X),
    "objects": X.astype(object),
    "lists": X.tolist(),
    "sparse": sparse.csr_matrix(X),
    "numbered columns": pd.DataFrame(X),
    "numbered out of order": pd.DataFrame(X, columns=[2, 0, 7]),
    "two levels of names": pd.DataFrame(X, columns=pd.MultiIndex.from_product([["a"], [1, 2, 3]])),
    "boolean columns": NAMED > 0,
    "nullable": NAMED.assign(a=NAMED.a > 0).convert_dtypes(),
    "booleans with gaps": (NAMED > 0).astype(object).where(NAMED < 1, np.nan),
    "numbers as text": NAMED.astype(str),
    "categories": NAMED.round().astype("category"),
    "sparse columns": NAMED.astype(pd.SparseDtype(float, 0.0)),
    "polars": pl.DataFrame({"a": X[:, 0] > 0, "b": X[:, 1], "c": X[:, 2]}),
}


@pytest.mark.parametrize("kind", TABLES)
def test_the_table_it_was_fitted_on(kind):
    model = DecisionTreeClassifier(random_state=0).fit(table := TABLES[kind], Y)
    # scikit-learn 1.6 does not record the column names of a recent Polars frame.
    tree = rulegen.from_sklearn(model, table.columns if kind == "polars" else None)
    assert rulegen.predict(tree, table).tolist() == [*model.predict(table)]


@pytest.mark.parametrize("names", [None, ["id", "sign", "b", "spare"]])
def test_a_pipeline_that_drops_columns_of_an_array(names, tmp_path):
    table = np.array([[at, "+-"[int(a < 0)], b, c] for at, (a, b, c) in enumerate(X)], object)
    steps = make_column_transformer(("passthrough", [2]), (OneHotEncoder(), [1]))
    model = make_pipeline(steps, DecisionTreeClassifier(random_state=0)).fit(table, Y)
    rulegen.save(rulegen.optimize(rulegen.from_sklearn(model, names)), tmp_path / "m.json")
    assert rulegen.predict(rulegen.load(tmp_path / "m.json"), table).tolist() == Y.tolist()


def test_columns_are_never_matched_by_a_guess():
    imported = rulegen.from_sklearn(DecisionTreeClassifier().fit(X, Y))
    with pytest.raises(rulegen.RulegenError, match="4 columns without names, and the rules have 3"):
        rulegen.predict(imported, np.c_[Y, X])
    with pytest.raises(rulegen.RulegenError, match="shape"):
        rulegen.predict(imported, X[0])
    trained = rulegen.train(NAMED.assign(y=Y), "y")
    with pytest.raises(rulegen.RulegenError, match="names="):
        rulegen.predict(trained, X)
    answers = rulegen.predict(trained, X[:, ::-1], names=["c", "b", "a"])
    assert answers.tolist() == rulegen.predict(trained, NAMED).tolist()
