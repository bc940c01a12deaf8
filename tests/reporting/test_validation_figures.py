"""Gini, KS, gains in points, weights of evidence and segments, against pandas and SciPy."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp
from sklearn.metrics import roc_auc_score

import rulegen
from rulegen.ir.model import Grade
from tests.db.conftest import store, url_for  # noqa: F401
from tests.db.support import QUICK_ENGINES
from tests.reporting.support import CREDIT, from_sql


@pytest.fixture(scope="module")
def rows():
    return pd.read_csv(CREDIT)[:1500]


@pytest.fixture(scope="module")
def card(rows):
    model = rulegen.train(rows, "Status", algorithm="scorecard", max_tests=8, positive="bad")
    return model.replace(grades=(Grade("A", 550), Grade("B", 510), Grade("C", 490)))


@pytest.fixture(params=["card", "tree"])
def model(request, card, small):
    return card if request.param == "card" else small


def test_gini_ks_and_predicted_against_actual(model, rows):
    found, bad = rulegen.evaluate(model, rows), rows.Status == "bad"
    risk = rulegen.predict(model, rows, output="probabilities")["bad"]
    assert found.score.gini == pytest.approx(2 * roc_auc_score(bad, risk) - 1)
    assert found.score.ks == pytest.approx(ks_2samp(risk[bad], risk[~bad]).statistic)
    assert (found.predicted, found.actual) == pytest.approx((risk.mean(), bad.mean()))
    for metric in ("gini", "ks"):
        value = json.loads(found.json())["score"][metric]
        for margin in (-0.01, 0.01):
            checked = rulegen.evaluate(model, rows, metric=metric, min_score=value + margin)
            assert checked.ok == (margin < 0)


def test_gains_in_points_and_by_grade(card, rows):
    found, bad = rulegen.evaluate(card, rows), rows.Status == "bad"
    given = rulegen.predict(card, rows, output=["score", "grade"])
    for band in found.gains:
        assert band.rows == given.score.between(band.lowest_points, band.highest_points).sum()
        assert band.cumulative == pytest.approx(bad[given.score <= band.highest_points].mean())
    for band in found.gains[:-1]:
        assert band.rest == pytest.approx(bad[given.score > band.highest_points].mean())
    assert [*found.grades] == [None, "C", "B", "A"]
    for grade, band in found.grades.items():
        own = given.grade == grade if grade else given.grade.isna()
        assert (band.rows, band.actual) == (own.sum(), pytest.approx(bad[own].mean()))


def evidence(bands, bad):
    shares = pd.crosstab(bands, bad, normalize="columns")
    woe = np.log(shares[False] / shares[True])
    return woe.tolist(), ((shares[False] - shares[True]) * woe).sum()


def test_weights_of_evidence_keep_missing_values_apart(tmp_path, rows):
    rules = from_sql(
        tmp_path,
        "CASE WHEN Income <= 80 THEN 'bad' WHEN Income <= 150 AND Records = 'yes' THEN 'bad' "
        "ELSE 'good' END",
    )
    found = {x.column: x for x in rulegen.evaluate(rules, rows, target="Status").evidence}
    bands = pd.cut(rows.Income, [-np.inf, 80, 150, np.inf]).cat.codes % 4
    for name, banded in (("Income", bands), ("Records", rows.Records != "yes")):
        woe, value = evidence(banded, rows.Status == "bad")
        assert [band.woe for band in found[name].bands] == pytest.approx(woe)
        assert found[name].information_value == pytest.approx(value)
    assert found["Income"].bands[-1].band == "Income is missing"


def test_each_line_of_a_card_has_its_weight_of_evidence(card, rows):
    found = rulegen.evaluate(card, rows)
    for line in (rule for rule in found.rules if rule.rows and 0 < rule.rate < 1):
        odds = (1 - line.rate) / line.rate / ((1 - found.actual) / found.actual)
        assert line.woe == pytest.approx(np.log(odds))
    assert "WoE" in found.text() and "Weights of evidence" in found.text(None)


def figures(found):
    """Every number and name of an evaluation, but for those that say where the table was."""

    def flat(item):
        if isinstance(item, dict):
            item = [x for key, x in item.items() if key not in ("source", "method", "history")]
        return [x for part in item for x in flat(part)] if isinstance(item, list) else [item]

    return flat(json.loads(found.json()))


def test_a_segment_is_its_own_rows_evaluated_alone(model, rows):
    rows = rows.assign(region=np.array(["north", "south", "south", None])[rows.Age % 4])
    rows.loc[rows.Age > 50, "Status"] = None
    found = rulegen.evaluate(model, rows, by="region")
    assert [each.value for each in found.segments] == ["north", "south", None]
    flagged = pd.Series(rulegen.predict(model, rows) == "bad")
    usual = flagged[rows.region == "south"].mean()
    for value, each, flag_ratio, pass_ratio in found.segments:
        own = rows.region == value if value else rows.region.isna()
        assert figures(each) == pytest.approx(figures(rulegen.evaluate(model, rows[own])))
        assert flag_ratio == pytest.approx(flagged[own].mean() / usual)
        assert pass_ratio == pytest.approx((1 - flagged[own].mean()) / (1 - usual))


@pytest.mark.parametrize("engine", QUICK_ENGINES)
def test_segments_in_a_database_are_those_of_memory(store, model, rows, engine):  # noqa: F811
    rows = rows[:300].assign(w=np.arange(300) % 3 + 0.5, term=np.arange(300) % 2 * 8 + 2.0)
    rows.loc[:9, ["Status", "term"]] = None
    table = store(engine, rows.assign(note=rows.Records + "'s"))
    for by, weight in (("term", None), ("Records", "w")):
        inside, found = (
            rulegen.evaluate(model, by=by, weight=weight, **x) for x in (table, {"data": rows})
        )
        assert figures(inside) == pytest.approx(figures(found), abs=1e-9)
    assert [x.value for x in rulegen.evaluate(model, by="note", **table).segments] == [
        "no's",
        "yes's",
    ]


def test_segments_of_a_file_need_no_labels(cli, card, rows):
    rulegen.save(card, "m.json")
    rows.drop(columns="Status").assign(month=rows.index % 11 + 1).to_csv("new.csv", index=False)
    found = json.loads(cli("evaluate", "m.json", "new.csv", "--by", "month", "--json").stdout)
    assert [each["value"] for each in found["segments"]] == [*map(str, range(1, 12))]
    assert found["segments"][0]["flag_ratio"] == 1
    assert cli("evaluate", "m.json", "new.csv").stdout.count(" Was ") == 1
    assert (
        "Where month is 11" in cli("evaluate", "m.json", "new.csv", "--by", "month", "--all").stdout
    )
    for by, message in (("mnth", "Did you mean 'month'?"), ("Price", "too many for --by")):
        assert message in cli("evaluate", "m.json", "new.csv", "--by", by, status=2).stderr


def test_segments_of_amounts(rows):
    model = rulegen.train(rows, "Price", max_leaves=5)
    expected = rows.assign(guess=rulegen.predict(model, rows)).groupby("Records")
    for value, each, *ratios in rulegen.evaluate(model, rows, by="Records").segments:
        means = expected[["guess", "Price"]].mean().loc[value]
        assert [each.predicted, each.actual] == pytest.approx([*means]) and ratios == [None, None]


def test_counts_over_an_exposure(store, rows):  # noqa: F811
    rows = rows.assign(years=rows.Time / 60, claims=rows.Seniority // 9)[["Age", "years", "claims"]]
    model = rulegen.train(rows, "claims", exposure="years", max_leaves=4)
    expected = (rulegen.predict(model, rows) * rows.years).sum(), rows.claims.sum()
    for source in ({"data": rows}, store("sqlite", rows)):
        for each, named in ((model, None), (model.replace(exposure=None), "years")):
            found = rulegen.evaluate(each, exposure=named, **source)
            assert [found.predicted, found.actual] == pytest.approx(expected / rows.years.sum())
            assert max(x.index for x in found.stability) < 1e-12
