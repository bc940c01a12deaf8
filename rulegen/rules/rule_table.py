"""The one table of rules, which `show`, `evaluate` and the report all print.

It has a section for the overrides, and then one for each tree: a single tree's rules, or the lines
of each of a card's tables.
"""

import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from rulegen.ir.conditions import ALWAYS, NEVER
from rulegen.ir.model import Model
from rulegen.ir.outputs import probabilities
from rulegen.ir.overrides import policy_of
from rulegen.ir.rules import is_first_match, is_ordered
from rulegen.ir.tree import Answer, Node, Tree, pool
from rulegen.passes.manager import optimized
from rulegen.rules.card import is_summarised, points_texts, table_of
from rulegen.rules.flattening import (
    Rule,
    describe_rule,
    leaf_rules,
    list_rules,
    own_conditions,
    rows_in_training,
    unfused,
    unique_ids,
)
from rulegen.rules.leaf_figures import count_notes, focus_of, plain_answer, rate_of
from rulegen.syntax.plain import MARK, mark_notes, plain
from rulegen.syntax.wording import describe_cleaning

NEUTRAL = " (neutral)"
SHARED = "†"
SHARED_NOTE = (
    f"{SHARED} Training's figures are for these rules together, and stand beside the first of them."
)
FIRST_MATCH_NOTE = "The first rule that a row matches gives its answer."
OVERRIDES_NOTE = "Overrides are tried first, in this order"


class Section(NamedTuple):
    """Rules that share out the rows among them. `model` is one tree, with a leaf for each."""

    model: Model
    rules: list[Rule]


class RuleTable(NamedTuple):
    """The rules of `model`, in the order that a person reads them.

    focus: the position of the class whose rate is given, if one class matters most.
    otherwise: how many rules at the end have the commonest answer, and so can be read as one.
    after_overrides: when a table is measured, a row that an override takes is counted there alone.
    """

    model: Model
    policy: Section | None
    trees: list[Section]
    focus: int | None
    otherwise: int = 0
    after_overrides: bool = False

    @property
    def sections(self) -> list[Section]:
        return [self.policy, *self.trees] if self.policy else self.trees

    @property
    def overrides(self) -> list[Rule]:
        return self.policy.rules if self.policy else []

    @property
    def rules(self) -> list[Rule]:
        """Every line, the overrides first."""
        return [rule for section in self.sections for rule in section.rules]

    @property
    def in_order(self) -> bool:
        """Whether the rules overlap, so that the first match wins."""
        return any(is_first_match(section.model.tree) for section in self.trees)

    def symbol_notes(self) -> Iterator[str]:
        rules = self.rules
        # The mark is also a sign of multiplication, so a text alone does not say that it was used.
        yield from mark_notes((x.own for x in rules if MARK in x.when), self.model.schema)
        if any(rule.counted_together for rule in rules):
            yield SHARED_NOTE

    def notes(self) -> list[str]:
        return [*self.symbol_notes(), *describe_cleaning(self.model), *count_notes(self.model)]


def as_shown(model: Model, output: str = "label") -> Model:
    """The model optimised, unless it is a large ensemble, which would be slow and gain little.

    Bands and special codes that a card file gave stay apart, even where their points are equal.
    """
    if is_summarised(model, brief=True) or any(x.fixed or x.special for x in model.characteristics):
        return model
    return keeping_counts(model, optimized(model, output))


def keeping_counts(model: Model, lean: Model) -> Model:
    """`lean`, unless it merged a card's tables into lines for which training has no counts."""
    merged = len(lean.trees) < len(model.trees) and not all(map(is_counted, lean.trees))
    return model if merged and all(map(is_counted, model.trees)) else lean


def is_counted(tree: Tree) -> bool:
    """Whether every leaf has counts, so that they add up to the training rows."""
    return all(rows_in_training(node) is not None for node in tree.leaf_nodes)


def rule_table(
    shown: Model, source: Model, output: str = "label", brief: bool = True, every_tree: bool = False
) -> RuleTable:
    """`shown` is `source` optimised, or itself.

    `brief` cuts long lists short. A large ensemble has no sections but with `every_tree`.
    """
    focus, overriding, policy = focus_of(shown), policy_of(shown), None
    if overriding:
        model = unfused(overriding)
        policy = Section(model, _worded(model, list_rules(model), brief))
    if shown.is_additive:
        listed = 0 if is_summarised(shown, brief=not every_tree) else len(shown.trees)
        return RuleTable(
            shown, policy, [card_section(shown, at, brief) for at in range(listed)], focus
        )
    model = unfused(shown.replace(overrides=None) if policy else shown, source)
    rules = [x for x in leaf_rules(model) if x.id or x.own != NEVER]
    rules, otherwise = _worded(model, rules, brief), 0
    if policy:
        policy, rules = _behind(policy, rules)
    if not is_ordered(model.tree):
        rules, otherwise = _by_risk(model, rules, focus, output)
    return RuleTable(shown, policy, [Section(model, _pooled_once(rules))], focus, otherwise)


def card_section(model: Model, number: int, brief: bool) -> Section:
    """The lines of one tree of an additive model."""
    table, nodes = table_of(model, number), model.trees[number].nodes
    lines = [
        Rule(leaf, "", nodes[leaf], own, leaf, table=number + 1)
        for leaf, own in own_conditions(table).items()
    ]
    return Section(table, _worded(model, lines, brief))


def _worded(model: Model, rules: list[Rule], brief: bool) -> list[Rule]:
    return [
        replace(
            x,
            answer=", ".join(points_texts(x.node.scores)),
            when=plain(x.own, model.schema, brief)
            + NEUTRAL * (x.node.neutral and not x.training_rows),
        )
        if x.table
        else replace(
            x, answer=plain_answer(model, x.node), when=describe_rule(model, x.leaf, x.own, brief)
        )
        for x in rules
    ]


def _behind(policy: Section, rules: list[Rule]) -> tuple[Section, list[Rule]]:
    """With the ids of one list, since a rule may have the very tests of an override."""
    both = [*policy.rules, *rules]
    ids = iter(unique_ids([rule.own for rule in both if rule.id]))
    both = [replace(rule, id=next(ids)) if rule.id else rule for rule in both]
    first, rest = both[: len(policy.rules)], both[len(policy.rules) :]
    rest = [replace(rule, when="otherwise") if rule.own == ALWAYS else rule for rule in rest]
    return policy._replace(rules=first), rest


def _by_risk(
    model: Model, rules: list[Rule], focus: int | None, output: str
) -> tuple[list[Rule], int]:
    """The riskiest first, and last those with the commonest answer, with how many those are."""
    sizes = Counter[Answer | None]()
    for rule in {rule.counted: rule for rule in rules}.values():
        sizes[rule.node.answer] += rule.training_rows or 0

    def risk(rule: Rule) -> tuple[float, ...]:
        node = rule.node
        if node.answer is None:
            return (math.inf,)
        if focus is not None:
            shares = probabilities(model, node) if output == "probabilities" else None
            return (-(shares[focus] if shares else rate_of(node.stats, focus) or 0),)
        if model.task == "regression" and not model.answer_exprs:
            return (-float(node.answer),)
        place = model.classes.index(node.answer) if model.classes else 0
        return sizes[node.answer], place, -(rule.training_rows or 0)

    rules = sorted(rules, key=risk)
    commonest = max(sizes, key=sizes.__getitem__) if len(sizes) > 1 else None
    if commonest is None or not (sizes[commonest] and model.classes and output == "label"):
        return rules, 0
    rest = [rule for rule in rules if rule.node.answer == commonest]
    return [rule for rule in rules if rule.node.answer != commonest] + rest, len(rest)


def _pooled_once(rules: list[Rule]) -> list[Rule]:
    """Counts that several rules share stay only on the first, so that a column of them adds up."""
    firsts = {rule.counted: rule for rule in reversed(rules)}
    return [
        x if firsts[x.counted] is x else replace(x, node=replace(x.node, stats=None)) for x in rules
    ]


def otherwise_rule(table: RuleTable) -> Rule:
    """The rules with the commonest answer, as one line."""
    rest = table.rules[-table.otherwise :]
    node = Node(answer=rest[0].node.answer, stats=pool([rule.node.stats for rule in rest]))
    when = f"otherwise (the {len(rest):,} rules below, together)"
    return Rule(-1, "", node, ALWAYS, -1, answer=rest[0].answer, when=when)
