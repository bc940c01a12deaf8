"""Lower a function's tests to conditions that mean what they mean in Python."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from rulegen.frontends.logic import Lowering, Test, infer_features
from rulegen.frontends.nan import singling_out_nan, telling_nan_from_null, with_nan, without_nan
from rulegen.frontends.python.choices import Statements
from rulegen.frontends.source import LineError
from rulegen.ir.builder import LinkedNode, flatten
from rulegen.ir.conditions import Condition, In, all_of, any_of, negate
from rulegen.ir.expr import Call, ColumnRef, result_kind
from rulegen.ir.model import Model
from rulegen.ir.retyping import with_tests
from rulegen.ir.schema import Feature
from rulegen.ir.tree import Tree
from rulegen.ir.values import NumberSet, boolean, size
from rulegen.syntax.calls import portable_sql


def lower_function(
    statements: Statements, build: Callable[[Lowering], Sequence[LinkedNode]]
) -> tuple[list[Tree], list[Feature]]:
    """`build` makes the trees, given how to lower each of the statements' tests.

    NaN is true as a condition, and is not None. Where that parts it from None, it is taken for the
    largest number, True or unlisted text if it goes the way of those. Failing that, `is None`
    becomes a feature of its own.
    """
    features = _features(statements)
    _check_reads(statements)
    as_run = _none_and_nan(statements, features)
    told = {x.column for x in map(as_run, statements.tests) if x.on_missing != x.on_nan}
    apart, infinite = set[str](), set[str]()

    def lowering(test: Test, wanted: bool) -> Condition:
        name, feature = test.column, features[test.column]
        if not test.suits(feature.kind):
            raise LineError(
                test.line,
                f"{name!r} is tested as {test.kind} here, but as {feature.kind} "
                "elsewhere. Compare it with values of one type.",
            )
        test = as_run(test)
        values = test.values_where(wanted, feature)
        if name in apart:
            return with_nan_apart(test, wanted, feature, In(_none_flag(name).name, boolean(True)))
        if name in told and feature.ordered:
            infinite.update(singling_out_nan(In(name, values)))
        is_followed = name in told and name not in infinite
        return In(name, with_nan(values, test.on_nan is wanted) if is_followed else values)

    trees = [Tree(flatten(root)) for root in build(lowering)]
    if not told:
        return trees, [*features.values()]
    splits = [node.conditions for tree in trees for node in tree.nodes]
    parting = told & set().union(*telling_nan_from_null(splits))
    unranked = set[str]().union(*(singling_out_nan(x) for arms in splits for x in arms))
    apart |= infinite | {x for x in parting if x in unranked or features[x].kind == "date"}
    if apart:
        trees = [Tree(flatten(root)) for root in build(lowering)]
    for name in parting | apart:
        features[name] = replace(
            features[name], nan_is_largest=name not in apart, nan_in_frames=True
        )

    def settled(test: In) -> In:
        return without_nan(test) if test.feature in told and test.feature not in apart else test

    trees = [*with_tests(Model((), tuple(trees)), settled).trees]
    return trees, [*features.values(), *map(_none_flag, sorted(apart))]


def with_nan_apart(test: Test, wanted: bool, feature: Feature, is_none: Condition) -> Condition:
    """`is_none` tells which of the missing values are None, and not NaN."""
    values = test.values_where(wanted, feature).with_missing(test.on_nan is wanted)
    rest = In(feature.name, values)
    if test.on_missing == test.on_nan:
        return rest
    return all_of([rest, negate(is_none)]) if values.missing else any_of([rest, is_none])


def _none_and_nan(statements: Statements, features: dict[str, Feature]) -> Callable[[Test], Test]:
    """How a test goes where only one of the two can reach it."""
    scope, tests = statements.scope, statements.tests
    # A helper gives NaN for any missing number, and None for any other missing value.
    read = {x.name for x in scope.declared.values() if x.kind != "text" or not x.nan_is_largest}
    read |= scope.derived.keys()
    # `None < 1` raises, so these take no None unless they look for it.
    ordered = {x.column for x in tests if isinstance(x.passing, NumberSet) and size(x.passing) == 1}
    ordered -= {x.column for x in tests if x.passing == "truthy" or (x.on_missing and not x.on_nan)}

    def as_run(test: Test) -> Test:
        name = test.column
        if name in read and features[name].kind != "number":
            return replace(test, on_nan=test.on_missing)
        return replace(test, on_missing=test.on_nan) if name in read or name in ordered else test

    return as_run


def _none_flag(column: str) -> Feature:
    sql = portable_sql(Call("is_null", (ColumnRef(column),)), "python")
    return Feature(sql.text, "boolean", expr=sql, nan_in_frames=True)


def _check_reads(statements: Statements) -> None:
    """A cell may stand beside what a helper makes of it only where the tests cannot tell."""
    scope = statements.scope
    for name in sorted(scope.unread.keys() & scope.declared.keys()):
        feature = scope.declared[name]
        tests = (test for test in statements.tests if test.column == name)
        tells = any(x.on_missing != x.on_nan for x in tests)
        if tells or feature.expr or feature.nan_is_largest:
            raise scope.refuse(scope.unread[name], "Use the variable that the column is read into.")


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
