"""The model and its code give one answer, on every target that runs here."""

import math
import random
import struct
from datetime import datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

import rulegen
from rulegen.ir.builder import leaf, split
from rulegen.ir.conditions import In, any_of
from rulegen.ir.reference import find_leaf
from rulegen.ir.schema import Feature, to_seconds
from rulegen.ir.tree import Stats
from rulegen.ir.values import NumberSet, after, before, categories, compare, points
from rulegen.passes.manager import optimized
from rulegen.rules.flattening import rule_ids
from tests.building import tree_of
from tests.servers import ALL_ENGINES
from tests.strategies import FEATURES, trees
from tests.targets.support import rows_for

TARGETS = ["python", "javascript", *ALL_ENGINES]
X = Feature("x", "number")


# Each example costs a process on Node and a job on Spark, so those get a smaller share.
@pytest.mark.parametrize(
    ("targets", "share"),
    [
        ("python sqlite duckdb", 1),
        ("postgres mysql", 2),
        ("javascript", 3),
        ("spark", 6),
        ("trino", 10),
        ("clickhouse", 4),
        ("bigquery", 4),
    ],
)
def test_random_trees(check, targets, share):
    @settings(max_examples=settings().max_examples // share)
    @given(trees(size=6), st.booleans(), st.booleans(), st.booleans())
    def agrees(tree, optimize, flat, ranked):
        x = replace(FEATURES[0], nan_is_largest=ranked)
        tree = tree.replace(features=(x, *FEATURES[1:]))
        rows = rows_for(tree)
        for target in targets.split():
            check(target, tree, rows, optimize=optimize, flat=flat)

    agrees()


@pytest.mark.parametrize("target", TARGETS)
def test_rule_ids_are_those_of_the_tree_optimised_for_labels(check, target):
    arms = [(In("x", compare("<=", float(n))), label) for n, label in enumerate(["a", "a", None])]
    tree = tree_of([X], arms, "b")
    lean = optimized(tree, "label")
    ids = rule_ids(lean)
    rows = [{"x": float(n)} for n in range(4)]

    def rule(_, row):
        return ids.get(find_leaf(lean, row))

    found = check(target, tree, rows, rule, output="rule", optimize=False)
    assert found[0] == found[1] != found[3] and found[2] is None


@pytest.mark.parametrize("target", TARGETS)
def test_probabilities_keep_leaves_apart_that_labels_merge(check, target):
    arms = [
        (In("x", compare("<=", 0.0)), leaf("a", stats=Stats(4, (3.0, 1.0)))),
        (In("x", compare("<=", 1.0)), leaf("a", stats=Stats(3, (2.0, 1.0)))),
        (In("x", compare("<=", 2.0)), leaf("b", stats=Stats(5, (0.0, 5.0)))),
    ]
    tree = tree_of([X], arms, None, task="classification", classes=("a", "b"))
    shares = [(0.75, 0.25), (2 / 3, 1 / 3), (0.0, 1.0), (None, None)]

    def expected(_, row):
        pair = shares[int(row["x"])]
        if target in ALL_ENGINES:
            return pair
        return None if None in pair else dict(zip("ab", pair))

    check(target, tree, [{"x": float(n)} for n in range(4)], expected, output="probabilities")


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    "labels", [(3, -7, 9), (1.0, 0.1, -2.5e-7), (True, False, True), (2**62 + 1, 0, 1)]
)
def test_answers_keep_their_type(check, target, labels):
    arms = [(In("x", compare("<=", float(n))), label) for n, label in enumerate(labels[:2])]
    found = check(target, tree_of([X], arms, labels[2]), [{"x": float(n)} for n in range(3)])
    wanted = type(labels[0])
    if wanted is bool and target in ("sqlite", "mysql"):
        wanted = int  # They have no other truth values.
    assert type(found[1]) is wanted


@pytest.mark.parametrize("target", TARGETS)
def test_thresholds_to_the_last_bit(check, target):
    chance = random.Random(0)
    any_bits = [struct.unpack("d", chance.randbytes(8))[0] for _ in range(100)]
    bounds = [round(chance.uniform(-1e3, 1e3), chance.randrange(17)) for _ in range(150)]
    bounds += [
        167.390822,
        0.1,
        5e-324,
        3.3e-292,
        2.0**24 + 1,
        2.0**53,
        1e22,
        1e23,
        before(math.inf),
    ]
    bounds = sorted({*bounds, *filter(math.isfinite, any_bits)})
    tree = tree_of([X], [(In("x", compare("<=", b)), n) for n, b in enumerate(bounds)], -1)
    values = [near for bound in bounds for near in (before(bound), bound, after(bound))]
    check(target, tree, [{"x": value} for value in [*values, -math.inf]], optimize=False)


@pytest.mark.parametrize("target", TARGETS)
def test_long_lists_of_numbers_and_categories(check, target):
    words = [f"word {n}" for n in range(40)]
    arms = [
        (In("x", points([n / 10 for n in range(40)])), "listed"),
        (
            In("x", ~points([float(n) for n in range(5, 45)], missing=True) & compare(">", 4.0)),
            "odd",
        ),
        (In("w", ~categories(words, missing=True)), "unseen"),
    ]
    tree = tree_of([X, Feature("w", "text")], arms, "known")
    numbers = [-0.0, 0.0, 0.1, after(0.1), 5.0, 5.5, math.nan, None]
    check(target, tree, [{"x": x, "w": w} for x in numbers for w in ("word 7", "Word 7", None)])


@pytest.mark.parametrize("target", TARGETS)
def test_dates_to_the_microsecond(check, target):
    moments = [datetime(1969, 7, 20), datetime(2024, 1, 5), datetime(2024, 3, 1, 12, 30, 0, 250)]
    cuts = [*map(to_seconds, moments), to_seconds(datetime(2025, 1, 1)) + 4e-7]
    arms = [
        (In("day", compare(order, cut)), f"{order}{cut}") for cut in cuts for order in ("<", "<=")
    ]
    steps = [timedelta(microseconds=step) for step in (-1, 0, 1)]
    rows = [{"day": moment + step} for moment in [*moments, datetime(2025, 1, 1)] for step in steps]
    tree = tree_of([Feature("day", "date")], arms, "later")
    check(target, tree, [*rows, {"day": None}], optimize=False)


@pytest.mark.parametrize("target", TARGETS)
def test_constant_tests_and_a_lone_leaf(check, target):
    never, always = In("x", NumberSet()), In("x", ~NumberSet())
    rows = [{"x": 1.0}, {"x": None}]
    check(target, tree_of([X], [(never, "a"), (always, "b")], "c"), rows, optimize=False)
    check(target, tree_of([X], [], leaf("a", override="policy")), rows)


@pytest.mark.parametrize("dialect", ALL_ENGINES)
def test_a_subtree_of_gaps_among_numbers(check, dialect):
    def fork(bound, low, high):
        return split([(In("x", compare("<=", bound)), low)], high)

    gaps, numbers = fork(1.0, leaf(None), leaf(None)), fork(7.0, leaf(1), leaf(2))
    rows = [{"x": x} for x in (0.0, 2.0, 6.0, 8.0)]
    for root in (fork(5.0, gaps, numbers), fork(5.0, numbers, gaps), gaps):
        check(dialect, tree_of([X], [], root), rows, optimize=False)


@pytest.mark.parametrize("target", ["python", "javascript", "sqlite", "duckdb"])
def test_a_chain_of_thousands_of_alternatives(check, target):
    ranges = [In("x", compare(">", float(n)) & compare("<", n + 0.5)) for n in range(1200)]
    tree = tree_of([X], [(any_of(ranges), "in")], "out")
    check(target, tree, [{"x": x} for x in (0.25, 0.75, 1199.25, None)])


@pytest.mark.parametrize(
    ("dialect", "float32"),
    [
        ("duckdb", "REAL"),
        ("postgres", "REAL"),
        ("mysql", "FLOAT"),
        ("spark", "FLOAT"),
        ("trino", "REAL"),
        ("clickhouse", "Float32"),
    ],
)
def test_float32_columns_compare_as_float64(database, dialect, float32):
    arms = [
        (In("x", points([0.1, 0.2])), "listed"),
        (In("x", compare("<=", 0.1)), "low"),
        (In("x", compare("<=", 2.0**24 + 3)), "middle"),
    ]
    sql = rulegen.emit(tree_of([X], arms, "high"), "sql", dialect=dialect)
    for value, expected in (("0.1", "middle"), (2**24 + 4, "high")):
        source = f"(SELECT CAST({value} AS {float32}) AS x) AS t"
        assert database(dialect).query(f"SELECT {sql} FROM {source}") == [(expected,)]


@pytest.mark.parametrize("dialect", ALL_ENGINES)
def test_integer_and_decimal_columns_compare_as_float64(database, dialect):
    arms = [
        (In("x", compare("<=", 0.3, missing=True)), "low"),
        (In("x", compare(">", 2.0**53)), "high"),
    ]
    sql = rulegen.emit(tree_of([X], arms, "middle"), "sql", dialect=dialect)
    for value, expected in ((0, "low"), ("0.3", "low"), (2**53 + 1, "middle"), (2**53 + 2, "high")):
        found = database(dialect).query(f"SELECT {sql} FROM (SELECT {value} AS x) AS t")
        assert found == [(expected,)]


def test_sqlite_reads_every_iso_spelling_of_a_date(database):
    day = In("day", compare("<=", to_seconds(datetime(2024, 1, 5))))
    sql = rulegen.emit(tree_of([Feature("day", "date")], [(day, 1)], 0), "sql", dialect="sqlite")
    spellings = {
        "2024-01-05": 1,
        "2024-01-05 00:00": 1,
        "2024-01-05T00:00:00.000Z": 1,
        "2024-01-05 02:00:00+02:00": 1,
        "2024-01-05T02:00+02:00": 1,
        "2024-01-05 00:00:00.000001": 0,
        "2024-01-04T23:00:00.5-01:00": 0,
    }
    for text, expected in spellings.items():
        found = database("sqlite").query(f"SELECT {sql} FROM (SELECT '{text}' AS day)")
        assert found == [(expected,)], text
