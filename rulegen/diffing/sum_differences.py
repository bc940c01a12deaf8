"""Find differences among the rows that a sum of trees answers.

The regions where such models differ are far too many to list. So this proves that there is none,
or finds an example of each direction of change.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from itertools import chain, repeat
from random import Random

from rulegen.diffing.differences import Change, Walk, kind_of
from rulegen.diffing.effect import Shift, compares_labels, measures_of
from rulegen.diffing.output_bounds import OutputBounds, Ranges, ranges_of
from rulegen.diffing.paired_trees import PairedTrees, summand_of
from rulegen.diffing.worst_row import Choices, WorstRow, worst_row
from rulegen.ir.conditions import In, conjuncts, negate
from rulegen.ir.model import Model
from rulegen.ir.reference import Row, holds
from rulegen.ir.tree import Vector
from rulegen.rules.projection import LeafOutput
from rulegen.solver.examples import example_row
from rulegen.solver.grid import Grid, Point
from rulegen.solver.sums import ScoreBounds, Summand, bounds

# With more nodes than this, trying some rows finds a difference sooner than the search does.
_FEW_NODES = 400
# A try varies one column of a row. After this many tries that come no nearer, a new row is drawn.
_MOST_TRIES = 400
_PATIENCE = 6
# Numbers that differ at all do so on most rows of a changed leaf.
_MOST_TRIES_FOR_NUMBERS = 40
# Once the models are known to differ, further examples get only this much more of the budget.
_BUDGET_FOR_MORE = 10_000


def _direction_key(before: LeafOutput, after: LeafOutput, labels: bool) -> Hashable:
    """A key that is equal for changes in the same direction, such as two rises."""
    if labels:
        return repr(before), repr(after)
    if isinstance(before, int | float) and isinstance(after, int | float):
        return after > before
    return kind_of(before, after)


class SumDifferences(PairedTrees):
    """`found` has an example of each direction of change."""

    def __init__(self, walk: Walk) -> None:
        super().__init__(walk)
        self.walk, self.output, self.alike, self.solver = walk, walk.output, walk.alike, walk.solver
        self.old = OutputBounds(self.first, self.output, walk.given[0])
        self.new = OutputBounds(self.second, self.output, walk.given[1])
        self.by_label = compares_labels(self.first, self.second, self.output)
        self.found: dict[Hashable, Change] = {}
        self._is_over = False
        decide_alike = not self.by_label or self.first.decision == self.second.decision
        # Whether equal sums give equal outputs.
        self._read_alike = self.one_scale and decide_alike and self.old.place == self.new.place
        self._sums_agree = self._read_alike and _is_still(self._step_bounds(self.steps))

    def is_settled(self, both_summed: bool) -> bool:
        """Whether a region where a sum answers, or both do, needs no search."""
        return self._is_over or (both_summed and self._sums_agree)

    def search_region(self, *sides: tuple[bool, LeafOutput]) -> None:
        """Where the solver is. For each model: whether its sum answers, or else its output."""
        (old_summed, before), (new_summed, after) = sides
        if self.search.budget <= 0:
            self._is_over = self.search.gave_up = True
            return
        if old_summed and new_summed:
            regions = self.search.regions(self._joint_terms, self._slack_of_sums, self._priority)
        elif old_summed:
            regions = self.search.regions(self._old_terms, self._slack_against(after, True))
        else:
            regions = self.search.regions(self._new_terms, self._slack_against(before, False))
        for _ in regions:
            self._record()

    def _record(self) -> None:
        """Keep the solver's region, in which each model gives one output, if those differ."""
        self.search.budget -= len(self.first.trees) + len(self.second.trees)
        if (region := self.walk.region()) is None:
            self.search.gave_up = True
            return
        row = example_row(region.box, self.first.features)
        before, after = self.old.of_row(row), self.new.of_row(row)
        if not self.alike(before, after) and self.walk.is_possible(region):
            change = self.walk.change(before, after, region)
            self.found.setdefault(_direction_key(before, after, self.by_label), change)
            self.search.budget = min(self.search.budget, _BUDGET_FOR_MORE)

    def _terms_of(self, model: Model) -> list[Summand]:
        terms = [Summand(model.base_score), *(summand_of(tree, tuple) for tree in model.trees)]
        return terms if self.error else self.search.gathered(terms)

    @cached_property
    def _old_terms(self) -> list[Summand]:
        return self._terms_of(self.first)

    @cached_property
    def _new_terms(self) -> list[Summand]:
        return self._terms_of(self.second)

    @cached_property
    def _joint_terms(self) -> list[Summand]:
        """Each vector has the first model's scores, the second's, and on one scale their steps."""
        old, new = ((0.0,) * len(model.base_score) for model in (self.first, self.second))

        def of_old(scores: Vector) -> Vector:
            return (*scores, *new, *(-x for x in scores if self.one_scale))

        def of_new(scores: Vector) -> Vector:
            return (*old, *scores, *(scores if self.one_scale else ()))

        return self._terms(of_old, of_new, equal=True)

    def _priority(self, term: Summand) -> tuple[float, float]:
        """The trees that changed come first, since most regions end with them."""
        start = len(self.first.base_score) + len(self.second.base_score)
        return sum(term.high[start:]) - sum(term.low[start:]), term.spread

    def _widened(self, sums: ScoreBounds, start: int, width: int) -> ScoreBounds:
        low, high = (each[start : start + width] for each in sums)
        return tuple([x - self.error for x in low]), tuple([x + self.error for x in high])

    def _slack_of_sums(self, terms: Sequence[Summand]) -> float:
        """Positive if the region may hold a change in a new direction; larger if likelier."""
        steps = self._step_bounds(terms) if self._read_alike else None
        if steps and _is_still(steps):
            return 0.0
        sums, width = bounds(terms), len(self.first.base_score)
        old, new = (
            self._widened(sums, 0, width),
            self._widened(sums, width, len(self.second.base_score)),
        )
        both = tuple(map(min, old[0], new[0])), tuple(map(max, old[1], new[1]))
        if self.by_label:
            flips = self.old.flips(both, steps) if steps else None
            return self._label_slack(self.old.labels(old), self.new.labels(new), flips)
        if self.old.gives_labels or self.new.gives_labels:
            return float(not self.found)
        before, after = self.old.ranges(old), self.new.ranges(new)
        return self._number_slack(before, after, steps and self.old.moves(both, steps))

    def _slack_against(
        self, given: LeafOutput, is_old: bool
    ) -> Callable[[Sequence[Summand]], float]:
        """For one model's sum, where the other gives a constant."""
        side, order = (self.old, 1) if is_old else (self.new, -1)
        constant = ranges_of(given)

        def slack(terms: Sequence[Summand]) -> float:
            sums = self._widened(bounds(terms), 0, len(side.model.base_score))
            if side.gives_labels:
                old, new = (side.labels(sums), [(given, math.inf)])[::order]
                return self._label_slack(old, new, None)
            if constant is None:
                return float(not self.found)
            before, after = (side.ranges(sums), constant)[::order]
            return self._number_slack(before, after, None)

        return slack

    def _label_slack(
        self,
        before: list[tuple[LeafOutput, float]],
        after: list[tuple[LeafOutput, float]],
        flips: Callable[[LeafOutput, LeafOutput], bool] | None,
    ) -> float:
        leads = (
            1 + min(old_lead, new_lead)
            for old, old_lead in before
            for new, new_lead in after
            if not self.alike(old, new)
            and _direction_key(old, new, self.by_label) not in self.found
            and (flips is None or flips(old, new))
        )
        return max(leads, default=0.0)

    def _number_slack(
        self,
        before: Ranges,
        after: Ranges,
        most_moved: tuple[float, float] | None,
    ) -> float:
        ends = [(before.get(key, (0, 0)), after.get(key, (0, 0))) for key in before | after]
        fall = max(old[1] - new[0] for old, new in ends)
        rise = max(new[1] - old[0] for old, new in ends)
        moves = map(min, (fall, rise), most_moved) if most_moved else (fall, rise)
        directions = (False, True) if None in before and None in after else ("changed",) * 2
        wanted = (move for move, way in zip(moves, directions) if way not in self.found)
        return max(wanted, default=0.0) - self.alike.tolerance

    @cached_property
    def _grid(self) -> Grid | None:
        self.solver.update()
        grid = Grid([self.first, self.second], self.solver.box)
        return grid if grid.allowed and all(grid.allowed.values()) else None

    def worst_row(self, shift: Shift | None) -> WorstRow | None:
        """It starts from the rows of a table that moved most, and then from others at random."""
        measures = [shift.measure] if shift else measures_of(self.first, self.second, self.output)
        if not (measures and (grid := self._grid)):
            return None
        rows, random = [each.row for each in shift.largest] if shift else [], Random(0)
        # A real row may lack a value, but the search takes none away: most tables never would.
        present = {
            name: [at for at in own if not grid.cells[name][at].missing] or own
            for name, own in grid.allowed.items()
        }
        starts = (
            _starting_point(grid, present, self._changed, random) | self._cells_of(grid, row)
            for row in chain(rows, repeat({}))
        )
        return worst_row(self.walk, (self.first, self.second), grid, present, starts, measures)

    def _cells_of(self, grid: Grid, row: Row) -> Point:
        """Where the row's values lie, if they keep to the assumptions."""
        return {
            name: at
            for name in grid.allowed.keys() & row.keys()
            for at in grid.allowed[name]
            if holds(In(name, grid.cells[name][at]), row, self.first.schema)
        }

    def try_rows(self) -> None:
        """Labels differ near the border between classes, so move toward it a column at a time."""
        nodes = sum(len(tree.nodes) for tree in (*self.first.trees, *self.second.trees))
        if nodes <= _FEW_NODES or self._sums_agree or not (grid := self._grid):
            return
        random = Random(0)
        # A column is varied as often as it is tested.
        columns = [test.feature for side in (self.first, self.second) for test in side.tests()]
        most = _MOST_TRIES if self.by_label else _MOST_TRIES_FOR_NUMBERS
        tries = min(self.budget // (len(self.first.trees) + len(self.second.trees)), most)
        point, nearest, patience = Point(), (math.inf, math.inf), 0
        while tries > 0 and len(self.found) < 2:
            if not patience:
                point, nearest = (
                    _starting_point(grid, grid.allowed, self._changed, random),
                    (math.inf, math.inf),
                )
                patience = _PATIENCE if self.by_label else 1
            free, tries, patience = random.choice(columns), tries - 1, patience - 1
            old, new = (side.along(grid, point, free) for side in (self.old, self.new))
            differing = {
                _direction_key(old[at][0], new[at][0], self.by_label): at
                for at in grid.allowed[free]
                if not self.alike(old[at][0], new[at][0])
            }
            for direction, at in differing.items():
                if direction not in self.found and self._confirm(grid, point | {free: at}):
                    tries = min(tries, 20)
            distance, at = min((_distance(old[at][1], new[at][1]), at) for at in grid.allowed[free])
            if distance < nearest and at != point[free]:
                point[free], nearest, patience = at, distance, _PATIENCE
        self._is_over = bool(self.found)

    @cached_property
    def _changed(self) -> list[Summand]:
        return [term for term in self.steps if not term.is_leaf] if self.one_scale else []

    def _confirm(self, grid: Grid, point: Point) -> bool:
        """Record the point, and say whether the models really differ there in a new direction."""
        length, known, budget = len(self.solver.steps), len(self.found), self.search.budget
        for name, at in point.items():
            self.solver.push(In(name, grid.cells[name][at]))
        if self.solver.has_rows():
            self._record()
        self.solver.rewind(length)
        if len(self.found) == known:
            self.search.budget = budget  # The proof may still need all of it.
        return len(self.found) > known


def _starting_point(
    grid: Grid, allowed: Choices, changed: Sequence[Summand], random: Random
) -> Point:
    """A row at random, but within a leaf whose score changed, if that is known."""
    options = dict(allowed)
    term = random.choice(changed) if changed else Summand(())
    while not term.is_leaf:
        sizes = [max(map(abs, (*side.low, *side.high))) for side in (term.yes, term.no)]
        passes = random.random() * sum(sizes) < sizes[0]
        for test in conjuncts(term.condition if passes else negate(term.condition)):
            if isinstance(test, In):
                own, cells = options[test.feature], grid.cells[test.feature]
                inside = [at for at in own if not (cells[at] & test.values).empty]
                options[test.feature] = inside or own
        term = term.yes if passes else term.no
    return {name: random.choice(own) for name, own in options.items()}


def _is_still(steps: ScoreBounds) -> bool:
    return not any((*steps[0], *steps[1]))


def _distance(old_lead: float, new_lead: float) -> tuple[float, float]:
    """How far a row is from getting two labels: its lead, against how much that changed."""
    lead, change = min(old_lead, new_lead), abs(old_lead - new_lead)
    return lead / change if 0 < change < math.inf else math.inf, lead
