"""What a model gives a row, and what it may give while its sums lie within bounds.

Both come from the expressions that `predict` and the targets use, so no link is known here.
"""

import math
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import cache, cached_property
from typing import NamedTuple, cast

from rulegen.diffing.differences import answering
from rulegen.errors import unknown
from rulegen.ir import reference
from rulegen.ir.expr import Call, Const, Term, Var, pairs
from rulegen.ir.intervals import Bounds, bounder
from rulegen.ir.model import Model
from rulegen.ir.outputs import answer_from_scores, apply_link, positive_class
from rulegen.ir.tree import Vector
from rulegen.lower.formulas import Formulas
from rulegen.lower.terms import Sum
from rulegen.rules.projection import LeafOutput, label_key, result_keys
from rulegen.solver.clauses import set_bits
from rulegen.solver.grid import Grid, Point
from rulegen.solver.sensitivity import stepper
from rulegen.solver.sums import ScoreBounds

# The least and the greatest of the amount (under the key None), or of each class's number.
Ranges = dict[object, Bounds]

_ROUNDING = 4 * sys.float_info.epsilon


class _Contest(NamedTuple):
    """A label needs the `winner` to be above the `loser`, or level with it unless `is_strict`."""

    winner: Term
    loser: Term
    is_strict: bool


class OutputBounds:
    """`given` has what the leaves of `answering` give. `place` is the class of `probability`."""

    def __init__(self, model: Model, output: str, given: Mapping[int, LeafOutput]) -> None:
        self.model, self.output, self.given = model, output, given
        self.answering = answering(model, output)
        self.gives_labels = output == "label" and bool(model.classes)
        self.place = model.classes.index(positive_class(model)) if output == "probability" else 0

    def of_row(self, row: reference.Row) -> LeafOutput:
        given = self.given[reference.find_leaf(self.answering, row)]
        if given is not None or not self.model.is_additive:
            return given
        sums = reference.scores(self.model, row)
        return answer_from_scores(self.model, sums) if self.gives_labels else self._numbers(sums)

    def along(self, grid: Grid, point: Point, free: str) -> list[tuple[LeafOutput, float]]:
        """For each cell of one column, roughly the output and the lead of its label."""
        found: list[tuple[LeafOutput, float]] = [(None, math.inf)] * len(grid.cells[free])
        if self.model.is_additive:
            found = [*map(cache(self._of_sums), grid.sums_along(self.model, point, free))]
        for leaf, cells in grid.leaves_along(self.answering.tree, point, free):
            for at in () if self.given[leaf] is None else set_bits(cells):
                found[at] = self.given[leaf], math.inf
        return found

    def _of_sums(self, sums: Vector) -> tuple[LeafOutput, float]:
        if self.gives_labels:
            return max(self.labels((sums, sums)), key=lambda possible: possible[1])
        return self._numbers(sums), math.inf

    def _numbers(self, sums: Vector) -> LeafOutput:
        numbers = sums if self.output == "score" else apply_link(self.model, sums)
        if self.output == "probability":
            return numbers[self.place]
        return keyed(self.model, numbers, self.output)

    @cached_property
    def _terms(self) -> dict[object, Term]:
        """The amount, or each class's number, keyed as in `Ranges`."""
        formulas, keys = Formulas(self.model), result_keys(self.model, self.output)
        terms = formulas.scores if self.output == "score" else formulas.response
        return dict(zip(map(label_key, keys), terms)) or {None: terms[self.place]}

    @cached_property
    def _contests(self) -> dict[LeafOutput, list[_Contest]]:
        return dict(_contests_of(Formulas(self.model).answer))

    @cached_property
    def _any_contests(self) -> dict[LeafOutput, list[_Contest]]:
        """For any model's sums. A fraction keeps out the short cuts for whole points and votes."""
        model = self.model.replace(base_score=(0.5,) * len(self.model.base_score))
        return dict(_contests_of(Formulas(model).answer))

    def labels(self, sums: ScoreBounds) -> list[tuple[LeafOutput, float]]:
        """Each label that is possible, and by how much it may lead."""
        bounds, found = bounder(_by_score(sums)), list[tuple[LeafOutput, float]]()
        for label, contests in self._contests.items():
            leads = [bounds(each.winner)[1] - bounds(each.loser)[0] for each in contests]
            if not any(x <= 0 if each.is_strict else x < 0 for x, each in zip(leads, contests)):
                found.append((label, min(leads, default=math.inf)))
        return found

    def ranges(self, sums: ScoreBounds) -> Ranges:
        return dict(zip(self._terms, map(bounder(_by_score(sums)), self._terms.values())))

    def moves(self, sums: ScoreBounds, steps: ScoreBounds) -> tuple[float, float]:
        """The furthest that such steps, between such sums, can lower any number and raise it."""
        step = stepper(_by_score(sums), _by_score(steps), _ROUNDING)
        lows, highs = zip(*map(step, self._terms.values()))
        return -min(lows), max(highs)

    def flips(
        self, sums: ScoreBounds, steps: ScoreBounds
    ) -> Callable[[LeafOutput, LeafOutput], bool]:
        """A label can give way to another only if it loses ground and the other gains some."""
        step, contests = stepper(_by_score(sums), _by_score(steps), _ROUNDING), self._any_contests

        def gains(one: Term, other: Term) -> bool:
            return step(one)[1] > 0 or step(other)[0] < 0

        return lambda old, new: (
            any(gains(each.loser, each.winner) for each in contests[old])
            and any(gains(each.winner, each.loser) for each in contests[new])
        )


def _contests_of(label: Term) -> Iterator[tuple[LeafOutput, list[_Contest]]]:
    """Each label that a term may choose, with all that it must win."""
    match label:
        case Const(value):
            yield value, []
        case Call("case", (Call(">" | ">=" as sign, (left, right)), yes, no)):
            passes, fails = _Contest(left, right, sign == ">"), _Contest(right, left, sign != ">")
            for result, contest in ((yes, passes), (no, fails)):
                yield from ((x, [contest, *others]) for x, others in _contests_of(result))
        case Call("best", arguments):
            merits = arguments[::2]
            for at, (merit, result) in enumerate(pairs(arguments)):
                won = [_Contest(merit, x, n < at) for n, x in enumerate(merits) if n != at]
                yield from ((x, [*won, *others]) for x, others in _contests_of(result))
        case _:
            raise unknown("decision", getattr(label, "function", label), ["case", "best"])


def _by_score(sums: ScoreBounds) -> Callable[[Var], Bounds]:
    low, high = sums
    return lambda total: (low[cast(Sum, total).score], high[cast(Sum, total).score])


def keyed(model: Model, numbers: Vector, output: str = "score") -> LeafOutput:
    return tuple(zip(result_keys(model, output), numbers)) if len(numbers) > 1 else numbers[0]


def ranges_of(given: LeafOutput) -> Ranges | None:
    if isinstance(given, tuple):
        return {label_key(label): (share, share) for label, share in given}
    is_amount = isinstance(given, int | float) and type(given) is not bool
    return {None: (given, given)} if is_amount else None  # type: ignore[dict-item]
