"""The table of rules as the report's script takes it."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from rulegen.errors import flag
from rulegen.ir.conditions import tests_of
from rulegen.ir.model import Model
from rulegen.ir.tree import Answer, Node
from rulegen.present.blocks import Block
from rulegen.reporting.html import percent
from rulegen.reporting.page_scores import AFTER, training_stage
from rulegen.reporting.quality import Evaluation, figure_columns
from rulegen.reporting.tree_view import Badge, FigureGroup, Palette, first_node
from rulegen.rules.card import (
    cutoff_of,
    describe_additive,
    has_relativities,
    is_card,
    summary_blocks,
)
from rulegen.rules.flattening import Rule
from rulegen.rules.leaf_figures import count_notes, leaf_fit
from rulegen.rules.rule_columns import RuleColumn, figure_column, points_columns, reason_codes
from rulegen.rules.rule_table import OVERRIDES_NOTE, RuleTable
from rulegen.rules.show import how_to_read
from rulegen.syntax.plain import plain_value
from rulegen.syntax.wording import describe_cleaning, describe_figure, printable

_LINK_NOTES = {
    "logistic": "Log-odds of 0 are an even chance, and every 0.7 more about double the odds.",
    "softmax": "Softmax turns the totals into shares of 100%. The highest total gets the most.",
}


def introduction(table: RuleTable) -> list[Block]:
    """What to know before reading the table of rules."""
    first = [f"{OVERRIDES_NOTE}."] * bool(table.overrides)
    if not table.trees:
        model = table.model
        meaning = [_LINK_NOTES[model.link]] if model.link in _LINK_NOTES else []
        return [describe_additive(model), next(summary_blocks(model)), *meaning, *first]
    noun = "line" if any(rule.is_gap for rule in table.rules) else "rule"
    one_each = f"Every{' other' if table.overrides else ''} row matches exactly one {noun}."
    return [*first, *(how_to_read(table) or [one_each])]


def rule_notes(found: Evaluation) -> Iterator[str]:
    table = found.table
    yield from table.symbol_notes()
    yield from describe_cleaning(table.model)
    if found.rows and table.overrides and table.trees:
        yield "After overrides, a row that an override takes is counted on that line alone."
    if not (found.stale_counts or found.rows):
        yield from count_notes(table.model)
    if is_card(table.model) and cutoff_of(table.model) is not None and not found.score:
        yield f"For bands of points to choose a cut-off from, give {flag('data')} labelled rows."
    if any(rule.woe is not None for rule in table.rules):
        yield (
            f"WoE is the weight of evidence. Above 0, a line has fewer rows that are "
            f"{plain_value(found.positive)} than the table as a whole."
        )


def answer_column(model: Model) -> RuleColumn:
    if has_relativities(model):
        [factor] = points_columns(model)
        return factor._replace(text=lambda rule: factor.text(rule) or rule.answer)
    heading = "Points" if is_card(model) else "Answer"
    return RuleColumn(heading, lambda rule: rule.answer)


def figure_groups(found: Evaluation, classes: Sequence[Answer]) -> Iterator[FigureGroup]:
    """For the training rows, unless they are stale or are the table; and for the table, if any."""
    (trained, now), rules, model = figure_columns(found), found.rules, found.table.model
    # Whatever loss grew the tree, a table's totals hold variances.
    measured = model.replace(classes=tuple(classes), criterion=None)
    if not model.is_additive and (found.regression or found.positive is not None):
        heading, worded = ("RMSE", describe_figure) if found.regression else ("Right", percent)
        trained.append(figure_column(heading, lambda x: leaf_fit(model, x.node), worded))
        now.append(figure_column(heading, lambda x: _fit_on_table(measured, x), worded))

    def telling(columns: list[RuleColumn]) -> list[RuleColumn]:
        """A regression tree's mean is often its answer again."""
        rows, *rest = columns
        return [
            rows,
            *(x for x in rest if any(x.text(rule) not in ("", rule.answer) for rule in rules)),
        ]

    is_counted = any(rule.training_rows for rule in rules) and not found.stale_counts
    if is_counted and not (found.rows and found.history == "training"):
        yield FigureGroup(f"In training{training_stage(model)}", telling(trained))
    if found.rows:
        yield FigureGroup(f"On {found.source}{AFTER * bool(model.overrides)}", telling(now))


def _fit_on_table(model: Model, rule: Rule) -> float | None:
    return None if model.exposure else leaf_fit(model, replace(rule.node, stats=rule.totals))


def totals_of(table: RuleTable, groups: list[FigureGroup]) -> list[str]:
    """A cell under each column of figures. A card has every row once in each of its tables."""
    if table.model.is_additive:
        return []
    return [
        "" if at else f"{sum(column.value(rule) or 0 for rule in table.rules):,}"
        for group in groups
        for at, column in enumerate(group.columns)
    ]


def rule_records(
    table: RuleTable, groups: list[FigureGroup], palette: Palette
) -> Iterator[dict[str, object]]:
    """A row meets a rule when router number `router` gives its `leaf`.

    `node` is its leaf in the drawn tree, and `rank` its answer's place among all answers. Each of
    its `figures` is the words in a cell, and the number that it sorts by.
    """
    columns, model = [column for group in groups for column in group.columns], table.model
    orders = sorted({_sort_key(rule.node) for rule in table.rules})
    ranks, answers = {order: rank for rank, order in enumerate(orders)}, answer_column(model)
    coded = {each.column for each in model.characteristics if each.reason}
    for router, section in enumerate(table.sections):
        for rule in section.rules:
            node = rule.node
            has_code = coded and any(test.feature in coded for test in tests_of(rule.own))
            codes = reason_codes(model, rule) if has_code else ""
            tone = "plain" if rule.table else palette.tone(node.answer)
            yield {
                "router": router,
                "leaf": rule.leaf,
                "node": None if model.is_additive else first_node(table, section) + rule.leaf,
                "id": rule.id,
                "name": f"Table {rule.table}" if rule.table else rule.id,
                "answer": Badge(printable(answers.text(rule)), tone),
                "rank": ranks[_sort_key(node)],
                "when": printable(rule.when),
                "override": rule.override and printable(rule.override),
                "notes": [f"Line {node.line}"] * bool(node.line)
                + [f"Reason code {printable(codes)}"] * bool(codes),
                "figures": [(column.text(rule), column.value(rule)) for column in columns],
            }


def _sort_key(node: Node) -> tuple[object, ...]:
    """By points, or else numbers before text and gaps last."""
    answer = node.answer or 0
    return node.scores or (), node.answer is None, isinstance(answer, str), answer
