"""SQL for `lower`, `upper` and LIKE that means the same on every engine.

Engines change the case of some letters differently: `lower('İ')` is `i` in DuckDB, `i` and a dot in
Python, and `İ` in SQLite. Only letters that could then match one of the rules' constants matter,
and REPLACE changes those before the engine does.
"""

import re
from collections.abc import Collection
from functools import cache
from typing import Literal, NamedTuple

from rulegen.ir.expr import FUNCTIONS, Call, Term, terms_in

CASE_FUNCTIONS = ("lower", "upper", "simple_lower", "simple_upper")
# Takes the place of a letter that must stay as it is, and that no constant holds.
_NO_LETTER = "\ufffd"
# The Latin, Greek and Cyrillic letters of European languages.
_COMMON_PAIR = re.compile("[\u00c0-\u017f\u0386-\u03ce\u0400-\u045f]{2}")
_LAST_CASED = 0x1E9FF


class TextRules(NamedTuple):
    """How an engine treats text.

    mapping: the case mappings that it applies to `exact` text. "unknown" ones hold for the common
        letters, on which all versions of Unicode agree.
    exact: a column's text, whatever its collation.
    """

    mapping: Literal["ascii", "simple", "full", "unknown"]
    exact: str = "{}"


TEXT_RULES = {
    "sqlite": TextRules("ascii", "{} COLLATE BINARY"),
    "duckdb": TextRules("simple"),
    "postgres": TextRules("ascii", '{}::text COLLATE "C"'),
    "mysql": TextRules("unknown", "CONVERT({} USING utf8mb4) COLLATE utf8mb4_bin"),
    "spark": TextRules("full"),
    "trino": TextRules("simple"),
    "clickhouse": TextRules("ascii", "toString({})"),
    "tsql": TextRules("unknown", "CAST({} AS NVARCHAR(MAX)) COLLATE Latin1_General_100_BIN2"),
    "bigquery": TextRules("full"),
    "snowflake": TextRules("full"),
}


def case_functions(term: Term) -> list[str]:
    calls = (each for each in terms_in(term) if isinstance(each, Call))
    return [call.function for call in calls if call.function in CASE_FUNCTIONS]


def pattern_of(call: Call) -> str | None:
    """The pattern, if the call is LIKE or NOT LIKE."""
    return next((term for term in terms_in(call) if isinstance(term, str)), None)


def is_disputed(call: Call, constants: Collection[str]) -> bool:
    """Whether a change of case gives engines other results, and REPLACE cannot settle them."""
    if len(functions := case_functions(call)) != 1:
        return bool(functions)
    pattern = pattern_of(call) or ""
    letters = {*pattern}.union(*constants)
    if functions[0].endswith("lower"):
        # Which of the two small sigmas a capital becomes depends on the letters around it.
        return not letters.isdisjoint("\u03c3\u03c2")
    # A hundred letters grow in capitals, so that `_` would count them differently.
    return "_" in pattern or any(x.upper()[1:] or x in ("ẞ", _NO_LETTER) for x in letters)


def replacements(call: Call, constants: Collection[str], dialect: str) -> dict[str, str]:
    """The letters that the engine may change otherwise than the call does, with what they become.

    `constants` are those that the call's result is compared with.
    """
    mapping, found = TEXT_RULES[dialect].mapping, {}
    for function in case_functions(call):
        direction = function.removeprefix("simple_")
        if mapping == ("full" if function == direction else "simple"):
            continue
        for letter in _letters_that_matter(call, constants, direction, mapping == "ascii"):
            found[letter] = replacement(function, letter)
    return found


def letters_changed_differently(one: Call, other: Call, constants: Collection[str]) -> list[str]:
    """The letters that matter on which two calls disagree, if one changes case letter by letter."""
    return [
        letter
        for mine, theirs in zip(case_functions(one), case_functions(other))
        for letter in _letters_that_matter(one, constants, mine.removeprefix("simple_"), False)
        if replacement(mine, letter) != replacement(theirs, letter)
    ]


def _letters_that_matter(
    call: Call, constants: Collection[str], direction: str, with_common: bool
) -> list[str]:
    """Those that may match the call's pattern or a constant, as they are or in the other case."""
    pattern, listed = pattern_of(call), "\0".join(constants)
    return [
        letter
        for letter, forms in _changed_letters(direction, with_common)
        if any(x in listed if pattern is None else _may_match(x, pattern) for x in forms)
    ]


def replacement(function: str, letter: str) -> str:
    changed: str = FUNCTIONS[function](letter)
    return _NO_LETTER if changed == letter else changed


@cache
def _changed_letters(direction: str, with_common: bool) -> list[tuple[str, set[str]]]:
    """The letters outside ASCII that have another case, each with all that it may become."""
    change, simple = FUNCTIONS[direction], FUNCTIONS[f"simple_{direction}"]
    return [
        (letter, {letter, changed, simple(letter)})
        for letter in map(chr, range(0x80, _LAST_CASED))
        if (changed := change(letter)) != letter and (with_common or not _are_pair(letter, changed))
    ]


def _are_pair(letter: str, other: str) -> bool:
    """Whether both are common letters, and each is the other case of the other."""
    return bool(_COMMON_PAIR.fullmatch(letter + other)) and other.swapcase() == letter


def _may_match(text: str, pattern: str) -> bool:
    """Whether the text, as part of a longer one, may meet letters of the pattern."""
    if len(text) > 1 and "_" in pattern:
        return True
    ends = [(text[:at], text[at:]) for at in range(1, len(text))]
    return any(
        text in piece
        or piece in text
        or any(piece.endswith(a) or piece.startswith(b) for a, b in ends)
        for piece in filter(None, re.split("[%_]", pattern))
    )
