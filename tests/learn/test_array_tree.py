import pickle

import numpy as np
import pytest

import rulegen
from rulegen.execute.memory.tree_program import program_of
from rulegen.ir.tree import Tree
from tests.tables_for_training import random_table


def grown(seed, classes, algorithm="cart"):
    frame = random_table(seed, 300, classes, missing=0.2)
    return frame, rulegen.train(frame, "y", weight="w", algorithm=algorithm, prune="none")


@pytest.mark.parametrize("algorithm", ["cart", "id3", "chaid"])
@pytest.mark.parametrize("classes", [0, 3])
@pytest.mark.parametrize("seed", range(3))
def test_the_arrays_say_what_the_nodes_do(seed, classes, algorithm):
    _, model = grown(seed, classes, algorithm)
    plain = model.with_nodes(model.tree.nodes)
    assert type(plain.tree) is Tree is not type(model.tree)
    for name in ("tested", "leaves", "n_leaves", "leaf_answers", "arms"):
        assert getattr(model.tree, name) == getattr(plain.tree, name)
    ours, theirs = program_of(model), program_of(plain)
    assert ours.numbering == theirs.numbering
    assert np.array_equal(ours.cuts, theirs.cuts) and np.array_equal(ours.links, theirs.links)
    assert plain == model and hash(plain.tree) == hash(model.tree)
    assert pickle.loads(pickle.dumps(model)) == model


@pytest.mark.parametrize("classes", [0, 3])
def test_training_and_predicting_make_no_nodes(classes):
    frame, model = grown(0, classes)
    rulegen.predict(model, frame)
    assert "nodes" not in vars(model.tree)
