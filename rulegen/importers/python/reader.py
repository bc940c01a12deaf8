"""A Python rule file as a tree."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from rulegen.errors import RulegenError
from rulegen.importers.assembly import assemble
from rulegen.importers.files import LineError
from rulegen.importers.formulas import Test, infer_features
from rulegen.importers.generated import Comments
from rulegen.importers.python.expressions import Scope
from rulegen.importers.python.flow import Flow
from rulegen.importers.python.source import Source
from rulegen.importers.python.statements import Statements
from rulegen.importers.sql import nan
from rulegen.ir.conditions import In
from rulegen.ir.retyping import with_tests
from rulegen.ir.tree import Tree
from rulegen.ir.verifier import check_tree


def read_python(
    text: str, name: str, function: str | None, feature_names: Sequence[str] | None
) -> Tree:
    source = Source(text)
    comments = Comments(text)
    chosen = source.function(function or comments.option("name"))
    positions = dict(enumerate(feature_names or ())) or source.names_by_position(chosen)
    if len(set(positions.values())) < len(positions):
        raise RulegenError(
            "Two positions have the same name. Give each its own with --feature-names."
        )
    statements = Statements(Scope(source, chosen, positions), comments)
    try:
        body = statements.of(chosen)
        features = infer_features(sorted(statements.tests, key=lambda test: test.line))
        features |= statements.scope.declared
        # As a condition, NaN is true and None is false.
        bare = {
            test.column: test.line
            for test in statements.tests
            if test.passing == "truthy" and test.column not in statements.scope.declared
        }
        numbers = {name: line for name, line in bare.items() if features[name].kind == "number"}
        for name in bare.keys() - {t.column for t in statements.tests if t.kind}:
            features[name] = replace(features[name], nan_is_largest=True)

        def lowering(test: Test, wanted: bool) -> In:
            feature = features[test.column]
            if not test.suits(feature.kind):
                raise LineError(
                    test.line,
                    f"{test.column!r} is tested as {test.kind} here, but as {feature.kind} "
                    "elsewhere. Compare it with values of one type.",
                )
            values = test.values_where(wanted, feature)
            if test.column in numbers:
                if nan.singling_out_nan(In(test.column, values)):
                    raise _unlike_any_number(test.column, numbers[test.column])
                values = nan.with_nan(values, test.on_nan is wanted)
            return In(test.column, values)

        root = Flow(lowering).draft(body)
    except RecursionError:
        raise RulegenError("An expression in it nests too deeply. Split it up.") from None
    tree = assemble(root, features.values(), comments.origin(name, "Python"))
    if numbers:
        tree = _with_nan_settled(tree, numbers)
    if statements.classes:
        tree = tree.replace(task="classification", classes=statements.classes)
        check_tree(tree)
    return tree


def _with_nan_settled(tree: Tree, lines: Mapping[str, int]) -> Tree:
    """In each of these columns, NaN must go the way of None or of the largest numbers."""
    splits = [node.conditions for node in tree.nodes]
    ranked = lines.keys() & set().union(*nan.telling_nan_from_null(splits))
    if apart := ranked & set().union(*map(nan.singling_out_nan, tree.conditions())):
        raise _unlike_any_number(min(apart), lines[min(apart)])
    features = [replace(f, nan_is_largest=True) if f.name in ranked else f for f in tree.features]
    tree = with_tests(tree, lambda test: nan.without_nan(test) if test.feature in lines else test)
    return tree.replace(features=tuple(features))


def _unlike_any_number(column: str, line: int) -> LineError:
    return LineError(
        line,
        f"{column!r} stands as a condition here, where NaN is true and None is false, and its "
        "other tests tell NaN from every number. Rules cannot hold that. Compare it with 0, and "
        "test for missing values with `is None` or `isna`.",
    )
