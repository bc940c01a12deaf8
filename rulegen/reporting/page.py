"""Gather the parts of the report into one page."""

import hashlib
import inspect
from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct

from rulegen import __version__
from rulegen.analysis.blocks import Block
from rulegen.analysis.diff_report import Diff, diff_blocks
from rulegen.analysis.lint import find_dead_branches, find_gaps
from rulegen.analysis.optimization_report import (
    PassSummary,
    check_blocks,
    finding_blocks,
    pass_summaries,
    report_blocks,
)
from rulegen.analysis.regions import describe_rows
from rulegen.analysis.rule_list import figure_text, leaf_fit
from rulegen.analysis.rules import list_rules
from rulegen.analysis.show import sql_notes, unseen_note
from rulegen.errors import listing
from rulegen.ir.model import Model
from rulegen.ir.serialize import encode
from rulegen.ir.tree import Answer
from rulegen.passes.manager import PASSES, Optimization, optimized, proved_optimization
from rulegen.reporting.charts import pruning_chart, residual_charts
from rulegen.reporting.counts import ReportData, RowCounts, all_counts
from rulegen.reporting.figures import confusion_of, importances, notices, tiles
from rulegen.reporting.form import fields
from rulegen.reporting.html import percent, render
from rulegen.reporting.listings import listings
from rulegen.reporting.tree_view import Badge, Palette, pruning_view, rules_view
from rulegen.syntax.wording import printable


class PassRow(NamedTuple):
    name: str
    job: str
    tests: int
    rules: int
    findings: list[Block]


def pass_rows(optimization: Optimization, most: int | None) -> Iterator[PassRow]:
    done = {removal.name: removal for removal in pass_summaries(optimization)}
    for name, function in PASSES.items():
        _, tests, rules, findings = done.get(name, PassSummary(name, 0, 0, []))
        blocks = [*finding_blocks(findings, optimization.before, most)] if findings else []
        job = (inspect.getdoc(function) or "").partition("\n")[0]
        yield PassRow(name, job, tests, rules, blocks)


# The words in a cell, and the number that it sorts by.
Figure = tuple[str, float | None]


class RuleRow(Struct, frozen=True):
    """`rank` is its answer's place among all answers; `figures` go under `figure_headings`."""

    node: int
    id: str
    answer: Badge
    rank: int
    when: list[str]
    notes: list[str]
    figures: list[Figure]


def figure_headings(counts: RowCounts) -> list[str]:
    fit = "Accuracy" if counts.shown.classes else "RMSE"
    return ["Rows", "Coverage", fit] if counts.labelled else ["Rows", "Coverage"]


def rule_rows(
    model: Model, counts: list[RowCounts], palette: Palette, brief: bool
) -> Iterator[RuleRow]:
    rules = list_rules(model)
    answers: list[Answer] = sorted({rule.answer for rule in rules})
    ranks = {answer: rank for rank, answer in enumerate(answers)}
    totals = [each.rows for each in counts]
    for rule in rules:
        node = model.tree.nodes[rule.leaf]
        when = describe_rows(rule.condition, rule.after_earlier, model.schema, brief)
        notes = [
            "" if node.override is None else f"Override: {node.override}",
            unseen_note(model, rule),
            f"Line {node.line}" if node.line else "",
        ]
        yield RuleRow(
            rule.leaf,
            rule.id,
            palette.badge(model, rule.leaf),
            ranks[rule.answer],
            [*map(printable, when)],
            [printable(note) for note in notes if note],
            [cell for pair in zip(counts, totals) for cell in _figures(rule.leaf, *pair)],
        )


def _figures(leaf: int, counts: RowCounts, total: int) -> list[Figure]:
    node = counts.shown.tree.nodes[leaf]
    cells: list[Figure] = [("", None)] * 2
    if node.stats:
        share = node.stats.rows / total
        cells = [(f"{node.stats.rows:,}", node.stats.rows), (percent(share), share)]
    fit = figure_text(counts.shown, node), leaf_fit(counts.shown, node)
    return [*cells, fit] if counts.labelled else cells


def page(
    model: Model,
    title: str,
    sample: ReportData | None,
    diff: Diff | None,
    dialect: str | None,
    optimize: bool,
    most: int | None,
) -> str:
    """`diff` is from the earlier rules to these. Changes and removals are listed up to `most`."""
    optimization = proved_optimization(model) if optimize else None
    shown = model
    if optimization:
        # Whether or not its proof got to the end, rule ids and code are those of every pass.
        shown = optimized(model) if optimization.unproved else optimization.after
    counts = all_counts(model, shown, sample)
    labelled = next((each for each in reversed(counts) if each.labelled), None)
    counted = counts[-1].shown if counts else shown
    palette, brief = Palette(counted), most is not None
    views = [rules_view(counted, palette, brief)]
    if diff and (pruning := pruning_view(diff.first, model, palette, sample, brief)):
        views.append(pruning)
    gaps, dead = find_gaps(model), find_dead_branches(model)
    code = listings(shown, dialect)
    read = {feature.name for feature in shown.used_features}
    unread = [name for name in model.schema if name not in read]
    return render(
        "page.html.j2",
        title=title,
        version=__version__,
        model=model,
        shown=shown,
        tiles=tiles(model, shown, counts, diff),
        notices=list(notices(shown, gaps, dead, counts)),
        views=views,
        counts=[(each, figure_headings(each)) for each in counts],
        notes=list(sql_notes(shown)),
        labelled=labelled,
        **_errors(labelled),
        curve=pruning_chart(model, labelled),
        importances=importances(shown, labelled.given if labelled else None),
        faults=list(check_blocks(dead, gaps, model)) if any((*dead, *gaps)) else [],
        unread=listing(unread, 40),
        proof=next(report_blocks(optimization, most)) if optimization else "",
        passes=pass_rows(optimization, most) if optimization else [],
        changes=list(diff_blocks(diff, most)) if diff else [],
        fingerprints=[_fingerprint(each) for each in ([model, diff.first] if diff else [model])],
        javascript=code["javascript"].code,
        data={
            "views": [{"lines": view.lines, "other": view.other} for view in views],
            "rules": list(rule_rows(shown, counts, palette, brief)),
            "fields": list(fields([view.model for view in views])),
            "listings": list(code.values()),
        },
    )


def _errors(counts: RowCounts | None) -> dict[str, object]:
    if counts and counts.shown.classes:
        return {"confusion": confusion_of(counts.shown), "residuals": []}
    return {"confusion": None, "residuals": residual_charts(counts) if counts else []}


def _fingerprint(model: Model) -> str:
    """The SHA-256 of the model file that holds the tree."""
    return hashlib.sha256(encode(model).encode()).hexdigest()
