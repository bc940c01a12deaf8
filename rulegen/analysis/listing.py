"""What `show` prints: flat rules, an indented tree, or JSON."""

from collections.abc import Iterator
from typing import Any

from rulegen.analysis.areas import describe_rows
from rulegen.analysis.branches import branches
from rulegen.analysis.faults import find_gaps
from rulegen.analysis.layout import Block, Table
from rulegen.analysis.leaves import (
    answer_text,
    count_notes,
    fit_text,
    leaf_facts,
    leaf_fit,
    unseen_note,
)
from rulegen.analysis.rules import Rule, list_rules, rule_ids
from rulegen.analysis.wording import (
    describe,
    describe_assumptions,
    describe_size,
    printable,
)
from rulegen.errors import plural
from rulegen.ir.outcomes import probabilities
from rulegen.ir.tree import Tree

# Deeper lines carry their level as a number, or a long chain would be nearly all spaces.
_DEEPEST_INDENT = 30


def rule_blocks(tree: Tree, output: str, brief: bool) -> Iterator[Block]:
    yield from _heading(tree)
    rules = list_rules(tree)
    rows = []
    for rule in rules:
        node = tree.nodes[rule.leaf]
        counts = (f"{node.stats.rows:,}", fit_text(tree, node)) if node.stats else ("", "")
        when = describe_rows(rule.condition, rule.after_earlier, tree.schema, brief)
        answer, line = answer_text(tree, node, output), str(node.line or "")
        rows.append(
            (rule.id, answer, *counts, line, when, node.override or "", unseen_note(tree, rule))
        )
    fit = "Right" if tree.classes else "RMSE"
    if rows:
        yield Table(("Id", "Answer", "Rows", fit, "Line", "When", "Override", "Values"), rows, 2)
    if gaps := _gaps(tree, brief):
        yield f"{plural(len(gaps), 'gap')}, where a row gets no answer:"
        yield Table(("Gap", "When"), [(str(number), gap) for number, gap in enumerate(gaps, 1)])
    yield from count_notes(tree)


def outline_text(tree: Tree, output: str, brief: bool) -> str:
    """The tree as nested if, else if and else."""
    ids = rule_ids(tree)
    lines = [*_heading(tree), ""]
    for index, depth, lead, condition in branches(tree):
        node = tree.nodes[index]
        indent = "    " * min(depth, _DEEPEST_INDENT)
        level = f"({depth}) " if depth > _DEEPEST_INDENT else ""
        test = "" if condition is None else f" {describe(condition, tree.schema, brief)}"
        line = f"{indent}{level}{lead}{test}:"
        if not node.conditions:
            line += f" {answer_text(tree, node, output)}"
        if index in ids:
            line += f"  [{', '.join([ids[index], *leaf_facts(tree, node)])}]"
        lines.append(line)
    for note in count_notes(tree):
        lines += ["", note]
    return "\n".join(map(printable, lines)) + "\n"


def rules_json(tree: Tree, output: str) -> dict[str, Any]:
    def record(rule: Rule) -> dict[str, Any]:
        node = tree.nodes[rule.leaf]
        shares = probabilities(tree, node) if output == "probabilities" else None
        optional = {"probabilities": shares, "line": node.line, "override": node.override}
        return {
            "id": rule.id,
            "when": " ".join(describe_rows(rule.condition, rule.after_earlier, tree.schema)),
            "answer": rule.answer,
            "rows": node.stats and node.stats.rows,
            "right" if tree.classes else "rmse": leaf_fit(tree, node),
            **{key: value for key, value in optional.items() if value is not None},
        }

    return {
        "target": tree.target,
        "classes": tree.classes,
        "tests": tree.n_tests,
        "rules": [*map(record, list_rules(tree))],
        "gaps": [*map(" ".join, _gaps(tree, brief=False))],
        "notes": [*describe_assumptions(tree), *count_notes(tree)],
    }


def _gaps(tree: Tree, brief: bool) -> list[list[str]]:
    areas = find_gaps(tree).areas
    return [describe_rows(area.condition, area.after_earlier, tree.schema, brief) for area in areas]


def _heading(tree: Tree) -> list[str]:
    subject = f" for {tree.target}" if tree.target else ""
    return [f"{describe_size(tree)}{subject}.", *describe_assumptions(tree)]
