"""Rules where they stand in a source file, read to be checked and never to be run."""

from collections.abc import Container
from typing import NamedTuple

from rulegen.ir.model import Model
from rulegen.ir.tree import Span


class FoundRules(NamedTuple):
    """One CASE, with those that are its answers, or one function.

    model: its answers may be of several types, and its constant conditions are kept.
    size: how many CASEs or functions it holds.
    unwanted: the codes of findings that would mislead here, such as a hole in `count(CASE ...)`.
    fixable: an arm can be removed without changing what the text around it means.
    removable_arms: if given, the only arms that can be.
    labels: for features and columns whose names hold stand-ins, what their author wrote.
    """

    model: Model
    span: Span = Span(1, 1, 1, 1)
    size: int = 1
    unwanted: frozenset[str] = frozenset()
    fixable: bool = True
    removable_arms: Container[Span | None] | None = None
    labels: dict[str, str] = {}  # noqa: RUF012

    def can_remove(self, arm: Span | None) -> bool:
        is_listed = self.removable_arms is None or arm in self.removable_arms
        return self.fixable and is_listed and bool(arm and arm.column)


class Unread(NamedTuple):
    line: int
    reason: str
