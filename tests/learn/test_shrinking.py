"""Pruning boosted models and forests."""

from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from catboost import CatBoostClassifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import make_friedman1
from sklearn.ensemble import (
    ExtraTreesRegressor,
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.metrics import log_loss
from threadpoolctl import threadpool_limits

import rulegen
from rulegen.errors import RulegenError
from rulegen.ir.conditions import In
from rulegen.ir.links import LINKS
from rulegen.ir.overrides import Override, with_overrides
from rulegen.ir.serialize import encode
from rulegen.ir.tree import Node, Tree
from rulegen.ir.validate import validate
from rulegen.ir.values import compare
from rulegen.learn.scorecard import imitation, losses, shrinking, stepwise
from rulegen.solver.monotonicity import check_monotonicity

CREDIT = pd.read_csv(Path(__file__).parents[2] / "samples" / "credit.csv")
TEXT = ["Home", "Marital", "Records", "Job"]
NATIVE = CREDIT.drop(columns="Status").astype(dict.fromkeys(TEXT, "category"))
NUMBERS = NATIVE.drop(columns=TEXT)
CODES = NUMBERS.assign(**{name: NATIVE[name].cat.codes + 1 for name in TEXT})
FILLED = NUMBERS.fillna(0)
STATUS, TERM = CREDIT["Status"], pd.cut(CREDIT["Time"], [0, 30, 50, 99], labels=False)
CLAIMS = pd.Series(
    np.random.RandomState(0).poisson((CREDIT["Amount"] / CREDIT["Age"] / 30).clip(0, 2))
)
LEARN, TEST = slice(3000), slice(3000, None)
SMALL = {"n_estimators": 40, "n_jobs": 1}
LIGHT = {**SMALL, "num_leaves": 12, "verbose": -1}


@pytest.fixture(autouse=True)
def few_made_up_rows(monkeypatch):
    monkeypatch.setattr(imitation, "ENOUGH_ROWS", 6000)


def imported(estimator, features, labels, **fitting):
    return rulegen.from_sklearn(estimator.fit(features[LEARN], labels[LEARN], **fitting))


@pytest.fixture(scope="module")
def boosted():
    return imported(lightgbm.LGBMClassifier(**LIGHT), NATIVE, STATUS)


def answers(model, rows):
    output = "probabilities" if model.classes else "label"
    return np.asarray(rulegen.predict(model, rows, output=output), float).reshape(len(rows), -1)


def explained(model, pruned, rows):
    old, new = answers(model, rows), answers(pruned, rows)
    return 1 - ((old - new) ** 2).mean(0).sum() / old.var(0).sum()


def labelled(part):
    return NATIVE.assign(Status=STATUS)[part]


MODELS = {
    "native categories": lambda: (lightgbm.LGBMClassifier(**LIGHT), NATIVE, STATUS),
    "three classes": lambda: (lightgbm.LGBMClassifier(**LIGHT), NATIVE.drop(columns="Time"), TERM),
    "poisson": lambda: (lightgbm.LGBMRegressor(objective="poisson", **LIGHT), NATIVE, CLAIMS),
    "shares": lambda: (
        lightgbm.LGBMRegressor(objective="cross_entropy", **LIGHT),
        NATIVE.drop(columns="Price"),
        (CREDIT["Amount"] / CREDIT["Price"]).clip(0, 1),
    ),
    "quantile": lambda: (
        GradientBoostingRegressor(loss="quantile", n_estimators=30),
        FILLED.drop(columns="Price"),
        CREDIT["Price"],
    ),
    "xgboost": lambda: (
        xgboost.XGBClassifier(max_depth=3, enable_categorical=True, **SMALL),
        NATIVE,
        STATUS == "bad",
    ),
    "catboost": lambda: (
        CatBoostClassifier(30, depth=4, verbose=0, thread_count=1, allow_writing_files=False),
        NUMBERS,
        STATUS,
    ),
    "histograms": lambda: (
        HistGradientBoostingClassifier(max_iter=25, max_depth=4, categorical_features=TEXT),
        CODES,
        STATUS,
    ),
    "forest": lambda: (RandomForestClassifier(15, max_depth=5, random_state=0), NUMBERS, STATUS),
    "forest of amounts": lambda: (
        ExtraTreesRegressor(10, max_depth=5, random_state=0),
        FILLED,
        CLAIMS,
    ),
    "log1p": lambda: (
        TransformedTargetRegressor(
            lightgbm.LGBMRegressor(**LIGHT), func=np.log1p, inverse_func=np.expm1
        ),
        NUMBERS,
        CLAIMS,
    ),
    "calibrated": lambda: (
        CalibratedClassifierCV(lightgbm.LGBMClassifier(**LIGHT), method="isotonic", cv=2),
        NUMBERS,
        STATUS,
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_any_model_keeps_its_mean_and_most_of_its_answers(name):
    estimator, features, labels = MODELS[name]()
    model, rows = imported(estimator, features, labels), features[LEARN]
    pruned = rulegen.prune(model, data=rows.assign(y=labels), target="y", max_tests=50)
    validate(pruned)
    least = 20 if "more would not help" in pruned.origin.steps[-1] else 45
    assert least <= pruned.n_tests <= 50 < model.n_tests
    assert answers(pruned, rows).mean(0) == pytest.approx(answers(model, rows).mean(0), rel=2e-3)
    assert explained(model, pruned, features[TEST]) > 0.85
    for tree in pruned.trees:
        assert tree.nodes[0].stats.rows == 3000
        assert min(node.stats.rows for node in tree.nodes) > 0


@pytest.fixture(scope="module", params=["boosted", "forest", "xgboost"])
def overfitted(request):
    estimator = {
        "boosted": lightgbm.LGBMClassifier(**LIGHT | {"n_estimators": 80, "num_leaves": 31}),
        "forest": RandomForestClassifier(15, min_samples_leaf=2, random_state=0),
        "xgboost": xgboost.XGBClassifier(**SMALL),
    }[request.param]
    return imported(estimator, CODES, STATUS == "bad")


def test_labels_keep_a_large_budget_from_copying_an_overfitted_model(overfitted):
    rows = CODES.assign(y=STATUS == "bad")
    small, large = (
        rulegen.prune(overfitted, data=rows[LEARN], target="y", max_tests=n) for n in (40, 1100)
    )
    before, *after = (
        log_loss(rows["y"][TEST], answers(x, CODES[TEST])) for x in (overfitted, small, large)
    )
    assert after[1] < min(0.97 * before, 1.01 * after[0])
    assert large.n_tests < 300
    assert "more would not help" in large.origin.steps[-1]


def test_without_labels_held_out_rows_end_the_growth():
    forest = imported(RandomForestClassifier(10, random_state=0), CODES, STATUS)
    pruned = rulegen.prune(forest, data=CODES[LEARN], max_tests=2000)
    assert 10 < pruned.n_tests < 400
    assert "more would not help" in pruned.origin.steps[-1]


def test_counting_a_card_again_changes_no_line():
    card = rulegen.train(CREDIT[LEARN], "Status", algorithm="scorecard", max_tests=12)
    counted = rulegen.prune(card, data=CREDIT, method="none")
    for old, new in zip(card.trees, counted.trees, strict=True):
        assert [(x.scores, x.neutral) for x in new.nodes] == [
            (x.scores, x.neutral) for x in old.nodes
        ]
        assert new.nodes[0].stats.rows == len(CREDIT)


def test_whole_number_categories_stay_one_test_a_set():
    model = imported(lightgbm.LGBMClassifier(**LIGHT), CODES, STATUS, categorical_feature=TEXT)
    pruned = rulegen.prune(model, data=CODES[LEARN], max_tests=50)
    assert 45 <= pruned.n_tests <= 50
    assert explained(model, pruned, CODES[TEST]) > 0.9


def test_it_beats_training_a_model_as_small():
    values, amounts = make_friedman1(4000, 6, noise=1, random_state=0)
    rows = pd.DataFrame(values).add_prefix("x")

    def trained(trees, splits, rate):
        options = {"n_estimators": trees, "num_leaves": splits + 1, "learning_rate": rate}
        return imported(lightgbm.LGBMRegressor(**LIGHT | options), rows, amounts)

    def error(model):
        return ((answers(model, rows[TEST])[:, 0] - amounts[TEST]) ** 2).mean()

    pruned = rulegen.prune(trained(80, 12, 0.1), data=rows[LEARN], max_tests=60)
    rivals = [trained(60 // splits, splits, rate) for splits in (1, 3, 6) for rate in (0.4, 0.8)]
    assert error(pruned) < 0.8 * min(map(error, rivals))


@pytest.mark.parametrize("name", ["native categories", "xgboost", "catboost", "forest"])
def test_without_data_rows_are_made_up_from_the_counts(name, monkeypatch):
    monkeypatch.setattr(shrinking, "_DRAWN_ROWS", 6000)
    estimator, features, labels = MODELS[name]()
    model = imported(estimator, features, labels)
    pruned = rulegen.prune(model, max_tests=50)
    validate(pruned)
    assert "made up from its own counts" in pruned.origin.steps[-1]
    assert explained(model, pruned, features[TEST]) > 0.8
    old, new = (answers(each, features[LEARN]).mean(0) for each in (model, pruned))
    assert new == pytest.approx(old, abs=0.02)


def test_max_loss_gives_the_smallest_model_within_it_on_the_validation_rows(boosted):
    given = {"data": labelled(LEARN), "validation": labelled(TEST), "target": "Status"}
    tight, loose = (rulegen.prune(boosted, max_loss=x, **given) for x in (0.01, 0.1))
    before, *after = (
        log_loss(STATUS[TEST], answers(m, NATIVE[TEST])) for m in (boosted, tight, loose)
    )
    assert after[0] <= 1.01 * before < after[1] <= 1.1 * before
    assert loose.n_tests < tight.n_tests < 60
    found = tight.origin.shrinkage
    assert (found.before, found.after) == pytest.approx((before, after[0]))
    assert all(found.rise(loss) > 0.0099 for tests, loss in found.curve if tests < tight.n_tests)
    changed = rulegen.predict(boosted, NATIVE[TEST]) != rulegen.predict(tight, NATIVE[TEST])
    assert found.changed == pytest.approx(changed.mean())
    assert found.changed < found.changed_limit < found.changed + 0.015
    assert encode(rulegen.prune(boosted, **given)) == encode(tight)


def test_without_validation_the_original_judges_and_not_its_training_labels(boosted):
    pruned = rulegen.prune(boosted, data=labelled(LEARN), target="Status", max_loss=0.02)
    found = pruned.origin.shrinkage
    assert (found.method, found.basis) == ("a held-out 20%", "predictions")
    old, new = answers(boosted, NATIVE[TEST]), answers(pruned, NATIVE[TEST])
    rise = (old * np.log(new)).sum() / (old * np.log(old)).sum() - 1
    assert found.rise(found.after) <= 0.02
    assert rise == pytest.approx(0.02, abs=0.007)
    assert pruned.origin.score is None


def test_a_loss_that_cannot_be_met_leaves_the_model_as_it_is(boosted, cli):
    rulegen.save(boosted, "boosted.json")
    labelled(LEARN).to_csv("rows.csv", index=False)
    done = cli("prune", "boosted.json", "--data", "rows.csv", "--max-loss", "0", "-o", "out.json")
    assert "No smaller model was within --max-loss" in done.stdout + done.stderr
    assert rulegen.load("out.json").trees == boosted.trees


def test_the_summary_and_the_plot(boosted, cli):
    rulegen.save(boosted, "boosted.json")
    NATIVE[LEARN].to_csv("rows.csv", index=False)
    words = "--data rows.csv --max-tests 20 --plot curve.png -o out.json"
    done = cli("prune", "boosted.json", *words.split())
    found = rulegen.load("out.json").origin.shrinkage
    text = done.stdout + done.stderr
    assert f"On a held-out 10%: log loss {found.rise(found.after):+.1%}" in text
    assert f"{found.changed:.1%} of labels change (at most {found.changed_limit:.1%}" in text
    assert Path("curve.png").read_bytes().startswith(b"\x89PNG")
    assert "Rise in log loss" in rulegen.report(rulegen.load("out.json"))


def test_directions_are_kept_even_where_only_a_proof_finds_them():
    signs = {"Amount": 1, "Income": -1, "Seniority": -1}
    constraints = [signs.get(name, 0) for name in NATIVE]
    estimator = lightgbm.LGBMClassifier(monotone_constraints=constraints, **LIGHT)
    model = imported(estimator, NATIVE, STATUS == "bad")
    pruned = rulegen.prune(model, data=NATIVE[LEARN], max_tests=80)
    assert all(check_monotonicity(pruned, name, sign > 0).holds for name, sign in signs.items())
    assert pruned.n_tests > 70
    assert explained(model, pruned, NATIVE[TEST]) > 0.93


def test_the_decision_and_overrides_stay(boosted):
    decided = rulegen.prune(boosted, positive="bad", threshold=0.2)
    assert decided.trees == boosted.trees
    model = with_overrides(decided, [Override(In("Age", compare("<", 25)), "bad", "young")])
    pruned = rulegen.prune(model, data=NATIVE[LEARN], max_tests=20)
    assert (pruned.decision, pruned.overrides) == (model.decision, model.overrides)
    assert pruned.n_tests == 20
    old, new = (answers(each, NATIVE[LEARN]).mean(0) for each in (model, pruned))
    assert new == pytest.approx(old, abs=1e-3)


def test_several_classes_keep_their_threshold(tmp_path):
    rows, terms = FILLED.drop(columns="Time"), TERM.map(dict(enumerate(["short", "mid", "long"])))
    forest = imported(RandomForestClassifier(15, max_depth=5, random_state=0), rows, terms)
    decision = {"positive": "short", "threshold": 0.2}
    model = rulegen.prune(forest, **decision)
    pruned = rulegen.prune(model, data=rows[LEARN], max_tests=40)
    assert pruned.decision == model.decision
    assert pruned.n_tests <= 40
    at_once = rulegen.prune(forest, data=rows[LEARN], max_tests=40, **decision)
    assert (at_once.trees, at_once.decision) == (pruned.trees, pruned.decision)

    shares = rulegen.predict(pruned, rows[TEST], output="probabilities")
    wanted = shares[["mid", "long"]].idxmax(axis=1).mask(shares["short"] > 0.2, "short")
    assert (wanted != shares.idxmax(axis=1)).any()
    assert [*rulegen.predict(pruned, rows[TEST])] == [*wanted]
    assert (rulegen.predict(model, rows[TEST]) == wanted).mean() > 0.9
    for file, to, options in (("a.py", "python", {}), ("a.sql", "sql", {"dialect": "duckdb"})):
        (tmp_path / file).write_text(rulegen.emit(pruned, to, **options))
        assert rulegen.load(tmp_path / file).decision == model.decision


def test_the_same_bytes_on_any_number_of_threads(boosted):
    found = []
    for threads in (1, 2):
        with threadpool_limits(threads):
            found += [encode(rulegen.prune(boosted, data=NATIVE, max_tests=120, threads=threads))]
    assert found[0] == found[1]


def test_many_tests_are_fitted_in_blocks(boosted, monkeypatch):
    shares = []
    whole = rulegen.prune(boosted, data=NATIVE[LEARN], max_tests=100)
    monkeypatch.setattr(stepwise, "BLOCK", 30)
    pruned = rulegen.prune(boosted, data=NATIVE[LEARN], max_tests=100, progress=shares.append)
    assert 95 <= pruned.n_tests <= 100
    assert explained(boosted, pruned, NATIVE[TEST]) > explained(boosted, whole, NATIVE[TEST]) - 0.02
    assert shares == sorted(shares) and 0.8 < shares[-1] <= 1


def test_a_card_keeps_its_own_tests():
    card = rulegen.train(CREDIT, "Status", algorithm="scorecard", max_tests=12, max_depth=1)
    pruned = rulegen.prune(card, data=CREDIT, max_tests=11)
    assert len({*pruned.tests()} - {*card.tests()}) <= 1
    assert (pruned.score_offset, pruned.score_scale) == (card.score_offset, card.score_scale)


def test_a_repeated_test_is_the_first_to_go():
    card = rulegen.train(CREDIT, "Status", algorithm="scorecard", max_tests=30)
    [nested, *_] = (
        tree for tree in card.trees if "Expenses" in tree.tested and len(tree.tested) > 1
    )
    stump = Tree((Node(nested.nodes[0].conditions[:1]), Node(scores=(16.0,)), Node(scores=(0.0,))))
    model = card.replace(trees=(*card.trees, stump))
    pruned = rulegen.prune(model, data=CREDIT.drop(columns="Status"), max_tests=model.n_tests - 1)
    assert explained(model, pruned, CREDIT) > 0.999


@pytest.mark.parametrize("rows", [1, 7])
def test_a_tiny_table(boosted, rows):
    pruned = rulegen.prune(boosted, data=NATIVE[:rows], max_tests=5)
    validate(pruned)
    assert pruned.origin.shrinkage.method == "the rows that it was pruned on"


@pytest.mark.parametrize("link", LINKS)
def test_every_link_has_a_loss(boosted, link):
    model = boosted.replace(link=link, classes=())
    if LINKS[link].width(model):
        loss = losses.loss_of(losses.link_for(model), np.array([[0.2, 0.6]]))
        assert loss.expected(loss.start()[:, None])[0] == pytest.approx(loss.targets.mean())
    else:
        assert losses.link_for(boosted.replace(link=link)) == "logistic"


def test_refusals(boosted):
    with pytest.raises(RulegenError, match="zero or more"):
        rulegen.prune(boosted, data=NATIVE, max_loss=-1)
    with pytest.raises(RulegenError, match="max_loss= is for a model of several trees"):
        rulegen.prune(rulegen.train(CREDIT[:50], "Status"), max_loss=0.1)
    with pytest.raises(RulegenError, match="softplus"):
        losses.link_for(boosted.replace(classes=(), link="softplus"))


@pytest.mark.parametrize("name", ["native categories", "three classes", "poisson"])
def test_a_large_budget_cuts_back_the_original(name, monkeypatch):
    monkeypatch.setattr(shrinking, "MOST_NEW_TESTS", 100)
    monkeypatch.setattr(stepwise, "BLOCK", 200)
    estimator, features, labels = MODELS[name]()
    model = imported(estimator, features, labels)
    pruned = rulegen.prune(model, data=features[LEARN], max_tests=model.n_tests - 20)
    # Tests that repeat another go too, at no cost.
    assert 0.75 * model.n_tests < pruned.n_tests <= model.n_tests - 20
    assert explained(model, pruned, features[TEST]) > 0.995
