"""Decisions, constraints, times and counts, in each engine."""

import numpy as np
import pandas as pd
import pytest

import rulegen
from rulegen import RulegenError
from tests.db.support import QUICK_ENGINES, assert_same_tree
from tests.tables_for_training import (
    COUNTS,
    MONOTONE,
    assert_monotone,
    by_day,
    counted,
    customers,
    rare_events,
    wavy,
)

pytestmark = pytest.mark.parametrize("engine", QUICK_ENGINES)


def test_a_flag_rate_and_costs(store, engine):
    frame = rare_events(0, 3000)
    table = store(engine, frame)
    model = rulegen.train(target="y", positive="bad", flag_rate=0.05, max_depth=6, **table)
    assert 0.025 < (rulegen.predict(model, frame) == "bad").mean() <= 0.05
    assert model.origin.score.auc > 0.68 and model.origin.score.precision > 0.12
    for decision in ({"class_weight": "balanced"}, {"cost": {"bad": 9}}):
        options = {"alpha": 0.01, "max_depth": 3, **decision}
        ours, exact = (
            rulegen.train(target="y", **options, **table),
            rulegen.train(frame, "y", **options),
        )
        assert_same_tree(ours, exact)
        assert ours.decision == exact.decision


@pytest.mark.parametrize("classes", [False, True])
def test_constraints_and_ordered_categories(store, engine, classes):
    frame = wavy(0, classes)
    table, options = store(engine, frame), {"prune": "none", "max_depth": 5, **MONOTONE}
    assert_same_tree(
        rulegen.train(target="y", **options, **table), rulegen.train(frame, "y", **options)
    )
    assert_monotone(rulegen.train(target="y", max_depth=4, **MONOTONE, **table))


def test_time(store, engine):
    frame = by_day().assign(number=lambda frame: frame["day"].dt.day_of_year)
    table = store(engine, frame)
    model = rulegen.train(target="y", ignore="number", scored=True, **table)
    assert model.origin.score.value > 0.8 > 0.65 > model.origin.latest_score.value
    for options, method in (
        ({}, "5-fold forward validation"),
        ({"holdout": 0.2}, "the latest 20%"),
    ):
        found = rulegen.train(target="y", time="day", max_depth=6, **options, **table).origin.score
        assert found.method == method and found.value < 0.7


def test_time_with_ids(store, engine):
    table = store(engine, customers().assign(moment=np.random.RandomState(0).rand(2000)))
    model = rulegen.train(target="y", id="who", time="moment", max_depth=8, **table)
    assert 0.65 < model.origin.score.value < 0.8


@pytest.mark.parametrize("option", ["count", "weight"])
def test_an_aggregated_table(store, engine, option):
    model = rulegen.train(target="y", **{option: "w"}, **store(engine, COUNTS))
    assert model.n_rules == 2 and model.tree.nodes[0].stats.rows == 1000
    assert model.origin.score.value == pytest.approx(0.85)


@pytest.mark.parametrize("amounts", [False, True])
def test_a_count_is_that_many_rows(store, engine, amounts):
    frame = counted(amounts, 300).round({"many": 1}).assign(w=np.arange(300) % 3 + 0.5)
    table = store(engine, frame)
    for weights in ({"weight": "w"}, {"ignore": "w"}):
        options = {"count": "n", "prune": "none", "min_samples_leaf": 60, **weights}
        exact = rulegen.train(frame, "y", **options)
        assert_same_tree(rulegen.train(target="y", **options, **table), exact)
    folded = rulegen.train(target="y", count="n", ignore="w", max_depth=2, **table)
    assert folded.tree.nodes[0].stats.rows == frame["n"].sum()


def test_large_counts_show_small_differences(store, engine):
    rates = np.repeat([0.49, 0.51], 10)
    bad = np.random.RandomState(0).binomial(10**7, rates)
    frame = pd.DataFrame({"x": np.tile(np.arange(20), 2), "y": np.repeat(["bad", "good"], 20)})
    model = rulegen.train(
        target="y", count="n", **store(engine, frame.assign(n=[*bad, *10**7 - bad]))
    )
    assert model.n_rules == 2 and model.origin.score.value == pytest.approx(0.51, abs=0.001)


def test_bad_columns_are_refused(store, engine):
    table = store(engine, customers()[:50].assign(gaps=lambda frame: frame["x"].shift()))
    for options, message in (
        ({"count": "x"}, "not a whole number"),
        ({"count": "who"}, "not a whole number"),
        ({"time": "who"}, "dates or numbers"),
        ({"time": "gaps"}, "missing in 1 row"),
        ({"ordered": {"who": ["c1"]}}, "which its order lacks"),
    ):
        with pytest.raises(RulegenError, match=message):
            rulegen.train(target="y", **options, **table)
