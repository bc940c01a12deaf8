"""The outputs that a model can give, and how scores and probabilities become an answer."""

import math
import struct
import sys
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal, get_args

from msgspec.structs import astuple

from rulegen.errors import RulegenError, command, option, unknown
from rulegen.ir.cache import cached
from rulegen.ir.expr import Term, Var, computer
from rulegen.ir.links import decides_by_margins, response_of
from rulegen.ir.model import Model
from rulegen.ir.tree import Answer, Node

Output = Literal["label", "probabilities", "rule", "score", "points"]

# Trees are added in order, in groups of this many, and then the groups' totals are added in order.
# The first group starts from the base score. A long chain of `+` slows or stops SQL planners.
TREES_PER_GROUP = 100


def check_output(model: Model, output: str, asked: str = "") -> None:
    """Refuse an output that this model cannot give. The user may have `asked` for another."""
    if output not in (*get_args(Output), "probability"):
        raise unknown("output", output, get_args(Output))
    if output == "rule" and model.is_additive:
        raise RulegenError(
            "This model adds up several trees, so no one rule answers a row. Use "
            f"{option('output', 'points')}."
        )
    if output in ("score", "points") and not model.is_additive:
        raise RulegenError(
            f"{option('output', asked or output)} needs a scorecard, a forest or a boosted "
            f"model, and this model is one tree. Use {option('output', 'probabilities')} or "
            f"{option('output', 'rule')}."
        )
    if kept_by_leaves(output) == "label":
        return
    if model.task == "regression":
        raise RulegenError(
            f"A regression model has no probabilities. Use {option('output', 'label')}."
        )
    if model.is_additive:
        return
    if model.optimized_for == "label":
        raise RulegenError(
            "This model was optimised for labels, so its merged leaves no longer carry "
            "probabilities. Use the model that it was made from."
        )
    for node in model.trees[0].leaf_nodes if model.trees[0].leaf_shares is None else ():
        counted = node.stats or node.probabilities or node.override is not None
        if node.answer is not None and not (counted and model.classes):
            raise RulegenError(
                "These rules carry no class counts, so they have no probabilities. Supply counts "
                "with: " + command("refit RULES", data="DATA", target="COL", writes=True)
            )


def positive_class(model: Model) -> Answer:
    """The class that `probability` is of."""
    if model.decision.positive is not None:
        return model.decision.positive
    if len(model.classes) != 2:
        raise RulegenError(
            f"{option('output', 'probability')} needs a positive class, or two classes, and this "
            f"model has {len(model.classes):,}. Use {option('output', 'probabilities')}."
        )
    return model.classes[1]


def kept_by_leaves(output: str) -> Literal["label", "probabilities"]:
    """What two leaves of a single tree must share to be merged, if this output is to stay."""
    return "probabilities" if output in ("probability", "probabilities") else "label"


def probabilities(model: Model, node: Node) -> tuple[float, ...] | None:
    """One share for each of `model.classes`; None in a gap. Without rows, the answer is certain."""
    if node.answer is None:
        return None
    if node.probabilities is not None:
        return node.probabilities
    if node.override is None and node.stats and (total := sum(node.stats.weights)):
        return tuple([weight / total for weight in node.stats.weights])
    return tuple([float(label == node.answer) for label in model.classes])


def tree_groups(model: Model) -> list[range]:
    """The trees of each group that `TREES_PER_GROUP` describes. There is at least one group."""
    trees = range(len(model.trees))
    return [trees[at : at + TREES_PER_GROUP] for at in range(0, len(trees) or 1, TREES_PER_GROUP)]


def apply_link(model: Model, sums: Sequence[float]) -> tuple[float, ...]:
    """An additive model's value, or its probability for each class, from its sums."""
    return tuple(map(computer(lambda total: sums[int(total.name)]), response_terms(model)))


@cached
def response_terms(model: Model) -> list[Term]:
    """Each sum is a variable that is named by its position."""
    return response_of(model, [Var(str(score)) for score in range(len(model.base_score))])


def steepest_calibration(model: Model) -> float:
    """At least 1: how many times its calibrators can enlarge a difference in rounding."""
    slopes = [1.0]
    for each in model.calibrators:
        slopes += [abs((y1 - y0) / (x1 - x0)) for (x0, y0), (x1, y1) in pairwise(each.knots)]
        slopes.append(abs(each.slope))
    return max(slopes)


def class_costs(model: Model) -> list[float]:
    """The cost of missing each class. Between two classes, a threshold is a pair of costs."""
    positive, threshold, costs = astuple(model.decision)
    if threshold is None:
        return [dict(costs).get(label, 1.0) for label in model.classes]
    return [1 - threshold if label == positive else threshold for label in model.classes]


def decide(model: Model, shares: Sequence[float]) -> Answer:
    """The label for these class probabilities. Of classes that tie, the first wins."""
    positive, threshold, _ = astuple(model.decision)
    if threshold is None:
        merits = [share * cost for share, cost in zip(shares, class_costs(model))]
    else:
        merits, at = list(shares), model.classes.index(positive)
        merits[at] = math.inf if shares[at] > threshold else -math.inf
    return model.classes[merits.index(max(merits))]


def answer_from_scores(model: Model, sums: Sequence[float]) -> Answer:
    """An additive model's answer."""
    if not model.classes:
        return apply_link(model, sums)[0]
    if not decides_by_margins(model):
        return decide(model, apply_link(model, sums))
    margins = [(total - model.score_offset) * model.score_scale for total in sums]
    costs = [*map(math.log, class_costs(model))]
    if len(margins) < len(costs):
        return model.classes[int(margins[0] > costs[0] - costs[1])]
    merits = [margin + cost for margin, cost in zip(margins, costs)]
    return model.classes[merits.index(max(merits))]


def score_cutoff(model: Model) -> tuple[float, Answer, Answer]:
    """Under the logistic link: the least sum that gets the upper label, that label, and the other.

    The label changes just once as the sum rises, so comparing the sum with this decides exactly.
    """
    lower, upper = model.classes if model.score_scale > 0 else model.classes[::-1]

    def nth_float(place: int) -> float:
        return math.copysign(struct.unpack("d", struct.pack("q", abs(place)))[0], place)

    # Floats ascend with their bits, so this takes 64 steps where halving would take 2,000.
    [high] = struct.unpack("q", struct.pack("d", sys.float_info.max))
    low = -high
    while low < (middle := (low + high) // 2):
        if answer_from_scores(model, [nth_float(middle)]) == upper:
            high = middle
        else:
            low = middle
    return nth_float(high), upper, lower
