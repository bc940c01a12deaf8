"""The typed program that every language of statements prints.

A variable is a plain `Var`, and no call in it chooses: that is left to `If`.
"""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct

from rulegen.ir.conditions import Condition
from rulegen.ir.expr import Term, Var
from rulegen.syntax.printer import Present


class Read(Struct, frozen=True, gc=False):
    """Take a feature's value from the row, for the tests that follow in this block."""

    feature: str


class Let(Struct, frozen=True, gc=False):
    variable: Var
    value: Term
    may_be_none: bool = False


class Assign(Struct, frozen=True, gc=False):
    variable: Var
    value: Term


class AddTo(Struct, frozen=True, gc=False):
    variable: Var
    value: Term


class Return(Struct, frozen=True, gc=False):
    """A value for each column of the plan. `reason` is that of an override.

    `rows` is how many training rows ended here, if that is known.
    """

    values: tuple[Term, ...]
    reason: str | None = None
    rows: int = 0


class Delegate(Struct, frozen=True, gc=False):
    """Run another of the program's functions on the row, and return its result if it has one."""

    function: int
    returns: bool = True


class SetBin(Struct, frozen=True, gc=False):
    """Note one of the row's bins in the tables (see `tables.py`), in a slot that starts as 0.

    With a `feature`, the bin is further on: by how many of the `edges` its number exceeds, or by
    its text's place among them. Other text comes after the last edge, and a missing value last.
    """

    slot: int
    bin: int
    feature: str | None = None
    edges: tuple[float | str, ...] = ()


class Strike(Struct, frozen=True, gc=False):
    """Rule out the leaves that the tables list for the row's bins."""


class Paragraph(Struct, frozen=True, gc=False):
    """A break for the reader."""


class Meets(Struct, frozen=True, gc=False):
    """The row meets the condition. The `present` features cannot be missing here."""

    condition: Condition
    present: Present = frozenset()


class Arm(NamedTuple):
    """An arm with no test is the else."""

    test: Meets | Term | None
    body: "Block"


class If(Struct, frozen=True, gc=False):
    """The first arm whose test holds is run."""

    arms: list[Arm]


Statement = Read | Let | Assign | AddTo | Return | Delegate | SetBin | Strike | Paragraph | If
Block = list[Statement]


def statements_in(block: Block) -> Iterator[Statement]:
    """In the order of the text, at every depth."""
    waiting = block[::-1]
    while waiting:
        yield (statement := waiting.pop())
        if isinstance(statement, If):
            for arm in reversed(statement.arms):
                waiting += reversed(arm.body)
