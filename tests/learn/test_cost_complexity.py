import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_diabetes, load_iris
from sklearn.model_selection import train_test_split
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import rulegen
from rulegen.data.dataset import prepare
from rulegen.learn.folds import fold_rows, folds_of
from rulegen.learn.pruning.pruner import as_chains
from tests.strategies import chain, trees
from tests.tables_for_training import accuracy, random_table, sample

STEPS = pd.DataFrame({"x": [1, 2, 3, 4], "y": [0, 1, 10, 11]})


def iris_halves():
    iris = load_iris(as_frame=True)
    return train_test_split(iris.data.iloc[:, :2], iris.target, random_state=0)


def every_pruning(tree):
    """(leaves, training errors) of every subtree."""
    options, tree = {}, as_chains(tree)
    for index in reversed(range(len(tree.tree.nodes))):
        children = [options[child] for child in tree.tree.children(index)]
        weights = np.sum(
            [
                tree.tree.nodes[at].stats.weights
                for at in range(index, tree.tree.ends[index])
                if not tree.tree.nodes[at].conditions
            ],
            axis=0,
        )
        options[index] = {(1, weights.sum() - weights.max())}
        if children:
            options[index] |= {tuple(map(sum, zip(*pick))) for pick in itertools.product(*children)}
    return options[0]


def size_and_errors(tree):
    weights = [tree.tree.nodes[leaf].stats.weights for leaf in tree.tree.leaves]
    return len(weights), sum(sum(counts) - max(counts) for counts in weights)


@given(trees(gaps=False, compound=False, size=6), st.sampled_from([0, 0.011, 0.037, 0.13]))
def test_alpha_gives_the_smallest_cheapest_subtree(tree, alpha):
    price = alpha * sum(tree.tree.nodes[leaf].stats.rows for leaf in tree.tree.leaves)
    best = min(every_pruning(tree), key=lambda pair: (round(pair[1] + price * pair[0], 9), pair[0]))
    assert size_and_errors(rulegen.prune(tree, alpha=alpha)) == best


@given(trees(gaps=False, compound=False, size=6), st.integers(1, 7))
def test_a_budget_gives_the_best_subtree_that_fits(tree, budget):
    fitting = [pair for pair in every_pruning(tree) if pair[0] <= budget]
    best = min(fitting, key=lambda pair: pair[::-1])
    assert size_and_errors(rulegen.prune(tree, max_leaves=budget)) == best


@pytest.mark.parametrize("risk", ["impurity", "error"])
def test_the_path_of_four_points(risk):
    full = rulegen.train(STEPS, "y", prune="none")
    path = rulegen.pruning_path(full, risk=risk)
    assert path.to_dict("list") == {
        "alpha": [0, 0.125, 25],
        "leaves": [4, 2, 1],
        "risk": [0, 0.25, 25.25],
    }
    assert rulegen.prune(full, max_leaves=3, risk=risk).n_leaves == 3


def test_a_split_that_changes_no_label_survives_only_impurity_risk():
    frame = pd.DataFrame({"x": [0] * 18 + [1] * 10, "y": ["a"] * 25 + ["b"] * 3})
    assert rulegen.train(frame, "y", alpha=0.001, risk="impurity").n_leaves == 2
    assert rulegen.train(frame, "y", alpha=0.001, risk="error").n_leaves == 1


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error", "absolute_error"])
def test_an_imported_tree_walks_scikit_learns_path(criterion):
    if criterion.endswith("error"):
        X, y = load_diabetes(return_X_y=True, as_frame=True)
        model = DecisionTreeRegressor(criterion=criterion, max_depth=4, random_state=0)
    else:
        X, _, y, _ = iris_halves()
        model = DecisionTreeClassifier(criterion=criterion, random_state=0)
    tree = rulegen.from_sklearn(model.fit(X, y))
    alphas = rulegen.pruning_path(tree, risk="impurity")["alpha"]
    theirs = np.unique(model.cost_complexity_pruning_path(X, y).ccp_alphas.round(10))
    assert list(alphas) == pytest.approx(theirs, abs=1e-10)
    for alpha in alphas:
        expected = model.set_params(ccp_alpha=alpha + 1e-9).fit(X, y).predict(X)
        assert list(rulegen.predict(rulegen.prune(tree, alpha=alpha, risk="impurity"), X)) == list(
            expected
        )


def test_pruning_helps_iris_held_out():
    X, X_held, y, y_held = iris_halves()

    def held_out_scores(tree):
        alphas = rulegen.pruning_path(tree, risk="impurity")["alpha"]
        pruned = [tree, *(rulegen.prune(tree, alpha=alpha, risk="impurity") for alpha in alphas)]
        return [accuracy(rulegen.predict(each, X_held), y_held) for each in pruned]

    imported = rulegen.from_sklearn(DecisionTreeClassifier(random_state=0).fit(X, y))
    assert accuracy(rulegen.predict(imported, X), y) == 0.9375
    scores = held_out_scores(imported)
    assert (round(scores[0], 2), round(max(scores), 2)) == (0.63, 0.71)
    full = rulegen.train(X.assign(y=y), "y", prune="none")
    scores = held_out_scores(full)
    assert max(scores) > scores[0]
    chosen = rulegen.prune(full, validation=X_held.assign(y=y_held), risk="impurity")
    assert accuracy(rulegen.predict(chosen, X_held), y_held) == max(scores)


@pytest.mark.parametrize("classes", [0, 3])
def test_the_curve_is_that_of_training_each_fold_in_full(classes):
    # Categories only, since a held-out number between two training values is routed by rank.
    frame = random_table(1, 150, classes)[["word", "flag", "whole", "y"]]
    frame.loc[0, "word"] = "only once"
    options = {"categorical": "whole", "risk": "impurity"}
    tree = rulegen.train(frame, "y", folds=4, select="best", **options)
    curve = tree.origin.curve
    rows = prepare(frame, "y").rows
    for point, following in list(itertools.pairwise(curve))[::5]:
        errors = 0
        for learn, held, _ in fold_rows(folds_of(4, 0), rows):
            alpha = (point.alpha * following.alpha) ** 0.5
            fold = rulegen.train(frame.iloc[learn], "y", alpha=alpha, **options)
            answers, truth = rulegen.predict(fold, frame.iloc[held]), frame["y"].iloc[held]
            errors += (answers != truth).sum() if classes else ((answers - truth) ** 2).sum()
        assert point.held_out == pytest.approx(
            1 - errors / 150 if classes else (errors / 150) ** 0.5
        )
    best = (max if classes else min)(point.held_out for point in curve)
    assert tree.origin.score.value == best


def test_selection_rules_and_pruning_later_agree_with_training():
    table, sizes = sample("credit"), {}
    full = rulegen.train(table, "Status", prune="none", min_samples_leaf=3)
    for select in ("best", "1se", "mean"):
        tree = rulegen.train(table, "Status", folds=5, select=select, min_samples_leaf=3)
        assert rulegen.prune(full, data=table, folds=5, select=select).tree.nodes == tree.tree.nodes
        sizes[select] = tree.n_leaves
    assert 1 < sizes["1se"] < sizes["best"] < full.n_leaves / 5 > sizes["mean"]


def test_a_chain_thousands_deep_is_pruned():
    frame = pd.DataFrame({"x": np.arange(5000.0), "y": ["a", "b"] * 10 + ["a"] * 4980})
    for options in ({"alpha": 0}, {"max_leaves": 21}, {"method": "pessimistic"}):
        pruned = rulegen.prune(chain(5000), data=frame, target="y", **options)
        assert pruned.n_leaves <= 21
    assert rulegen.prune(chain(5000), data=frame, target="y", alpha=0).n_leaves == 21
