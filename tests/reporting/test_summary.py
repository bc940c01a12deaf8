import pandas as pd
import pytest

from tests.reporting.support import CREDIT


@pytest.mark.parametrize(
    ("weight", "metric"), [(1, "accuracy"), (5, "weighted accuracy"), (0.37, "weighted accuracy")]
)
def test_a_score_says_whether_it_is_weighted(cli, weight, metric):
    frame = pd.read_csv(CREDIT, nrows=60)
    frame.assign(w=[weight, 1] * 30).to_csv("t.csv", index=False)
    weighing = ["--ignore" if weight == 1 else "--weight", "w"]
    trained = cli(
        "train", "t.csv", "--target", "Status", *weighing, "--prune", "none", "-o", "m.json"
    )
    assert f"cross-validation: {metric} " in trained.stdout
    prune = ["prune", "m.json", "--max-leaves", 2]
    assert f"On the training rows: {metric} " in cli(*prune).stdout
    assert f"On the data: {metric} " in cli(*prune, "--data", "t.csv").stdout
