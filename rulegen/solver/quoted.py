"""What holds of literals in quotes, whatever the type of the column that they are compared with.

An engine reads such a literal as a value of the column's type. So '9:00' may come before '17:00',
'high' after 'medium', and '1' may equal '01'. A dialect of None is standard SQL: any engine.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable
from ctypes import c_float
from functools import lru_cache

from rulegen.ir.expr import TEXT_FUNCTIONS, Call, Term
from rulegen.solver.text_tests import NUMBER, ascending, seconds_of

# CHAR(n) is padded with spaces, which `=` passes over and LIKE may not.
PADDING = (None, "postgres", "mysql", "tsql", "spark", "trino", "clickhouse", "redshift", "oracle")
# Here `lower` and `upper` also give the ends of a range.
RANGES = (None, "postgres")
# Here LIKE refuses a column that is not text.
STRICT_LIKE = ("postgres", "duckdb", "bigquery", "trino")
# An enum has an order of its own, and to MySQL a word beside a number is 0.
_OWN_ORDERS = (None, "postgres", "duckdb", "mysql", "clickhouse")
_BY_CODE_POINT = ("sqlite", "duckdb", "spark", "bigquery", "snowflake")
_CASE_BLIND = ("mysql", "tsql")
# These round '1.2' to suit a column with fewer decimal places.
_ROUNDING = (None, "duckdb", "tsql", "clickhouse", "redshift")

_TRUTHS = dict.fromkeys(("1", "t", "tr", "tru", "true", "y", "ye", "yes", "on"), True)
_TRUTHS |= dict.fromkeys(("0", "f", "fa", "fal", "fals", "false", "n", "no", "of", "off"), False)
_CALENDAR = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|mon|tue|wed|thu|fri|sat|sun)[a-z]*"
_UNIT = "(?:micro|milli|sec|min|hour|hr|day|week|year|yr|quarter|cent|mil|[mu]sec)[a-z]*"
_NOT_TEXT = re.compile(
    rf"""
    now|today|tomorrow|yesterday|epoch|allballs|empty|null|nan|[-+]?inf(?:inity)?
    | (?:[\[({{"]|\\x|0[xob]).*                 # A range, an array, a row, JSON or bytes.
    | (?:[0-9a-f]-?){{32}} | [0-9a-f]*:[0-9a-f:./]+  # A UUID or a network address.
    | pt?\d.*[ymwdhs] | .*\d:\d\d.*             # An interval in ISO 8601, or a time.
    | (?=.*\d)(?=[-+$@.\d]|{_CALENDAR})
      (?>[-+$@.,:/_\s\d]|{_CALENDAR}|{_UNIT}|ago|[ap]m|ad|bc|utc|[mu]s|[etzymwdhs])+(?<![-+])
    """,
    re.VERBOSE | re.DOTALL,
)
_DAY = re.compile(r"(\d{4})-?(\d\d)-?(\d\d)(?:[ t]\d\d:\d\d(?::\d\d(?:\.\d+)?)?)?")
_CLOCK = re.compile(r"(\d\d?):(\d\d)(?::(\d\d))?")
_YEARS_AND_MONTHS = re.compile(r"(\d{1,9})-(\d{1,9})")


@lru_cache(maxsize=65_536)
def _is_word(text: str) -> bool:
    """Whether it is a value of no type but text, CHAR(n) or an enum."""
    text = text.strip().lower()
    return text not in _TRUTHS and not _NOT_TEXT.fullmatch(text)


def gives_text(term: Term | None) -> bool:
    """Whether it is the result of a function of text."""
    return isinstance(term, Call) and term.function in (*TEXT_FUNCTIONS, "text")


def show_text(texts: Collection[str], dialect: str | None) -> bool:
    """Whether a value that equals one of a column's literals is that text, or an enum's label."""
    if dialect == "sqlite":  # It converts only what looks like a number.
        return bool(texts) and not any(map(NUMBER.fullmatch, texts))
    return dialect != "mysql" and any(map(_is_word, texts))


def may_ignore_case(dialect: str | None, is_text: bool) -> bool:
    """Every engine has a type or a collation that does. `is_text` is for a function's result."""
    return dialect in _CASE_BLIND or not (is_text or dialect is None)


def loosely(text: str) -> str:
    """Without case and accents."""
    letters = unicodedata.normalize("NFKD", text.lower())
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


def lookalikes(lists: Iterable[Iterable[str]], dialect: str | None, is_text: bool) -> set[str]:
    """Of the lists that one column is tested against, the literals that may equal another.

    Those that always stand together are left out, since it makes no difference if they do.
    """
    places = defaultdict[str, set[int]](set)
    for number, texts in enumerate(lists):
        for text in texts:
            places[text].add(number)
    is_typed = not (is_text or show_text(places, dialect))
    is_loose = may_ignore_case(dialect, is_text)
    by_value = defaultdict[Hashable, list[str]](list)
    for text in places:
        spelt = loosely(text) if is_loose else text
        by_value[spelt.rstrip(" ") if dialect in PADDING else spelt].append(text)
        if is_typed and (values := _values(text.strip().lower(), dialect)) is None:
            by_value = defaultdict(list, {None: [*places]})
            break
        for value in values or () if is_typed else ():
            by_value[value].append(text)
    return {
        text
        for texts in by_value.values()
        if any(places[other] != places[texts[0]] for other in texts)
        for text in texts
    }


def _values(text: str, dialect: str | None) -> list[Hashable] | None:
    """What it is as each type that takes it. None if it may equal any other literal."""
    is_number = NUMBER.fullmatch(text)
    values: list[Hashable] = [("number", c_float(float(text)).value)] if is_number else []
    if dialect == "sqlite":
        return values
    if dialect == "mysql":
        return None
    if is_number and dialect in _ROUNDING and float(text) % 1 > 0:
        values += [("number", c_float(float(text) // 1 + step).value) for step in (0, 1)]
    if text in _TRUTHS:
        values.append(("truth", _TRUTHS[text]))
    if day := _DAY.fullmatch(text):
        values.append(("day", day.groups()))
    if clock := _CLOCK.fullmatch(text):  # As an interval, a bare number is seconds.
        hours, minutes, seconds = map(int, clock.groups("0"))
        values.append(("number", 3600 * hours + 60 * minutes + seconds))
    if span := _YEARS_AND_MONTHS.fullmatch(text):
        values.append(("months", 12 * int(span[1]) + int(span[2])))
    return values or None


def surely_ascending(texts: list[str], dialect: str | None, is_text: bool) -> bool:
    """Whether each of these sorted literals is less than the next."""
    if len(texts) < 2:
        return True
    # Beside a column of dates, the time of day is dropped.
    if seconds_of(texts) and len({text[:10] for text in texts}) == len(texts):
        return True
    if all(map(_CLOCK.fullmatch, texts)) and {*map(len, texts)} in ({5}, {8}):
        return all(text[3] < "6" and text[6:7] < "6" for text in texts)
    if not is_text:
        is_plain = all(map(str.isdigit, texts)) or all(show_text([x], dialect) for x in texts)
        if dialect in _OWN_ORDERS or not is_plain:
            return False
    return ascending(texts, is_text and dialect in _BY_CODE_POINT)
