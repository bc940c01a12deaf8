"""Work out a function that adds up points, as terms for what it returns."""

import ast
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, zip_longest

from rulegen.frontends.assembly import Draft, is_answer, linked
from rulegen.frontends.computed import (
    NOTHING,
    ReadsRow,
    Returned,
    When,
    apply,
    choose,
    with_results,
)
from rulegen.frontends.logic import Formula, lower, tests_in
from rulegen.frontends.python.choices import Statements
from rulegen.frontends.python.expressions import ARITHMETIC, ORDERS, Constant, Value, is_boolean
from rulegen.frontends.python.nodes import assignment, column_read, elif_chain, walk
from rulegen.frontends.python.semantics import lower_function
from rulegen.frontends.source import LineError
from rulegen.ir.expr import Call, Const, Term, Var, call, pairs
from rulegen.ir.schema import Feature
from rulegen.ir.tree import Answer, Node, Tree

_OPERATORS = ARITHMETIC | {ast.Div: "divide"}
_COMPARISONS: dict[type, str] = {**ORDERS, ast.Eq: "="}
_FUNCTIONS = {"max": "greatest", "min": "least"} | {
    module + name: name for module in ("", "math.", "np.", "numpy.") for name in ("exp", "log")
}
# What a block gives for the rows that it passes on to the next statement.
_FALLS = Var("falls")

# The variables that hold points, or what is worked out from them.
Variables = dict[str, Term]


def adds_up(function: ast.FunctionDef) -> bool:
    """Whether it adds to a variable, or adds values that it has chosen."""
    chosen, added = set[str](), list[ast.expr]()
    waiting: list[tuple[ast.stmt, bool]] = [(each, False) for each in function.body]
    while waiting:
        statement, is_nested = waiting.pop()
        match statement:
            case ast.AugAssign(ast.Name(), ast.Add() | ast.Sub()):
                return True
            case ast.If() if not column_read(statement):
                waiting += ((each, True) for each in statement.body + statement.orelse)
            case ast.Match(_, cases):
                waiting += ((each, True) for case in cases for each in case.body)
            case ast.Assign(value=value) | ast.AnnAssign(value=value) | ast.Return(value) if value:
                is_choice = isinstance(value, ast.IfExp) or is_nested
                is_read = isinstance(value, ast.Call | ast.Subscript | ast.Attribute)
                if (assigned := assignment(statement)) and is_choice and not is_read:
                    chosen.add(assigned[0])
                for node in walk(value) if not isinstance(value, ast.Constant) else ():
                    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
                        added += node.left, node.right
    return any(isinstance(x, ast.IfExp) or getattr(x, "id", None) in chosen for x in added)


class PythonCard(Statements):
    """Each branch is run on its own copy of the variables, and the copies are then merged."""

    def returned(self, function: ast.FunctionDef) -> list[Returned]:
        self._enter(function)
        self._added = set[str]()
        term, line = self._run(function.body, {}), function.body[-1].lineno
        keys = set[tuple[Answer | None, ...]]()

        def noted(result: Term) -> Term:
            if result is _FALLS:
                raise LineError(line, "Some rows reach the end of the function. Return a value.")
            keys.add(tuple(_entries(result)))
            return result

        with_results(term, noted)
        if len(keys) > 1:
            raise LineError(line, "Its returns have different keys. Give all the same.")
        return [Returned(key, with_results(term, partial(_entry, key)), line) for key in keys.pop()]

    def lowered(self, drafts: Sequence[Draft]) -> tuple[list[Tree], list[Feature]]:
        draft = [*chain.from_iterable(drafts)]
        tests = [when for whens, _ in draft for when in whens]
        return lower_function(self, lambda each: linked(draft, [lower(x, each) for x in tests]))

    def _run(self, body: Sequence[ast.stmt], variables: Variables) -> Term:
        returns = []
        for statement in body:
            try:
                result = self._step(statement, variables)
            except ReadsRow as error:
                remedy = "Add constant points, which tests of the row choose."
                raise self.scope.refuse(error.args[0], remedy) from None
            if result is not _FALLS:
                returns.append(result)
            if isinstance(statement, ast.Return | ast.Raise):
                break
        term = returns.pop() if returns else _FALLS
        for earlier in reversed(returns):
            term = with_results(earlier, partial(_unless_falling, term))
        return term

    def _step(self, node: ast.stmt, variables: Variables) -> Term:
        match node:
            case ast.If() if not column_read(node):
                if node in self._outermost:
                    self._added = _added_in(node)
                links, rest = elif_chain(node)
                arms = [(self._test(x.test, variables), x, x.body) for x in links]
                result = self._branch(arms, rest, variables, node.lineno)
                self._added = set() if node in self._outermost else self._added
                return result
            case ast.Match(subject, cases):
                tests = [self._case_test(self.scope.meaning(subject), case) for case in cases]
                matched = [
                    (self._noted(x), case.pattern, case.body) for x, case in zip(tests, cases)
                ]
                return self._branch(matched, [], variables, node.lineno)
            case ast.Return(ast.expr() as value):
                return self._answer_term(value, variables)
            case ast.Return() | ast.Raise() | ast.Assert():
                raise self.scope.refuse(node, "A card answers every row. Return a value.")
            case ast.AugAssign(ast.Name(name), operator, value) if type(operator) in _OPERATORS:
                if name not in variables:
                    raise self.scope.refuse(node, f"Start {name!r} from a number first.")
                operand = self._operand(value, variables)
                variables[name] = apply(_OPERATORS[type(operator)], variables[name], operand)
                return _FALLS
        if assigned := assignment(node):
            name, value = assigned
            try:
                variables[name] = self._term(value, variables)
            except ReadsRow:
                if name in variables or self._reads(value, variables):
                    raise
            else:
                # A constant that never changes may also serve as a threshold.
                if self.scope.stores[name] > 1 or not self._is_constant(value):
                    self.scope.names.pop(name, None)
                    return _FALLS
        self._statement(node)
        return _FALLS

    def _reads(self, node: ast.expr, variables: Variables) -> bool:
        """Whether it reads a variable that the scope of tests does not know."""
        names = (each.id for each in walk(node) if isinstance(each, ast.Name))
        return any(name in variables and name not in self.scope.names for name in names)

    def _branch(
        self,
        arms: Sequence[tuple[Formula | Call, ast.stmt | ast.pattern, Sequence[ast.stmt]]],
        otherwise: Sequence[ast.stmt],
        variables: Variables,
        line: int,
    ) -> Term:
        tests, starts, bodies = zip(*arms)
        bodies = (*bodies, otherwise)
        nodes = [*map(self._arm, (*starts, *otherwise[:1]), bodies), Node()][: len(bodies)]
        copies = [dict(variables) for _ in bodies]
        returns = [*map(self._run, bodies, copies)]

        def chosen(results: Sequence[Term]) -> Term:
            return choose([*map(When, tests, results, nodes)], results[-1], nodes[-1], line)

        for name in dict.fromkeys(chain.from_iterable(copies)):
            before, values = variables.get(name), [copy.get(name, NOTHING) for copy in copies]
            if all(value is before for value in values):
                # A forest's tree keeps its shape in each score, so that it comes back as one.
                if before is not None and name in self._added and len(self._added) > 1:
                    variables[name] = apply("+", before, chosen([0.0] * len(values)))
                continue
            added = [x for value in values if (x := _added_to(before, value)) is not None]
            if len(added) < len(values):
                variables[name] = chosen(values)
                self.scope.names.pop(name, None)
                continue
            # Adding 0 changes no float, so each branch's first additions make one tree, and so on.
            for points in zip_longest(*added, fillvalue=0.0):
                variables[name] = apply("+", variables[name], chosen(points))
        return _FALLS if all(each is _FALLS for each in returns) else chosen(returns)

    def _arm(self, start: ast.stmt | ast.pattern, body: Sequence[ast.stmt]) -> Node:
        reason = self.comments.reason_above(body[0].lineno)
        return Node(span=self._span(start, body[-1]), override=reason)

    def _test(self, node: ast.expr, variables: Variables) -> Formula | Call:
        match node:
            case ast.Compare(ast.Name(name), _, [ast.Constant()]) if name not in variables:
                return self._noted(self.scope.formula(node))  # Nearly every test of a large model.
        with suppress(ReadsRow):
            term = self._term(node, variables)
            if isinstance(term, Call) and term.function in _COMPARISONS.values():
                return term
        if self._reads(node, variables):
            raise self.scope.refuse(node, "Compare the points with one cut-off, and nothing else.")
        return self._noted(self.scope.formula(node))

    def _noted(self, test: Formula) -> Formula:
        self.tests += tests_in(test)
        return test

    def _answer_term(self, node: ast.expr, variables: Variables) -> Term:
        if isinstance(node, ast.Dict) and node.keys:
            keys = (Const(self._constant(key or node)) for key in node.keys)
            values = (self._answer_term(value, variables) for value in node.values)
            return call("dict", *chain.from_iterable(zip(keys, values)))
        term = self._term(node, variables)
        if isinstance(term, Call) and term.function in _COMPARISONS.values():
            return apply("case", term, Const(True), Const(False))
        return term

    def _term(self, node: ast.expr, variables: Variables) -> Term:
        match node:
            case ast.Name(name) if name in variables:
                return variables[name]
            case ast.BinOp():
                links = []
                while isinstance(node, ast.BinOp) and type(node.op) in _OPERATORS:
                    links.append(node)
                    node = node.left
                if not links:
                    raise ReadsRow(node)
                term = self._operand(node, variables)
                for link in reversed(links):
                    operand = self._operand(link.right, variables)
                    term = apply(_OPERATORS[type(link.op)], term, operand)
                return term
            case ast.UnaryOp(ast.USub(), operand) if not isinstance(operand, ast.Constant):
                return apply("negate", self._operand(operand, variables))
            case ast.Compare(left, [operator], [right]) if type(operator) in _COMPARISONS:
                sides = (self._term(side, variables) for side in (left, right))
                return apply(_COMPARISONS[type(operator)], *sides)
            case ast.IfExp():
                arms, line = [], node.lineno
                while isinstance(node, ast.IfExp):
                    arm = Node(span=self._span(node, node.test))
                    result = self._term(node.body, variables)
                    arms.append(When(self._test(node.test, variables), result, arm))
                    node = node.orelse
                return choose(arms, self._term(node, variables), Node(span=self._span(node)), line)
            case ast.Call(ast.Name("float"), [operand], []) if self._reads(operand, variables):
                return self._term(operand, variables)
            case ast.Call(called, [_, *_] as arguments, []) if ast.unparse(called) in _FUNCTIONS:
                terms = (self._term(each, variables) for each in arguments)
                return apply(_FUNCTIONS[ast.unparse(called)], *terms)
            case ast.Compare() | ast.BoolOp():
                raise ReadsRow(node)
        if self._is_constant(node):
            return Const(self._constant(node))
        raise ReadsRow(node)

    def _is_constant(self, node: ast.expr) -> bool:
        try:
            meaning = self.scope.meaning(node)
        except LineError:
            return False
        return isinstance(meaning, Constant) and is_answer(meaning.value)

    def _operand(self, node: ast.expr, variables: Variables) -> Term:
        """In arithmetic, a test of the row is 1 or 0."""
        try:
            return self._term(node, variables)
        except ReadsRow:
            if self._reads(node, variables):
                raise
            meaning = self.scope.meaning(node)
            if isinstance(meaning, Value) or not is_boolean(meaning):
                raise
        arm = When(self._noted(meaning), 1.0, Node(span=self._span(node)))
        return choose([arm], 0.0, Node(), node.lineno)


def _added_in(statement: ast.If) -> set[str]:
    names, waiting = set(), list[ast.stmt]([statement])
    while waiting:
        match waiting.pop():
            case ast.If(_, body, otherwise):
                waiting += body + otherwise
            case ast.AugAssign(ast.Name(name)):
                names.add(name)
    return names


def _added_to(start: Term | None, term: Term) -> list[Term] | None:
    """What was added to one term to make the other; None if it was not made so."""
    backwards: list[Term] = []
    while term is not start:
        match term:
            # `apply` turns a constant into a bare number.
            case Call("+", (float(number), last)) if start == Const(number):
                return [last, *reversed(backwards)]
            case Call("+", (term, last)):
                backwards.append(last)
            case _:
                return None
    return backwards[::-1]


def _unless_falling(later: Term, result: Term) -> Term:
    return later if result is _FALLS else result


def _entries(result: Term) -> dict[Answer | None, Term]:
    if not (isinstance(result, Call) and result.function == "dict"):
        return {None: result}
    return {key.value: value for key, value in pairs(result.arguments) if isinstance(key, Const)}


def _entry(key: Answer | None, result: Term) -> Term:
    return _entries(result)[key]
