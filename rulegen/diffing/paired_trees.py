"""Pair the trees of two additive models, and say how their scores changed."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from rulegen.diffing.differences import Change, Walk
from rulegen.diffing.output_bounds import keyed
from rulegen.ir.binary import to_binary
from rulegen.ir.model import Model, limits_rows
from rulegen.ir.tree import Answer, Node, Tree, Vector, add_scores
from rulegen.passes.manager import LARGE_MODEL, after_runs, optimized, run_passes
from rulegen.rules.projection import LeafOutput, Tolerance, label_key, member, result_keys
from rulegen.solver.equivalence import tree_disagreements
from rulegen.solver.search import Solver
from rulegen.solver.sums import ScoreBounds, Summand, SumSearch, rounding_error, to_summand

# With more nodes in the trees that changed, a search for the furthest move would only give up.
_MOST_NODES_TO_SEARCH = 10_000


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


class PairedTrees:
    """`error` bounds the rounding of a sum. Scores can be subtracted only if on `one_scale`."""

    def __init__(self, walk: Walk) -> None:
        self.assumptions, self.budget = walk.assumptions, walk.budget
        self.nan_flags = walk.nan_flags
        self.first, self.second = self._optimized(walk.first), self._optimized(walk.second)
        self.search = SumSearch(walk.solver, walk.budget)
        self.second = self._with_shared_trees()
        self.error = rounding_error(*(m for m in (self.first, self.second) if m.is_additive))
        self.pairs = _pairs(self.first.trees, self.second.trees, rounds=bool(self.error))
        self.one_scale = on_one_scale(self.first, self.second, walk.output)

    def _optimized(self, model: Model) -> Model:
        """Both sides are optimised, so that a model and its optimised form have equal trees."""
        if not model.is_additive:
            return model
        model = model.replace(assumptions=self.assumptions)
        if limits_rows(self.assumptions):
            return after_runs(model, run_passes(model, "label"), "label")
        return optimized(model)

    def _with_shared_trees(self) -> Model:
        """The second model, with the first's tree wherever its own is proved to score alike.

        Code arranges a tree's tests in its own way, so that is how it loads back.
        """
        first, second = self.first, self.second
        if not (first.is_additive and second.is_additive):
            return second
        shared = (
            first.trees[at] if at < len(first.trees) and self._score_alike(at, at) else tree
            for at, tree in enumerate(second.trees)
        )
        return second.replace(trees=tuple(shared))

    def _score_alike(self, one: int, other: int) -> bool:
        """Whether two trees are proved to be one function, however their tests are arranged."""
        old, new = self.first.trees[one], self.second.trees[other]
        if {x.scores for x in old.leaf_nodes} != {x.scores for x in new.leaf_nodes}:
            return False
        if _are_equal(old, new):
            return True
        roots = to_binary(self.first, "label", one), to_binary(self.second, "label", other)
        solver = Solver(self.assumptions, self.budget)
        found = tree_disagreements(*roots, solver, lambda a, b: a.outcome == b.outcome)
        return not any(True for _ in found)

    def _terms(
        self, of_old: Callable[[Vector], Vector], of_new: Callable[[Vector], Vector], equal: bool
    ) -> list[Summand]:
        """A term for the bases and each pair. Equal trees are left out, unless `equal` is set."""
        search, first, second = self.search, self.first, self.second

        def of_both(scores: Vector) -> Vector:
            return add_scores(of_old(scores), of_new(scores))

        terms = search.added(Summand(of_old(first.base_score)), Summand(of_new(second.base_score)))
        budget = search.budget
        for one, other in self.pairs:
            if one is None or other is None:
                terms += [] if one is None else [summand_of(first.trees[one], of_old)]
                terms += [] if other is None else [summand_of(second.trees[other], of_new)]
            elif not _are_equal(old := first.trees[one], new := second.trees[other]):
                terms += search.added(
                    summand_of(old, of_old), summand_of(new, of_new), _most_nodes(old, new)
                )
            elif equal:
                terms.append(summand_of(old, of_both))
        terms = terms if self.error else search.gathered(terms)
        search.budget = budget
        return terms

    @cached_property
    def steps(self) -> list[Summand]:
        """The terms of the second model's scores less the first's."""
        return self._terms(negated, tuple, equal=False)

    def _step_bounds(self, terms: Sequence[Summand]) -> ScoreBounds:
        """Bounds on the change in each score, from terms whose vectors end with those changes."""
        width, lows, highs = len(self.first.base_score), [], []
        in_order = self.error and all(one == other for one, other in self.pairs)
        for at in range(-width, 0):
            least, most = [term.low[at] for term in terms], [term.high[at] for term in terms]
            low, high = sum(least) - self.error, sum(most) + self.error
            # Rounding keeps order, so a sum cannot fall unless one of its parts does.
            lows.append(max(low, 0.0) if in_order and min(least) >= 0 else low)
            highs.append(min(high, 0.0) if in_order and max(most) <= 0 else high)
        return tuple(lows), tuple(highs)

    def score_changes(self) -> ScoreChanges:
        old, new = self.first.trees, self.second.trees
        unequal = [
            (one, other)
            for one, other in self.pairs
            if one is None or other is None or not self._score_alike(one, other)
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
                keyed(self.first, self.first.base_score),
                keyed(self.second, self.second.base_score),
            ),
            lines,
            list(self._ranges(nodes <= _MOST_NODES_TO_SEARCH)) if self.one_scale else [],
        )

    def _lines(self, one: int | None, other: int | None) -> Iterator[Change]:
        points: dict[object, LeafOutput] = {None: None}

        def alone(model: Model, at: int | None) -> Model:
            if at is None:
                return Model.of(model.features, [Node()], assumptions=model.assumptions)
            nodes = model.trees[at].nodes
            given = {
                leaf: keyed(model, nodes[leaf].scores or ()) for leaf in model.trees[at].leaves
            }
            points.update({repr(each): each for each in given.values()})
            return member(model, at, lambda leaf: repr(given[leaf]))

        trees = alone(self.first, one), alone(self.second, other)
        for change in Walk(*trees, "label", Tolerance(), self.budget).differences().changes:
            before, after = points[change.before], points[change.after]
            if (before or 0) != (after or 0):
                yield Change(before, after, change.region, change.schema, self.nan_flags)

    def _ranges(self, searched: bool) -> Iterator[ScoreRange]:
        model, width = self.first, len(self.first.base_score)
        limits = self._step_bounds(self.steps)
        backwards = self._terms(tuple, negated, equal=False) if searched else []
        for at in range(width):
            label = result_keys(model, "score")[at] if width > 1 else None
            if not searched:
                yield ScoreRange(label, limits[0][at], limits[1][at], False)
                continue
            ends = []
            for terms in (backwards, self.steps):
                search = SumSearch(Solver(self.assumptions, self.budget), self.budget / 8 / width)
                moving = [term for term in terms if term.low[at] or term.high[at]]
                ends.append(search.greatest(moving, at) if moving else (0.0, True))
            (fall, falls_so), (rise, rises_so) = ends
            lowest = max(0.0 - fall - self.error, limits[0][at])
            highest = min(rise + self.error, limits[1][at])
            yield ScoreRange(label, lowest, highest, falls_so and rises_so)


def _pairs(
    old: Sequence[Tree], new: Sequence[Tree], rounds: bool
) -> list[tuple[int | None, int | None]]:
    """Positions in the two models. Equal trees pair first, then those that are most alike."""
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
        if likeness is _content and rounds and in_place:
            # Sums that round can be proved equal only if they are added in the same order.
            return [(at, at) for at in range(len(old))]
    added = sorted(set(range(len(new))) - set(pairs.values()))
    return [*((at, pairs.get(at)) for at in range(len(old))), *((None, at) for at in added)]


def on_one_scale(first: Model, second: Model, output: str) -> bool:
    """Whether both add up trees, and equal sums mean the same in each."""
    both_add = first.is_additive and second.is_additive
    return both_add and _scale(first, output) == _scale(second, output)


def _scale(model: Model, output: str) -> tuple[object, ...]:
    if output == "score":
        return tuple(map(label_key, result_keys(model, output)))
    labels = tuple(map(label_key, model.classes))
    return model.link, model.calibrators, labels, model.score_offset, model.score_scale


def negated(scores: Vector) -> Vector:
    return tuple([-score for score in scores])


def summand_of(tree: Tree, vector: Callable[[Vector], Vector]) -> Summand:
    return to_summand(tree, lambda node: Summand(vector(node.scores or ())))


def _most_nodes(one: Tree, other: Tree) -> int:
    """Two trees whose sum is larger than this have too little in common to be added up."""
    return 2 * (len(one.nodes) + len(other.nodes)) + 100


def _are_equal(one: Tree, other: Tree) -> bool:
    return one is other or _content(one) == _content(other)


def _content(tree: Tree) -> Hashable:
    return tuple([node.conditions or node.scores for node in tree.nodes])


def _shape(tree: Tree) -> Hashable:
    return tuple([node.conditions for node in tree.nodes])


def _columns(tree: Tree) -> Hashable:
    return frozenset(test.feature for test in tree.tests())
