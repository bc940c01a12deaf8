"""Each rule's rows in a table, beside those of training."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from rulegen.execute.memory.metrics import weights_of_evidence
from rulegen.execute.table_counts import LeafCounts, TableCounts
from rulegen.ir.model import Model
from rulegen.ir.overrides import grafted
from rulegen.ir.tree import Answer, Stats
from rulegen.rules.flattening import Rule
from rulegen.rules.leaf_figures import counted_before_overrides, rate_of
from rulegen.rules.rule_table import RuleTable, Section, is_counted


def trees_to_count(table: RuleTable) -> list[Model]:
    """The trees whose leaves a table's rows are to be counted in, for `measured`."""
    return [
        section.model
        if section is table.policy or is_before_overrides(table) or not table.policy
        else grafted(section.model.replace(overrides=table.model.overrides))
        for section in table.sections
    ]


def is_before_overrides(table: RuleTable) -> bool:
    """Whether a rule is given the rows that an override takes, to compare with training."""
    counted = any(rule.table or rule.node.stats for rule in table.rules) or not table.trees
    return counted and not table.after_overrides and counted_before_overrides(table.model)


def measured(table: RuleTable, counts: TableCounts, focus: int | None) -> RuleTable:
    """`focus` is the position of the positive class among those of `counts`."""
    sections = []
    for section, found in zip(table.sections, counts.by_tree):
        is_table = any(rule.table for rule in section.rules)
        is_whole = is_counted(section.model.tree) if is_table else section is not table.policy
        sections.append(section._replace(rules=_measured(section, found, counts, focus, is_whole)))
    policy = sections.pop(0) if table.policy else None
    return table._replace(policy=policy, trees=sections)


def _measured(
    section: Section, found: LeafCounts, counts: TableCounts, focus: int | None, is_whole: bool
) -> list[Rule]:
    """`is_whole`: any counts that the rules have cover all the training rows."""
    # Overrides, if the rows were routed through them, are the first nodes.
    skipped = len(found.rows) - len(section.model.tree.nodes)
    rows, weights = found.rows[skipped:].tolist(), found.weights[skipped:].tolist()
    labels = found.totals.to_stats()[skipped:] if found.totals else None
    trained = {
        rule.counted: sum(stats.weights) if counts.weight and (stats := rule.node.stats) else known
        for rule in section.rules
        if is_whole and (known := rule.training_rows) is not None
    }
    total, in_training = float(found.weights.sum()), sum(trained.values())
    weighed = found.totals and focus is not None and weights_of_evidence(found.totals, focus)
    woe = weighed[0][skipped:] if weighed else np.full(len(rows), np.nan)
    rules = []
    for rule in section.rules:
        leaf, answer = rule.leaf, rule.node.answer
        has_share = in_training and rule.training_rows is not None
        rules.append(
            replace(
                rule,
                rows=int(rows[leaf]),
                share=weights[leaf] / (total or 1),
                rate=_rate(labels[leaf], answer, counts.classes, focus) if labels else None,
                totals=labels[leaf] if labels else None,
                training_share=trained[rule.counted] / in_training if has_share else None,
                training_rate=_rate(rule.node.stats, answer, counts.classes, focus),
                woe=float(woe[leaf]) if rule.table and not np.isnan(woe[leaf]) else None,
            )
        )
    return rules


def _rate(
    stats: Stats | None, answer: Answer | None, classes: Sequence[Answer], focus: int | None
) -> float | None:
    if stats and stats.mean is not None:
        return stats.mean if sum(stats.weights) else None
    at = classes.index(answer) if focus is None and answer in classes else focus
    return None if at is None else rate_of(stats, at)
