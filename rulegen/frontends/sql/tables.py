"""The query in which a CASE stands: its name and its tables."""

import re
from bisect import bisect_left
from functools import lru_cache

from sqlglot import TokenType

from rulegen.frontends.sql.parser import TokenRange, Tokens, token_types
from rulegen.frontends.sql.queries import excepts_columns

_DBT_TABLE = re.compile(r"""\{\{\s*ref\(\s*['"](\w+)['"]\s*\)\s*\}\}""")
_STARTS = token_types("SELECT UPDATE")
_ENDS = token_types("SELECT UNION INTERSECT EXCEPT SEMICOLON")
_BEFORE_TABLE = token_types("FROM JOIN UPDATE APPLY")
_AFTER_TABLES = token_types("WHERE GROUP_BY HAVING QUALIFY WINDOW ORDER_BY LIMIT SET")
_NAMES = token_types("VAR IDENTIFIER")


def tables_around(rules: TokenRange) -> dict[str, str]:
    """By the name that qualifies its columns, each table in lower case. A subquery's is empty."""
    query = _query_around(rules)
    return _tables(query[1]) if query else {}


def query_name(rules: TokenRange) -> str:
    """What a WITH calls the query, in lower case, or else nothing."""
    query, types = _query_around(rules), rules.tokens.types
    at = query[0] - 2 if query else -1
    return rules.tokens.all[at].text.lower() if at >= 0 and types[at + 1] is TokenType.ALIAS else ""


# A query's CASEs are read one after another, and each asks about it.
@lru_cache(maxsize=8)
def _tables(rest: TokenRange) -> dict[str, str]:
    words, types = rest.tokens.all, rest.tokens.types
    places = [at for at, _ in rest.outermost()]
    ends = (
        n for n, at in enumerate(places) if types[at] in _ENDS and not excepts_columns(types, at)
    )
    query = places[: next(filter(None, ends), None)]
    found, is_listing = {}, False
    for place, at in enumerate(query):
        kind = types[at]
        is_listing = kind in _BEFORE_TABLE or (is_listing and kind not in _AFTER_TABLES)
        if not (is_listing and (kind in _BEFORE_TABLE or kind is TokenType.COMMA)):
            continue
        near, size = query[place + 1 : place + 12], 1
        while [types[each] for each in near[size : size + 1]] == [TokenType.DOT]:
            size += 2
        parts = [_table_name(words[each].text, rest.tokens) for each in near[:size]]
        after = [each for each in near[size:] if types[each] is not TokenType.L_PAREN][:2]
        match [types[each] for each in after]:
            case [TokenType.ALIAS, _]:
                alias = words[after[1]].text.lower()
            case [first, *_] if first in _NAMES:
                alias = words[after[0]].text.lower()
            case _:
                alias = "".join(parts[-1:])
        found[alias] = "" if parts == ["("] else "".join(parts)
    return found


def _table_name(word: str, tokens: Tokens) -> str:
    """dbt's `ref('orders')` is the table `orders`."""
    found = _DBT_TABLE.fullmatch(tokens.stand_ins.get(word, ""))
    return (found[1] if found else word).lower()


def _query_around(rules: TokenRange) -> tuple[int, TokenRange] | None:
    """Where the brackets of the innermost query open, and its tokens up to their end."""
    tokens, level, found = rules.tokens, rules.tokens.span(), None
    while True:
        places, starts = _outline(level)
        if count := bisect_left(starts, rules.start):
            found = level.start - 1, level.cut(starts[count - 1])
        count = bisect_left(places, rules.start)
        if not count or tokens.past[at := places[count - 1]] <= rules.start:
            return found
        level = level.cut(at, tokens.past[at]).inside()


@lru_cache(maxsize=16)
def _outline(level: TokenRange) -> tuple[list[int], list[int]]:
    """The positions of its outermost tokens, and of those that start a query."""
    places = [at for at, _ in level.outermost()]
    return places, [at for at in places if level.tokens.types[at] in _STARTS]
