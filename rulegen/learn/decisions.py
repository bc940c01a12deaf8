"""Turn the options for a positive class, a threshold, costs or a flag rate into a decision."""

import dataclasses
import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from msgspec.structs import replace

from rulegen.errors import RulegenError, listing, option, unknown
from rulegen.execute.memory.metrics import Floats
from rulegen.ir.model import LIKELIEST_CLASS, Decision, Model
from rulegen.ir.outputs import class_costs
from rulegen.ir.tree import Answer
from rulegen.options import ClassWeight, TrainOptions
from rulegen.syntax.wording import find_label

# The options that move the line between classes. `positive` alone does not.
DECIDING = ("threshold", "flag_rate", "cost", "class_weight")
_RARE = 0.1


@dataclasses.dataclass(frozen=True, eq=False)
class Goal:
    """What a classifier's labels are for. Under a `flag_rate`, the threshold is yet to be found.

    `dropped` has the classes of weight 0, whose rows are not learnt from. `rates` has
    each class's share of the rows.
    """

    classes: tuple[Answer, ...] = ()
    decision: Decision = LIKELIEST_CLASS
    flag_rate: float | None = None
    dropped: tuple[Answer, ...] = ()
    rates: tuple[float, ...] = ()

    @property
    def takes_likeliest(self) -> bool:
        return not (self.flag_rate or self.decision.threshold or self.decision.costs)

    @property
    def has_rare_class(self) -> bool:
        return len(self.rates) == 2 and min(self.rates) < _RARE

    @property
    def positive_at(self) -> int:
        return self.classes.index(self.decision.positive)

    def factors(self, by_cost: bool = True) -> Floats | None:
        """What each class's rows are multiplied by while learning; None if they all stay as is."""
        costs = class_costs(Model((), (), classes=self.classes, decision=self.decision))
        kept = np.array([label not in self.dropped for label in self.classes], float)
        factors = kept * costs if by_cost else kept
        return None if (factors == 1).all() else factors

    def with_likely_threshold(self) -> "Goal":
        """A guess at the flag rate's threshold, before there is a model.

        It supposes that flagging a share s of the rows finds sqrt(s) of the positive ones.
        """
        assert self.flag_rate
        threshold = min(self.rates[self.positive_at] / (2 * math.sqrt(self.flag_rate)), 0.9)
        return dataclasses.replace(self, decision=replace(self.decision, threshold=threshold))

    def settled(self, probabilities: Floats, weights: Floats) -> Decision:
        """The decision, for groups of rows with these probabilities by class and these weights."""
        if self.flag_rate is None:
            return self.decision
        predicted = probabilities[:, self.positive_at]
        return with_flag_rate(self.decision, self.flag_rate, predicted, weights)

    def labels(self, decision: Decision, probabilities: Floats) -> Floats:
        """The position of each group's label: `outputs.decide`, for many groups at once."""
        if decision.threshold is None:
            costs = dict(decision.costs)
            merits = probabilities * [costs.get(label, 1.0) for label in self.classes]
        else:
            merits, at = probabilities.copy(), self.positive_at
            merits[:, at] = np.where(merits[:, at] > decision.threshold, np.inf, -np.inf)
        labels: Floats = merits.argmax(1).astype(float)
        return labels


def decision_options(options: TrainOptions) -> list[str]:
    """The names of those given that bear on the decision."""
    return [name for name in ("positive", *DECIDING) if options.get(name) is not None]


def goal_of(
    options: TrainOptions,
    classes: tuple[Answer, ...],
    totals: Floats,
    recorded: Decision = LIKELIEST_CLASS,
) -> Goal:
    """`totals` is each class's weight. What the options leave open stays as `recorded`."""
    given = decision_options(options)
    if not classes:
        if given:
            raise RulegenError(
                f"{option(given[0])} is for classification. Leave it out, or if the label holds "
                f"classes, give {option('task', 'classification')}."
            )
        return Goal()
    goal, named = Goal(classes, rates=tuple((totals / totals.sum()).tolist())), options["positive"]
    positive = recorded.positive if named is None else _class_named(named, classes)
    if not set(given) & set(DECIDING):
        if positive != recorded.positive and recorded.threshold is not None:
            raise RulegenError(
                f"The model's threshold is for {recorded.positive!r}. With another "
                f"{option('positive')}, give {option('threshold')}, {option('flag_rate')} or "
                f"{option('cost')} too."
            )
        return dataclasses.replace(goal, decision=replace(recorded, positive=positive))
    if options["threshold"] is not None or options["flag_rate"] is not None:
        if positive is None:
            raise RulegenError(
                f"{option(given[0])} needs {option('positive')}, to name one of {listing(classes)}."
            )
        threshold = options["threshold"] and float(options["threshold"])
        decision = Decision(positive, threshold)
        return dataclasses.replace(goal, decision=decision, flag_rate=options["flag_rate"])

    costs = _class_weights(options["class_weight"], classes, totals)
    if options["cost"] is not None:
        named_costs = _by_class("cost", options["cost"], classes)
        if not named_costs.all():
            raise RulegenError(f"{option('cost')} must be above zero.")
        costs = costs * named_costs
    if positive is None and len(classes) == 2 and costs[0] != costs[1]:
        positive = classes[int(costs.argmax())]
    pairs = list(zip(classes, costs.tolist()))
    decision = Decision(positive, costs=tuple(pair for pair in pairs if pair[1] not in (0, 1)))
    dropped = tuple(label for label, cost in pairs if not cost)
    return dataclasses.replace(goal, decision=decision, dropped=dropped)


def _class_named(label: Any, classes: tuple[Answer, ...]) -> Answer:
    return find_label(Model((), (), classes=classes), label)


def _class_weights(weights: ClassWeight, classes: tuple[Answer, ...], totals: Floats) -> Floats:
    if weights == "balanced":
        even = totals.sum() / np.count_nonzero(totals)
        return np.where(totals > 0, even / np.where(totals > 0, totals, 1), 1)
    if isinstance(weights, str):
        raise unknown("class weight", weights, ["balanced"])
    factors = _by_class("class_weight", {} if weights is None else weights, classes)
    if weights and not (factors * totals).any():
        raise RulegenError("Class weights must not all be zero.")
    return factors


def _by_class(name: str, given: object, classes: tuple[Answer, ...]) -> Floats:
    if not isinstance(given, Mapping):
        raise RulegenError(f"{option(name)} takes a number for a label, as in {{'bad': 10}}.")
    factors = np.ones(len(classes))
    for label, factor in given.items():
        if not (isinstance(factor, Real) and 0 <= float(factor) < math.inf):
            raise RulegenError(
                f"{option(name)} must be finite and not negative, but is {factor!r} for {label!r}."
            )
        factors[classes.index(_class_named(label, classes))] = factor
    return factors


def with_flag_rate(decision: Decision, rate: float, predicted: Floats, weights: Floats) -> Decision:
    """The decision with the threshold that flags the most weight, up to this share of it.

    `predicted` is each group's probability of the positive class.
    """
    negated, ranks = np.unique(-predicted, return_inverse=True)
    shares = np.bincount(ranks, weights).cumsum() / weights.sum()
    flagged = min(int(np.searchsorted(shares, rate * (1 + 1e-9), "right")), len(shares) - 1)
    low, high = -negated[flagged], -negated[flagged - 1] if flagged else 1.0
    return replace(decision, threshold=_short_between(float(low), float(high)))


def _short_between(low: float, high: float) -> float:
    """A short decimal that is at least `low`, below `high`, and fit to be a threshold."""
    middle = (low + high) / 2
    shortest = (round(middle, digits) for digits in range(1, 18))
    found = next((value for value in shortest if low < value < high), low)
    return min(max(found, math.ulp(0)), math.nextafter(1, 0))


def describe_decision(decision: Decision, flag_rate: float | None = None) -> str:
    """A phrase for the model's history; empty if the likeliest class wins."""
    reason = f", to flag at most {100 * flag_rate:g}%" if flag_rate else ""
    if decision.threshold is not None:
        return f"{decision.positive!r} above probability {decision.threshold:.15g}{reason}"
    costs = ", ".join(f"{label!r} {cost:.4g}" for label, cost in decision.costs)
    return costs and f"costs {costs}{reason}"


def with_positive(model: Model, goal: Goal) -> Model:
    """Constraints are for the positive class, so they turn round when it changes."""
    growth, positive = model.origin.growth, goal.decision.positive
    if model.scale and positive != model.decision.positive:
        raise RulegenError(
            f"This card's scale is against {model.decision.positive!r}. For another "
            f"{option('positive')}, train again."
        )
    if growth and model.decision.positive not in (None, positive):
        turned = replace(growth, increasing=growth.decreasing, decreasing=growth.increasing)
        model = model.with_origin(growth=turned)
    return model.replace(decision=replace(model.decision, positive=positive))
