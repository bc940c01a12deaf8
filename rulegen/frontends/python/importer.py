"""Import a Python rule file: parse it, and pick the function that holds the rules."""

import ast
import re
import warnings
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from rulegen.errors import RulegenError, listing, unknown
from rulegen.frontends.assembly import assemble
from rulegen.frontends.formulas import Test, infer_features
from rulegen.frontends.python.control_flow import ControlFlow
from rulegen.frontends.python.expressions import Scope
from rulegen.frontends.python.statements import Statements
from rulegen.frontends.source import GeneratedComments, LineError, excerpt, split_lines
from rulegen.frontends.sql import semantics
from rulegen.ir.conditions import In
from rulegen.ir.model import Model
from rulegen.ir.retyping import with_tests
from rulegen.ir.validate import validate

_USUAL_NAMES = ("decide", "findDecision")
_EARLY_HEADER = re.compile(r"^def findDecision\((.+)\)[ \t]*:", re.MULTILINE)
_POSITION = re.compile(r"(?:#|,)\s*\w+\[(\d{1,6})\]: ")


class PythonSource:
    """A parsed file. `spellings` has the real name behind each stand-in for a parameter."""

    def __init__(self, text: str) -> None:
        self.lines = split_lines(text)
        self.spellings: dict[str, str] = {}
        text = "\n".join(self.lines)
        header = _EARLY_HEADER.search(text)
        try:
            self.module = self._parse(text)
        except LineError:
            if header is None:
                raise
            self.module = self._parse(self._with_stand_ins(text, header))

    def function(self, name: str | None) -> ast.FunctionDef:
        found = {node.name: node for node in self.module.body if isinstance(node, ast.FunctionDef)}
        if not found:
            raise RulegenError(
                "It has no function at the top level. Rules are a function of if and return "
                "statements; name a file that holds SQL .sql."
            )
        if name is not None:
            if name not in found:
                raise unknown("function", name, found)
            return found[name]
        public = [each for each in found if not each.startswith("_")] or list(found)
        candidates = [each for each in _USUAL_NAMES if each in found] or public
        if len(candidates) > 1:
            raise RulegenError(
                f"It has several functions: {listing(candidates)}. Choose one with --function."
            )
        return found[candidates[0]]

    def names_by_position(self, function: ast.FunctionDef) -> dict[int, str]:
        """What ChefBoost's comment says: `#obj[0]: Outlook, obj[1]: Temp.`"""
        _, *pieces = _POSITION.split(self.lines[function.lineno - 1])
        return {int(at): name.strip() for at, name in zip(pieces[::2], pieces[1::2])}

    def quote(self, node: ast.expr | ast.stmt | ast.pattern) -> str:
        """A construct as it was written, or its first line."""
        line = self.lines[node.lineno - 1].encode()
        if self.spellings:
            return excerpt(line.decode())
        stop = node.end_col_offset if node.end_lineno == node.lineno else None
        return excerpt(line[node.col_offset : stop].decode(errors="replace"))

    def _with_stand_ins(self, text: str, header: re.Match[str]) -> str:
        """Early ChefBoost used column names such as `Temp.` as parameters, which is not Python."""
        names = [name.strip() for name in header[1].split(",")]
        stand_ins = {name: f"_{position}" for position, name in enumerate(names)}
        self.spellings = {stand_in: name for name, stand_in in stand_ins.items()}
        longest_first = "|".join(map(re.escape, sorted(stand_ins, key=len, reverse=True)))
        tested = re.compile(rf"^([ \t]*(?:el)?if[ \t]+)({longest_first})(?=[ \t]*[<>=])", re.M)
        body = tested.sub(lambda test: test[1] + stand_ins[test[2]], text[header.end(1) :])
        return text[: header.start(1)] + ", ".join(self.spellings) + body

    def _parse(self, text: str) -> ast.Module:
        if "\0" in text:
            raise LineError(text.count("\n", 0, text.index("\0")) + 1, "It holds a NUL. Remove it.")
        try:
            # Such as "invalid escape sequence", which is for whoever runs the file.
            with warnings.catch_warnings(action="ignore"):
                return ast.parse(text)
        except SyntaxError as error:
            line = min(error.lineno or 1, len(self.lines))
            cause = error.msg
            if cause.startswith("expected an indented block after function"):
                cause = "the function has no body"
            raise LineError(
                line,
                f"Python cannot read {excerpt(self.lines[line - 1])}: {cause}. Mend the file.",
            ) from None
        except (RecursionError, MemoryError):
            raise RulegenError(
                "It nests more deeply than Python can read. Write a long elif chain as separate "
                "if statements."
            ) from None


def read_python(
    text: str, name: str, function: str | None, feature_names: Sequence[str] | None
) -> Model:
    source = PythonSource(text)
    comments = GeneratedComments(text)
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
                if semantics.singling_out_nan(In(test.column, values)):
                    raise _unlike_any_number(test.column, numbers[test.column])
                values = semantics.with_nan(values, test.on_nan is wanted)
            return In(test.column, values)

        root = ControlFlow(lowering).draft(body)
    except RecursionError:
        raise RulegenError("An expression in it nests too deeply. Split it up.") from None
    model = assemble(root, features.values(), comments.origin(name, "Python"))
    if numbers:
        model = _with_nan_settled(model, numbers)
    if statements.classes:
        model = model.replace(task="classification", classes=statements.classes)
        validate(model)
    return model


def _with_nan_settled(model: Model, lines: Mapping[str, int]) -> Model:
    """In each of these columns, NaN must go the way of None or of the largest numbers."""
    splits = [node.conditions for node in model.tree.nodes]
    ranked = lines.keys() & set().union(*semantics.telling_nan_from_null(splits))
    if apart := ranked & set().union(*map(semantics.singling_out_nan, model.conditions())):
        raise _unlike_any_number(min(apart), lines[min(apart)])
    features = [replace(f, nan_is_largest=True) if f.name in ranked else f for f in model.features]
    model = with_tests(
        model, lambda test: semantics.without_nan(test) if test.feature in lines else test
    )
    return model.replace(features=tuple(features))


def _unlike_any_number(column: str, line: int) -> LineError:
    return LineError(
        line,
        f"{column!r} stands as a condition here, where NaN is true and None is false, and its "
        "other tests tell NaN from every number. Rules cannot hold that. Compare it with 0, and "
        "test for missing values with `is None` or `isna`.",
    )
