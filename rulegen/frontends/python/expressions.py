"""Python expressions as columns, constants and formulas."""

import ast
import math
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from itertools import islice, pairwise
from typing import Any

from msgspec import Struct

from rulegen.errors import option
from rulegen.frontends.logic import (
    AFFIXES,
    FLIPPED,
    Formula,
    Junction,
    Not,
    Test,
    Unsupported,
    as_like,
    comparison,
    membership,
    moment,
    tests_in,
)
from rulegen.frontends.python.constants import NotConstant
from rulegen.frontends.python.nodes import called_name, stored_names, walk
from rulegen.frontends.python.parser import Located, PythonSource
from rulegen.frontends.source import LineError
from rulegen.ir.cleaning_steps import trimmed
from rulegen.ir.expr import FUNCTIONS, TEXT_FUNCTIONS, Call, ColumnRef, Sql, Term, result_kind
from rulegen.ir.schema import Feature, Kind
from rulegen.ir.values import MAX_EXACT, Order
from rulegen.syntax.calls import portable_sql

MAX_NAMED_TESTS = 1_000

ORDERS: dict[type, Order] = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}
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
ARITHMETIC: dict[type, str] = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}
# The methods that are read, with how many arguments each takes.
_METHODS = dict.fromkeys(("lower", "upper", "strip", "abs", *_MISSING_TESTS), 0) | {
    "isin": 1,
    "startswith": 1,
    "endswith": 1,
    "between": 2,
}
# The functions with which a file that rulegen wrote derives a value.
_HELPERS = {"_divide": "/"} | {
    f"_{name}": name for name in ("ieee_divide", "like", "not", *TEXT_FUNCTIONS)
}
_KEEPING_NAN = ("_ranked", "_nullable", "_truth")


class Constant(Struct, frozen=True):
    value: Any


class Items(Struct, frozen=True):
    """A list of tests or other values, as `np.select` takes, and where each is written."""

    symbols: tuple["Symbol", ...]
    nodes: tuple[ast.expr, ...]


Value = ColumnRef | Constant | Items
Symbol = Value | Formula


def is_boolean(formula: Formula) -> bool:
    """`a or b` gives one of its operands, which is a boolean only if each is a comparison."""
    if isinstance(formula, Junction):
        return all(map(is_boolean, formula.parts))
    return (
        formula.passing != "truthy" if isinstance(formula, Test) else not isinstance(formula, bool)
    )


class Scope:
    """The names that one function can see. Inside an `if`, a name cannot get a second meaning."""

    # Whether the rules will only be checked, so that they need not be wholly understood.
    lenient = False

    def __init__(
        self, source: PythonSource, function: ast.FunctionDef, positions: Mapping[int, str]
    ) -> None:
        self.source = source
        self.positions = positions
        arguments = function.args
        listed = (*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs, arguments.kwarg)
        self.parameters = [each.arg for each in listed if each]
        self._owner, self._self = source.owners.get(function), None
        if self._owner and "staticmethod" not in map(ast.unparse, function.decorator_list):
            self._self = self.parameters.pop(0) if self.parameters else None
        self.function, self.stores = function, Counter(stored_names(function))
        # The parameters that may be rows, and which of them each cell was taken from.
        self.rows = {*self.parameters} - self.stores.keys()
        self.row_of: dict[str, str] = {}
        self.reset()
        # The columns that are read through the helpers of a file that rulegen wrote.
        self.declared: dict[str, Feature] = {}
        self.derived: dict[str, Sql] = {}
        # Where each column is taken from the row without such a helper.
        self.unread: dict[str, ast.expr] = {}
        # What is taken for a column that is not given, by `row.get` or as a parameter's default.
        positional = [*arguments.posonlyargs, *arguments.args][::-1]
        given = [
            *zip(positional, arguments.defaults[::-1]),
            *zip(arguments.kwonlyargs, arguments.kw_defaults),
        ]
        self.defaults = {(each.arg, self._spelt(value)) for each, value in given if value}
        self._reading = False

    def reset(self) -> None:
        self.names: dict[str, Symbol] = {
            name: ColumnRef(self.source.spellings.get(name, name)) for name in self.parameters
        }
        self._own_names = self.names
        # What the function has stored in its row, as in `df["bmi"] = ...`.
        self.cells: dict[str, Symbol] = {}

    def refuse(self, node: Located, remedy: str) -> LineError:
        return LineError(node.lineno, f"{self.source.quote(node)} is not supported. {remedy}")

    def bind(self, name: str, statement: ast.stmt, value: ast.expr, nested: bool) -> None:
        meaning = self.meaning(value)
        if nested and self.names.get(name, meaning) != meaning:
            raise self.refuse(statement, f"It gives {name!r} a second meaning: use a new name.")
        self.names[name] = meaning
        named_tests = () if isinstance(meaning, Value) else tests_in(meaning)
        if any(islice(named_tests, MAX_NAMED_TESTS, None)):
            raise self.refuse(statement, f"A name can stand for {MAX_NAMED_TESTS:,} tests at most.")

    def formula(self, node: ast.expr) -> Formula:
        return self.as_formula(self.meaning(node), node)

    def as_formula(self, meaning: Symbol, node: ast.expr) -> Formula:
        if isinstance(meaning, ColumnRef):
            return Test(meaning.name, None, "truthy", False, line=node.lineno, on_nan=True)
        if isinstance(meaning, Items):
            return True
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
            case ast.BinOp(left, ast.BitAnd() | ast.BitOr() as bitwise, right):
                masks = self._mask(left), self._mask(right)
                return Junction(isinstance(bitwise, ast.BitAnd), masks)
            # On one of Python's own booleans, `~` gives a number that is always true.
            case ast.UnaryOp(ast.Invert(), operand) if self._reads_arrays:
                return Not(self._mask(operand))
            case ast.BinOp(left, arithmetic, right):
                return self._arithmetic(node, self.meaning(left), arithmetic, self.meaning(right))
            case ast.UnaryOp(ast.USub(), operand) if isinstance(
                inner := self.meaning(operand), ColumnRef
            ):
                return self._derive(node, "negate", inner)
            case ast.Subscript(ast.Name(row), key) | ast.Call(
                ast.Attribute(ast.Name(row), "get"), [key] | [key, _], []
            ) if row in self.rows:
                column = self._of_row(row, self._cell(row, key))
                if not self._reading:
                    self.unread[column.name] = node
                if isinstance(node, ast.Call):
                    self.defaults.add(
                        (column.name, self._spelt([*node.args, ast.Constant(None)][1]))
                    )
                return self.cells.get(column.name, column)
            case ast.Attribute(ast.Name(row), name) if row == self._self and self._owner:
                with suppress(NotConstant):
                    if not self.lenient:  # A subclass may give it another value.
                        return Constant(self.source.constants.of_class(self._owner.name, name))
                return ColumnRef(f"{row}.{name}" if self.parameters else name)
            case ast.Attribute(ast.Name(row), name) if row in self.rows:
                name = f"{row}.{name}" if self.parameters[1:] else name
                return self.cells.get(name, ColumnRef(name))
            case ast.Attribute(ast.Attribute() as owner, name) if isinstance(
                inner := self.meaning(owner), ColumnRef
            ):
                return ColumnRef(f"{inner.name}.{name}")
            case ast.Attribute(ast.Name("math" | "np" | "numpy"), "nan"):
                return Constant(math.nan)
            case ast.Call(ast.Name(reader), [cell, ast.Constant(str(name))], []) if (
                reader in _READERS
            ):
                return self._read(node, reader, cell, name)
            case ast.Call(
                ast.Name("any" | "all" as joiner),
                [ast.GeneratorExp(test, [ast.comprehension(ast.Name(name), items, [])])],
            ):
                return Junction(joiner == "all", tuple(self._for_each(node, test, name, items)))
            case ast.Call(ast.Name("_unless_null"), [value, *cells], []):
                inner = self.meaning(value)
                sql = self.derived.get(inner.name) if isinstance(inner, ColumnRef) else None
                if sql is None or [*map(self.meaning, cells)] != [*map(ColumnRef, sql.columns)]:
                    raise self.refuse(node, "List each cell that the value is worked out from.")
                return inner
            case ast.Call(
                ast.Name("_is_null"), [ast.Call(ast.Name("_nullable"), [cell, _], [])], []
            ):
                return self._derive(node, "is_null", self.meaning(cell))
            case ast.Call(ast.Name(helper), [_, *_] as arguments, []) if helper in _HELPERS:
                return self._derive(node, _HELPERS[helper], *map(self.meaning, arguments))
            case ast.Call(ast.Attribute(subject, method), arguments, []) if method in _METHODS and (
                len(arguments) == _METHODS[method]
            ):
                return self._method(node, subject, method, [*map(self.meaning, arguments)])
            case ast.Call(_, [argument], []) if isinstance(
                inner := self.meaning(argument), ColumnRef
            ):
                return self._call(node, inner)
        with suppress(NotConstant):
            return Constant(self.source.constants.value(node, self._named_constant))
        if isinstance(node, ast.List | ast.Tuple) and self._reads_arrays:
            return Items(tuple(map(self.meaning, node.elts)), tuple(node.elts))
        raise self.refuse(
            node, "Rules compare columns with constants: work it out as a column beforehand."
        )

    def _read(self, node: ast.expr, reader: str, cell: ast.expr, name: str) -> ColumnRef:
        """A helper says what kind of value it reads. Inside another, it reads a formula's input."""
        is_input, self._reading = self._reading, True
        try:
            column = self.meaning(cell)
        finally:
            self._reading = is_input
        is_cell = column == ColumnRef(name)
        if not (isinstance(column, ColumnRef) and (is_cell or column.name in self.derived)):
            raise self.refuse(node, "Give it a cell of the row, and that column's name.")
        if is_input and reader not in ("_number", "_text"):
            raise self.refuse(node, "Work it out as a column beforehand.")
        expr = trimmed(name) if reader == "_trimmed" else None
        keeps = reader in _KEEPING_NAN
        feature = Feature(
            column.name, _READERS[reader], expr=expr, nan_is_largest=keeps, nan_in_frames=keeps
        )
        if not is_input and self.declared.setdefault(column.name, feature) != feature:
            raise self.refuse(node, "The column is read in another way elsewhere. Edit all alike.")
        return column

    @cached_property
    def _reads_arrays(self) -> bool:
        calls = (node for node in walk(self.function) if isinstance(node, ast.Call))
        return any(called_name(call) in ("select", "where", "isin") for call in calls)

    def _mask(self, node: ast.expr) -> Formula:
        """An operand of `&` or `|`, which are AND and OR only on booleans."""
        meaning = self.meaning(node)
        if isinstance(meaning, ColumnRef):
            return Test(meaning.name, *membership([True]), False, line=node.lineno)
        if isinstance(meaning, Value) or not is_boolean(meaning):
            raise self.refuse(node, "Put brackets around each comparison beside `&` or `|`.")
        return meaning

    def _arithmetic(
        self, node: ast.expr, left: Symbol, operator: ast.operator, right: Symbol
    ) -> Symbol:
        function = ARITHMETIC.get(type(operator))
        if isinstance(operator, ast.Pow) and right == Constant(2):
            function, right = "*", left
        if function is None:
            raise self.refuse(node, "Use +, -, *, / and **2, or make it a column beforehand.")
        if function == "/" and self._reads_arrays:
            function = "ieee_divide"
        match left, right:
            case Constant(int() | float() as one), Constant(int() | float() as other) if other:
                with suppress(OverflowError):
                    return Constant(FUNCTIONS[function](one, other))
        return self._derive(node, function, left, right)

    def _derive(self, node: Located, function: str, *operands: Symbol) -> ColumnRef:
        terms: list[Term] = []
        for operand in operands:
            match operand:
                case ColumnRef(name):
                    known = self.derived.get(name)
                    terms.append((known and known.call) or operand)
                case Constant(int() | float() as number) if abs(number) < (
                    MAX_EXACT if type(number) is int else 1e300
                ):
                    terms.append(float(number))
                case Constant(str(pattern)) if "\\" not in pattern:
                    terms.append(pattern)
        call = Call(function, tuple(terms))
        if (
            len(terms) < len(operands)
            or not result_kind(call)
            or not (sql := portable_sql(call, "python")).columns
        ):
            raise self.refuse(node, "Work it out as a column beforehand.")
        self.derived[sql.text] = sql
        return ColumnRef(sql.text)

    def _method(self, node: ast.Call, subject: ast.expr, name: str, given: list[Symbol]) -> Symbol:
        """A method of text, or of a pandas Series."""
        is_accessor = isinstance(subject, ast.Attribute) and subject.attr == "str"
        column = self.meaning(getattr(subject, "value", subject) if is_accessor else subject)
        if name == "isin":
            return self.compare(node, column, ast.In(), given[0])
        if name in AFFIXES:
            return self._has_part(node, name, column, given[0])
        if name == "between":
            ends = zip((ast.GtE(), ast.LtE()), given)
            return Junction(True, tuple(self.compare(node, column, *end) for end in ends))
        if name in _MISSING_TESTS and isinstance(column, ColumnRef):
            return self._call(node, column)
        return self._derive(node, name, column)

    def _has_part(self, node: Located, test: str, subject: Symbol, parts: Symbol) -> Formula:
        """`startswith`, `endswith` or `in`, with one text or a tuple of them."""
        value = parts.value if isinstance(parts, Constant) else None
        tests: list[Formula] = []
        for text in value if isinstance(value, tuple) and value else (value,):
            if not (isinstance(text, str) and (pattern := as_like(test, text))):
                raise self.refuse(node, "Look for a constant text that has no %, _ or backslash.")
            like = self._derive(node, "like", subject, Constant(pattern))
            tests.append(Test(like.name, *membership([True]), False, line=node.lineno))
        return tests[0] if len(tests) == 1 else Junction(False, tuple(tests))

    def _is_text(self, value: Symbol) -> bool:
        """Whether it cannot be a row or a list, in which `in` would look for a member."""
        if not isinstance(value, ColumnRef):
            return False
        hints = (x.annotation for x in self.function.args.args if x.arg == value.name)
        return value.name in self.derived or any(x and ast.unparse(x) == "str" for x in hints)

    def _for_each(
        self, node: ast.expr, test: ast.expr, name: str, items: ast.expr
    ) -> list[Formula]:
        """The test of a generator, once for each constant that its variable takes."""
        listed, outer = self.meaning(items), self.names
        if not (isinstance(listed, Constant) and isinstance(listed.value, tuple) and listed.value):
            raise self.refuse(node, "Go through a list of constants.")
        if self.names is not self._own_names:
            raise self.refuse(node, "Go through one list at a time.")
        try:
            tests = []
            for value in listed.value:
                self.names = outer | {name: Constant(value)}
                tests.append(self.formula(test))
            return tests
        finally:
            self.names = outer

    def compare(self, node: Located, left: Symbol, operator: ast.cmpop, right: Symbol) -> Formula:
        order = ORDERS.get(type(operator))
        listed = isinstance(operator, ast.In | ast.NotIn)
        if listed and isinstance(left, Constant) and self._is_text(right):
            found = self._has_part(node, "contains", right, left)
            return Not(found) if isinstance(operator, ast.NotIn) else found
        if isinstance(left, Constant) and not listed:
            left, right, order = right, left, order and FLIPPED[order]
        if (
            isinstance(left, ColumnRef)
            and left == right
            and isinstance(operator, ast.Eq | ast.NotEq)
        ):
            is_nan = Test(left.name, None, "nothing", False, line=node.lineno, on_nan=True)
            return Not(is_nan) if isinstance(operator, ast.Eq) else is_nan
        if order and isinstance(left, ColumnRef) and isinstance(right, ColumnRef):
            if right.name < left.name:
                left, right, order = right, left, FLIPPED[order]
            left, right = self._derive(node, "-", left, right), Constant(0)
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

    def _of_row(self, row: str, cell: ColumnRef) -> ColumnRef:
        """A cell has its row's name too, if its own is that of another row's or of a parameter."""
        is_taken = cell.name != row and cell.name in self.parameters
        if is_taken or self.row_of.setdefault(cell.name, row) != row:
            return ColumnRef(f"{row}.{cell.name}")
        return cell

    def _cell(self, row: str, key: ast.expr) -> ColumnRef:
        match self.meaning(key):
            case Constant(str(name)):
                return ColumnRef(name)
            case Constant(int(position)) if position in self.positions:
                return ColumnRef(self.positions[position])
            case Constant(int(position)) if self.positions:
                raise LineError(
                    key.lineno,
                    f"{row}[{position}] has no name. Name every column with "
                    f"{option('feature_names')}.",
                )
            case Constant(int(position)) if position >= 0:
                return ColumnRef(f"{row}[{position}]")
        raise self.refuse(key, "Give a column's name, or its position from 0.")

    def _spelt(self, node: ast.expr) -> str:
        with suppress(NotConstant):
            return repr(self.source.constants.value(node, self._named_constant))
        return ast.unparse(node)

    def _call(self, node: ast.Call, column: ColumnRef) -> Symbol:
        name = called_name(node)
        if name == "float":
            return column
        if name in ("abs", "fabs"):
            return self._derive(node, "abs", column)
        if name not in _MISSING_TESTS:
            raise self.refuse(node, "Work it out as a column beforehand.")
        kind, on_missing = _MISSING_TESTS[name]
        test = Test(column.name, kind, "nothing", True, line=node.lineno, on_nan=True)
        return test if on_missing else Not(test)

    def _named_constant(self, name: str) -> Any:
        if name not in self.names:
            return self.source.constants.of_module(name)
        if isinstance(meaning := self.names[name], Constant):
            return meaning.value
        raise NotConstant
