"""The table of rules as the report's script takes it."""

from collections.abc import Iterator
from typing import NamedTuple

from rulegen.ir.overrides import policy_of
from rulegen.ir.tree import Node
from rulegen.reporting.quality import Evaluation, figure_columns
from rulegen.reporting.tree_view import Badge, Palette
from rulegen.rules.flattening import nodes_under_leaves
from rulegen.rules.rule_columns import RuleColumn
from rulegen.rules.rule_table import RuleTable, Section
from rulegen.syntax.wording import printable


class FigureGroup(NamedTuple):
    """The columns of figures for one set of rows."""

    title: str
    columns: list[RuleColumn]


def figure_groups(found: Evaluation) -> Iterator[FigureGroup]:
    """For the training rows, unless their counts are stale, and for the table if there is one."""
    (trained, now), rules = figure_columns(found), found.rules
    for title, columns, is_known in (
        ("In training", trained, any(x.training_rows for x in rules) and not found.stale_counts),
        (f"On {found.source}", now, found.rows > 0),
    ):
        if is_known:
            yield FigureGroup(title, [x for x in columns if any(map(x.text, rules))])


def rule_records(found: Evaluation, palette: Palette) -> Iterator[dict[str, object]]:
    """A row meets a rule when router number `router` gives its `leaf`.

    `node` is its leaf in the drawn tree, and `rank` its answer's place among all answers. Each of
    its `figures` is the words in a cell, and the number that it sorts by.
    """
    columns = [column for group in figure_groups(found) for column in group.columns]
    orders = sorted({_sort_key(rule.node) for rule in found.rules})
    ranks = {order: rank for rank, order in enumerate(orders)}
    for router, section in enumerate(found.table.sections):
        drawn = _drawn_nodes(found.table, section)
        for rule in section.rules:
            node = rule.node
            tone = "plain" if rule.table else palette.tone(node.answer)
            yield {
                "router": router,
                "leaf": rule.leaf,
                "node": drawn.get(rule.leaf),
                "id": rule.id,
                "name": f"Table {rule.table}" if rule.table else rule.id,
                "answer": Badge(printable(rule.answer), tone),
                "rank": ranks[_sort_key(node)],
                "when": printable(rule.when),
                "override": rule.override and printable(rule.override),
                "points": node.scores,
                "notes": [f"Line {node.line}"] if node.line else [],
                "figures": [(column.text(rule), column.value(rule)) for column in columns],
            }


def _drawn_nodes(table: RuleTable, section: Section) -> dict[int, int]:
    """For each of the section's leaves, its place in the drawn tree, where overrides come first."""
    model = table.model
    if model.is_additive:
        return {}
    if section is table.policy and (policy := policy_of(model)):
        part, first = policy, 0
    else:
        part, first = (
            model.replace(overrides=None),
            len(model.tree.nodes) - len(model.trees[0].nodes),
        )
    under = nodes_under_leaves(part, section.model)
    return {leaf: first + at for at, leaves in under.items() for leaf in leaves}


def _sort_key(node: Node) -> tuple[object, ...]:
    """By points, or else numbers before text and gaps last."""
    answer = node.answer or 0
    return node.scores or (), node.answer is None, isinstance(answer, str), answer
