"""Any list of outputs, of any model under any policy, is the reference's on every target."""

import math
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

import rulegen
from rulegen.ir import reference
from rulegen.ir.outputs import apply_link, probabilities
from rulegen.ir.overrides import overrides_in, with_overrides
from rulegen.rules.flattening import rule_ids, rule_model
from rulegen.syntax.sql_literals import identifier, qualified
from tests.scoring import CALIBRATORS, additive_models, ensemble, rows_for, with_scores
from tests.servers import ALL_ENGINES, examples
from tests.strategies import LABELS, SAMPLES, policies, trees
from tests.targets.support import bushy, bushy_rows, node_answers, python_function, sql_results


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
        return [reference.answer(model, row)]
    if output == "score":
        return reference.scores(model, row)
    if output == "rule":
        listed = rule_model(model)
        return [rule_ids(listed).get(reference.find_leaf(listed, row))]
    labels = model.classes if model.is_additive else model.labels
    forced = [x for x in overrides_in(model) if reference.holds(x.condition, row, model.schema)]
    if forced:
        shares = [float(label == forced[0].answer) for label in labels]
    elif model.is_additive:
        shares = apply_link(model, reference.scores(model, row))
    else:
        own = probabilities(model, model.trees[0].nodes[reference.find_leaf(model, row)])
        shares = [*own, 0.0][: len(labels)] if own else [None] * len(labels)
    positive = 1 if model.decision.positive is None else labels.index(model.decision.positive)
    return shares if output == "probabilities" else [shares[positive]]


def assert_gives(model, outputs, row, values):
    wanted = [value for output in outputs for value in expected(model, output, row)]
    close = [pytest.approx(x, 1e-12, 1e-15) if type(x) is float else x for x in wanted]
    assert list(values) == close, row


@pytest.mark.parametrize("target", ["python", "javascript", *ALL_ENGINES])
def test_several_outputs_are_the_evaluators(database, target):
    @examples(target, 1 if target in ("python", "sqlite") else 3)
    @given(models_and_outputs())
    def run(drawn):
        model, outputs = drawn
        rows = rows_for(model, 30)
        if target in ALL_ENGINES:
            engine = database(target)
            rows = [row for row in rows if all(map(engine.holds, row.values()))]
            found = sql_results(engine, model, rows, output=outputs)
        else:
            code = rulegen.emit(model, target, output=",".join(outputs))
            given = (
                map(python_function(code), rows) if target == "python" else node_answers(code, rows)
            )
            found = [result.values() for result in given]
        for row, values in zip(rows, found, strict=True):
            assert_gives(model, outputs, row, values)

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


@pytest.mark.parametrize("target", ALL_ENGINES)
def test_a_query_over_prepared_columns_gives_the_same(database, monkeypatch, target):
    for name in (
        "sql_terms._MOST_PLAIN_TESTS",
        "sql_terms._FEW_TESTS",
        "sql_prepared._LEAST_LISTS",
    ):
        monkeypatch.setattr(f"rulegen.targets.{name}", 0)
    monkeypatch.setattr("rulegen.targets.sql_prepared._OFTEN", 0.5)
    monkeypatch.setattr("rulegen.targets.sql_prepared._BITS", 2)
    engine = database(target)

    @examples(target, 2)
    @given(models_and_outputs(), st.sampled_from([None, "l"]))
    def run(drawn, alias):
        model, outputs = drawn
        rows = rows_for(model, 30)
        rows += [row | {"x": odd} for row in rows[:3] for odd in (math.nan, math.inf, -math.inf)]
        rows = [row for row in rows if all(map(engine.holds, row.values()))]
        options = {"dialect": engine.dialect.name, "table_alias": alias, "output": outputs}
        with engine.scratch_table({f.name: f.kind for f in model.features}, rows) as table:
            sql = rulegen.emit(model, "sql", form="select", from_table="loans", **options)
            found = engine.query(sql.replace(qualified("loans", engine.dialect), table))
        for row, record in zip(rows, sorted(found, key=lambda x: x[0]), strict=True):
            assert_gives(model, outputs, row, record[1 + len(model.features) :])

    run()


@pytest.mark.parametrize("target", ["trino", "clickhouse"])
def test_the_plan_has_each_leaf_once(database, target):
    model, engine = ensemble([8] * 6, width=3), database(target)
    number = next(x for x in model.trees[0].leaf_nodes[0].scores if x)
    options = {"form": "select", "from_table": "loans", "output": "label,probabilities,score"}
    sql = rulegen.emit(model, "sql", dialect=target, optimize=False, **options)
    explain = "EXPLAIN " + "actions = 1, pretty = 0, compact = 0 " * (target == "clickhouse")
    with engine.scratch_table({f.name: f.kind for f in model.features}, bushy_rows(0, 5)) as table:
        steps = [line for (line,) in engine.query(explain + sql.replace('"loans"', table))]
    digits = f"{abs(number):.12f}".replace(".", "").lstrip("0")[:7]
    if target == "trino":
        assert "".join(steps).replace(".", "").count(digits) == 1
    else:
        # It lists one action for each call that it makes.
        cases = sum("FUNCTION multiIf(" in line or "FUNCTION if(" in line for line in steps)
        assert 0 < cases <= sql.count("CASE") + sql.count("if(")


@pytest.mark.parametrize("target", ["duckdb", "postgres"])
def test_the_engine_adds_each_sum_up_once(database, target):
    model, engine = ensemble([20] * 6, width=3), database(target)
    number = next(x for x in model.trees[0].leaf_nodes[0].scores if x)
    digits = f"{abs(number):.12f}"[:9]
    options = {"form": "select", "from_table": "loans", "output": "label,probabilities,score"}
    sql = rulegen.emit(model, "sql", dialect=target, optimize=False, **options)
    explain = {"duckdb": "EXPLAIN (FORMAT json) ", "postgres": "EXPLAIN "}[target]
    with engine.scratch_table({f.name: f.kind for f in model.features}, bushy_rows(0, 5)) as table:
        steps = str(engine.query(explain + sql.replace('"loans"', table)))
    assert sql.count(digits) == 1 and "isnan(_r" not in sql
    if target == "postgres":
        # A subquery that it had merged into its parent would need no join.
        assert steps.count("Nested Loop") == sql.count("CROSS JOIN") > 3
    else:
        # It shows a named expression by its name alone, and a repeated one in full.
        assert digits not in steps and steps.count("rulegen_score_0") > 1


@pytest.mark.parametrize("width", [1, 3, 70])
def test_a_sqlite_view_adds_each_sum_up_once_for_only_the_rows_wanted(tmp_path, width):
    model = ensemble([4, 3], width).replace(classes=tuple(range(max(2, width))))
    outputs, file = ["label", "probabilities", "score"], tmp_path / "view.sql"
    # The join that names the sums has columns of these names too.
    names, rows = {"a": "value", "b": "Type"}, bushy_rows(0, 50)
    options = {"form": "view", "from_table": "loans", "name": "scored", "output": outputs}
    rulegen.save(model, file, dialect="sqlite", rename=names, **options)
    with closing(sqlite3.connect(":memory:")) as engine:
        columns = ", ".join(names.get(name, name) for name in rows[0])
        engine.execute(f"CREATE TABLE loans (id PRIMARY KEY, {columns}) WITHOUT ROWID")
        cells = [(at, *row.values()) for at, row in enumerate(rows)]
        engine.executemany(f"INSERT INTO loans VALUES (?{', ?' * len(rows[0])})", cells)
        engine.execute(file.read_text())
        for row, record in zip(rows, engine.execute("SELECT * FROM scored"), strict=True):
            assert_gives(model, outputs, row, record[len(cells[0]) :])
            assert record[-width:] == tuple(reference.scores(model, row))
        # Each sum starts by checking the type of each column.
        checks = []
        engine.create_function("typeof", 1, lambda cell: checks.append(cell) or "real")
        engine.execute("SELECT * FROM scored WHERE id = 7").fetchall()
    assert len(checks) == width * len(model.used_features)


@pytest.mark.parametrize("dialect", ["sqlite", "duckdb", "postgres", "mysql", "tsql"])
@pytest.mark.parametrize(
    ("link", "form"),
    [
        ("softmax", {"form": "dbt"}),
        ("whole", {"form": "select", "from_table": "t"}),
        ("calibrated", {"form": "view", "from_table": "t"}),
    ],
)
def test_a_query_has_each_sum_once_and_loads_back(tmp_path, dialect, form, link):
    model, file = ensemble([7] * 5, width=3), tmp_path / "scored.sql"
    if link == "whole":
        votes = iter(range(1000))
        members = (with_scores(x, lambda: (1.0, next(votes) + 7e3, 2.0)) for x in model.trees)
        model = model.replace(trees=tuple(members), base_score=(0.0,) * 3, score_scale=1e-4)
    elif link == "calibrated":
        model = model.replace(link=link, calibrators=(CALIBRATORS[0],) * 3)
    options = {"dialect": dialect, "output": "label,probabilities,score", "optimize": False}
    rulegen.save(model, file, **options, **form)
    sql, last = file.read_text(), model.trees[-1].leaf_nodes[-1].scores[1]
    assert sql.count(repr(abs(last)).removesuffix(".0")) == 1
    assert sql.count("AS rulegen_tree_") == 5 * (dialect in ("duckdb", "postgres"))
    assert "> 0e0 AS" not in sql  # SQL Server cannot name a test.
    assert rulegen.diff(model, rulegen.load(file)).same
    if dialect == "sqlite":
        assert rulegen.verify(model, file).ok


def test_a_mysql_view_names_each_sum_once_and_keeps_every_bit(database, tmp_path):
    model, rows, engine = ensemble([5] * 6, width=3), bushy_rows(0, 200), database("mysql")
    rows = [row for row in rows if all(map(engine.holds, row.values()))]
    outputs, file = ["label", "probabilities", "score"], tmp_path / "view.sql"
    options = {"form": "view", "from_table": "summed", "name": "named", "output": outputs}
    rulegen.save(model, file, dialect="mysql", **options)
    assert rulegen.diff(model, rulegen.load(file)).same
    assert file.read_text().count(repr(abs(model.trees[0].leaf_nodes[0].scores[0]))) == 1
    with engine.scratch_table({f.name: f.kind for f in model.features}, rows) as table:
        engine.query(f"CREATE TABLE summed AS SELECT * FROM {table}")
    engine.query(file.read_text())
    found = engine.query("SELECT * FROM named ORDER BY rulegen_row")
    engine.query("DROP VIEW named")
    engine.query("DROP TABLE summed")
    for row, record in zip(rows, found, strict=True):
        assert_gives(model, outputs, row, record[1 + len(model.features) :])
        assert list(record[-3:]) == list(reference.scores(model, row))


@pytest.mark.parametrize("dialect", ["duckdb", "mysql", "sqlite"])
def test_ten_times_the_classes_make_a_query_about_ten_times_as_long(dialect):
    options = {"dialect": dialect, "form": "select", "from_table": "t", "output": "probabilities"}

    def length(classes):
        stumps = [
            with_scores(
                bushy(at, 3).tree, lambda at=at: tuple(0.1 * (x == at) for x in range(classes))
            )
            for at in range(classes)
        ]
        model = ensemble([1], 3).replace(
            trees=tuple(stumps), classes=tuple(range(classes)), base_score=(0.0,) * classes
        )
        return len(rulegen.emit(model, "sql", optimize=False, **options))

    assert length(40) < 15 * length(4)


@pytest.mark.parametrize("target", ALL_ENGINES)
def test_a_prepared_number_has_every_kind_of_missing_value_at_its_end(database, target):
    engine, values = database(target), [None, math.nan, -math.inf, 0.0, math.inf]
    rows = [{"x": x} for x in values if engine.holds(x)]
    column = identifier("x", engine.dialect)
    lowest, highest = engine.dialect.missing_lowest, engine.dialect.missing_highest
    tests = f"{lowest.format(column)} < -1", f"{highest.format(column)} > 1"
    sql = ", ".join(f"CASE WHEN {test} THEN 1 ELSE 0 END" for test in tests)
    for row, found in zip(rows, engine.evaluate(sql, {"x": "number"}, rows), strict=True):
        x = math.nan if row["x"] is None else row["x"]
        assert tuple(found) == (not x >= 0, not x <= 0), row
