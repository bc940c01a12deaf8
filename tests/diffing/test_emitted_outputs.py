"""Two emitted files are the same only if what they give is."""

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
