"""One SQL comparison as a test of a column, or else as an opaque feature."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from ctypes import c_float
from datetime import datetime
from typing import Any

from msgspec.structs import replace
from sqlglot import TokenType, exp

from rulegen.frontends.logic import (
    FLIPPED,
    Formula,
    Test,
    Truth,
    Unsupported,
    comparison,
    membership,
    moment,
)
from rulegen.frontends.source import LineError, excerpt
from rulegen.frontends.sql.known_functions import (
    ARITHMETIC,
    GIVE_TEXT,
    ORDERS,
    call_of,
    compares_plainly,
    is_portable,
    with_sql,
    without_ilike,
)
from rulegen.frontends.sql.literals import literal
from rulegen.frontends.sql.names import NameResolver
from rulegen.frontends.sql.normal_form import normal_form, with_cast_spelt_out
from rulegen.frontends.sql.parser import JINJA, SqlParser, TokenRange, Tokens, token_types
from rulegen.frontends.sql.source_literals import constant_texts, threshold
from rulegen.frontends.sql.tokenizing import Unparsed
from rulegen.frontends.sql.translated import untranslated
from rulegen.ir.expr import Call, ColumnRef, Sql
from rulegen.ir.schema import Feature, Kind, SqlLiteral
from rulegen.ir.values import NumberSet, Order, ValueSet, points
from rulegen.solver.quoted import lookalikes
from rulegen.syntax.sql_literals import string

_EQUALITIES = (exp.EQ, exp.NEQ, exp.NullSafeEQ, exp.NullSafeNEQ)
# What gives another value at each call.
_VOLATILE = re.compile(
    r"\b(rand(om|n|str|omblob|canonical|\d*)|(gen_random_|generate_?)?uuid(_?v\d|_short|_string)?|"
    r"uniform|normal|newid|sys_guid|(next|set)val|clock_timestamp|timeofday)\s*\(|"
    r"\.nextval\b|\bdbms_random\.|\bnext\s+value\s+for\b"
)
_GIVE_NUMBERS = (*ARITHMETIC, exp.Div)
_COMPARISONS = token_types("EQ NEQ NULLSAFE_EQ LT LTE GT GTE BETWEEN IN IS LIKE ILIKE NOT")
_OPENS = token_types("L_PAREN COMMA NOT")
_STRING = re.compile("'[^']*'")
# What a tool fills in before the engine sees it: Jinja, psql's :'x', ${x}, {x}, &x and <<x>>.
_VARIABLE = re.compile(rf"{JINJA}|:['\"]\w|\{{[\w.]+\}}|&\w|<<\w+>>")
_STAND_IN = "rulegen_operand"


class _Unrepeatable(Exception):
    """A test whose text does not settle its value."""


class Predicate(Test, frozen=True, gc=False):
    """A test, or its opposite if `negated`. `on_nan` is its result before negation.

    `literals` is set if it compares the bare column with constants, in a named dialect.
    `subject` is the SQL of what it compares with text, unless rulegen wrote that.
    """

    negated: bool = False
    text: str = ""
    literals: tuple[SqlLiteral, ...] | None = None
    subject: str = ""

    def values_where(self, wanted: bool, feature: Feature) -> ValueSet:
        return Test.values_where(self, wanted != self.negated, feature)


class Predicates:
    """Reads the tests of one CASE or condition.

    opaque: the features that stand for what could not be read as a test.
    expressions: what is compared with constants as a column is, such as `a / b`.
    """

    def __init__(
        self, rules: TokenRange, parser: SqlParser, schema: Mapping[str, Feature] | None = None
    ) -> None:
        self.names = NameResolver(rules, parser, schema or {})
        self.parser = parser
        self.opaque: dict[str, Feature] = {}
        # Reads a test of a value that an inner query names, and gives None for any other.
        self.prepared: Callable[[TokenRange], Formula | None] = lambda test: None
        self.expressions: dict[str, Sql] = {}
        # Whether a test was read whose text does not settle its value.
        self.has_unknowns = False
        self._known: dict[str, Predicate | Truth] = {}
        self._as_opaque: dict[str, Predicate] = {}
        self._foreign: dict[str, Sql] = {}

    def read(self, text: str, line: int, span: TokenRange | None = None) -> Predicate | Truth:
        """`span` is where the text stands, if it was written so."""
        if self.parser.lenient and "%s" in text and "%s" in _STRING.sub("", text):
            return self.unknown(text, line)  # A driver's parameter.
        if text not in self._known:
            try:
                self._known[text] = self._read(text, line, span)
            except _Unrepeatable:
                return self.unknown(text, line)
            except LineError:
                if not (
                    self.parser.lenient and (_VARIABLE.search(text) or self.parser.is_sql(text))
                ):
                    raise
                normal = normal_form(self.parser.tokens(text).span())
                self._known[text] = self._flag(Sql(normal, self.parser.name), text, line)
        found = self._known[text]
        return replace(found, line=line) if isinstance(found, Test) else found

    def _read(self, text: str, line: int, span: TokenRange | None) -> Predicate | Truth:
        whole, node = self.parser.read(text, line, span)
        # MySQL's `!` binds more tightly than sqlglot takes it to.
        if text.startswith("!") or self._is_known_flag(text):
            return self.as_opaque(text, line)
        try:
            # rulegen brackets an imported call, such as TRIM, to tell it from one of its own.
            is_foreign = self.parser.generated and text.startswith("(")
            foreign = self._test_of_expression(node, whole, line) if is_foreign else None
            found = foreign or self._test(node, whole)
        except Unsupported:
            if self.parser.lenient and (
                _is_volatile(text) or ("?" in text and _has_parameter(node))
            ):
                raise _Unrepeatable from None
            found = self._test_of_expression(node, whole, line) or self.as_opaque(text, line)
        return replace(found, text=text) if isinstance(found, Test) else found

    def _test_of_expression(self, node: exp.Expr, span: TokenRange, line: int) -> Predicate | None:
        """Read it again with a column in the place of the expression that it tests."""
        for part in self._operands(node, span, line):
            if self.parser.generated:
                text = span.text.replace(part.text, _STAND_IN)
            else:
                before, after = span.cut(span.start, part.start), span.cut(part.stop)
                text = f"{before.text} {_STAND_IN} {after.text}"
            try:
                whole, plain = self.parser.read(text.strip(), line)
                test = self._test(plain, whole)
            except (Unsupported, Unparsed):
                continue
            if not isinstance(test, Test) or test.column.lower() != _STAND_IN:
                continue
            if test.kind == "boolean" or test.passing == "truthy":
                return None
            sql = self.foreign_sql(part.unbracketed().text, line)
            if self._is_known_flag(sql.text) or sql.text in self.opaque:
                return None
            # Emitted SQL casts what it compares with text, which would change a date's meaning.
            is_cast = test.kind == "text" and not self.parser.name
            if is_cast and not isinstance(self._parsed(part, line), GIVE_TEXT):
                return None
            self.expressions[sql.text] = sql
            return replace(test, column=sql.text, subject=test.subject and f"({part.text})")
        return None

    def _operands(self, node: exp.Expr, span: TokenRange, line: int) -> Iterator[TokenRange]:
        """The parts of a test that may be the expression that it compares with constants."""
        if self.parser.generated:
            # rulegen puts brackets around each, where they are not those of a call.
            types = span.tokens.types
            for at in range(span.start, span.stop):
                if types[at] is TokenType.L_PAREN and (at == span.start or types[at - 1] in _OPENS):
                    yield span.cut(at, span.tokens.past[at])
        elif compares_plainly(node):
            yield from (part for part, _ in self._sides(node, span, line))

    def _sides(
        self, node: exp.Expr, span: TokenRange, line: int
    ) -> Iterator[tuple[TokenRange, exp.Expr]]:
        """The operands of a comparison that are neither columns nor constants."""
        node = node.this if isinstance(node, exp.Not) else node
        operator = next((at for at, kind in span.outermost() if kind in _COMPARISONS), None)
        if operator is None or not isinstance(node, exp.Predicate):
            return
        sides = (
            (span.cut(span.start, operator), node.this),
            (span.cut(operator + 1), node.expression),
        )
        for part, side in sides:
            if not part.size or side is None or self._is_plain(side := side.unnest()):
                continue
            with suppress(Unparsed):
                if not isinstance(side, exp.Tuple) and self._parsed(part, line) == side:
                    yield part, side

    def _parsed(self, part: TokenRange, line: int) -> exp.Expr:
        return self.parser.read(part.text, line)[1].unnest()

    def _is_plain(self, node: exp.Expr) -> bool:
        if isinstance(node, exp.Column):
            return self.names.of(node) is not None
        try:
            self._literal(node)
        except Unsupported:
            return False
        return True

    def _is_known_flag(self, text: str) -> bool:
        feature = self.names.schema.get(text)
        return bool(feature and feature.opaque and feature.kind == "boolean")

    def is_condition(self, span: TokenRange) -> bool:
        """True if it was read as a condition before. In rulegen's SQL, also if it is no value."""
        if span.text in self._known or self._is_known_flag(span.text):
            return True
        if not self.parser.generated:
            return False
        line = span.first.line
        with suppress(LineError):
            is_value = isinstance(self._parsed(span, line), (*GIVE_TEXT, *_GIVE_NUMBERS))
            return not (is_value or self.foreign_sql(span.text, line).text in self.expressions)
        return True

    def as_opaque(self, text: str, line: int) -> Predicate:
        if text not in self._as_opaque:
            sql = self.foreign_sql(text, line)
            if sql.text.endswith(" IS NOT NULL") and len(sql.columns) == 1 and "(" not in sql.text:
                opposite = self.as_opaque(sql.text.removesuffix("NOT NULL") + "NULL", line)
                return replace(opposite, negated=True, text=text)
            # Set apart from the column or expression itself, which may have another type.
            if sql.text in self.expressions or isinstance(
                self.parser.read(text, line)[1], exp.Column
            ):
                sql = replace(sql, text=f"({sql.text})")
            self._as_opaque[text] = self._flag(sql, text, line)
        return replace(self._as_opaque[text], line=line)

    def equality(self, test: Predicate, text: str) -> str:
        """The name of an opaque feature that says whether the test's subject equals the text."""
        written = f"{test.subject} = {string(text, self.parser.dialect)}"
        name = self.as_opaque(written, test.line).column
        sql, is_plain = self.opaque[name].opaque, not re.search(r"[%_\\]", text)
        # Away from its engine the column is text, where a pattern with no wildcard means the same.
        if sql and not sql.portable and is_plain and test.column not in self.expressions:
            call = Call("like", (ColumnRef(test.column), text))
            sql = replace(sql, call=call, portable=True, written=sql.call)
            self.opaque[name] = Feature(name, "boolean", expr=sql)
        return name

    def unknown(self, text: str, line: int) -> Predicate:
        """A test that may differ from every other, even from one of the same text."""
        self.has_unknowns = True
        name = f"{' '.join(text.split())} /* {len(self.opaque)} */"
        return self._flag(Sql(name, self.parser.name), text, line)

    def _flag(self, sql: Sql, text: str, line: int) -> Predicate:
        self.opaque[sql.text] = with_sql(Feature(sql.text, "boolean"), sql)
        return Predicate(sql.text, "boolean", "truthy", None, line=line, text=text)

    def foreign_sql(self, text: str, line: int) -> Sql:
        """An expression as the IR carries it: in its normal form, without table names."""
        if text not in self._foreign:
            known = self.names.schema.get(text)
            self._foreign[text] = (known and known.opaque) or self._as_sql(text, line)
        return self._foreign[text]

    def _as_sql(self, text: str, line: int) -> Sql:
        whole, node = self.parser.read(text, line)
        if plainer := with_cast_spelt_out(whole):
            return self.foreign_sql(plainer, line)
        if _is_volatile(text):
            raise LineError(
                line, f"{excerpt(text)} is random, so no rule can repeat it. Make it a column."
            )
        if sql := untranslated(node, self.names):
            return sql
        own = [
            (column, self.names.of(column))
            for column in node.walk(prune=lambda part: isinstance(part, exp.Select))
            if isinstance(column, exp.Column)
        ]
        columns = tuple(sorted({name or self.names.as_written(column) for column, name in own}))
        sides = self._sides(node, whole, line)
        operands = {
            id(side): self.foreign_sql(part.unbracketed().text, line) for part, side in sides
        }
        written = call_of(node, self.names, operands)
        call = written and without_ilike(written, self.parser.name)
        portable = bool(call and not self.parser.lenient and is_portable(call, self.parser.name))
        qualified = [x for x, name in own if not name and self.names.is_of_table(x)]
        normal = _unqualified(whole.tokens, [column for column, name in own if name], qualified)
        return Sql(
            normal, self.parser.name, columns, call, portable, None if written == call else written
        )

    def _test(self, node: exp.Expr, span: TokenRange) -> Predicate | Truth:
        negated = isinstance(node, exp.Not)
        node = node.this if negated else node
        negated ^= bool(node.args.get("negate")) or isinstance(node, exp.NEQ | exp.NullSafeNEQ)
        if not _reads_column(node):
            truth = self._constant(node)
            return truth if truth is None else truth != negated
        test = self._without_negation(node, span)
        if negated and isinstance(node, exp.Between) and self.parser.dialect.not_between_is_or:
            test = replace(test, on_nan=True) if test.kind == "number" else test
        return replace(test, negated=test.negated != negated)

    def _constant(self, node: exp.Expr) -> Truth:
        """TRUE, NULL, or `1 = 1`, which is how some engines spell TRUE."""
        if isinstance(node, exp.Boolean | exp.Null):
            return node.to_py()
        if isinstance(node, exp.EQ | exp.NEQ) and node.left.is_int and node.right.is_int:
            return bool(self._literal(node.left) == self._literal(node.right))
        raise Unsupported

    def _without_negation(self, node: exp.Expr, span: TokenRange) -> Predicate:
        """The test, leaving aside the negation in `<>`, IS NOT and IS DISTINCT FROM."""
        if isinstance(node, exp.Column):
            return Predicate(self.names.column(node), None, "truthy", None, on_nan=True)
        if isinstance(node, exp.IsNan) and self.parser.has_nan:
            on_null = False if self.parser.name == "spark" else None
            column, cast_to = self.names.operand(node.this.unnest())
            if cast_to in (None, "number"):
                return Predicate(column, "number", "nothing", on_null, on_nan=True)
        if type(node) not in ORDERS and (name := self._tested_for_nan(node)):
            return Predicate(name, None, "nothing", False, on_nan=True)
        if isinstance(node, exp.Is):
            subject, value = node.this.unnest(), self._literal(node.expression)
            name, cast_to = self.names.operand(subject)
            if cast_to and (cast_to, value) != ("date", None):
                raise Unsupported
            if value is None:
                return Predicate(name, cast_to, "nothing", True)
            if isinstance(value, bool) and self.parser.dialect.is_true_compares:
                return replace(
                    self._compared(subject, (), [node.expression], span), on_missing=False
                )
            if isinstance(value, bool):
                return Predicate(name, None, "truthy", not value, negated=not value, on_nan=True)
        if isinstance(node, exp.In) and node.expressions:
            return self._compared(node.this, (), node.expressions, span)
        if isinstance(node, exp.Between) and not node.args.get("symmetric"):
            ends = [node.args["low"], node.args["high"]]
            return self._compared(node.this, (">=", "<="), ends, span)
        if type(node) in ORDERS or isinstance(node, _EQUALITIES):
            subject, other, order = node.this, node.expression, ORDERS.get(type(node))
            if not _reads_column(subject):
                subject, other, order = other, subject, order and FLIPPED[order]
            if not isinstance(node, exp.NullSafeEQ | exp.NullSafeNEQ):
                return self._compared(subject, (order,) if order else (), [other], span)
            test = self._compared(subject, (), [other], span)
            if test.otherwise is None:
                return Predicate(self.names.column(subject), None, "nothing", True)
            return replace(test, on_missing=bool(test.on_missing))
        raise Unsupported

    def _tested_for_nan(self, node: exp.Expr) -> str | None:
        """The column, if this is rulegen's test for NaN in a column of unknown type."""
        pattern = self.parser.dialect.is_nan_of_any_type
        column = self.parser.generated and pattern and node.find(exp.Column)
        return self.names.of(column) if column and self.parser.fits(node, pattern, column) else None

    def _compared(
        self,
        subject: exp.Expr,
        orders: Sequence[Order],
        others: Sequence[exp.Expr],
        span: TokenRange,
    ) -> Predicate:
        """The subject against one bound for each order or, without orders, a list of values."""
        subject, fallback, default = subject.unnest(), None, None
        coalesces = isinstance(subject, exp.Coalesce) and len(subject.expressions) == 1
        if coalesces and not self.parser.generated:
            subject, fallback = subject.this, subject.expressions[0]
            default = self._literal(fallback)
        name, cast_to = self.names.operand(subject)
        values = [*map(self._literal, others)]
        if cast_to == "date":
            values = [_in_utc(value) if isinstance(value, str) else value for value in values]
        elif name in self.names.schema and self.names.schema[name].kind == "date":
            values = [moment(value) if isinstance(value, str) else value for value in values]
        largest = self.parser.dialect.nan == "largest"
        if largest and not orders and default is None and [x != x for x in values] == [True]:
            return Predicate(name, "number", "nothing", None, on_nan=True)
        if orders:
            kinds, sets = zip(*map(comparison, orders, values))
            if kinds[0] != kinds[-1]:
                raise Unsupported
            kind, passing = kinds[0], sets[0] & sets[-1]
        else:
            kind, passing = membership(values)
        # Infinity stands for NaN while conditions are joined, so it cannot be told apart.
        if isinstance(passing, NumberSet) and math.inf in passing.cuts and self.parser.has_nan:
            raise Unsupported
        dialect = self.parser.dialect
        is_loose = dialect.case_blind or dialect.ignores_trailing_spaces
        if (kind == "text" and is_loose and cast_to is None) or cast_to not in (None, kind):
            raise Unsupported
        if None in values and dialect.lists_null_as_value:
            raise Unsupported
        # With NULL in the list, a value that is not in it gives unknown.
        otherwise = None if None in values else False
        nan_passes = largest and isinstance(passing, NumberSet) and passing.has(math.inf)
        on_null = None
        if default is not None:
            on_null = self._passes(default, kind, passing, values) or otherwise
        literals = None
        if self.parser.name and kind and cast_to is None:
            literals = () if kind == "text" else self._as_written(others, values, orders, span)
            types = {literal.type for literal in literals}
            if fallback is not None and kind == "number" and default is not None:
                types.add(
                    threshold(fallback, default, fallback.name, False, self.parser.dialect).type
                )
            # One double makes doubles of the decimals beside it, which could not be kept apart.
            if "double" in types and types & {"decimal", "listed"}:
                raise Unsupported
        on_nan = nan_passes or otherwise
        test = Predicate(name, kind, passing, on_null, otherwise, on_nan=on_nan, literals=literals)
        is_quoted = kind == "text" and cast_to is None and not self.parser.generated
        return replace(test, subject=self.parser.sql_of(subject)) if is_quoted else test

    def _passes(
        self, default: Any, kind: Kind | None, passing: ValueSet | str, values: list[Any]
    ) -> bool:
        """Whether COALESCE's default passes a comparison with these values, whatever the type."""
        own_kind, only = membership([default])
        if own_kind != kind or isinstance(only, str) or isinstance(passing, str):
            raise Unsupported
        lists = [{*values} - {None}, {*values, default} - {None}]
        if kind == "text" and lookalikes(lists, self.parser.name, False):
            raise Unsupported
        passes = not (passing & only).empty
        # Beside a column of float32, PostgreSQL rounds the default and not what it is tested by.
        is_rounded = self.parser.name == "postgres" and isinstance(default, float)
        if is_rounded and (passing & points([c_float(default).value])).empty == passes:
            raise Unsupported
        return passes

    def _as_written(
        self,
        nodes: Sequence[exp.Expr],
        values: Sequence[Any],
        orders: Sequence[Order],
        span: TokenRange,
    ) -> tuple[SqlLiteral, ...]:
        if all(isinstance(node, exp.Literal) for node in nodes):
            texts = [node.this for node in nodes]
        else:
            texts = constant_texts(span, len(nodes), first=nodes[0].arg_key == "this")
        listed = len(nodes) > 1 and not orders
        return tuple(
            threshold(node, value, text, listed, self.parser.dialect)
            for node, value, text in zip(nodes, values, texts)
            if value is not None
        )

    def _literal(self, node: exp.Expr) -> Any:
        return literal(node, self.parser)


def _reads_column(node: exp.Expr) -> bool:
    return exp.Column in (type(node), type(node.this)) or bool(node.find(exp.Column))


def _in_utc(text: str) -> datetime:
    return moment(text.removesuffix("+00:00"))


def _is_volatile(text: str) -> bool:
    return bool(_VOLATILE.search(_STRING.sub("", text).lower()))


def _has_parameter(node: exp.Expr) -> bool:
    """Each `?` is another."""
    return any(each.name in ("", "?") for each in node.find_all(exp.Placeholder))


def _unqualified(tokens: Tokens, columns: list[exp.Column], qualified: list[exp.Column]) -> str:
    """The `qualified` columns keep their tables."""
    places = {token.start: at for at, token in enumerate(tokens.all)}
    names = {places.get(column.this.meta.get("start"), -1) for column in columns}
    names |= {places.get(x.meta.get("start", -1), -1) for column in qualified for x in column.parts}
    starts = (column.args["table"].meta.get("start") for column in columns if column.table)
    tables = [places[start] for start in starts if start in places]
    return normal_form(tokens.span(), names, {*tables, *(at + 1 for at in tables)})
