"""Find and read every rule-like function in a Python file."""

import ast
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

from msgspec.structs import replace

from rulegen.errors import RulegenError
from rulegen.frontends.found import FoundRules, Unread, Written
from rulegen.frontends.logic import Formula, Junction, Not, Test, infer_features
from rulegen.frontends.python.cards import adds_up
from rulegen.frontends.python.choices import Statements
from rulegen.frontends.python.control_flow import ControlFlow
from rulegen.frontends.python.expressions import Constant, Scope, Symbol
from rulegen.frontends.python.importer import read_function
from rulegen.frontends.python.nodes import (
    assignment,
    bindings_in,
    called_name,
    is_logging,
    is_numpy,
    stored_names,
    walk,
)
from rulegen.frontends.python.parser import Located, PythonSource
from rulegen.frontends.python.printed_trees import (
    is_export_text,
    read_export_text,
    refuse_printed_tree,
)
from rulegen.frontends.python.semantics import with_nan_apart
from rulegen.frontends.source import GeneratedComments, LineError, refusing_deep_nesting
from rulegen.ir.builder import flatten
from rulegen.ir.conditions import Condition, In, all_of
from rulegen.ir.expr import ColumnRef, Sql
from rulegen.ir.model import Model
from rulegen.ir.schema import Feature
from rulegen.ir.tree import Span
from rulegen.ir.values import boolean, only_missing

_PURE = frozenset({"len", "round", "int", "float", "str", "min", "max", "sum", "lower", "upper"})


def scan(text: str) -> Iterator[FoundRules | Unread]:
    try:
        if is_export_text(text):
            yield FoundRules(read_export_text(text, "tree"), Span(1), fixable=False)
        if "def " not in text:
            refuse_printed_tree(text)
            return
        source = PythonSource(text)
    except RulegenError as error:
        hint = " If it is for a newer Python, run rulegen with that." * ("def " in text)
        yield Unread(error.line if isinstance(error, LineError) else 1, f"{error}{hint}")
        return
    comments, definitions = GeneratedComments(text), _definitions(source)
    for function in source.functions():
        is_rule_like = _is_rule_like(function)
        if comments.options is None:
            if not (is_rule_like or adds_up(function)):
                continue
        elif function.name.startswith("_") or not is_rule_like:
            continue
        span, written = source.span(function), _written(source, function, definitions)
        try:
            if is_rule_like:
                found = _read(source, function, comments)
            else:
                found = FoundRules(read_function(source, function, comments, "", []), fixable=False)
        except RulegenError as error:
            # Most functions that add are no scorecards, so one that is not read must look like one.
            if is_rule_like or _awards_points(function):
                yield Unread(getattr(error, "line", function.lineno), str(error), span, written)
        else:
            yield found._replace(span=span, written=written)


def _awards_points(function: ast.FunctionDef) -> bool:
    """Whether its tests add several constants, and not only ones, to one total."""
    added = defaultdict[str, list[float]](list)
    for test in (each for each in function.body if isinstance(each, ast.If)):
        for node in walk(test):
            match node:
                case ast.AugAssign(
                    ast.Name(total), ast.Add() | ast.Sub(), ast.Constant(int(x) | float(x))
                ):
                    added[total].append(x)
    return any(len(points) > 1 and {*points} != {1} for points in added.values())


def _definitions(source: PythonSource) -> dict[str, list[ast.stmt]]:
    """For each name, the statements of the module and its classes that may give it a value."""
    found = defaultdict[str, list[ast.stmt]](list)
    bodies = (x.body if isinstance(x, ast.ClassDef) else [x] for x in source.module.body)
    for statement in chain.from_iterable(bodies):
        names = [name for name, _ in bindings_in(statement, is_strict=False)]
        for name in names + (_mentioned(statement) if isinstance(statement, ast.Expr) else []):
            found[name].append(statement)
    return found


def _written(
    source: PythonSource, function: ast.FunctionDef, definitions: dict[str, list[ast.stmt]]
) -> Written:
    """Its text is its syntax tree, and those of the constants and helpers that it mentions."""
    parts: dict[ast.stmt, None] = {}
    waiting: list[ast.stmt] = [function]
    while waiting:
        if (part := waiting.pop()) not in parts:
            parts[part] = None
            waiting += (x for name in _mentioned(part) for x in definitions.get(name, ()))
    # `ast.dump` recurses, and a long chain of elif is too deep for it.
    words = (
        [*map(_word, value)] if isinstance(value, list) else _word(value)
        for part in parts
        for node in walk(part)
        for field, value in ast.iter_fields(node)
        if (node, field) != (function, "name")
    )
    owner = source.owners.get(function)
    name = f"{owner.name}.{function.name}" if owner else function.name
    return Written(name, text=" ".join(map(repr, words)))


def _word(value: object) -> object:
    return type(value).__name__ if isinstance(value, ast.AST) else value


def _mentioned(tree: ast.AST) -> list[str]:
    names = (getattr(node, "id", getattr(node, "attr", "")) for node in walk(tree))
    return [*dict.fromkeys(filter(None, names))]


def _removable_arms(source: PythonSource, function: ast.FunctionDef) -> Iterator[Span]:
    """The arms that can be cut out: what is left is still Python, and no call is lost."""
    for node in walk(function):
        if isinstance(node, ast.If) and not any(isinstance(x, ast.Call) for x in walk(node.test)):
            is_elif = source.lines[node.lineno - 1].lstrip().startswith("elif")
            if is_elif or (not node.orelse and node in function.body):
                yield source.span(node, node.body[-1])


@refusing_deep_nesting()
def _read(
    source: PythonSource, function: ast.FunctionDef, comments: GeneratedComments
) -> FoundRules:
    scope = _LenientScope(source, function, comments.options is not None)
    statements = Statements(scope, comments)
    body = statements.of(function)
    features = infer_features(statements.tests)
    for name, sql in scope.derived.items():
        if name in features:
            features[name] = replace(features[name], expr=sql)

    # For all that is known, these may read any column.
    for name in scope.unknown & features.keys():
        sql = Sql(name, "python", tuple(sorted(features.keys() - scope.unknown)))
        features[name] = replace(features[name], expr=sql)

    def lowering(test: Test, wanted: bool) -> Condition:
        feature = features[test.column]
        if test.suits(feature.kind):
            flag = Feature(f"isnan({test.column})", "boolean")
            if test.on_missing != test.on_nan:
                features[flag.name] = flag
            is_missing = In(test.column, only_missing(feature.ordered))
            is_none = all_of([is_missing, In(flag.name, ~boolean(True))])
            return with_nan_apart(test, wanted, feature, is_none)
        name = repr(replace(test, line=0))
        features[name] = Feature(name, "boolean")
        return In(name, boolean(wanted))

    nodes = flatten(ControlFlow(lowering).build(body))
    return FoundRules(
        Model.of(features.values(), nodes),
        removable_arms=set(_removable_arms(source, function)),
        labels={name: name.partition("  # ")[0] for name in features},
        is_exact=False,
    )


class _LenientScope(Scope):
    """What cannot be read is a column of its own, about which nothing is known."""

    lenient = True

    def __init__(self, source: PythonSource, function: ast.FunctionDef, generated: bool) -> None:
        super().__init__(source, function, source.names_by_position(function))
        # A name that is set again inside an `if` may have one of several meanings after it.
        stored = self.stores + Counter(self.parameters)
        nested = (
            name for each in function.body if not assignment(each) for name in stored_names(each)
        )
        self._reassigned = set() if generated else {name for name in nested if stored[name] > 1}
        self._bindings = 0
        self.unknown: set[str] = set()

    def bind(self, name: str, statement: ast.stmt, value: ast.expr, nested: bool) -> None:
        if name not in self._reassigned:
            super().bind(name, statement, value, nested)
        self._bindings += 1
        # A call that is given the row may change it.
        for call in (x for x in walk(value) if isinstance(x, ast.Call)):
            if called_name(call) not in (*_PURE, "get"):
                given = [
                    *call.args,
                    *(x.value for x in call.keywords),
                    getattr(call.func, "value", call),
                ]
                self.rows -= {x.id for x in given if isinstance(x, ast.Name)}

    def meaning(self, node: ast.expr) -> Symbol:
        with suppress(LineError):
            if not (isinstance(node, ast.Name) and node.id in self._reassigned):
                return super().meaning(node)
        parts = list(walk(node))
        repeats = all(
            called_name(part) in _PURE
            if isinstance(part, ast.Call)
            else getattr(part, "id", None) not in self._reassigned
            for part in parts
        )
        # The suffix keeps it apart from the same text elsewhere, which may have another value.
        mark = self._bindings if repeats else (node.lineno, node.col_offset)
        name = f"{ast.unparse(node)}  # {mark}"
        self.unknown.add(name)
        return ColumnRef(name)

    def as_formula(self, meaning: Symbol, node: ast.expr) -> Formula:
        if isinstance(meaning, Constant) and not isinstance(node, ast.Constant):
            meaning = ColumnRef(ast.unparse(node))  # A switch, such as DEBUG, is there to change.
        found = super().as_formula(meaning, node)
        return _and_unknown(found, "bool({})") if isinstance(meaning, ColumnRef) else found

    def compare(self, node: Located, left: Symbol, operator: ast.cmpop, right: Symbol) -> Formula:
        found = super().compare(node, left, operator, right)
        test = found.part if isinstance(found, Not) else found
        if not (isinstance(operator, ast.Is | ast.IsNot) and getattr(test, "kind", None)):
            return found
        exact = _and_unknown(test, "isinstance({}, bool)")
        return exact if test is found else Not(exact)


def _and_unknown(test: Formula, pattern: str) -> Formula:
    """A value of another type than the constants show may be false, or equal True as 1 does."""
    assert isinstance(test, Test)
    flag = Test(pattern.format(test.column), "boolean", boolean(True), False, line=test.line)
    return Junction(True, (test, flag))


def _is_rule_like(function: ast.FunctionDef) -> bool:
    """Whether it does nothing but choose an answer, by comparisons."""
    compares, answers, waiting = False, 0, list(function.body)
    returned = getattr(getattr(function.body[-1], "value", None), "id", None)
    while waiting:
        match statement := waiting.pop():
            case ast.If(test, body, otherwise):
                compares |= any(isinstance(part, ast.Compare) for part in walk(test))
                waiting += body + otherwise
            case ast.Match(_, cases) if all(_is_plain(case.pattern) for case in cases):
                compares = True
                waiting += [each for case in cases for each in case.body]
            case ast.Assign([ast.Subscript()], ast.Call() as call) if _is_select(call):
                compares, answers = True, answers + 2
            case (
                ast.Return(value)
                | ast.Assign([ast.Name()], value)
                | ast.AnnAssign(ast.Name(), _, value)
            ):
                chooses = isinstance(value, ast.IfExp) or (
                    isinstance(value, ast.Call) and _is_select(value)
                )
                if isinstance(statement, ast.Return) or returned in stored_names(statement):
                    compares, answers = compares or chooses, answers + 1 + chooses
            case ast.Raise() | ast.Assert() | ast.Pass() | ast.Expr(ast.Constant()):
                pass
            case ast.Import() | ast.ImportFrom():
                pass
            case _ if not is_logging(statement):
                return False
    if not (compares and answers > 1):
        return False
    # A result that is read on the way is built up in steps, not chosen.
    mentions = sum(getattr(node, "id", 0) == returned for node in walk(function))
    stores = stored_names(function).count(returned or "")
    return not stores or mentions == stores + 1


def _is_plain(pattern: ast.pattern) -> bool:
    match pattern:
        case ast.MatchOr(patterns):
            return all(map(_is_plain, patterns))
        case ast.MatchValue(ast.Constant()) | ast.MatchSingleton() | ast.MatchAs(None, None):
            return True
    return False


def _is_select(call: ast.Call) -> bool:
    return is_numpy(call, "select") and all(
        isinstance(x, ast.List | ast.Name) for x in call.args[:2]
    )
