"""Tokenise and parse SQL in one dialect, with sqlglot.

sqlglot's parser recurses, and gives up at about 50 nested CASEs. So the outline of a CASE is read
from tokens, and the parser gets one comparison at a time. Tokens also keep lines and spelling.
"""

import math
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, cached_property
from itertools import compress, pairwise
from threading import get_ident
from typing import NamedTuple

import sqlglot
from sqlglot import Token, TokenType, exp
from sqlglot.errors import ParseError, SqlglotError

from rulegen.frontends.source import LineError, excerpt, line_starts
from rulegen.frontends.sql.tokenizing import LEAD, Tokenizer, Unparsed
from rulegen.ir.tree import Span
from rulegen.syntax.dialects import Dialect, dialect_to_read

_CLOSERS = {
    TokenType.L_PAREN: TokenType.R_PAREN,
    TokenType.L_BRACKET: TokenType.R_BRACKET,
    TokenType.L_BRACE: TokenType.R_BRACE,
    TokenType.CASE: TokenType.END,
}
_ORDERS = {
    TokenType.LT: exp.LT,
    TokenType.LTE: exp.LTE,
    TokenType.GT: exp.GT,
    TokenType.GTE: exp.GTE,
}
_QUERY = (TokenType.SELECT, TokenType.WITH)
_OUTER_JOINS = frozenset({TokenType.LEFT, TokenType.RIGHT, TokenType.FULL})
_PAIRED = frozenset({TokenType.DOT, *_CLOSERS, *_CLOSERS.values()})
_BRACKET_CLOSERS = frozenset(_CLOSERS.values()) - {TokenType.END}


# Marks the names that stand in for Jinja.
JINJA = "__jinja__"


def token_types(names: str) -> frozenset[TokenType]:
    return frozenset(TokenType[name] for name in names.split())


class Tokens:
    """If `lenient`, a bracket or CASE that is never closed is no error, and opens no group."""

    def __init__(
        self, text: str, tokens: list[Token], grammar: sqlglot.Dialect, lenient: bool
    ) -> None:
        """`text` starts with `LEAD`, which is not among the tokens."""
        self.text, self.all, self.grammar = text, tokens, grammar
        # The Jinja tags that were set aside: where each stood in `text`, and what it said.
        self.tags: list[tuple[int, str]] = []
        # For each name that stands for a Jinja expression, that expression.
        self.stand_ins: dict[str, str] = {}
        # The file's own text. From each position `shifts[i][0]` on, the text here is that of the
        # file from `shifts[i][1]` on. They differ where Jinja was set aside.
        self.source, self.shifts = text[len(LEAD) :], [(0, 0)]
        self.types = [token.token_type for token in self.all]
        # For each token, the position past it, or past the group that it opens.
        self.past = list(range(1, len(self.all) + 1))
        self._pair(lenient)
        self.is_oracle = type(grammar).__name__ == "Oracle"
        # ClickHouse does, in the names of columns, functions and types.
        self.minds_case = type(grammar).__name__ == "ClickHouse"
        if self.is_oracle:
            self._take_decodes_for_cases()

    def _pair(self, lenient: bool) -> None:
        types, opened = self.types, []
        for at in self.span().find(*_PAIRED):
            kind = types[at]
            if kind is TokenType.DOT:
                if at + 1 < len(types) and self.all[at + 1].text.isidentifier():
                    types[at + 1] = TokenType.VAR  # `o.end` is a column.
            elif kind is TokenType.CASE and lenient and self._ends_statement(at):
                types[at] = TokenType.VAR
            elif kind in _CLOSERS:
                opened.append(at)
            elif opened and kind is _CLOSERS[types[opened[-1]]]:
                self.past[opened.pop()] = at + 1
            elif kind in _BRACKET_CLOSERS and lenient:
                while opened and kind is not _CLOSERS[types[opened[-1]]]:
                    opened.pop()
                if opened:
                    self.past[opened.pop()] = at + 1
            elif kind in _BRACKET_CLOSERS:
                if opened:
                    break
                raise LineError(
                    self.all[at].line, f"`{self.all[at].text}` closes nothing. Mend it."
                )
        if opened and not lenient:
            token = self.all[opened[-1]]
            raise LineError(token.line, f"This `{token.text}` is never closed. Mend it.")

    def _take_decodes_for_cases(self) -> None:
        """A DECODE has the clauses of a simple CASE, with commas between them."""
        for at in reversed(range(len(self.types) - 1)):
            is_call = self.types[at : at + 2] == [TokenType.VAR, TokenType.L_PAREN]
            is_own = is_call and self.types[at - 1] is not TokenType.DOT
            if is_own and self.all[at].text.lower() == "decode":
                arguments = TokenRange(self, at + 1, self.past[at + 1]).inside()
                if _converts_nothing(arguments.split(TokenType.COMMA)):
                    self.types[at], self.past[at] = TokenType.CASE, self.past[at + 1]

    def is_decode(self, at: int) -> bool:
        return self.types[at] is TokenType.CASE and self.all[at].token_type is TokenType.VAR

    def _ends_statement(self, at: int) -> bool:
        """Whether it is a procedure's `END CASE;`, and not a CASE in the next branch of Jinja."""
        is_last = (
            TokenType.SEMICOLON in self.types[at + 1 : at + 3] or not self.types[at + 1 : at + 2]
        )
        return is_last and self.types[at - 1 : at] == [TokenType.END]

    def is_case_blind_function(self, name: str) -> bool:
        """Only in BigQuery does case matter, and only in the names of users' functions."""
        known = self.grammar.parser_class
        built_in = name.upper() in known.FUNCTIONS or name.upper() in known.FUNCTION_PARSERS
        return built_in or type(self.grammar).__name__ != "BigQuery"

    @cached_property
    def plain_words(self) -> Counter[str]:
        return self.span().plain_words()

    def is_merged(self, name: str) -> bool:
        """Whether an outer join may make one column of two tables' columns of this name."""
        return not self._merged.isdisjoint((name.lower(), None))

    @cached_property
    def _merged(self) -> set[str | None]:
        """None stands for every name."""
        if _OUTER_JOINS.isdisjoint(self.types):
            return set()
        lists = [at + 1 for at in self.span().cut(0, len(self.all) - 1).find(TokenType.USING)]
        names = {word.text.lower() for at in lists for word in self.all[at : self.past[at]]}
        return {None} if TokenType.NATURAL in self.types else {*names}

    def offset(self, position: int) -> int:
        """Where in the file a token's character is."""
        position -= len(LEAD)
        if len(self.shifts) == 1:
            return position
        start, origin = self.shifts[bisect_right(self.shifts, (position, len(self.source))) - 1]
        return origin + position - start

    def locate(self, position: int) -> tuple[int, int]:
        """The line and column in the file of a token's character."""
        return self.line_and_column(self.offset(position))

    def line_and_column(self, offset: int) -> tuple[int, int]:
        line = bisect_right(self._line_starts, offset)
        return line, offset - self._line_starts[line - 1] + 1

    @cached_property
    def _line_starts(self) -> list[int]:
        return line_starts(self.source)

    def span(self) -> "TokenRange":
        return TokenRange(self, 0, len(self.all))


class TokenRange(NamedTuple):
    """A run of tokens. Positions are those of the whole text."""

    tokens: Tokens
    start: int
    stop: int

    @property
    def size(self) -> int:
        return self.stop - self.start

    @property
    def first(self) -> Token:
        """Or the nearest token, if it is empty."""
        words = self.tokens.all
        return words[self.start] if self.start < len(words) else words[-1]

    @property
    def text(self) -> str:
        tokens, start, stop = self
        return (
            tokens.text[tokens.all[start].start : tokens.all[stop - 1].end + 1]
            if start != stop
            else ""
        )

    def find(self, *kinds: TokenType) -> list[int]:
        """The positions of its tokens of these types, at any depth."""
        tokens, start, stop = self
        is_wanted = map({*kinds}.__contains__, tokens.types[start:stop])
        return [*compress(range(start, stop), is_wanted)]

    def cut(self, start: int, stop: int | None = None) -> "TokenRange":
        # A named tuple's own constructor takes twice as long, and this is the commonest call.
        return tuple.__new__(TokenRange, (self.tokens, start, self.stop if stop is None else stop))

    def outermost(self) -> Iterator[tuple[int, TokenType]]:
        """Its tokens, with each group standing as its first."""
        tokens, at, stop = self
        past, types = tokens.past, tokens.types
        while at < stop:
            yield at, types[at]
            at = past[at]

    def constant_type(self) -> TokenType | None:
        """NUMBER, STRING or NULL; None if it is no plain constant."""
        match self.tokens.types[self.start : self.stop]:
            case [TokenType.NUMBER] | [TokenType.DASH, TokenType.NUMBER]:
                return TokenType.NUMBER
            case [TokenType.STRING | TokenType.NULL as kind]:
                return kind if self.first.text or not self.tokens.is_oracle else TokenType.NULL
        return None

    def is_group(self, opener: TokenType) -> bool:
        tokens, start, stop = self
        return start < stop and tokens.types[start] is opener and tokens.past[start] == stop

    def inside(self) -> "TokenRange":
        """A group without its first and last token."""
        return self.cut(self.start + 1, self.stop - 1)

    def unbracketed(self) -> "TokenRange":
        """Without its outer brackets, except those that a subquery needs."""
        span = self
        while span.is_group(TokenType.L_PAREN) and span.tokens.types[span.start + 1] not in _QUERY:
            span = span.inside()
        return span

    def split_at(self, positions: list[int]) -> list["TokenRange"]:
        edges = [self.start - 1, *positions, self.stop]
        return [self.cut(before + 1, after) for before, after in pairwise(edges)]

    def split(self, *separators: TokenType) -> list["TokenRange"]:
        """The parts between those of these tokens that stand outside any group."""
        return self.split_at([at for at, kind in self.outermost() if kind in separators])

    def plain_words(self) -> Counter[str]:
        """Its words that qualify no other, in lower case."""
        words, types = self.tokens.all, self.tokens.types
        return Counter(
            words[at].text.lower()
            for at in range(self.start, self.stop)
            if TokenType.DOT not in types[at + 1 : at + 2]
        )

    def spelling(self) -> str:
        """As it was written, less comments and runs of white space."""
        pieces, end = [], None
        for at in range(self.start, self.stop):
            token = self.tokens.all[at]
            if end is not None and token.start > end + 1:
                pieces.append(" ")
            # Spark's `1.5D` is three tokens in one place.
            if end is None or token.start > end:
                pieces.append(self.tokens.text[token.start : token.end + 1])
            end = token.end
        return "".join(pieces)

    def source_span(self) -> Span:
        last = self.tokens.all[self.stop - 1]
        end_line, end_column = self.tokens.locate(last.end)
        if self.tokens.tags and last.token_type is TokenType.VAR and JINJA in last.text:
            # A stand-in is not as long as its tag, and is followed by the tag's line ends.
            shifts = self.tokens.shifts
            moved = shifts[min(bisect_right(shifts, (last.end - 1, math.inf)), len(shifts) - 1)]
            if re.search(rf"{JINJA}[0-9a-f]+_$", last.text):
                end_line, end_column = self.tokens.line_and_column(moved[1] - 1)
        return Span(*self.tokens.locate(self.first.start), end_line, end_column + 1)

    def fault(self, message: str) -> LineError:
        return LineError(self.first.line, message)


# sqlglot reads DATE(...) first as a type and then as a call, so each level doubles its work.
MAX_TYPED_CALLS = 6

_OTHER_GRAMMARS = ("postgres", "bigquery", "snowflake", "mysql", "tsql", "spark", "duckdb")
_MOST_REMEMBERED = 2_000
_HIDDEN_DOT = "\ud800"  # No UTF-8 file holds one.
_STANDARD = Dialect("", "standard SQL", "")


class SqlParser:
    """`generated` says that rulegen wrote the text, so its casts are known to change no value.

    `lenient` is for rules that will be checked and never run, which need not be wholly understood.
    """

    def __init__(self, name: str | None, generated: bool = False, lenient: bool = False) -> None:
        self.lenient = lenient
        self.name = name
        self.generated = generated
        self.dialect = _STANDARD if name is None else dialect_to_read(name)
        self.has_nan = self.dialect.nan != "absent"
        self.grammar = sqlglot.Dialect.get_or_raise(self.dialect.sqlglot)
        self._sqlglot = self.grammar.parser()
        self._tokenizer = _tokenizer(self.dialect.sqlglot, get_ident())
        self._read: dict[str, tuple[TokenRange, exp.Expr]] = {}

    def tokens(self, text: str) -> Tokens:
        text = LEAD + text
        return Tokens(text, self._tokenizer.tokens(text), self.grammar, self.lenient)

    def read(
        self, text: str, line: int, span: TokenRange | None = None
    ) -> tuple[TokenRange, exp.Expr]:
        """One expression, which has no AND or OR outside brackets. Callers share the result.

        `span`, where the text stands in a longer one, saves tokenising it again.
        """
        if text not in self._read:
            if len(self._read) == _MOST_REMEMBERED:
                self._read.clear()
            tokens = self._copied(span, text) if span else self.tokens(text)
            self._read[text] = tokens.span(), _simple(tokens) or self._parse(tokens, line)
        return self._read[text]

    def _copied(self, span: TokenRange, text: str) -> Tokens:
        shift = span.first.start - len(LEAD)
        tokens = [
            Token(x.token_type, x.text, x.line, x.col, x.start - shift, x.end - shift)
            for x in span.tokens.all[span.start : span.stop]
        ]
        return Tokens(LEAD + text, tokens, self.grammar, self.lenient)

    def _parse(self, tokens: Tokens, line: int) -> exp.Expr:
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

    @cached_property
    def sql_of(self) -> Callable[[exp.Expr], str]:
        """As `node.sql` in this dialect, which would make a generator each time."""
        return self.grammar.generator(comments=False).generate

    def is_sql(self, text: str) -> bool:
        """Whether it is a condition on some engine."""
        for grammar in _OTHER_GRAMMARS:
            with suppress(SqlglotError, RecursionError):
                sqlglot.condition(text, dialect=grammar)
                return True
        return False

    def fits(self, node: exp.Expr, pattern: str, column: exp.Column) -> bool:
        """Whether the node is one of the dialect's patterns, around the column."""
        if type(node) is not type(_pattern(pattern.format("c"), self.dialect.sqlglot)):
            return False
        blanked = node.transform(lambda part: exp.column("c") if part == column else part)
        return blanked == _pattern(pattern.format("c"), self.dialect.sqlglot)

    def _parse_guarding_names(self, tokens: Tokens) -> exp.Expr:
        """Left alone, sqlglot takes `range <` for a type, and splits BigQuery's `a.b` in two."""
        if tokens.types[1:2] == [TokenType.LT] and tokens.types[0] in self._sqlglot.TYPE_TOKENS:
            tokens.all[0].token_type = TokenType.VAR
        dotted = [t for t in tokens.all if t.token_type is TokenType.IDENTIFIER and "." in t.text]
        for token in dotted:
            token.text = token.text.replace(".", _HIDDEN_DOT)
        parsed = next(iter(self._sqlglot.parse_into(exp.Condition, tokens.all, tokens.text)), None)
        if parsed is None or TokenType.SEMICOLON in tokens.types:
            raise ParseError("It is not one expression.")
        for name in parsed.find_all(exp.Identifier) if dotted else ():
            name.set("this", name.name.replace(_HIDDEN_DOT, "."))
        return parsed

    def _nests_typed_calls(self, tokens: Tokens) -> bool:
        open_until: list[int] = []
        for at, kind in enumerate(tokens.types[:-1]):
            if kind in self._sqlglot.TYPE_TOKENS and tokens.past[at + 1] > at + 2:
                open_until = [*(end for end in open_until if end > at), tokens.past[at + 1]]
                if len(open_until) > MAX_TYPED_CALLS:
                    return True
        return False


def _converts_nothing(arguments: list[TokenRange]) -> bool:
    """DECODE converts its searches to the type of the first, and its results likewise.

    A first result of NULL counts as text.
    """
    _, *rest = [argument.constant_type() for argument in arguments]
    searches, results = rest[:-1:2], rest[1::2] + rest[len(rest) // 2 * 2 :]
    if not searches or None in searches:
        return False
    if results[0] is TokenType.NULL:
        results[0] = TokenType.STRING
    return not any({TokenType.STRING, TokenType.NUMBER} <= {*x} for x in (searches, results))


@cache
def _tokenizer(grammar: str, _thread: int) -> Tokenizer:
    return Tokenizer(sqlglot.Dialect.get_or_raise(grammar))


def _simple(tokens: Tokens) -> exp.Expr | None:
    """The commonest forms, at a fifth of the parser's cost. A bare word may be a function."""
    words = tokens.all
    match tokens.types:
        case [TokenType.NUMBER | TokenType.STRING]:
            return _literal(words[0])
        case [TokenType.IDENTIFIER, *rest]:
            parts = {"this": words[0]}
        case [TokenType.VAR, TokenType.DOT, TokenType.VAR, *rest]:
            parts = {"this": words[2], "table": words[0]}
        case _:
            return None
    column = exp.Column(**{key: _identifier(word) for key, word in parts.items()})
    match rest:
        case [order, TokenType.NUMBER] if order in _ORDERS:
            return _ORDERS[order](this=column, expression=_literal(words[-1]))
        case [TokenType.BETWEEN, TokenType.NUMBER, TokenType.AND, TokenType.NUMBER]:
            return exp.Between(this=column, low=_literal(words[-3]), high=_literal(words[-1]))
    return None


def _literal(word: Token) -> exp.Literal:
    return exp.Literal(this=word.text, is_string=word.token_type is TokenType.STRING)


def _identifier(word: Token) -> exp.Identifier:
    name = exp.Identifier(this=word.text, quoted=word.token_type is TokenType.IDENTIFIER)
    return name.update_positions(word)


@cache
def _pattern(text: str, grammar: str) -> exp.Expr:
    return sqlglot.parse_one(text, dialect=grammar)
