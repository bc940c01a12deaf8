"""What a model gives a row, and what it may give while its sums lie within bounds."""

import math
from collections.abc import Iterator
from functools import cache

from rulegen.ir import evaluate
from rulegen.ir.model import Model
from rulegen.ir.outputs import answer_from_scores, apply_link, class_costs, class_merits, margins
from rulegen.ir.overrides import policy_of
from rulegen.ir.tree import Answer, Node, Vector
from rulegen.rules.projection import LeafOutput, leaf_outputs, result_keys
from rulegen.solver.clauses import set_bits
from rulegen.solver.grid import Grid, Point
from rulegen.solver.sums import Bounds

# The least and the greatest of the amount (under the key None), or of each class's number.
Ranges = dict[object, tuple[float, float]]


class OutputBounds:
    def __init__(self, model: Model, output: str) -> None:
        self.model = model
        self.output = output
        # The tree whose leaves answer. In an additive model, its gaps leave the row to the sum.
        self.answering = model
        if model.is_additive:
            overrides = None if output == "score" else policy_of(model)
            self.answering = overrides or Model.of(
                model.features, [Node()], model.task, model.classes
            )
        self.given = leaf_outputs(self.answering, "label" if output == "score" else output)

    def of_row(self, row: evaluate.Row) -> LeafOutput:
        given = self.given[evaluate.find_leaf(self.answering, row)]
        if given is not None or not self.model.is_additive:
            return given
        return self._of_sums(evaluate.scores(self.model, row))[0]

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
        if self.output != "label":
            return keyed(self.model, self._numbers(sums), self.output), math.inf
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

    def ranges(self, sums: Bounds) -> Ranges:
        """The least and the greatest of the amount, or of each class's number."""
        keys: list[object] = [*map(label_key, result_keys(self.model, self.output))] or [None]
        if self.model.calibrators and self.output != "score":
            return dict.fromkeys(keys, (0.0, 1.0))
        ends = [
            (self._numbers(worst)[at], self._numbers(best)[at])
            for at, (worst, best) in enumerate(self._corners(sums))
        ]
        return dict(zip(keys, ends))


def keyed(model: Model, numbers: Vector, output: str = "score") -> LeafOutput:
    return tuple(zip(result_keys(model, output), numbers)) if len(numbers) > 1 else numbers[0]


def label_key(label: Answer) -> tuple[bool, Answer]:
    """True and 1 are different labels."""
    return type(label) is bool, label


def ranges_of(given: LeafOutput) -> Ranges | None:
    if isinstance(given, tuple):
        return {label_key(label): (share, share) for label, share in given}
    is_amount = isinstance(given, int | float) and type(given) is not bool
    return {None: (given, given)} if is_amount else None  # type: ignore[dict-item]
