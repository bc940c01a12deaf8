"""One SQL comparison as a test of a column, or else as an opaque feature."""

import math
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace
from sqlglot import exp

from rulegen.importers.comparing import FLIPPED, Unsupported, comparison, membership, moment
from rulegen.importers.files import LineError, excerpt
from rulegen.importers.formulas import Test, Truth
from rulegen.importers.sql.literals import literal
from rulegen.importers.sql.names import Names
from rulegen.importers.sql.tokens import Tokens
from rulegen.ir.schema import Feature, Opaque
from rulegen.ir.values import NumberSet, Order, ValueSet

_ORDERS: dict[type, Order] = {exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">="}
_EQUALITIES = (exp.EQ, exp.NEQ, exp.NullSafeEQ, exp.NullSafeNEQ)
_RANDOM = (exp.Rand, exp.Randn, exp.Uuid, exp.NextValueFor)


class Predicate(Test, frozen=True, gc=False):
    """A test, or its opposite if `negated`. `on_nan` is its result on NaN, before negation."""

    negated: bool = False
    on_nan: Truth = False
    text: str = ""

    def values_where(self, wanted: bool, feature: Feature) -> ValueSet:
        return Test.values_where(self, wanted != self.negated, feature)


class Predicates:
    """`opaque` gathers the features that stand for what could not be read as a test."""

    def __init__(self, names: Names) -> None:
        self.names = names
        self.language = names.language
        self.opaque: dict[str, Feature] = {}
        self._known: dict[str, Predicate | Truth] = {}

    def read(self, text: str, line: int) -> Predicate | Truth:
        if text not in self._known:
            node = self.language.parse(self.language.tokens(text), line)
            try:
                # MySQL's `!` binds more tightly than sqlglot takes it to.
                if text.startswith("!"):
                    raise Unsupported
                found = self._test(node)
                self._known[text] = replace(found, text=text) if isinstance(found, Test) else found
            except Unsupported:
                self._known[text] = self.as_opaque(text, line)
        found = self._known[text]
        return replace(found, line=line) if isinstance(found, Test) else found

    def knows(self, text: str) -> bool:
        """Whether the text has been met as a condition, here or in the schema."""
        feature = self.names.schema.get(text)
        return text in self._known or bool(feature and feature.opaque)

    def as_opaque(self, text: str, line: int) -> Predicate:
        tokens = self.language.tokens(text)
        node = self.language.parse(tokens, line)
        if node.find(*_RANDOM):
            raise LineError(
                line, f"{excerpt(text)} is random, so no rule can repeat it. Make it a column."
            )
        own = [
            (column, self.names.of(column))
            for column in node.walk(prune=lambda part: isinstance(part, exp.Select))
            if isinstance(column, exp.Column)
        ]
        name = _unqualified(tokens, [column for column, name in own if name and column.table])
        if isinstance(node, exp.Column):
            name = f"({name})"  # Set apart from the column itself.
        columns = tuple(sorted({name or column.sql() for column, name in own}))
        self.opaque[name] = Feature(name, "boolean", opaque=Opaque(self.language.name, columns))
        return Predicate(name, "boolean", "truthy", None, line=line, text=text)

    def _test(self, node: exp.Expr) -> Predicate | Truth:
        negated = isinstance(node, exp.Not)
        node = node.this if negated else node
        negated ^= bool(node.args.get("negate")) or isinstance(node, exp.NEQ | exp.NullSafeNEQ)
        if not node.find(exp.Column):
            truth = self._constant(node)
            return truth if truth is None else truth != negated
        test = self._affirmed(node)
        return replace(test, negated=test.negated != negated)

    def _constant(self, node: exp.Expr) -> Truth:
        """TRUE, NULL, or `1 = 1`, which is how some engines spell TRUE."""
        if isinstance(node, exp.Boolean | exp.Null):
            return node.to_py()
        if isinstance(node, exp.EQ | exp.NEQ) and node.left.is_int and node.right.is_int:
            return bool(self._literal(node.left) == self._literal(node.right))
        raise Unsupported

    def _affirmed(self, node: exp.Expr) -> Predicate:
        """The test, leaving aside the negation in `<>`, IS NOT and IS DISTINCT FROM."""
        if isinstance(node, exp.Column):
            return Predicate(self.names.column(node), None, "truthy", None, on_nan=True)
        if isinstance(node, exp.IsNan) and self.language.has_nan:
            on_null = False if self.language.name == "spark" else None
            return Predicate(
                self.names.column(node.this), "number", "nothing", on_null, on_nan=True
            )
        if isinstance(node, exp.Is):
            name, value = self.names.column(node.this), self._literal(node.expression)
            if value is None:
                return Predicate(name, None, "nothing", True)
            if isinstance(value, bool):
                return Predicate(name, None, "truthy", not value, negated=not value, on_nan=True)
        if isinstance(node, exp.In) and node.expressions:
            return self._compared(node.this, (), node.expressions)
        if isinstance(node, exp.Between) and not node.args.get("symmetric"):
            return self._compared(node.this, (">=", "<="), [node.args["low"], node.args["high"]])
        if type(node) in _ORDERS or isinstance(node, _EQUALITIES):
            subject, other, order = node.this, node.expression, _ORDERS.get(type(node))
            if not subject.find(exp.Column):
                subject, other, order = other, subject, order and FLIPPED[order]
            if not isinstance(node, exp.NullSafeEQ | exp.NullSafeNEQ):
                return self._compared(subject, (order,) if order else (), [other])
            test = self._compared(subject, (), [other])
            if test.otherwise is None:
                return Predicate(self.names.column(subject), None, "nothing", True)
            return replace(test, on_missing=bool(test.on_missing))
        raise Unsupported

    def _compared(
        self, subject: exp.Expr, orders: Sequence[Order], others: Sequence[exp.Expr]
    ) -> Predicate:
        """The subject against one bound for each order or, without orders, a list of values."""
        subject, default = subject.unnest(), None
        if isinstance(subject, exp.Coalesce) and len(subject.expressions) == 1:
            subject, default = subject.this, self._literal(subject.expressions[0])
        name, cast_to = self.names.operand(subject)
        values = [*map(self._literal, others)]
        if name in self.names.schema and self.names.schema[name].kind == "date":
            values = [moment(value) if isinstance(value, str) else value for value in values]
        largest = self.language.dialect.nan == "largest"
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
        if isinstance(passing, NumberSet) and math.inf in passing.cuts and self.language.has_nan:
            raise Unsupported
        case_blind = kind == "text" and self.language.dialect.case_blind and cast_to is None
        if case_blind or cast_to not in (None, kind):
            raise Unsupported
        # With NULL in the list, a value that is not in it gives unknown.
        otherwise = None if None in values else False
        nan_passes = largest and isinstance(passing, NumberSet) and passing.has(math.inf)
        on_null = None
        if default is not None:
            default_kind, only_default = membership([default])
            if default_kind != kind:
                raise Unsupported
            on_null = not (passing & only_default).empty or otherwise
        return Predicate(name, kind, passing, on_null, otherwise, on_nan=nan_passes or otherwise)

    def _literal(self, node: exp.Expr) -> Any:
        return literal(node, self.language)


def _unqualified(tokens: Tokens, columns: list[exp.Column]) -> str:
    starts = {column.args["table"].meta.get("start") for column in columns}
    tables = [at for at, token in enumerate(tokens.all) if token.start in starts]
    return tokens.span().spelling(without={*tables, *(at + 1 for at in tables)})
