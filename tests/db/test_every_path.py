"""`predict`, `evaluate` and `diff` follow the reference evaluator, wherever the rows are."""

import random
import re
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from sklearn.metrics import roc_auc_score

import rulegen
from rulegen.ir import reference
from rulegen.ir.conditions import In
from rulegen.ir.model import Assumptions
from rulegen.ir.outputs import apply_link, probabilities
from rulegen.ir.overrides import Override, overrides_in, with_overrides
from rulegen.ir.schema import Feature
from rulegen.ir.tree import Node
from rulegen.ir.values import compare
from rulegen.rules.flattening import rule_ids, rule_model
from tests.db.support import QUICK_ENGINES
from tests.scoring import additive_models, expected, rows_for
from tests.strategies import FEATURES, LABELS, SAMPLES, policies, trees

NUMBERS = tuple(Feature(f"x{at}", "number") for at in range(3))
# A matrix holds only numbers, and a frame of them takes a quicker way in.
CONTAINERS = ["matrix", "numbers", "pandas", "polars", "arrow", "csv", "parquet", *QUICK_ENGINES]
TYPES = {"number": float, "text": object}
ROWS = 24


def first_name(model):
    return model.features[0].name


@st.composite
def single_trees(draw, features):
    model, answers = draw(trees(features, size=3)), (*LABELS, "refer")
    if not model.n_leaves or draw(st.booleans()):
        amounts = dict(zip((*LABELS, None), (0.5, -2.0, 7.0, None if model.n_leaves else 1.0)))
        nodes = (
            Node(x.conditions, None if x.conditions else amounts[x.answer])
            for x in model.tree.nodes
        )
        model, answers = model.with_nodes(nodes, task="regression", classes=()), (2.5, -1.0)
    return with_overrides(model, draw(st.just([]) | policies(features, answers)))


@st.composite
def models(draw, features):
    """Any model. Some assume a range, and have an override for all the rows outside it."""
    model = draw(single_trees(features) | additive_models(features)).replace(target="label")
    if not draw(st.booleans()):
        return model
    outside = In(first_name(model), compare(">", 100.0))
    within = In(first_name(model), replace(compare("<=", 100.0), missing=True))
    policy = [Override(outside, "refer" if model.classes else 9.0, "too large")]
    model = with_overrides(model, policy + overrides_in(model))
    return model.replace(assumptions=Assumptions(within))


def rows_of(model):
    chance, labels = random.Random(0), model.classes or (0.5, -2.0, 3.0)
    rows = rows_for(model, ROWS)
    rows[0][first_name(model)] = 500.0
    return [
        row | {"id": at, "label": chance.choice([*labels, *labels, None])}
        for at, row in enumerate(rows)
    ]


def shares(model, row):
    """Before overrides. None in a gap."""
    if model.is_additive:
        return apply_link(model, reference.scores(model, row))
    return probabilities(model, model.trees[0].nodes[reference.find_leaf(model, row)])


def final_shares(model, row, labels):
    if any(reference.holds(x.condition, row, model.schema) for x in overrides_in(model)):
        return [float(label == reference.answer(model, row)) for label in labels]
    own = shares(model, row)
    return [own and dict(zip(model.classes, own)).get(label, 0.0) for label in labels]


def close(wanted):
    if isinstance(wanted, list | tuple):
        return [*map(close, wanted)]
    return pytest.approx(wanted, rel=1e-9, abs=1e-12) if isinstance(wanted, float) else wanted


def cells(frame):
    return frame.astype(object).where(frame.notna(), None).to_numpy().tolist()


def check_predict(model, rows, source):
    labels = model.classes if model.is_additive else model.labels
    outputs = {"label": lambda row: [reference.answer(model, row)]}
    if model.classes:
        outputs["probabilities"] = lambda row: final_shares(model, row, labels)
    if len(model.classes) == 2:
        positive = model.decision.positive or model.classes[1]
        outputs["probability"] = lambda row: final_shares(model, row, [positive])
    if model.is_additive:
        outputs |= {x: lambda row, x=x: expected(model, x, row) for x in ("score", "points")}
    else:
        ruled = rule_model(model)
        ids = rule_ids(ruled)
        outputs["rule"] = lambda row: [ids.get(reference.find_leaf(ruled, row))]
    found = rulegen.predict(model, **source, output=[*outputs])
    if "database" in source:
        found = found.sort_values("id").drop(columns=[*rows[0]])
    assert found.columns[0] == "prediction"
    for row, got in zip(rows, cells(found), strict=True):
        assert got == close([cell for output in outputs.values() for cell in output(row)]), row
    for name, output in outputs.items() if "data" in source else ():
        alone = pd.DataFrame(rulegen.predict(model, **source, output=name))
        assert cells(alone) == [close(output(row)) for row in rows], name


def check_score(score, model, rows):
    rows = [row for row in rows if row["label"] is not None]
    labels, answers = [x["label"] for x in rows], [reference.answer(model, x) for x in rows]
    if not model.classes:
        filled = np.array([np.mean(labels) if x is None else x for x in answers])
        assert score.value == close(np.mean((filled - labels) ** 2) ** 0.5)
        return
    assert score.value == close(np.mean([x == y for x, y in zip(labels, answers)]))
    own = np.array([shares(model, row) or [0.0] * len(model.classes) for row in rows])
    ranked = [at for at, x in enumerate(model.classes) if score.positive in (None, x)]
    by_class = [roc_auc_score(np.equal(labels, model.classes[at]), own[:, at]) for at in ranked]
    assert score.auc == close(np.mean(by_class))


def check_evaluate(model, rows, source):
    found = rulegen.evaluate(model, **source)
    check_score(found.score, model, rows)
    assert (found.rows, found.labelled) == (ROWS, sum(x["label"] is not None for x in rows))
    answers = Counter(reference.answer(model, row) for row in rows)
    assert found.referred == {x: answers[x] for x in model.labels[len(model.classes) :]}
    plain = rulegen.evaluate(model.replace(overrides=None), **source)
    assert [*map(list, found.gains)] == close(plain.gains)
    assert found.drift == close(plain.drift)


def check_diff(first, second, rows, source):
    effect = rulegen.diff(first, second, **source, id="id", budget=1000).effect
    old, new = ([reference.answer(model, row) for row in rows] for model in (first, second))
    moved = [row["id"] for row, x, y in zip(rows, old, new) if x != y]
    assert (effect.rows, effect.moved) == (ROWS, len(moved))
    assert sorted(int(id) for move in effect.moves for id in move.ids) == moved
    for move in effect.moves:
        for answer, answers in ((move.before, old), (move.after, new)):
            own = [answers[int(id)] for id in move.ids]
            assert answer == (close(np.mean(own)) if isinstance(answer, float) else own[0])
    for score, model in zip(effect.scores, (first, second)):
        check_score(score, model, rows)
    outputs = {}
    if first.classes:
        outputs["probabilities"] = lambda model, row: final_shares(model, row, [*LABELS, "refer"])
    if first.is_additive and len(first.base_score) == len(second.base_score):
        outputs["score"] = reference.scores
    for name, output in outputs.items():
        options = {"id": "id", "budget": 1000, "output": name, "tolerance": 1e-6}
        moves = rulegen.diff(first, second, **source, **options).effect.moves
        old, new = (np.array([output(x, row) for row in rows], float) for x in (first, second))
        alike = np.isclose(old, new, rtol=0, atol=1e-6, equal_nan=True).all(axis=1)
        assert sorted(int(id) for move in moves for id in move.ids) == [*np.flatnonzero(~alike)]


@pytest.mark.parametrize("container", CONTAINERS)
def test_every_model_override_and_output(store, tmp_path, container):
    features = NUMBERS if container in ("matrix", "numbers") else FEATURES[:3]

    def source_of(frame):
        if container in QUICK_ENGINES:
            return store(container, frame)
        if container in ("csv", "parquet"):
            getattr(frame, f"to_{container}")(path := tmp_path / f"rows.{container}", index=False)
            return {"data": path}
        table = pa.Table.from_pandas(frame)
        return {"data": {"arrow": table, "polars": pl.from_arrow(table)}.get(container, frame)}

    @settings(max_examples=max(1, settings().max_examples // 2))
    @given(models(features), st.data())
    def check(model, data):
        rows = rows_of(model)
        frame = pd.DataFrame(rows).astype({each.name: TYPES[each.kind] for each in features})
        if container == "matrix":
            return check_predict(model, rows, {"data": frame.iloc[:, :3].to_numpy()})
        source = source_of(frame)
        check_predict(
            model, rows, {"data": frame.iloc[:, 2::-1]} if features is NUMBERS else source
        )
        if not model.classes and any(abs(reference.answer(model, x) or 0) > 1e99 for x in rows):
            return None  # Its squares would overflow.
        check_evaluate(model, rows, source)
        # The other model knows its columns in another order, and no row breaks what it assumes.
        other = data.draw(single_trees(features[::-1]) | additive_models(features[::-1]))
        if other.classes != model.classes:
            other = model.replace(overrides=None, assumptions=Assumptions())
        return check_diff(model, other, rows, source)

    check()


def test_referred_rows_leave_the_auc_alone_in_a_report(store):
    rows = pd.read_csv(SAMPLES / "credit.csv")[:600]
    plain = rulegen.train(rows, "Status", max_leaves=6)
    model = with_overrides(plain, [Override(In("Amount", compare(">", 1200.0)), "refer", "large")])
    auc, referred = rulegen.evaluate(plain, rows).score.auc, (rows.Amount > 1200).sum()
    for source in ({"data": rows}, store("sqlite", rows)):
        found = rulegen.evaluate(model, **source)
        assert (found.score.auc, found.referred) == (close(auc), {"refer": referred})
    page = rulegen.report(model, data=rows)
    assert re.search(rf">AUC(<[^>]*>|\s)+{auc:.3f}<", page)
    assert f"refer for {referred} rows" in page


def test_diff_counts_and_weighs_rows_as_training_did(store):
    rows = pd.DataFrame({"x": [1.0, 1, 2, 2], "y": [*"abab"], "n": [50, 450, 400, 100]})
    model = rulegen.train(rows, "y", count="n")
    changed = with_overrides(model, [Override(In("x", compare(">", 1.0)), "b", "policy")])
    for source in ({"data": rows}, store("sqlite", rows)):
        effect = rulegen.diff(model, changed, **source).effect
        assert (effect.rows, effect.moved) == (1000, 500)
        assert [score.value for score in effect.scores] == close([0.85, 0.55])
