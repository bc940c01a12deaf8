import contextlib
import itertools
import math
import random
import re
from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rulegen
from rulegen import RulegenError
from rulegen.frontends.sql.where import parse_condition
from rulegen.ir.reference import answer, holds
from rulegen.ir.schema import Feature
from rulegen.ir.validate import validate
from rulegen.syntax.dialects import DIALECTS
from rulegen.syntax.wording import describe
from tests.building import read_sql
from tests.servers import ALL_ENGINES, examples
from tests.strategies import FEATURES, conditions, every_row

MODEL = """\
{{ config(materialized="table") }}
{# It's a comment, with a CASE in it. #}
with parcels as (select * from {{ ref('parcels') }} {% if is_incremental() %} where new {% endif %})
select
    p.id,
    case
        when lower(p.note) like '%glass%' then 'van'
        when p.zone in ('N', 'S') and p.kilos between 0 and 2 then 'post'
        -- it's a long way
        when p.zone = 'N' and p.kilos >= 3 then 'lorry'
        when p.zone = 'S' and p.kilos = 1 then 'bike'
        when p.zone != 'N' then 'plane'
    end as carrier,
    (case p.tier when 1 then 0.5 when -2 then 1 else null end) "Price",
    sum(case when p.late then 1 else 0 end) as delays
from parcels as p
group by 1, case when p.late then 1 end
"""


def read(text, dialect=None, alias=None):
    tree = read_sql(text, "rules.sql", dialect, alias)
    validate(tree)
    return tree


COLUMNS = (*FEATURES[:2], Feature("s", "text"), Feature("b", "boolean"))
ATOMS = [
    *("x <= 2", "x > 2", "2.5 > x", "x = 0", "x <> -1", "x != 2", "x BETWEEN 0 AND 2", "x IS NULL"),
    *(
        "x NOT BETWEEN 0 AND 2.5",
        "x IN (0, 2)",
        "x NOT IN (0, 2)",
        "x NOT IN (0, NULL)",
        "x = NULL",
    ),
    *("y >= 7", "Y < 7", "y IS NOT NULL", "COALESCE(y, 9) > 8", "coalesce(y, 0) <> 7"),
    *("s = 'a'", "s <> 'a'", "s IN ('A', 'b')", "s NOT IN ('a ', 'b')", "s IN ('a', NULL)"),
    *("s IS NULL", "COALESCE(s, 'b') = 'b'", "s LIKE 'a%'", "s < 'b'", "upper(s) = 'A'"),
    *("b", "b = TRUE", "b <> TRUE", "b IS NOT TRUE", "b IS FALSE", "b IS NULL"),
    *("x < y", "x + y > 7", "(x + y) IS NULL", "1 = 1", "FALSE"),
    "CASE WHEN x > 0 AND b THEN 1 END = 1",
]
NULL_SAFE = ["x IS DISTINCT FROM 2", "s IS NOT DISTINCT FROM 'a'", "y IS DISTINCT FROM NULL"]
OWN_ATOMS = {
    "sqlite": ["x IS 2", "y", "s GLOB 'a*'", "x NOTNULL", "x = '2'"],
    "duckdb": [*NULL_SAFE, "isnan(x)", "y", "x > 'inf'::DOUBLE", "s ILIKE 'a'"],
    "postgres": [*NULL_SAFE, "x = 'NaN'::float8", "y <> 'NaN'::float8", "s ~ 'a'", "x ISNULL"],
    "mysql": ["x <=> 2", "y", "!y = 0", "b XOR x > 0 AND y > 0", "b || x > 0 && y > 0", 's = "a"'],
    "spark": [*NULL_SAFE, "isnan(x)", "x <=> 2", "y > 1.5D"],
    "trino": [*NULL_SAFE, "is_nan(x)", "y > 1.5e0"],
    "clickhouse": ["isNaN(x)", "y IS NOT TRUE", "y IS FALSE", "toFloat32(x) > 2", "s ILIKE 'a'"],
    "bigquery": [*NULL_SAFE, "IS_NAN(x)", 's = "a"'],
}


def cases(dialect):
    atoms = st.sampled_from(ATOMS) | st.sampled_from(ATOMS[:18] + OWN_ATOMS[dialect] * 3)
    shapes = ["NOT {}", "NOT ({})", "{} AND {}", "{} OR {}", "({} OR {})", "({}) IS NOT TRUE"]
    shapes += ["({}) IS FALSE", "({} AND {}) IS NULL"]
    if dialect == "trino":  # It has no IS TRUE or IS FALSE.
        atoms = atoms.filter(lambda text: not re.search("IS (NOT TRUE|FALSE)", text))
        shapes = [text for text in shapes if not text.endswith(("TRUE", "FALSE"))]
    if dialect == "bigquery":  # It refuses to compare with a bare NULL.
        atoms = atoms.filter(lambda text: text != "x = NULL")
    if dialect == "clickhouse":  # The case of its names counts.
        atoms = atoms.map(lambda text: text.replace("Y <", "y <"))
    tests = st.recursive(
        atoms,
        lambda inner: st.builds(str.format, st.sampled_from(shapes), inner, inner),
        max_leaves=4,
    )
    # To PostgreSQL a CASE of bare NULLs is text.
    answers = st.sampled_from(["1", "2", "-4", "NULL::int" if dialect == "postgres" else "NULL"])

    def case(inner):
        arms = st.lists(st.builds("WHEN {} THEN {}".format, tests, inner), min_size=1, max_size=4)
        rest = st.just("") | inner.map("ELSE {}".format)
        searched = st.builds("CASE {} {} END".format, arms.map(" ".join), rest)
        simple = st.sampled_from(["x WHEN 2", "s WHEN 'a'", "x + y WHEN 7", "x WHEN y"])
        one = st.builds("CASE {} THEN {} WHEN NULL THEN 5 {} END".format, simple, inner, rest)
        return st.one_of(searched, searched, searched, one)

    inner = case(st.one_of(answers, answers, case(answers)))
    return inner.map("CASE WHEN x = 2.5 AND y = 0 THEN 9 ELSE {} END".format)


def rows_for(dialect):
    odd = [] if DIALECTS[dialect].nan == "absent" else [math.nan, math.inf]
    xs, ys = [None, -1.0, 0.0, 2.0, 2.5, 3.0, *odd], [None, 0.0, 7.0, *odd[:1]]
    values = itertools.product(xs, ys, [None, "a", "A", "a ", "b"], [None, True, False])
    rows = [dict(zip("xysb", each)) for each in values]
    return random.Random(0).sample(rows, 120)


@pytest.mark.parametrize("test", ["x NOT BETWEEN 0 AND 2.5", "NOT x BETWEEN 0 AND 2", "y IS TRUE"])
def test_clickhouses_own_meaning_is_kept(test, database):
    text = f"CASE WHEN x = 2.5 AND y = 0 THEN 9 WHEN {test} THEN 1 WHEN NOT ({test}) THEN 2 END"
    emitted = rulegen.emit(read(text, "clickhouse"), "sql", dialect="clickhouse")
    kinds = {feature.name: feature.kind for feature in COLUMNS}
    found = database("clickhouse").evaluate(f"{text}, {emitted}", kinds, rows_for("clickhouse"))
    assert all(original == optimised for original, optimised in found)


@pytest.mark.parametrize("dialect", ALL_ENGINES)
def test_random_cases_answer_as_their_engine_does(dialect, database):
    rows, kinds = rows_for(dialect), {feature.name: feature.kind for feature in COLUMNS}

    @examples(dialect, 2)
    @given(cases(dialect))
    def check(text):
        tree = read(text, dialect)
        opaque = [feature.name for feature in tree.features if feature.opaque]
        flags = {name for name in opaque if tree.schema[name].kind == "boolean"}
        truth = "CASE WHEN ({0}) THEN 1 WHEN NOT ({0}) THEN 0 END"
        truths = [truth.format(name) if name in flags else name for name in opaque]
        emitted = rulegen.emit(tree, "sql", dialect=dialect)
        results = database(dialect).evaluate(", ".join([text, emitted, *truths]), kinds, rows)
        for row, (original, optimised, *values) in zip(rows, results, strict=True):
            assert optimised == original, (row, emitted)
            known = row | dict(zip(opaque, values))
            known |= {name: bool(known[name]) for name in flags if known[name] is not None}
            assert answer(tree, {f.name: as_read(known, f) for f in tree.features}) == original, row

    check()


@pytest.mark.parametrize("dialect", ALL_ENGINES)
def test_literals_mean_what_their_engine_takes_them_to(dialect, database):
    escapes = [*'\\ntr0abfZ%_q"', "x41", "101", "u00e9", "U0001F600", "ud83d\\ude00"]
    texts = [f"'a\\{escape}b'" for escape in escapes] + ["'a\r\nb'", "' '"]
    if dialect == "postgres":
        texts += [f"E{text}" for text in texts if "\\0" not in text]
    if dialect == "bigquery":  # It refuses every other escape, and a line break.
        texts = [text for text in texts if re.search(r'\\([\\ntrabf"xU]|101|u00)', text)]
    texts += ["0.5e0", "-7", "+7", "1e3", "- (2)", "007"]
    [expected] = database(dialect).query("SELECT " + ", ".join(texts))
    trees = [read(f"CASE WHEN TRUE THEN {text} END", dialect) for text in texts]
    assert [answer(tree, {}) for tree in trees] == list(expected)


def as_read(row, feature):
    """A column that is only tested for NULL is taken for text, and a bare one for a boolean."""
    value = row[feature.name] if feature.name in row else row[feature.name.lower()]
    if value is None or feature.kind == "number":
        return value if value is None else float(value)
    return str(value) if feature.kind == "text" else bool(value)


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_dbt_model(tmp_path, line_end):
    (tmp_path / "model.sql").write_text(MODEL, "utf-8-sig", newline=line_end)
    tree = rulegen.load(tmp_path / "model.sql", alias="carrier")
    like = "lower(note) LIKE '%glass%'"
    assert [feature.name for feature in tree.features] == [like, "zone", "kilos"]
    assert [node.line for node in tree.tree.nodes[1:]] == [7, 8, 10, 11, 12, None]
    assert answer(tree, {like: False, "zone": "N", "kilos": 2.5}) is None
    assert answer(tree, {like: None, "zone": None, "kilos": 1}) is None
    assert like in rulegen.emit(tree, "sql", dialect="postgres")
    with pytest.raises(RulegenError, match=re.escape(like)):
        rulegen.emit(tree, "python")

    prices = rulegen.load(tmp_path / "model.sql", alias="price")
    assert [answer(prices, {"tier": tier}) for tier in (1, -2, 3)] == [0.5, 1.0, None]
    assert (prices.target, prices.task) == ("Price", "regression")


def test_choosing_a_case():
    with pytest.raises(RulegenError, match=r"'carrier', 'Price'\. Choose one with alias="):
        read(MODEL)
    with pytest.raises(RulegenError, match="Did you mean 'carrier'"):
        read(MODEL, alias="carier")


@pytest.mark.parametrize(
    ("query", "dialect"),
    [
        ("{} AS y;", None),
        ("SELECT DISTINCT {} y FROM t", None),
        ("SELECT a IS DISTINCT FROM b, {} AS y FROM t", None),
        ("SELECT * FROM (SELECT {} AS y FROM t) u ORDER BY 1", None),
        ("CREATE VIEW v AS SELECT {} AS y FROM t", None),
        ("UPDATE t SET z = 1, y = {} WHERE z", None),
        ("SELECT TOP 5 y = {} FROM t", "tsql"),
    ],
)
def test_where_a_case_may_stand(query, dialect):
    tree = read(query.format("CASE WHEN x > 1 THEN 'a' END"), dialect)
    assert (tree.target, answer(tree, {"x": 2})) == ("y", "a")


@pytest.mark.parametrize(
    ("condition", "dialect", "names"),
    [
        ("Zone = 'a' OR zone = 'b'", None, ["Zone"]),
        ("Zone = 'a' OR \"Zone\" = 'b'", "postgres", ["zone", "Zone"]),
        ("zone = 'a'", "snowflake", ["ZONE"]),
        ("a.end = 1 AND a.id = b.id AND b.id = 2", None, ["end", "a.id = b.id", "b.id"]),
        ("address.city = 'a'", "bigquery", ["address.city"]),
        ("instr(a.s, /* why */\n 'a  b') > 0", None, ["instr(s, 'a  b')"]),
        ("a.k IN (SELECT c.j FROM c)", None, ["k IN (SELECT c.j FROM c)"]),
        ("replace(s, 'a', '') = ''", "sqlite", ["replace(s, 'a', '')"]),
        ("id = 9007199254740993", None, ["id = 9007199254740993"]),
        ("(x + y) IS NULL", None, ["x + y"]),
        ("s = '{{ a }}'", None, ["s"]),
        ("s = 'a' AND s IS NOT NULL", "tsql", ["s = 'a'", "s"]),
        ("x > 1 AND y <> 2", "bigquery", ["x", "y"]),
        ("(x > 1 AND y <> 2) OR y > 5", "bigquery", ["x", "y <> 2", "y > 5"]),
        (
            "d < CAST('2024-01-31 23:59:59.999' AS DATETIME)",
            "mysql",
            ["d < cast('2024-01-31 23:59:59.999' AS DATETIME)"],
        ),
        ("x > 0.1 AND x > 0.1e0", "duckdb", ["x", "x > 0.1e0"]),
        ("x > 0.1 AND x > 0.10 AND x < 1e3", "duckdb", ["x"]),
        ("x IN (100000001, 100000002)", "duckdb", ["x"]),
        ("d > DATE '2024-01-05'", "sqlite", ["d > DATE '2024-01-05'"]),
        ("CAST(s AS DOUBLE) > 1", "duckdb", ["cast(s AS DOUBLE)"]),
    ],
)
def test_what_is_a_column_and_what_stays_opaque(condition, dialect, names):
    tree = read(f"SELECT CASE WHEN {condition} THEN 1 END FROM t AS a, b", dialect)
    assert [feature.name for feature in tree.features] == names


def test_dates():
    tree = read("CASE WHEN d BETWEEN DATE '2024-01-05' AND TIMESTAMP '2024-02-01 10:30' THEN 1 END")
    moments = [(2024, 1, 4, 23), (2024, 1, 5), (2024, 2, 1, 10, 30), (2024, 2, 1, 10, 30, 1)]
    assert [answer(tree, {"d": datetime(*each)}) for each in moments] == [None, 1, 1, None]


def test_nan_is_ranked_only_where_it_shows():
    tree = read("CASE WHEN x > 5 THEN 1 WHEN y < 5 THEN 2 END", "duckdb")
    assert [feature.nan_is_largest for feature in tree.features] == [True, False]


def test_a_long_case_comes_out_no_larger():
    pick = random.Random(0)
    tests = (f"c{c} {pick.choice('<>')} {pick.randrange(99)}" for c in itertools.cycle(range(30)))
    arms = [" AND ".join(pick.sample([*itertools.islice(tests, 7)], 3)) for _ in range(200)]
    tree = read(f"CASE {' '.join(f'WHEN {arm} THEN {n % 7}' for n, arm in enumerate(arms))} END")
    assert tree.n_tests == 600 >= rulegen.optimize(tree).n_tests


def test_depth_and_long_chains():
    tree = read("".join(f"CASE WHEN x > {n} THEN (" for n in range(5000)) + "1" + ") END" * 5000)
    assert [answer(tree, {"x": x}) for x in (4999, 5000)] == [None, 1]
    chain = " OR ".join(f"x = {n}" for n in range(3000))
    assert read(f"CASE WHEN {'(' * 5000}{chain}{')' * 5000} THEN 1 END").n_tests == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no CASE"),
        ("SELECT 1", "holds no CASE"),
        ("\nCASE WHEN a THEN 1", "line 2: This `CASE` is never closed"),
        ("CASE WHEN (a THEN 1 END", r"line 1: This `\(` is never closed"),
        ("CASE WHEN a THEN 1 END)", "closes nothing"),
        ("CASE\nWHEN a = 'x THEN 1 END", "line 2: A quote or comment does not end"),
        ("CASE WHEN a THEN 1\nELSE 2 WHEN b THEN 3 END", "line 2: This ELSE is out of place"),
        ("CASE ELSE 1 END", "out of place"),
        ("CASE WHEN a END", "lacks WHEN"),
        ("CASE WHEN a THEN 1 WHEN b END", "out of place"),
        ("CASE WHEN a AND THEN 1 END", "condition is missing"),
        ("CASE WHEN a THEN 1 ELSE f(ELSE) END", "is not standard SQL"),
        ("CASE WHEN (ELSE a) THEN 1 END", "is not standard SQL"),
        ("CASE WHEN a THEN END", "answer is missing"),
        ("CASE\n\nWHEN a = = 1 THEN 1 END", "line 3: `a = = 1` is not standard SQL"),
        ("CASE WHEN `a b` = 1 THEN 1 END", "--dialect"),
        ("CASE WHEN a THEN\nrand() * 2 END", r"line 1: `rand\(\) \* 2` is random"),
        ("CASE WHEN a THEN 1\nELSE 'b' END", "line 2: .*same type"),
        ("CASE WHEN a THEN 1 END * 2", "only part of an expression"),
        ("CASE WHEN rand() < 0.5 THEN 1 END", "is random"),
        ("CASE\nWHEN a > {{ var('x') }} THEN 1 END", "line 2: Jinja .*dbt compile"),
        ("CASE {% for a in b %} WHEN a THEN 1 {% endfor %} END", "Jinja"),
        ("CASE WHEN " + "NOT " * 5000 + "a THEN 1 END", "nests more than 200"),
        ("CASE WHEN " + "a AND (b OR (" * 40 + "c" + "))" * 40 + " THEN 1 END", "more than 64"),
        ("CASE WHEN " + "f(" * 5000 + "a" + ")" * 5000 + " THEN 1 END", "nests"),
        ("CASE WHEN " + "date(" * 40 + "a" + ")" * 40 + " THEN 1 END", "nests"),
        ("CASE WHEN " + "- " * 5000 + "a THEN 1 END", "nests"),
    ],
    ids=lambda text: text[:30],
)
def test_refusals_name_file_line_and_construct(cli, tmp_path, text, message):
    (tmp_path / "rules.sql").write_text(text)
    refused = cli("import", "rules.sql", "-o", "rules.json", status=2)
    assert re.search(f"^Error: rules.sql.*{message}", refused.stderr)


def test_files_that_cannot_be_read(tmp_path):
    (tmp_path / "latin.sql").write_bytes("CASE WHEN é THEN 1 END".encode("latin-1"))
    with (tmp_path / "huge.sql").open("wb") as file:
        file.truncate(21 * 2**20)
    causes = {
        "latin.sql": "UTF-8",
        "huge.sql": "20 MB",
        "no.sql": "No such",
        "a.csv": "not a rule file",
    }
    for name, cause in causes.items():
        with pytest.raises(RulegenError, match=cause):
            rulegen.load(tmp_path / name)


PIECES = [
    *"()[]{}:;,.='\"`#\\\0\n -*é",
    *("{{", "%}", "/*", "--", "::", "1e999", "0x", "''", "{% raw %}", "date ", "cast(", "x'"),
    *(f" {word} " for word in ("case", "when", "then", "else", "end", "not", "is", "null", "in")),
    *(f" {word} " for word in ("and", "between", "select", "as", "interval", "coalesce(", "true")),
]


@settings(max_examples=settings().max_examples * 3)
@given(st.sampled_from([None, *DIALECTS]), st.booleans(), st.data())
def test_damaged_files_are_read_or_refused(dialect, emitted, data):
    text = MODEL
    if emitted and dialect:
        text = rulegen.emit(read(MODEL, None, "carrier"), "sql", dialect=dialect)
    for _ in range(data.draw(st.integers(1, 3))):
        at, cut = data.draw(st.integers(0, len(text))), data.draw(st.integers(0, 8))
        text = text[:at] + data.draw(st.sampled_from(PIECES)) + text[at + cut :]
    with contextlib.suppress(RulegenError):
        validate(read_sql(text, "rules.sql", dialect, "carrier"))


SCHEMA = {feature.name: feature for feature in FEATURES}


@given(conditions(words=("it's", "", "a\\\n")))
def test_conditions_read_back_as_show_prints_them(condition):
    back = parse_condition(describe(condition, SCHEMA), SCHEMA)
    blank = rulegen.Model.of(FEATURES, ())
    for row in every_row(blank, conditions=[condition]):
        assert holds(back, row, SCHEMA) == holds(condition, row, SCHEMA)


@pytest.mark.parametrize(
    "name", ["order", "date", "show", "Temp.", "set", "comment", 'a"b', "range", "map"]
)
def test_conditions_on_awkward_names(name):
    schema = {name: Feature(name, "number")}
    condition = parse_condition('"{}" < 1'.format(name.replace('"', '""')), schema)
    assert parse_condition(describe(condition, schema), schema) == condition


def test_conditions_know_the_schema():
    assert parse_condition("DAY < '2024-01-05'", SCHEMA) == parse_condition(
        "day < DATE '2024-01-05'", SCHEMA
    )
    refusals = {
        "color = 'red'": "Did you mean 'colour'",
        "x = '1'": "does not suit the number column",
        "colour LIKE 'r%'": "cannot reason about",
        " ": "empty",
    }
    for text, message in refusals.items():
        with pytest.raises(RulegenError, match=message):
            parse_condition(text, SCHEMA)
