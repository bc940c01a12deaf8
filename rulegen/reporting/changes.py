"""The report's changed rows: their totals, and the rule that now answers each."""

from collections import Counter, defaultdict
from typing import NamedTuple, cast

from rulegen.diffing.change_words import describe_ids, direction_of
from rulegen.diffing.diff import Diff
from rulegen.diffing.effect import Move
from rulegen.execute.changed_rows import measure
from rulegen.execute.memory.routing import leaves_of
from rulegen.present.blocks import TextTable
from rulegen.reporting.counts import ReportData
from rulegen.rules.flattening import Rule
from rulegen.rules.projection import Tolerance
from rulegen.rules.rule_table import RuleTable


class ChangedRows(NamedTuple):
    """The rows whose answer changed in one way, and the rule that now gives it."""

    rule: Rule | None
    before: str
    after: str
    rows: int
    ids: str


class Changes(NamedTuple):
    """`totals` are by direction, with the overrides' rows apart from the rest."""

    totals: TextTable
    by_rule: list[ChangedRows]


def _moves(diff: Diff, sample: ReportData | None, id: str | None, table: RuleTable) -> list[Move]:
    """A diff names no rule of a sum, so here only the rows of its overrides are told apart."""
    if not diff.is_additive:
        return diff.effect.moves if diff.effect else []
    if not (sample and (policy := table.policy)):
        return []
    models = diff.first.replace(target=None), diff.second.replace(target=None)
    moves: list[Move] = []
    rules = {rule.leaf: rule for rule in policy.rules}
    for leaf, rows in sample.frame.groupby(leaves_of(policy.model, sample.frame)):
        found = measure(models, rows, id, None, None, "label", Tolerance(), {}).moves
        moves += [move._replace(rule_after=rules.get(cast(int, leaf))) for move in found]
    return moves


def changes_by_rule(
    diff: Diff, sample: ReportData | None, id: str | None, table: RuleTable, most: int | None
) -> Changes | None:
    """Every changed row is counted. Only the lists of their ids are cut short, at `most`."""
    if not (moves := _moves(diff, sample, id, table)):
        return None
    rules = {rule.id: rule for rule in table.rules if rule.id}
    groups: dict[tuple[str, str, str], list[Move]] = defaultdict(list)
    totals: dict[tuple[str, str], Counter[bool]] = defaultdict(Counter)
    for move in moves:
        direction, rule = direction_of(diff, move), move.rule_after
        groups[*direction, rule.id if rule else ""].append(move)
        totals[direction][bool(rule and rule.id in rules and rules[rule.id].override)] += move.rows
    apart = any(counts[True] for counts in totals.values())
    lines = [
        (*way, *(f"{counts[x]:,}" if apart else "" for x in (True, False)), f"{counts.total():,}")
        for way, counts in sorted(totals.items(), key=lambda item: -item[1].total())
    ]
    headings = "Before", "After", "By an override", "By the other rules", "Rows"
    by_rule = [
        ChangedRows(
            rules.get(rule_id), before, after, sum(x.rows for x in own), describe_ids(own, most)
        )
        for (before, after, rule_id), own in groups.items()
    ]
    by_rule.sort(key=lambda each: (-totals[each.before, each.after].total(), each[1:3], -each.rows))
    return Changes(TextTable(headings, lines, words=True), by_rule)
