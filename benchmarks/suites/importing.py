"""Reading trees and rules in, beside the least that any other reader has to do."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import m2cgen
import sqlglot
from sklearn.tree import DecisionTreeClassifier

import rulegen
from benchmarks.harness import Result, race, require
from benchmarks.tables import as_numbers, diamonds


def run() -> Iterator[Result]:
    features, labels = diamonds()
    features = as_numbers(features)
    model = DecisionTreeClassifier(random_state=0).fit(features, labels)
    tree = rulegen.from_sklearn(model)
    expected = list(model.predict(features))
    require(list(rulegen.predict(tree, features)) == expected, "the imported tree's answers")
    assembler = m2cgen.assemblers.get_assembler_cls(model)
    yield race(
        f"Import scikit-learn's tree of {tree.n_leaves:,} leaves",
        "m2cgen, model to its syntax tree",
        lambda: assembler(model).assemble(),
        lambda: rulegen.from_sklearn(model),
    )
    yield race(
        "The same, and make its nodes, as saving or emitting it does",
        "m2cgen, model to its syntax tree",
        lambda: assembler(model).assemble(),
        lambda: rulegen.from_sklearn(model).tree.nodes,
    )

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rules.sql")
        rulegen.save(tree, path, dialect="duckdb")
        require(
            list(rulegen.predict(rulegen.load(path), features)) == expected, "the SQL's answers"
        )
        yield race(
            "Read that tree back from SQL",
            "sqlglot, parsing alone",
            lambda: sqlglot.parse_one(path.read_text(), dialect="duckdb"),
            lambda: rulegen.load(path),
        )
