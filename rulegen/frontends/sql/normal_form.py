"""One spelling for SQL that differs only in letter case, spacing and comments."""

from collections.abc import Container
from itertools import pairwise

from sqlglot import TokenType

from rulegen.frontends.sql.parser import TokenRange, token_types

_OPERATORS = token_types("EQ NEQ LT LTE GT GTE PLUS DASH STAR SLASH MOD DPIPE ARROW DARROW")
# Words after which a bracket opens no call, and a minus is a sign.
_CONNECTIVES = token_types(
    "AND OR NOT IN IS BETWEEN LIKE ILIKE CASE WHEN THEN ELSE OVER ALIAS FROM JOIN ON WHERE SELECT "
    "EXISTS ANY ALL DISTINCT FILTER"
)
_BESIDE_A_CAST = token_types(
    "EQ NEQ LT LTE GT GTE PLUS DASH STAR SLASH MOD DPIPE AND OR NOT BETWEEN LIKE ILIKE "
    "WHEN THEN ELSE COMMA L_PAREN"
)
_AFTER_A_CAST = _BESIDE_A_CAST - {TokenType.L_PAREN} | token_types("R_PAREN DCOLON IN IS END ALIAS")
_PATH = token_types("DOT COLON PARAMETER SESSION_PARAMETER")
_BEFORE_TABLE = token_types("FROM JOIN ALIAS COMMA")


def normal_form(
    span: TokenRange, columns: Container[int] = (), without: Container[int] = ()
) -> str:
    """Keywords in capitals, functions and columns in lower case, and spaces around operators.

    A word keeps its case where an engine may mind it: in a table's name, or in a path into JSON.

    Args:
        span: The SQL.
        columns: The positions of the tokens that are known to be columns.
        without: The positions of tokens to leave out.
    """
    tokens, types = span.tokens, span.tokens.types
    has_query = TokenType.SELECT in types[span.start : span.stop]
    pieces: list[str] = []
    before, end, was_operator = TokenType.L_PAREN, -1, False
    for at in range(span.start, span.stop):
        token, kind = tokens.all[at], types[at]
        # Spark's `1.5D` is three tokens in one place.
        if at in without or token.start <= end:
            continue
        text = tokens.text[token.start : token.end + 1]
        after = types[at + 1] if at + 1 < span.stop else None
        is_exact = tokens.minds_case and kind not in _CONNECTIVES
        if kind is TokenType.NEQ:
            text = "<>"
        elif is_exact or not (text.isascii() and text.replace(" ", "").isidentifier()):
            pass
        elif at in columns:
            text = text.lower()
        elif before not in _PATH and after is not TokenType.DOT:
            if after is TokenType.L_PAREN and kind not in _CONNECTIVES:
                text = text.lower() if tokens.is_case_blind_function(text) else text
            elif not has_query or (kind is not TokenType.VAR and before not in _BEFORE_TABLE):
                text = " ".join(text.upper().split())
        follows_operand = (
            bool(pieces) and before not in _CONNECTIVES and _is_operand(pieces[-1][-1])
        )
        is_operator = kind in _OPERATORS and (follows_operand or before is TokenType.R_PAREN)
        if before is TokenType.L_PAREN or kind in (TokenType.R_PAREN, TokenType.COMMA):
            spaced = False
        elif (
            is_operator
            or before is TokenType.COMMA
            or before in _CONNECTIVES
            or (
                was_operator
                and (_is_operand(text[0]) or kind in (TokenType.L_PAREN, TokenType.DASH))
            )
        ):
            spaced = True
        elif TokenType.DCOLON in (before, kind) or (kind is TokenType.L_PAREN and follows_operand):
            spaced = False
        else:
            spaced = token.start > end + 1 or (kind in _CONNECTIVES and before not in _PATH)
        pieces.append(f" {text}" if spaced else text)
        before, end, was_operator = kind, token.end, is_operator
    return "".join(pieces)


def with_cast_spelt_out(span: TokenRange) -> str | None:
    """The text with one `x::type` as `CAST(x AS type)`. None if it has none of a simple form."""
    types, past = span.tokens.types, span.tokens.past
    # To ClickHouse the two differ.
    if TokenType.DCOLON not in types or span.tokens.minds_case:
        return None

    def past_term(at: int) -> int:
        """A constant, brackets, or a dotted name with any arguments."""
        if types[at] is TokenType.L_PAREN:
            return past[at]
        while types[at + 1 : at + 2] == [TokenType.DOT]:
            at += 2
        return past[at + 1] if types[at + 1 : at + 2] == [TokenType.L_PAREN] else at + 1

    for start in range(span.start, span.stop):
        is_first = start == span.start or types[start - 1] in _BESIDE_A_CAST
        is_term = (
            types[start] is TokenType.L_PAREN or types[start] not in _BESIDE_A_CAST | _CONNECTIVES
        )
        if not (is_first and is_term) or (at := past_term(start)) + 1 >= span.stop:
            continue
        stop = past_term(at + 1)
        is_last = stop == span.stop or types[min(stop, span.stop - 1)] in _AFTER_A_CAST
        if types[at] is TokenType.DCOLON and is_last:
            parts = pairwise((span.start, start, at, at + 1, stop, span.stop))
            before, value, _, kind, after = (span.cut(*ends).text for ends in parts)
            return f"{before}{' ' * before[-1:].isalpha()}CAST({value} AS {kind}) {after}".strip()
    return None


def _is_operand(character: str) -> bool:
    return character.isalnum() or character in "_'\"`]"
