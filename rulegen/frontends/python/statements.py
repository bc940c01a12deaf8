"""A function's statements as choices and answers."""

import ast
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from rulegen.frontends.assembly import is_answer
from rulegen.frontends.formulas import Formula, Junction, Test, tests_in
from rulegen.frontends.python.constants import assignment
from rulegen.frontends.python.control_flow import Branch, Choice, Statement
from rulegen.frontends.python.expressions import ColumnRef, Constant, Scope, Symbol
from rulegen.frontends.source import GeneratedComments
from rulegen.ir.tree import Answer, Node


class Statements:
    """Reads one function. `tests` gathers every test in it, from which columns get their types.

    `classes` are the labels, if it returns their probabilities.
    """

    def __init__(self, scope: Scope, comments: GeneratedComments) -> None:
        self.scope = scope
        self.comments = comments
        self._span = scope.source.span
        self.classes: tuple[Answer, ...] = ()
        self.tests: list[Test] = []
        self._result: str | None = None
        self._assigning = False

    def of(self, function: ast.FunctionDef) -> list[Statement]:
        if function.decorator_list:
            raise self.scope.refuse(function.decorator_list[0], "Remove the decorator.")
        *body, last = function.body
        match last:
            case ast.Return(ast.Name(name)) if name not in self.scope.parameters and any(
                isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Store)
                for node in ast.walk(function)
            ):
                # An early return beats any value of the variable, and its last value the others.
                self._result = name
                returned = self._block(body)
                self._assigning = True
                return returned + self._block(body)
        return self._block(function.body)

    def _block(self, body: Sequence[ast.stmt]) -> list[Statement]:
        found = [each for each in map(self._statement, body) if each is not None]
        return found[::-1] if self._assigning else found

    def _statement(self, node: ast.stmt) -> Statement | None:
        match node:
            # How rulegen reads a column: the helper is called only for a value of another type.
            case ast.If(
                ast.Compare(ast.Call(ast.Name("type"), [ast.NamedExpr(ast.Name(name), cell)])),
                [ast.Assign([ast.Name(same)], ast.Call(reader, [_, key]) as call)],
                [],
            ) if name == same:
                self.scope.bind(
                    name, node, ast.copy_location(ast.Call(reader, [cell, key], []), call)
                )
                return None
            case ast.If():
                branches = []
                rest: Sequence[ast.stmt] = [node]
                while len(rest) == 1 and isinstance(link := rest[0], ast.If):
                    test = self.scope.formula(link.test)
                    branches.append(
                        Branch(test, self._block(link.body), self._span(link, link.body[-1]))
                    )
                    rest = link.orelse
                return self._choice(branches, self._block(rest))
            case ast.Return(ast.expr() as value):
                return None if self._assigning else self._returned(value, node.lineno)
            case ast.Return() | ast.Raise():
                return None if self._assigning else Node(span=self._span(node))
            case ast.Match(subject, cases):
                return self._match(self.scope.meaning(subject), cases)
            case ast.Pass() | ast.Expr(ast.Constant()) | ast.Import() | ast.ImportFrom():
                return None
            case ast.AnnAssign(value=None):
                return None
        if (assigned := assignment(node)) is None:
            raise self.scope.refuse(node, "Rules are made of if, match, return and assignments.")
        name, value = assigned
        if name == self._result:
            return self._answer(value) if self._assigning else None
        self.scope.bind(name, node, value)
        return None

    def _choice(self, branches: list[Branch], otherwise: list[Statement]) -> Choice | None:
        if not (otherwise or any(branch.body for branch in branches)):
            return None
        self.tests += [test for branch in branches for test in tests_in(branch.test)]
        return Choice(branches, otherwise)

    def _match(self, subject: Symbol, cases: list[ast.match_case]) -> Choice | None:
        branches = []
        for case in cases:
            test = self._pattern(subject, case.pattern)
            if case.guard:
                test = Junction(True, (test, self.scope.formula(case.guard)))
            branches.append(
                Branch(test, self._block(case.body), self._span(case.pattern, case.body[-1]))
            )
        return self._choice(branches, [])

    def _pattern(self, subject: Symbol, pattern: ast.pattern) -> Formula:
        match pattern:
            case ast.MatchValue(value):
                return self.scope.compare(pattern, subject, ast.Eq(), self.scope.meaning(value))
            case ast.MatchSingleton(singleton):
                return self.scope.compare(pattern, subject, ast.Is(), Constant(singleton))
            case ast.MatchOr(patterns):
                return Junction(False, tuple(self._pattern(subject, each) for each in patterns))
            case ast.MatchAs(None, None):
                return True
        raise self.scope.refuse(pattern, "Match constants, or _.")

    def _returned(self, value: ast.expr, line: int) -> Statement | None:
        gives_shares = self.comments.option("output") == "probabilities"
        found = self._shares(value) if gives_shares else self._answer(value)
        if isinstance(found, Node) and (reason := self.comments.reason_above(line)):
            return replace(found, override=reason)
        return found

    def _shares(self, node: ast.expr) -> Node:
        match node:
            case ast.Constant(None):
                return Node(span=self._span(node))
            case ast.Dict([_, *_] as keys, values):
                labels = tuple(self._constant(key or node) for key in keys)
                shares = tuple(map(self._constant, values))
                self.classes = self.classes or labels
                if labels == self.classes and all(type(each) is float for each in shares):
                    likeliest = labels[shares.index(max(shares))]
                    return Node(answer=likeliest, span=self._span(node), probabilities=shares)
        raise self.scope.refuse(node, "Give a probability for each label, in the same order.")

    def _constant(self, node: ast.expr) -> Any:
        meaning = self.scope.meaning(node)
        if isinstance(meaning, Constant) and is_answer(meaning.value):
            return meaning.value
        raise self.scope.refuse(node, "An answer is text, a finite number, a boolean or None.")

    def _answer(self, node: ast.expr) -> Statement | None:
        branches = []
        while isinstance(node, ast.IfExp):
            test = self.scope.formula(node.test)
            branches.append(Branch(test, self._answers(node.body), self._span(node, node.test)))
            node = node.orelse
        if branches:
            return self._choice(branches, self._answers(node))
        meaning, span = self.scope.meaning(node), self._span(node)
        if isinstance(meaning, ColumnRef | Constant) or not _is_boolean(meaning):
            return Node(answer=self._constant(node), span=span)
        yes, no = Node(answer=True, span=span), Node(answer=False, span=span)
        return self._choice([Branch(meaning, [yes], span)], [no])

    def _answers(self, node: ast.expr) -> list[Statement]:
        return [found] if (found := self._answer(node)) else []


def _is_boolean(formula: Formula) -> bool:
    """`a or b` gives one of its operands, which is a boolean only if each is a comparison."""
    if isinstance(formula, Junction):
        return all(map(_is_boolean, formula.parts))
    return (
        formula.passing != "truthy" if isinstance(formula, Test) else not isinstance(formula, bool)
    )
