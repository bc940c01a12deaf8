"""The dialect in which a text is read."""

from functools import lru_cache

import sqlglot
from sqlglot import exp
from sqlglot.errors import ParseError

from rulegen.backends.dialects import Dialect, find_dialect
from rulegen.importers.files import LineError, excerpt
from rulegen.importers.sql.tokens import DIALECT_HINT, Tokens

_STANDARD = Dialect("", "standard SQL", "")


class Language:
    """`generated` says that rulegen wrote the text, so its casts are known to change no value."""

    def __init__(self, name: str | None, generated: bool = False) -> None:
        self.name = name
        self.generated = generated
        self.dialect = _STANDARD if name is None else find_dialect(name)
        self.has_nan = self.dialect.nan != "absent"
        self.grammar = sqlglot.Dialect.get_or_raise(self.dialect.sqlglot)
        self._parser = self.grammar.parser()

    def tokens(self, text: str) -> Tokens:
        return Tokens(text, self.grammar)

    def parse(self, tokens: Tokens, line: int) -> exp.Expr:
        """One expression, which has no AND or OR outside brackets."""
        try:
            parsed, *more = self._parser.parse_into(exp.Condition, tokens.all, tokens.text)
        except RecursionError:
            raise LineError(line, f"{excerpt(tokens.text)} nests too deeply. Split it.") from None
        except ParseError:
            parsed = None
        if parsed is None or more:
            raise LineError(
                line, f"{excerpt(tokens.text)} is not {self.dialect.title}. {DIALECT_HINT}"
            )
        return parsed

    def fits(self, node: exp.Expr, pattern: str, column: exp.Column) -> bool:
        """Whether the node is one of the dialect's patterns, around the column."""
        return node == _parsed(pattern.format(column.sql(self.grammar)), self.dialect.sqlglot)


@lru_cache(maxsize=4096)
def _parsed(text: str, grammar: str) -> exp.Expr:
    return sqlglot.parse_one(text, dialect=grammar)
