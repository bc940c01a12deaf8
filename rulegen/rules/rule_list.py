"""A tree's rules in the order that a person reads them, and the figures that go beside each."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from rulegen.ir.conditions import NEVER, Condition
from rulegen.ir.model import Model
from rulegen.ir.outputs import probabilities
from rulegen.ir.rules import is_first_match, is_ordered
from rulegen.ir.tree import Answer, Node, Stats, pool
from rulegen.rules.rules import counted_node, describe_rule, own_conditions, rule_ids, unfused
from rulegen.syntax.plain import mark_notes, plain_value
from rulegen.syntax.wording import (
    describe_assumptions,
    describe_cleaning,
    describe_figure,
    describe_percent,
)

SHARED = "†"
SHARED_NOTE = f"{SHARED} These figures are for several rules together: the model has none for each."
FIRST_MATCH_NOTE = "The first rule that a row matches gives its answer."
OVERRIDES_NOTE = "Overrides are tried first, in this order"


class Line(NamedTuple):
    """A rule or a gap. `node` has its counts, which are those of several rules if `shared`."""

    leaf: int
    id: str
    node: Node
    condition: Condition
    shared: bool = False

    @property
    def rows_text(self) -> str:
        return describe_count(self.node.stats.rows, self.shared) if self.node.stats else ""


class RuleList(NamedTuple):
    """`model` has a leaf for each line. `otherwise` are the rules with the commonest answer.

    focus: the position of the class whose rate the lines give, if one class matters most.
    in_order: whether the lines overlap, so that the first match wins.
    """

    model: Model
    overrides: list[Line]
    rules: list[Line]
    otherwise: list[Line]
    focus: int | None
    in_order: bool

    @property
    def lines(self) -> list[Line]:
        return [*self.overrides, *self.rules, *self.otherwise]

    def when(self, line: Line, brief: bool) -> str:
        """The line's condition in plain words."""
        return describe_rule(self.model, line.leaf, line.condition, brief)

    def otherwise_node(self) -> Node:
        """The rules with the commonest answer, as one leaf."""
        counted = {counted_node(self.model.tree, x.leaf): x.node.stats for x in self.otherwise}
        return Node(answer=self.otherwise[0].node.answer, stats=pool([*counted.values()]))

    def notes(self) -> Iterator[str]:
        yield from mark_notes((line.condition for line in self.lines), self.model.schema)
        if any(line.shared for line in self.lines):
            yield SHARED_NOTE
        yield from describe_cleaning(self.model)
        yield from count_notes(self.model)


def rule_list(shown: Model, source: Model, output: str = "label") -> RuleList:
    """`shown` is `source` optimised, or is `source` itself. Imported rules keep their order."""
    model = unfused(shown, source)
    tree, ids, focus = model.tree, rule_ids(model), focus_of(shown)
    lines = []
    for leaf, condition in own_conditions(model).items():
        node, counted = tree.nodes[leaf], counted_node(tree, leaf)
        if node.answer is not None or condition != NEVER:
            node = node if counted == leaf else replace(node, stats=tree.nodes[counted].stats)
            lines.append(Line(leaf, ids.get(leaf, ""), node, condition, counted != leaf))
    first = next((at for at, line in enumerate(lines) if line.node.override is None), len(lines))
    overrides, rules = lines[:first], lines[first:]
    if is_ordered(tree):
        return RuleList(model, overrides, rules, [], focus, is_first_match(tree))

    # Training rows by answer. Rules that share their counts add them once.
    sizes = Counter[Answer | None]()
    for line in rules:
        own = tree.nodes[line.leaf].stats
        first_of_several = line.shared and tree.parents[line.leaf] == line.leaf - 1
        sizes[line.node.answer] += _rows(line.node.stats if first_of_several else own)

    def risk(line: Line) -> tuple[float, ...]:
        node = line.node
        if node.answer is None:
            return (math.inf,)
        if focus is not None:
            shares = probabilities(model, node) if output == "probabilities" else None
            return (-(shares[focus] if shares else rate_of(node, focus) or 0),)
        if model.task == "regression" and not model.answer_exprs:
            return (-float(node.answer),)
        place = model.classes.index(node.answer) if model.classes else 0
        return sizes[node.answer], place, -_rows(node.stats)

    rules.sort(key=risk)
    commonest = max(sizes, key=sizes.__getitem__) if len(sizes) > 1 else None
    if commonest is None or not (sizes[commonest] and model.classes and output == "label"):
        return RuleList(model, overrides, rules, [], focus, False)
    rest = [line for line in rules if line.node.answer == commonest]
    others = [line for line in rules if line.node.answer != commonest]
    return RuleList(model, overrides, others, rest, focus, False)


def _first_leaves(model: Model) -> list[Node]:
    """Every tree has all of the training rows, so one will do for their totals."""
    return model.trees[0].leaf_nodes if model.trees else []


def _rows(stats: Stats | None) -> int:
    return stats.rows if stats else 0


def focus_of(model: Model) -> int | None:
    """The position of the positive class; or else, of two classes with counts, of the rarer."""
    if model.decision.positive is not None:
        return model.classes.index(model.decision.positive)
    totals = pool([node.stats for node in _first_leaves(model)])
    # A label that only an override gives has no training rows.
    met = [at for at, weight in enumerate(totals.weights) if weight] if totals else []
    if totals is None or len(met) != 2 or len(totals.weights) != len(model.classes):
        return None
    return min(reversed(met), key=totals.weights.__getitem__)


def rate_of(node: Node, at: int) -> float | None:
    """The share of the node's rows that are of the class at this position."""
    total = sum(node.stats.weights) if node.stats else 0
    return node.stats.weights[at] / total if node.stats and total else None


def leaf_fit(model: Model, node: Node) -> float | None:
    """The share of the leaf's training rows that it answers rightly, or its RMSE on them."""
    stats = node.stats
    if stats is None or node.answer is None or not sum(stats.weights):
        return None
    if model.classes:
        return rate_of(node, model.classes.index(node.answer))
    if model.criterion not in (None, "squared_error", "std") or stats.mean is None:
        return None
    return math.hypot(math.sqrt(max(stats.impurity or 0, 0)), stats.mean - float(node.answer))


def figure_heading(model: Model, focus: int | None) -> str:
    if focus is not None:
        return f"% {plain_value(model.classes[focus])}"
    return "Right" if model.classes else "RMSE"


def figure_text(model: Model, node: Node, focus: int | None = None) -> str:
    """The rate of the class in focus, or without one the leaf's fit."""
    figure = leaf_fit(model, node) if focus is None else rate_of(node, focus)
    if figure is None:
        return ""
    return describe_percent(figure) if model.classes else describe_figure(figure)


def describe_count(rows: int, shared: bool) -> str:
    return f"{SHARED if shared else ''}{rows:,}"


def plain_answer(model: Model, node: Node) -> str:
    """An amount that was learnt is rounded. One that a person wrote is not."""
    answer = node.answer
    if answer is None or model.answer_exprs:
        return "no answer" if answer is None else str(answer)
    learnt = model.task == "regression" and node.span is None and node.override is None
    return describe_figure(float(answer)) if learnt else plain_value(answer)


def count_notes(model: Model) -> Iterator[str]:
    """What the counts mean, if not simply the training rows that meet each rule."""
    if not any(node.stats for node in _first_leaves(model)):
        return
    if has_weights(model):
        yield "Training rows had weights: shares and errors are weighted, row counts are not."
    if counted_before_overrides(model):
        yield "A rule's figures include any rows that an override now takes from it."
    if describe_assumptions(model):
        yield "A rule's figures include any training rows that break the assumptions."


def has_weights(model: Model) -> bool:
    """Whether training weighed some rows more than others."""
    counts = (node.stats for node in _first_leaves(model) if node.stats)
    return any(each.weights and not math.isclose(sum(each.weights), each.rows) for each in counts)


def counted_before_overrides(model: Model) -> bool:
    leaves = (node for tree in model.all_trees for node in tree.leaf_nodes)
    return any(node.override is not None and not node.stats for node in leaves)
