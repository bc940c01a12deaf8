"""The tables of the query in which a CASE stands."""

from itertools import takewhile

from sqlglot import TokenType

from rulegen.frontends.sql.parser import TokenRange, token_types

_STARTS = token_types("SELECT UPDATE")
_ENDS = token_types("SELECT UNION INTERSECT EXCEPT SEMICOLON")
_BEFORE_TABLE = token_types("FROM JOIN UPDATE APPLY")
_AFTER_TABLES = token_types("WHERE GROUP_BY HAVING QUALIFY WINDOW ORDER_BY LIMIT SET")
_NAMES = token_types("VAR IDENTIFIER")


def tables_around(rules: TokenRange) -> dict[str, str]:
    """By the name that qualifies its columns, each table in lower case. A subquery's is empty."""
    words, types = rules.tokens.all, rules.tokens.types
    query, found, is_listing = _query_around(rules), {}, False
    for place, at in enumerate(query):
        kind = types[at]
        is_listing = kind in _BEFORE_TABLE or (is_listing and kind not in _AFTER_TABLES)
        if not (is_listing and (kind in _BEFORE_TABLE or kind is TokenType.COMMA)):
            continue
        rest, size = query[place + 1 : place + 12], 1
        while [types[each] for each in rest[size : size + 1]] == [TokenType.DOT]:
            size += 2
        parts = [words[each].text.lower() for each in rest[:size]]
        after = [each for each in rest[size:] if types[each] is not TokenType.L_PAREN][:2]
        match [types[each] for each in after]:
            case [TokenType.ALIAS, _]:
                alias = words[after[1]].text.lower()
            case [first, *_] if first in _NAMES:
                alias = words[after[0]].text.lower()
            case _:
                alias = "".join(parts[-1:])
        found[alias] = "" if parts == ["("] else "".join(parts)
    return found


def _query_around(rules: TokenRange) -> list[int]:
    """The positions of the innermost query's tokens, with each group standing as its first."""
    tokens, query = rules.tokens, list[int]()
    level: TokenRange | None = tokens.span()
    while level is not None:
        places = [at for at, _ in level.outermost()]
        if starts := [at for at in places if at < rules.start and tokens.types[at] in _STARTS]:
            rest = places[places.index(starts[-1]) + 1 :]
            before = [at for at in rest if at < rules.start]
            after = takewhile(lambda at: tokens.types[at] not in _ENDS, rest[len(before) :])
            query = [starts[-1], *before, *after]
        around = (at for at in places if at < rules.start < tokens.past[at])
        level = next((level.cut(at, tokens.past[at]).inside() for at in around), None)
    return query
