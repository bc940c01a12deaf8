"""`evaluate` against pandas and scikit-learn, and inside databases against itself in memory."""

import json
import re
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor

import rulegen
from rulegen.syntax.plain import MARK_NOTE
from tests.db.conftest import store, url_for  # noqa: F401
from tests.db.support import QUICK_ENGINES
from tests.reporting.support import CREDIT, PARCELS, from_sql
from tests.strategies import SAMPLES

POLICY = SAMPLES / "policy.toml"


@pytest.fixture(scope="module")
def credit():
    return pd.read_csv(CREDIT)


@pytest.fixture(scope="module")
def models(credit, small):
    early, numbers = credit[:1500], ["Seniority", "Time", "Age", "Amount"]
    card = {"algorithm": "scorecard", "max_tests": 6}
    boosted = GradientBoostingClassifier(n_estimators=40, random_state=0)
    return {
        "tree": small,
        "overridden": rulegen.override(small, POLICY),
        "saved": rulegen.optimize(small),
        "classes": rulegen.train(early.dropna(), "Marital", max_leaves=6),
        "amounts": rulegen.train(early, "Price", max_leaves=6),
        "card": rulegen.override(rulegen.train(early, "Status", **card), POLICY),
        "card of amounts": rulegen.train(early, "Price", **card),
        "boosted": rulegen.from_sklearn(boosted.fit(early[numbers], early.Status)).replace(
            target="Status"
        ),
    }


@pytest.mark.parametrize("name", ["tree", "overridden", "card", "boosted"])
def test_scores_are_those_of_scikit_learn(models, credit, name):
    model, rows = models[name], credit[3000:]
    found, bad = rulegen.evaluate(model, rows, positive="bad"), rows.Status == "bad"
    flagged = np.asarray(rulegen.predict(model, rows)) == "bad"
    risk = rulegen.predict(model.replace(overrides=None), rows, output="probabilities")["bad"]
    assert found.score.auc == pytest.approx(metrics.roc_auc_score(bad, risk))
    assert found.score.value == pytest.approx(metrics.accuracy_score(bad, flagged))
    assert found.score.precision == pytest.approx(metrics.precision_score(bad, flagged))
    assert found.score.recall == pytest.approx(metrics.recall_score(bad, flagged))
    assert found.score.flagged == pytest.approx(flagged.mean())
    for band in found.gains:
        within = risk.between(band.lowest, band.highest)
        assert (band.rows, band.actual) == (within.sum(), pytest.approx(bad[within].mean()))
        assert band.capture == pytest.approx(bad[risk >= band.lowest].sum() / bad.sum())


@pytest.mark.parametrize("name", ["amounts", "card of amounts"])
def test_amounts(models, credit, name):
    answers = np.asarray(rulegen.predict(models[name], credit))
    score = json.loads(rulegen.evaluate(models[name], credit).json())["score"]
    assert score["rmse"] == pytest.approx(metrics.mean_squared_error(credit.Price, answers) ** 0.5)
    assert score["r2"] == pytest.approx(metrics.r2_score(credit.Price, answers))


def test_each_rules_share_and_rate_and_their_drift(small, credit):
    young = credit[credit.Age < 30]
    found = rulegen.evaluate(small, young)
    old, new = (
        (rows.Status == "bad").groupby(np.asarray(rulegen.predict(small, rows, output="rule")))
        for rows in (credit, young)
    )
    was, now = old.size() / len(credit), new.size() / len(young)
    for rule in found.rules:
        figures = rule.share, rule.training_share, rule.rate, rule.training_rate
        assert figures == pytest.approx([x[rule.id] for x in (now, was, new.mean(), old.mean())])
    assert found.stability[0].index == pytest.approx(((now - was) * np.log(now / was)).sum())


@pytest.mark.parametrize("name", ["tree", "overridden", "saved", "card"])
def test_the_training_rows_have_not_drifted(models, credit, name):
    rows = credit[:1500] if name == "card" else credit
    assert rulegen.evaluate(models[name], rows).drift == pytest.approx(0, abs=1e-12)


def test_a_weight_counts_as_so_many_rows(small, credit):
    rows = credit[:600].assign(w=np.arange(600) % 3)
    weighed = rulegen.evaluate(small, rows, weight="w")
    repeated = rulegen.evaluate(small, rows.loc[rows.index.repeat(rows.w)])
    assert weighed.score == repeated.score
    assert [rule.share for rule in weighed.rules] == [rule.share for rule in repeated.rules]


def test_imported_rules_with_a_gap(tmp_path):
    rows = pd.DataFrame({"zone": "home", "kilos": [1, 2, 2.5, 9], "by": ["post", *["van"] * 3]})
    found = rulegen.evaluate(from_sql(tmp_path, PARCELS), rows, target="by", positive="van")
    assert (found.score.value, found.score.precision, found.drift) == (0.5, 1, None)
    assert [(rule.answer, rule.rows) for rule in found.rules] == [
        ("post", 2),
        ("van", 1),
        ("ship", 0),
        ("no answer", 1),
    ]
    assert "No rule answers 1 row" in found.text()


def test_limits_set_the_exit_status_and_labels_are_optional(cli, small, credit):
    rulegen.save(small, "m.json")
    assert "Failed" not in cli("evaluate", "m.json", CREDIT, "--min-score", "0.75").stdout
    low = cli("evaluate", "m.json", CREDIT, "--positive", "bad", "--min-score", "0.75", status=1)
    assert "Failed: The AUC is 0.7" in low.stdout
    rows = credit[credit.Records == "yes"].drop(columns="Status").to_csv(index=False)
    printed = cli("evaluate", "m.json", "-", "--max-drift", "0.25", "--json", stdin=rows, status=1)
    found = json.loads(printed.stdout)
    assert (found["score"], found["ok"], found["rows"]) == (None, False, 773)


def test_rows_whose_label_is_not_known_yet_count_towards_drift(cli, small, credit):
    rulegen.save(small, "m.json")
    credit.assign(Status=credit.Status.where(credit.index < 100)).to_csv("new.csv", index=False)
    found = json.loads(cli("evaluate", "m.json", "new.csv", "--json").stdout)
    assert (found["rows"], found["labelled"], found["drift"]) == (4454, 100, 0)


@pytest.mark.parametrize("size", [{"max_leaves": 5}, {"algorithm": "scorecard", "max_tests": 5}])
def test_counts_that_an_edit_made_stale_are_named_until_counted_again(cli, credit, size):
    rulegen.save(rulegen.train(credit, "Status", **size), "m.json")
    credit[:500].to_csv("new.csv", index=False)
    assert "refit RULES" not in cli("evaluate", "m.json", "new.csv").stdout
    Path("m.json").write_text(re.sub(r'("<=?":)', r"\g<1>1", Path("m.json").read_text(), count=1))
    assert "refit RULES" in cli("evaluate", "m.json", "new.csv").stdout
    assert "refit RULES" in cli("show", "m.json").stderr
    assert "refit RULES" in cli("evaluate", "m.json", CREDIT, "--max-drift", "1", status=2).stderr
    assert "Give --data" in cli("prune", "m.json", "--positive", "bad", status=2).stderr

    cli("prune", "m.json", "--data", CREDIT, "--method", "none", "-o", "n.json")
    found = rulegen.evaluate(rulegen.load("n.json"), CREDIT)
    assert (found.stale_counts, found.drift) == (False, 0)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["m.json", CREDIT, "--positive", "bda"], "Did you mean 'bad'?"),
        (["m.json", CREDIT, "--target", "Statsu"], "Did you mean 'Status'?"),
        (["m.json", CREDIT, "--min-score", "80"], "at most 1"),
        (["m.json", CREDIT, "--min-score", "0", "--metric", "r2"], "Choose a --metric"),
        (["m.json", CREDIT, "--task", "regression"], "Leave out --task"),
        (["m.json", CREDIT, "--weight", "Income"], "is missing, negative or infinite"),
        (["m.json"], "There is no table to read"),
        (["r.sql", CREDIT, "--min-score", "0.5"], "needs labelled rows"),
        (["r.sql", CREDIT, "--max-drift", "0.5"], "needs the training rows' counts"),
    ],
)
def test_bad_input_and_limits_that_cannot_be_checked(cli, small, words, message):
    rulegen.save(small, "m.json")
    Path("r.sql").write_text("CASE WHEN Age < 30 THEN 'bad' ELSE 'good' END")
    assert message in cli("evaluate", *words, status=2).stderr


def numbers_of(found):
    """Every figure of an evaluation, in one flat list."""
    fields = [*msgspec.structs.astuple(found.score)]
    fields += [value for rule in json.loads(found.json())["rules"] for value in rule.values()]
    fields += [value for band in found.gains for value in band]
    return [x for x in (*fields, found.rows, found.labelled, found.drift) if type(x) is not str]


@pytest.mark.parametrize("engine", QUICK_ENGINES)
def test_a_database_gives_the_figures_of_memory(store, models, credit, engine):  # noqa: F811
    rows = credit[3000:3400].assign(w=np.arange(400) % 4 + 0.5)
    rows.loc[rows.index[:9], ["Status", "Price"]] = None
    table = store(engine, rows)
    for name, model in models.items():
        for weight in (None, "w") if name in ("tree", "amounts") else (None,):
            inside = rulegen.evaluate(model, weight=weight, **table)
            expected = numbers_of(rulegen.evaluate(model, rows, weight=weight))
            assert numbers_of(inside) == pytest.approx(expected), name


@pytest.mark.parametrize("engine", QUICK_ENGINES)
def test_a_count_stands_for_that_many_rows(store, models, credit, engine):  # noqa: F811
    rows = credit[3000:3200].assign(n=np.arange(200) % 4, w=np.arange(200) % 3 + 0.5)
    rows.loc[rows.index[:9], ["Status", "Price"]] = None
    table, repeated = store(engine, rows), rows.loc[rows.index.repeat(rows["n"])]
    for name, model in models.items():
        for weight in (None, "w") if name == "tree" else (None,):
            expected = pytest.approx(numbers_of(rulegen.evaluate(model, repeated, weight=weight)))
            for source in (table, {"data": rows}):
                found = rulegen.evaluate(model, count="n", weight=weight, **source)
                assert numbers_of(found) == expected, name


def test_the_count_column_of_training_is_used_again(cli, store):  # noqa: F811
    Path("t.csv").write_text("x,y,w\n1,a,50\n1,b,450\n2,a,400\n2,b,100\n")
    rulegen.save(model := rulegen.train("t.csv", "y", count="w"), "m.json")
    for source in ({"data": "t.csv"}, store("sqlite", pd.read_csv("t.csv"))):
        found = rulegen.evaluate(model, **source)
        assert (found.rows, found.score.value, found.drift) == (1000, 0.85, 0)
    assert cli("evaluate", "m.json", "t.csv", "--count", "w").stdout.startswith("1,000 rows")


@pytest.mark.parametrize("engine", QUICK_ENGINES)
def test_a_huge_table_is_grouped_by_rounded_sums(store, credit, engine, monkeypatch):  # noqa: F811
    monkeypatch.setattr("rulegen.execute.db.table_groups.MOST_GROUPS", 10)
    rows = credit[:300].dropna()
    table, features = store(engine, rows), rows[["Age", "Amount", "Income"]]
    for label in ("Status", "Job", "Price"):
        booster = GradientBoostingRegressor if label == "Price" else GradientBoostingClassifier
        model = rulegen.from_sklearn(booster(n_estimators=5).fit(features, rows[label]))
        inside, exact = (
            rulegen.evaluate(model, target=label, **x).score for x in (table, {"data": rows})
        )
        assert inside.value == pytest.approx(exact.value, rel=1e-4)
        assert inside.auc == (pytest.approx(exact.auc, abs=1e-4) if label == "Status" else None)


def test_opaque_rules_that_answer_integers_are_scored_in_a_database(store, tmp_path):  # noqa: F811
    rules = from_sql(tmp_path, "CASE WHEN note LIKE '%glass%' THEN 1 ELSE 0 END")
    rows = pd.DataFrame({"note": ["glass", "a glass", "tin"] * 3, "broke": [1, 0, 0] * 3})
    score = rulegen.evaluate(rules, target="broke", **store("sqlite", rows)).score
    assert (score.positive, score.precision, score.recall) == (1, 0.5, 1)


def test_a_product_is_not_taken_for_the_mark_of_unseen_values(tmp_path, models, credit):
    product = from_sql(tmp_path, "CASE WHEN Age * Time > 900 THEN 'bad' ELSE 'good' END")
    found = rulegen.evaluate(product, credit, target="Status")
    assert "*" in found.rules[0].when and MARK_NOTE not in found.notes
    assert MARK_NOTE in rulegen.evaluate(models["tree"], credit).notes


@pytest.mark.parametrize(("name", "marker"), [("tree", "n/k"), ("amounts", -999)])
def test_missing_applies_to_the_labels_of_a_frame(models, credit, name, marker):
    model = models[name]
    marked = credit.assign(**{model.target: credit[model.target].mask(credit.index < 500, marker)})
    expected = rulegen.evaluate(model, credit[500:]).score.value
    assert rulegen.evaluate(model, marked, missing=marker).score.value == pytest.approx(expected)
    effect = rulegen.diff(model, model, data=marked, missing=marker).effect
    assert effect.scores[0].value == pytest.approx(expected)
