import itertools

import numpy as np
import pandas as pd
import pytest

import rulegen
from rulegen.data.labels import read_labelled
from rulegen.execute.memory.frame_groups import score
from rulegen.ir.validate import validate
from tests.strategies import SAMPLES
from tests.tables_for_training import accuracy, random_table, rows_by_node, sample


def training_error(tree, frame):
    value = score(tree, read_labelled(tree, frame, weight="w")).value
    return value if tree.task == "regression" else 1 - value


def test_the_default_is_small_and_better_than_the_full_tree():
    table = sample("credit").sample(frac=1, random_state=0)
    learn, held = table[:3000], table[3000:]
    full, default = (rulegen.train(learn, "Status", prune=method) for method in ("none", None))
    scores = [accuracy(rulegen.predict(tree, held), held["Status"]) for tree in (full, default)]
    assert default.n_rules < 25
    assert scores[1] > scores[0] + 0.03
    assert default.origin.score.value == pytest.approx(scores[1], abs=0.03)


def blended(model):
    """Each node's share of the first class, with the recorded rows' worth of its parent's."""
    found, extra = [], model.origin.growth.smoothing
    for node, parent in zip(model.tree.nodes, model.tree.parents):
        first, rows = node.stats.weights[0], node.stats.rows
        found.append((first + extra * found[parent]) / (rows + extra) if found else first / rows)
    return found


def test_no_label_bends_a_probability_of_the_default_tree():
    model = rulegen.train(sample("credit"), "Status")
    nodes = model.tree.nodes
    assert [node.probabilities[0] for node in nodes] == pytest.approx(blended(model), abs=1e-4)
    assert all(node.answer == model.classes[np.argmax(node.probabilities)] for node in nodes)


def test_a_kept_label_does_not_bend_the_probabilities_of_other_rows():
    table = sample("credit")
    model = rulegen.train(table, "Status", max_leaves=6)
    turned = table.assign(Status=table["Status"].map({"good": "bad", "bad": "good"}))
    counted = rulegen.prune(model, data=turned, method="none")
    given = [node.probabilities[0] for node in counted.tree.nodes]
    assert given == pytest.approx(blended(counted), abs=1e-4)


@pytest.mark.parametrize("classes", [0, 2, 4])
@pytest.mark.parametrize("seed", range(4))
def test_the_search_keeps_counts_true_and_never_loses_to_plain_pruning(classes, seed):
    frame = random_table(seed, 400, classes, missing=0.25)
    searched = rulegen.train(frame, "y", weight="w", max_leaves=7)
    validate(searched)
    assert searched.n_leaves <= 7
    assert [node.stats.rows for node in searched.tree.nodes] == [
        *map(len, rows_by_node(searched, frame))
    ]
    frame = frame.drop(columns="word")
    searched, plain = (
        rulegen.train(frame, "y", weight="w", max_leaves=7, risk=r) for r in (None, "error")
    )
    assert training_error(searched, frame) <= training_error(plain, frame) + 1e-9


def test_the_search_sees_past_a_tempting_first_split():
    cells = pd.DataFrame(list(itertools.product([0, 1], repeat=2)) * 50, columns=["a", "b"])
    frame = cells.assign(y=cells["a"] != cells["b"])
    frame["hint"] = frame["y"] ^ (np.arange(200) % 5 == 0)
    greedy = rulegen.train(frame, "y", max_leaves=4, prune="none")
    searched = rulegen.train(frame, "y", max_leaves=4)
    assert accuracy(rulegen.predict(greedy, frame), frame["y"]) < 0.9
    assert accuracy(rulegen.predict(searched, frame), frame["y"]) == 1


@pytest.mark.parametrize("rows", [1, 2, 3])
@pytest.mark.parametrize("algorithm", ["cart", "id3", "c45", "chaid"])
def test_the_smallest_tables_train(rows, algorithm):
    frame = pd.DataFrame({"x": [1.0, 2, 3], "gaps": np.nan, "y": ["a", "b", "b"]})[:rows]
    tree = rulegen.train(frame, "y", algorithm=algorithm, scored=True)
    assert None not in list(rulegen.predict(tree, frame))


@pytest.mark.parametrize("options", [[], ["--algorithm", "c45"], ["--prune", "none"]], ids=str)
def test_train_ends_with_a_cross_validated_summary(cli, options):
    printed = cli("train", SAMPLES / "credit.csv", "--target", "Status", "-o", "m.json", *options)
    found = rulegen.load("m.json").origin.score
    assert "classification" in printed.stderr
    assert f"cross-validation: accuracy {found.value:.3f}" in printed.stdout
    assert "always answering 'good' gives 0.718" in printed.stdout
    assert 0.68 < found.value < 0.8


def test_rules_that_always_give_one_label_say_so(cli):
    pd.DataFrame({"x": [0] * 72 + [1] * 40, "y": ["a"] * 100 + ["b"] * 12}).to_csv(
        "t.csv", index=False
    )
    printed = cli("train", "t.csv", "--target", "y").stdout
    assert "always answer 'a'" in printed and "--positive b --flag-rate 0.1" in printed
    assert "2 rules" in cli("train", "t.csv", "--target", "y", "--class-weight", "balanced").stdout


def test_prune_reports_the_same_change_from_counts_as_from_rows(cli, tmp_path):
    credit = SAMPLES / "credit.csv"
    cli("train", credit, "--target", "Status", "--prune", "none", "--max-depth", 6, "-o", "m.json")
    words = ["prune", "m.json", "--max-leaves", 5, "-o", "small.json"]
    from_counts = cli(*words).stdout
    from_rows = cli(*words, "--data", credit, "--plot", "path.png").stdout
    before, after = (
        rulegen.predict(rulegen.load(name), credit) for name in ("m.json", "small.json")
    )
    assert f"{(before != after).sum()} of 4,454 rows changed answer" in from_counts
    *change, held_out = from_rows.splitlines()
    assert from_counts.replace("the training rows", "the data").splitlines() == change
    assert held_out.startswith("On 5-fold cross-validation: accuracy 0.7")
    assert (tmp_path / "path.png").read_bytes().startswith(b"\x89PNG")
    assert all(point.held_out for point in rulegen.load("small.json").origin.curve)


def test_a_failed_train_writes_nothing(cli, tmp_path):
    (tmp_path / "m.json").write_text(earlier := '{"format": "rulegen"}')
    words = ["train", SAMPLES / "golf.csv", "--target", "Decision", "-o", "m.json"]
    assert "--dialect" in cli(*words, "-o", "m.sql", status=2).stderr
    assert "--plot" in cli(*words, "--prune", "none", "--plot", "p.png", status=2).stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == [earlier]


def test_asking_for_the_curve_does_not_change_the_tree():
    random = np.random.RandomState(0)
    for _ in range(6):
        shops = random.randint(0, 60, 400)
        frame = pd.DataFrame({"shop": [f"s{shop}" for shop in shops], "x": random.normal(size=400)})
        frame["y"] = frame["x"] + 1.5 * (shops % 2) + random.normal(size=400) > 0.7
        plain, drawn = (rulegen.train(frame, "y", max_leaves=4, curve=c) for c in (False, True))
        assert drawn.origin.curve[0].held_out is not None
        assert drawn.tree.nodes == plain.tree.nodes


def test_a_huge_table_grows_two_of_its_folds(monkeypatch):
    table = sample("credit")
    every_fold = rulegen.train(table, "Status").origin.score
    monkeypatch.setattr("rulegen.learn.config._ROWS_FOR_ALL_FOLDS", 1000)
    two_folds = rulegen.train(table, "Status").origin.score
    assert two_folds.method == "2 folds of 10-fold cross-validation"
    assert two_folds.value == pytest.approx(every_fold.value, abs=0.03)
    assert rulegen.train(table, "Status", folds=5).origin.score.method == "5-fold cross-validation"


def test_chaid_claims_no_certainty_unless_asked_for_raw_shares():
    def least(**options):
        model = rulegen.train(sample("iris"), "species", algorithm="chaid", **options)
        return rulegen.predict(model, sample("iris"), output="probabilities").min(axis=None)

    assert least(prune="none") == 0 < least()
