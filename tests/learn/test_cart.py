import itertools
import math
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from packaging.version import Version
from sklearn.datasets import load_iris, make_classification, make_regression
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import rulegen
from rulegen import jit
from rulegen.data.columns import Column
from rulegen.ir.comparisons import Bound, comparisons
from rulegen.ir.reference import answer
from rulegen.ir.schema import date_text
from rulegen.ir.serialize import encode
from rulegen.learn import memory
from rulegen.learn.binning import number_cuts, rank_column
from rulegen.learn.memory import MemoryHistograms
from rulegen.learn.row_partition import divide_work
from tests.strategies import SAMPLES
from tests.tables_for_training import loss, random_table, rows_by_node


def grown(frame, **options):
    return rulegen.train(frame, target="y", prune="none", **options)


def root_test(tree):
    return comparisons(tree.tree.nodes[0].conditions[0].values)[0][0]


def least_loss(rows, names, criterion, least_rows):
    """Of every cut and every subset, with missing values on either side."""
    best = math.inf
    for name in names:
        values = sorted({row[name] for row in rows if pd.notna(row[name])})
        sides = [values[:size] for size in range(len(values) + 1)]
        if name == "word":
            sizes = range(len(values) + 1)
            sides = [side for size in sizes for side in itertools.combinations(values, size)]
        for side, missing_left in itertools.product(map(set, sides), (False, True)):
            halves = [[], []]
            for row in rows:
                halves[missing_left if pd.isna(row[name]) else row[name] in side].append(row)
            if min(map(len, halves)) >= least_rows:
                best = min(best, sum(loss(half, criterion) for half in halves))
    return best


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("criterion", "classes", "least_rows"),
    [("gini", 2, 1), ("entropy", 2, 1), ("gini", 4, 5), ("squared_error", 0, 1), ("std", 0, 4)],
)
def test_every_split_is_the_best_of_all(seed, criterion, classes, least_rows):
    frame = random_table(seed, 60, classes)
    if least_rows > 1:
        # Ordering categories is exact only for two classes or a mean, with no limit on leaves.
        frame = frame.drop(columns="word")
    tree = grown(frame, weight="w", criterion=criterion, min_samples_leaf=least_rows)
    reaching = rows_by_node(tree, frame)
    for index, node in enumerate(tree.tree.nodes):
        assert node.stats.rows == len(reaching[index])
        best = least_loss(reaching[index], tree.schema, criterion, least_rows)
        if node.conditions:
            found = sum(loss(reaching[child], criterion) for child in tree.tree.children(index))
            assert found == pytest.approx(best, abs=1e-7)
        else:
            assert best == math.inf or loss(reaching[index], criterion) < 1e-7


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("criterion", "classes"), [("gini", 2), ("gini", 5), ("entropy", 3), ("squared_error", 0)]
)
def test_large_nodes_split_as_scikit_learns_do(criterion, classes, weighted):
    """Enough distinct values that columns are kept sorted, and whole blocks are passed over."""
    if classes:
        X, y = make_classification(9000, 6, n_informative=4, n_classes=classes, random_state=1)
    else:
        X, y = make_regression(9000, 6, noise=30, random_state=1)
    random = np.random.RandomState(0)
    X = X.round(3).astype(np.float32).astype(float)
    # Before 1.8, scikit-learn's own trees come out otherwise where values are missing.
    if Version(sklearn.__version__) >= Version("1.8"):
        X[:, :2][random.rand(9000, 2) < 0.2] = np.nan
    weights = random.rand(9000) + 0.5 if weighted else np.ones(9000)
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y, w=weights)
    shared = {"criterion": criterion, "max_depth": 5, "min_samples_leaf": 40}
    tree = grown(frame, **shared, **({"weight": "w"} if weighted else {"ignore": "w"}))
    peer = (DecisionTreeClassifier if classes else DecisionTreeRegressor)(**shared, random_state=0)
    peer.fit(X, y, weights)
    # Small nodes have ties, which the two break differently, so compare what the splits achieve.
    fitted, leaves = peer.tree_, peer.tree_.children_left < 0
    theirs = fitted.impurity[leaves] @ fitted.weighted_n_node_samples[leaves] / weights.sum()
    assert rulegen.pruning_path(tree, risk="impurity")["risk"][0] == pytest.approx(theirs, rel=1e-9)


@pytest.mark.parametrize("algorithm", ["cart", "id3", "c45", "chaid"])
def test_compiled_and_interpreted_kernels_agree(algorithm, monkeypatch):
    frame, texts = random_table(4, 150, 3), []
    for steps in (math.inf, -1):
        for limit in ("STEPS_TO_LOAD", "STEPS_TO_COMPILE", "STEPS_ONCE_LOADED"):
            monkeypatch.setattr(jit, limit, steps)
        texts.append(encode(rulegen.train(frame, "y", algorithm=algorithm, weight="w", folds=3)))
    assert texts[0] == texts[1]


@pytest.mark.parametrize("classes", [0, 3])
def test_threads_do_not_change_a_byte(classes):
    frame = random_table(5, 50_000, classes)
    frame["twin"] = frame["real"]
    options = {"weight": "w", "max_depth": 9, "folds": 2}
    assert len({encode(rulegen.train(frame, "y", threads=n, **options)) for n in (1, 2, 3)}) == 1
    assert "twin" not in [feature.name for feature in grown(frame, max_depth=6).used_features]


def test_a_small_table_never_waits_for_numba():
    program = (
        "import rulegen, sys;"
        f"rulegen.train({str(SAMPLES / 'golf.csv')!r}, 'Decision', ignore='Day');"
        "sys.exit('numba' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_thresholds_are_short_decimals_from_the_middle():
    iris = load_iris(as_frame=True)
    assert root_test(grown(iris.data.assign(y=iris.target))) == Bound("<=", 2.45)
    for low, high, threshold in [
        (70, 85, 77.5),
        (0.1, 0.2, 0.15),
        (1012.3, 2001.7, 1500),
        (-1, 1, 0),
    ]:
        tree = grown(pd.DataFrame({"x": [low, high], "y": ["a", "b"]}))
        assert root_test(tree) == Bound("<=", threshold)


@given(st.lists(st.floats(allow_nan=False), min_size=2, max_size=2, unique=True), st.booleans())
def test_a_cut_always_parts_its_neighbours(pair, adjacent):
    low, high = sorted(pair)
    high = math.nextafter(low, math.inf) if adjacent else high
    assert low < number_cuts(np.array([low]), np.array([high]))[0] <= high


@pytest.mark.parametrize(
    ("low", "high", "cut"),
    [
        ("2024-01-05", "2024-01-06", "2024-01-06"),
        ("2024-01-01 09:00", "2024-01-11 09:00", "2024-01-06"),
        ("2024-01-05 09:10", "2024-01-05 11:20", "2024-01-05 10:00:00"),
    ],
)
def test_dates_are_cut_at_a_round_moment(low, high, cut):
    bound = root_test(grown(pd.DataFrame({"x": pd.to_datetime([low, high]), "y": ["a", "b"]})))
    assert (bound.operator, date_text(bound.value)) == ("<", cut)


@pytest.mark.parametrize("algorithm", ["cart", "id3", "c45", "chaid"])
@pytest.mark.parametrize("larger", ["red", "blue"])
def test_unseen_and_missing_values_take_the_larger_side(algorithm, larger):
    colours = ["red", "blue"] * 10 + [larger] * 5
    tree = grown(pd.DataFrame({"x": colours, "y": colours}), algorithm=algorithm)
    assert [answer(tree, {"x": value}) for value in ("green", None)] == [larger, larger]


@pytest.mark.parametrize("columns", [["x", "noise", "y"], ["noise", "x", "y"]])
def test_missing_values_can_be_the_whole_split(columns):
    frame = pd.DataFrame({"x": [np.nan, np.nan, 1, 2], "noise": [1, 2, 1, 2], "y": [0, 0, 1, 1]})
    tree = grown(frame[columns], task="classification")
    assert [node.stats.weights for node in tree.tree.nodes] == [(2, 2), (0, 2), (2, 0)]
    assert list(rulegen.predict(tree, frame)) == [0, 0, 1, 1]


def test_labels_keep_their_values():
    frame = pd.DataFrame({"x": range(9), "y": [3, 3, 3, 7, 7, 7, 9, 9, 9]})
    assert repr(answer(grown(frame), {"x": 4})) == "7"


def test_infinities_and_extreme_labels_are_ordinary_values():
    frame = pd.DataFrame({"x": [-np.inf, -1e308, 0, 1e308, np.inf]})
    frame["y"] = [1e15, 1e15 + 0.25, 0.1, 0.1 + 1e-12, -3.0]
    assert list(rulegen.predict(grown(frame), frame)) == list(frame["y"])


def test_whole_weights_are_repeated_rows_and_zero_is_absence():
    frame = random_table(6, 80, 3, missing=0)[["real", "whole", "y"]]
    frame["w"] = np.random.RandomState(0).randint(0, 4, 80)
    repeated = frame.loc[frame.index.repeat(frame["w"])].drop(columns="w")
    probe = random_table(7, missing=0)
    expected = rulegen.predict(grown(repeated), probe)
    assert list(rulegen.predict(grown(frame, weight="w"), probe)) == list(expected)


def test_class_weights():
    frame = pd.DataFrame({"x": [0] * 18 + [1] * 10, "y": ["a"] * 25 + ["b"] * 3})
    assert answer(grown(frame), {"x": 1}) == "a"
    balanced = grown(frame, class_weight="balanced")
    assert balanced.tree.nodes[0].stats.weights == (25, 3)
    assert (
        answer(balanced, {"x": 1}) == answer(grown(frame, class_weight={"b": 3}), {"x": 1}) == "b"
    )


def test_a_tree_thousands_deep_grows():
    frame = pd.DataFrame({"x": range(5200), "y": ["a", "b"] * 2600})
    tree = grown(frame)
    assert max(tree.tree.depths) >= 5000
    assert list(rulegen.predict(tree, frame)) == list(frame["y"])


def test_many_categories_and_classes():
    random = np.random.RandomState(0)
    codes = random.randint(0, 3000, 20_000)
    frame = pd.DataFrame({"x": [f"c{code}" for code in codes], "y": [f"k{c % 40}" for c in codes]})
    tree = grown(frame)
    assert tree.n_leaves == 40
    assert list(rulegen.predict(tree, frame)) == list(frame["y"])


@pytest.mark.parametrize("least_rows", [1, 7])
@pytest.mark.parametrize(
    ("criterion", "classes"), [("gini", 2), ("gini", 9), ("entropy", 3), ("squared_error", 0)]
)
def test_passing_over_cuts_never_changes_the_tree(criterion, classes, least_rows, monkeypatch):
    frame = random_table(8, 6000, classes, missing=0.2)
    noise = np.random.RandomState(0).normal(size=(2, 6000))
    frame = frame.assign(whole=frame["whole"] + noise[0], tied=noise[1].round(3).clip(-1.5))
    options = {"criterion": criterion, "min_samples_leaf": least_rows, "weight": "w"}
    quick = grown(frame, **options)
    histograms = MemoryHistograms.histograms
    monkeypatch.setattr(
        MemoryHistograms,
        "histograms",
        lambda self, nodes, rules, _: histograms(self, nodes, rules, False),
    )
    thorough = grown(frame, **options)
    assert quick.tree.nodes == thorough.tree.nodes


@pytest.mark.parametrize("algorithm", ["cart", "c45"])
@pytest.mark.parametrize("classes", [2, 9])
def test_subtracting_tallies_never_changes_the_tree(algorithm, classes, monkeypatch):
    frame = random_table(9, 4000, classes, missing=0.1).drop(columns="w")
    # An odd number of columns leaves a lane of the second tile empty.
    more = np.random.RandomState(0).randint(0, 3, (4000, 26))
    frame = frame.join(pd.DataFrame(more).add_prefix("k"))
    trees = []
    for rows, columns in itertools.product((0, math.inf), (frame, frame.drop(columns="k0"))):
        monkeypatch.setattr(memory, "_ROWS_TO_SUBTRACT", rows)
        trees.append(grown(columns, algorithm=algorithm, threads=2).tree.nodes)
    assert trees[:2] == trees[2:]


@pytest.mark.parametrize("crowded", [0, 30, 3000])
def test_ranks_tell_apart_values_that_differ_in_their_last_bit(crowded):
    random = np.random.RandomState(0)
    odd = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 5e-324, -5e-324]
    close = 1 + np.arange(crowded) * 2.0**-52
    values = random.permutation([*random.normal(size=3000), *close, *-close, *odd])
    for part in (values, np.tile(odd, 3)):
        distinct, ranks = np.unique(part, return_inverse=True)
        found = rank_column(Column("x", "number", part))
        assert [*found.ranks] == [*ranks] and [*found.levels] == [*distinct[:-1]]


@pytest.mark.parametrize("classes", [3, 0])
def test_a_level_split_in_parts_gives_the_same_tree(classes, monkeypatch):
    frame = random_table(3, 400, classes)
    whole = encode(grown(frame))
    monkeypatch.setattr(memory, "_PROPOSALS_AT_ONCE", 10)
    assert encode(grown(frame)) == whole


def test_threads_never_share_a_node_of_two_rows():
    segments = np.zeros((4001, 4), np.int64)
    segments[:, 1] = 2
    threads, jobs = divide_work(segments, 7, 2)
    assert threads == 2 and (jobs[0][0], jobs[-1][1]) == (0, 7 * 4001)
    assert all(start % 7 == 0 for start, _ in jobs)
