"""The columns of the table of rules, written once for the terminal, Markdown and the report."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

from rulegen.ir.conditions import tests_of
from rulegen.ir.expr import LARGEST_EXPONENT
from rulegen.ir.model import Model
from rulegen.ir.scaling import reason_code
from rulegen.present.blocks import Cell, TextTable
from rulegen.rules.card import has_relativities, points_headings, points_texts
from rulegen.rules.flattening import Rule
from rulegen.rules.leaf_figures import base_rate, figure_heading, figure_text
from rulegen.rules.rule_table import SHARED


class RuleColumn(NamedTuple):
    """A heading, each rule's cell, and for a figure the number that it sorts by."""

    heading: str
    text: Callable[[Rule], str]
    value: Callable[[Rule], float | None] = lambda _: None


def figure_column(
    heading: str, value: Callable[[Rule], float | None], worded: Callable[[float], str]
) -> RuleColumn:
    return RuleColumn(heading, lambda x: "" if (n := value(x)) is None else worded(n), value)


def marking_shared(column: RuleColumn) -> RuleColumn:
    """For a count from training, which several rules may share."""
    return column._replace(text=lambda rule: SHARED * rule.counted_together + column.text(rule))


ID = RuleColumn("Id", lambda rule: rule.id)
ANSWER = RuleColumn("Answer", lambda rule: "" if rule.table else rule.answer)
TABLE = figure_column("Table", lambda rule: rule.table, str)
WHEN = RuleColumn("When", lambda rule: rule.when)
LINE = figure_column("Line", lambda rule: rule.node.line, str)
OVERRIDE = RuleColumn("Override", lambda rule: rule.override or "")
ROWS = figure_column("Rows", lambda rule: rule.rows, "{:,}".format)
TRAINING_ROWS = marking_shared(figure_column("Rows", lambda x: x.training_rows, "{:,}".format))


def points_columns(model: Model) -> list[RuleColumn]:
    """One for each score of an additive model. A model of rates has relativities instead."""
    if has_relativities(model) or (model.exposure and not model.is_additive):
        return [figure_column("Relativity", partial(relativity, model), "{:.3f}".format)]

    def column(at: int, heading: str) -> RuleColumn:
        return RuleColumn(heading, lambda x: points_texts(x.node.scores)[at] if x.table else "")

    return [column(*each) for each in zip(range(len(model.base_score)), points_headings(model))]


def relativity(model: Model, rule: Rule) -> float | None:
    """The factor of a card's line, or a tree's rate as a multiple of the mean rate."""
    if rule.node.scores:
        return math.exp(min(rule.node.scores[0] * model.score_scale, LARGEST_EXPONENT))
    base = None if model.is_additive else base_rate(model)
    return float(rule.node.answer) / base if base and rule.node.answer is not None else None


def reason_codes(model: Model, rule: Rule) -> str:
    """Those of the columns that a card's line tests, if its card file gave any."""
    if not (rule.table and any(each.reason for each in model.characteristics)):
        return ""
    features = (model.schema[test.feature] for test in tests_of(rule.own))
    return ", ".join(dict.fromkeys(reason_code(model, each) for each in features))


def fit_column(model: Model, focus: int | None) -> RuleColumn:
    """In training: the rate of the class in focus, or without one how well the rule fits."""
    return RuleColumn(figure_heading(model, focus), lambda x: figure_text(model, x.node, focus))


def text_table(
    columns: Sequence[RuleColumn], rules: Iterable[Rule], details: int = 0, words: bool = True
) -> TextTable:
    """A column that is empty for these rules is not printed, so one list serves every model."""
    rows: list[list[Cell]] = [[column.text(rule) for column in columns] for rule in rules]
    return TextTable([column.heading for column in columns], rows, details, words)
