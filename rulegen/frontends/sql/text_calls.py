"""Read back the SQL that rulegen writes to make `lower`, `upper` and LIKE exact."""

import re

from sqlglot import exp

from rulegen.frontends.formulas import Unsupported
from rulegen.frontends.sql.literals import literal
from rulegen.frontends.sql.names import NameResolver
from rulegen.ir.expr import Call, ColumnRef, Sql, Term, as_glob
from rulegen.syntax.formulas import derived
from rulegen.syntax.text_functions import TEXT_RULES, case_functions, replacement

_GLOB_PART = re.compile(r"\[(.)\]|\*|\?")


def restored(node: exp.Expr, names: NameResolver) -> Sql | None:
    """The expression that was written so; None if it is anything else."""
    if not (names.parser.generated and names.parser.name):
        return None
    try:
        call = _Reader(names, names.parser.name).call(node)
    except Unsupported:
        return None
    # Only DuckDB maps one letter to one, and takes such an expression as it is.
    is_simple = any(name.startswith("simple_") for name in case_functions(call))
    return derived(call, "duckdb" if is_simple else None)


class _Reader:
    def __init__(self, names: NameResolver, dialect: str) -> None:
        self.names, self.parser, self.dialect = names, names.parser, dialect
        self.exact = TEXT_RULES[dialect].exact

    def call(self, node: exp.Expr) -> Call:
        node = node.unnest()
        if isinstance(node, exp.Not) and isinstance(node.this, exp.Like | exp.Glob):
            return Call("not", (self.call(node.this),))
        if not isinstance(node, exp.Glob if self.dialect == "sqlite" else exp.Like):
            return self._with_case_changed(node)
        changes_case = isinstance(node.this, exp.Lower | exp.Upper)
        subject = self._with_case_changed(node.this) if changes_case else self._column(node.this)
        if not changes_case and self.exact == "{}":
            raise Unsupported
        call = Call("like", (subject, self._pattern(self._text(node.expression))))
        return Call("not", (call,)) if node.args.get("negate") else call

    def _with_case_changed(self, node: exp.Expr) -> Call:
        if not isinstance(node, exp.Lower | exp.Upper):
            raise Unsupported
        operand, replaced = node.this, {}
        while isinstance(operand, exp.Replace):
            replaced[self._text(operand.expression)] = self._text(operand.args.get("replacement"))
            operand = operand.this
        for function in (node.key, f"simple_{node.key}") if replaced or self.exact != "{}" else ():
            if all(replacement(function, old) == new for old, new in replaced.items()):
                return Call(function, (self._column(operand),))
        raise Unsupported

    def _column(self, node: exp.Expr) -> Term:
        column = node.find(exp.Column)
        if not (column and column.this.args.get("quoted")):
            raise Unsupported
        if not self.parser.fits(node, self.exact, column):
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
