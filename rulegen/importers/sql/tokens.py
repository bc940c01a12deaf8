"""SQL as sqlglot's tokens, with brackets and CASE ... END paired.

sqlglot's parser recurses, and gives up at about 50 nested CASEs. So the outline of a CASE is read
from tokens, and the parser gets one comparison at a time. Tokens also keep lines and spelling.
"""

from collections.abc import Container, Iterator
from itertools import pairwise
from typing import NamedTuple

from sqlglot import Token, TokenType
from sqlglot.dialects.dialect import Dialect
from sqlglot.errors import TokenError

from rulegen.importers.files import LineError, excerpt, split_lines

_CLOSERS = {
    TokenType.L_PAREN: TokenType.R_PAREN,
    TokenType.L_BRACKET: TokenType.R_BRACKET,
    TokenType.L_BRACE: TokenType.R_BRACE,
    TokenType.CASE: TokenType.END,
}
_BRACKET_CLOSERS = frozenset(_CLOSERS.values()) - {TokenType.END}


class Unparsed(LineError):
    """Text that is not of this dialect, though it may be of another."""


class Tokens:
    def __init__(self, text: str, grammar: Dialect) -> None:
        # After a first word such as REPLACE or SHOW, sqlglot would take the rest for one string.
        self.text = text = "," + text
        tokenizer = grammar.tokenizer()
        try:
            self.all = tokenizer.tokenize(text)[1:]
        except TokenError:
            read = tokenizer.tokens[-1].end + 1 if tokenizer.tokens else 1
            rest = text[read:].lstrip()
            line = len(split_lines(text[: len(text) - len(rest)]))
            raise Unparsed(
                line, f"A quote or comment does not end, in {excerpt(rest[:200])}. Mend it."
            ) from None
        self.types = [token.token_type for token in self.all]
        # For each token, the position past it, or past the group that it opens.
        self.past = list(range(1, len(self.all) + 1))
        self._pair()

    def _pair(self) -> None:
        types, opened = self.types, []
        for at, kind in enumerate(types):
            if at and types[at - 1] is TokenType.DOT and self.all[at].text.isidentifier():
                types[at] = TokenType.VAR  # `o.end` is a column.
            elif kind in _CLOSERS:
                opened.append(at)
            elif opened and kind is _CLOSERS[types[opened[-1]]]:
                self.past[opened.pop()] = at + 1
            elif kind in _BRACKET_CLOSERS:
                if opened:
                    break
                raise LineError(
                    self.all[at].line, f"`{self.all[at].text}` closes nothing. Mend it."
                )
        if opened:
            token = self.all[opened[-1]]
            raise LineError(token.line, f"This `{token.text}` is never closed. Mend it.")

    def span(self) -> "Span":
        return Span(self, 0, len(self.all))


class Span(NamedTuple):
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
        return self.tokens.all[min(self.start, len(self.tokens.all) - 1)]

    @property
    def text(self) -> str:
        if not self.size:
            return ""
        return self.tokens.text[self.first.start : self.tokens.all[self.stop - 1].end + 1]

    def cut(self, start: int, stop: int | None = None) -> "Span":
        return Span(self.tokens, start, self.stop if stop is None else stop)

    def outermost(self) -> Iterator[tuple[int, TokenType]]:
        """Its tokens, with each group standing as its first."""
        at, past, types = self.start, self.tokens.past, self.tokens.types
        while at < self.stop:
            yield at, types[at]
            at = past[at]

    def is_group(self, opener: TokenType) -> bool:
        tokens, start, stop = self
        return start < stop and tokens.types[start] is opener and tokens.past[start] == stop

    def unbracketed(self) -> "Span":
        span = self
        while span.is_group(TokenType.L_PAREN):
            span = span.cut(span.start + 1, span.stop - 1)
        return span

    def split_at(self, positions: list[int]) -> list["Span"]:
        edges = [self.start - 1, *positions, self.stop]
        return [self.cut(before + 1, after) for before, after in pairwise(edges)]

    def spelling(self, without: Container[int] = ()) -> str:
        """As it was written, less comments, runs of white space and the given tokens."""
        pieces, end = [], None
        for at in range(self.start, self.stop):
            token = self.tokens.all[at]
            if end is not None and token.start > end + 1:
                pieces.append(" ")
            # Spark's `1.5D` is three tokens in one place.
            if at not in without and (end is None or token.start > end):
                pieces.append(self.tokens.text[token.start : token.end + 1])
            end = token.end
        return "".join(pieces)

    def fault(self, message: str) -> LineError:
        return LineError(self.first.line, message)
