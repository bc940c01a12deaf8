"""The invariants that every stage may rely on."""

import math
from collections import Counter
from itertools import pairwise

from rulegen.errors import RulegenError
from rulegen.ir.conditions import ALWAYS, MAX_NESTING, Condition, In
from rulegen.ir.model import Model
from rulegen.ir.schema import FIRST_DATE, LAST_DATE
from rulegen.ir.tree import Answer, Node
from rulegen.ir.values import NumberSet, after


def validate(model: Model) -> None:
    """Raise an error that names the first field that breaks an invariant."""
    for name, count in Counter(feature.name for feature in model.features).items():
        _require(count == 1, "features", f"{name!r} is listed twice")
    _require(len(set(model.classes)) == len(model.classes), "classes", "a label is listed twice")
    _require(
        bool(model.classes) == (model.task == "classification"),
        "classes",
        "they must be listed for classification, and only then",
    )
    answers = [*model.classes, *model.answers()]
    types = sorted({type(answer).__name__ for answer in answers})
    _require(len(types) < 2, "answer", f"answers must have one type, not {' and '.join(types)}")
    allowed = {"int", "float"} if model.task == "regression" else {"int", "float", "str", "bool"}
    _require(allowed.issuperset(types), "answer", f"it cannot be of type {''.join(types)}")

    assumed = model.assumptions.condition
    if assumed != ALWAYS and (fault := _condition_fault(model, assumed, 0)):
        raise RulegenError(f"assume: {fault}")
    for name, places in model.assumptions.decimals:
        is_number = name in model.schema and model.schema[name].kind == "number"
        _require(is_number and places >= 0, "decimals", f"{name!r} cannot have {places} decimals")

    classes = set(model.classes)
    awaited = 1
    for index, node in enumerate(model.tree.nodes):
        if not awaited:
            raise RulegenError(f"nodes[{index}]: the tree is already complete before this node")
        awaited += len(node.conditions) if node.conditions else -1
        if fault := _node_fault(model, node, classes):
            raise RulegenError(f"nodes[{index}].{fault}")
    _require(not awaited, "nodes", f"the list ends {awaited} short of a complete tree")


def _require(holds: bool, field: str, fault: str) -> None:
    if not holds:
        raise RulegenError(f"{field}: {fault}")


def _node_fault(model: Model, node: Node, classes: set[Answer]) -> str | None:
    for condition in node.conditions:
        if fault := _condition_fault(model, condition, 0):
            return f"when: {fault}"
    if isinstance(node.answer, float) and not math.isfinite(node.answer):
        return "answer: it must be finite"
    if classes and node.answer is not None and node.answer not in classes:
        return f"answer: {node.answer!r} is not one of the classes"
    if node.override is not None and node.conditions:
        return "override: only a leaf can be one"
    if node.probabilities is not None and not _are_weights(node.probabilities, len(classes)):
        return "probabilities: there must be one for each class, none negative"
    if stats := node.stats:
        if stats.rows < 0 or not _are_weights(stats.weights, len(classes) or 1):
            return "stats: it needs one weight a class (one for regression), none negative"
        moments = (stats.mean, stats.impurity)
        if not classes and not all(x is not None and math.isfinite(x) for x in moments):
            return "stats: regression needs a finite mean and impurity"
    return None


def _are_weights(weights: tuple[float, ...], count: int) -> bool:
    return len(weights) == count > 0 and min(weights) >= 0 and math.isfinite(sum(weights))


def _condition_fault(model: Model, condition: Condition, depth: int) -> str | None:
    if not isinstance(condition, In):
        if depth == MAX_NESTING:
            return f"AND and OR nest more than {MAX_NESTING} deep"
        if len(condition.parts) < 2:
            return "AND and OR need at least two parts"
        faults = (_condition_fault(model, part, depth + 1) for part in condition.parts)
        return next(filter(None, faults), None)
    name, values = condition.feature, condition.values
    feature = model.schema.get(name)
    if feature is None:
        return f"{name!r} is not one of the features"
    if isinstance(values, NumberSet):
        edges = (-math.inf, *values.cuts)
        fits = feature.ordered and all(low < high for low, high in pairwise(edges))
        if feature.kind == "date":
            fits = fits and all(FIRST_DATE <= cut <= after(LAST_DATE) for cut in values.cuts)
    elif feature.kind == "boolean":
        fits = values.members <= {True}
    else:
        fits = feature.kind == "text" and all(type(member) is str for member in values.members)
    return None if fits else f"the values do not suit the {feature.kind} column {name!r}"
