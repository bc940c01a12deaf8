"""Prove that a model's output never falls, or never rises, as one column grows."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property, reduce
from itertools import combinations, pairwise, product
from operator import mul, sub
from typing import Literal, NamedTuple

from rulegen.collector import collector_paused
from rulegen.errors import RulegenError, on_command_line, option, unknown
from rulegen.ir import reference
from rulegen.ir.binary import feature_bits
from rulegen.ir.conditions import Condition, In, all_of, conjuncts, map_tests, tests_of
from rulegen.ir.intervals import Bounds
from rulegen.ir.links import largest_sum
from rulegen.ir.model import Assumptions, Model
from rulegen.ir.outputs import apply_link, check_output, probabilities, response_terms
from rulegen.ir.overrides import grafted
from rulegen.ir.raw_values import on_raw_values, preimage
from rulegen.ir.retyping import with_tests
from rulegen.ir.scaling import characteristic_of, special_codes
from rulegen.ir.schema import FIRST_DATE, LAST_DATE, Feature
from rulegen.ir.tree import Answer, Node, Vector
from rulegen.ir.values import (
    CategorySet,
    NumberSet,
    after,
    compare,
    everything,
    from_spans,
    points,
    tighten,
)
from rulegen.solver.examples import Value, example_row, example_value
from rulegen.solver.path import Box
from rulegen.solver.search import DEFAULT_BUDGET, Solver
from rulegen.solver.sensitivity import stepper
from rulegen.solver.sums import Summand, SumSearch, bounds, rounding_error, to_summand

Row = dict[str, Value]
# A region of the other columns, and the values of the column in a first row and in a second.
_Candidate = tuple[Box, NumberSet, NumberSet]


class Monotonicity(NamedTuple):
    """`holds` is True if proved, None if undecided, and False if `rows` break the claim.

    The two rows differ only in the column, which is lower in the first. `outputs` has the amount or
    the probability that each gets, or 1 and 0 for whether its label is the positive one.
    """

    holds: bool | None
    rows: tuple[Row, Row] | None = None
    outputs: tuple[float, float] | None = None


@collector_paused()
def check_monotonicity(
    model: Model,
    column: str,
    increasing: bool = True,
    *,
    output: Literal["label", "probabilities"] = "label",
    positive: Answer | None = None,
    order: Sequence[str] = (),
    budget: int = DEFAULT_BUDGET,
) -> Monotonicity:
    """Whether the output never falls (or never rises) when only this column grows.

    It covers the rows that keep to the model's assumptions, have a value in the column that is no
    special code, and get an answer.
    Numeric answers are compared as amounts. Classes are compared by whether the label is
    `positive`, or by its probability, which is always so for an additive model. `positive` defaults
    to the model's own, and else to the second of two classes. `order` lists a text column's
    categories, lowest first, if the model does not; other categories are not covered.
    """
    check_output(model, output)
    model = grafted(model)
    opaque = [each for each in model.used_features if each.opaque and each.name != column]
    if model.answer_exprs or any(column in each.columns for each in opaque):
        return Monotonicity(None)
    if column not in model.schema:
        raise unknown("column", column, model.schema)
    measure = _Measure(model, output, positive, increasing)
    if model.is_additive and any(map(math.isnan, measure.slopes)):
        return Monotonicity(None)
    ranked, domain, value_in = _with_ordered_column(model, model.schema[column], order)
    kind = _SumProof if model.is_additive else _TreeProof
    proof = kind(ranked, column, domain, measure, budget)
    for box, *cells in proof.candidates():
        row = example_row({name: box[name] for name in box if name != column}, model.features)
        first, second = (row | {column: value_in(cell)} for cell in cells)
        (low, low_rank), (high, high_rank) = measure.of_row(first), measure.of_row(second)
        if low_rank > high_rank:
            return Monotonicity(False, (first, second), (low, high))
        # The bounds allowed a break here by no more than rounding, and this row shows none.
        proof.search.gave_up = True
    return Monotonicity(None if proof.search.gave_up else True)


def _with_ordered_column(
    model: Model, feature: Feature, order: Sequence[str]
) -> tuple[Model, NumberSet, Callable[[NumberSet], Value]]:
    """The model with the column as numbers, their domain, and a raw value for any set of them."""
    raw, name = on_raw_values(model), feature.name
    present = preimage(feature, everything(feature.ordered).with_missing(False))
    if isinstance(present, NumberSet):
        present = reduce(sub, special_codes(model, name), present.with_missing(False))
        if feature.kind == "date":
            present &= from_spans([(FIRST_DATE, after(LAST_DATE))])
        if (places := dict(model.assumptions.decimals).get(name)) is not None:
            present = tighten(present, places)
        return raw, present, lambda cell: example_value(cell, feature)
    levels: Sequence[str | bool] = (
        (False, True) if feature.kind == "boolean" else order or feature.order
    )
    if not levels:
        example = ["low", "mid", "high"]
        shown = f'"{name}={",".join(example)}"' if on_command_line() else {name: example}
        raise RulegenError(
            f"The column {name!r} holds categories with no order, so nothing rises or falls with "
            f"it. Give the order with {option('ordered', shown)}."
        )

    def by_rank(test: In) -> In:
        if test.feature != name or not isinstance(values := test.values, CategorySet):
            return test
        return In(name, points(float(rank) for rank, x in enumerate(levels) if values.has(x)))

    special = characteristic_of(model, name).special
    ranks = points(float(rank) for rank, level in enumerate(levels) if level not in special)
    return with_tests(raw, by_rank), ranks, lambda cell: levels[int(cell.cuts[0])]


class _Measure:
    """The number that is compared. Its rank is that number, negated for a falling claim."""

    def __init__(
        self, model: Model, output: str, positive: Answer | None, increasing: bool
    ) -> None:
        self.model = model
        self.sign = 1.0 if increasing else -1.0
        self.by_share = bool(model.classes) and (model.is_additive or output == "probabilities")
        labels = model.classes or tuple(sorted(set(model.answers())))
        positive = model.decision.positive if positive is None else positive
        if positive is None and (self.by_share or any(isinstance(x, str) for x in labels)):
            if len(labels) > 2:
                raise RulegenError(
                    f"Name the class that should rise or fall, with {option('positive')}."
                )
            positive = labels[-1]
        if positive is not None and positive not in labels:
            raise unknown("class", positive, labels)
        self.positive = positive
        self.place = 0 if positive is None else labels.index(positive)

    def of_leaf(self, node: Node) -> float | None:
        if node.answer is None:
            return None
        if self.by_share and (shares := probabilities(self.model, node)):
            return shares[self.place]
        return float(node.answer if self.positive is None else node.answer == self.positive)

    def of_sums(self, sums: Sequence[float]) -> float:
        return apply_link(self.model, sums)[self.place]

    def of_row(self, row: Row) -> tuple[float, float]:
        """The row's output and its rank."""
        model = self.model
        if model.overrides or not model.is_additive:
            leaf = reference.find_leaf(model, row, len(model.all_trees) - 1)
            if (value := self.of_leaf(model.all_trees[-1].nodes[leaf])) is not None:
                return value, self.sign * value
        value = self.of_sums(reference.scores(model, row)) if model.is_additive else math.nan
        return value, self.sign * value

    def step(self, steps: Sequence[Bounds]) -> Bounds:
        """Bounds on the change in the rank, where each score changes within these."""
        reach = largest_sum(self.model) + 1
        step = stepper(lambda _: (-reach, reach), lambda total: steps[int(total.name)])
        low, high = step(response_terms(self.model)[self.place])
        return (low, high) if self.sign > 0 else (-high, -low)

    @cached_property
    def slopes(self) -> Vector:
        """For each score: 1 if the rank rises with it, -1 if it falls, 0 if neither, else NaN."""
        scores = range(len(self.model.base_score))
        steps = (self.step([(0.0, float(at == own)) for at in scores]) for own in scores)
        return tuple(math.nan if low < 0 < high else (high > 0) - (low < 0) for low, high in steps)


class _Proof:
    def __init__(
        self, model: Model, column: str, domain: NumberSet, measure: _Measure, budget: int
    ) -> None:
        self.model = model
        self.column = column
        self.domain = domain
        self.measure = measure
        self.bit = feature_bits(In(column, domain))
        # The column's name in the second row. No real column has a NUL in its name.
        self.twin = column + "\0"
        assumed, decimals = model.assumptions.condition, dict(model.assumptions.decimals)
        if column in decimals:
            decimals[self.twin] = decimals[column]
        limits = all_of([assumed, In(column, domain)])
        both = Assumptions(all_of([limits, self.in_second_row(limits)]), tuple(decimals.items()))
        self.solver = Solver(both, budget)
        self.search = SumSearch(self.solver, budget)

    def in_second_row(self, condition: Condition) -> Condition:
        return map_tests(
            condition, lambda t: In(self.twin, t.values) if t.feature == self.column else t
        )

    def cuts_of(self, tests: Iterator[In]) -> set[float]:
        sets = (test.values for test in tests if test.feature == self.column)
        return {cut for values in sets if isinstance(values, NumberSet) for cut in values.cuts}

    def sample(self) -> Iterator[_Candidate]:
        if (box := self.solver.sample()) is None:
            self.search.gave_up = True
        else:
            first, second = box[self.column], box[self.twin]
            assert isinstance(first, NumberSet) and isinstance(second, NumberSet)
            yield box, first, second


class _TreeProof(_Proof):
    """Walks two rows down one tree. They part only at a test of the column."""

    def candidates(self) -> Iterator[_Candidate]:
        solver, search = self.solver, self.search
        root = to_summand(self.model.tree, self._leaf)
        cuts, mirrored = sorted(self.cuts_of(self.model.tests())), cache(self.in_second_row)
        search.budget += 4 * len(self.model.tree.nodes)
        stack: list[tuple[int, Summand, Summand, Sequence[tuple[Condition, bool]]]]
        stack = [(len(solver.steps), root, root, ())]
        while stack:
            length, one, other, steps = stack.pop()
            if one.high <= other.low or (one is other and not one.features & self.bit):
                continue
            if search.budget <= 0:
                search.gave_up = True
                return
            search.budget -= 1
            solver.rewind(length)
            for step in steps:
                solver.push(*step)
            if not (between := self._cuts_between(cuts)):
                continue
            length = len(solver.steps)
            if one.is_leaf and other.is_leaf:
                yield from self._across(cuts[place] for place in between)
            elif one is other:
                test = one.condition
                for first, second in product((False, True), repeat=2):
                    if first == second or mirrored(test) != test:
                        steps = (test, first), (mirrored(test), second)
                        stack.append((length, _side(one, first), _side(one, second), steps))
            elif other.is_leaf or (not one.is_leaf and one.spread >= other.spread):
                for side in (False, True):
                    stack.append((length, _side(one, side), other, [(one.condition, side)]))
            else:
                test = mirrored(other.condition)
                for side in (False, True):
                    stack.append((length, one, _side(other, side), [(test, side)]))

    def _leaf(self, node: Node) -> Summand:
        value = self.measure.of_leaf(node)
        # A gap has no output, so its bounds are empty.
        return (
            Summand((math.inf,), (-math.inf,))
            if value is None
            else Summand((self.measure.sign * value,))
        )

    def _cuts_between(self, cuts: list[float]) -> range:
        """The places of the cuts that can lie above the first row and not above the second."""
        self.solver.update()
        if self.solver.blocked:
            return range(0)
        first, second = self.solver.box[self.column], self.solver.box[self.twin]
        assert isinstance(first, NumberSet) and isinstance(second, NumberSet)
        least, stop = first.spans()[0][0], second.spans()[-1][1]
        return range(
            bisect_right(cuts, least), len(cuts) if stop is None else bisect_left(cuts, stop)
        )

    def _across(self, cuts: Iterator[float]) -> Iterator[_Candidate]:
        solver, length = self.solver, len(self.solver.steps)
        for cut in cuts:
            self.search.budget -= 1
            solver.push(In(self.column, compare("<", cut)))
            solver.push(In(self.twin, compare(">=", cut)))
            if found := solver.has_rows():
                yield from self.sample()
            self.search.gave_up |= found is None
            solver.rewind(length)


def _side(term: Summand, holds: bool) -> Summand:
    return term.yes if holds else term.no


class _SumProof(_Proof):
    """Takes the column's cuts one at a time, and bounds the step that the sum makes at each."""

    def candidates(self) -> Iterator[_Candidate]:
        model, solver = self.model, self.solver
        cuts = [self.cuts_of(tree.tests()) for tree in model.trees]
        self.search.budget += sum(
            len(t.nodes) * min(len(own), 16) for t, own in zip(model.trees, cuts)
        )
        length = len(solver.steps)
        for first, second in self._pairs_of_cells():
            solver.rewind(length)
            solver.push(all_of([In(self.column, first), In(self.twin, second)]))
            if solver.has_rows() is False:
                continue
            start, stop = first.spans()[0][0], second.spans()[0][0]
            moving = [at for at, own in enumerate(cuts) if any(start < c <= stop for c in own)]
            for forced in self._override_regions(first, second):
                if forced == (None, None):
                    yield from self._steps_down(moving, first, second)
                else:
                    yield from self._against_override(forced, first, second)
            if self.search.budget <= 0:
                self.search.gave_up = True
                return

    def _pairs_of_cells(self) -> Iterator[tuple[NumberSet, NumberSet]]:
        """Stretches of the column that no test divides: enough pairs to cover all pairs."""
        assumed = self.model.assumptions.condition
        cuts = sorted(self.cuts_of(self.model.tests()) | self.cuts_of(tests_of(assumed)))
        cells = [self.domain & from_spans([span]) for span in pairwise([-math.inf, *cuts])]
        cells.append(self.domain & from_spans([(cuts[-1] if cuts else -math.inf, None)]))
        cells = [cell for cell in cells if self.solver.allows(In(self.column, cell)) is not False]
        # Neighbours are enough, unless an assumption leaves a cell out for only some rows.
        ties = (part for part in conjuncts(assumed) if not isinstance(part, In))
        tied = any(test.feature == self.column for part in ties for test in tests_of(part))
        return combinations(cells, 2) if tied else pairwise(cells)

    def _term(self, tree: int, cell: NumberSet, sign: float) -> Summand:
        return self._at(self._terms(tree, sign), cell)

    def _at(self, term: Summand, cell: NumberSet) -> Summand:
        """The term for the column's values in this cell, which all go one way."""
        return self.search.within(term, {self.column: from_spans(cell.spans()[:1])}, self.bit)

    @cached_property
    def _terms(self) -> Callable[[int, float], Summand]:
        @cache
        def term(tree: int, sign: float) -> Summand:
            slopes = [sign * slope for slope in self.measure.slopes]
            return to_summand(
                self.model.trees[tree],
                lambda node: Summand(tuple(map(mul, slopes, node.scores or ()))),
            )

        return term

    @cached_property
    def _error(self) -> float:
        return rounding_error(self.model)

    def _steps_down(
        self, trees: list[int], first: NumberSet, second: NumberSet
    ) -> Iterator[_Candidate]:
        search, measure, steps = self.search, self.measure, list[Summand]()
        for tree in trees:
            steps += search.added(self._term(tree, first, -1.0), self._term(tree, second, 1.0))

        def slack(terms: Sequence[Summand]) -> float:
            # Rounding keeps order, so a sum cannot fall unless one of its parts does.
            if all(min(term.low) >= 0 for term in terms):
                return 0.0
            # The terms' scores are turned so that the rank rises with each: the least is the worst.
            worst = [low - self._error for low in bounds(terms)[0]]
            if min(worst) >= 0 or max(worst) <= 0:
                return -min(worst)
            return -measure.step([(x, x) for x in map(mul, measure.slopes, worst)])[0]

        for _ in search.regions(steps if self._error else search.gathered(steps), slack):
            yield from self.sample()

    def _override_regions(
        self, first: NumberSet, second: NumberSet
    ) -> Iterator[tuple[float | None, float | None]]:
        """With the solver at each region, the ranks that overrides give the two rows there."""
        if not (overrides := self.model.overrides):
            yield None, None
            return

        def leaf(node: Node) -> Summand:
            value = self.measure.of_leaf(node)
            return Summand((0.0, 0.0) if value is None else (1.0, self.measure.sign * value))

        root = to_summand(overrides, leaf)
        terms = [self._at(root, cell) for cell in (first, second)]
        for leaves in self.search.regions(terms, lambda terms: 1.0):
            one, other = (term.low[1] if term.low[0] else None for term in leaves)
            yield one, other

    def _against_override(
        self, forced: tuple[float | None, float | None], first: NumberSet, second: NumberSet
    ) -> Iterator[_Candidate]:
        (low, high), measure = forced, self.measure
        if low is not None and high is not None:
            yield from self.sample() if low > high else ()
            return
        cell, sign, limit = (first, 1.0, high) if low is None else (second, -1.0, low)
        slopes = [sign * slope for slope in measure.slopes]
        terms = [Summand(tuple(map(mul, slopes, self.model.base_score)))]
        terms += [self._term(tree, cell, sign) for tree in range(len(self.model.trees))]

        def slack(terms: Sequence[Summand]) -> float:
            assert limit is not None
            sums = [slope * (high + self._error) for slope, high in zip(slopes, bounds(terms)[1])]
            return sign * (measure.sign * measure.of_sums(sums) - limit)

        for _ in self.search.regions(terms, slack):
            yield from self.sample()
