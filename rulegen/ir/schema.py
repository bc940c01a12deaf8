"""The columns that rules read, and how their values are held."""

from datetime import UTC, date, datetime, timedelta
from typing import Literal

from msgspec import Struct

from rulegen.ir.cleaning_steps import steps_of
from rulegen.ir.expr import Call, Expr, Sql
from rulegen.ir.values import ValueSet, categories, points

Kind = Literal["number", "text", "boolean", "date"]

_EPOCH = datetime(1970, 1, 1)
# What NaN is read as, in a feature that has `nan_is_largest`.
NAN_AS: dict[Kind, str | float] = {"number": float("inf"), "boolean": True, "text": "(NaN)"}


class Record(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """An immutable part of the IR that the model file holds as it is."""


class SqlLiteral(Record, frozen=True):
    """A constant as its author wrote it. `type` is set where the engine's typing of it matters."""

    value: str | bool | int | float | None
    text: str
    type: str = ""


class SqlLiterals(Record, frozen=True):
    """The constants of imported SQL, which are written back unchanged for the same dialect."""

    dialect: str
    items: tuple[SqlLiteral, ...] = ()


class Feature(Record, frozen=True):
    """A column, or an opaque expression treated as one.

    Whole-number categories are numbers, tested against sets of points. `seen` lists the categories
    met in training: it is information, never a limit. `nan_is_largest` says that NaN is a value and
    is not missing: above every number, true as a boolean, and like unlisted text in text.
    `nan_in_frames` says that a frame's NaN is NaN, as in Python rules, and does not stand for NULL.
    `literals` is set if SQL of a named dialect compared the bare column with constants.
    `order` lists ordered categories from the lowest. Their tests are still sets of categories.
    `complete` says that training saw no missing value in it. Only the wording of rules uses that.
    """

    name: str
    kind: Kind
    seen: tuple[str | float, ...] = ()
    expr: Expr | None = None
    nan_is_largest: bool = False
    literals: SqlLiterals | None = None
    categorical: bool = False
    order: tuple[str, ...] = ()
    complete: bool = False
    nan_in_frames: bool = False

    @property
    def opaque(self) -> Sql | None:
        """The foreign SQL that the feature's value comes from, if any."""
        return self.expr if isinstance(self.expr, Sql) else None

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns of a row that it reads."""
        return self.opaque.columns if self.opaque else (self.name,)

    @property
    def is_cleaned(self) -> bool:
        return isinstance(self.expr, Call)

    @property
    def is_trimmed(self) -> bool:
        return any(step.function == "trim" for step in steps_of(self.expr))

    @property
    def ordered(self) -> bool:
        """Whether its value sets are NumberSets, as opposed to CategorySets."""
        return self.kind in ("number", "date")


def seen_values(feature: Feature) -> ValueSet:
    """The categories that training met."""
    if feature.ordered:
        return points(map(float, feature.seen))
    return categories(map(str, feature.seen))


def to_seconds(moment: date) -> float:
    """A date as value sets hold it: seconds since 1970, in UTC if it has a time zone."""
    if not isinstance(moment, datetime):
        moment = datetime(moment.year, moment.month, moment.day)
    if moment.tzinfo is not None:
        moment = moment.astimezone(UTC).replace(tzinfo=None)
    return (moment - _EPOCH) // timedelta(microseconds=1) / 1_000_000


def from_seconds(seconds: float) -> datetime:
    return datetime.max if seconds >= LAST_DATE else _EPOCH + timedelta(seconds=seconds)


def date_text(seconds: float) -> str:
    """`2024-01-05`, with the time of day after a space unless it is midnight."""
    return from_seconds(seconds).isoformat(" ").removesuffix(" 00:00:00")


FIRST_DATE = to_seconds(datetime.min)
# As a float64, the last microseconds of the year 9999 round up to its end.
LAST_DATE = to_seconds(datetime.max)
