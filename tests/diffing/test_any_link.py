"""A link that is one new line of the table is at once right in `diff` and in monotonicity."""

import math

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rulegen
from rulegen.ir.expr import Var, call, compute
from rulegen.ir.links import LINKS, _of_amount, response_of
from rulegen.ir.model import Calibrator
from rulegen.ir.reference import answer, scores
from rulegen.solver.monotonicity import check_monotonicity
from rulegen.solver.sensitivity import stepper
from tests.additive import additive_models, card, stump
from tests.diffing.test_additive_diff import long_model, rows_for


@pytest.fixture(autouse=True, scope="module")
def softplus():
    with pytest.MonkeyPatch.context() as patch:
        link = _of_amount(lambda x: call("log", call("+", 1.0, call("exp", x))))
        patch.setitem(LINKS, "softplus", link)
        yield


def linked(model, link="softplus"):
    return model.replace(link=link, task="regression", classes=())


@given(*[additive_models(["amount"], overrides=False)] * 2, st.sampled_from([0.0, 0.2, 1.5]))
def test_diff_agrees_with_brute_force(first, second, tolerance):
    first, second = linked(first), linked(second)

    def amount(model, row):
        return math.log(1 + math.exp(scores(model, row)[0] * model.score_scale))

    most = max(abs(amount(first, x) - amount(second, x)) for x in rows_for(first, second))
    result = rulegen.diff(first, second, tolerance=tolerance)
    assert result.same == (most <= tolerance)
    for change in result.changes:
        assert change.after == pytest.approx(amount(second, change.example))


def test_a_small_step_in_a_large_sum_is_bounded_by_the_slope():
    old = linked(long_model(300))
    new = old.replace(base_score=(0.5,))
    assert rulegen.diff(old, new, tolerance=0.5001).same
    assert rulegen.diff(old, new, tolerance=0.4).same is False
    row = {"x": 0.5, "y": 0.5}
    shift = rulegen.diff(old, new, data=pd.DataFrame([row])).effect.shift
    assert shift.mean_move == pytest.approx(answer(new, row) - answer(old, row))


def test_monotonicity_follows_the_link_and_the_scale():
    model = linked(card(stump("x", 5, -1, 2)))
    assert check_monotonicity(model, "x").holds
    broken = check_monotonicity(model.replace(score_scale=-1.0), "x")
    assert broken.outputs == pytest.approx([math.log(1 + math.exp(x)) for x in (1, -2)])


def test_an_unknown_link_is_refused():
    model = linked(card(stump("x", 5, -1, 2)), "probit")
    with pytest.raises(rulegen.RulegenError, match="probit"):
        rulegen.diff(model, model)
    with pytest.raises(rulegen.RulegenError, match="probit"):
        check_monotonicity(model, "x")


CURVE = Calibrator(logistic=True, knots=((0.1, 0.2), (0.4, 0.1), (0.9, 0.95)))
SHAPES = [
    *((link, (), 1, ()) for link in ("identity", "exp", "expm1", "expit", "softplus")),
    ("logistic", "ab", 1, ()),
    ("softmax", "abc", 3, ()),
    ("calibrated", "ab", 2, (CURVE, Calibrator(True, slope=-1.5, least_odds=1e-3))),
    ("calibrated", "abc", 3, (Calibrator(slope=2.0),) * 3),
    ("calibrated", "abc", 3, (CURVE,) * 3),
]
SUMS = st.lists(st.floats(-40, 40) | st.floats(-2, 2), min_size=3, max_size=3)
STEPS = st.lists(st.sampled_from([0.0, 1e-13, -1e-7, 0.3, -2.0, 25.0]), min_size=3, max_size=3)


@pytest.mark.parametrize(("link", "classes", "width", "calibrators"), SHAPES)
@given(SUMS, STEPS, st.sampled_from([0.0, 0.1, 900.0]), st.sampled_from([1.0, -0.3]))
def test_a_step_lies_within_its_bounds(link, classes, width, calibrators, old, steps, room, scale):
    model = card(base=0.0).replace(
        link=link,
        classes=(*classes,),
        base_score=(0.0,) * width,
        calibrators=calibrators,
        score_scale=scale,
    )
    new = [x + step for x, step in zip(old, steps)]
    ends = [(min(pair) - room, max(pair) + room) for pair in zip(old, new)]
    step = stepper(
        lambda x: ends[int(x.name)], lambda x: (new[int(x.name)] - old[int(x.name)],) * 2, 1e-15
    )
    for term in response_of(model, [Var(str(score)) for score in range(width)]):
        before, after = (compute(term, lambda name, x=x: x[int(name)]) for x in (old, new))
        low, high = step(term)
        assert low <= after - before <= high
