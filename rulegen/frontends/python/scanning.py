"""Find and read every rule-like function in a Python file."""

import ast
from collections.abc import Iterator

from rulegen.errors import RulegenError
from rulegen.frontends.found import FoundRules, Unread
from rulegen.frontends.python.importer import read_function
from rulegen.frontends.python.parser import PythonSource
from rulegen.frontends.source import GeneratedComments, LineError


def scan(text: str) -> Iterator[FoundRules | Unread]:
    if "def " not in text:
        return
    try:
        source = PythonSource(text)
    except RulegenError as error:
        yield Unread(error.line if isinstance(error, LineError) else 1, str(error))
        return
    comments = GeneratedComments(text)
    for function in ast.walk(source.module):
        if not isinstance(function, ast.FunctionDef) or not _is_rule_like(function):
            continue
        if comments.options is not None and function.name.startswith("_"):
            continue
        try:
            model = read_function(source, function, comments, {}, "")
        except RulegenError as error:
            yield Unread(
                error.line if isinstance(error, LineError) else function.lineno, str(error)
            )
        else:
            # Rules take None and NaN alike, where Python sends NaN on to the last branch.
            yield FoundRules(model, source.span(function), unwanted=frozenset({"dead-else"}))


def _is_rule_like(function: ast.FunctionDef) -> bool:
    """Whether it only chooses between constants, by two tests or more."""
    tests, answers, waiting = 0, 0, list(function.body)
    while waiting:
        match waiting.pop():
            case ast.If(_, body, otherwise):
                tests += 1
                waiting += body + otherwise
            case ast.Match(_, cases):
                tests += len(cases)
                waiting += [statement for case in cases for statement in case.body]
            case ast.Return(value) | ast.Assign([ast.Name()], value) | ast.AnnAssign(value=value):
                match value:
                    case ast.Call(ast.Attribute(_, "select"), [ast.List() | ast.Name(), _, *_]):
                        return True
                while isinstance(value, ast.IfExp):
                    tests, answers, value = (
                        tests + 1,
                        answers + _is_constant(value.body),
                        value.orelse,
                    )
                answers += _is_constant(value)
            case ast.Raise() | ast.Pass() | ast.Expr(ast.Constant()):
                pass
            case ast.Import() | ast.ImportFrom():
                pass
            case _:
                return False
    return tests > 1 and answers > 1


def _is_constant(node: ast.expr | None) -> bool:
    match node:
        case ast.Constant(value) | ast.UnaryOp(_, ast.Constant(value)):
            return value is not None
        case ast.List([_, *_] as items):
            return all(map(_is_constant, items))
    return False
