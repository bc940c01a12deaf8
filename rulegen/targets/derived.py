"""Code that works out a portable expression, such as `a / b` or `lower(tier)`, on any target."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from rulegen.errors import RulegenError
from rulegen.ir.derived import input_kind, is_derived
from rulegen.ir.expr import TEXT_FUNCTIONS, Call, Sql, as_glob, reads_text, terms_in
from rulegen.ir.model import Model
from rulegen.ir.schema import Feature
from rulegen.ir.values import CategorySet
from rulegen.options import EmitOptions
from rulegen.syntax import sql_literals
from rulegen.syntax.calls import SQL_PATTERNS, call_text
from rulegen.syntax.dialects import Dialect
from rulegen.syntax.text_functions import TEXT_RULES, is_disputed, replacements
from rulegen.targets.emit_options import renamed

# SQLite 3.40 parses about 26 nested calls, and fewer inside nested CASEs.
_MOST_REPLACED = 16


class Spelling(NamedTuple):
    """How a language reads a cell, given the cell and its name, and calls its helpers."""

    nullable: str
    number: str
    text: str
    patterns: Mapping[str, str]
    unless_null: str


_PYTHON_HELPERS = {name: f"_{name}" for name in ("is_null", *TEXT_FUNCTIONS)}
_JAVASCRIPT_HELPERS = {name: f"{name}Text" for name in TEXT_FUNCTIONS} | {
    "simple_lower": "simpleLowerText",
    "simple_upper": "simpleUpperText",
}
_SPELLINGS = {
    "Python": Spelling(
        "{}",
        "_number({}, {})",
        "_text({}, {})",
        {
            "/": "_divide({}, {})",
            "ieee_divide": "_ieee_divide({}, {})",
            "like": "_like({}, {})",
            "not_like": "_not(_like({}, {}))",
            **{name: f"{helper}({{}})" for name, helper in _PYTHON_HELPERS.items()},
        },
        "_unless_null({})",
    ),
    "JavaScript": Spelling(
        "readNullable({}, {})",
        "readNumber({}, {})",
        "readText({}, {})",
        {
            "/": "divide({}, {})",
            "ieee_divide": "{} / {}",
            "abs": "Math.abs({})",
            "is_null": "{} === null",
            "like": "isLike({}, {})",
            "not_like": "logicalNot(isLike({}, {}))",
            **{name: f"{helper}({{}})" for name, helper in _JAVASCRIPT_HELPERS.items()},
        },
        "unlessNull({})",
    ),
}
HELPER_NAMES = frozenset(
    {"abs", "any", "map", "_divide", "_ieee_divide", "_like", "_not", "_unless_null"}
    | {"Math", "divide", "isLike", "logicalNot", "unlessNull"}
    | {*_PYTHON_HELPERS.values(), *_JAVASCRIPT_HELPERS.values()}
)


def function_code(
    feature: Feature, language: str, literal: Callable[[str | float], str], options: EmitOptions
) -> str:
    """Python or JavaScript for the feature's value, which is then read as a cell would be."""
    assert feature.opaque and feature.opaque.call
    spelling, sql = _SPELLINGS[language], feature.opaque
    keys = {name: literal(renamed(name, options)) for name in sql.columns}
    cells = {name: f"row[{key}]" for name, key in keys.items()}
    reader = spelling.text if input_kind(feature) == "text" else spelling.number

    def column(name: str, caller: str) -> str:
        pattern = spelling.nullable if caller == "is_null" else reader
        return pattern.format(cells[name], keys[name])

    code = call_text(sql.call or "", column, literal, spelling.patterns)
    if feature.kind == "number" and feature.nan_is_largest:
        # Both NULL and NaN are NaN by now, and only NaN is to be taken for the largest number.
        return spelling.unless_null.format(", ".join([code, *cells.values()]))
    return code


def helpers_for(model: Model) -> set[str]:
    """The readers and helper functions that the code of the model's expressions calls."""
    helpers = set()
    for feature in model.used_features:
        if feature.opaque and feature.opaque.call:
            calls = (term for term in terms_in(feature.opaque.call) if isinstance(term, Call))
            helpers |= {call.function for call in calls}
            helpers.add(
                "nullable" if feature.opaque.call.function == "is_null" else input_kind(feature)
            )
            if feature.kind == "number" and feature.nan_is_largest:
                helpers |= {"unless_null", "is_null", "nullable"}
    return helpers


def compared_texts(model: Model) -> Mapping[str, set[str]]:
    """For each derived feature that is text, the constants that it is compared with."""
    found = defaultdict[str, set[str]](set)
    names = {each.name for each in model.used_features if is_derived(each) and each.kind == "text"}
    for test in model.tests() if names else ():
        if test.feature in names and isinstance(test.values, CategorySet):
            found[test.feature].update(map(str, test.values.members))
    return found


def is_translated(sql: Sql, dialect: Dialect, constants: Collection[str] = ()) -> bool:
    """Whether SQL is written from its structure. Its own dialect gets it back as it was written.

    So does any engine that gives standard SQL its standard meaning.
    """
    if not (sql.portable and sql.call) or sql.dialect == dialect.name:
        return False
    return sql.dialect is not None or bool(replacements(sql.call, constants, dialect.name))


def sql_code(
    sql: Sql, dialect: Dialect, reference: Callable[[str], str], constants: Collection[str] = ()
) -> str:
    """`constants` are the texts that its value is compared with."""
    assert sql.call
    call, rules = sql.call, TEXT_RULES[dialect.name]
    replaced = replacements(call, constants, dialect.name)
    if reason := _why_untranslatable(call, dialect, constants, len(replaced)):
        raise RulegenError(
            f"{dialect.title} cannot be given the expression {sql.text}: {reason}. Make it a "
            "column of its own."
        )

    def column(name: str, caller: str) -> str:
        if caller == "is_null":
            return reference(name)
        if not reads_text(call):
            return dialect.float_column.format(reference(name))
        code = rules.exact.format(reference(name))
        for pair in replaced.items():
            code = f"replace({code}, {', '.join(sql_literals.string(x, dialect) for x in pair)})"
        return code

    def constant(value: str | float) -> str:
        if not isinstance(value, str):
            return sql_literals.threshold(value, dialect)
        if dialect.name == "tsql":
            value = value.replace("[", "[[]")
        return sql_literals.string(as_glob(value) if dialect.name == "sqlite" else value, dialect)

    patterns = SQL_PATTERNS | {"/": "{} / NULLIF({}, 0)", "trim": dialect.trim}
    if dialect.name == "sqlite":  # Its LIKE ignores case.
        patterns |= {"like": "{} GLOB {}", "not_like": "{} NOT GLOB {}"}
    return call_text(call, column, constant, patterns)


def _why_untranslatable(
    call: Call, dialect: Dialect, constants: Collection[str], replaced: int
) -> str | None:
    if is_disputed(call, constants) or replaced > _MOST_REPLACED:
        return "it would change the case of some letters otherwise than the source does"
    for part in (term for term in terms_in(call) if isinstance(term, Call)):
        if part.function == "strip":
            return "its TRIM does not remove all that Python's strip does"
        divisor = part.arguments[-1]
        may_be_zero = not (isinstance(divisor, float) and divisor)
        if part.function == "ieee_divide" and may_be_zero and dialect.name != "duckdb":
            return "it does not divide by zero as the source does"
    return None
