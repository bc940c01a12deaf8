"""One tree as the arms of a CASE."""

from typing import NamedTuple

from rulegen.errors import RulegenError
from rulegen.ir.cleaning import on_raw_values
from rulegen.ir.conditions import Condition, In, nesting
from rulegen.ir.model import Model
from rulegen.options import EmitOptions
from rulegen.syntax import sql_type_guard
from rulegen.syntax.dialects import Dialect, find_dialect
from rulegen.syntax.header import remark
from rulegen.syntax.printer import Present
from rulegen.targets.lowering import lower
from rulegen.targets.sql_answers import Answers
from rulegen.targets.sql_conditions import SqlPrinter

# SQL Server's limit, which also keeps within what SQLite before 3.46 can parse inside a view.
_MOST_LEVELS = 10
_LONGEST_LINE = 80
_MOST_LINES = 64


class Arm(NamedTuple):
    """WHEN the condition, THEN the answer. An empty answer opens a CASE.

    The condition is a list of lines. An empty one is the ELSE, which ends its CASE.
    """

    depth: int
    condition: list[str]
    answer: str
    comment: str


def printer_for(model: Model, options: EmitOptions) -> SqlPrinter:
    dialect = find_dialect(options["dialect"])
    if dialect.columns_shadow_booleans and {"true", "false"} & {*map(str.lower, model.schema)}:
        dialect = dialect._replace(booleans=("0", "1"))
    _check_brackets(model, dialect)
    return SqlPrinter(on_raw_values(model), dialect, options)


def _check_brackets(model: Model, dialect: Dialect) -> None:
    if dialect.most_brackets is None:
        return
    deepest = max(map(nesting, model.conditions()), default=0)
    if deepest > dialect.most_brackets:
        raise RulegenError(
            f"A condition nests AND and OR {deepest} deep, and {dialect.title} can parse "
            f"{dialect.most_brackets}. Split it into several rules."
        )


def case_arms(
    model: Model, printer: SqlPrinter, checked: Model | None, outer: int = 0
) -> list[Arm]:
    """One tree's CASE, inside `outer` levels. It checks the column types of `checked`, if given."""
    arms: list[Arm] = []
    has_text = any(feature.kind == "text" for feature in model.used_features)
    levels = _MOST_LEVELS - outer - has_text * printer.dialect.text_column_levels
    steps = lower(model, printer.options["flat"], levels, fewest_guards=True)
    answers = Answers(model, printer.dialect, printer.options)
    for depth, condition, leaf, present, _ in steps:
        lines = [] if condition is None else _lines(condition, present, printer)
        if leaf is None:
            arms.append(Arm(depth, lines, "", ""))
        else:
            node = model.tree.nodes[leaf]
            arms.append(Arm(depth, lines, answers.text(node), remark(node)))
        if condition is None:
            _drop_empty_case(arms)
    guard = sql_type_guard.GUARDS.get(printer.dialect.name)
    if checked and guard and len(arms) > 1 and (lines := guard.lines(checked, printer.unchecked)):
        arms.insert(0, Arm(0, lines, guard.answer, guard.comment))
    note = "Never true: it keeps the type of the result"
    arms[-1:-1] = [Arm(0, [printer.FALSE], text, note) for text in answers.setting_the_type()]
    return arms


def _drop_empty_case(arms: list[Arm]) -> None:
    """Make the CASE just ended a plain NULL if it gives nothing else, as it has no type."""
    depth, start = arms[-1].depth, len(arms)
    while start and arms[start - 1].depth == depth and arms[start - 1].answer == "NULL":
        start -= 1
    if start == 0:
        del arms[:-1]
    elif arms[start - 1].depth < depth:
        arms[start - 1 :] = [arms[start - 1]._replace(answer="NULL")]


def _lines(condition: Condition, present: Present, printer: SqlPrinter) -> list[str]:
    """A long AND or OR has one part a line."""
    text, operator = printer.condition(condition, present)
    short = len(text) <= _LONGEST_LINE or printer.options["flat"]
    if short or isinstance(condition, In) or len(condition.parts) > _MOST_LINES:
        return [text]
    phrases = [printer.condition(part, present) for part in condition.parts]
    first, *others = [f"({text})" if inner else text for text, inner in phrases]
    return [first, *(f"{operator} {text}" for text in others)]
