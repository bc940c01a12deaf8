"""A function's statements as choices and answers."""

import ast
import math
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from rulegen.frontends.assembly import is_answer
from rulegen.frontends.logic import Formula, Junction, Test, tests_in
from rulegen.frontends.python.control_flow import Branch, Choice, Statement
from rulegen.frontends.python.expressions import Constant, Items, Scope, Symbol, Value, is_boolean
from rulegen.frontends.python.nodes import (
    assignment,
    column_read,
    elif_chain,
    is_loaded,
    is_logging,
    is_numpy,
)
from rulegen.frontends.source import GeneratedComments
from rulegen.ir.tree import Answer, Node

_HARMLESS_DECORATORS = ("staticmethod", "classmethod", "property", "np.vectorize")
_ANSWERS = "An answer is text, a finite number, a boolean or None."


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
        self._outermost: set[ast.stmt] = set()

    def _enter(self, function: ast.FunctionDef) -> None:
        for decorator in function.decorator_list:
            if ast.unparse(decorator) not in _HARMLESS_DECORATORS and not self.scope.lenient:
                raise self.scope.refuse(decorator, "Remove the decorator.")
        self._outermost = set(function.body)

    def of(self, function: ast.FunctionDef) -> list[Statement]:
        self._enter(function)
        *body, last = _returning_its_column(function.body, self.scope.parameters)
        match last:
            case ast.Return(ast.Name(name)) if (
                self.scope.stores[name] and name not in self.scope.parameters
            ):
                # First match wins, so early returns come first, then assignments from the last.
                self._result = name
                returned = self._block(body)
                self._assigning = True
                self.scope.reset()
                return returned + self._block(body)
        return self._block([*body, last])

    def _block(self, body: Sequence[ast.stmt]) -> list[Statement]:
        found = [each for each in map(self._statement, body) if each is not None]
        return found[::-1] if self._assigning else found

    def _statement(self, node: ast.stmt) -> Statement | None:
        match node:
            case ast.If() if read := column_read(node):
                self.scope.bind(read[0], node, read[1], node not in self._outermost)
                return None
            case ast.If():
                links, rest = elif_chain(node)
                branches = [
                    Branch(
                        self.scope.formula(x.test), self._block(x.body), self._span(x, x.body[-1])
                    )
                    for x in links
                ]
                return self._choice(branches, self._block(rest))
            case ast.Return(ast.expr() as value):
                return None if self._assigning else self._returned(value, node.lineno)
            case ast.Return() | ast.Raise():
                return None if self._assigning else Node(span=self._span(node))
            case ast.Assert() if self.scope.lenient:
                return None  # It is meant never to fail, so that is no finding.
            case ast.Assert(test):
                fails = ast.copy_location(ast.UnaryOp(ast.Not(), test), test)
                raises = ast.copy_location(ast.Raise(), node)
                return self._statement(ast.copy_location(ast.If(fails, [raises], []), node))
            case ast.Match(subject, cases):
                return self._match(self.scope.meaning(subject), cases)
            case ast.Pass() | ast.Expr(ast.Constant()) | ast.Import() | ast.ImportFrom():
                return None
            case ast.Expr() if is_logging(node):
                return None
            case ast.AnnAssign(value=None):
                return None
            case ast.Assign([ast.Subscript(ast.Name(row), ast.Constant(str(column)))], value) if (
                row in self.scope.rows and node in self._outermost
            ):
                self.scope.cells[column] = self.scope.meaning(value)
                return None
        if (assigned := assignment(node)) is None:
            raise self.scope.refuse(node, "Rules are made of if, match, return and assignments.")
        name, value = assigned
        if name == self._result:
            return self._answer(value) if self._assigning else None
        if not (isinstance(value, ast.JoinedStr) and name in _messages(self.scope.function)):
            self.scope.bind(name, node, value, node not in self._outermost)
        return None

    def _choice(self, branches: list[Branch], otherwise: list[Statement]) -> Choice | None:
        if not (otherwise or any(branch.body for branch in branches)):
            return None
        self.tests += [test for branch in branches for test in tests_in(branch.test)]
        return Choice(branches, otherwise)

    def _match(self, subject: Symbol, cases: list[ast.match_case]) -> Choice | None:
        branches = []
        for case in cases:
            test = self._case_test(subject, case)
            branches.append(
                Branch(test, self._block(case.body), self._span(case.pattern, case.body[-1]))
            )
        return self._choice(branches, [])

    def _case_test(self, subject: Symbol, case: ast.match_case) -> Formula:
        test = self._pattern(subject, case.pattern)
        return Junction(True, (test, self.scope.formula(case.guard))) if case.guard else test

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

    def _listed_shares(self, node: ast.expr, shares: tuple[Any, ...]) -> Node:
        """The probabilities of the classes 0, 1 and so on, which is how m2cgen answers."""
        self.classes = self.classes or tuple(range(len(shares)))
        usable = all(type(each) in (int, float) and 0 <= each <= 1 for each in shares)
        if not (usable and len(shares) == len(self.classes) > 1 and abs(sum(shares) - 1) < 0.01):
            raise self.scope.refuse(node, "A list must hold a probability for each class.")
        likeliest, span = shares.index(max(shares)), self._span(node)
        return Node(answer=likeliest, span=span, probabilities=tuple(map(float, shares)))

    def _selected(self, call: ast.Call) -> Statement | None:
        """`np.select`, which takes the first condition that holds, as a CASE does."""
        names = ("condlist", "choicelist", "default")
        given = dict(zip(names, call.args)) | {str(each.arg): each.value for each in call.keywords}
        tests, answers = (self._items(given.get(name, call)) for name in names[:2])
        if len(tests) != len(answers):
            raise self.scope.refuse(call, "Give as many choices as conditions.")
        branches = [
            Branch(self.scope.as_formula(*test), [self._leaf(*answer)], self._span(test[1]))
            for test, answer in zip(tests, answers)
        ]
        if "default" in given:
            return self._choice(branches, self._answers(given["default"]))
        # NumPy's own default is 0, which it refuses to put among text.
        numeric = all(type(getattr(symbol, "value", "")) in (int, float) for symbol, _ in answers)
        return self._choice(branches, [Node(answer=0, span=self._span(call))] * numeric)

    def _items(self, node: ast.expr) -> list[tuple[Symbol, ast.expr]]:
        match self.scope.meaning(node):
            case Items(symbols, nodes):
                return list(zip(symbols, nodes))
            case Constant(tuple(values)):
                return [(Constant(value), node) for value in values]
        raise self.scope.refuse(node, "Give np.select a list of conditions and a list of choices.")

    def _leaf(self, meaning: Symbol, node: ast.expr) -> Node:
        match meaning:
            case Constant(float(number)) if math.isnan(number):
                return Node(span=self._span(node))
            case Constant(value) if is_answer(value):
                return Node(answer=value, span=self._span(node))
            case _ if self.scope.lenient:
                # Unless it is a constant, equal text is no proof of an equal answer.
                spelt = None if isinstance(meaning, Constant) else f"line {node.lineno}"
                return Node(answer=f"({ast.unparse(node)})", span=self._span(node), literal=spelt)
            case Constant(tuple(shares)):
                return self._listed_shares(node, shares)
        raise self.scope.refuse(node, _ANSWERS)

    def _constant(self, node: ast.expr) -> Any:
        meaning = self.scope.meaning(node)
        if isinstance(meaning, Constant) and is_answer(meaning.value):
            return meaning.value
        raise self.scope.refuse(node, _ANSWERS)

    def _answer(self, node: ast.expr) -> Statement | None:
        branches = []
        while parts := _conditional(node):
            test, then, rest = parts
            span = self._span(node, test)
            branches.append(Branch(self.scope.formula(test), self._answers(then), span))
            node = rest
        if branches:
            return self._choice(branches, self._answers(node))
        if isinstance(node, ast.Call) and is_numpy(node, "select"):
            return self._selected(node)
        meaning, span = self.scope.meaning(node), self._span(node)
        if isinstance(meaning, Value) or not is_boolean(meaning):
            return self._leaf(meaning, node)
        yes, no = Node(answer=True, span=span), Node(answer=False, span=span)
        return self._choice([Branch(meaning, [yes], span)], [no])

    def _answers(self, node: ast.expr) -> list[Statement]:
        return [found] if (found := self._answer(node)) else []


def _messages(function: ast.FunctionDef) -> set[str]:
    """The variables that are read only to raise an error or to log."""
    messages, others = set[str](), set[str]()
    waiting: list[tuple[ast.AST, set[str]]] = [(function, others)]
    while waiting:
        node, names = waiting.pop()
        if is_loaded(node):
            names.add(node.id)
        elif isinstance(node, ast.Raise) or (isinstance(node, ast.Expr) and is_logging(node)):
            names = messages
        waiting += ((child, names) for child in ast.iter_child_nodes(node))
    return messages - others


def _conditional(node: ast.expr) -> tuple[ast.expr, ast.expr, ast.expr] | None:
    """The test and the two answers of `a if test else b`, or of `np.where`."""
    match node:
        case ast.IfExp(test, then, rest):
            return test, then, rest
        case ast.Call(_, [test, then, rest], []) if is_numpy(node, "where"):
            return test, then, rest
    return None


def _returning_its_column(body: list[ast.stmt], rows: Sequence[str]) -> list[ast.stmt]:
    """A function that ends by giving its table a new column answers with that column."""
    match body:
        case [
            *before,
            ast.Assign([ast.Subscript(ast.Name(row))], value),
            ast.Return(ast.Name(same)),
        ] if row == same:
            pass
        case [*before, ast.Assign([ast.Subscript(ast.Name(row))], value)]:
            pass
        case _:
            return body
    return [*before, ast.copy_location(ast.Return(value), value)] if row in rows else body
