"""What follows from LIKE patterns, and from the order of texts."""

import re
from collections.abc import Iterable
from datetime import datetime
from functools import lru_cache

from rulegen.ir.schema import to_seconds

_PLAIN = re.compile(r"[0-9A-Z]*|[0-9a-z]*")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d")
NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?\s*", re.IGNORECASE)
_CODE = re.compile(r"[0-9A-Z]+(\.[0-9A-Z]+)?")


def matches(pattern: str, text: str) -> bool:
    """SQL's LIKE, with no escape character."""
    return _aligns(pattern, text, wild="")


def covers(wide: str, narrow: str) -> bool:
    """True only if every text that is LIKE `narrow` is LIKE `wide`."""
    return _aligns(wide, narrow, wild="%")


def _aligns(pattern: str, text: str, wild: str) -> bool:
    """Each piece between two `%` takes the first place that suits it, so nothing backtracks."""
    first, *others = _pieces(pattern, wild)
    if not others:
        return bool(first.fullmatch(text))
    found = first.match(text)
    for piece in others:
        found = found and piece.search(text, found.end())
    return bool(found)


@lru_cache(maxsize=65_536)
def _pieces(pattern: str, wild: str) -> list[re.Pattern[str]]:
    one = f"[^{wild}]" if wild else "."
    pieces = [one.join(map(re.escape, piece.split("_"))) for piece in pattern.split("%")]
    pieces[-1] += r"\Z"
    return [re.compile(piece, re.DOTALL) for piece in pieces]


def fixed_start(pattern: str) -> str:
    """What every matching text starts with."""
    return re.split("[%_]", pattern, maxsplit=1)[0]


def seconds_of(texts: Iterable[str]) -> dict[str, float] | None:
    """Each text's seconds since 1970, if all are dates."""
    seconds = {}
    for text in texts:
        if not (_DATE.fullmatch(text) or _MOMENT.fullmatch(text)):
            return None
        try:
            seconds[text] = to_seconds(datetime.fromisoformat(text))
        except ValueError:
            return None
    return seconds


def ascending(texts: list[str], by_code_point: bool) -> bool:
    """Whether these sorted texts have that order in a column of text, and look meant for one.

    Unless `by_code_point`, the collation may pass over punctuation and mix capitals with small
    letters.
    """
    if all(map(NUMBER.fullmatch, texts)):
        numbers = [*map(float, texts)]
        if numbers != sorted(set(numbers)):
            return False
    if any(all(map(form.fullmatch, texts)) for form in (_DATE, _MOMENT)):
        return True
    if any(re.match(r"\d+\W+\w+\W+\d|\d+:\d|\d+ [a-z]", text) for text in texts):
        return False  # Dates in some other form, times or intervals.
    if by_code_point or _PLAIN.fullmatch("".join(texts)):
        return True
    undotted = [text.replace(".", "") for text in texts]
    return all(map(_CODE.fullmatch, texts)) and undotted == sorted(set(undotted))
