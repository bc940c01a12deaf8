"""The lists that emitted code defines outside its functions: sets, edges of bins, and tables."""

from collections.abc import Sequence
from functools import cached_property

from rulegen.ir.tree import Answer
from rulegen.lower.tables import Tables
from rulegen.lower.terms import type_of_answer
from rulegen.targets.language import Language

_WIDTH = 96


class Constant:
    """`lines` has the values as literals, each with a comma after it."""

    def __init__(self, name: str, values: Sequence[Answer], language: Language) -> None:
        self.name, self.values, self._language = name, values, language
        self.type = type_of_answer(values[0]) if values else "float"

    @cached_property
    def literals(self) -> list[str]:
        return [*map(self._language.literal, self.values)]

    @property
    def lines(self) -> list[str]:
        count = _WIDTH // (max(map(len, self.literals), default=0) + 2) or 1
        starts = range(0, len(self.literals), count)
        return [", ".join(self.literals[at : at + count]) + "," for at in starts]

    @property
    def bits(self) -> int:
        """The size of an unsigned type that holds these whole numbers."""
        return next(bits for bits in (8, 16, 32, 64) if int(max(self.values)) < 2**bits)


class Constants:
    def __init__(self, language: Language) -> None:
        self.language = language
        self.sets: dict[Sequence[Answer], Constant] = {}
        self.edges: dict[Sequence[Answer], Constant] = {}

    def name(
        self, among: dict[Sequence[Answer], Constant], variable: str, values: Sequence[Answer]
    ) -> str:
        """Equal lists are defined once."""
        if values not in among:
            number = len(self.sets) + len(self.edges) + 1
            name = self.language.constant.format(
                name=variable, NAME=variable.upper(), number=number
            )
            among[values] = Constant(name, values, self.language)
        return among[values].name

    def of_tables(self, tables: Tables) -> dict[str, Constant]:
        """None is empty, since C has no such array."""
        names: tuple[str, ...] = ("words", "masks", "starts", "stops", "roots", "offsets", "values")
        names += ("rows", "merged") * bool(tables.merged)
        return {name: Constant(name, getattr(tables, name) or [0], self.language) for name in names}
