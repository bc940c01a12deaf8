"""Read back an expression that rulegen translated from another language or dialect."""

import re

from sqlglot import exp

from rulegen.frontends.logic import Unsupported
from rulegen.frontends.sql.known_functions import ARITHMETIC
from rulegen.frontends.sql.literals import literal
from rulegen.frontends.sql.names import NameResolver
from rulegen.ir.expr import Call, ColumnRef, Sql, Term, as_glob, result_kind
from rulegen.syntax.calls import portable_sql
from rulegen.syntax.text_functions import TEXT_RULES, case_functions, replacement

_ARITHMETIC = ARITHMETIC | {exp.Div: "ieee_divide"}
_GLOB_PART = re.compile(r"\[(.)\]|\*|\?")


def untranslated(node: exp.Expr, names: NameResolver) -> Sql | None:
    """The expression that was written so; None if it is anything else."""
    if not (names.parser.generated and names.parser.name):
        return None
    try:
        call = _Reader(names, names.parser.name).call(node)
    except (Unsupported, RecursionError):
        return None
    if result_kind(call) is None:
        return None
    # Only DuckDB maps one letter to one, and takes such an expression as it is.
    is_simple = any(name.startswith("simple_") for name in case_functions(call))
    return portable_sql(call, "duckdb" if is_simple else "python")


class _Reader:
    def __init__(self, names: NameResolver, dialect: str) -> None:
        self.names, self.parser, self.dialect = names, names.parser, dialect
        self.exact = TEXT_RULES[dialect].exact

    def call(self, node: exp.Expr) -> Call:
        node = node.unnest()
        if type(node) in _ARITHMETIC:
            return self._arithmetic(node)
        if isinstance(node, exp.Not) and isinstance(node.this, exp.Like | exp.Glob):
            return Call("not", (self.call(node.this),))
        if not isinstance(node, exp.Glob if self.dialect == "sqlite" else exp.Like):
            return self._with_case_changed(node)
        if isinstance(node.this, exp.Lower | exp.Upper) or self.exact == "{}":
            subject: Term = self._with_case_changed(node.this)
        else:
            subject = self._column(node.this, self.exact)
        call = Call("like", (subject, self._pattern(self._text(node.expression))))
        return Call("not", (call,)) if node.args.get("negate") else call

    def _arithmetic(self, node: exp.Expr) -> Call:
        """Every column is cast to a float, so each operation that reads one is done in floats."""
        function, parts = _ARITHMETIC[type(node)], [x for x in (node.this, node.expression) if x]
        divisor = parts[-1]
        if isinstance(node, exp.Div) and isinstance(divisor, exp.Nullif):
            if literal(divisor.expression, self.parser) != 0:
                raise Unsupported
            function, parts = "/", [node.this, divisor.this]
        arguments = tuple(map(self._number, parts))
        by_constant = isinstance(arguments[-1], float) and arguments[-1]
        divides_apart = function == "ieee_divide" and not (by_constant or self.dialect == "duckdb")
        if divides_apart or not node.find(exp.Column):
            raise Unsupported
        return Call(function, arguments)

    def _number(self, node: exp.Expr) -> Term:
        if type(node := node.unnest()) in _ARITHMETIC and node.find(exp.Column):
            return self._arithmetic(node)
        if node.find(exp.Column):
            return self._column(node, self.parser.dialect.float_column)
        if type(value := literal(node, self.parser)) not in (int, float):
            raise Unsupported
        return float(value)

    def _with_case_changed(self, node: exp.Expr) -> Call:
        if not isinstance(node, exp.Lower | exp.Upper):
            raise Unsupported
        operand, replaced = node.this, {}
        while isinstance(operand, exp.Replace):
            replaced[self._text(operand.expression)] = self._text(operand.args.get("replacement"))
            operand = operand.this
        for function in (node.key, f"simple_{node.key}") if replaced or self.exact != "{}" else ():
            if all(replacement(function, old) == new for old, new in replaced.items()):
                return Call(function, (self._column(operand, self.exact),))
        raise Unsupported

    def _column(self, node: exp.Expr, pattern: str) -> Term:
        column = node.find(exp.Column)
        if not (column and column.this.args.get("quoted")):
            raise Unsupported
        if not self.parser.fits(node, pattern, column):
            raise Unsupported
        return ColumnRef(self.names.column(column))

    def _text(self, node: exp.Expr | None) -> str:
        if node is None or not isinstance(text := literal(node, self.parser), str):
            raise Unsupported
        return text

    def _pattern(self, written: str) -> str:
        pattern = rewritten = written
        if self.dialect == "sqlite":
            pattern = _GLOB_PART.sub(lambda x: x[1] or {"*": "%", "?": "_"}[x[0]], written)
            rewritten = as_glob(pattern)
        elif self.dialect == "tsql":
            pattern = written.replace("[[]", "[")
            rewritten = pattern.replace("[", "[[]")
        if rewritten != written or "\\" in pattern:
            raise Unsupported
        return pattern
