"""The invariants that every stage may rely on."""

import math
from collections import Counter
from itertools import pairwise

from msgspec.structs import astuple, replace

from rulegen.errors import RulegenError
from rulegen.ir.cleaning_steps import constants_of, operand_of, steps_of
from rulegen.ir.conditions import ALWAYS, MAX_NESTING, Condition, In
from rulegen.ir.expr import ColumnRef, Sql, columns_in, result_kind
from rulegen.ir.links import link_of
from rulegen.ir.model import Model
from rulegen.ir.scaling import with_scale
from rulegen.ir.schema import FIRST_DATE, LAST_DATE, Feature
from rulegen.ir.tree import Answer, Node, Stats, Tree
from rulegen.ir.values import MAX_EXACT, NumberSet, after

# A bound on weights, means and scores, under which sums of their squares cannot overflow.
LARGEST = 1e100


def validate(model: Model, overrides_anywhere: bool = False) -> None:
    """Raise an error that names the first field that breaks an invariant.

    `overrides_anywhere` is for a model that `overrides.lifted` is about to be given.
    """
    for name, count in Counter(feature.name for feature in model.features).items():
        _require(count == 1, "features", f"{name!r} is listed twice")
    for feature in model.features:
        _require(
            _is_well_formed(feature), "features", f"the expr of {feature.name!r} does not suit it"
        )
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

    texts = {sql.text for sql in model.answer_exprs}
    _require(not texts or texts >= {*answers}, "answer_exprs", "some answer is not among them")
    _validate_scoring(model)
    _validate_card(model)
    for number, tree in enumerate(model.trees):
        _validate_tree(model, tree, f"trees[{number}]")
        is_learnt = overrides_anywhere or all(node.override is None for node in tree.nodes)
        _require(is_learnt, f"trees[{number}]", "an override belongs in `overrides`")
    if model.overrides and overrides_anywhere:
        _validate_tree(
            model.replace(base_score=(), classes=model.labels), model.overrides, "overrides"
        )
    elif model.overrides:
        _validate_overrides(model, model.overrides)


def baseline_fits(model: Model) -> bool:
    """One that does not is dropped, since it affects no answer and `refit` makes another."""
    if (baseline := model.origin.baseline) is None:
        return True
    for each in filter(None, (*baseline.columns, baseline.score)):
        size, feature = len(each.values) + len(each.upto) + 3, model.schema.get(each.name)
        fits = len(each.rows) == size and len(each.weights) in (0, size) and baseline.size > 0
        fits &= all(x >= 0 for x in (*each.rows, *each.weights))
        fits &= all(low < high for low, high in pairwise(each.upto))
        if each is baseline.score:
            fits &= not each.values
        elif feature and feature.ordered:
            fits &= not any(isinstance(value, str) for value in each.values)
        elif feature:
            fits &= not (each.upto or each.limits)
        if not fits:
            return False
    return True


def _validate_overrides(model: Model, overrides: Tree) -> None:
    root, *leaves = overrides.nodes
    is_list = len(leaves) == len(root.conditions) + 1 and leaves[-1] == Node()
    is_list &= all(x.answer is not None and x.override is not None for x in leaves[:-1])
    _require(is_list, "overrides", "they are one split, with an answer and a reason for each arm")
    # Files of format 2 may hold one that takes every row that is left.
    root = replace(root, conditions=tuple(x for x in root.conditions if x != ALWAYS))
    answering = model.replace(base_score=())
    for index, node in enumerate([root, *leaves]):
        if fault := _node_fault(answering, node, {*model.labels}):
            raise RulegenError(f"overrides[{index}].{fault}")


def _is_well_formed(feature: Feature) -> bool:
    """Cleaning reads the feature's own column, trims it first, and keeps its kind."""
    expr, column = feature.expr, ColumnRef(feature.name)
    if isinstance(expr, Sql):
        computes = expr.call is not None and result_kind(expr.call) == feature.kind
        if expr.portable and not (computes and {*expr.columns} == columns_in(expr.call or expr)):
            return False
        return expr.text == feature.name
    # Text among other values is a word such as `unknown`, which a file's reader takes as missing.
    low, high = (FIRST_DATE, LAST_DATE) if feature.kind == "date" else (-math.inf, math.inf)
    for depth, step in enumerate(steps_of(expr)):
        values = constants_of(step)
        fits = {
            "null_if": True,
            "trim": step.arguments == (column,),
            "recode": len(values) % 2 == 0 < len(values),
            "coalesce": len(values) == 1,
        }.get(step.function, False)
        fits &= bool(step.arguments) and (feature.kind == "text" or step.function == "null_if")
        fits &= all(
            isinstance(x, str) or (isinstance(x, float) and feature.ordered and low <= x <= high)
            for x in values
        )
        if not fits or depth == MAX_NESTING:
            return False
        expr = operand_of(step)
    return expr in (None, column)


def _validate_scoring(model: Model) -> None:
    """The base score, the link and the decision."""
    width, decision = len(model.base_score), model.decision
    if model.is_additive:
        _require(model.task is not None, "task", "an additive model needs one")
        suits = width == link_of(model).width(model)
        _require(suits, "base_score", "it does not suit the link and classes")
        _require(_in_range(model.base_score), "base_score", "it is too large")
        _require(_in_range((model.score_offset,)), "score_offset", "it is too large")
        _require(0 < abs(model.score_scale) <= LARGEST, "score_scale", "it is 0 or too large")
    else:
        _require(len(model.trees) == 1, "trees", "without a base_score there must be one")
        _require(model.link == "identity", "link", "it needs a base_score")
        unscaled = (model.score_offset, model.score_scale) == (0, 1)
        _require(unscaled, "score_scale", "it needs a base_score")
    _require(not model.calibrators or model.link == "calibrated", "calibrators", "wrong link")
    for each in model.calibrators:
        xs = [x for x, _ in each.knots]
        usable = all(a < b for a, b in pairwise(xs)) and all(0 <= p <= 1 for _, p in each.knots)
        usable &= _in_range((*xs, each.slope, each.intercept))
        _require(usable, "calibrators", "knots must ascend, with probabilities from 0 to 1")
        is_odds = not each.least_odds or 1 / LARGEST <= each.least_odds < 1
        _require(is_odds, "calibrators", "least_odds must be between 0 and 1")
    named = [label for label, _ in decision.costs] + [decision.positive]
    _require({*named} <= {*model.classes, None}, "decision", "it names an unknown class")
    _require(
        all(0 < cost < math.inf for _, cost in decision.costs), "decision", "a cost is not > 0"
    )
    if decision.threshold is not None:
        usable = decision.positive is not None and 0 < decision.threshold < 1 and not decision.costs
        _require(usable, "decision", "a threshold is between 0 and 1, for a positive class")


def _validate_card(model: Model) -> None:
    if scale := model.scale:
        suits = model.link == "logistic" and model.decision.positive is not None
        _require(suits, "scale", "it needs a card of two classes, with a positive one")
        usable = min(scale.odds, scale.pdo) > 0 and _in_range(astuple(scale))
        _require(usable, "scale", "its odds and pdo must be above 0")
        scaled = with_scale(model, scale)
        follows = math.isclose(scaled.score_offset, model.score_offset, abs_tol=1e-9)
        follows &= math.isclose(scaled.score_scale, model.score_scale)
        _require(follows, "scale", "score_offset and score_scale do not follow from it")
    _require(not model.grades or len(model.base_score) == 1, "grades", "they need one score")
    ends = [-math.inf if each.lowest is None else each.lowest for each in model.grades]
    _require(all(a > b for a, b in pairwise([math.inf, *ends])), "grades", "scores must descend")
    columns = [each.column for each in model.characteristics]
    _require(len({*columns}) == len(columns), "characteristics", "a column is listed twice")
    for each in model.characteristics:
        if feature := model.schema.get(each.column):
            kinds = {"text" if isinstance(code, str) else "number" for code in each.special}
            _require(kinds <= {feature.kind}, "characteristics", "a code does not suit its column")
    _require(not (model.exposure and model.classes), "exposure", "it is for amounts")


def _validate_tree(model: Model, tree: Tree, field: str) -> None:
    classes = set(model.classes)
    awaited = 1
    for index, node in enumerate(tree.nodes):
        if not awaited:
            raise RulegenError(f"{field}[{index}]: the tree is already complete before this node")
        awaited += len(node.conditions) if node.conditions else -1
        if fault := _node_fault(model, node, classes):
            raise RulegenError(f"{field}[{index}].{fault}")
    _require(not awaited, field, f"the list ends {awaited} short of a complete tree")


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
    if len(node.scores or ()) != (0 if node.conditions else len(model.base_score)):
        return "scores: a leaf has one for each base_score, and a split has none"
    if node.neutral and not node.scores:
        return "neutral: it is for a leaf with scores"
    if node.scores and (node.answer is not None or not _in_range(node.scores)):
        return "scores: they must be finite, and on a leaf with no answer"
    if (cover := node.cover) and not (
        node.scores and 0 <= cover.weight <= LARGEST and 0 <= (cover.rows or 0) <= MAX_EXACT
    ):
        return "cover: it cannot be negative, and is for a leaf with scores"
    shares = node.probabilities
    if shares is not None and not (
        len(shares) == len(model.classes) > 0 and all(0 <= p <= 1 for p in shares)
    ):
        return "probabilities: there must be one for each class, from 0 to 1"
    return _stats_fault(node.stats, len(model.classes)) if node.stats else None


def _stats_fault(stats: Stats, classes: int) -> str | None:
    weights = stats.weights
    if not 0 <= stats.rows <= MAX_EXACT:
        return f"stats: rows must be from 0 to {MAX_EXACT}"
    if len(weights) != (classes or 1) or min(weights) < 0 or not sum(weights) <= LARGEST:
        return f"stats: it needs one weight a class (one for regression), from 0 to {LARGEST}"
    if classes:
        return None
    if stats.mean is None or stats.impurity is None:
        return "stats: regression needs a mean and an impurity"
    if not (abs(stats.mean) <= LARGEST and abs(stats.impurity) <= 4 * LARGEST**2):
        return "stats: the mean or the impurity is too large"
    return None


def _in_range(numbers: tuple[float, ...]) -> bool:
    return all(abs(number) <= LARGEST for number in numbers)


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
