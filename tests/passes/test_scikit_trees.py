import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

from rulegen import from_sklearn, optimize, predict


def leaves_after_merging_equal_siblings(model):
    fitted, shapes = model.tree_, {}
    for node in reversed(range(fitted.node_count)):
        left, right = fitted.children_left[node], fitted.children_right[node]
        if left < 0:
            shapes[node] = (1, fitted.value[node].argmax())
        elif shapes[left] == shapes[right]:
            shapes[node] = shapes[left]
        else:
            test = fitted.feature[node], fitted.threshold[node]
            shapes[node] = (shapes[left][0] + shapes[right][0], test, shapes[left], shapes[right])
    return shapes[0][0]


@pytest.mark.parametrize("seed", range(12))
def test_never_larger_than_merging_equal_siblings_bottom_up(seed):
    random = np.random.RandomState(seed)
    frame = pd.DataFrame(random.randint(0, 2 + seed % 4, (2000, 6)), columns=list("abcdef"))
    labels = (frame["a"] + frame["b"] * frame["c"] + random.normal(0, 1, 2000) > 2).astype(int)
    model = DecisionTreeClassifier(min_samples_leaf=1 + 2 * seed, random_state=0).fit(frame, labels)
    lean = optimize(from_sklearn(model))
    assert lean.n_tests + 1 <= leaves_after_merging_equal_siblings(model) <= model.get_n_leaves()
    assert (predict(lean, frame) == model.predict(frame)).all()
    assert sum(lean.tree.nodes[leaf].stats.rows for leaf in lean.tree.leaves) == len(frame)
