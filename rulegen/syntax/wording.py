"""Conditions and values in standard SQL: exact, so that `override` and `--assume` can read them."""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import lru_cache

from rulegen.errors import flag, plural, unknown
from rulegen.ir.cleaning_steps import constants_of, steps_of
from rulegen.ir.comparisons import Bound, Comparison, comparisons
from rulegen.ir.conditions import ALWAYS, Condition, In
from rulegen.ir.expr import Call, Sql
from rulegen.ir.model import Model
from rulegen.ir.rules import count_rules
from rulegen.ir.schema import Feature, Kind, date_text, to_seconds
from rulegen.ir.tree import Answer
from rulegen.ir.values import ValueSet
from rulegen.syntax.printer import ConditionPrinter, Term

MOST_MEMBERS = 30
OPAQUE_CAVEAT = "depends on an opaque expression, which only a database can evaluate"

# Words that SQL would not read as a column's name.
_RESERVED = frozenset(
    """
    add all alter analyse analyze and anti any apply array as asc asof asymmetric at authorization
    between binary both by case cast check collate collation column commit connect_by_root
    constraint create cross cube current current_catalog current_date current_datetime current_role
    current_time current_timestamp current_user default deferrable delete desc describe distinct div
    do drop else end escape except exists false fetch for foreign from full glob grant group having
    if ilike in index inner insert intersect interval into is isnull join lambda lateral leading
    left like limit localtime localtimestamp natural not notnull null offset on only or order outer
    over overlaps partitioned_by pivot primary qualify references regexp returning revoke right
    rlike rollback rollup select semi session_user set show similar some straight_join symmetric
    table tablesample then to trailing transaction true uncache union unique unknown unnest unpivot
    update user using values when where window with xor
    """.split()  # noqa: SIM905
)


@lru_cache(maxsize=16384)
def comparisons_of(values: ValueSet) -> Sequence[list[Comparison]]:
    """Cached, since a test is often worded both in SQL and plainly. Do not change the result."""
    return comparisons(values)


def describe(condition: Condition, schema: Mapping[str, Feature], brief: bool = False) -> str:
    """SQL that is true on exactly the rows where the condition holds.

    `brief` cuts a long list short, in a way that is not SQL, so that it cannot pass for the whole.
    """
    return _StandardSql(schema, brief).condition(condition)[0]


def column_name(feature: Feature) -> str:
    return f"({feature.name})" if feature.opaque else _identifier(feature.name)


@lru_cache(maxsize=4096)
def _identifier(name: str) -> str:
    if re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", name) and name.lower() not in _RESERVED:
        return name
    return '"' + name.replace('"', '""') + '"'


def literal(value: object) -> str:
    if isinstance(value, Sql):
        return value.text
    if value is None:
        return "NULL"
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return repr(value).removesuffix(".0")
    return "'" + str(value).replace("'", "''") + "'"


def find_label(model: Model, label: Answer | None) -> Answer:
    """The answer that a user means, who on the command line can only type text."""
    labels = list(dict.fromkeys([*model.classes, *model.answers()]))
    for known in labels:
        spellings = [known] if isinstance(known, str) else [known, str(known), literal(known)]
        if label in spellings or (isinstance(known, bool) and label == str(known).lower()):
            return known
    raise unknown("label", label, labels)


def describe_value(value: object) -> str:
    """A value of an example row."""
    if isinstance(value, datetime):
        return _date(to_seconds(value))
    return "NaN" if value != value else literal(value)


def describe_percent(share: float) -> str:
    """Never rounded up to 100%, which is kept for all."""
    return f"{share if share == 1 else min(share, 0.999):.1%}"


def describe_figure(value: float, digits: int = 4) -> str:
    """So many significant digits, or every digit before the point."""
    if 10 ** (digits - 1) <= abs(value) < 1e15:
        return f"{value:,.0f}"
    return f"{value + 0.0:,.{digits}g}"


def describe_size(model: Model) -> str:
    """Of the model as it stands."""
    return f"{plural(count_rules(model), 'rule')} and {plural(model.n_tests, 'test')}"


def describe_assumptions(model: Model) -> list[str]:
    """One sentence for each."""
    assumed, sentences = model.assumptions, []
    if assumed.condition != ALWAYS:
        sentences.append(f"Assumes {describe(assumed.condition, model.schema)}.")
    for places in sorted({places for _, places in assumed.decimals}):
        names = [column_name(model.schema[name]) for name, own in assumed.decimals if own == places]
        digits = f"at most {plural(places, 'decimal')}" if places else "whole numbers"
        sentences.append(
            f"Assumes that {', '.join(names)} {'have' if names[1:] else 'has'} {digits}."
        )
    if assumed.gaps_filled:
        sentences.append(
            "Assumes that any answer will do where the original rules gave none "
            f"({flag('fill_gaps')})."
        )
    return sentences


def describe_cleaning(model: Model) -> list[str]:
    """One sentence for each way in which the tested columns' cells are cleaned."""
    columns: dict[str, list[str]] = {}
    for feature in model.used_features:
        if feature.expr and feature.is_cleaned:
            steps = [_cleaning_step(part, feature.kind) for part in steps_of(feature.expr)]
            columns.setdefault("; ".join(steps[::-1]), []).append(column_name(feature))
    return [f"In {and_list(names)}, {steps}." for steps, names in columns.items()]


def and_list(names: Sequence[str]) -> str:
    """`a, b and c`."""
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _cleaning_step(step: Call, kind: Kind) -> str:
    values = [literal(x) if isinstance(x, str) else _value(x, kind) for x in constants_of(step)]
    if step.function == "null_if":
        words = ("empty text" if each == "''" else each for each in values)
        return f"{' or '.join(words)} counts as missing"
    if step.function == "recode":
        more = f", and {plural(len(values) // 2 - 1, 'other spelling')} likewise"
        return f"{values[0]} counts as {values[1]}{more * (len(values) > 2)}"
    if step.function == "coalesce":
        return f"a missing value counts as {values[0]}"
    return "spaces around a value are ignored"


def printable(text: str) -> str:
    """Text on one line, with nothing in it that a terminal would obey."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


class _StandardSql(ConditionPrinter):
    AND, OR, TRUE, FALSE = "AND", "OR", "TRUE", "FALSE"

    def __init__(self, schema: Mapping[str, Feature], brief: bool) -> None:
        super().__init__(schema)
        self.brief = brief

    def test(self, test: In, present: bool) -> Term:
        feature = self.schema[test.feature]
        return _test(column_name(feature), feature.kind, test.values, self.brief)


@lru_cache(maxsize=16384)
def _test(name: str, kind: Kind, values: ValueSet, brief: bool) -> Term:
    alternatives, missing = comparisons_of(values), values.missing
    if alternatives == [[]]:
        return "TRUE" if missing else f"{name} IS NOT NULL", ""
    if kind == "boolean" and alternatives:
        passes = values.has(True)
        return f"{name} IS {'NOT ' + literal(not passes) if missing else literal(passes)}", ""
    terms = [_range(name, parts, kind, brief) for parts in alternatives]
    return _StandardSql({}, brief).join(
        "OR", [*terms, (f"{name} IS NULL", "")] if missing else terms
    )


def _range(name: str, parts: list[Comparison], kind: Kind, brief: bool) -> Term:
    texts = []
    match parts:
        case [Bound(">=", low), Bound("<=", high), *parts]:
            texts.append(f"BETWEEN {_value(low, kind)} AND {_value(high, kind)}")
    for part in parts:
        if isinstance(part, Bound):
            texts.append(f"{part.operator} {_value(part.value, kind)}")
        elif len(part.values) == 1:
            operator = "=" if part.operator == "in" else "<>"
            texts.append(f"{operator} {_value(part.values[0], kind)}")
        else:
            shown = part.values[:MOST_MEMBERS] if brief else part.values
            listed = ", ".join([_value(value, kind) for value in shown])
            if more := len(part.values) - len(shown):
                listed += f" ... and {more:,} more"
            texts.append(f"{part.operator.upper()} ({listed})")
    return _StandardSql({}, brief).join("AND", [(f"{name} {text}", "") for text in texts])


def _value(value: str | float, kind: Kind) -> str:
    return _date(float(value)) if kind == "date" else literal(value)


def _date(seconds: float) -> str:
    text = date_text(seconds)
    return f"{'TIMESTAMP' if ' ' in text else 'DATE'} '{text}'"
