"""An additive model in Python or JavaScript: an if-else chain for each tree, then the answer."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Literal, NamedTuple

from rulegen.ir.model import Model
from rulegen.ir.overrides import policy_of
from rulegen.ir.tree import Answer, scores_changed
from rulegen.rules.projection import leaf_results, member, parts_of, result_keys
from rulegen.syntax.header import remark
from rulegen.targets.functions import FunctionPrinter, numbered, sum_variables
from rulegen.targets.lowering import lower
from rulegen.targets.sums import Checkpoint, Sums


class Branch(NamedTuple):
    """One arm of an if-else chain. With no keyword, its actions stand outside any chain.

    An arm that `nests` holds the deeper arms that follow it, in place of actions.
    """

    depth: int
    keyword: Literal["if", "elif", "else", ""]
    condition: str
    actions: list[str]
    comment: str = ""
    nests: bool = False


def _unconditional(*actions: str) -> Branch:
    return Branch(0, "", "", list(actions))


def _words_in(code: Iterable[str]) -> set[str]:
    return set(re.split(r"[\s(){}!.,*-]+", " ".join(code)))


class SumWriter:
    """Writes an additive model's function as paragraphs, each of which is a list of branches."""

    def __init__(self, printer: FunctionPrinter) -> None:
        self.printer, self.model, self.output = printer, printer.model, printer.options["output"]
        self.sums = Sums(self.model, printer.arithmetic(), self._named, self._chosen)
        self._steps: list[Branch] = []
        self._names = (f"calibration_{number}" for number in itertools.count())
        self.totals = numbered("score", len(self.model.base_score))

    def paragraphs(self) -> list[list[Branch]]:
        """The printer is left with only the columns that they test."""
        paragraphs, printer = self._paragraphs(), self.printer
        tested = _words_in(branch.condition for each in paragraphs for branch in each)
        printer.columns = {name: x for name, x in printer.columns.items() if x.variable in tested}
        return paragraphs

    def _paragraphs(self) -> list[list[Branch]]:
        if self.output == "points":
            return list(self._points())
        overrides = None if self.output == "score" else policy_of(self.model)
        first = [self._chain(overrides, self._overriding(overrides))] if overrides else []
        answering = self._answering()
        last = self._steps + answering
        # A label may need only one of the sums.
        words = _words_in(code for branch in last for code in (branch.condition, *branch.actions))
        needed = [score for score, total in enumerate(self.totals) if total in words]
        return [*filter(None, first), *self._adding(needed or [0]), last]

    def _named(self, formula: str, mentions: int) -> str:
        name = next(self._names)
        self._steps.append(_unconditional(self.printer.declare(name, formula)))
        return name

    def _chosen(self, arms: Sequence[tuple[str, str]], rest: str) -> str:
        name = self._named(rest, 1)
        for place, (test, result) in enumerate(arms):
            self._steps.append(Branch(0, "elif" if place else "if", test, [f"{name} = {result}"]))
        return name

    def _chain(self, tree: Model, actions: Callable[[int], list[str]]) -> list[Branch]:
        """A tree as branches. `actions` says what to do at a leaf."""
        branches: list[Branch] = []
        opens = True
        for depth, condition, leaf, present, _ in lower(tree, self.printer.options["flat"]):
            done = [] if leaf is None else actions(leaf)
            comment = "" if leaf is None else remark(tree.tree.nodes[leaf])
            if condition is not None:
                text = self.printer.condition(condition, present)[0]
                branch = Branch(depth, "if" if opens else "elif", text, done, comment, leaf is None)
                branches.append(branch)
            elif done:
                branches.append(Branch(depth, "" if opens else "else", "", done, comment))
            opens = leaf is None
        return branches

    def _overriding(self, overrides: Model) -> Callable[[int], list[str]]:
        results = leaf_results(overrides, self.output)
        literal = self.printer.literal

        def actions(leaf: int) -> list[str]:
            result = results[leaf]
            if result is None:
                return []
            is_amount = isinstance(result, int) and not self.model.classes
            return [f"return {literal(float(str(result)) if is_amount else result)}"]

        return actions

    def _number(self, score: float) -> str:
        amount = self.sums.amount(score)
        return str(amount) if isinstance(amount, int) else self.printer.literal(amount)

    def _adding(self, needed: list[int]) -> Iterator[list[Branch]]:
        model, declare = self.model, self.printer.declare
        totals = {score: self.totals[score] for score in needed}
        subtotals = {score: name.replace("score", "subtotal") for score, name in totals.items()}
        yield [
            _unconditional(
                *(declare(totals[at], self._number(model.base_score[at])) for at in needed)
            )
        ]
        early = self.sums.checkpoints[:-1] if self.output == "label" else []
        exits = {checkpoint.trees: self._early_returns(checkpoint) for checkpoint in early}
        for place, group in enumerate(self.sums.groups):
            # Whole numbers add up to the same in any order.
            apart = place > 0 and not self.sums.is_whole
            if apart:
                start = declare if place == 1 else "{} = {}".format
                yield [
                    _unconditional(*(start(name, self._number(0)) for name in subtotals.values()))
                ]
            for number in group:
                if len(self.totals) == 1 or totals.keys() & scores_changed(model.trees[number]):
                    actions = partial(self._additions, subtotals if apart else totals, number)
                    yield self._chain(member(model, number, int), actions)
                if apart and number == group[-1]:
                    yield [_unconditional(*(f"{totals[at]} += {subtotals[at]}" for at in needed))]
                if number + 1 in exits:
                    yield exits[number + 1]

    def _early_returns(self, checkpoint: Checkpoint) -> list[Branch]:
        comment = "The other trees cannot change the label."
        return [
            Branch(0, "if", test, [f"return {self.printer.literal(label)}"], comment)
            for test, label in self.sums.settled(checkpoint, self.totals[1])
        ]

    def _additions(self, names: dict[int, str], tree: int, leaf: int) -> list[str]:
        scores = self.model.trees[tree].nodes[leaf].scores or ()
        return [
            f"{name} {'-' if scores[at] < 0 else '+'}= {self._number(abs(scores[at]))}"
            for at, name in names.items()
            if scores[at] or len(scores) == 1
        ]

    def _answering(self) -> list[Branch]:
        model, totals, printer = self.model, self.totals, self.printer
        if self.output != "label":
            values = totals if self.output == "score" else self.sums.probabilities(totals)
            keys = result_keys(model, self.output)
            return [
                _unconditional(
                    f"return {printer.mapping(zip(keys, values)) if keys else values[0]}"
                )
            ]
        if not model.classes:
            return [_unconditional(f"return {self.sums.value(totals[0])}")]
        tests, merits = self.sums.choice(totals)

        def answering(test: str, label: Answer) -> Branch:
            return Branch(0, "if" if test else "", test, [f"return {printer.literal(label)}"])

        branches = [answering(*pair) for pair in tests]
        if len(merits) > 1:
            greatest = self.sums.arithmetic.greatest([merit for merit, _ in merits])
            branches.append(_unconditional(printer.declare("best", greatest)))
        branches += [answering(f"{x} {printer.EQUALS} best", label) for x, label in merits[:-1]]
        return [*branches, answering("", merits[-1][1])]

    def _points(self) -> Iterator[list[Branch]]:
        values: list[tuple[Answer, str]] = []
        names = sum_variables(self.model, self.output)
        for variable, (name, tree, score) in zip(names, parts_of(self.model)):
            if tree is None:
                values.append((name, self._number(self.model.base_score[score])))
                continue
            start = _unconditional(self.printer.declare(variable, self._number(0)))
            actions = partial(self._assignment, variable, tree, score)
            yield [start, *self._chain(self.sums.term(tree, score), actions)]
            values.append((name, variable))
        yield [_unconditional(f"return {self.printer.mapping(values)}")]

    def _assignment(self, variable: str, tree: int, score: int, leaf: int) -> list[str]:
        scores = self.model.trees[tree].nodes[leaf].scores or ()
        return [f"{variable} = {self._number(scores[score])}"]
