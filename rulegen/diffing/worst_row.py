"""Search for the row that a change of model moves most, one column at a time.

For ensembles, a bound that can be proved is often ten times any real move, so a row tells more.
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle, islice
from operator import itemgetter
from typing import NamedTuple

from rulegen.diffing.differences import Change, Walk, outputs_by_leaf
from rulegen.diffing.effect import Measure
from rulegen.diffing.output_bounds import OutputBounds
from rulegen.ir import reference
from rulegen.ir.conditions import In, all_of
from rulegen.ir.model import Model
from rulegen.ir.tree import Vector
from rulegen.ir.values import NumberSet, compare
from rulegen.rules.projection import LeafOutput
from rulegen.solver.examples import example_row
from rulegen.solver.grid import Grid, Point

# For each column, the cells that it may take.
Choices = Mapping[str, list[int]]

# A try varies one column of a row.
_MOST_TRIES = 120
_MOST_STARTS = 8


class WorstRow(NamedTuple):
    """`change` has the measure before and after, and `scores` each additive model's sums."""

    measure: Measure
    change: Change
    scores: list[Vector]


def worst_row(
    walk: Walk,
    models: Sequence[Model],
    grid: Grid,
    choices: Choices,
    starts: Iterator[Point],
    measures: Sequence[Measure],
) -> WorstRow | None:
    """The measures are of one output. None if no row that was tried moves past the tolerance."""
    output = measures[0].output
    old, new = (OutputBounds(model, output, outputs_by_leaf(model, output)) for model in models)
    tests = Counter(test.feature for model in models for test in model.tests())
    columns = [name for name, _ in tests.most_common()]
    tries = min(walk.budget // sum(len(model.trees) for model in models), _MOST_TRIES)

    def climb(point: Point) -> None:
        nonlocal tries
        settled = 0
        for free in cycle(columns):
            if settled == len(columns) or (tries := tries - 1) < 0:
                return
            sides = zip(old.along(grid, point, free), new.along(grid, point, free))
            moves = [_furthest(measures, before, after)[0] for (before, _), (after, _) in sides]
            best = max(choices[free], key=moves.__getitem__)
            is_better = moves[best] > moves[point[free]] * (1 + 1e-9)
            point[free], settled = (best, 1) if is_better else (point[free], settled + 1)

    most, worst, length = walk.alike.tolerance, None, len(walk.solver.steps)
    for point in islice(starts, _MOST_STARTS):
        if tries <= 0:
            break
        climb(point)
        cells = [In(name, grid.cells[name][at]) for name, at in point.items()]
        walk.solver.push(all_of(cells))
        for near in filter(None, map(_near_its_end, cells)):
            if walk.solver.allows(near):
                walk.solver.push(near)
        region = walk.region()
        walk.solver.rewind(length)
        if region is None or not walk.is_possible(region):
            continue
        row = example_row(region.box, walk.first.features)
        before, after = old.of_row(row), new.of_row(row)
        move, measure = _furthest(measures, before, after)
        if move > most:
            change = walk.change(measure.of(before), measure.of(after), region)
            scores = [reference.scores(model, row) for model in models if model.is_additive]
            most, worst = move, WorstRow(measure, change, scores)
    return worst


def _near_its_end(cell: In) -> In | None:
    """Of an open range, the part next to its cut. Past 11.5, month 12 is likelier than 13."""
    if not (isinstance(values := cell.values, NumberSet) and len(values.cuts) == 1):
        return None
    cut = values.cuts[0]
    return In(cell.feature, compare(">", cut - 1) if values.low else compare("<", cut + 1))


def _furthest(
    measures: Sequence[Measure], before: LeafOutput, after: LeafOutput
) -> tuple[float, Measure]:
    """The size of the largest move, and its measure. A row in a gap does not move."""
    moves = ((abs(each.of(after) - each.of(before)), each) for each in measures)
    return max(((0.0 if math.isnan(x) else x, each) for x, each in moves), key=itemgetter(0))
