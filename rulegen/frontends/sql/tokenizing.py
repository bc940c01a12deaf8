"""sqlglot's tokens, made several times as fast by asking it once about each piece of text."""

import re
from contextlib import suppress

import sqlglot
from sqlglot import Token, TokenType
from sqlglot.errors import TokenError

from rulegen.errors import option
from rulegen.frontends.source import LineError, excerpt, split_lines

# After a first word such as REPLACE or SHOW, sqlglot would take the rest for one string.
LEAD = ","

# What stays in one piece, whatever spaces it holds. To join too much is harmless, and a piece
# that ends inside a string or comment is an error, which is then read with all the rest.
_ATOMS = r"""
    [^-\s/\#'"`\\\[{$@&]+ | '(?!'')[^'\\]*' | "(?!"")[^"\\]*" | `[^`\\]*` | \[[^]'"`\\]*\]
"""
_MOST_REMEMBERED = 50_000

# A token's type and text, and its line, start and end in its piece.
_Placed = tuple[TokenType, str, int, int, int]


class Unparsed(LineError):
    """Text that is not of this dialect, though it may be of another."""

    @property
    def hint(self) -> str:
        return f"If it is meant for another engine, name that with {option('dialect')}."


class Tokenizer:
    def __init__(self, grammar: sqlglot.Dialect) -> None:
        # This one reads on after `; REPLACE` or `BEGIN PRINT`, where sqlglot's sees one string.
        own = type("Tokenizer", (grammar.tokenizer_class,), {"COMMAND_PREFIX_TOKENS": set()})
        self._sqlglot = own(dialect=grammar)
        # A keyword such as GROUP BY must not be cut.
        later = {word for each in self._sqlglot.KEYWORDS for word in each.split()[1:]}
        joined = "|".join(map(re.escape, sorted(later)))
        to_line_end = "|".join(re.escape(x) for x in self._sqlglot.COMMENTS if isinstance(x, str))
        comment = rf"(?:{to_line_end})[^\n]* | /\*(?!\+)(?:(?!/\*).)*?\*/"
        inner = rf"{comment} | [-\#] | /(?!\*) | \s++(?=(?i:{joined})|{comment})"
        # From anything else, such as a backslash or a dollar sign, the rest is one piece.
        piece = rf"(?:{_ATOMS} | {inner})*+ (?:\S.*)?"
        self._piece = re.compile(rf"(\s*)({piece})", re.VERBOSE | re.DOTALL)
        self._known: dict[str, list[_Placed]] = {}

    def tokens(self, text: str) -> list[Token]:
        """`text` starts with `LEAD`, which is not among them."""
        with suppress(TokenError):
            if text.count("\r") == text.count("\r\n"):
                return self._piecewise(text)
        try:
            return self.whole(text)
        except TokenError:
            read = self._sqlglot.tokens[-1].end + 1 if self._sqlglot.tokens else 1
            rest = text[read:].lstrip()
            line = len(split_lines(text[: len(text) - len(rest)]))
            raise Unparsed(
                line, f"A quote or comment does not end, in {excerpt(rest[:200])}. Mend it."
            ) from None

    def whole(self, text: str) -> list[Token]:
        tokens: list[Token] = self._sqlglot.tokenize(text)
        return tokens[1:]

    def _piecewise(self, text: str) -> list[Token]:
        if len(known := self._known) > _MOST_REMEMBERED:
            known.clear()
        tokens, at, line = list[Token](), 0, 0
        for spaces, piece in self._piece.findall(text, len(LEAD)):
            if (placed := known.get(piece)) is None:
                own = self.whole(LEAD + piece)
                placed = [(x.token_type, x.text, x.line, x.start, x.end) for x in own]
                if len(piece) < 200:
                    known[piece] = placed
            at, line = at + len(spaces), line + spaces.count("\n")
            for kind, word, row, start, end in placed:
                tokens.append(Token(kind, word, line + row, 1, at + start, at + end))
            at, line = at + len(piece), line + piece.count("\n")
        return tokens
