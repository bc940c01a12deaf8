"""What a SQL file holds apart from its rules."""

from collections.abc import Iterator
from contextlib import suppress

from sqlglot import TokenType

from rulegen.errors import RulegenError
from rulegen.frontends.sql.cards import SqlCards
from rulegen.frontends.sql.parser import TokenRange, token_types
from rulegen.frontends.sql.queries import SelectItem
from rulegen.frontends.sql.sql_file import SqlFile
from rulegen.syntax.dialects import DIALECTS

# All that a query needs in order to add columns to a table, but for the names that follow some.
_BEFORE_A_NAME = token_types("VIEW FROM DOT ALIAS")
_ADDING_COLUMNS = _BEFORE_A_NAME | token_types("CREATE SELECT STAR COMMA")


def code_beside_rules(text: str) -> Iterator[str]:
    """Rules are a bare CASE or sum, or the columns that a file's header says that it gives."""
    # A file that names no dialect may be in any, whatever is about to be written.
    for dialect in [None, *DIALECTS]:
        with suppress(RulegenError):
            file = SqlFile(text, dialect)
            break
    else:
        yield text
        return
    queries, comments, generated = file.queries, file.comments, file.parser.generated
    tokens, form = queries.tokens, comments.option("form")
    if not tokens.all:
        yield text
    if len(tokens.tags) != 2 * (form == "dbt"):
        yield "{% ... %}"
    rules = [item for item in queries.results if _holds_rules(item, file)]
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


def _holds_rules(item: SelectItem, file: SqlFile) -> bool:
    span, comments = item.expression, file.comments
    if comments.option("form") == "where":
        span = span.split(TokenType.EQ)[0]
    if span.unbracketed().is_group(TokenType.CASE):
        return True
    if not file.parser.generated:
        return SqlCards(file).adds_up(item)
    # A tree that is no CASE is one answer.
    has_case = TokenType.CASE in span.tokens.types[span.start : span.stop]
    return bool(item.alias or item.query < 0) and (comments.is_sum or not has_case)
