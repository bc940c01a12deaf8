import os
import re

import numpy as np
import pytest

import rulegen
from tests import weka

pytestmark = pytest.mark.skipif(
    not weka.JAR.exists() and not os.environ.get("CI"), reason="needs Debian's weka package"
)

TABLES = [
    "breast-cancer",
    "contact-lenses",
    "credit-g",
    "diabetes",
    "glass",
    "ionosphere",
    "iris",
    "segment-challenge",
    "soybean",
    "vote",
    "weather.nominal",
    "weather.numeric",
]


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize("confidence", [0.25, 0.05])
def test_c45_gives_j48s_tree(name, confidence, tmp_path):
    table = weka.read_arff(weka.EXAMPLES / f"{name}.arff").dropna().reset_index(drop=True)
    # Shuffling each column makes rows that reach every corner of the tree.
    random = np.random.RandomState(0)
    probe = table.apply(lambda column: random.choice(column, 2000)).astype(table.dtypes)
    train, test = weka.write_arff(table, tmp_path / "a.arff"), tmp_path / "b.arff"
    weka.write_arff(probe, test, like=table)
    printed = weka.j48("-C", confidence, "-t", train, "-T", test, "-p", 0)
    theirs = [int(code) for code in re.findall(r"(?m)^\s*\d+\s+\S+\s+\d+:c(\d+)", printed)]
    tree = rulegen.train(table, table.columns[-1], algorithm="c45", confidence=confidence)
    assert [tree.classes.index(label) for label in rulegen.predict(tree, probe)] == theirs
