"""Python expressions as columns, constants and formulas."""

import ast
from collections.abc import Mapping
from itertools import islice, pairwise
from typing import Any

from msgspec import Struct

from rulegen.frontends.formulas import (
    FLIPPED,
    Formula,
    Junction,
    Not,
    Test,
    Unsupported,
    comparison,
    membership,
    moment,
    tests_in,
)
from rulegen.frontends.python.constants import Constants, NotConstant, called_name
from rulegen.frontends.python.parser import PythonSource
from rulegen.frontends.source import LineError
from rulegen.ir.expr import trimmed
from rulegen.ir.schema import Feature, Kind
from rulegen.ir.values import Order

MAX_NAMED_TESTS = 1_000

_ORDERS: dict[type, Order] = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}
_NEGATIVE = (ast.NotEq, ast.NotIn, ast.IsNot)
# Each test for missing values: the type that it implies, and its result on a missing value.
_MISSING_TESTS: dict[str, tuple[Kind | None, bool]] = {
    "isnan": ("number", True),
    "isna": (None, True),
    "isnull": (None, True),
    "notna": (None, False),
    "notnull": (None, False),
}
_READERS: dict[str, Kind] = {
    "_number": "number",
    "_ranked": "number",
    "_text": "text",
    "_trimmed": "text",
    "_anything": "text",
    "_nullable": "text",
    "_boolean": "boolean",
    "_truth": "boolean",
    "_date": "date",
}
_KEEPING_NAN = ("_ranked", "_nullable", "_truth")


class ColumnRef(Struct, frozen=True):
    name: str


class Constant(Struct, frozen=True):
    value: Any


Symbol = ColumnRef | Constant | Formula


class Scope:
    """The names that one function can see. A name keeps one meaning throughout."""

    def __init__(
        self, source: PythonSource, function: ast.FunctionDef, positions: Mapping[int, str]
    ) -> None:
        self.source = source
        self.positions = positions
        arguments = function.args
        listed = (*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs, arguments.kwarg)
        self.parameters = [each.arg for each in listed if each]
        self.names: dict[str, Symbol] = {
            name: ColumnRef(source.spellings.get(name, name)) for name in self.parameters
        }
        # The columns that are read through the helpers of a file that rulegen wrote.
        self.declared: dict[str, Feature] = {}
        self.constants = Constants(source.module)

    def refuse(self, node: ast.expr | ast.stmt | ast.pattern, remedy: str) -> LineError:
        return LineError(node.lineno, f"{self.source.quote(node)} is not supported. {remedy}")

    def bind(self, name: str, statement: ast.stmt, value: ast.expr) -> None:
        meaning = self.meaning(value)
        if self.names.setdefault(name, meaning) != meaning:
            raise self.refuse(statement, f"It gives {name!r} a second meaning: use a new name.")
        named_tests = () if isinstance(meaning, ColumnRef | Constant) else tests_in(meaning)
        if any(islice(named_tests, MAX_NAMED_TESTS, None)):
            raise self.refuse(statement, f"A name can stand for {MAX_NAMED_TESTS:,} tests at most.")

    def formula(self, node: ast.expr) -> Formula:
        meaning = self.meaning(node)
        if isinstance(meaning, ColumnRef):
            return Test(meaning.name, None, "truthy", False, line=node.lineno, on_nan=True)
        return bool(meaning.value) if isinstance(meaning, Constant) else meaning

    def meaning(self, node: ast.expr) -> Symbol:
        match node:
            case ast.Name(name) if name in self.names:
                return self.names[name]
            case ast.Compare(left, operators, others):
                pairs = pairwise(map(self.meaning, (left, *others)))
                tests = [self.compare(node, a, op, b) for op, (a, b) in zip(operators, pairs)]
                return tests[0] if len(tests) == 1 else Junction(True, tuple(tests))
            case ast.BoolOp(operator, parts):
                return Junction(isinstance(operator, ast.And), tuple(map(self.formula, parts)))
            case ast.UnaryOp(ast.Not(), operand):
                return Not(self.formula(operand))
            case ast.Subscript(ast.Name(row), key) | ast.Call(
                ast.Attribute(ast.Name(row), "get"), [key] | [key, _], []
            ) if row in self.parameters:
                return self._cell(row, key)
            case ast.Attribute(ast.Name(row), name) if [row] == self.parameters:
                return ColumnRef(name)
            case ast.Call(ast.Name(reader), [cell, ast.Constant(str(name))], []) if (
                reader in _READERS and self.meaning(cell) == ColumnRef(name)
            ):
                self.declared[name] = Feature(
                    name,
                    _READERS[reader],
                    expr=trimmed(name) if reader == "_trimmed" else None,
                    nan_is_largest=reader in _KEEPING_NAN,
                )
                return ColumnRef(name)
            case ast.Call(_, [argument], []) if isinstance(
                inner := self.meaning(argument), ColumnRef
            ):
                return self._call(node, inner)
        try:
            return Constant(self.constants.value(node, self._named_constant))
        except NotConstant:
            raise self.refuse(
                node, "Rules compare columns with constants: work it out as a column beforehand."
            ) from None

    def compare(
        self, node: ast.expr | ast.pattern, left: Symbol, operator: ast.cmpop, right: Symbol
    ) -> Formula:
        order = _ORDERS.get(type(operator))
        listed = isinstance(operator, ast.In | ast.NotIn)
        if isinstance(left, Constant) and not listed:
            left, right, order = right, left, order and FLIPPED[order]
        if (
            isinstance(left, ColumnRef)
            and left == right
            and isinstance(operator, ast.Eq | ast.NotEq)
        ):
            is_nan = Test(left.name, None, "nothing", True, line=node.lineno, on_nan=True)
            return Not(is_nan) if isinstance(operator, ast.Eq) else is_nan
        if not (isinstance(left, ColumnRef) and isinstance(right, Constant)):
            raise self.refuse(node, "Compare one column with a constant.")
        if listed != isinstance(right.value, tuple):
            raise self.refuse(node, "Use `in` with a list of values, and only with one.")
        if isinstance(operator, ast.Is | ast.IsNot) and not isinstance(right.value, bool | None):
            raise self.refuse(node, "Use == instead.")
        values = right.value if listed else (right.value,)
        try:
            if left.name in self.declared and self.declared[left.name].kind == "date":
                values = tuple(moment(each) if isinstance(each, str) else each for each in values)
            if order:
                kind, passing = comparison(order, values[0])
                return Test(left.name, kind, passing, False, line=node.lineno)
            test = Test(left.name, *membership(values), None in values, line=node.lineno)
        except Unsupported as error:
            raise self.refuse(node, str(error)) from None
        return Not(test) if isinstance(operator, _NEGATIVE) else test

    def _cell(self, row: str, key: ast.expr) -> ColumnRef:
        match self.meaning(key):
            case Constant(str(name)):
                return ColumnRef(name)
            case Constant(int(position)) if position in self.positions:
                return ColumnRef(self.positions[position])
            case Constant(int(position)) if self.positions:
                raise LineError(
                    key.lineno,
                    f"{row}[{position}] has no name. Name every column with --feature-names.",
                )
            case Constant(int(position)) if position >= 0:
                return ColumnRef(f"{row}[{position}]")
        raise self.refuse(key, "Give a column's name, or its position from 0.")

    def _call(self, node: ast.Call, column: ColumnRef) -> Symbol:
        name = called_name(node)
        if name == "float":
            return column
        if name not in _MISSING_TESTS:
            raise self.refuse(node, "Work it out as a column beforehand.")
        kind, on_missing = _MISSING_TESTS[name]
        test = Test(column.name, kind, "nothing", True, line=node.lineno, on_nan=True)
        return test if on_missing else Not(test)

    def _named_constant(self, name: str) -> Any:
        if name not in self.names:
            return self.constants.of_module(name)
        if isinstance(meaning := self.names[name], Constant):
            return meaning.value
        raise NotConstant
