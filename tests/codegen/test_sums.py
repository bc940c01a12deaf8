"""Additive models give the reference evaluator's results on every target."""

import pytest
import sqlglot
from hypothesis import given, settings

import rulegen
from rulegen.ir.outputs import TREES_PER_GROUP
from rulegen.syntax.dialects import DIALECTS
from tests.codegen.support import bushy_rows, node_answers, python_function
from tests.scoring import additive_models, assert_agree, ensemble, outputs_of, rows_for
from tests.servers import ENGINES

TARGETS = ["python", "javascript", *ENGINES]


@pytest.fixture(scope="session")
def check_sums(database):
    def run(target, model, rows, output, **options):
        if target in ENGINES:
            engine = database(target)
            rows = [row for row in rows if all(map(engine.holds, row.values()))]
            sql = rulegen.emit(model, "sql", dialect=engine.dialect.name, output=output, **options)
            found = engine.evaluate(sql, {f.name: f.kind for f in model.features}, rows)
        else:
            code = rulegen.emit(model, target, output=output, **options)
            is_python = target == "python"
            results = map(python_function(code), rows) if is_python else node_answers(code, rows)
            found = [x.values() if isinstance(x, dict) else [x] for x in results]
        assert rows
        assert_agree(model, output, rows, found)

    return run


@pytest.mark.parametrize("target", TARGETS)
def test_every_output_is_the_evaluators(check_sums, target):
    share = {"python": 1, "sqlite": 1, "spark": 10, "javascript": 4}.get(target, 2)

    @settings(max_examples=max(1, settings().max_examples // share))
    @given(additive_models())
    def run(model):
        for output in outputs_of(model):
            check_sums(target, model, rows_for(model, 30), output, flat=len(model.trees) == 2)

    run()


@pytest.mark.parametrize("target", TARGETS)
def test_a_thousand_trees_run(check_sums, target):
    model = ensemble([1] * (10 * TREES_PER_GROUP + 1))
    check_sums(target, model, bushy_rows(0, 10), "score")


@pytest.mark.parametrize("dialect", DIALECTS)
@settings(max_examples=8)
@given(model=additive_models())
def test_every_dialect_parses(dialect, model):
    for output in outputs_of(model):
        options = {"dialect": dialect, "output": output, "form": "view", "from_table": "t"}
        assert sqlglot.parse_one(rulegen.emit(model, "sql", **options), DIALECTS[dialect].sqlglot)
