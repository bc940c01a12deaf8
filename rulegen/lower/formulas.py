"""A model's link, decision and overrides as expressions, which all of its outputs share."""

import math
from collections.abc import Callable, Sequence
from functools import cache, cached_property, partial
from itertools import chain

from msgspec.structs import replace

from rulegen.ir.comparisons import bound_at
from rulegen.ir.expr import Const, Term, Type, call, case
from rulegen.ir.links import decides_by_margins, largest_sum, margin_of, plus, response_of, times
from rulegen.ir.model import LIKELIEST_CLASS, Model
from rulegen.ir.outputs import class_costs, probabilities, score_cutoff
from rulegen.ir.overrides import overrides_in, policy_of
from rulegen.ir.tree import Answer
from rulegen.lower.terms import Lookup, Sum, Test, type_of, type_of_answer
from rulegen.rules.projection import LeafValues, has_whole_scores

# What to give in place of each label.
Relabelling = Callable[[Answer], Answer]

# Far more than the rounding of a forest's sums.
_NEAR_TIE = 2**-10
# With fewer leaves, both sums are quick, and people may read the code.
_LARGE_FOREST = 500


class Formulas:
    """Only `overridden` applies the overrides. A term that is asked for twice is the same object.

    This is where a single tree and a sum part: one looks its outputs up, and one works them out.
    """

    def __init__(self, model: Model) -> None:
        self.model = model

    def overridden(self, term: Term, result: Relabelling) -> Term:
        """The `result` of the first override that holds, and otherwise the term."""
        return case([(test, Const(result(answer))) for test, answer in self.overrides], term)

    @cached_property
    def overrides(self) -> list[tuple[Test, Answer]]:
        policy = policy_of(self.model) or self.model
        return [
            (Test("policy", "boolean", model=policy, condition=condition, reason=reason), answer)
            for condition, answer, reason in overrides_in(self.model)
        ]

    def lookup(
        self, name: str, type: Type, values: LeafValues | None, merges: bool = False
    ) -> Lookup:
        """A value for each leaf of a single tree, which is None in a gap."""
        tree = self.model.trees[0]
        has_gaps = tree.n_leaves < len(tree.leaves)
        return Lookup(name, type, model=self.model, values=values, has_gaps=has_gaps, merges=merges)

    @cached_property
    def scores(self) -> list[Sum]:
        type: Type = "integer" if has_whole_scores(self.model) else "float"
        count = len(self.model.base_score)
        return [Sum("score", type, model=self.model, score=score) for score in range(count)]

    @cached_property
    def answer(self) -> Term:
        """The label or the amount."""
        model = self.model
        if not model.is_additive:
            answers = (x for tree in model.all_trees for x in tree.leaf_answers if x is not None)
            return self.lookup("label", type_of_answer(next(answers, None)), None)
        return self.relabelled(lambda label: label) if model.classes else self.response[0]

    @cached_property
    def response(self) -> list[Term]:
        """Each class's probability. An additive model with no classes has its amount here."""
        model = self.model
        if model.is_additive:
            return [*map(_as_float, response_of(model, self.scores))]
        shares = cache(lambda leaf: probabilities(model, model.trees[0].nodes[leaf]))

        def share(position: int, leaf: int) -> float | None:
            return row[position] if (row := shares(leaf)) else None

        positions = range(len(model.classes))
        found = [self.lookup("probability", "float", partial(share, at), True) for at in positions]
        tables = model.trees[0].leaf_shares
        return [*found] if tables is None else [replace(x, table=y) for x, y in zip(found, tables)]

    @cached_property
    def grade(self) -> Term:
        """None for a score below the lowest grade."""
        grades = self.model.grades
        bounded = [each for each in grades if each.lowest is not None]
        arms = [(_at_least(self.scores[0], x.lowest or 0.0), Const(x.name)) for x in bounded]
        return case(arms, Const(grades[-1].name if grades[len(bounded) :] else None))

    def has_label(self, label: Answer) -> Term:
        """1 if the row gets this label, and 0 if it gets another or none."""
        nodes = self.model.trees[0].nodes

        def is_it(answer: Answer | None) -> int:
            return int(answer == label)

        if self.model.is_additive:
            return self.overridden(self.relabelled(is_it), is_it)
        own = self.lookup("selected", "integer", lambda leaf: is_it(nodes[leaf].answer), True)
        return self.overridden(own, is_it)

    def relabelled(self, result: Relabelling) -> Term:
        """The `result` of the label that an additive model decides on."""
        model, by_margins = self.model, decides_by_margins(self.model)
        results = [Const(result(label)) for label in model.classes]
        if by_margins and len(self.scores) < len(model.classes):
            cutoff, upper, lower = score_cutoff(model)
            test = _at_least(self.scores[0], cutoff)
            return call("case", test, Const(result(upper)), Const(result(lower)))
        costs, (positive, threshold) = class_costs(model), _threshold(model)
        if by_margins:
            margins = (margin_of(model, score) for score in self.scores)
            return _best([*map(plus, margins, map(math.log, costs))], results)
        if threshold is None:
            return self._by_one_sum(_best([*map(times, self.response, costs)], results), results)
        shares = [*self.response]
        test, flagged = call(">", shares.pop(positive), threshold), results.pop(positive)
        return call("case", test, flagged, _best(shares, results)) if results else flagged

    def _by_one_sum(self, exact: Term, results: Sequence[Term]) -> Term:
        """Each tree of a forest shares one vote, so of two sums one is enough but near a tie."""
        model = self.model
        is_plain = model.decision == LIKELIEST_CLASS and model.score_offset == 0
        if (model.link, len(model.classes)) != ("identity", 2) or not is_plain:
            return exact
        votes = {node.scores or () for tree in model.trees for node in tree.leaf_nodes}
        is_forest = all(abs(sum(vote) - 1) < 1e-12 and min(vote) >= 0 for vote in votes)
        if not (is_forest and largest_sum(model) < 1e6 and model.score_scale > 1e-9):
            return exact
        tie, second = (sum(model.base_score) + len(model.trees)) / 2, self.scores[1]
        if second.type == "integer":
            return call("case", call(">", second, math.floor(tie)), *results[::-1])
        if model.n_leaves < _LARGE_FOREST:
            return exact
        clear = call("<", second, tie - _NEAR_TIE), call(">", second, tie + _NEAR_TIE)
        return case([*zip(clear, results)], exact)


def _threshold(model: Model) -> tuple[int, float | None]:
    decision = model.decision
    if decision.threshold is None:
        return 0, None
    return model.classes.index(decision.positive), decision.threshold


def _as_float(term: Term) -> Term:
    return call("*", term, 1.0) if type_of(term) == "integer" else term


def _at_least(score: Sum, cutoff: float) -> Term:
    if score.type == "integer":
        return call(">=", score, math.ceil(min(max(cutoff, -(2**31)), 2**31 - 1)))
    operator, value = bound_at(cutoff, below=False)
    return call(operator, score, value)


def _best(merits: Sequence[Term], results: Sequence[Term]) -> Term:
    """Of merits that tie, the first wins."""
    if len(merits) == 2:
        return call("case", call(">=", *merits), *results)
    return call("best", *chain.from_iterable(zip(merits, results))) if merits[1:] else results[0]
