"""Code that works out a portable expression, such as `a / b` or `lower(tier)`, on any target."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from rulegen.codegen.emit_options import renamed
from rulegen.errors import RulegenError
from rulegen.ir.expr import TEXT_FUNCTIONS, Call, Sql, terms_in
from rulegen.ir.model import Model
from rulegen.ir.schema import Feature
from rulegen.ir.values import CategorySet
from rulegen.options import EmitOptions
from rulegen.syntax import sql_literals
from rulegen.syntax.dialects import Dialect
from rulegen.syntax.formulas import formula_text


class Spelling(NamedTuple):
    """How a language reads a `cell` as a `number` or as `text`, and calls its helpers."""

    cell: str
    number: str
    text: str
    patterns: Mapping[str, str]
    unless_null: str


_TEXT = sorted(TEXT_FUNCTIONS)
SPELLINGS = {
    "Python": Spelling(
        "row[{}]",
        "_number({}, {})",
        "_text({}, {})",
        {
            "/": "_divide({}, {})",
            "ieee_divide": "_ieee_divide({}, {})",
            **{name: f"_{name}({{}})" for name in ("is_null", *_TEXT)},
        },
        "_unless_null({})",
    ),
    "JavaScript": Spelling(
        "row[{}]",
        "readNumber({}, {})",
        "readText({}, {})",
        {
            "/": "divide({}, {})",
            "ieee_divide": "{} / {}",
            "abs": "Math.abs({})",
            "is_null": "{} === null",
            **{name: f"{name}Text({{}})" for name in _TEXT},
        },
        "unlessNull({})",
    ),
}
HELPER_NAMES = frozenset(
    {"abs", "any", "map", "Math", "divide", "unlessNull", *(f"{name}Text" for name in _TEXT)}
    | {f"_{name}" for name in ("divide", "ieee_divide", "is_null", "unless_null", *_TEXT)}
)


def function_code(
    feature: Feature, language: str, literal: Callable[[str | float], str], options: EmitOptions
) -> str:
    """Python or JavaScript for the feature's value, which is then read as a cell would be."""
    assert feature.opaque and feature.opaque.call
    spelling, sql = SPELLINGS[language], feature.opaque
    keys = {name: literal(renamed(name, options)) for name in sql.columns}

    def column(name: str, caller: str) -> str:
        cell = spelling.cell.format(keys[name])
        if caller == "is_null":
            return cell if language == "Python" else f"readNullable({cell}, {keys[name]})"
        reader = spelling.text if caller in TEXT_FUNCTIONS else spelling.number
        return reader.format(cell, keys[name])

    code = formula_text(sql.call or "", column, literal, spelling.patterns)
    if feature.kind == "number" and feature.nan_is_largest:
        # Both NULL and NaN are NaN by now, and only NaN is to be taken for the largest number.
        return spelling.unless_null.format(
            ", ".join([code, *map(spelling.cell.format, keys.values())])
        )
    return code


def helpers_for(model: Model) -> set[str]:
    """The readers and helper functions that the code of the model's expressions calls."""
    helpers = set()
    for feature in model.used_features:
        if feature.opaque and feature.opaque.call:
            calls = (term for term in terms_in(feature.opaque.call) if isinstance(term, Call))
            helpers |= {call.function for call in calls}
            helpers |= {"nullable"} if feature.kind == "boolean" else {feature.kind}
            if feature.kind == "number" and feature.nan_is_largest:
                helpers |= {"unless_null", "is_null", "nullable"}
    return helpers


def is_translated(sql: Sql, dialect: Dialect) -> bool:
    """Whether SQL is written from its structure. Its own dialect gets it back as it was written."""
    return sql.portable and sql.dialect not in (None, dialect.name)


def sql_code(sql: Sql, dialect: Dialect, reference: Callable[[str], str]) -> str:
    assert sql.call
    for term in terms_in(sql.call):
        if isinstance(term, Call) and (reason := _lack(term, dialect)):
            raise RulegenError(
                f"{dialect.title} cannot be given the expression {sql.text}: {reason}. Make it a "
                "column of its own."
            )

    def column(name: str, caller: str) -> str:
        if caller == "is_null":
            return reference(name)
        as_text = dialect.text_column if dialect.name == "postgres" else "{}"
        return (as_text if caller in TEXT_FUNCTIONS else dialect.float_column).format(
            reference(name)
        )

    patterns = {
        "/": "{} / NULLIF({}, 0)",
        "ieee_divide": "{} / {}",
        "trim": dialect.trim,
        "is_null": "{} IS NULL",
    }
    return formula_text(sql.call, column, lambda x: sql_literals.threshold(x, dialect), patterns)


def _lack(call: Call, dialect: Dialect) -> str | None:
    if call.function == "strip":
        return "its TRIM does not remove all that Python's strip does"
    divisor = call.arguments[-1]
    may_be_zero = not (isinstance(divisor, float) and divisor)
    if call.function == "ieee_divide" and may_be_zero and dialect.name != "duckdb":
        return "it does not divide by zero as the source does"
    return None


def check_letters(model: Model, dialect: Dialect) -> None:
    """SQLite changes the case of ASCII letters only, so it would never match others."""
    for test in model.tests() if dialect.name == "sqlite" else ():
        sql = model.schema[test.feature].opaque
        members = test.values.members if isinstance(test.values, CategorySet) else ()
        if sql and is_translated(sql, dialect) and not all(str(x).isascii() for x in members):
            raise RulegenError(
                f"SQLite cannot be given {sql.text}, since it changes the case of ASCII letters "
                "only. Make it a column of its own."
            )
