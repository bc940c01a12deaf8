"""All that `evaluate` and `diff` ask of a table: group its rows by some terms, and total them.

`memory/frame_groups.py` does that for a frame, and `db/table_groups.py` inside a database.
"""

from collections.abc import Callable, Container, Iterable, Sequence
from typing import Any, NamedTuple, Protocol

from msgspec.structs import replace
from pandas import DataFrame

from rulegen.data.labels import RowColumns
from rulegen.diffing.effect import typical_answer
from rulegen.errors import RulegenError, option
from rulegen.execute.memory.metrics import Floats, NodeTotals
from rulegen.ir.derived import columns_read
from rulegen.ir.expr import Call, Const, Term
from rulegen.ir.model import Model, Task
from rulegen.ir.origin import Growth, History
from rulegen.ir.overrides import grafted
from rulegen.ir.schema import Feature, Kind, date_text
from rulegen.ir.tree import Answer
from rulegen.lower.terms import Lookup, results_of
from rulegen.syntax.plain import plain_value

Key = tuple[int, ...]

MOST_SEGMENTS = 100


class Groups(NamedTuple):
    """A number for each group. Several groups may have the same keys.

    keys: a line for each term, with NaN in a gap. It is None if there are too many values to fetch.
    rows, weights: those of all the group's rows. `totals` are of the ones that have a label.
    sums: a line for each term that was added up. It is NaN where the rows fall in a gap.
    """

    keys: list[Floats | None]
    rows: Floats
    weights: Floats
    totals: NodeTotals | None
    sums: list[Floats]

    def positions(self) -> list[Key]:
        """Each group's keys, which must be whole numbers."""
        return [*zip(*(line.astype(int).tolist() for line in self.keys if line is not None))]


class GroupSource(Protocol):
    """A table, opened for some models. The first of them says what labels to expect.

    names: its columns. `columns` are those that describe its rows.
    classes: once labels are read, the model's, followed by any that only the table holds.
    """

    name: str
    names: Container[str]
    columns: RowColumns
    rows: int
    classes: tuple[Answer, ...]

    @property
    def size(self) -> float:
        """How many rows of equal weight its rows are worth."""

    def read_labels(self, label: str, task: Task | None, demanded: bool) -> Task | None:
        """Total these from now on. None if the column is empty, unless labels are `demanded`."""

    def groups(self, keys: Sequence[Term], sums: Sequence[Term] = ()) -> Groups:
        """Every term must give numbers."""

    def ids(self, keys: Sequence[Term], wanted: Sequence[Key]) -> dict[Key, list[object]]:
        """The ids of the rows that have these keys. A database gives only the least of them."""

    def sample(self, columns: Sequence[Feature], size: int, by: Term | None = None) -> DataFrame:
        """These columns, and the id, of the rows where `by` is greatest, or else rows at random."""

    def thinned(self, size: int) -> "GroupSource":
        """So many of the rows, drawn at random, for estimating shares. A database keeps all."""

    def history(self, models: Sequence[Model]) -> History:
        """Whether any of them learnt from this table."""

    def segments(self, name: str) -> Iterable[tuple[str | None, "GroupSource"]]:
        """The rows that have each value of a column. Any labels must have been read."""


def check_segments(name: str, count: int) -> None:
    if count > MOST_SEGMENTS:
        raise RulegenError(
            f"Column {name!r} has more than {MOST_SEGMENTS} values, too many for {option('by')}. "
            "Put them in bands, such as months."
        )


def segment_name(kind: Kind, value: Any) -> str | None:
    """A value as a column of this kind holds it, in words. None is missing."""
    if value is None or kind == "text":
        return None if value is None else str(value)
    return (
        date_text(value)
        if kind == "date"
        else plain_value(value if kind == "number" else value > 0)
    )


def leaf_position(model: Model) -> Lookup:
    """Where the row's leaf is in `model.tree.nodes`."""
    return Lookup("leaf", "integer", model=grafted(model), values=int)


def numbered(label: Term, number: Callable[[Answer | None], int]) -> Term:
    """A term that chooses among answers, with a number in place of each."""
    if isinstance(label, Const):
        return Const(number(label.value))
    if isinstance(label, Lookup):
        value = label.value
        return replace(label, type="integer", values=lambda x: number(value(x)), has_gaps=False)
    assert isinstance(label, Call)
    results = {*map(id, results_of(label))}
    arguments = (numbered(x, number) if id(x) in results else x for x in label.arguments)
    return Call(label.function, tuple(arguments))


def can_read(model: Model, names: Container[str]) -> bool:
    """Whether a table with these columns has all that the model tests."""
    return all(each.name in names for each in columns_read(model.used_features))


def label_column(models: Sequence[Model], target: str | None, names: Container[str]) -> str | None:
    """The label that was named, or else one that a model records and the table has."""
    return target or next((model.target for model in models if model.target in names), None)


def label_kind(model: Model) -> Kind:
    answer = typical_answer(model)
    return "text" if isinstance(answer, str) else "boolean" if type(answer) is bool else "number"


def with_recorded_columns(
    model: Model, columns: RowColumns, names: Callable[[], Container[str] | None]
) -> RowColumns:
    """Training's weights, counts and exposure, if the table has them and no others are named."""
    growth = model.origin.growth or Growth()
    if model.exposure and model.exposure in (names() or [model.exposure]):
        columns = columns._replace(exposure=model.exposure)
    if columns.weight or columns.counted_by or not (growth.weight or growth.count):
        return columns
    known = names() or ()
    weight, count = (x if x and x in known else None for x in (growth.weight, growth.count))
    return columns._replace(weight=weight, counted_by=count)
