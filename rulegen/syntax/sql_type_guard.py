"""An arm that raises where a column holds a value of the wrong type.

SQLite lets any column hold anything, and its `.import` makes only text. Without a word, it would
compare '10' with 5 as text, take 'true' for false, and take '01/02/2024' for a missing date.
MySQL would read '' and 'n/a' as the number 0.
"""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from rulegen.ir.model import Model
from rulegen.ir.values import CategorySet

_MESSAGE = "'A column holds a value of the wrong type'"
_MYSQL_NUMBER = "'^ *[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]+)? *$'"
_NUMBER_LIKE = re.compile(r"\s*[-+.\d][-+.\deE]*\s*")


class Guard(NamedTuple):
    """`lines` gives the arm's condition from the SQL of the columns to check; none if needless."""

    comment: str
    lines: Callable[[Model, Mapping[str, str]], list[str]]
    answer: str


def _sqlite_lines(model: Model, operands: Mapping[str, str]) -> list[str]:
    kinds = {f.name: f.kind for f in model.used_features if f.name in operands}
    # A number can only be mistaken for a category that looks like one.
    coded = {
        test.feature
        for test in (model.tests() if "text" in kinds.values() else ())
        if isinstance(test.values, CategorySet)
        and any(_NUMBER_LIKE.fullmatch(str(member)) for member in test.values.members)
    }
    numbers = [
        f"typeof({operands[n]})" for n, kind in kinds.items() if kind in ("number", "boolean")
    ]
    found = [f"'text' IN ({', '.join(numbers)})"] if numbers else []
    for name, kind in kinds.items():
        column = operands[name]
        if kind == "date":
            found.append(f"(substr({column}, 5, 1) = '-') + (unixepoch({column}) IS NOT NULL) < 2")
        elif name in coded:
            found.append(f"typeof({column}) IN ('integer', 'real')")
    return _any(found)


def _mysql_lines(model: Model, operands: Mapping[str, str]) -> list[str]:
    """An overflow is an error that quotes its expression. CHARSET is 'binary' for numbers."""
    columns = [
        operands[feature.name]
        for feature in model.used_features
        if feature.kind in ("number", "boolean") and feature.name in operands
    ]
    found = [
        f"CHARSET({column}) <> 'binary' AND CONVERT({column} USING utf8mb4) NOT REGEXP "
        + _MYSQL_NUMBER
        for column in columns
    ]
    if not columns:
        return []
    # One quick test passes all the rows of a table whose columns all have numeric types.
    some_text = f"COERCIBILITY(COALESCE({', '.join(columns)})) <> COERCIBILITY(0)"
    return [some_text, f"AND ~0 + LENGTH({_MESSAGE}) * (", *_any(found), ") = 0"]


def _any(conditions: list[str]) -> list[str]:
    return [*conditions[:1], *(f"OR {text}" for text in conditions[1:])]


GUARDS = {
    # A malformed JSON path is the one error that an expression can raise in words of its own.
    "sqlite": Guard(
        "SQLite does not check types", _sqlite_lines, f"json_extract('{{}}', {_MESSAGE})"
    ),
    "mysql": Guard("MySQL would read any word as 0", _mysql_lines, "NULL"),
}
_ARM = re.compile(
    "|".join(
        rf"/\* {guard.comment} \*/\s+WHEN .*? THEN {re.escape(guard.answer)}"
        for guard in GUARDS.values()
    ),
    re.DOTALL,
)


def without_guard(sql: str) -> str:
    """Emitted SQL less the arm, with every other character where it was."""
    return _ARM.sub(lambda arm: re.sub(r"[^\r\n]", " ", arm[0]), sql)
