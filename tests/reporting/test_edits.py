"""A model file that was edited by hand stops claiming what was measured or promised of it."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

import rulegen
from tests.reporting.support import CREDIT

SIZES = {"tree": {"max_leaves": 5}, "card": {"algorithm": "scorecard", "max_tests": 6}}


@pytest.fixture(scope="module")
def models():
    rows = pd.read_csv(CREDIT)[:1000]
    options = {"decreasing": "Income", "positive": "bad", "scored": True}
    return {name: rulegen.train(rows, "Status", **options, **size) for name, size in SIZES.items()}


def edited(model, edit, **reading):
    rulegen.save(model, "m.json")
    edit(file := json.loads(Path("m.json").read_text(), **reading))
    Path("m.json").write_text(json.dumps(file, indent=1, sort_keys=True))
    return rulegen.load("m.json")


def last_leaf(file):
    return file["trees"][0][-1]


@pytest.mark.parametrize(
    ("name", "edit"),
    [
        ("card", lambda file: last_leaf(file).update(scores=[-300])),
        ("card", lambda file: file.update(base_score=[1])),
        ("card", lambda file: file.update(score_scale=-file["score_scale"])),
        ("card", lambda file: file["decision"].update(threshold=0.9)),
        ("tree", lambda file: last_leaf(file).update(probabilities=[0.5, 0.5])),
        ("tree", lambda file: [x.update(answer="bad") for x in file["trees"][0]]),
    ],
)
def test_edited_points_and_answers_lose_scores_and_directions(cli, models, name, edit):
    before = models[name]
    assert before.origin.score and "decreasing in 'Income'" in rulegen.emit(before, "python")
    model = edited(before, edit)
    assert "scores and constraints are dropped" in cli("show", "m.json").stderr
    assert (model.origin.score, model.origin.growth.decreasing) == (None, ())
    assert "decreasing" not in rulegen.emit(model, "python")
    assert "edited by hand" in model.origin.steps
    found = rulegen.evaluate(model, CREDIT, max_drift=1)
    assert found.ok and found.expected is None
    assert edited(model, lambda _: None).origin == model.origin


def test_an_edited_test_loses_the_claim_but_keeps_the_constraint_to_learn_under(cli, models):
    def edit(file):
        file["trees"][0][0]["when"][0]["missing"] = not file["trees"][0][0]["when"][0].get(
            "missing"
        )

    origin = edited(models["card"], edit).origin
    assert origin.stale_counts and origin.growth.decreasing == ("Income",)
    assert not any("decreasing" in step for step in origin.steps)


@pytest.mark.parametrize("name", [*SIZES, "amounts"])
def test_laying_a_file_out_again_is_no_edit(cli, models, name):
    def whole(text):
        return int(float(text)) if float(text).is_integer() else float(text)

    amounts = pd.DataFrame({"x": range(8), "y": [1.0] * 4 + [3.0] * 4})
    model = models.get(name) or rulegen.train(amounts, "y", task="regression", prune="none")
    assert edited(model, lambda _: None, parse_float=whole).origin == model.origin


def test_a_fitted_model_takes_an_array_whatever_its_history_says(cli):
    rows = pd.DataFrame({"a": [0, 1, 2, 3], "b": [1, 1, 0, 1]})
    model = rulegen.from_sklearn(DecisionTreeClassifier().fit(rows, [0, 0, 1, 1]))

    def as_format_2(file):
        file["version"] = 2
        del file["origin"]["fitted"]

    for each in (model.with_origin(steps=()), edited(model, as_format_2)):
        assert rulegen.predict(each, np.array(rows)).tolist() == [0, 0, 1, 1]
    with pytest.raises(rulegen.RulegenError, match="without names"):
        rulegen.predict(model.with_origin(fitted=False), np.array(rows))
