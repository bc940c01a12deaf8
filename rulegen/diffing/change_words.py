"""The words for outputs, conditions and moved rows that every part of a diff's report shares."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

from rulegen.diffing.differences import Change, kind_of
from rulegen.diffing.effect import Move, compares_labels
from rulegen.ir.conditions import Condition, tests_of
from rulegen.ir.expr import Sql
from rulegen.ir.schema import Feature
from rulegen.present.blocks import Block, TextTable, left_out
from rulegen.rules.flattening import Rule, flat_alternatives
from rulegen.rules.projection import LeafOutput, Tolerance
from rulegen.rules.regions import describe_example, plain_rows
from rulegen.syntax.plain import mark_notes, plain, plain_value
from rulegen.syntax.wording import (
    describe_figure,
    describe_percent,
    literal,
)

if TYPE_CHECKING:
    from rulegen.diffing.diff import Diff


class Wording:
    """Puts conditions in plain words, and keeps the notes that those need.

    With `percent`, figures are written as the report writes them.
    """

    def __init__(self, brief: bool, percent: bool = False) -> None:
        self.brief, self.percent = brief, percent
        self.notes: dict[str, None] = {}

    def of_score(self, metric: str, value: float) -> str:
        if not self.percent or metric == "RMSE":
            return describe_figure(value)
        return f"{value:.3f}" if metric == "AUC" else describe_percent(value)

    def of(self, condition: Condition, schema: Mapping[str, Feature]) -> str:
        self.notes |= dict.fromkeys(mark_notes([condition], schema))
        return plain(condition, schema, self.brief)

    def of_rule(self, diff: "Diff", later: bool, leaf: int, own: Condition) -> str:
        if leaf == diff.rules.otherwise[later]:
            return "otherwise"
        return self.of(own, (diff.second if later else diff.first).schema)

    def of_region(self, change: Change) -> list[str]:
        self.notes |= dict.fromkeys(mark_notes(flat_alternatives(change.condition), change.schema))
        return plain_rows(change.region, change.schema, self.brief)


def points_text(points: LeafOutput, digits: int) -> str:
    if isinstance(points, tuple):
        parts = (f"{plain_value(key)} {points_text(x, digits)}" for key, x in points if x)
        return ", ".join(parts) or "0"
    return describe_figure(points, digits) if isinstance(points, float) else "-"


def told_apart(
    text: Callable[[LeafOutput, int], str], before: LeafOutput, after: LeafOutput
) -> tuple[str, str]:
    """Two outputs in words, rounded as `show` rounds them unless that hides their difference."""
    for digits in (4, 6, 9):
        old, new = text(before, digits), text(after, digits)
        if old != new or Tolerance()(before, after):
            return old, new
    return _exact_text(before), _exact_text(after)


def _exact_text(given: LeafOutput) -> str:
    if isinstance(given, tuple):
        return ", ".join(f"{literal(label)} {literal(number)}" for label, number in given)
    return literal(given)


def direction_of(diff: "Diff", change: Change | Move) -> tuple[str, str]:
    """What a change is totalled under: its two labels, or else whether it rose or fell."""
    old, new = change.before, change.after
    if compares_labels(diff.first, diff.second, diff.output):
        return outputs_of(diff, change)
    if kind_of(old, new) != "changed":
        return ("no answer", "any") if old is None else ("any", "no answer")
    if isinstance(old, int | float) and isinstance(new, int | float):
        return "", "higher" if new > old else "lower"
    return "", "another"


def _output_text(diff: "Diff", given: LeafOutput, digits: int) -> str:
    if given is None:
        return "no answer"
    if diff.output == "score":
        return points_text(given, digits)
    if isinstance(given, tuple):
        return ", ".join(f"{plain_value(label)} {share:.{digits}g}" for label, share in given)
    if isinstance(given, float) and not diff.is_written:
        return describe_figure(given, digits)
    return literal(given) if isinstance(given, Sql) else plain_value(given)


def outputs_of(diff: "Diff", change: Change | Move) -> tuple[str, str]:
    return outputs_told_apart(diff, change.before, change.after)


def outputs_told_apart(diff: "Diff", before: LeafOutput, after: LeafOutput) -> tuple[str, str]:
    return told_apart(partial(_output_text, diff), before, after)


def example_of(change: Change, tested_only: bool = False) -> tuple[str, str]:
    """A region that was joined from several may no longer test a column that its example has."""
    region = change.region
    if tested_only and not (region.after_earlier or change.nan_flags):
        tested = {test.feature for test in tests_of(region.condition)}
        region = region._replace(box={x: own for x, own in region.box.items() if x in tested})
    return describe_example(region, change.schema, change.example)


def move_blocks(
    diff: "Diff", moves: Sequence[Move], wording: Wording, most: int | None
) -> Iterator[Block]:
    def rule_text(rule: Rule | None, later: bool) -> str:
        if rule is None:
            return "" if diff.is_additive else "a gap"
        return f"{rule.id}, {wording.of_rule(diff, later, rule.leaf, rule.own)}"

    rows = []
    for move in moves[:most]:
        old, new = rule_text(move.rule_before, later=False), rule_text(move.rule_after, later=True)
        new = "the same rule" if new and new == old else new
        rows.append(
            (f"{move.rows:,}", *outputs_of(diff, move), old, new, describe_ids([move], most))
        )
    are_means = diff.is_additive and not compares_labels(diff.first, diff.second, diff.output)
    before, after = ("Mean before", "Mean after") if are_means else ("Before", "After")
    yield TextTable(("Rows", before, after, "From", "To", "Ids"), rows, details=3)
    yield from left_out(len(moves), most)


def describe_ids(moves: Sequence[Move], most: int | None) -> str:
    ids = [id for move in moves for id in move.ids[:most]][:most]
    more = sum(move.rows for move in moves) - len(ids)
    return ", ".join(map(str, ids)) + (f" and {more:,} more" if ids and more else "")
