"""Compare two models when one or both add up trees.

The regions where such models differ are far too many to list. So this proves that there is none,
or finds an example of each direction of change. It also says how the scores changed.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cache, cached_property
from random import Random
from typing import NamedTuple

from rulegen.analysis.diff import (
    Change,
    Differences,
    by_leaf,
    compares_labels,
    find_differences,
    kind_of,
    shared_assumptions,
)
from rulegen.analysis.projection import (
    LeafOutput,
    Tolerance,
    leaf_outputs,
    member,
    overrides_of,
    result_keys,
)
from rulegen.analysis.regions import region_at
from rulegen.collector import collector_paused
from rulegen.ir import evaluate
from rulegen.ir.binary import Leaf, to_binary
from rulegen.ir.conditions import In, conjuncts, negate
from rulegen.ir.model import Model, limits_rows
from rulegen.ir.outputs import answer_from_scores, apply_link, class_costs, class_merits, margins
from rulegen.ir.tree import Answer, Node, Tree, Vector, add_scores
from rulegen.passes.manager import LARGE_MODEL, after_runs, optimized, run_passes
from rulegen.solver.alignment import aligned
from rulegen.solver.clauses import set_bits
from rulegen.solver.equivalence import tree_disagreements
from rulegen.solver.examples import example_row
from rulegen.solver.grid import Grid, Point
from rulegen.solver.path import PathCondition
from rulegen.solver.search import Solver
from rulegen.solver.sums import SumSearch, Term, bounds, rounding_error, to_term

Bounds = tuple[Vector, Vector]

# With more nodes than this, trying some rows finds a difference sooner than the search does.
_FEW_NODES = 400
# A try varies one column of a row. After this many tries that come no nearer, a new row is drawn.
_MOST_TRIES = 400
_PATIENCE = 6
# Once the models are known to differ, further examples get only this much more of the budget.
_BUDGET_FOR_MORE = 10_000


class ScoreRange(NamedTuple):
    """How far one score can move. If `reached`, some rows move exactly that far each way."""

    label: Answer | None
    lowest: float
    highest: float
    reached: bool


class ScoreChanges(NamedTuple):
    """How two additive models' trees differ.

    lines: the leaves whose points changed, or None if the changed trees are too large to list.
    ranges: one for each score; none if the two models' scores are not on one scale.
    """

    equal: int
    changed: int
    removed: int
    added: int
    base: tuple[LeafOutput, LeafOutput]
    lines: list[Change] | None
    ranges: list[ScoreRange]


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


def direction_of(before: LeafOutput, after: LeafOutput, labels: bool) -> Hashable:
    """A key that is equal for changes in the same direction, such as two rises."""
    if labels:
        return repr(before), repr(after)
    if isinstance(before, int | float) and isinstance(after, int | float):
        return after > before
    return kind_of(before, after)


class _Side:
    """What one model gives a row, and what it may give where its sums lie within bounds."""

    def __init__(self, model: Model, output: str) -> None:
        self.model = model
        self.output = output
        # The tree whose leaves answer. In an additive model, its gaps leave the row to the sum.
        self.policy = model
        if model.is_additive:
            overrides = None if output == "score" else overrides_of(model)
            self.policy = overrides or Model.of(model.features, [Node()], model.task, model.classes)
        self.given = leaf_outputs(self.policy, "label" if output == "score" else output)

    def of_row(self, row: evaluate.Row) -> LeafOutput:
        given = self.given[evaluate.find_leaf(self.policy, row)]
        if given is not None or not self.model.is_additive:
            return given
        return self._of_sums(evaluate.scores(self.model, row))[0]

    def along(self, grid: Grid, point: Point, free: str) -> list[tuple[LeafOutput, float]]:
        """For each cell of one column, roughly the output and the lead of its label."""
        found: list[tuple[LeafOutput, float]] = [(None, math.inf)] * len(grid.cells[free])
        if self.model.is_additive:
            found = [*map(cache(self._of_sums), grid.sums_along(self.model, point, free))]
        for leaf, cells in grid.leaves_along(self.policy.tree, point, free):
            for at in () if self.given[leaf] is None else set_bits(cells):
                found[at] = self.given[leaf], math.inf
        return found

    def _of_sums(self, sums: Vector) -> tuple[LeafOutput, float]:
        if self.output != "label":
            return _keyed(self.model, self._numbers(sums), self.output), math.inf
        return answer_from_scores(self.model, sums), self._lead(sums)

    def _lead(self, sums: Vector) -> float:
        """Roughly how far the sums are from giving another label."""
        model, decision = self.model, self.model.decision
        if len(model.classes) < 2:
            return math.inf
        if model.link in ("logistic", "softmax"):
            merits = class_merits(model, [0.0] * (model.link == "logistic") + margins(model, sums))
        elif decision.threshold is None:
            merits = [x * cost for x, cost in zip(apply_link(model, sums), class_costs(model))]
        else:
            share = apply_link(model, sums)[model.classes.index(decision.positive)]
            merits = [share, decision.threshold]
        second, best = sorted(merits)[-2:]
        return float(best - second)

    def _numbers(self, sums: Vector) -> Vector:
        return sums if self.output == "score" else apply_link(self.model, sums)

    def _corners(self, sums: Bounds) -> Iterator[tuple[Vector, Vector]]:
        """For each class or amount, the sums that are worst for it and those that are best."""
        model = self.model
        low, high = sums if model.score_scale > 0 or self.output == "score" else sums[::-1]
        if model.link == "logistic" and self.output != "score":
            yield high, low
        for at in range(len(low)):
            yield (*high[:at], low[at], *high[at + 1 :]), (*low[:at], high[at], *low[at + 1 :])

    def labels(self, sums: Bounds) -> list[tuple[LeafOutput, float]]:
        """Each label that is possible, and roughly by how much it may lead."""
        model, found = self.model, list[tuple[LeafOutput, float]]()
        if model.calibrators:
            return [(label, 0.0) for label in model.classes]
        for label, (_, best) in zip(model.classes, self._corners(sums)):
            if answer_from_scores(model, best) == label:
                found.append((label, self._lead(best)))
        return found

    def ranges(self, sums: Bounds) -> dict[object, tuple[float, float]]:
        """The least and the greatest of the amount, or of each class's number."""
        keys: list[object] = [*map(_key, result_keys(self.model, self.output))] or [None]
        if self.model.calibrators and self.output != "score":
            return dict.fromkeys(keys, (0.0, 1.0))
        ends = [
            (self._numbers(worst)[at], self._numbers(best)[at])
            for at, (worst, best) in enumerate(self._corners(sums))
        ]
        return dict(zip(keys, ends))


def _keyed(model: Model, numbers: Vector, output: str = "score") -> LeafOutput:
    return tuple(zip(result_keys(model, output), numbers)) if len(numbers) > 1 else numbers[0]


def _key(label: Answer) -> tuple[bool, Answer]:
    """True and 1 are different labels."""
    return type(label) is bool, label


def _ranges_of(given: LeafOutput) -> dict[object, tuple[float, float]] | None:
    if isinstance(given, tuple):
        return {_key(label): (share, share) for label, share in given}
    is_amount = isinstance(given, int | float) and type(given) is not bool
    return {None: (given, given)} if is_amount else None  # type: ignore[dict-item]


class _Comparison:
    def __init__(
        self, first: Model, second: Model, output: str, alike: Tolerance, budget: int
    ) -> None:
        first, second, self.nan_flags = aligned(first, second)
        self.assumptions = shared_assumptions(first, second)
        self.first, self.second = self._optimized(first), self._optimized(second)
        self.old, self.new = _Side(self.first, output), _Side(self.second, output)
        self.output, self.alike, self.budget = output, alike, budget
        self.by_label = compares_labels(first, second, output)
        self.solver, self.assumed = (
            Solver(self.assumptions, budget),
            PathCondition(self.assumptions),
        )
        self.nodes = sum(len(tree.nodes) for tree in (*self.first.trees, *self.second.trees))
        self.search = SumSearch(self.solver, budget)
        self.found: dict[Hashable, Change] = {}
        self.error = rounding_error(*(m for m in (self.first, self.second) if m.is_additive))
        # Only scores on one scale can be subtracted.
        self.one_scale = first.is_additive and _scale(first, output) == _scale(second, output)

    def _optimized(self, model: Model) -> Model:
        """Both sides are optimised, so that a model and its optimised form have equal trees."""
        if not model.is_additive:
            return model
        model = model.replace(assumptions=self.assumptions)
        if limits_rows(self.assumptions):
            return after_runs(model, run_passes(model, "label"), "label")
        return optimized(model)

    # Pairing the trees

    @cached_property
    def pairs(self) -> list[tuple[int | None, int | None]]:
        """Positions in the two models. Equal trees pair first, then those that are most alike."""
        old, new = self.first.trees, self.second.trees
        pairs = {at: at for at, both in enumerate(zip(old, new)) if _are_equal(*both)}
        likenesses: list[Callable[[Tree], Hashable]] = [_content, _shape, _columns]
        for likeness in likenesses:
            taken, waiting = set(pairs.values()), defaultdict(list)
            for at in reversed(range(len(new))):
                if at not in taken:
                    waiting[likeness(new[at])].append(at)
            for at, tree in enumerate(old):
                if at not in pairs and (partners := waiting.get(likeness(tree))):
                    pairs[at] = partners.pop()
            in_place = len(old) == len(new) and all(a == b for a, b in pairs.items())
            if likeness is _content and self.error and in_place:
                # Sums that round can be proved equal only if they are added in the same order.
                return [(at, at) for at in range(len(old))]
        added = sorted(set(range(len(new))) - set(pairs.values()))
        return [*((at, pairs.get(at)) for at in range(len(old))), *((None, at) for at in added)]

    def _terms(
        self, of_old: Callable[[Vector], Vector], of_new: Callable[[Vector], Vector], equal: bool
    ) -> list[Term]:
        """A term for the bases and each pair. Equal trees are left out, unless `equal` is set."""
        search, first, second = self.search, self.first, self.second

        def of_both(scores: Vector) -> Vector:
            return add_scores(of_old(scores), of_new(scores))

        terms = search.added(Term(of_old(first.base_score)), Term(of_new(second.base_score)))
        budget = search.budget
        for one, other in self.pairs:
            if one is None or other is None:
                terms += [] if one is None else [_term(first.trees[one], of_old)]
                terms += [] if other is None else [_term(second.trees[other], of_new)]
            elif not _are_equal(old := first.trees[one], new := second.trees[other]):
                most = 2 * (len(old.nodes) + len(new.nodes)) + 100
                terms += search.added(_term(old, of_old), _term(new, of_new), most)
            elif equal:
                terms.append(_term(old, of_both))
        terms = terms if self.error else search.gathered(terms)
        search.budget = budget
        return terms

    @cached_property
    def steps(self) -> list[Term]:
        """The terms of the second model's scores less the first's."""
        return self._terms(_negated, tuple, equal=False)

    def _step_bounds(self, terms: Sequence[Term]) -> Bounds:
        """From terms that end with those parts, and allowing for rounding."""
        width, lows, highs = len(self.first.base_score), [], []
        in_order = self.error and all(one == other for one, other in self.pairs)
        for at in range(-width, 0):
            least, most = [term.low[at] for term in terms], [term.high[at] for term in terms]
            low, high = sum(least) - self.error, sum(most) + self.error
            # Rounding keeps order, so a sum cannot fall unless one of its parts does.
            lows.append(max(low, 0.0) if in_order and min(least) >= 0 else low)
            highs.append(min(high, 0.0) if in_order and max(most) <= 0 else high)
        return tuple(lows), tuple(highs)

    # Finding differences

    def differences(self) -> Differences:
        sums_agree = self.one_scale and self._cannot_matter(self._step_bounds(self.steps))
        if self.nodes > _FEW_NODES and not sums_agree:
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
        old_root, new_root = (to_binary(side.policy, "label") for side in (self.old, self.new))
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
                regions = self.search.regions(self._both, self._slack_of_sums, self._urgency)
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
            self.found.setdefault(direction_of(before, after, self.by_label), change)
            self.search.budget = min(self.search.budget, _BUDGET_FOR_MORE)

    def _alone(self, model: Model) -> list[Term]:
        terms = [Term(model.base_score), *(_term(tree, tuple) for tree in model.trees)]
        return terms if self.error else self.search.gathered(terms)

    @cached_property
    def _old_terms(self) -> list[Term]:
        return self._alone(self.first)

    @cached_property
    def _new_terms(self) -> list[Term]:
        return self._alone(self.second)

    @cached_property
    def _both(self) -> list[Term]:
        """Each vector has the first model's scores, the second's, and on one scale their steps."""
        old, new = ((0.0,) * len(model.base_score) for model in (self.first, self.second))

        def of_old(scores: Vector) -> Vector:
            return (*scores, *new, *(-x for x in scores if self.one_scale))

        def of_new(scores: Vector) -> Vector:
            return (*old, *scores, *(scores if self.one_scale else ()))

        return self._terms(of_old, of_new, equal=True)

    def _urgency(self, term: Term) -> tuple[float, float]:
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
        constant = _ranges_of(given)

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
            low, high = _negated(high), _negated(low)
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
            and direction_of(old, new, self.by_label) not in self.found
            and (flips is None or flips(old, new))
        )
        return max(leads, default=0.0)

    def _most_moved(
        self,
        steps: Bounds,
        before: dict[object, tuple[float, float]],
        after: dict[object, tuple[float, float]],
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
        before: dict[object, tuple[float, float]],
        after: dict[object, tuple[float, float]],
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
                direction_of(old[at][0], new[at][0], self.by_label): at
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

    # Describing the scores

    def score_changes(self) -> ScoreChanges:
        old, new = self.first.trees, self.second.trees
        unequal = [
            (one, other)
            for one, other in self.pairs
            if one is None or other is None or not self._score_alike(old[one], new[other])
        ]
        removed, added = (sum(pair[side] is None for pair in unequal) for side in (1, 0))
        nodes = sum(
            len(trees[at].nodes)
            for pair in unequal
            for trees, at in zip((old, new), pair)
            if at is not None
        )
        lines = None
        if nodes <= LARGE_MODEL:
            lines = [line for pair in unequal for line in self._lines(*pair)]
        return ScoreChanges(
            len(self.pairs) - len(unequal),
            len(unequal) - removed - added,
            removed,
            added,
            (
                _keyed(self.first, self.first.base_score),
                _keyed(self.second, self.second.base_score),
            ),
            lines,
            list(self._ranges()) if self.one_scale else [],
        )

    def _score_alike(self, old: Tree, new: Tree) -> bool:
        """Whether two trees are plainly one function, however their tests are arranged."""
        if _are_equal(old, new):
            return True
        if {node.scores for node in old.nodes} != {node.scores for node in new.nodes}:
            return False
        most = 2 * (len(old.nodes) + len(new.nodes)) + 100
        steps = self.search.added(_term(old, _negated), _term(new, tuple), most)
        return not any(any(term.low) or any(term.high) for term in steps)

    def _lines(self, one: int | None, other: int | None) -> Iterator[Change]:
        points: dict[object, LeafOutput] = {None: None}

        def alone(model: Model, at: int | None) -> Model:
            if at is None:
                return Model.of(model.features, [Node()], assumptions=model.assumptions)
            nodes = model.trees[at].nodes
            given = {
                leaf: _keyed(model, nodes[leaf].scores or ()) for leaf in model.trees[at].leaves
            }
            points.update({repr(each): each for each in given.values()})
            return member(model, at, lambda leaf: repr(given[leaf]))

        trees = alone(self.first, one), alone(self.second, other)
        for change in find_differences(*trees, "label", Tolerance(), self.budget).changes:
            before, after = points[change.before], points[change.after]
            if (before or 0) != (after or 0):
                yield Change(before, after, change.region, change.schema, self.nan_flags)

    def _ranges(self) -> Iterator[ScoreRange]:
        model, width = self.first, len(self.first.base_score)
        negated = self._terms(tuple, _negated, equal=False)
        limits = self._step_bounds(self.steps)
        for at in range(width):
            ends = []
            for terms in (negated, self.steps):
                search = SumSearch(Solver(self.assumptions, self.budget), self.budget / 8 / width)
                moving = [term for term in terms if term.low[at] or term.high[at]]
                ends.append(search.greatest(moving, at) if moving else (0.0, True))
            (fall, falls_so), (rise, rises_so) = ends
            lowest = max(0.0 - fall - self.error, limits[0][at])
            highest = min(rise + self.error, limits[1][at])
            label = result_keys(model, "score")[at] if width > 1 else None
            yield ScoreRange(label, lowest, highest, falls_so and rises_so)


def _scale(model: Model, output: str) -> tuple[object, ...]:
    if output == "score":
        return tuple(map(_key, result_keys(model, output)))
    labels = tuple(map(_key, model.classes))
    link = model.is_additive, model.link, model.calibrators
    return link, labels, model.score_offset, model.score_scale


def _negated(scores: Vector) -> Vector:
    return tuple([-score for score in scores])


def _term(tree: Tree, vector: Callable[[Vector], Vector]) -> Term:
    return to_term(tree, lambda node: Term(vector(node.scores or ())))


def _are_equal(one: Tree, other: Tree) -> bool:
    return one is other or _content(one) == _content(other)


def _content(tree: Tree) -> Hashable:
    return tuple([node.conditions or node.scores for node in tree.nodes])


def _shape(tree: Tree) -> Hashable:
    return tuple([node.conditions for node in tree.nodes])


def _columns(tree: Tree) -> Hashable:
    return frozenset(test.feature for test in tree.tests())


def _distance(old_lead: float, new_lead: float) -> tuple[float, float]:
    """How far a row is from getting two labels: its lead, against how much that changed."""
    lead, change = min(old_lead, new_lead), abs(old_lead - new_lead)
    return lead / change if 0 < change < math.inf else math.inf, lead
