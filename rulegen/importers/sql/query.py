"""Find the CASE to read in a bare expression, a query or a dbt model."""

from collections.abc import Iterator
from typing import NamedTuple

from sqlglot import TokenType

from rulegen.errors import RulegenError, listing, unknown
from rulegen.importers.files import LineError
from rulegen.importers.sql.language import Language
from rulegen.importers.sql.tokens import Span, Tokens

_LIST_ENDS = frozenset(
    TokenType[name]
    for name in (
        *("FROM", "WHERE", "INTO", "GROUP_BY", "ORDER_BY", "LIMIT"),
        *("UNION", "INTERSECT", "SEMICOLON", "R_PAREN", "SELECT", "SET"),
    )
)


# After a CASE or a bracket, these go on with the expression and are no alias.
_POSTFIX = (TokenType.ISNULL, TokenType.NOTNULL, TokenType.L_BRACKET, TokenType.NOT)


class Item(NamedTuple):
    expression: Span
    alias: str | None


def find_case(tokens: Tokens, language: Language, alias: str | None) -> Item:
    found = list(_items(tokens, language))
    cases = [item for item in found if item.expression.unbracketed().is_group(TokenType.CASE)]
    if language.generated and TokenType.CASE not in tokens.types:
        cases = found[-1:]  # A single rule is written as its answer.
    if not cases:
        if TokenType.CASE not in tokens.types:
            raise RulegenError("It holds no CASE. Give a CASE expression, or a query that has one.")
        raise LineError(
            tokens.all[tokens.types.index(TokenType.CASE)].line,
            "This CASE is only part of an expression or clause. Give it alone, or as a whole "
            "column of a SELECT.",
        )
    aliases = [item.alias for item in cases if item.alias is not None]
    if alias is not None and aliases:
        cases = [item for item in cases if item.alias == alias] or [
            item for item in cases if (item.alias or "").lower() == alias.lower()
        ]
        if not cases:
            raise unknown("CASE with the alias", alias, aliases)
    if len(cases) == 1:
        return cases[0]
    if alias is None and len(set(aliases)) == len(cases):
        raise RulegenError(f"It has several CASEs: {listing(aliases)}. Choose one with --alias.")
    lines = listing(item.expression.first.line for item in cases)
    raise RulegenError(
        f"It has CASEs on lines {lines}. Give each an alias of its own, and choose with --alias."
    )


def _items(tokens: Tokens, language: Language) -> Iterator[Item]:
    """The columns of every SELECT and SET, and the text itself as if it were a SELECT's."""
    whole = tokens.span()
    lists = [(whole, False)]
    inside_case = 0
    for at, kind in enumerate(tokens.types):
        if kind is TokenType.CASE:
            inside_case = max(inside_case, tokens.past[at])
        elif kind in (TokenType.SELECT, TokenType.SET) and at >= inside_case:
            lists.append((whole.cut(at + 1), kind is TokenType.SET or language.name == "tsql"))
    for rest, assigns in lists:
        for column in _columns(rest):
            if item := _item(column, assigns):
                yield item


def _columns(rest: Span) -> list[Span]:
    commas: list[int] = []
    previous = None
    for at, kind in rest.outermost():
        if kind in _LIST_ENDS and previous is not TokenType.DISTINCT:
            return rest.cut(rest.start, at).split_at(commas)
        if kind is TokenType.COMMA:
            commas.append(at)
        previous = kind
    return rest.split_at(commas)


def _item(column: Span, assigns: bool) -> Item | None:
    positions = [at for at, _ in column.outermost()]
    words = column.tokens.all
    match [kind for _, kind in column.outermost()]:
        case []:
            return None
        case [TokenType.DISTINCT | TokenType.ALL, *_] if len(positions) < 6:
            return _item(column.cut(column.start + 1), assigns)
        case [TokenType.TOP, _, _, *_] if len(positions) < 7:
            return _item(column.cut(positions[2]), assigns)
        case [_, TokenType.EQ, _] if assigns:
            return Item(column.cut(positions[2]), words[column.start].text)
        case [*_, _, TokenType.ALIAS, _]:
            return Item(column.cut(column.start, positions[-2]), words[positions[-1]].text)
        case [TokenType.CASE | TokenType.L_PAREN, last] if last not in _POSTFIX:
            return Item(column.cut(column.start, positions[1]), words[positions[1]].text)
    return Item(column, None)
