"""The options that settle how a file is read. Light to import, for the command line's sake."""

from collections.abc import Sequence
from typing import Literal, TypedDict, get_args

from rulegen.errors import unknown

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
    decimal: Decimal | None
    dates: DateOrder | None
    missing: Sequence[str]
    case: Case | None
    number_duplicates: bool


def check_options(options: ReadOptions) -> None:
    for name, value in options.items():
        if name not in ReadOptions.__annotations__:
            raise unknown("option", name, ReadOptions.__annotations__)
        if name in CHOICES and value not in (None, *CHOICES[name]):
            raise unknown(f"--{name} setting", value, CHOICES[name])


def as_list(names: str | Sequence[object] | None) -> list[str]:
    """The value of a repeatable option, where one bare name is as good as a list of one."""
    return [names] if isinstance(names, str) else [*map(str, () if names is None else names)]
