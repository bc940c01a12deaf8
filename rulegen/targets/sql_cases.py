"""A CASE: its arms, those of a tree, and their layout."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from rulegen.errors import RulegenError
from rulegen.ir.conditions import Condition, In, nesting
from rulegen.ir.model import Model
from rulegen.ir.raw_values import raw_model
from rulegen.ir.tree import Node
from rulegen.lower.steps import steps_of
from rulegen.options import EmitOptions
from rulegen.syntax import sql_type_guard
from rulegen.syntax.dialects import Dialect, find_dialect
from rulegen.syntax.header import remark
from rulegen.syntax.indenting import Indented, Text, filled, joined, laid_out
from rulegen.syntax.printer import Present
from rulegen.targets.sql_conditions import SqlPrinter
from rulegen.targets.sql_limits import OPERANDS_A_PART, check_arms, count_operands
from rulegen.targets.sql_prepared import PreparingPrinter

# SQL Server's limit, which also keeps within what SQLite before 3.46 can parse inside a view.
_MOST_LEVELS = 10
_LONGEST_LINE = 80
_MOST_LINES = 64
# A part is a Java method of 255 arguments at most, and a column may be prepared twice.
_MOST_CAPTURED = 100


class Arm(NamedTuple):
    """WHEN the condition, THEN the answer. An empty answer opens a CASE.

    The condition is a list of lines. An empty one is the ELSE, which ends its CASE.
    """

    depth: int
    condition: Sequence[Text]
    answer: Text
    comment: str


def printer_for(model: Model, options: EmitOptions, stem: str = "") -> SqlPrinter:
    """With a `stem` for their names, it prepares columns."""
    dialect = find_dialect(options["dialect"])
    if dialect.columns_shadow_booleans and {"true", "false"} & {*map(str.lower, model.schema)}:
        dialect = dialect._replace(booleans=("0", "1"))
    _check_brackets(model, dialect)
    if stem:
        return PreparingPrinter(model, dialect, options, stem)
    return SqlPrinter(model, dialect, options)


def _check_brackets(model: Model, dialect: Dialect) -> None:
    if dialect.most_brackets is None:
        return
    deepest = max(map(nesting, model.conditions()), default=0)
    if deepest > dialect.most_brackets:
        raise RulegenError(
            f"A condition nests AND and OR {deepest} deep, and {dialect.title} can parse "
            f"{dialect.most_brackets}. Split it into several rules."
        )


def tree_arms(
    model: Model, number: int, answer: Callable[[Node], Text], printer: SqlPrinter, outer: int
) -> list[Arm]:
    """One of `model.trees`, inside `outer` levels of CASE."""
    arms: list[Arm] = []
    nodes, levels = model.trees[number].nodes, _MOST_LEVELS - outer
    if printer.dialect.text_column_levels and any(f.kind == "text" for f in model.used_features):
        levels -= printer.dialect.text_column_levels
    steps = steps_of(model, number, printer.options["flat"], levels, printer.bare)
    for depth, condition, leaf, present in steps:
        lines = [] if condition is None else condition_lines(condition, present, printer)
        if leaf is None:
            arms.append(Arm(depth, lines, "", ""))
        else:
            arms.append(Arm(depth, lines, answer(nodes[leaf]), remark(nodes[leaf].override)))
        if condition is None:
            _drop_empty_case(arms)
    check_arms((arm.depth for arm in arms if arm.condition), model, printer.dialect)
    # TRY would hide the errors of the user's own SQL.
    is_own = model.answer_exprs or any(feature.opaque for feature in model.used_features)
    can_part = printer.dialect.apart and len(model.trees[number].tested) <= _MOST_CAPTURED
    return _in_parts(arms, printer.dialect) if can_part and not is_own else arms


def _in_parts(arms: Sequence[Arm], dialect: Dialect) -> list[Arm]:
    """Long CASEs, and long runs of last arms, become results that are compiled apart."""
    most = (dialect.most_operands or 0) // 3

    def apart(backwards: list[Arm]) -> Text:
        top = backwards[0].depth
        case = case_text([arm._replace(depth=arm.depth - top) for arm in reversed(backwards)])
        return filled(dialect.apart, case)

    # The open CASEs, from the last arm of each, and their operands.
    cases: list[tuple[list[Arm], int]] = []
    for arm in reversed(arms):
        own, size = [arm], count_operands(laid_out([*arm.condition, " ", arm.answer]), dialect)
        if not arm.answer:
            inner, more = cases.pop()
            if more > most and inner[1:]:
                own, size = [arm._replace(answer=apart(inner))], size + OPERANDS_A_PART
            else:
                own, size = inner + own, size + more
        later, more = cases.pop() if arm.condition else ([], 0)
        if more > most and later[1:]:
            later, more = [Arm(arm.depth, [], apart(later), "")], OPERANDS_A_PART
        cases.append((later + own, more + size))
    return cases[0][0][::-1]


def type_guard(model: Model, printer: SqlPrinter) -> list[Arm]:
    """A first arm that checks the types of the model's columns, if the engine does not."""
    guard = sql_type_guard.GUARDS.get(printer.dialect.name)
    if guard and (lines := guard.lines(raw_model(model), printer.unchecked)):
        return [Arm(0, lines, guard.answer, guard.comment)]
    return []


def case_text(arms: Sequence[Arm], one_line: bool = False) -> Text:
    if not arms[1:]:
        return [f"/* {arms[0].comment} */ " * bool(arms[0].comment), arms[0].answer]
    lines: list[Text] = []
    for depth, condition, answer, comment in arms:
        margin = "" if one_line else "  " * depth
        if comment:
            lines.append(f"{margin}/* {comment} */")
        if not condition:
            lines.append(_line(f"{margin}ELSE ", answer))
            lines += [f"{margin[2:]}END"] * bool(depth)
            continue
        lines.append(_line(f"{margin}WHEN ", condition[0]))
        lines += [_line(margin + "  " * (not one_line), line) for line in condition[1:]]
        lines[-1] = _line(_line(lines[-1], " THEN "), answer or "CASE")
    return joined(" ", ["CASE", *lines, "END"]) if one_line else ["CASE", Indented(lines), "END"]


def _line(start: Text, rest: Text) -> Text:
    return start + rest if isinstance(start, str) and isinstance(rest, str) else [start, rest]


def _drop_empty_case(arms: list[Arm]) -> None:
    """Make the CASE just ended a plain NULL if it gives nothing else, as it has no type."""
    depth, start = arms[-1].depth, len(arms)
    while start and arms[start - 1].depth == depth and arms[start - 1].answer == "NULL":
        start -= 1
    if start == 0:
        del arms[:-1]
    elif arms[start - 1].depth < depth:
        arms[start - 1 :] = [arms[start - 1]._replace(answer="NULL")]


def condition_lines(condition: Condition, present: Present, printer: SqlPrinter) -> list[str]:
    """A long AND or OR has one part a line."""
    text, operator = printer.condition(condition, present)
    short = len(text) <= _LONGEST_LINE or printer.options["flat"]
    if short or isinstance(condition, In) or len(condition.parts) > _MOST_LINES:
        return [text]
    phrases = [printer.condition(part, present) for part in condition.parts]
    first, *others = [f"({text})" if inner else text for text, inner in phrases]
    return [first, *(f"{operator} {text}" for text in others)]
