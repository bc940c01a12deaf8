"""Any list of outputs, of any model under any policy, is the reference's on every target."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rulegen
from rulegen.ir import evaluate
from rulegen.ir.outputs import apply_link, probabilities
from rulegen.ir.overrides import overrides_in, with_overrides
from rulegen.rules.flattening import rule_ids, rule_model
from tests.scoring import additive_models, rows_for
from tests.servers import ENGINES
from tests.strategies import LABELS, SAMPLES, policies, trees
from tests.targets.support import node_answers, python_function


@st.composite
def models_and_outputs(draw):
    if draw(st.booleans()):
        model = draw(additive_models())
        names = ["label", "score", *["probabilities"] * bool(model.classes)]
    else:
        labels = draw(st.sampled_from([LABELS, LABELS[:2]]))
        model = draw(trees(labels=labels, size=3))
        policy = draw(st.just([]) | policies(model.features, (*labels, "refer")))
        model, names = with_overrides(model, policy), ["label", "rule", "probabilities"]
    names += ["probability"] * (len(model.classes) == 2)
    return model, draw(st.lists(st.sampled_from(names), min_size=2, unique=True))


def expected(model, output, row):
    if output == "label":
        return [evaluate.answer(model, row)]
    if output == "score":
        return evaluate.scores(model, row)
    if output == "rule":
        listed = rule_model(model)
        return [rule_ids(listed).get(evaluate.find_leaf(listed, row))]
    labels = model.classes if model.is_additive else model.labels
    forced = [x for x in overrides_in(model) if evaluate.holds(x.condition, row, model.schema)]
    if forced:
        shares = [float(label == forced[0].answer) for label in labels]
    elif model.is_additive:
        shares = apply_link(model, evaluate.scores(model, row))
    else:
        own = probabilities(model, model.trees[0].nodes[evaluate.find_leaf(model, row)])
        shares = [*own, 0.0][: len(labels)] if own else [None] * len(labels)
    positive = 1 if model.decision.positive is None else labels.index(model.decision.positive)
    return shares if output == "probabilities" else [shares[positive]]


@pytest.mark.parametrize("target", ["python", "javascript", *ENGINES])
def test_several_outputs_are_the_evaluators(database, target):
    share = {"python": 1, "sqlite": 1, "spark": 10}.get(target, 3)

    @settings(max_examples=max(1, settings().max_examples // share))
    @given(models_and_outputs())
    def run(drawn):
        model, outputs = drawn
        rows = rows_for(model, 30)
        if target in ENGINES:
            engine = database(target)
            rows = [row for row in rows if all(map(engine.holds, row.values()))]
            sql = rulegen.emit(model, "sql", dialect=engine.dialect.name, output=outputs)
            found = engine.evaluate(sql, {f.name: f.kind for f in model.features}, rows)
        else:
            code = rulegen.emit(model, target, output=",".join(outputs))
            given = (
                map(python_function(code), rows) if target == "python" else node_answers(code, rows)
            )
            found = [result.values() for result in given]
        for row, values in zip(rows, found, strict=True):
            wanted = [value for output in outputs for value in expected(model, output, row)]
            close = [pytest.approx(x, 1e-12, 1e-15) if type(x) is float else x for x in wanted]
            assert list(values) == close, row

    run()


@pytest.mark.parametrize("name", ["credit", "credit_scorecard"])
@pytest.mark.parametrize("output", ["label", "label,probability"])
def test_policy_holds_outside_the_assumed_range(tmp_path, name, output):
    model = rulegen.load(SAMPLES / "emitted" / f"{name}.json")
    model = rulegen.optimize(model, output="probabilities", assume_from=SAMPLES / "credit.csv")
    (policy := tmp_path / "policy.toml").write_text(
        'when = "Amount > 10000 OR Age IS NULL"\nanswer = "refer"\nreason = "Too large"'
    )
    final = rulegen.optimize(rulegen.override(model, policy), output="probabilities")
    files = [tmp_path / f"rules.{ending}" for ending in ("py", "mjs", "sql")]
    for file in files:
        rulegen.save(final, file, dialect="duckdb", output=output)
    row = {f.name: None for f in final.features} | {"Amount": 20000.0, "Age": 40.0}
    assert "refer" in str(python_function(files[0].read_text())(row))
    assert rulegen.verify(final, files).ok
    for file in files:
        file.write_text(file.read_text().replace("10000", "90000"))
        assert not rulegen.verify(final, file).ok
