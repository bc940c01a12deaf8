"""The options that settle how a file is read. Light to import, for the command line's sake."""

from collections.abc import Sequence
from typing import Literal, TypedDict, get_args

from rulegen.errors import RulegenError, unknown

Decimal = Literal[".", ","]
DateOrder = Literal["day-first", "month-first"]
Case = Literal["keep", "merge"]

CHOICES: dict[str, tuple[str, ...]] = {
    "decimal": get_args(Decimal),
    "dates": get_args(DateOrder),
    "case": get_args(Case),
}


class ReadOptions(TypedDict, total=False):
    """None, like an absent key, leaves the matter to the file."""

    sheet: str | None
    encoding: str | None
    delimiter: str | None
    header_row: int | None
    header: bool | None
    names: Sequence[str] | None
    decimal: Decimal | None
    dates: DateOrder | None
    earliest_year: int | None
    missing: Sequence[str]
    case: Case | None
    number_duplicates: bool


def check_options(options: ReadOptions) -> None:
    for name, value in options.items():
        if name not in ReadOptions.__annotations__:
            raise unknown("option", name, ReadOptions.__annotations__)
        if name in CHOICES and value not in (None, *CHOICES[name]):
            raise unknown(f"--{name} setting", value, CHOICES[name])
    if not isinstance(header := options.get("header"), bool | None):
        raise RulegenError(f"header is True or False, not {header!r}. For a row, give header_row.")
    if header is False and options.get("header_row") is not None:
        raise RulegenError("Give either --no-header or --header-row, not both.")
    if (year := options.get("earliest_year")) is not None and year not in range(1000, 9901):
        raise RulegenError(f"--earliest-year takes a year such as 1930, not {year!r}.")


def as_list(names: str | Sequence[object] | None) -> list[str]:
    """The value of a repeatable option, where one bare name is as good as a list of one."""
    return [names] if isinstance(names, str) else [*map(str, () if names is None else names)]
