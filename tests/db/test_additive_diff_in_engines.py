import pandas as pd
import pytest
from msgspec.structs import asdict

import rulegen
from rulegen.ir.builder import flatten, leaf, split
from rulegen.ir.conditions import In
from rulegen.ir.model import Model
from rulegen.ir.tree import Node, Tree
from rulegen.ir.values import compare
from tests.additive import card, stump
from tests.servers import ENGINES

LOW = In("x", compare("<", 2.0))
OLD = card(stump("x", 5, 3, -2), stump("y", 4, -1, 1)).replace(target="label")
NEW = card(stump("x", 7, 3, -2), stump("y", 2, -4, 1.5)).replace(
    overrides=Tree((Node((LOW,)), Node(answer="a", override="policy"), Node()))
)


def amounts(model):
    changes = {"task": "regression", "classes": (), "link": "identity", "overrides": None}
    return model.replace(target="amount", **changes)


def tree(model, low, high):
    nodes = flatten(split([(LOW, leaf(None)), (In("y", compare("<", 3.0)), low)], high))
    return Model.of(model.features, nodes, model.task, model.classes)


LABELS = tree(OLD, leaf("a", probabilities=(0.9, 0.1)), leaf("b", probabilities=(0.25, 0.75)))
CASES = [
    (OLD, NEW, "label"),
    (OLD, NEW, "probabilities"),
    (OLD, NEW, "score"),
    (OLD, LABELS, "label"),
    (OLD, LABELS, "probabilities"),
    (amounts(OLD), amounts(NEW), "label"),
    (amounts(OLD), tree(amounts(OLD), leaf(2.0), leaf(-1.0)), "label"),
]


def numbers(output):
    return pytest.approx(dict(output) if isinstance(output, tuple) else output)


@pytest.mark.parametrize("engine", ENGINES)
def test_an_engine_counts_the_rows_that_memory_does(store, engine):
    rows = [(float(n % 9) if n % 11 else None, float(n % 7)) for n in range(60)]
    frame = pd.DataFrame(rows, columns=["x", "y"]).assign(id=range(60))
    frame = frame.assign(label=["a", "b", "b", None] * 15, amount=[0.5, -2.0, None, 4.0] * 15)
    stored = store(engine, frame)
    for first, second, output in CASES:
        found, expected = (
            rulegen.diff(first, second, **source, id="id", output=output).effect
            for source in (stored, {"data": frame})
        )
        assert found.rows == 60 and found.moves
        for ours, theirs in zip(found.moves, expected.moves, strict=True):
            assert ours[2:] == theirs[2:]
            assert [*map(numbers, ours[:2])] == [
                dict(x) if isinstance(x, tuple) else x for x in theirs[:2]
            ]
        for ours, theirs in zip(found.scores, expected.scores, strict=True):
            assert asdict(ours) == pytest.approx(asdict(theirs))
        assert (found.shift is None) == (not second.is_additive)
        if found.shift:
            ours, theirs = found.shift, expected.shift
            assert ours[1:4] == pytest.approx(theirs[1:4])
            assert [abs(x.after - x.before) for x in ours.largest] == pytest.approx(
                [abs(x.after - x.before) for x in theirs.largest]
            )
            assert ours.largest[0].row == dict(zip("xy", rows[ours.largest[0].id]))
            assert [x[:2] for x in ours.segments] == [x[:2] for x in theirs.segments] != []


@pytest.mark.parametrize("engine", ["sqlite", "duckdb"])
def test_large_models_of_different_columns_each_prepare_their_own(store, engine):
    first, second = (card(*(stump(x, n / 5, n % 7, -2) for n in range(45))) for x in "xy")
    second = second.replace(features=second.features[1:])
    rows = [(float(n % 9), float(n % 7), 100.0) for n in range(60)]
    frame = pd.DataFrame(rows, columns=["x", "y", "_r1"])
    found, expected = (
        rulegen.diff(first, second, **source, output="score").effect.shift
        for source in (store(engine, frame), {"data": frame})
    )
    assert found[1:4] == pytest.approx(expected[1:4])
