"""What a SQL file holds apart from its rules."""

from collections.abc import Iterator
from contextlib import suppress

from sqlglot import TokenType

from rulegen.frontends.source import GeneratedComments, LineError
from rulegen.frontends.sql.cards import SqlCards
from rulegen.frontends.sql.dbt import without_jinja
from rulegen.frontends.sql.parser import SqlParser, TokenRange, token_types
from rulegen.frontends.sql.queries import Queries, SelectItem
from rulegen.syntax.dialects import DIALECTS

# All that a query needs in order to add columns to a table, but for the names that follow some.
_BEFORE_A_NAME = token_types("VIEW FROM DOT ALIAS")
_ADDING_COLUMNS = _BEFORE_A_NAME | token_types("CREATE SELECT STAR COMMA")


def code_beside_rules(text: str) -> Iterator[str]:
    """Rules are a bare CASE or sum, or the columns that a file's header says that it gives."""
    comments = GeneratedComments(text)
    named, generated = comments.option("dialect"), comments.options is not None
    # A file that names no dialect may be in any, whatever is about to be written.
    for dialect in [named] if named in [*DIALECTS] else [None, *DIALECTS]:
        with suppress(LineError):
            parser = SqlParser(dialect, generated)
            queries = Queries(without_jinja(text, parser), parser)
            break
    else:
        yield text
        return
    tokens, form = queries.tokens, comments.option("form")
    if not tokens.all:
        yield text
    if len(tokens.tags) != 2 * (form == "dbt"):
        yield "{% ... %}"
    rules = [item for item in queries.results if _holds_rules(item, queries, comments)]
    if comments.option("output") in (None, "label", "rule", "probability"):
        del rules[1:]
    stops = {item.expression.start: item.expression.stop for item in rules}
    types, pieces, at = tokens.types, [], 0
    is_lost = any(item.query >= 0 for item in rules) and form not in ("select", "view")
    while at < len(types):
        if at not in stops:
            is_name = at and types[at - 1] in _BEFORE_A_NAME
            is_frame = types[at] in _ADDING_COLUMNS or types[at + 1 : at + 2] == [TokenType.DOT]
            is_end = types[at] is TokenType.SEMICOLON and at + 1 == len(types)
            is_lost |= not (is_end or (generated and (is_name or is_frame)))
        pieces.append("..." if at in stops else TokenRange(tokens, at, at + 1).text)
        at = stops.get(at, at + 1)
    if is_lost:
        yield " ".join(pieces)


def _holds_rules(item: SelectItem, queries: Queries, comments: GeneratedComments) -> bool:
    span, options = item.expression, comments.options
    if comments.option("form") == "where":
        span = span.split(TokenType.EQ)[0]
    if span.unbracketed().is_group(TokenType.CASE):
        return True
    if options is None:
        return SqlCards(queries, comments).adds_up(item)
    # A tree that is no CASE is one answer.
    has_case = TokenType.CASE in span.tokens.types[span.start : span.stop]
    return bool(item.alias or item.query < 0) and ("scoring" in options or not has_case)
