"""What the targets share for additive models: the terms of the sums, and the link as formulas."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from rulegen.ir.comparisons import bound_at
from rulegen.ir.expr import LARGEST_EXPONENT
from rulegen.ir.links import folds_of, largest_sum
from rulegen.ir.model import LIKELIEST_CLASS, Calibrator, Model
from rulegen.ir.outputs import TREES_PER_GROUP, class_costs, score_cutoff, tree_groups
from rulegen.ir.tree import Answer
from rulegen.rules.projection import has_whole_scores, member

# Far more than the rounding of a forest's sums.
_NEAR_TIE = 2**-10
# With fewer leaves, a sum is quick to plan and to run, and people may read it.
LONG_SUM = 500
# The shares of a forest's trees after which the vote may be settled.
_CHECKPOINTS = (0.56, 0.66, 0.8)


class Arithmetic(NamedTuple):
    """How a target spells a float, and the functions that links need."""

    number: Callable[[float], str]
    exp: str
    log: str
    greatest: Callable[[Sequence[str]], str]
    least: Callable[[Sequence[str]], str]


def call(function: str) -> Callable[[Sequence[str]], str]:
    return lambda arguments: f"{function}({', '.join(arguments)})"


class Choice(NamedTuple):
    """How a label is chosen. The first of the `tests` that holds gives its label.

    Failing that, the label with the greatest merit wins, and the first of those that tie.
    """

    tests: list[tuple[str, Answer]]
    merits: list[tuple[str, Answer]]


class Checkpoint(NamedTuple):
    """After this many `trees`, a second sum outside these bounds settles a forest's label.

    Such a sum lies outside the bounds of every later checkpoint too.
    """

    trees: int
    low: float
    high: float


class Sums:
    """The formulas are given the text of each sum, which must be a name or be in brackets.

    They repeat the arithmetic of `ir.outputs` step by step, so that it rounds in the same way.
    `share` gives the text to use for a formula that is mentioned a number of times. `cases` gives
    it for pairs of a test and its result, and the result when no test holds.
    """

    def __init__(
        self,
        model: Model,
        arithmetic: Arithmetic,
        share: Callable[[str, int], str],
        cases: Callable[[Sequence[tuple[str, str]], str], str],
    ) -> None:
        self.model, self.arithmetic, self._share, self._cases = model, arithmetic, share, cases
        self.is_whole = has_whole_scores(model)
        self.groups = tree_groups(model)

    def amount(self, score: float) -> int | float:
        """Whole points are integers, which every target adds exactly."""
        return int(score) if self.is_whole else float(score)

    def term(self, tree: int, score: int) -> Model:
        """A tree whose answers are what it adds to one score."""
        nodes = self.model.trees[tree].nodes
        return member(self.model, tree, lambda leaf: self.amount((nodes[leaf].scores or ())[score]))

    def value(self, total: str) -> str:
        """A regression model's answer."""
        if self.model.link == "identity":
            return self._margin(total)
        if self.model.link == "expit":
            return self._logistic_of_minus(self._margin(total, negated=True))
        return self._exp(self._margin(total)) + (" - 1" if self.model.link == "expm1" else "")

    def probabilities(self, totals: Sequence[str]) -> list[str]:
        if self.model.link == "calibrated":
            folds = [
                self._fold(self.model.calibrators[at], totals[at]) for at in folds_of(self.model)
            ]
            count = self.arithmetic.number(len(folds))
            means = [self._share(f"({' + '.join(each)}) / {count}", 1) for each in zip(*folds)]
            return means if len(means) > 1 else [f"(1 - {means[0]})", means[0]]
        if self.model.link == "logistic":
            exponents = self._margin(totals[0]), self._margin(totals[0], negated=True)
            return [*map(self._logistic_of_minus, exponents)]
        margins = [*map(self._margin, totals)]
        return margins if self.model.link == "identity" else self._softmax(margins)

    def _softmax(self, margins: list[str]) -> list[str]:
        shares = []
        for at, own in enumerate(margins):
            others = margins[:at] + margins[at + 1 :]
            powers = [self._exp(f"{other} - {own}") for other in others] or [self._exp("0")]
            shares.append(f"1 / ({' + '.join(['1'] * bool(others) + powers)})")
        return shares

    def choice(self, totals: Sequence[str]) -> Choice:
        model, number = self.model, self.arithmetic.number
        if model.link == "logistic":
            cutoff, upper, lower = score_cutoff(model)
            if self.is_whole:
                test = f">= {math.ceil(min(max(cutoff, -(2**31)), 2**31))}"
            else:
                operator, value = bound_at(cutoff, below=False)
                test = f"{operator} {number(value)}"
            return Choice([(f"{totals[0]} {test}", upper)], [("", lower)])

        if self.is_whole and self.tie is not None:
            test = f"{totals[1]} > {math.floor(self.tie)}"
            return Choice([(test, model.classes[1])], [("", model.classes[0])])

        tests, costs = [], class_costs(model)
        is_share = model.link != "softmax"
        margins = dict(
            zip(
                model.classes, self.probabilities(totals) if is_share else map(self._margin, totals)
            )
        )
        positive, threshold = model.decision.positive, model.decision.threshold
        if is_share and positive is not None and threshold is not None:
            tests.append((f"{margins.pop(positive)} > {number(threshold)}", positive))
            merits = [*margins.values()] or [""]
        elif is_share:
            merits = [self._times(*pair) for pair in zip(margins.values(), costs)]
        else:
            merits = [self._plus(*pair) for pair in zip(margins.values(), map(math.log, costs))]
        ranked = list(zip(merits, margins or model.classes))
        if len(ranked) == 2:
            tests.append((f"{merits[0]} >= {merits[1]}", ranked.pop(0)[1]))
        return Choice(tests, ranked)

    @cached_property
    def tie(self) -> float | None:
        """For a forest of two classes: the second sum at which they tie, but for rounding.

        Each tree shares one vote between them, so one sum is enough except near a tie.
        """
        model = self.model
        is_plain = model.decision == LIKELIEST_CLASS and model.score_offset == 0
        if (model.link, len(model.classes)) != ("identity", 2) or not is_plain:
            return None
        votes = (node.scores or () for tree in model.trees for node in tree.leaf_nodes)
        is_forest = all(abs(sum(vote) - 1) < 1e-12 and min(vote) >= 0 for vote in votes)
        if not (is_forest and largest_sum(model) < 1e6 and model.score_scale > 1e-9):
            return None
        return (sum(model.base_score) + len(model.trees)) / 2

    @cached_property
    def checkpoints(self) -> list[Checkpoint]:
        """Where a large forest's label can be given early. The last is after all the trees."""
        if self.is_whole or self.model.n_leaves < LONG_SUM or self.tie is None:
            return []
        count, tie = len(self.model.trees), self.tie
        # Past the first group, the sum is whole only between groups.
        step = 1 if count <= TREES_PER_GROUP else TREES_PER_GROUP
        stops = {min(count, math.ceil(share * count / step) * step) for share in (*_CHECKPOINTS, 1)}
        return [
            Checkpoint(stop, tie - _NEAR_TIE - (count - stop), tie + _NEAR_TIE)
            for stop in sorted(stops)
        ]

    def settled(self, checkpoint: Checkpoint, total: str) -> list[tuple[str, Answer]]:
        """The tests of the second sum so far that give a label, each with its label."""
        low, high = map(self.arithmetic.number, (checkpoint.low, checkpoint.high))
        return [*zip((f"{total} < {low}", f"{total} > {high}"), self.model.classes)]

    def _logistic_of_minus(self, exponent: str) -> str:
        return f"1 / (1 + {self._exp(exponent)})"

    def _fold(self, calibrators: Sequence[Calibrator], totals: Sequence[str]) -> list[str]:
        """One fold's calibrated probabilities: of the second of two classes, or else of each."""
        margins, size = [*map(self._margin, totals)], len(totals)
        if calibrators[0].least_odds:
            plain = margins = [self._log_odds(x, margins, at) for at, x in enumerate(calibrators)]
        elif size == 1:
            plain = [self._logistic_of_minus(self._margin(totals[0], negated=True))]
        else:
            plain = self._softmax(margins)
        if size == 1:
            return [self._calibrated(calibrators[0], plain[0], margins[0], 1)]
        # A label compares every class's share twice, and each of those has the total twice.
        mentions = [4 * size + 2] * size
        curves = map(self._calibrated, calibrators, plain, margins, mentions)
        shares = [self._share(curve, 1) for curve in curves]
        total, equal = self._share(" + ".join(shares), 1), self.arithmetic.number(1 / size)
        if not all(each.knots for each in calibrators):
            return [f"{share} / {total}" for share in shares]
        return [self._cases([(f"{total} > 0", f"{share} / {total}")], equal) for share in shares]

    def _log_odds(self, calibrator: Calibrator, margins: list[str], at: int) -> str:
        number, _, log, greatest, least = self.arithmetic
        own, floor = margins[at], number(calibrator.least_odds)
        if calibrator.logistic:
            others = margins[:at] + margins[at + 1 :] or ["0"]
            against = " + ".join(self._exp(f"{other} - {own}") for other in others)
        else:
            against = f"(1 - {own}) / {greatest([own, floor])}"
        return f"-{log}({least([greatest([against, floor]), number(1 / calibrator.least_odds)])})"

    def _calibrated(self, calibrator: Calibrator, share: str, margin: str, mentions: int) -> str:
        number, knots = self.arithmetic.number, calibrator.knots
        x = share if calibrator.logistic else margin
        if knots or mentions > 1:
            x = self._share(x, mentions * (2 * len(knots) or 1))
        if not knots:
            exponent = self._plus(f"{x} * {number(-calibrator.slope)}", -calibrator.intercept)
            return self._logistic_of_minus(exponent)
        arms = [(f"{x} < {number(knots[0][0])}", number(knots[0][1]))]
        for (x0, y0), (x1, y1) in pairwise(knots):
            rise = f"({self._plus(x, -x0)}) * {number((y1 - y0) / (x1 - x0))}"
            arms.append((f"{x} < {number(x1)}", number(y0) if y0 == y1 else self._plus(rise, y0)))
        return self._cases(arms, number(knots[-1][1]))

    def _margin(self, total: str, negated: bool = False) -> str:
        offset, scale = self.model.score_offset, self.model.score_scale
        if offset:
            total = f"({self._plus(total, -offset)})"
        if scale == 1 and (offset or not self.is_whole):
            return f"-{total}" if negated else total
        # Even a factor of 1 is needed, to make a float of an integer.
        return f"{total} * {self.arithmetic.number(-scale if negated else scale)}"

    def _plus(self, text: str, number: float) -> str:
        sign = "-" if number < 0 else "+"
        return f"{text} {sign} {self.arithmetic.number(abs(number))}" if number else text

    def _times(self, text: str, number: float) -> str:
        return text if number == 1 else f"{text} * {self.arithmetic.number(number)}"

    def _exp(self, exponent: str) -> str:
        number, exp, _, greatest, least = self.arithmetic
        if self._may_overflow:
            exponent = greatest([exponent, number(-LARGEST_EXPONENT)])
            exponent = least([exponent, number(LARGEST_EXPONENT)])
        return f"{exp}({exponent})"

    @cached_property
    def _may_overflow(self) -> bool:
        model = self.model
        if model.link == "calibrated":
            return True
        margin = (largest_sum(model) + abs(model.score_offset)) * abs(model.score_scale)
        return margin * (2 if model.link == "softmax" else 1) > LARGEST_EXPONENT
