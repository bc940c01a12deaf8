"""Compare two models when one or both add up trees.

The regions where such models differ are far too many to list. So this proves that there is none,
or finds an example of each direction of change.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from random import Random

from rulegen.collector import collector_paused
from rulegen.diffing.diff import Change, Differences, by_leaf, compares_labels, kind_of
from rulegen.diffing.output_bounds import OutputBounds, Ranges, ranges_of
from rulegen.diffing.paired_trees import PairedTrees, ScoreChanges, negated, term_of
from rulegen.ir.binary import Leaf, to_binary
from rulegen.ir.conditions import In, conjuncts, negate
from rulegen.ir.model import Model
from rulegen.ir.tree import Vector
from rulegen.rules.projection import LeafOutput, Tolerance
from rulegen.rules.regions import region_at
from rulegen.solver.equivalence import tree_disagreements
from rulegen.solver.examples import example_row
from rulegen.solver.grid import Grid, Point
from rulegen.solver.path import PathCondition
from rulegen.solver.sums import Bounds, Term, bounds

# With more nodes than this, trying some rows finds a difference sooner than the search does.
_FEW_NODES = 400
# A try varies one column of a row. After this many tries that come no nearer, a new row is drawn.
_MOST_TRIES = 400
_PATIENCE = 6
# Once the models are known to differ, further examples get only this much more of the budget.
_BUDGET_FOR_MORE = 10_000


@collector_paused()
def compare_additive(
    first: Model, second: Model, output: str, alike: Tolerance, budget: int
) -> tuple[Differences, ScoreChanges | None]:
    """Among the rows that keep to both models' assumptions."""
    comparison = _Comparison(first, second, output, alike, budget)
    differences = comparison.differences()
    if not (first.is_additive and second.is_additive):
        return differences, None
    return differences, comparison.score_changes()


def _direction_key(before: LeafOutput, after: LeafOutput, labels: bool) -> Hashable:
    """A key that is equal for changes in the same direction, such as two rises."""
    if labels:
        return repr(before), repr(after)
    if isinstance(before, int | float) and isinstance(after, int | float):
        return after > before
    return kind_of(before, after)


class _Comparison(PairedTrees):
    def __init__(
        self, first: Model, second: Model, output: str, alike: Tolerance, budget: int
    ) -> None:
        super().__init__(first, second, output, budget)
        self.old, self.new = OutputBounds(self.first, output), OutputBounds(self.second, output)
        self.output, self.alike = output, alike
        self.by_label = compares_labels(first, second, output)
        self.solver, self.assumed = self.search.solver, PathCondition(self.assumptions)
        self.found: dict[Hashable, Change] = {}

    def differences(self) -> Differences:
        sums_agree = self.one_scale and self._cannot_matter(self._step_bounds(self.steps))
        nodes = sum(len(tree.nodes) for tree in (*self.first.trees, *self.second.trees))
        if nodes > _FEW_NODES and not sums_agree:
            self._try_rows()
        if not self.found:
            self._search(sums_agree)
        changes = list(self.found.values())
        return Differences(changes, not (changes or self.search.gave_up))

    def _cannot_matter(self, steps: Bounds) -> bool:
        if self.by_label and self.first.decision != self.second.decision:
            return False
        return not any((*steps[0], *steps[1]))

    def _search(self, sums_agree: bool) -> None:
        old_root, new_root = (to_binary(side.answering, "label") for side in (self.old, self.new))
        given = by_leaf(old_root, self.old.given) | by_leaf(new_root, self.new.given)

        def summed(old: Leaf, new: Leaf) -> tuple[bool, bool]:
            return (
                given[old] is None and self.first.is_additive,
                given[new] is None and self.second.is_additive,
            )

        def agree(old: Leaf, new: Leaf) -> bool:
            if any(by_sum := summed(old, new)):
                return all(by_sum) and sums_agree
            return self.alike(given[old], given[new])

        for pair in tree_disagreements(old_root, new_root, self.solver, agree):
            if pair is None or self.search.budget <= 0:
                self.search.gave_up = True
                break
            if not any(by_sum := summed(*pair)):
                self._record()
                continue
            if all(by_sum):
                regions = self.search.regions(
                    self._joint_terms, self._slack_of_sums, self._priority
                )
            else:
                terms = self._old_terms if by_sum[0] else self._new_terms
                slack = self._slack_against(given[pair[by_sum[0]]], by_sum[0])
                regions = self.search.regions(terms, slack)
            for _ in regions:
                self._record()

    def _record(self) -> None:
        """Keep the solver's region, in which each model gives one output, if those differ."""
        self.search.budget -= len(self.first.trees) + len(self.second.trees)
        if (region := region_at(self.solver, self.assumed)) is None:
            self.search.gave_up = True
            return
        row = example_row(region.box, self.first.features)
        before, after = self.old.of_row(row), self.new.of_row(row)
        if not self.alike(before, after):
            change = Change(before, after, region, self.first.schema, self.nan_flags)
            self.found.setdefault(_direction_key(before, after, self.by_label), change)
            self.search.budget = min(self.search.budget, _BUDGET_FOR_MORE)

    def _terms_of(self, model: Model) -> list[Term]:
        terms = [Term(model.base_score), *(term_of(tree, tuple) for tree in model.trees)]
        return terms if self.error else self.search.gathered(terms)

    @cached_property
    def _old_terms(self) -> list[Term]:
        return self._terms_of(self.first)

    @cached_property
    def _new_terms(self) -> list[Term]:
        return self._terms_of(self.second)

    @cached_property
    def _joint_terms(self) -> list[Term]:
        """Each vector has the first model's scores, the second's, and on one scale their steps."""
        old, new = ((0.0,) * len(model.base_score) for model in (self.first, self.second))

        def of_old(scores: Vector) -> Vector:
            return (*scores, *new, *(-x for x in scores if self.one_scale))

        def of_new(scores: Vector) -> Vector:
            return (*old, *scores, *(scores if self.one_scale else ()))

        return self._terms(of_old, of_new, equal=True)

    def _priority(self, term: Term) -> tuple[float, float]:
        """The trees that changed come first, since most regions end with them."""
        start = len(self.first.base_score) + len(self.second.base_score)
        return sum(term.high[start:]) - sum(term.low[start:]), term.spread

    def _widened(self, sums: Bounds, start: int, width: int) -> Bounds:
        low, high = (each[start : start + width] for each in sums)
        return tuple([x - self.error for x in low]), tuple([x + self.error for x in high])

    def _slack_of_sums(self, terms: Sequence[Term]) -> float:
        """Positive if the region may hold a change in a new direction; larger if likelier."""
        steps = self._step_bounds(terms) if self.one_scale else None
        if steps and self._cannot_matter(steps):
            return 0.0
        if self.first.calibrators and self.output != "score":
            steps = None  # Calibrators may have any slope.
        sums, width = bounds(terms), len(self.first.base_score)
        old, new = (
            self._widened(sums, 0, width),
            self._widened(sums, width, len(self.second.base_score)),
        )
        if self.by_label:
            same_decision = self.first.decision == self.second.decision
            flips = self._flips(steps) if steps and same_decision else None
            return self._label_slack(self.old.labels(old), self.new.labels(new), flips)
        if bool(self.first.classes) != bool(self.second.classes) and self.output == "label":
            return float(not self.found)
        before, after = self.old.ranges(old), self.new.ranges(new)
        return self._number_slack(before, after, steps and self._most_moved(steps, before, after))

    def _slack_against(self, given: LeafOutput, is_old: bool) -> Callable[[Sequence[Term]], float]:
        """For one model's sum, where the other gives a constant."""
        side, order = (self.old, 1) if is_old else (self.new, -1)
        constant = ranges_of(given)

        def slack(terms: Sequence[Term]) -> float:
            sums = self._widened(bounds(terms), 0, len(side.model.base_score))
            if self.output == "label" and side.model.classes:
                old, new = (side.labels(sums), [(given, math.inf)])[::order]
                return self._label_slack(old, new, None)
            if constant is None:
                return float(not self.found)
            before, after = (side.ranges(sums), constant)[::order]
            return self._number_slack(before, after, None)

        return slack

    def _flips(self, steps: Bounds) -> Callable[[LeafOutput, LeafOutput], bool]:
        """A label can give way to another only if its score falls or the other's rises."""
        model = self.first
        low, high = steps
        if model.score_scale < 0:
            low, high = negated(high), negated(low)
        if model.link == "logistic":
            low, high = (0.0, *low), (0.0, *high)
        return lambda old, new: (
            low[model.classes.index(old)] < 0 or high[model.classes.index(new)] > 0
        )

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

    def _most_moved(
        self,
        steps: Bounds,
        before: Ranges,
        after: Ranges,
    ) -> tuple[float, float]:
        """The furthest that such steps in the sums can lower any number, and raise it."""
        model, fall, rise = self.first, -min(steps[0]), max(steps[1])
        if self.output == "score":
            return fall, rise
        if model.score_scale < 0:
            fall, rise = rise, fall
        largest = max(abs(end) for ends in (*before.values(), *after.values()) for end in ends)
        # The link's steepest slope, and room for its own rounding.
        slope = {"identity": 1.0, "logistic": 0.25, "softmax": 0.5}.get(model.link, largest + 1)
        slope *= abs(model.score_scale) * (1 + 1e-9)
        room = 1e-13 * (largest + 1 + abs(model.score_offset) * slope)
        if model.classes:
            fall = rise = max(fall, rise)
        return slope * fall + room * (fall > 0), slope * rise + room * (rise > 0)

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

    def _try_rows(self) -> None:
        """Labels differ near the border between classes, so move toward it a column at a time."""
        self.solver.update()
        grid, random = Grid([self.first, self.second], self.solver.box), Random(0)
        if not (grid.allowed and all(grid.allowed.values())):
            return
        # A column is varied as often as it is tested.
        columns = [test.feature for side in (self.first, self.second) for test in side.tests()]
        tries = min(self.budget // (len(self.first.trees) + len(self.second.trees)), _MOST_TRIES)
        point, nearest, patience = Point(), (math.inf, math.inf), 0
        while tries > 0 and len(self.found) < 2:
            if not patience:
                point, nearest = self._starting_point(grid, random), (math.inf, math.inf)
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

    def _starting_point(self, grid: Grid, random: Random) -> Point:
        """A row at random, but within a leaf whose score changed, if that is known."""
        options = dict(grid.allowed)
        changed = [term for term in self.steps if not term.is_leaf] if self.one_scale else []
        term = random.choice(changed) if changed else Term(())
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


def _distance(old_lead: float, new_lead: float) -> tuple[float, float]:
    """How far a row is from getting two labels: its lead, against how much that changed."""
    lead, change = min(old_lead, new_lead), abs(old_lead - new_lead)
    return lead / change if 0 < change < math.inf else math.inf, lead
