"""What the trainer needs from a table, wherever it is."""

from collections.abc import Iterator, Sequence
from typing import Protocol

from rulegen.ir.tree import Tree
from rulegen.training.forest import Forest
from rulegen.training.parts import Part
from rulegen.training.recipe import Recipe
from rulegen.training.source import Scale


class Ground(Protocol):
    """`blank` has everything that the table settles about a tree, and no nodes."""

    blank: Tree
    rows: int
    scales: Sequence[Scale]

    def grow(self, parts: Sequence[Part], recipe: Recipe) -> Iterator[Forest]:
        """A tree for each part, in one forest or several."""
