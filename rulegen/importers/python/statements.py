"""A function's statements as choices and answers."""

import ast
import math
from collections.abc import Sequence

from rulegen.importers.formulas import Formula, Junction, Test, tests_in
from rulegen.importers.python.constants import assignment
from rulegen.importers.python.expressions import Column, Constant, Meaning, Scope
from rulegen.importers.python.flow import Branch, Choice, Give, Statement
from rulegen.ir.nodes import Answer


class Statements:
    """Reads one function. `tests` gathers every test in it, from which columns get their types."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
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
            case ast.If():
                branches, rest = [], [node]
                while len(rest) == 1 and isinstance(link := rest[0], ast.If):
                    test = self.scope.formula(link.test)
                    branches.append(Branch(test, self._block(link.body), link.lineno))
                    rest = link.orelse  # type: ignore[assignment]
                return self._choice(branches, self._block(rest))
            case ast.Return(ast.expr() as value):
                return None if self._assigning else self._answer(value)
            case ast.Return() | ast.Raise():
                return None if self._assigning else Give(None, node.lineno)
            case ast.Match(subject, cases):
                return self._match(self.scope.meaning(subject), cases)
            case ast.Pass() | ast.Expr(ast.Constant()) | ast.Import() | ast.AnnAssign(value=None):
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

    def _match(self, subject: Meaning, cases: list[ast.match_case]) -> Choice | None:
        branches = []
        for case in cases:
            test = self._pattern(subject, case.pattern)
            if case.guard:
                test = Junction(True, (test, self.scope.formula(case.guard)))
            branches.append(Branch(test, self._block(case.body), case.pattern.lineno))
        return self._choice(branches, [])

    def _pattern(self, subject: Meaning, pattern: ast.pattern) -> Formula:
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

    def _answer(self, node: ast.expr) -> Statement | None:
        branches = []
        while isinstance(node, ast.IfExp):
            test = self.scope.formula(node.test)
            branches.append(Branch(test, self._answers(node.body), node.lineno))
            node = node.orelse
        if branches:
            return self._choice(branches, self._answers(node))
        meaning, line = self.scope.meaning(node), node.lineno
        if isinstance(meaning, Constant):
            value = meaning.value
            if isinstance(value, Answer | None) and value == value and value not in _INFINITIES:
                return Give(value, line)
        # `a or b` gives one of its operands, which is a boolean only if each is a comparison.
        elif not isinstance(meaning, Column) and _is_boolean(meaning):
            return self._choice([Branch(meaning, [Give(True, line)], line)], [Give(False, line)])
        raise self.scope.refuse(node, "An answer is text, a finite number, a boolean or None.")

    def _answers(self, node: ast.expr) -> list[Statement]:
        return [found] if (found := self._answer(node)) else []


_INFINITIES = (math.inf, -math.inf)


def _is_boolean(formula: Formula) -> bool:
    if isinstance(formula, Junction):
        return all(map(_is_boolean, formula.parts))
    return (
        formula.passing != "truthy" if isinstance(formula, Test) else not isinstance(formula, bool)
    )
