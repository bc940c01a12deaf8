"""Conditions in plain words, such as `Job is others or partime, Assets ≤ 3,750`.

They are as exact as the SQL of `wording.py`: a threshold is never rounded without a sign of it, and
MARK follows a test that is also true of values that training never saw.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

from rulegen.ir.comparisons import Bound, Comparison
from rulegen.ir.conditions import And, Condition, In, conjuncts, tests_of
from rulegen.ir.schema import Feature, date_text, seen_values
from rulegen.ir.values import CategorySet, ValueSet, points
from rulegen.syntax.wording import MOST_MEMBERS, comparisons_of, literal

MARK = "*"
MARK_NOTE = (
    f"{MARK} Also true of a value that this column never had in training: "
    "a new category or a missing value."
)

_SIGNS = {"<": "<", "<=": "≤", ">": ">", ">=": "≥"}
_MIRRORED = {">": "<", ">=": "≤"}
# A threshold with more digits comes from another library's rounding error, and is cut short.
_MOST_DIGITS, _DIGITS_KEPT = 12, 7
# Up to this many categories are named, even where naming the others would be shorter.
_FEW = 5
# Text that is safe to print bare: no punctuation that joins tests, and none of their words.
_BARE = re.compile(r"\w([\w .+/&'%-]*[\w.+%])?")
_WORDS = re.compile(r"\b(is|or|and|not|neither|nor|to)\b|^(missing|present|unseen|otherwise)$")


def plain(condition: Condition, schema: Mapping[str, Feature], brief: bool = False) -> str:
    """The condition on one line. `brief` cuts long lists and long fractions short."""
    parts = conjuncts(condition)
    return ", ".join([_clause(part, schema, brief, len(parts) > 1) for part in parts]) or "always"


def mark_notes(conditions: Iterable[Condition], schema: Mapping[str, Feature]) -> list[str]:
    """The note that explains MARK, if the wording of these conditions has one."""
    trained = {name for name, feature in schema.items() if feature.complete or feature.seen}
    every_test = (test for each in conditions for test in tests_of(each)) if trained else ()
    tests = (test for test in every_test if test.feature in trained)
    marked = any(_test(schema[x.feature], x.values, True).endswith(MARK) for x in tests)
    return [MARK_NOTE] if marked else []


def plain_value(value: object) -> str:
    """A label, a category or a number. Text is quoted only where it could be misread."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return literal(value)
    text = str(value)
    return text if _is_bare(text) else literal(text)


def plain_bound(bound: Bound, feature: Feature, brief: bool = False) -> str:
    """A threshold. `brief` cuts a long fraction short: 16.500000000000004 is `16.5…`."""
    return date_text(bound.value) if feature.kind == "date" else _threshold(bound.value, brief)


@lru_cache(maxsize=16384)
def _threshold(number: float, brief: bool) -> str:
    text = f"{number:,}".removesuffix(".0")
    if brief and len(text) > _MOST_DIGITS and (found := re.fullmatch(r"(.*)\.(\d+)(.*)", text)):
        whole, fraction, exponent = found.groups()
        digits = len(re.sub(r"\D", "", whole + fraction).lstrip("0"))
        if digits > _MOST_DIGITS and fraction[1:]:
            kept = fraction[: max(len(fraction) - digits + _DIGITS_KEPT, 1)]
            return f"{whole}.{kept.rstrip('0') or 0}…{exponent}"
    return text


def plain_name(feature: Feature) -> str:
    if feature.opaque:
        return f"({feature.name})"
    return feature.name if _is_bare(feature.name) else '"' + feature.name.replace('"', '""') + '"'


@lru_cache(maxsize=4096)
def _is_bare(text: str) -> bool:
    return bool(_BARE.fullmatch(text)) and not _WORDS.search(text)


def _clause(condition: Condition, schema: Mapping[str, Feature], brief: bool, inner: bool) -> str:
    if isinstance(condition, In):
        return _test(schema[condition.feature], condition.values, brief)
    joint, nothing = (" and ", "always") if isinstance(condition, And) else (" or ", "never")
    text = joint.join(_clause(part, schema, brief, True) for part in condition.parts)
    return f"({text})" if text and inner else text or nothing


@lru_cache(maxsize=16384)
def _test(feature: Feature, values: ValueSet, brief: bool) -> str:
    name, alternatives = plain_name(feature), comparisons_of(values)
    if alternatives == [[]]:
        return "always" if values.missing else f"{name} is present"
    if not alternatives:
        return f"{name} is missing" if values.missing else "never"
    if feature.opaque and feature.kind == "boolean":
        passes = values.has(True)
        if values.missing:
            return f"{name} is not {plain_value(not passes)}"
        return name if passes else f"{name} is false"
    if feature.seen and values.with_missing(True) == ~seen_values(feature):
        return f"{name} is unseen" + " or missing" * values.missing
    members = _seen_members(feature, values) if feature.seen else []
    if feature.kind == "boolean":
        text = f"{name} is {plain_value(values.has(True))}"
    elif feature.order and (run := _run(feature, members or _named(values))):
        text = f"{name} is {run}"
    elif members:
        text = f"{name} is {_joined([*map(plain_value, members)], 'or', brief)}"
    else:
        text = " or ".join(_range(name, parts, feature, brief) for parts in alternatives)
    if not (values.missing or members):
        return text
    operators = {part.operator for parts in alternatives for part in parts}
    # The mark stands for all that training never saw. If only some of that passes, it is named.
    unseen_fail = bool(feature.seen) and operators == {"in"}
    if values.missing and feature.complete and not unseen_fail:
        return text + MARK
    if values.missing:
        text += f" or {name} is missing" if "not in" in operators and not members else " or missing"
    if members:
        return f"{text} or unseen" if feature.complete else text + MARK
    return text


def _named(values: ValueSet) -> Iterable[object]:
    return values.members if isinstance(values, CategorySet) and not values.negated else ()


def _seen_members(feature: Feature, values: ValueSet) -> list[str | float]:
    """For a set of all but some categories, the seen ones that it holds, if they read better."""
    if isinstance(values, CategorySet):
        excluded: set[object] = {*values.members} if values.negated else set()
    else:
        others = [float(x) for x in feature.seen if not values.has(float(x))]
        excluded = {*others} if ~points(others) == values.with_missing(True) else set()
    if not excluded or not excluded <= {*feature.seen}:
        return []
    members = [x for x in feature.seen if x not in excluded]
    return members if len(members) <= max(_FEW, len(excluded)) or _run(feature, members) else []


def _run(feature: Feature, members: Iterable[object]) -> str:
    """`low to high`, if the members are three or more neighbours among ordered categories."""
    wanted = {*members} if feature.order else set()
    places = [at for at, category in enumerate(feature.order) if category in wanted]
    if len(places) < 3 or not len(wanted) == len(places) == places[-1] - places[0] + 1:
        return ""
    return " to ".join(plain_value(feature.order[at]) for at in (places[0], places[-1]))


def _range(name: str, parts: list[Comparison], feature: Feature, brief: bool) -> str:
    texts = []
    match parts:
        case [Bound(">" | ">=") as low, Bound() as high, *parts]:
            start, stop = _MIRRORED[low.operator], _SIGNS[high.operator]
            least, most = plain_bound(low, feature, brief), plain_bound(high, feature, brief)
            texts.append(f"{least} {start} {name} {stop} {most}")
    for part in parts:
        if isinstance(part, Bound):
            texts.append(f"{name} {_SIGNS[part.operator]} {plain_bound(part, feature, brief)}")
            continue
        words = [
            date_text(float(x)) if feature.kind == "date" else plain_value(x) for x in part.values
        ]
        if part.operator == "in":
            texts.append(f"{name} is {_joined(words, 'or', brief)}")
        else:
            lead = "neither" if words[1:] else "not"
            texts.append(f"{name} is {lead} {_joined(words, 'nor', brief)}")
    return f"({' and '.join(texts)})" if texts[1:] else texts[0]


def _joined(words: Sequence[str], joint: str, brief: bool) -> str:
    shown = words[:MOST_MEMBERS] if brief else words
    more = [f"{len(words) - len(shown):,} more ..."] if len(words) > len(shown) else []
    return f" {joint} ".join([*shown, *more])
