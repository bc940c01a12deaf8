"""The reasons that `--explain` gives for an additive model's answer."""

import math
from functools import cache

from rulegen.ir.model import Model
from rulegen.ir.overrides import overrides_in
from rulegen.ir.tree import Tree
from rulegen.rules.flattening import own_conditions
from rulegen.rules.projection import member
from rulegen.syntax.plain import plain

# A decline letter from a lender in the United States usually gives up to four reasons.
_MOST_REASONS = 4


class Reasons:
    """The leaves that can be named, each at a numbered place.

    A leaf's points for a label are how much more it favours that label than the least favourable
    leaf of its tree does. In regression, they are how much it lowers the value. Places rank the
    leaves by points, so a row's reasons are its leaves with the lowest places. The place `none`
    means no reason, and those after it are overrides.
    """

    def __init__(self, model: Model) -> None:
        self._model = model
        self.count = min(_MOST_REASONS, len(model.all_trees))
        labels = range(len(model.classes) or 1)
        ranked = sorted(
            (label, -points, number, leaf)
            for label in labels
            for number, tree in enumerate(model.trees)
            for leaf, points in zip(tree.leaves, self._points(tree, label))
            if points
        )
        self._ranked = [(number, leaf, -minus) for _, minus, number, leaf in ranked]
        self._places = {(label, *at): place for place, (label, _, *at) in enumerate(ranked)}
        self._conditions = cache(lambda number: own_conditions(member(model, number, int)))
        self.none = len(ranked)
        self.count_places = self.none + 1 + len(overrides_in(model))

    def _points(self, tree: Tree, label: int) -> list[float]:
        model = self._model

        def leaning(scores: tuple[float, ...]) -> float:
            if model.calibrators and (count := len(model.classes)) > 2:
                scores = tuple(sum(scores[at::count]) for at in range(count))
            elif len(scores) == 1 or model.calibrators:
                return sum(scores) if label else -sum(scores)
            return scores[label] - (sum(scores) - scores[label]) / (len(scores) - 1)

        sign = math.copysign(1, model.score_scale)
        leanings = [sign * leaning(node.scores or ()) for node in tree.leaf_nodes]
        least = min(leanings)
        return [each - least for each in leanings]

    def column_names(self) -> list[tuple[str, str]]:
        return [(f"reason_{n}", f"reason_{n}_points") for n in range(1, self.count + 1)]

    def place(self, label: int, tree: int, leaf: int) -> int:
        return self._places.get((label, tree, leaf), self.none)

    def points(self, place: int) -> float:
        return self._ranked[place][2] if place < self.none else 0.0

    def text(self, place: int) -> str | None:
        if place > self.none:
            reason = self._model.all_trees[-1].nodes[place - self.none].override
            return f"Override: {reason}" if reason else "Override"
        if place == self.none:
            return None
        number, leaf, _ = self._ranked[place]
        return plain(self._conditions(number)[leaf], self._model.schema, brief=True)
