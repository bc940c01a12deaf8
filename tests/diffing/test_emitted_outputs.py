"""Two emitted files are the same only if what they give is."""

import math
import re

import pytest

import rulegen
from tests.additive import card, stump
from tests.strategies import SAMPLES


@pytest.mark.parametrize("output", ["score", "label,probability"])
@pytest.mark.parametrize("suffix", ["py", "sql"])
def test_equal_labels_do_not_hide_a_change_of_points(tmp_path, suffix, output):
    files = [tmp_path / f"{name}.{suffix}" for name in ("old", "copy", "new")]
    for file, points in zip(files, (4, 4, 5)):
        rulegen.save(card(stump("x", 5, -2, points)), file, dialect="duckdb", output=output)
    assert rulegen.diff(files[0], files[1]).same
    assert rulegen.diff(files[0], files[2]).same is False


def test_equal_labels_do_not_hide_a_change_of_probabilities(cli, tmp_path):
    code = rulegen.emit(
        rulegen.load(SAMPLES / "emitted/golf.json"), "python", output="probabilities"
    )
    (tmp_path / "old.py").write_text(code)
    leaf = re.search(r'"No": [\d.]+, "Yes": 0\.[6-9]\d*|"No": 0.0, "Yes": 1.0', code)[0]
    (tmp_path / "new.py").write_text(code.replace(leaf, '"No": 0.45, "Yes": 0.55', 1))
    assert "Different" in cli("diff", "old.py", "new.py", status=1).stdout


def test_equal_scores_do_not_hide_a_change_of_grades(tmp_path):
    model = rulegen.train(SAMPLES / "golf.csv", "Decision", algorithm="scorecard", max_tests=2)
    for lowest in (500, 510):
        graded = rulegen.refit(model, card={"grades": {"A": lowest, "B": -math.inf}})
        rulegen.save(graded, tmp_path / f"{lowest}.py", output="label,grade")
    assert rulegen.diff(tmp_path / "500.py", tmp_path / "510.py").same is None


@pytest.mark.parametrize("output", ["label,probability", "rule,probabilities,label", "rule,label"])
@pytest.mark.parametrize("policy", [None, SAMPLES / "policy.toml"])
def test_a_tree_with_several_outputs_loads_as_its_labels(tmp_path, output, policy):
    tree = rulegen.load(SAMPLES / "emitted/credit.json")
    tree = rulegen.override(tree, policy) if policy else tree
    rulegen.save(tree, path := tmp_path / "tree.py", output=output)
    assert rulegen.diff(tree, path).same
    edited = re.sub(r'(?<="r)(?=[0-9a-f]{8}")|(?<=y": 0\.)|(?<=y = 0\.)', "0", path.read_text())
    (tmp_path / "edited.py").write_text(edited)
    assert rulegen.diff(path, path).same
    assert rulegen.diff(path, tmp_path / "edited.py").same is None
