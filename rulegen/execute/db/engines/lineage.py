"""The tables, views, functions and files that a query reads, for engines that will not say."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.scope import Scope, traverse_scope

_WORD = r"""`(?:[^`]|``)+`|"(?:[^"]|"")+"|[\w$]+"""
# What may be a name. The lookahead lets matches overlap, so that a stray quote hides nothing.
_POSSIBLE_NAME = re.compile(rf"(?<![\w$])(?=(?:({_WORD})\s*\.\s*)?({_WORD}|'[^']+'))")
# MySQL runs what is inside these comments.
_EXECUTABLE_COMMENT = re.compile(r"/\*M?!\d*")
# Its statement `TABLE name` looks to sqlglot like a table with an alias.
_TABLE_STATEMENT = re.compile(r"\bTABLE\b", re.IGNORECASE)


class Name(NamedTuple):
    schema: str
    name: str


def names_read(
    sql: str, dialect: str, schema: str, definitions: Callable[[Name], Iterable[str]]
) -> set[Name]:
    """Every name that the SQL reads, directly or through the `definitions` of views and functions.

    `schema` is the default one. The result may have extra names, but misses none.
    """
    found: set[Name] = set()
    pending = [(sql, schema)]
    while pending:
        text, default = pending.pop()
        names = {Name(name.schema or default, name.name) for name in _names(text, dialect)} - found
        found |= names
        pending += [(body, name.schema) for name in names for body in definitions(name)]
    return found


def _names(sql: str, dialect: str) -> list[Name]:
    """The names in a query. If sqlglot cannot parse it, as a function's body, every word."""
    if not (_EXECUTABLE_COMMENT.search(sql) or _TABLE_STATEMENT.search(sql)):
        with suppress(SqlglotError, RecursionError):
            statement = sqlglot.parse_one(sql, dialect=dialect)
            query = statement.expression if isinstance(statement, exp.Create) else statement
            if isinstance(query, exp.Query):
                return _names_in_query(query)
    words = _POSSIBLE_NAME.findall(_EXECUTABLE_COMMENT.sub(" ", sql))
    return [Name(*map(_unquoted, pair)) for pair in words]


def _names_in_query(query: exp.Query) -> list[Name]:
    ctes = {
        id(table)
        for scope in traverse_scope(query)
        for table in scope.tables
        if not table.db and isinstance(scope.cte_sources.get(table.name), Scope)
    }
    names = []
    for table in query.find_all(exp.Table):
        if id(table) not in ctes:
            names.append(Name(table.db, table.name))
            names += [Name("", text.name) for text in table.find_all(exp.Literal) if text.is_string]
    for call in query.find_all(exp.Anonymous):
        schema = call.parent.this.name if isinstance(call.parent, exp.Dot) else ""
        names.append(Name(schema, call.name))
    return names


def _unquoted(word: str) -> str:
    return word[1:-1].replace(word[0] * 2, word[0]) if word.startswith(tuple("`\"'")) else word
