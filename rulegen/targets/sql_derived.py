"""SQL that works out a portable expression, such as `a / b` or `lower(tier)`, on any engine."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping

from rulegen.errors import RulegenError
from rulegen.ir.derived import is_derived
from rulegen.ir.expr import Call, Sql, as_glob, reads_text, terms_in
from rulegen.ir.model import Model
from rulegen.ir.values import CategorySet
from rulegen.syntax import sql_literals
from rulegen.syntax.calls import SQL_PATTERNS, call_text
from rulegen.syntax.dialects import Dialect
from rulegen.syntax.text_functions import TEXT_RULES, is_disputed, replacements

# SQLite 3.40 parses about 26 nested calls, and fewer inside nested CASEs.
_MOST_REPLACED = 16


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
