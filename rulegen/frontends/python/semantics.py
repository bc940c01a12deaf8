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
from rulegen.ir.retyping import as_kind, with_tests
from rulegen.ir.schema import Feature
from rulegen.ir.tree import Tree
from rulegen.ir.values import boolean
from rulegen.syntax.calls import portable_sql


def lower_function(
    statements: Statements, build: Callable[[Lowering], Sequence[LinkedNode]]
) -> tuple[list[Tree], list[Feature]]:
    """`build` makes the trees, given how to lower each of the statements' tests.

    NaN is true as a condition, and is not None. Where that parts it from None in a column of
    numbers, it is ranked as the largest if it goes the way of those. Failing that, `is None`
    becomes a feature of its own.
    """
    features, scope = _features(statements), statements.scope
    _check_reads(statements)
    own = [test for test in statements.tests if test.column not in scope.declared]
    bare = {test.column: test.line for test in own if test.passing == "truthy"}
    with_none = {test.column for test in own if _is_none_test(test)} - scope.derived.keys()
    untyped = {test.column for test in own} - {test.column for test in own if test.kind}
    for name in untyped & bare.keys():
        features[name] = replace(features[name], nan_is_largest=True)
    # A column that is only tested for being missing may hold numbers.
    only_missing = (untyped - bare.keys()) & with_none
    features |= {name: Feature(name, "number") for name in only_missing}
    numbers = {name for name in with_none | bare.keys() if features[name].kind == "number"}
    apart, infinite = set[str](), set[str]()

    def lowering(test: Test, wanted: bool) -> Condition:
        name, feature = test.column, features[test.column]
        if not test.suits(feature.kind):
            raise LineError(
                test.line,
                f"{name!r} is tested as {test.kind} here, but as {feature.kind} "
                "elsewhere. Compare it with values of one type.",
            )
        if name in scope.declared and feature.kind == "number":
            test = replace(test, on_missing=test.on_nan)  # Its helper gives NaN, never None.
        values = test.values_where(wanted, feature)
        if name in apart and _is_none_test(test):
            is_none = In(_none_flag(name).name, boolean(True))
            rest = In(name, values.with_missing(not wanted))
            return any_of([rest, is_none]) if wanted else all_of([rest, negate(is_none)])
        if name in numbers and name not in apart:
            infinite.update(singling_out_nan(In(name, values)))
            values = values if name in infinite else with_nan(values, test.on_nan is wanted)
        return In(name, values)

    trees = [Tree(flatten(root)) for root in build(lowering)]
    if not numbers:
        return trees, [*features.values()]
    splits = [node.conditions for tree in trees for node in tree.nodes]
    ranked = numbers & set().union(*telling_nan_from_null(splits))
    singled_out = set[str]().union(*(singling_out_nan(x) for arms in splits for x in arms))
    apart |= infinite | (ranked & singled_out)
    if unfit := apart & bare.keys():
        raise _unlike_any_number(min(unfit), bare[min(unfit)])
    if apart:
        trees = [Tree(flatten(root)) for root in build(lowering)]
        features |= {flag.name: flag for flag in map(_none_flag, sorted(apart))}
    for name in ranked - apart:
        features[name] = replace(features[name], nan_is_largest=True)
    for name in only_missing - apart:
        features[name] = replace(features[name], kind="text")

    def settled(test: In) -> Condition:
        if test.feature in only_missing - apart:
            return In(test.feature, as_kind(test.values, features[test.feature]))
        return without_nan(test) if test.feature in numbers - apart else test

    return [*with_tests(Model((), tuple(trees)), settled).trees], [*features.values()]


def _is_none_test(test: Test) -> bool:
    return bool(test.on_missing) and not test.on_nan


def _none_flag(column: str) -> Feature:
    sql = portable_sql(Call("is_null", (ColumnRef(column),)), "python")
    return Feature(sql.text, "boolean", expr=sql)


def _check_reads(statements: Statements) -> None:
    """A cell may stand beside what a helper makes of it only where the tests cannot tell."""
    scope = statements.scope
    for name in sorted(scope.unread.keys() & scope.declared.keys()):
        feature = scope.declared[name]
        tests = (test for test in statements.tests if test.column == name)
        tells = feature.kind == "number" and any(x.on_missing != x.on_nan for x in tests)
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


def _unlike_any_number(column: str, line: int) -> LineError:
    return LineError(
        line,
        f"{column!r} stands as a condition here, where NaN is true and None is false, and its "
        "other tests tell NaN from every number. Rules cannot hold that. Compare it with 0, and "
        "test for missing values with `is None` or `isna`.",
    )
