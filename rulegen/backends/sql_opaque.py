"""Imported SQL expressions that the IR carries as text."""

import re

from rulegen.backends import sql_literals
from rulegen.backends.dialects import Dialect
from rulegen.backends.options import Options
from rulegen.errors import RulegenError
from rulegen.ir.schema import Feature

_STANDARD_STRING = r"'(?:[^']|'')*'"
_ESCAPED_STRING = r"'(?:[^'\\]|\\.|'')*'"
_WORD = r"[^\W\d]\w*\b(?!\s*[('.])"


def column_reference(name: str, dialect: Dialect, options: Options) -> str:
    column = sql_literals.identifier(options.column(name), dialect)
    return f"{options.table_alias}.{column}" if options.table_alias else column


def opaque_text(feature: Feature, dialect: Dialect, options: Options) -> str:
    """The expression, with its columns named as asked. Standard SQL gets this dialect's quotes."""
    assert feature.opaque is not None
    source, columns = feature.opaque.dialect, feature.opaque.columns
    standard = source is None
    if not standard and source != dialect.name:
        raise _refusal(feature, dialect, f"it is {source} SQL. Use --dialect {source}")
    escapes = not standard and dialect.strings in ("hex", "backslash")
    opening, closing = map(re.escape, '""' if standard else dialect.quotes)
    tokens = (
        rf"(?P<string>{_ESCAPED_STRING if escapes else _STANDARD_STRING})"
        rf"|{opening}(?P<quoted>(?:[^{closing}]|{closing}{closing})*){closing}"
        rf'|"[^"]*"|(?<![\w.:])(?P<word>{_WORD})|\|\|'
    )

    def respell(token: re.Match[str]) -> str:
        if token["string"] and standard:
            return sql_literals.string(token[0][1:-1].replace("''", "'"), dialect)
        if token[0] == "||" and standard and not dialect.bars_concatenate:
            raise _refusal(feature, dialect, "|| means something else there. Rewrite that test")
        if token["quoted"] is not None:
            name = token["quoted"].replace(token[0][-1] * 2, token[0][-1])
            if standard or name in columns:
                return column_reference(name, dialect, options)
        elif token["word"] in options.rename and token["word"] in columns:
            return column_reference(token[0], dialect, options)
        elif token["word"] in columns and options.table_alias:
            return f"{options.table_alias}.{token[0]}"
        return token[0]

    return re.sub(tokens, respell, feature.name, flags=re.DOTALL)


def _refusal(feature: Feature, dialect: Dialect, reason: str) -> RulegenError:
    return RulegenError(f"{dialect.title} cannot be given the test {feature.name}: {reason}.")
