"""Rules where they stand in a source file, read to be checked and never to be run."""

from collections.abc import Container, Mapping
from typing import NamedTuple

from rulegen.ir.model import Model
from rulegen.ir.tree import Span


class Written(NamedTuple):
    """How rules are written, by which their earlier and later versions are told.

    name: the column that a CASE is part of, or the function.
    scope: a CASE's place in its column, and the name and tables of the query around it.
    text: the rules in one spelling, without comments. Rules with the same text mean the same.
    tags: for each Jinja tag in them, a key that changes with the values of its variables.
    statements: the Jinja statements among those, in order.
    """

    name: str = ""
    scope: str = ""
    text: str = ""
    tags: Mapping[str, str] = {}
    statements: tuple[str, ...] = ()

    def is_called(self, name: str | None) -> bool:
        """True for no name. A method answers to its name without its class, too."""
        own = self.name.lower()
        return name is None or name.lower() in (own, own.rpartition(".")[2])


class NullTest(NamedTuple):
    """A comparison with NULL, such as `x IN (0, NULL)`. If `negated`, it is never true."""

    arm: Span | None
    text: str
    negated: bool


class WideOr(NamedTuple):
    """Two tests of one value, joined by OR. `probe` has an arm for neither, and one for both."""

    arm: Span | None
    text: str
    probe: Model


class Slips(NamedTuple):
    """Tests that may not say what was meant. In `with_nulls_meant`, NULL matches NULL."""

    null_tests: tuple[NullTest, ...] = ()
    with_nulls_meant: Model | None = None
    wide_ors: tuple[WideOr, ...] = ()


class FoundRules(NamedTuple):
    """One CASE, with those that are its answers, or one function.

    model: its answers may be of several types, and its constant conditions are kept.
    size: how many CASEs or functions it holds.
    unwanted: the codes of findings that would mislead here, such as a hole in `count(CASE ...)`.
    fixable: an arm can be removed without changing what the text around it means.
    removable_arms: if given, the only arms that can be.
    labels: for features and columns whose names are marked or folded, what their author wrote.
    is_exact: the model leaves out nothing, so that rules with equal models are equal.
    """

    model: Model
    span: Span = Span(1, 1, 1, 1)
    size: int = 1
    unwanted: frozenset[str] = frozenset()
    fixable: bool = True
    removable_arms: Container[Span | None] | None = None
    labels: dict[str, str] = {}  # noqa: RUF012
    written: Written = Written()
    is_exact: bool = True
    slips: Slips = Slips()

    def can_remove(self, arm: Span | None) -> bool:
        is_listed = self.removable_arms is None or arm in self.removable_arms
        return self.fixable and is_listed and bool(arm and arm.column)


class Unread(NamedTuple):
    """Without a `span`, it is the rest of the file that could not be read."""

    line: int
    reason: str
    span: Span | None = None
    written: Written = Written()
