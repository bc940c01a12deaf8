"""Rows as points on a grid, for trying every value of one column in a single walk of the trees.

A column's cells are the sets of its values that every test treats alike. A set of cells is an
integer with a bit for each.
"""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import accumulate
from operator import add, and_, or_, sub

from rulegen.ir.conditions import And, Condition, In
from rulegen.ir.model import Model
from rulegen.ir.tree import Tree, Vector, add_scores
from rulegen.ir.values import (
    CategorySet,
    NumberSet,
    ValueSet,
    from_spans,
    only_missing,
    spans_between,
)
from rulegen.solver.clauses import set_bits
from rulegen.solver.path import Box

# For each tested column, the position of one of its cells.
Point = dict[str, int]


class Grid:
    def __init__(self, models: Sequence[Model], box: Box) -> None:
        """`allowed` has the cells of each column that meet the box."""
        tests = [test for model in models for test in model.tests()]
        by_column: dict[str, dict[ValueSet, int]] = defaultdict(dict)
        for test in tests:
            by_column[test.feature][test.values] = 0
        self.cells: dict[str, list[ValueSet]] = {}
        self.allowed: dict[str, list[int]] = {}
        for name, masks in by_column.items():
            cells, found = _cells_of([*masks])
            masks.update(zip(masks, found))
            self.cells[name] = [cell & box[name] for cell in cells] if name in box else cells
            self.allowed[name] = [at for at, cell in enumerate(self.cells[name]) if not cell.empty]
        # Looking a test up by identity is several times as fast as hashing it.
        self._masks = {id(test): by_column[test.feature][test.values] for test in tests}

    def leaves_along(self, tree: Tree, point: Point, free: str) -> Iterator[tuple[int, int]]:
        """The leaves reached as one column varies and the others stay, each with its cells."""
        nodes, ends, masks = tree.nodes, tree.ends, self._masks
        stack = [(0, (1 << len(self.cells[free])) - 1)]
        while stack:
            index, cells = stack.pop()
            while conditions := nodes[index].conditions:
                index += 1
                for test in conditions:
                    if isinstance(test, In) and test.feature != free:
                        if masks[id(test)] >> point[test.feature] & 1:
                            break
                    elif (passing := cells & self._passing(test, point, free)) == cells:
                        break
                    elif passing:
                        stack.append((index, passing))
                        cells -= passing
                    index = ends[index]
            yield index, cells

    def _passing(self, condition: Condition, point: Point, free: str) -> int:
        if isinstance(condition, In):
            mask = self._masks[id(condition)]
            return mask if condition.feature == free else -(mask >> point[condition.feature] & 1)
        parts = [self._passing(part, point, free) for part in condition.parts]
        return reduce(and_, parts, -1) if isinstance(condition, And) else reduce(or_, parts, 0)

    def sums_along(self, model: Model, point: Point, free: str) -> list[Vector]:
        """An additive model's sums in each cell of one column. They are not rounded as its own."""
        totals: dict[int, list[Vector]] = defaultdict(list)
        for tree in model.trees:
            for leaf, cells in self.leaves_along(tree, point, free):
                totals[cells].append(tree.nodes[leaf].scores or ())
        count = len(self.cells[free])
        steps = [(0.0,) * len(model.base_score)] * (count + 1)
        for cells, vectors in totals.items():
            total = [*map(sum, zip(*vectors))]
            for edge in set_bits(cells ^ cells << 1):
                steps[edge] = tuple(map(add if cells >> edge & 1 else sub, steps[edge], total))
        return [*accumulate(steps[:count], add_scores, initial=model.base_score)][1:]


def _cells_of(sets: Sequence[ValueSet]) -> tuple[list[ValueSet], list[int]]:
    """A column's cells, of which the last is for missing values, and those in each set."""
    cells: list[ValueSet]
    if ordered := isinstance(sets[0], NumberSet):
        numbers = [each for each in sets if isinstance(each, NumberSet)]
        cuts = sorted({cut for each in numbers for cut in each.cuts})
        starts, cells = [-math.inf, *cuts], [from_spans([span]) for span in spans_between(cuts)]

        def bit(cut: float | None) -> int:
            return 1 << (len(starts) if cut is None else bisect_left(starts, cut))

        masks = [sum(bit(stop) - bit(start) for start, stop in each.spans()) for each in numbers]
    else:
        texts = [each for each in sets if isinstance(each, CategorySet)]
        named = sorted({member for each in texts for member in each.members})
        bits = {member: 1 << at for at, member in enumerate(named)}
        cells = [CategorySet(frozenset({member})) for member in named]
        cells.append(CategorySet(frozenset(named), negated=True))
        every = (1 << len(cells)) - 1
        masks = [sum(bits[x] for x in each.members) ^ every * each.negated for each in texts]
    masks = [mask | each.missing << len(cells) for mask, each in zip(masks, sets)]
    return [*cells, only_missing(ordered)], masks
