"""Lower a function's tests to conditions that mean what they mean in Python."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from rulegen.frontends.formulas import Lowering, Test, infer_features
from rulegen.frontends.nan import singling_out_nan, telling_nan_from_null, with_nan, without_nan
from rulegen.frontends.python.statements import Statements
from rulegen.frontends.source import LineError
from rulegen.ir.builder import LinkedNode, flatten
from rulegen.ir.conditions import In
from rulegen.ir.expr import result_kind
from rulegen.ir.schema import Feature
from rulegen.ir.tree import Tree


def lower_function(
    statements: Statements, build: Callable[[Lowering], Sequence[LinkedNode]]
) -> tuple[list[Tree], list[Feature]]:
    """`build` makes the trees, given how to lower each of the statements' tests."""
    features = _features(statements)
    # As a condition, NaN is true and None is false.
    bare = {
        test.column: test.line
        for test in statements.tests
        if test.passing == "truthy" and test.column not in statements.scope.declared
    }
    numbers = {name: line for name, line in bare.items() if features[name].kind == "number"}
    for name in bare.keys() - {t.column for t in statements.tests if t.kind} - numbers.keys():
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
            if singling_out_nan(In(test.column, values)):
                raise _unlike_any_number(test.column, numbers[test.column])
            values = with_nan(values, test.on_nan is wanted)
        return In(test.column, values)

    trees = [Tree(flatten(root)) for root in build(lowering)]
    if not numbers:
        return trees, [*features.values()]
    # In each of these columns, NaN must go the way of None or of the largest numbers.
    splits = [node.conditions for tree in trees for node in tree.nodes]
    ranked = numbers.keys() & set().union(*telling_nan_from_null(splits))
    if apart := ranked & set().union(*(singling_out_nan(x) for arms in splits for x in arms)):
        raise _unlike_any_number(min(apart), numbers[min(apart)])
    for name in ranked:
        features[name] = replace(features[name], nan_is_largest=True)
    return [*map(_without_nan, trees)], [*features.values()]


def _without_nan(tree: Tree) -> Tree:
    nodes = (replace(x, conditions=tuple(map(without_nan, x.conditions))) for x in tree.nodes)
    return Tree(tuple(nodes))


def _features(statements: Statements) -> dict[str, Feature]:
    scope = statements.scope
    features = infer_features(sorted(statements.tests, key=lambda test: test.line)) | scope.declared
    for name, sql in scope.derived.items():
        if name in features and sql.call and (kind := result_kind(sql.call)):
            features[name] = replace(features[name], kind=kind, expr=sql)
    # What is only read to derive another value is no feature.
    tested = {test.column for test in statements.tests}
    inputs = {column for sql in scope.derived.values() for column in sql.columns}
    return {name: each for name, each in features.items() if name in tested or name not in inputs}


def _unlike_any_number(column: str, line: int) -> LineError:
    return LineError(
        line,
        f"{column!r} stands as a condition here, where NaN is true and None is false, and its "
        "other tests tell NaN from every number. Rules cannot hold that. Compare it with 0, and "
        "test for missing values with `is None` or `isna`.",
    )
