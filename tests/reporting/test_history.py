"""A figure says whether its rows are those of training, of another table, or of unknown history."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import GradientBoostingClassifier

import rulegen
from rulegen import jit
from rulegen.data import hashing
from rulegen.ir.origin import Fingerprint
from tests.db.conftest import store, url_for  # noqa: F401
from tests.reporting.support import CREDIT
from tests.strategies import SAMPLES

SIZES = [{"max_leaves": 6}, {"algorithm": "scorecard", "max_tests": 6}]


@pytest.fixture(scope="module")
def halves():
    credit = pd.read_csv(CREDIT)
    return credit[:1000], credit[1000:2000]


def history(model, data, **options):
    return rulegen.evaluate(model, data, **options).history


@pytest.mark.parametrize("target", ["Status", "Price"])
@pytest.mark.parametrize("size", SIZES)
def test_the_training_rows_are_known_in_any_format_and_order(cli, halves, size, target):
    first, second = halves
    first.to_csv("t.csv", index=False)
    rulegen.save(rulegen.train("t.csv", target, **size), "m.json")
    model, shuffled = rulegen.load("m.json"), first.sample(frac=1, random_state=0).iloc[:, ::-1]
    shuffled.to_parquet("a.parquet")
    shuffled.to_csv("a.tsv", sep="\t", index=False)
    narrow = shuffled.astype({"Income": "float32", "Job": "category"})
    assert {history(model, x) for x in ("t.csv", "a.parquet", "a.tsv", narrow)} == {"training"}
    assert history(rulegen.optimize(model), first) == "training"
    if target == "Status":
        assert history(rulegen.override(model, SAMPLES / "policy.toml"), first) == "training"
    relabelled = first.assign(**{target: first[target].to_numpy()[::-1]})
    assert {history(model, x) for x in (second, first[1:], relabelled)} == {"other"}


def test_next_months_table_of_the_same_name_and_size_can_be_checked_for_drift(cli, halves):
    halves[0].to_csv("t.csv", index=False)
    cli("train", "t.csv", "--target", "Status", "--max-leaves", "6", "-o", "m.json")
    assert "These are the training rows" in cli("evaluate", "m.json", "t.csv").stdout
    halves[1].to_csv("t.csv", index=False)
    found = json.loads(cli("evaluate", "m.json", "t.csv", "--max-drift", "0.25", "--json").stdout)
    assert (found["history"], found["stale_counts"], found["drift"] > 0) == ("other", False, True)


def test_a_test_half_with_the_same_labels_is_not_the_training_rows():
    iris = pd.read_csv(SAMPLES / "iris.csv")
    model, test = rulegen.train(iris[::2], "species"), iris[1::2]
    assert "Accuracy on another table" in (page := rulegen.report(model, data=test))
    assert "on the training rows" not in page
    assert rulegen.diff(model, model, data=test).effect.history == "other"
    assert rulegen.diff(model, model, data=iris[::2]).effect.history == "training"
    assert history(rulegen.prune(model, max_leaves=1), test) == "unknown"


def test_an_imported_model_knows_only_the_table_that_pruned_it(halves):
    first, second = (half[["Age", "Amount", "Time", "Status"]] for half in halves)
    fitted = GradientBoostingClassifier(n_estimators=5).fit(first.iloc[:, :3], first.Status)
    model = rulegen.from_sklearn(fitted).replace(target="Status")
    assert "history is unknown" in rulegen.evaluate(model, first).text()
    assert "Accuracy on rows of unknown history" in rulegen.report(model, data=first)
    pruned = rulegen.prune(model, data=second, max_tests=5)
    assert (history(pruned, first), history(pruned, second)) == ("unknown", "training")
    student = rulegen.train(second.iloc[:, :3], teacher=model, max_leaves=4)
    assert (history(student, first), history(student, second)) == ("unknown", "training")


def test_pruning_on_a_second_table_records_both(halves):
    model = rulegen.train(halves[0], "Status", max_leaves=8)
    assert len(rulegen.prune(model, data=halves[0], max_leaves=4).origin.tables) == 1
    pruned = rulegen.prune(model, data=halves[1], max_leaves=4)
    found = [history(pruned, rows) for rows in (*halves, halves[1][:500])]
    assert found == ["training", "training", "other"]


def test_rulegen_cannot_know_a_table_in_a_database(store, halves):  # noqa: F811
    table = store("sqlite", halves[0])
    in_memory = rulegen.train(halves[0], "Status", max_leaves=4)
    inside = rulegen.train(target="Status", max_leaves=4, **table)
    assert history(in_memory, None, **table) == history(inside, halves[0]) == "unknown"


def test_a_table_of_counts_is_the_rows_that_it_stands_for(cli):
    Path("t.csv").write_text("x,y,n\n1,a,50\n1,b,450\n2,a,400\n2,b,100\n")
    model, rows = rulegen.train("t.csv", "y", count="n"), pd.read_csv("t.csv")
    assert history(model, rows.loc[rows.index.repeat(rows.n), ["x", "y"]]) == "training"
    assert history(model, "t.csv") == history(model, "t.csv", weight="n") == "training"
    assert history(model, rows.assign(n=[51, 449, 399, 101])) == "other"


def test_cells_that_training_cleaned_are_known_again(cli):
    lines = [
        f"{[' a', 'A', 'b', '?'][n % 4]},{[n, -999][n % 7 == 0]},{n % 4 < 2 or n > 60}"
        for n in range(90)
    ]
    Path("t.csv").write_text("\n".join(["c,x,y", *lines]))
    model = rulegen.train("t.csv", "y", missing=["-999", "?"], case="merge", prune="none")
    assert len(model.used_features) == 2 and history(model, "t.csv") == "training"


@pytest.mark.parametrize("steps", [0, jit.STEPS_TO_COMPILE + 1], ids=["numpy", "compiled"])
def test_checksums_keep_their_meaning(steps, monkeypatch):
    monkeypatch.setattr(jit, "_in_use", set())
    monkeypatch.setattr(jit, "_steps_so_far", Counter({hashing.__name__: steps}))
    numbers = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1e300, 1e-300, 0.1, -7]
    rows = pd.DataFrame({"x": numbers, "word": [*"aabbcc", None, *"abc"], "y": np.arange(10) / 4})
    [found] = rulegen.train(rows, "y", prune="none").origin.tables
    assert found == Fingerprint(rows=10, columns=(("x", 675762951),), labels=2188215299)


def test_saved_fingerprints_keep_their_meaning():
    """A change in the hash would make every saved model disown its table."""
    [found] = rulegen.train(
        SAMPLES / "golf.csv", "Decision", ignore="Day", prune="none"
    ).origin.tables
    assert found == Fingerprint(
        rows=14, columns=(("Outlook", 1230776127), ("Temp.", 1068289892)), labels=3374170665
    )


@pytest.mark.parametrize("size", SIZES)
def test_evaluate_and_the_report_use_trainings_weights(store, halves, size):  # noqa: F811
    rows = halves[0].assign(w=np.where(halves[0].Age < 30, 7.5, 1))
    model = rulegen.train(rows, "Status", weight="w", **size)
    right = np.average(rulegen.predict(model, rows) == rows.Status, weights=rows.w)
    for source in ({"data": rows}, store("sqlite", rows)):
        found = rulegen.evaluate(model, **source)
        assert (found.score.value, found.drift) == pytest.approx((right, 0))
        assert "weighted by w" in found.text()
    assert f"{right:.1%}" in rulegen.report(model, data=rows)
    assert history(model, rows.assign(w=rows.w[::-1].to_numpy())) == "other"
    bare = rulegen.evaluate(model, halves[0])
    assert (bare.history, bare.drift) == ("training", 0) and "this table's are not" in bare.text()


def test_a_three_class_card_has_not_drifted_from_its_own_table():
    card = rulegen.train(SAMPLES / "iris.csv", "species", algorithm="scorecard")
    for model in (card, rulegen.optimize(card)):
        found = rulegen.evaluate(model, SAMPLES / "iris.csv", max_drift=1e-9)
        assert found.ok and not found.stale_counts
    assert all(
        x.rows == x.training_rows for x in rulegen.evaluate(card, SAMPLES / "iris.csv").rules
    )


@settings(max_examples=15)
@given(st.integers(0, 10**6), st.sampled_from([2, 3, 30]), st.booleans())
def test_no_model_drifts_from_its_own_table(seed, classes, is_card):
    random = np.random.default_rng(seed)
    rows = pd.DataFrame({"a": random.integers(0, 9, 120), "b": random.normal(size=120)})
    rows["c"] = random.choice([*"pqrs", None], 120)
    mixed = rows.a * (rows.b > 0) + 3 * (rows.c == "p") + random.normal(size=120)
    rows["y"] = pd.qcut(mixed, classes, labels=False)
    size = {"algorithm": "scorecard", "max_tests": 12} if is_card else {"max_leaves": 12}
    model = rulegen.train(rows, "y", **size)
    for each in (model, rulegen.optimize(model)):
        found = rulegen.evaluate(each, rows.sample(frac=1, random_state=0))
        assert found.history == "training" and (found.drift or 0) < 1e-12


@pytest.mark.parametrize("trees", [3, 60])
def test_an_imported_ensemble_drifts_from_the_rows_that_its_library_counted(halves, trees):
    rows = halves[0][["Age", "Amount", "Time"]]
    fitted = GradientBoostingClassifier(n_estimators=trees).fit(rows, halves[0].Status)
    model = rulegen.from_sklearn(fitted)
    assert rulegen.evaluate(model, rows).drift == pytest.approx(0, abs=1e-12)
    assert not rulegen.evaluate(model, rows.assign(Age=20, Amount=3000), max_drift=0.25).ok
