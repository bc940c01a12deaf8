"""Training a tree or a scorecard to imitate another model."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression
from sklearn.metrics import roc_auc_score

import rulegen
from rulegen.errors import RulegenError
from rulegen.ir.conditions import In
from rulegen.ir.overrides import Override, with_overrides
from rulegen.ir.serialize import decode, encode
from rulegen.ir.validate import validate
from rulegen.ir.values import compare

SAMPLES = Path(__file__).parents[2] / "samples"
CREDIT = pd.read_csv(SAMPLES / "credit.csv").iloc[:1500]
NEW = pd.read_csv(SAMPLES / "credit.csv").iloc[1500:3000]
CARD = {"algorithm": "scorecard", "max_tests": 10}


@pytest.fixture(scope="module")
def teacher():
    return rulegen.train(CREDIT, "Status", positive="bad", threshold=0.4, **CARD)


def risk(model):
    return rulegen.predict(model, NEW, output="probabilities")["bad"].to_numpy()


def test_a_card_recovers_a_card_from_unlabelled_rows(teacher):
    student = rulegen.train(CREDIT.drop(columns="Status"), teacher=teacher, **CARD)
    assert np.abs(risk(student) - risk(teacher)).mean() < 0.02
    assert (student.target, student.decision) == ("Status", teacher.decision)
    assert student.origin.imitation.agreement > 0.95
    assert student.origin.score is student.origin.imitation.score is None
    assert decode(encode(student)).origin == student.origin


def test_a_tree_reports_agreement_and_both_scores_on_the_same_rows(teacher):
    student = rulegen.train(CREDIT, teacher=teacher, max_leaves=8, validation=NEW)
    found = student.origin.imitation
    labels = [rulegen.predict(model, NEW) for model in (student, teacher)]
    assert found.agreement == pytest.approx((labels[0] == labels[1]).mean())
    for score, model in ((student.origin.score, student), (found.score, teacher)):
        assert score.auc == pytest.approx(roc_auc_score(NEW["Status"] == "bad", risk(model)))
    assert student.n_leaves <= 8
    assert student.tree.nodes[0].stats.rows == len(CREDIT)
    assert risk(student).mean() == pytest.approx(risk(teacher).mean(), abs=0.02)


def test_labels_are_scored_on_but_never_learnt_from(teacher):
    partly = CREDIT.assign(Status=CREDIT["Status"].where(CREDIT["Age"] > 30))
    leaking = partly.assign(copy=CREDIT["Status"]).set_axis(CREDIT.index[::-1] * 2)
    students = [rulegen.train(table, teacher=teacher, **CARD) for table in (CREDIT, leaking)]
    assert students[0].trees == students[1].trees
    assert students[1].origin.score.auc > 0.75


def test_a_column_that_the_teacher_reads_can_be_kept_from_the_student(teacher):
    student = rulegen.train(CREDIT, teacher=teacher, ignore="Income", **CARD)
    assert "Income" in {test.feature for test in teacher.tests()} - {*student.schema}


@pytest.mark.parametrize("as_array", [False, True])
def test_a_scikit_learn_classifier_of_three_classes(as_array):
    iris = pd.read_csv(SAMPLES / "iris.csv")
    features, labels = iris.drop(columns="species"), iris["species"]
    features = features.to_numpy() if as_array else features
    forest = RandomForestClassifier(10, random_state=0).fit(features, labels)
    student = rulegen.train(features, labels.to_numpy(), teacher=forest, max_leaves=4)
    assert (rulegen.predict(student, features) == forest.predict(features)).mean() > 0.94

    fitted = rulegen.RuleTreeClassifier(teacher=FrozenEstimator(forest), **CARD)
    assert fitted.fit(features, labels).score(features, forest.predict(features)) > 0.94


def test_amounts():
    table = CREDIT[["Amount", "Time", "Price"]]
    line = LinearRegression().fit(table[["Time", "Amount"]], table["Price"])
    student = rulegen.train(table, "Price", teacher=line, **CARD)
    found = student.origin.imitation
    assert found.agreement > 0.9
    assert student.origin.score.value < 1.15 * found.score.value


class Rule:
    def predict(self, rows):
        return np.where(rows["Amount"] > 1000, "large", "small")


def test_any_object_with_predict_and_any_rule_file(tmp_path):
    (tmp_path / "rule.sql").write_text("CASE WHEN Amount > 1000 THEN 'large' ELSE 'small' END")
    for teacher in (Rule(), tmp_path / "rule.sql"):
        student = rulegen.train(CREDIT, teacher=teacher)
        assert student.n_rules == 2
        assert (rulegen.predict(student, CREDIT) == Rule().predict(CREDIT)).all()


def test_the_command_prints_the_comparison_and_keeps_its_teacher(cli, teacher, tmp_path):
    path = tmp_path / "teacher.json"
    rulegen.save(teacher, path)
    words = ["train", str(SAMPLES / "credit.csv"), "--teacher", str(path), "--max-leaves", "4"]
    printed = cli(*words).stdout
    for phrase in ("imitating teacher.json", "gives the teacher's label for", "The teacher there"):
        assert phrase in printed
    assert "also read" in cli(*words, "-o", path, status=2).stderr


@pytest.mark.parametrize("options", [CARD, {"max_leaves": 8, "ignore": "Age"}])
def test_a_student_keeps_the_overrides_and_imitates_the_model_behind_them(teacher, options):
    policy = [Override(In("Age", compare("<", 22)), "refer", "young")]
    plain = rulegen.train(CREDIT, teacher=teacher, **options)
    student = rulegen.train(CREDIT, teacher=with_overrides(teacher, policy), **options)
    validate(student)
    assert (student.trees, student.origin.imitation) == (plain.trees, plain.origin.imitation)
    assert ((rulegen.predict(student, NEW) == "refer") == (NEW["Age"] < 22)).all()


def test_teachers_that_cannot_answer_are_refused(teacher, tmp_path):
    (tmp_path / "gaps.sql").write_text("CASE WHEN Amount > 1000 THEN 'large' END")
    for given, table, message in (
        (tmp_path / "gaps.sql", CREDIT, "gives no answer"),
        (42, CREDIT, "predict_proba or predict"),
        (Rule(), CREDIT.drop(columns="Amount"), "predict failed"),
        (teacher, CREDIT.drop(columns="Income"), "Income"),
    ):
        with pytest.raises(RulegenError, match=message):
            rulegen.train(table, teacher=given)


def test_an_estimator_with_a_teacher_takes_weights_and_groups(teacher):
    X, y = CREDIT.drop(columns="Status"), CREDIT["Status"]
    weights, groups = np.arange(len(y)) % 3 + 0.5, np.arange(len(y)) // 2
    fitted = rulegen.RuleTreeClassifier(teacher=teacher, **CARD).fit(X, y, weights, groups)
    table = CREDIT.assign(w=weights, g=groups)
    trained = rulegen.train(table, "Status", teacher=teacher, weight="w", id="g", **CARD)
    assert fitted.tree_.trees == trained.trees
