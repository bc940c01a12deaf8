"""The metrics against scikit-learn's, which sees the same rows one at a time."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference

from rulegen.execute.memory.metrics import NodeTotals, gains, score_totals, stability_index

CLASSES = ("a", "b", "c")


def totals_of(weights):
    weights = np.array(weights, float)
    return NodeTotals(np.column_stack([weights.sum(1), weights]), False)


@given(st.integers(0, 10_000), st.sampled_from([2, 3]))
def test_scores_from_totals_are_those_of_the_rows(seed, width):
    random, groups = np.random.default_rng(seed), 8
    weights = random.integers(0, 5, (groups, width)) * 0.5
    weights[0] += 1
    shares = random.integers(1, 4, (groups, width)).astype(float)
    shares /= shares.sum(1, keepdims=True)
    answers = np.append(1, random.integers(0, width, groups - 1))
    group, label = np.divmod(np.arange(groups * width), width)
    weighed = {"sample_weight": weights.ravel()}

    job = totals_of(weights), answers.astype(float), "", shares, CLASSES[:width]
    found, flagged = score_totals(*job, "b"), answers[group] == 1
    by_class = [
        reference.roc_auc_score(label == at, shares[group, at], **weighed) for at in range(width)
    ]
    assert found.value == pytest.approx(reference.accuracy_score(label, answers[group], **weighed))
    assert found.auc == pytest.approx(by_class[1])
    assert found.precision == pytest.approx(
        reference.precision_score(label == 1, flagged, **weighed)
    )
    assert found.recall == pytest.approx(reference.recall_score(label == 1, flagged, **weighed))
    assert found.flagged == pytest.approx(np.average(flagged, weights=weights.ravel()))
    assert score_totals(*job).auc == pytest.approx(np.mean(by_class))


def test_what_is_undefined_is_none():
    totals, shares = totals_of([[3, 0], [1, 0]]), np.array([[1, 0], [0.6, 0.4]])
    found = score_totals(totals, np.zeros(2), "", shares, CLASSES[:2], "b")
    assert (found.auc, found.precision, found.recall, found.flagged) == (None, None, None, 0)


def test_gains_keep_ties_together_and_accumulate():
    totals = totals_of([[45, 5], [5, 15], [20, 0], [5, 5], [0, 0]])
    top, middle, bottom = gains(totals, np.array([0.1, 0.7, 0.0, 0.7, 0.9]), 1)
    assert top[:9] == pytest.approx((0.7, 0.7, 30, 0.7, 2 / 3, 0.3, 0.8, 0.8 / 0.3, 2 / 3))
    assert (top.rest, bottom.rest) == (pytest.approx(5 / 70), None)
    assert (middle.rows, middle.actual, middle.share, middle.capture) == (50, 0.1, 0.8, 1)
    assert (bottom.share, bottom.lift) == (1, 1)


def test_many_predictions_make_ten_equal_bands():
    table = gains(totals_of([[1, 1]] * 200), np.linspace(0, 1, 200), 1)
    assert [band.rows for band in table] == [40] * 10


def test_the_stability_index():
    assert stability_index(np.array([50.0, 50, 0]), np.array([5.0, 5, 0])) == 0
    assert stability_index(np.array([50.0, 50]), np.array([75.0, 25])) == pytest.approx(0.27465307)
    assert 1 < stability_index(np.array([50.0, 50]), np.array([100.0, 0])) < np.inf
