"""Bins, folds, defaults and guard rails of training in an engine."""

import numpy as np
import pandas as pd
import pytest

import rulegen
from rulegen import RulegenError
from rulegen.learn.db import profile, scan, training
from tests.db.support import QUICK_ENGINES, assert_same_tree, binnable, run
from tests.tables_for_training import accuracy, rows_by_node


def continuous(rows):
    random = np.random.RandomState(0)
    frame = pd.DataFrame(
        {
            "even": random.normal(size=rows),
            "skewed": np.where(random.rand(rows) < 0.3, 0, random.lognormal(0, 4, rows)),
            "moment": pd.to_datetime(random.randint(10**15, 10**15 + 10**13, rows), unit="us"),
        }
    )
    late = frame["moment"] > frame["moment"].median()
    signal = frame["even"] + (frame["skewed"] > 1) + late + 0.3 * random.normal(size=rows)
    return frame.mask(random.rand(rows, 3) < 0.05).assign(y=np.where(signal > 1, "yes", "no"))


@pytest.fixture
def scans(monkeypatch):
    """The number of trees in each scan."""
    made, count = [], scan.Scanner.count

    def counted(self, cases, *others):
        made.append(len(cases))
        return count(self, cases, *others)

    monkeypatch.setattr(scan.Scanner, "count", counted)
    return made


@pytest.mark.parametrize("engine", QUICK_ENGINES)
def test_binned_rules_count_the_rows_that_really_reach_them(store, engine, monkeypatch):
    monkeypatch.setattr(profile, "_LEAST_SAMPLED", 300)
    monkeypatch.setattr(profile, "_SAMPLED_FOR_A_BIN", 0)
    frame = continuous(1500)
    tree = rulegen.train(**store(engine, frame), target="y", bins=16, prune="none", max_depth=6)
    assert [n.stats.rows for n in tree.tree.nodes] == [*map(len, rows_by_node(tree, frame))]
    assert len(tree.used_features) == 3
    exact = rulegen.train(frame, "y", prune="none", max_depth=6)
    scores = [accuracy(rulegen.predict(each, frame), frame["y"]) for each in (tree, exact)]
    assert scores[0] > scores[1] - 0.03


@pytest.mark.parametrize("key", [None, "id"])
@pytest.mark.parametrize("engine", QUICK_ENGINES)
def test_the_order_of_rows_changes_neither_bins_nor_folds(store, engine, key):
    frame = continuous(300).assign(**({"id": np.arange(300) + 2**60} if key else {}))
    tables = [store(engine, rows) for rows in (frame, frame[::-1])]
    one, other = (rulegen.train(**t, target="y", id=key, bins=8, max_depth=3) for t in tables)
    assert (one.tree.nodes, one.origin.curve) == (other.tree.nodes, other.origin.curve)
    assert one.origin.score.method == "5-fold cross-validation"
    assert 0.7 < one.origin.score.value < 1 and "id" not in one.schema
    reseeded = rulegen.train(**tables[0], target="y", id=key, bins=8, max_depth=3, seed=1)
    assert reseeded.origin.curve != one.origin.curve


def test_folds_score_rows_that_their_trees_never_saw(store):
    frame = continuous(600).assign(y=np.random.RandomState(1).choice(["a", "b"], 600))
    tree = rulegen.train(**store("sqlite", frame), target="y")
    assert tree.origin.curve[0].training > 0.95
    assert abs(tree.origin.curve[0].held_out - 0.5) < 0.07


@pytest.mark.parametrize("engine", QUICK_ENGINES)
def test_equal_rows_are_not_held_out_together(store, engine):
    frame = pd.DataFrame({"x": np.arange(1000) % 5, "y": np.resize([*"abcde"], 1000)})
    tree = rulegen.train(**store(engine, frame), target="y", holdout=0.2)
    assert tree.tree.nodes[0].stats.weights == (160,) * 5
    assert tree.origin.score.value == 1


@pytest.mark.parametrize("engine", QUICK_ENGINES)
def test_a_few_rows_are_dealt_out_evenly(store, engine):
    stored = store(engine, continuous(8).assign(same=1))
    assert rulegen.train(**stored, target="y", holdout=0.25).tree.nodes[0].stats.rows == 6
    with pytest.raises(RulegenError, match="too few different ids"):
        rulegen.train(**stored, target="y", id="same")


def test_rows_of_one_id_are_held_out_together(store):
    frame = continuous(400).assign(person=np.arange(400) // 40)
    tree = rulegen.train(**store("sqlite", frame), target="y", id="person", holdout=0.5)
    assert tree.tree.nodes[0].stats.rows in range(40, 400, 40)


def test_a_level_takes_one_scan_however_many_folds(store, scans):
    rulegen.train(**store("duckdb", continuous(500)), target="y", max_depth=3, folds=4)
    assert scans == [1, 1, 1, 4, 4, 4]


def test_a_large_table_gets_a_hold_out_and_a_depth(store, scans, monkeypatch):
    monkeypatch.setattr(training, "LARGE_TABLE", 100)
    monkeypatch.setattr(training, "LARGE_DEPTH", 2)
    stored = store("sqlite", continuous(500))
    assert rulegen.train(**stored, target="y").origin.score.method == "a held-out 20%"
    assert scans == [1, 1]
    monkeypatch.setattr(training, "MOST_COUNTS", 1400)
    rulegen.train(**stored, target="y")
    assert len(scans) == 2 + 1
    monkeypatch.setattr(training, "MOST_COUNTS", 10**6)
    assert max(rulegen.train(**stored, target="y", prune="none").tree.depths) > 2


@pytest.mark.parametrize(
    "options",
    [{"alpha": 0.01}, {"alpha": 0.01, "risk": "impurity"}, {"validation": binnable(5)}],
    ids=["alpha", "risk", "validation"],
)
def test_pruning_is_that_of_memory(store, options):
    frame = binnable(4)
    found = rulegen.train(**store("sqlite", frame), target="y", ignore="w", **options)
    assert_same_tree(found, rulegen.train(frame, "y", ignore="w", **options))


@pytest.mark.parametrize("method", ["pessimistic", "reduced-error", "cost-complexity"])
def test_every_method_prunes(store, method):
    stored = store("sqlite", binnable(4, rows=300)) | {"target": "y", "ignore": "w"}
    full = rulegen.train(**stored, prune="none")
    assert 1 < rulegen.train(**stored, prune=method).n_leaves < full.n_leaves


def test_a_folder_of_parquet(cli, tmp_path):
    frame = binnable(6).drop(columns="w").assign(shop=np.resize(["north", "south"], 120))
    frame.to_parquet(tmp_path / "sales [old]", partition_cols=["shop"], index=False)
    where = ["--database", "duckdb://", "--table", tmp_path / "sales [old]"]
    printed = cli(
        "train", *where, "--target", "y", "--prune", "none", "--threads", 1, "-o", "m.json"
    ).stdout
    assert "Scored on the training rows: accuracy 1.000" in printed
    tree, expected = rulegen.load("m.json"), rulegen.train(frame, "y", prune="none")
    assert tree.origin.source == "sales [old]"
    assert tree.tree.nodes == expected.tree.nodes and "shop" in tree.schema


def test_guard_rails(store, caplog):
    frame = binnable(7).assign(n=range(120), email=[f"{n}@x" for n in range(120)])
    frame = frame.assign(outcome=frame["y"] + "!", y=frame["y"].mask(frame["n"] > 116))
    tree = rulegen.train(**store("sqlite", frame), target="y")
    assert [left.column for left in tree.origin.left_out] == ["email"]
    warned = caplog.messages
    caplog.clear()
    rulegen.train(frame, "y")
    assert sorted(warned) == sorted(caplog.messages) and len(warned) == 4


def test_too_many_categories(store, monkeypatch):
    monkeypatch.setattr(profile, "MOST_BINS", 4)
    stored = store("sqlite", binnable(7))
    assert "word" not in rulegen.train(**stored, target="y", max_depth=1).schema
    with pytest.raises(RulegenError, match="'word' has more than 4 categories"):
        rulegen.train(**stored, target="y", categorical="word")


def test_too_many_counts(store, monkeypatch):
    monkeypatch.setattr(training, "MOST_COUNTS", 300)
    with pytest.raises(RulegenError, match="Give max_depth=1"):
        rulegen.train(**store("sqlite", binnable(7)), target="y")


@pytest.mark.parametrize(
    ("select", "options", "message"),
    [
        ("*", {"target": "why"}, "no column 'why'"),
        ("*", {"ignore": "wrod"}, "Did you mean 'word'"),
        ("*", {"target": "day"}, "holds dates"),
        ("*", {"task": "regression"}, "holds text"),
        ("*", {"weight": "word"}, "must be numbers"),
        ("*", {"weight": "real"}, "missing, negative or infinite"),
        ("*", {"id": "y"}, "both the label and the id"),
        ("*", {"bins": 1}, "bins= must be"),
        ("*", {"categorical": "day"}, "holds dates"),
        ("*", {"prune": "none", "folds": 3}, "folds= is for choosing alpha"),
        ("*", {"sheet": "one"}, "sheet= is for reading files"),
        ("*", {"table": "other"}, "either table=NAME or query="),
        ("*", {"data": "rows.csv"}, "either a table of data or database="),
        ("y", {}, "no column to predict"),
        ("w, NULL AS y", {}, "Every label in 'y' is missing"),
        ("w, 9e999 AS y", {}, "must be finite"),
        ("w, 1e200 * w AS y", {}, "goes beyond"),
        ("y, coalesce(real, '') AS x", {}, "'x' holds real and text values"),
        ("y, x'00' AS x", {}, "'x' holds blob values"),
        ("nothing_such", {}, "Cannot read"),
    ],
)
def test_bad_input(store, select, options, message):
    stored = store("sqlite", binnable(7))
    query = f"SELECT {select} FROM {stored['table']} -- a comment"
    with pytest.raises(RulegenError, match=message):
        rulegen.train(**{"database": stored["database"], "query": query, "target": "y", **options})


@pytest.mark.parametrize("engine", QUICK_ENGINES)
def test_an_empty_table_and_one_that_is_not_there(store, engine):
    stored = store(engine, binnable(7))
    run(stored["database"], f"DELETE FROM {stored['table']}")
    with pytest.raises(RulegenError, match="is empty"):
        rulegen.train(**stored, target="y")
    with pytest.raises(RulegenError, match="Cannot read absent"):
        rulegen.train(database=stored["database"], table="absent", target="y")


def test_rows_that_change_between_scans_are_refused(store):
    stored = store("postgres", binnable(7, rows=400))
    query = f"SELECT whole, random() AS x, y FROM {stored['table']} WHERE random() < 0.5"
    with pytest.raises(RulegenError, match="changed between two scans"):
        rulegen.train(database=stored["database"], query=query, target="y", bins=4)
