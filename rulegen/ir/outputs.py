"""The outputs that a model can give, and how scores and probabilities become an answer."""

import math
from collections.abc import Sequence
from typing import Literal, get_args

from msgspec.structs import astuple

from rulegen.errors import RulegenError, unknown
from rulegen.ir.model import Model
from rulegen.ir.tree import Answer, Node

Output = Literal["label", "probabilities", "rule"]
OUTPUTS: tuple[Output, ...] = get_args(Output)


def check_output(model: Model, output: str) -> None:
    """Refuse an output that this tree cannot give."""
    if output not in OUTPUTS:
        raise unknown("output", output, OUTPUTS)
    if output != "probabilities":
        return
    if model.task == "regression":
        raise RulegenError("A regression tree has no probabilities. Use --output label.")
    if model.is_additive:
        return
    if model.optimized_for == "label":
        raise RulegenError(
            "This model was optimised for labels, so its merged leaves no longer carry "
            "probabilities. Use the model that it was made from."
        )
    for node in model.tree.leaf_nodes:
        counted = node.stats or node.probabilities or node.override is not None
        if node.answer is not None and not (counted and model.classes):
            raise RulegenError(
                "These rules carry no class counts, so they have no probabilities. Supply counts "
                "with: rulegen prune RULES --data DATA --target COL --method none -o OUT"
            )


def probabilities(model: Model, node: Node) -> tuple[float, ...] | None:
    """One share for each of `model.classes`; None in a gap. Without rows, the answer is certain."""
    if node.answer is None:
        return None
    if node.probabilities is not None:
        return node.probabilities
    if node.override is None and node.stats and (total := sum(node.stats.weights)):
        return tuple([weight / total for weight in node.stats.weights])
    return tuple([float(label == node.answer) for label in model.classes])


def margins(model: Model, sums: Sequence[float]) -> list[float]:
    """An additive model's sums on the scale of its link, such as points turned into log-odds."""
    return [(total - model.score_offset) * model.score_scale for total in sums]


def apply_link(model: Model, sums: Sequence[float]) -> tuple[float, ...]:
    """An additive model's value, or its probability for each class, from its sums."""
    scores = margins(model, sums)
    if model.link == "identity":
        return tuple(scores)
    if model.link == "exp":
        return (math.exp(scores[0]),)
    # The logistic function is the softmax of the score and zero.
    logits = (0.0, scores[0]) if model.link == "logistic" else scores
    powers = [math.exp(logit - max(logits)) for logit in logits]
    return tuple([power / sum(powers) for power in powers])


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
    """An additive model's answer. A label never depends on `exp`, whose last digit may vary."""
    if not model.classes:
        return apply_link(model, sums)[0]
    scores = margins(model, sums)
    if model.link == "identity":
        return decide(model, scores)
    offsets = [math.log(cost) for cost in class_costs(model)]
    if model.link == "logistic":
        return model.classes[scores[0] > offsets[0] - offsets[1]]
    merits = [score + offset for score, offset in zip(scores, offsets)]
    return model.classes[merits.index(max(merits))]
