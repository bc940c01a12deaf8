"""`--output contributions`, the columns that `--explain` names, and each column's effect."""

from itertools import combinations
from math import comb

import lightgbm
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

import rulegen
from rulegen.ir import conditions
from rulegen.ir.reference import holds
from rulegen.ir.tree import Cover, Tree
from rulegen.rules.effects import effect_shares
from tests.additive import FEW
from tests.scoring import rows_for, with_scores
from tests.strategies import SAMPLES, trees

CREDIT = pd.read_csv(SAMPLES / "credit.csv")
TEXT = ["Home", "Marital", "Records", "Job"]


@st.composite
def counted_models(draw):
    members = []
    for _ in range(draw(st.integers(1, 2))):
        shape = draw(trees(FEW, gaps=False, compound=False, size=4)).tree
        scored = with_scores(shape, lambda: (draw(st.sampled_from([-2.0, 0.0, 0.3, 5.0])),))
        weights = st.sampled_from([1.0, 2.0, 7.0, 0.0])
        nodes = [
            x if x.conditions else replace(x, cover=Cover(draw(weights))) for x in scored.nodes
        ]
        members.append(Tree((*nodes[:-1], replace(nodes[-1], cover=Cover(1.0)))))
    return rulegen.Model(FEW, tuple(members), "regression", base_score=(1.5,))


def mean_score(model, tree, row, known, at=0, arm=0):
    """If only these columns are known; and the weight. A split's arms are tried one at a time."""
    node, children = tree.nodes[at], tree.children(at)
    if not node.conditions:
        return node.scores[0], node.cover.weight
    if arm == len(node.conditions):
        return mean_score(model, tree, row, known, children[-1])
    parts = [mean_score(model, tree, row, known, *x) for x in ((children[arm],), (at, arm + 1))]
    total = parts[0][1] + parts[1][1]
    if next(conditions.tests_of(node.conditions[arm])).feature in known:
        return parts[not holds(node.conditions[arm], row, model.schema)][0], total
    return sum(score * weight for score, weight in parts) / (total or 1), total


@given(counted_models())
def test_they_are_shapley_values_and_add_up_to_the_score(model):
    rows, names = rows_for(model, 3), [*model.schema]
    found = rulegen.predict(model, pd.DataFrame(rows), output=["contributions", "score"])
    for row, (*values, base, score) in zip(rows, found.to_numpy()):

        def worth(known, row=row):
            return sum(mean_score(model, tree, row, known)[0] for tree in model.trees)

        expected = [
            sum(
                (worth((*known, one)) - worth(known)) / 3 / comb(2, size)
                for size in range(3)
                for known in combinations({*names} - {one}, size)
            )
            for one in names
        ]
        assert values == pytest.approx(expected, abs=1e-12)
        assert sum(values) + base == pytest.approx(score)


@pytest.fixture(scope="module", params=["Status", "Job"])
def boosted(request):
    rows = CREDIT.astype(dict.fromkeys(TEXT, "category")).drop(columns=["Status", "Job"])
    estimator = lightgbm.LGBMClassifier(n_estimators=30, n_jobs=1, verbose=-1)
    estimator.fit(rows, CREDIT[request.param].fillna("fixed"))
    return estimator, rulegen.from_sklearn(estimator), rows[:150]


def test_they_are_lightgbms_with_categories_missing_values_and_classes(boosted):
    estimator, model, rows = boosted
    found = rulegen.predict(model, rows, output="contributions")
    np.testing.assert_allclose(found, estimator.predict(rows, pred_contrib=True), 0, 1e-10)
    assert found.columns[0].startswith("contribution_Seniority")


def test_explain_names_the_columns_that_did_most_for_the_label(boosted):
    estimator, model, rows = boosted
    found = rulegen.predict(model, rows, explain=True)
    own = estimator.predict(rows, pred_contrib=True).reshape(len(rows), -1, rows.shape[1] + 1)
    for (_, given_), values in zip(found.iterrows(), own[:, :, :-1]):
        label = model.classes.index(given_["prediction"])
        towards = values[label] if len(values) > 1 else values[0] * (2 * label - 1)
        best = [at for at in np.argsort(-towards)[:4] if towards[at] > 1e-12]
        assert [given_[f"reason_{n + 1}"] for n in range(len(best))] == [*rows.columns[best]]
        assert given_["reason_1_points"] == pytest.approx(max(towards.max(), 0))


def test_columns_rank_by_effect_much_as_by_the_librarys_gain():
    rows = CREDIT.astype(dict.fromkeys(TEXT, "category")).drop(columns="Status")
    estimator = lightgbm.LGBMClassifier(n_jobs=1, verbose=-1).fit(rows, CREDIT["Status"])
    model = rulegen.from_sklearn(estimator)
    gains = pd.Series(estimator.booster_.feature_importance("gain"), rows.columns)
    assert {*[*effect_shares(model)][:4]} == {*gains.nlargest(4).index}
    assert "Effect" in rulegen.show(model)


def test_where_they_cannot_be_had_the_cause_is_named(boosted):
    _, model, rows = boosted
    with pytest.raises(rulegen.RulegenError, match="only by predict"):
        rulegen.emit(model, "python", output="contributions")
    bare = [Tree(tuple(replace(x, cover=None) for x in tree.nodes)) for tree in model.trees]
    with pytest.raises(rulegen.RulegenError, match=r"no counts.*refit"):
        rulegen.predict(model.replace(trees=tuple(bare)), rows, output="contributions")
