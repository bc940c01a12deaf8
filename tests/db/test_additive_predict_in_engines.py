"""An additive model in an engine gives what it gives in memory."""

from itertools import product

import pandas as pd
import pytest
from hypothesis import given, settings

import rulegen
from tests.db.support import QUICK_ENGINES, run
from tests.rules.test_reasons import WHOLE, bank_card
from tests.scoring import additive_models, card, ensemble, outputs_of, rows_for
from tests.strategies import FEATURES
from tests.targets.support import bushy_rows


def assert_same(found, model, frame, output):
    expected = rulegen.predict(model, frame, output=output, explain=True)
    assert [*found] == [*frame, *expected]
    found = found.sort_values("id")[[*expected]].astype(object)
    for name, values in found.where(found.notna(), None).items():
        wanted = expected[name].tolist()
        if expected[name].dtype.kind == "f":
            wanted = pytest.approx(wanted, rel=1e-12, abs=1e-15)
        assert values.tolist() == wanted, name


@pytest.mark.parametrize("engine", QUICK_ENGINES)
def test_every_output_with_its_reasons(store, engine):
    @settings(max_examples=max(1, settings().max_examples // 3))
    @given(additive_models(FEATURES[:3]))
    def check(model):
        rows = pd.DataFrame(rows_for(model, 20)).astype({"x": float, "y": float, "colour": object})
        frame = rows.assign(id=range(len(rows)))
        stored = store(engine, frame)
        for output in outputs_of(model):
            found = rulegen.predict(model, **stored, output=output, explain=True)
            assert_same(found, model, frame, output)

    check()


@pytest.mark.parametrize("engine", QUICK_ENGINES)
def test_a_view_of_scores_and_reasons(store, engine):
    stored = store(engine, pd.DataFrame([[0.0, 1.0, 0.0, 1.0, 1.0, 0.0]], columns=[*"abcdef"]))
    view = f"{stored['table']}_scored"
    rulegen.predict(card(), **stored, output="score", explain=True, view=view)
    found = run(stored["database"], f"SELECT prediction, score, reason_2 FROM {view}")
    assert found == [("b", 615, "c ≤ 0.5")]


@pytest.mark.parametrize("engine", QUICK_ENGINES)
def test_a_whole_card(store, engine):
    frame = pd.DataFrame(product([0.0, 1.0], repeat=6), columns=[*"abcdef"]).assign(id=range(64))
    found = rulegen.predict(bank_card(), **store(engine, frame), output=WHOLE, explain=True)
    assert_same(found, bank_card(), frame, WHOLE)


def test_a_spark_frame(spark):
    model = ensemble([2] * 5, width=3)
    frame = pd.DataFrame(bushy_rows(0, 20), dtype=float).assign(id=range(20))
    found = rulegen.predict(
        model, spark.createDataFrame(frame), output="probabilities", explain=True
    )
    assert_same(found.toPandas(), model, frame, "probabilities")
