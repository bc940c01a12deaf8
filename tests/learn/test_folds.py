"""Folds that keep ids together, run forward in time and share out counts."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GroupKFold

import rulegen
from rulegen.data.dataset import prepare
from rulegen.errors import RulegenError
from rulegen.learn.folds import fold_rows, folds_of, holdout_of
from tests.tables_for_training import COUNTS, by_day, counted, customers


@pytest.mark.parametrize("options", [{}, {"prune": "none"}, {"holdout": 0.3}], ids=str)
def test_a_customer_is_never_scored_on_itself(options):
    leaky = rulegen.train(customers(), "y", ignore="who", scored=True, **options)
    honest = rulegen.train(customers(), "y", id="who", scored=True, **options)
    assert leaky.origin.score.value > 0.85 > 0.8 > honest.origin.score.value
    assert "who" not in honest.schema


def test_prune_keeps_the_ids_of_training_together(tmp_path):
    customers().to_csv(path := tmp_path / "t.csv", index=False)
    full = rulegen.train(path, "y", id="who", prune="none")
    assert rulegen.prune(full, data=path).n_leaves < 10 < full.n_leaves


@pytest.mark.parametrize("cv", [None, GroupKFold(4)])
def test_estimators_take_groups(cv):
    table = customers()
    fitted = rulegen.RuleTreeClassifier(cv=cv).fit(
        table[["x", "z"]], table["y"], groups=table["who"]
    )
    assert fitted.tree_.origin.score.value < 0.8
    by_name = rulegen.RuleTreeClassifier(id="who").fit(table[["who", "x", "z"]], table["y"])
    assert by_name.tree_.origin.score.value < 0.8
    assert by_name.feature_importances_.shape == (3,) and by_name.feature_importances_[0] == 0


def test_forward_folds_learn_only_from_earlier_rows():
    rows = prepare(by_day(), "y", time="day").rows
    folds = [*folds_of(5, 0, times=rows.times), holdout_of(0.2, 0, rows.times)]
    assert len(folds) == 6
    for learn, held, _ in fold_rows(folds, rows):
        assert rows.times[learn].max() < rows.times[held].min()
        assert len(held) == pytest.approx(len(rows.labels) / 5.5, rel=0.15)


def test_an_id_stays_on_one_side_in_time_too():
    table = customers().assign(at=lambda frame: np.random.RandomState(0).rand(len(frame)))
    rows = prepare(table, "y", id="who", time="at").rows
    for learn, held, _ in fold_rows(folds_of(4, 0, times=rows.times), rows):
        assert set(rows.groups[learn]).isdisjoint(rows.groups[held])


@pytest.mark.parametrize("options", [{}, {"prune": "none"}, {"holdout": 0.2}], ids=str)
def test_rules_that_test_a_date_are_scored_on_the_latest_rows(options, caplog):
    model = rulegen.train(by_day(), "y", scored=True, **options)
    assert model.origin.score.value > 0.8 > 0.65 > model.origin.latest_score.value
    assert "the latest rows by 'day'" in caplog.text and "time=" in caplog.text
    # A column that stands in for the day is exposed too.
    table = by_day().assign(number=lambda frame: frame["day"].dt.day_of_year)
    forward = rulegen.train(table, "y", time="day", scored=True, **options)
    assert forward.origin.score.value < 0.7 and forward.origin.latest_score is None
    assert "day" not in forward.schema


def test_the_summary_has_both_scores(cli):
    by_day().to_csv("t.csv", index=False)
    assert "latest rows by 'day': accuracy 0.5" in cli("train", "t.csv", "--target", "y").stdout
    forward = cli("train", "t.csv", "--target", "y", "--time", "day", "-o", "m.json").stdout
    assert "5-fold forward validation" in forward
    assert "forward validation" in cli("prune", "m.json", "--data", "t.csv").stdout


@pytest.mark.parametrize("option", ["--count", "--weight"])
@pytest.mark.parametrize("more", [[], ["--prune", "none"], ["--algorithm", "c45"]], ids=str)
def test_an_aggregated_table(cli, option, more):
    COUNTS.to_csv("t.csv", index=False)
    printed = cli("train", "t.csv", "--target", "y", option, "w", *more, "-o", "m.json").stdout
    assert "2 rules" in printed and "1,000 rows" in printed and " accuracy 0.850" in printed
    assert "0 of 1,000 rows" in cli("prune", "m.json", "--data", "t.csv").stdout


@pytest.mark.parametrize("amounts", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {"prune": "none", "min_samples_leaf": 40},
        {"prune": "none", "min_samples_split": 200},
        {"algorithm": "chaid"},
        {"alpha": 0.002, "min_samples_leaf": 25},
    ],
    ids=str,
)
def test_a_count_is_that_many_rows(options, amounts):
    table = counted(amounts)
    repeated = table.loc[table.index.repeat(table["n"])].drop(columns="n")
    ours, theirs = (
        rulegen.train(table, "y", count="n", **options),
        rulegen.train(repeated, "y", **options),
    )
    assert ours.n_leaves > 2
    assert [(n.conditions, n.stats.rows) for n in ours.tree.nodes] == [
        (n.conditions, n.stats.rows) for n in theirs.tree.nodes
    ]


def test_counts_are_shared_out_whole_and_at_random():
    rows = prepare(counted(False), "y", count="n").rows
    held = np.array([fold.held_counts for fold in fold_rows(folds_of(5, 0), rows)])
    assert (held.sum(0) == rows.counts).all()
    assert held.var(0).sum() == pytest.approx(0.16 * rows.counts.sum(), rel=0.15)


def test_counted_noise_is_pruned():
    random = np.random.RandomState(0)
    table = pd.DataFrame({"x": np.arange(60) // 2, "y": ["a", "b"] * 30})
    model = rulegen.train(table.assign(n=random.poisson(10**6, 60)), "y", count="n")
    assert model.origin.score.value == pytest.approx(0.5, abs=0.001)


def test_survey_weights_stay_weights():
    table = customers().drop_duplicates("who").drop(columns="who")
    model = rulegen.train(table.assign(w=np.arange(len(table)) % 90 + 10), "y", weight="w")
    assert model.tree.nodes[0].stats.rows == len(table) and model.origin.score.value < 0.8


@pytest.mark.parametrize(
    "options, message",
    [
        ({"count": "x"}, "not a whole number"),
        ({"count": "who"}, "not a whole number"),
        ({"count": "x", "weight": "x"}, "both the weight and the count"),
        ({"time": "who"}, "dates or numbers"),
        ({"time": "gaps"}, "missing in 1 row"),
        ({"time": "same"}, "one value"),
        ({"id": "same"}, "same id"),
        ({"id": "whom"}, "Did you mean 'who'"),
        ({"time": "x", "folds": GroupKFold(2)}, "its own folds"),
    ],
)
def test_bad_folds_are_refused(options, message):
    table = customers().assign(same=1, gaps=lambda frame: frame["x"].shift())
    with pytest.raises(RulegenError, match=message):
        rulegen.train(table, "y", **options)
