"""Import a Python function of if and return statements as a model."""

import ast
from collections.abc import Mapping

from msgspec.structs import replace

from rulegen.errors import RulegenError, option
from rulegen.frontends.assembly import assemble
from rulegen.frontends.formulas import Test, infer_features
from rulegen.frontends.nan import singling_out_nan, telling_nan_from_null, with_nan, without_nan
from rulegen.frontends.python.control_flow import ControlFlow
from rulegen.frontends.python.expressions import Scope
from rulegen.frontends.python.parser import PythonSource
from rulegen.frontends.python.printed_trees import is_export_text, read_export_text
from rulegen.frontends.python.statements import Statements
from rulegen.frontends.source import GeneratedComments, LineError
from rulegen.ir.conditions import In
from rulegen.ir.expr import result_kind
from rulegen.ir.model import Model
from rulegen.ir.retyping import with_tests
from rulegen.ir.schema import Feature
from rulegen.ir.validate import validate
from rulegen.options import LoadOptions, as_list


def read(text: str, name: str, options: LoadOptions) -> Model:
    function, feature_names = options.get("function"), as_list(options.get("feature_names"))
    if is_export_text(text):
        return read_export_text(text, name)
    if "def score(input):" in text and "def add_vectors(" in text:
        raise RulegenError(
            "It is a forest as m2cgen writes one, which is not read. Import the fitted model."
        )
    source = PythonSource(text)
    comments = GeneratedComments(text)
    chosen = source.function(function or comments.option("name"))
    positions = dict(enumerate(feature_names)) or source.names_by_position(chosen)
    return read_function(source, chosen, comments, positions, name)


def read_function(
    source: PythonSource,
    chosen: ast.FunctionDef,
    comments: GeneratedComments,
    positions: Mapping[int, str],
    name: str,
) -> Model:
    if len(set(positions.values())) < len(positions):
        raise RulegenError(
            f"Two positions have the same name. Give each its own with {option('feature_names')}."
        )
    statements = Statements(Scope(source, chosen, positions), comments)
    try:
        body = statements.of(chosen)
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

        root = ControlFlow(lowering).build(body)
    except RecursionError:
        raise RulegenError("An expression in it nests too deeply. Split it up.") from None
    model = assemble(root, features.values(), comments.origin(name, "Python"))
    if numbers:
        model = _with_nan_settled(model, numbers)
    if statements.classes:
        model = model.replace(task="classification", classes=statements.classes)
        validate(model)
    return model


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


def _with_nan_settled(model: Model, lines: Mapping[str, int]) -> Model:
    """In each of these columns, NaN must go the way of None or of the largest numbers."""
    splits = [node.conditions for node in model.tree.nodes]
    ranked = lines.keys() & set().union(*telling_nan_from_null(splits))
    if apart := ranked & set().union(*map(singling_out_nan, model.conditions())):
        raise _unlike_any_number(min(apart), lines[min(apart)])
    features = [replace(f, nan_is_largest=True) if f.name in ranked else f for f in model.features]
    model = with_tests(model, lambda test: without_nan(test) if test.feature in lines else test)
    return model.replace(features=tuple(features))


def _unlike_any_number(column: str, line: int) -> LineError:
    return LineError(
        line,
        f"{column!r} stands as a condition here, where NaN is true and None is false, and its "
        "other tests tell NaN from every number. Rules cannot hold that. Compare it with 0, and "
        "test for missing values with `is None` or `isna`.",
    )
