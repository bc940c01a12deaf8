"""Write a foreign SQL expression back, with its columns named as the options ask."""

import sqlglot
from sqlglot import TokenType

from rulegen.errors import RulegenError, option
from rulegen.ir.expr import Sql
from rulegen.options import EmitOptions
from rulegen.syntax import sql_literals
from rulegen.syntax.dialects import Dialect
from rulegen.targets.emit_options import renamed

# A word beside one of these is a function, a type, or part of a longer name.
_BEFORE_NO_COLUMN = (TokenType.DOT, TokenType.DCOLON, TokenType.COLON)
_AFTER_NO_COLUMN = (TokenType.L_PAREN, TokenType.DOT, TokenType.STRING)


def rewritten(sql: Sql, dialect: Dialect, options: EmitOptions) -> str:
    """Standard SQL also gets this dialect's quotes. Another dialect's SQL is refused."""
    standard = sql.dialect is None
    if not standard and sql.dialect != dialect.name:
        raise _refusal(
            sql, dialect, f"it is {sql.dialect} SQL. Use {option('dialect', sql.dialect)}"
        )
    # After a first word such as REPLACE, sqlglot would take the rest for one string.
    text = f",{sql.text},"
    try:
        tokens = sqlglot.tokenize(text, None if standard else dialect.sqlglot)
    except sqlglot.TokenError:
        raise _refusal(sql, dialect, "a quote or comment in it does not end") from None
    alias = f"{options['table_alias']}." if options["table_alias"] else ""
    pieces, done = list[str](), 1
    for before, token, after in zip(tokens, tokens[1:], tokens[2:]):
        kind, name = token.token_type, token.text
        written = text[token.start : token.end + 1]
        qualified = before.token_type in _BEFORE_NO_COLUMN
        may_be_column = not qualified and after.token_type not in _AFTER_NO_COLUMN
        if kind is TokenType.DPIPE and standard and not dialect.bars_concatenate:
            raise _refusal(sql, dialect, "|| means something else there. Rewrite it")
        if kind is TokenType.STRING and standard:
            new = sql_literals.string(name, dialect)
        elif kind is TokenType.IDENTIFIER and may_be_column and (standard or name in sql.columns):
            new = alias + sql_literals.identifier(renamed(name, options), dialect)
        elif kind is TokenType.IDENTIFIER and standard:
            new = sql_literals.identifier(name, dialect)
        elif may_be_column and written == name and (column := _column_named(name, sql)):
            other = renamed(column, options)
            spelt = column if dialect.names_ignore_case else name
            new = alias + (spelt if other == column else sql_literals.identifier(other, dialect))
        else:
            continue
        pieces += text[done : token.start], new
        done = token.end + 1
    return "".join(pieces) + text[done:-1]


def _column_named(word: str, sql: Sql) -> str | None:
    """Engines fold the case of a name that is not quoted."""
    if word in sql.columns:
        return word
    return next((column for column in sql.columns if column.lower() == word.lower()), None)


def _refusal(sql: Sql, dialect: Dialect, reason: str) -> RulegenError:
    return RulegenError(f"{dialect.title} cannot be given the expression {sql.text}: {reason}.")
