"""Trees to emit, and ways to run what comes out."""

import math
import random
import shutil
import tempfile
from datetime import datetime
from pathlib import Path

import rulegen
from rulegen.ir.builder import flatten, leaf
from rulegen.ir.conditions import In
from rulegen.ir.model import Model
from rulegen.ir.schema import Feature, to_seconds
from rulegen.ir.tree import Node
from rulegen.ir.values import boolean, categories, compare, only_missing
from rulegen.syntax.sql_literals import qualified
from rulegen.targets.javascript import run_javascript
from tests.building import halved, tree_of
from tests.servers import require
from tests.strategies import FEATURES, every_row

COLUMNS = "abcdefgh"


def balanced(leaves, label=lambda n: f"class {n % 5}"):
    """The tree that nests deepest for its size: x below n + 0.5 reaches leaf n."""

    def up_to(n):
        return In("x", compare("<=", n + 0.5, missing=n % 3 == 0))

    return Model.of(
        (Feature("x", "number"),), halved([leaf(label(n)) for n in range(leaves)], up_to)
    )


def bushy(seed, splits):
    """A tree of random shape over eight numbers, with up to three arms a split."""
    chance = random.Random(seed)

    def test():
        values = compare(chance.choice(["<=", ">"]), chance.random(), chance.random() < 0.5)
        return In(chance.choice(COLUMNS), values)

    root = leaf("a")
    ends = [root]
    for _ in range(splits):
        draft = ends.pop(chance.randrange(len(ends)))
        conditions = tuple(test() for _ in range(chance.choice([1, 1, 1, 2, 3])))
        draft.node = Node(conditions)
        draft.children = [leaf(chance.choice("abcde")) for _ in range(len(conditions) + 1)]
        ends += draft.children
    return Model.of(tuple(Feature(name, "number") for name in COLUMNS), flatten(root))


def bushy_rows(seed, count=1000):
    chance = random.Random(seed)

    def value():
        return chance.random() if chance.random() < 0.8 else chance.choice([None, math.nan])

    return [{name: value() for name in COLUMNS} for _ in range(count)]


def rows_for(tree, most=400):
    """An even share of `every_row`, and the same rows with NaN for each missing number."""
    rows = every_row(tree)
    rows = rows[:: len(rows) // most + 1 | 1]
    numbers = [feature.name for feature in tree.features if feature.kind == "number"]
    with_nan = [
        {**row, **{name: math.nan for name in numbers if row[name] is None}} for row in rows[::3]
    ]
    return rows + with_nan


def sql_results(engine, model, rows, **options):
    """From expressions, unless they repeat a sum too often. In Trino they soon do."""
    dialect, columns = engine.dialect.name, {f.name: f.kind for f in model.features}
    try:
        if dialect != "trino":
            sql = rulegen.emit(model, "sql", dialect=dialect, **options)
            return engine.evaluate(sql, columns, rows)
    except rulegen.RulegenError as refusal:
        if "It fits as a query" not in str(refusal):
            raise
    sql = rulegen.emit(model, "sql", dialect=dialect, form="select", from_table="t", **options)
    source = f"FROM {qualified('t', engine.dialect)}"
    found = engine.on_rows(lambda table: sql.replace(source, f"FROM {table}"), columns, rows)
    return [record[len(columns) :] for record in found]


def python_function(code, name="decide"):
    namespace = {}
    exec(compile(code, "rules.py", "exec"), namespace)
    return namespace[name]


def node_answers(code, rows, name="decide"):
    require(shutil.which("node"), "node")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "rules.js").write_bytes(code.encode())
        return run_javascript(Path(folder, "rules.js"), name, rows)


_KINDS = [FEATURES[0], *FEATURES[2:]]
EVERY_KIND = tree_of(
    _KINDS,
    [
        *((In(kind.name, only_missing(kind.ordered)), f"no {kind.name}") for kind in _KINDS),
        (In("x", compare("<=", 0.1)), "low"),
        (In("colour", categories(["red"])), "red"),
        (In("flag", boolean(True)), "flagged"),
        (In("day", compare("<=", to_seconds(datetime(2024, 1, 5)))), "early"),
    ],
    "rest",
)
ORDINARY = {"x": 5.0, "colour": "blue", "flag": False, "day": datetime(2030, 1, 1)}
