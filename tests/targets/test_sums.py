"""Additive models give the reference evaluator's results on every target."""

import itertools
import random
from importlib.metadata import version

import pytest
import sqlglot
from hypothesis import Phase, given, settings

import rulegen
from rulegen.execute.db.database import QueryError
from rulegen.ir.conditions import In
from rulegen.ir.model import Calibrator
from rulegen.ir.outputs import TREES_PER_GROUP
from rulegen.ir.schema import Feature
from rulegen.ir.tree import Node, Tree
from rulegen.ir.values import categories
from rulegen.syntax.dialects import DIALECTS
from tests.scoring import (
    CALIBRATORS,
    additive_models,
    assert_agree,
    card,
    ensemble,
    outputs_of,
    rows_for,
    with_scores,
)
from tests.servers import ALL_ENGINES, examples
from tests.targets.support import balanced, bushy_rows, node_answers, python_function, sql_results

TARGETS = ["python", "javascript", *ALL_ENGINES]


def run_code(target, code, rows):
    results = map(python_function(code), rows) if target == "python" else node_answers(code, rows)
    return [result.values() if isinstance(result, dict) else [result] for result in results]


@pytest.fixture(scope="session")
def check_sums(database):
    def run(target, model, rows, output, **options):
        if target in ALL_ENGINES:
            engine = database(target)
            rows = [row for row in rows if all(map(engine.holds, row.values()))]
            found = sql_results(engine, model, rows, output=output, **options)
        else:
            found = run_code(target, rulegen.emit(model, target, output=output, **options), rows)
        assert rows
        assert_agree(model, output, rows, found)

    return run


@pytest.mark.parametrize("target", TARGETS)
def test_every_output_is_the_evaluators(check_sums, target):
    share = {"python": 1, "sqlite": 1, "javascript": 4}.get(target, 2)

    @examples(target, share)
    @given(additive_models())
    def run(model):
        for output in outputs_of(model):
            check_sums(target, model, rows_for(model, 30), output, flat=len(model.trees) == 2)

    run()


# Trino takes too long to plan so many.
@pytest.mark.parametrize("target", [target for target in TARGETS if target != "trino"])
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


@pytest.mark.parametrize("dialect", ALL_ENGINES)
@pytest.mark.parametrize("form", ["view", "dbt", "where"])
def test_every_form_verifies(url_of, tmp_path, dialect, form):
    model, file = ensemble([3, 2], width=3), tmp_path / "model.sql"
    options = {"view": {"from_table": "t"}, "where": {"label": "b"}, "dbt": {}}[form]
    rename = {"g": "two words" if dialect == "bigquery" else "two\nlines"}
    rulegen.save(model, file, dialect=dialect, form=form, rename=rename, **options)
    assert rulegen.verify(model, file, database=url_of(dialect)).ok


@pytest.mark.parametrize(("link", "width"), [("softmax", 3), ("identity", 2)])
@pytest.mark.parametrize("output", ["label", "probabilities"])
def test_sqlite_parses_the_deepest_trees_in_a_formula_in_a_view(database, link, width, output):
    shares = itertools.cycle([0.1, 0.7, 900.0 if link == "softmax" else 0.3])
    deep = with_scores(balanced(2048).tree, lambda: (x := next(shares), 1 - x, 0.0)[:width])
    policy = Tree((Node(deep.nodes[0].conditions), Node(answer="a", override="policy"), Node()))
    model = ensemble([], width).replace(
        features=balanced(1).features, trees=(deep,), overrides=policy, link=link
    )
    sql = rulegen.emit(model, "sql", dialect="sqlite", output=output, form="select", from_table="t")
    engine, view = database("sqlite"), f"deep_{link}_{output}"
    engine.query(f"CREATE TEMP VIEW {view} AS WITH t AS (SELECT 1500 AS x) {sql}")
    found = [record[1:] for record in engine.query(f"SELECT * FROM {view}")]
    assert_agree(model, output, [{"x": 1500.0}], found)


@settings(max_examples=4, phases=[Phase.generate])  # Shrinking would take minutes.
@given(model=additive_models())
def test_generated_files_verify_and_can_be_replaced(tmp_path_factory, model):
    folder = tmp_path_factory.mktemp("sums")
    files = [folder / f"model.{ending}" for ending in ("py", "js", "sql")]
    for output, form in zip(outputs_of(model), ["view", "expression", "select", "dbt"]):
        for file in files:
            rulegen.save(model, file, output=output, dialect="sqlite", form=form, from_table="t")
        assert rulegen.verify(model, files).ok
    for file in files:
        rulegen.save(ensemble([1]), file, dialect="sqlite")
        assert rulegen.verify(ensemble([1]), file).ok


@pytest.mark.parametrize(
    ("ending", "old", "new"),
    [
        ("py", "    score = ", "    print(row)\n    score = "),
        ("py", "    score = ", "    limit = 5\n    score = "),
        ("js", "  let score", "  console.log(row);\n  let score"),
        ("sql", "*/\nCASE", "*/\nSELECT id, CASE"),
    ],
)
def test_code_added_to_a_generated_file_is_not_lost(tmp_path, ending, old, new):
    file = tmp_path / f"model.{ending}"
    rulegen.save(ensemble([1]), file, dialect="duckdb")
    file.write_text(file.read_text().replace(old, new, 1))
    with pytest.raises(rulegen.RulegenError, match="more than rules"):
        rulegen.save(ensemble([2]), file, dialect="duckdb")


def test_verify_sees_one_wrong_point_or_threshold_in_a_file_that_gives_only_labels(tmp_path):
    model, file = card(), tmp_path / "card.py"
    code = rulegen.emit(model, "python")
    file.write_text(code)
    assert str(rulegen.verify(model, file)).endswith("12 of 12 rules reached.")
    for old, new in (("+= 13", "+= 14"), ("c <= 0.5", "c < 0.5"), (">= 621", ">= 620")):
        assert old in code
        file.write_text(code.replace(old, new))
        assert not rulegen.verify(model, file).ok


def test_columns_may_be_named_like_the_functions_own_variables():
    names = dict(zip("abcdef", ["score", "exp", "Math", "best", "points_1", "__proto__"]))
    rows = bushy_rows(0, 20)
    renamed = [{names.get(name, name): value for name, value in row.items()} for row in rows]
    for target in ("python", "javascript"):
        for output in outputs_of(card()):
            code = rulegen.emit(card(), target, output=output, rename=names)
            assert_agree(card(), output, rows, run_code(target, code, renamed))


@pytest.mark.parametrize(
    ("count", "options", "message"),
    [
        (20_001, {}, "can parse a sum of 20,000"),
        (1700, {"output": "points"}, "1,701 columns, and PostgreSQL accepts 1,664"),
        (1, {"output": "rule"}, "no one rule answers a row"),
    ],
)
def test_what_cannot_run_is_refused_with_its_limit(count, options, message):
    model = ensemble([1])
    model = model.replace(trees=model.trees * count)
    with pytest.raises(rulegen.RulegenError, match=message):
        rulegen.emit(model, "sql", dialect="postgres", optimize=False, **options)


@pytest.mark.parametrize("target", ["python", "javascript", "sqlite", "duckdb", "postgres"])
@pytest.mark.parametrize("shares", [(0.0, 1.0), (0.0, 1 / 3, 2 / 3, 0.1, 0.9, 1.0)])
@pytest.mark.parametrize(("count", "size"), [(4, 1), (4, 100), (20, 20), (350, 1)])
def test_a_forest_of_two_classes_breaks_ties_as_the_evaluator_does(
    check_sums, target, shares, count, size
):
    chance, model = random.Random(0), ensemble([size] * count, width=2)

    def vote():
        return (share := chance.choice(shares)), 1 - share

    members = tuple(with_scores(tree, vote) for tree in model.trees)
    forest = model.replace(trees=members, base_score=(0.0, 0.0), link="identity", score_scale=0.25)
    check_sums(target, forest, bushy_rows(0, 300), "label")


def forest_of(votes):
    """Tree n gives the second class `votes[n][x]`, for a whole number x."""
    trees = [balanced(len(shares), shares.__getitem__).tree for shares in votes]
    scored = (
        Tree(tuple(n if n.conditions else Node(scores=(1 - n.answer, n.answer)) for n in t.nodes))
        for t in trees
    )
    return ensemble([], width=2).replace(
        features=balanced(1).features,
        trees=tuple(scored),
        base_score=(0.0, 0.0),
        link="identity",
        score_scale=1 / len(votes),
    )


@pytest.mark.parametrize("target", ["python", "javascript", "sqlite", "duckdb", "postgres"])
@pytest.mark.parametrize("count", [50, 250])
def test_a_forest_is_right_at_and_beside_a_tie(check_sums, target, count):
    # Votes that lean one way until some tree, and then wholly the other way.
    leanings = [(0.0, 1.0), (1.0, 0.0), (0.01, 1.0), (0.99, 0.0)]
    turns = range(count // 2 - 2, count // 2 + 3)
    rows = [[first] * at + [last] * (count - at) for at in turns for first, last in leanings]
    rows += [[1.0] * count, [0.0] * count, [0.5] * count]
    model, tried = forest_of([*zip(*rows)]), [{"x": x} for x in range(len(rows))]
    check_sums(target, model, tried, "label", optimize=False)


def test_a_large_forest_verifies_and_can_be_replaced(tmp_path):
    chance = random.Random(0)
    model = forest_of([[chance.random() ** (x / 25) for x in range(50)] for _ in range(10)])
    for file in (tmp_path / f"forest.{ending}" for ending in ("py", "js", "sql")):
        rulegen.save(model, file, dialect="sqlite")
        assert rulegen.verify(model, file).ok
        rulegen.save(card(), file, dialect="sqlite")


def test_sqlite_parses_the_deepest_trees_of_a_forest_in_a_view(database):
    model = forest_of([[0.3, 0.9] * 1024] * 3 + [[0.3, 0.9]] * 3 + [[0.3, 0.9] * 1024] * 4)
    sql = rulegen.emit(model, "sql", dialect="sqlite", form="select", from_table="t")
    engine = database("sqlite")
    engine.query(f"CREATE TEMP VIEW deep_forest AS WITH t AS (SELECT 1501 AS x) {sql}")
    assert engine.query("SELECT * FROM deep_forest") == [(1501, model.classes[1])]


def test_a_file_that_names_its_sums_in_a_subquery_can_be_replaced(tmp_path):
    model, file = (
        ensemble([2]).replace(link="calibrated", calibrators=(CALIBRATORS[0],)),
        tmp_path / "m.sql",
    )
    rulegen.save(model, file, dialect="sqlite")
    assert "WITH rulegen_0 AS" in file.read_text() and rulegen.verify(model, file).ok
    rulegen.save(card(), file, dialect="sqlite")
    assert rulegen.verify(card(), file).ok


def test_a_long_sum_in_duckdb_still_raises_on_a_column_of_the_wrong_type(database):
    test = In("a", categories(["red"]))
    tree = Tree((Node((test,)), Node(scores=(0.5,)), Node(scores=(-0.5,))))
    model = ensemble([]).replace(features=(Feature("a", "text"),), trees=(tree,) * 300)
    sql = rulegen.emit(model, "sql", dialect="duckdb", optimize=False)
    # DuckDB 1.4 refuses the comparison itself, before the guard is reached.
    is_oldest = version("duckdb").startswith("1.4.")
    with pytest.raises(QueryError, match="convert string 'red'" if is_oldest else "wrong type"):
        database("duckdb").evaluate(sql, {"a": "number"}, [{"a": 1.0}])


@pytest.mark.parametrize("target", ["python", "javascript", "sqlite"])
def test_isotonic_calibration_may_have_hundreds_of_knots(check_sums, target):
    knots = tuple((step / 50 - 3, step / 300) for step in range(300))
    model = ensemble([3, 3]).replace(link="calibrated", calibrators=(Calibrator(knots=knots),))
    check_sums(target, model, bushy_rows(0, 30), "probabilities")
