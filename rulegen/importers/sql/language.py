"""The dialect in which a text is read."""

from functools import cache

import sqlglot
from sqlglot import TokenType, exp
from sqlglot.errors import ParseError

from rulegen.backends.dialects import Dialect, find_dialect
from rulegen.importers.files import LineError, excerpt
from rulegen.importers.sql.tokens import Tokens, Unparsed

# sqlglot reads DATE(...) first as a type and then as a call, so each level doubles its work.
MAX_TYPED_CALLS = 6

_HIDDEN_DOT = "\ud800"  # No UTF-8 file holds one.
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
        if not self._nests_typed_calls(tokens):
            try:
                return self._parse_guarding_names(tokens)
            except RecursionError:
                pass  # Some versions of sqlglot wrap it in a ParseError, and some do not.
            except ParseError as error:
                if not isinstance(error.__cause__, RecursionError):
                    fault = f"{excerpt(tokens.span().text)} is not {self.dialect.title}. Mend it."
                    raise Unparsed(line, fault) from None
        raise LineError(
            line, f"{excerpt(tokens.span().text)} nests too deeply. Make part of it a column."
        )

    def fits(self, node: exp.Expr, pattern: str, column: exp.Column) -> bool:
        """Whether the node is one of the dialect's patterns, around the column."""
        if type(node) is not type(_pattern(pattern.format("c"), self.dialect.sqlglot)):
            return False
        blanked = node.transform(lambda part: exp.column("c") if part == column else part)
        return blanked == _pattern(pattern.format("c"), self.dialect.sqlglot)

    def _parse_guarding_names(self, tokens: Tokens) -> exp.Expr:
        """Left alone, sqlglot takes `range <` for a type, and splits BigQuery's `a.b` in two."""
        if tokens.types[1:2] == [TokenType.LT] and tokens.types[0] in self._parser.TYPE_TOKENS:
            tokens.all[0].token_type = TokenType.VAR
        dotted = [t for t in tokens.all if t.token_type is TokenType.IDENTIFIER and "." in t.text]
        for token in dotted:
            token.text = token.text.replace(".", _HIDDEN_DOT)
        parsed = next(iter(self._parser.parse_into(exp.Condition, tokens.all, tokens.text)), None)
        if parsed is None or TokenType.SEMICOLON in tokens.types:
            raise ParseError("It is not one expression.")
        for name in parsed.find_all(exp.Identifier) if dotted else ():
            name.set("this", name.name.replace(_HIDDEN_DOT, "."))
        return parsed

    def _nests_typed_calls(self, tokens: Tokens) -> bool:
        open_until: list[int] = []
        for at, kind in enumerate(tokens.types[:-1]):
            if kind in self._parser.TYPE_TOKENS and tokens.past[at + 1] > at + 2:
                open_until = [*(end for end in open_until if end > at), tokens.past[at + 1]]
                if len(open_until) > MAX_TYPED_CALLS:
                    return True
        return False


@cache
def _pattern(text: str, grammar: str) -> exp.Expr:
    return sqlglot.parse_one(text, dialect=grammar)
