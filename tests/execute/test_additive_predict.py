from unittest.mock import ANY

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from hypothesis import given

import rulegen
from rulegen import jit
from rulegen.ir.conditions import In
from rulegen.ir.outputs import TREES_PER_GROUP
from rulegen.ir.tree import Node, Tree
from rulegen.ir.values import compare
from rulegen.lower.plan import OUTPUTS
from tests.scoring import additive_models, assert_agree, card, ensemble, outputs_of, rows_for
from tests.targets.support import bushy_rows


@pytest.fixture(params=["numpy", "compiled"], scope="module")
def kernels(request):
    with pytest.MonkeyPatch.context() as patch:
        choose = {"numpy": lambda module: module, "compiled": lambda m: jit._compiled(m.__name__)}
        patch.setattr(jit, "kernels", lambda module, steps: choose[request.param](module))
        yield


def check(model, rows, outputs):
    for output in outputs:
        found = rulegen.predict(model, pd.DataFrame(rows), output=output)
        assert_agree(model, output, rows, np.asarray(found).reshape(len(rows), -1).tolist())


@given(model=additive_models())
def test_every_output_is_the_evaluators(kernels, model):
    check(model, rows_for(model), outputs_of(model))


@pytest.mark.parametrize("width", [1, 3])
def test_many_trees_of_mixed_sizes_are_added_in_the_fixed_order(kernels, width):
    model = ensemble([8, 0, 8, 300, *[8] * 2 * TREES_PER_GROUP], width)
    check(model, bushy_rows(0, 20), ["score"])
    check(model, bushy_rows(0, 20)[:3], ["score"])


def test_a_row_scores_the_same_in_any_block_or_thread(kernels):
    model, few = ensemble([5, 300, 5]), pd.DataFrame(bushy_rows(0, 37))
    many = rulegen.predict(model, pd.concat([few] * 1000), output="score", threads=2)
    assert many.tolist() == rulegen.predict(model, few, output="score").tolist() * 1000


def test_reasons_are_the_lines_that_cost_a_declined_row_most():
    policy = Node((In("g", compare(">", 0.0)),)), Node(answer="b", override="fraud"), Node()
    rows = pd.DataFrame(
        [[0, 1, 0, 1, 1, 0, 0], [0, 1, 0, 1, 1, 0, 1], [1] * 6 + [0]], columns=[*"abcdefg"]
    )
    found = rulegen.predict(
        card().replace(overrides=Tree(policy)), rows, output="score", explain=True
    )
    assert found.to_numpy().tolist() == [
        ["b", 615, "f ≤ 0.5", 13, "c ≤ 0.5", 3, "a ≤ 0.5", 1, None, 0],
        ["b", 615, "Override: fraud", 0, None, 0, None, 0, None, 0],
        ["a", 632, ANY, 13, ANY, 8, ANY, 5, ANY, 3],
    ]


@pytest.mark.parametrize("output", [*outputs_of(card()), "probability", "score,probability,label"])
def test_a_stream_gets_the_columns_that_a_frame_does(cli, small_batches, output):
    frame = pd.DataFrame(bushy_rows(0, 200), dtype=float)
    rulegen.save(card(), "card.json")
    command = ["predict", "card.json", "-", "--output", output, "--explain", "-o", "out.parquet"]
    cli(*command, stdin=frame.to_csv(index=False))
    wanted = rulegen.predict(card(), frame, output=output, explain=True)
    found = pq.read_table("out.parquet").drop_columns([*frame])
    assert found.to_pydict() == wanted.to_dict("list")


@pytest.mark.parametrize("output", outputs_of(card()))
def test_a_table_may_have_no_rows(output):
    empty = pd.DataFrame(columns=[*"abcdef"], dtype=float)
    assert len(rulegen.predict(card(), empty, output=output, explain=True)) == 0


@pytest.mark.parametrize("output", [name for name in OUTPUTS if name != "rule"])
def test_each_output_alone_has_the_values_that_it_has_in_a_list(output):
    rows = pd.read_csv("samples/credit.csv")[:600]
    settings = {"scale": {"points": 600, "odds": 50, "pdo": 20}, "grades": {"A": 520, "B": 480}}
    options = {"algorithm": "scorecard", "max_tests": 5, "positive": "bad", "card": settings}
    card = rulegen.train(rows, "Status", **options)
    alone, listed = (rulegen.predict(card, rows, output=x) for x in (output, [output]))
    assert np.asarray(alone).reshape(listed.shape).tolist() == listed.to_numpy().tolist()
