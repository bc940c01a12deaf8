"""What `show` prints: flat rules, an indented tree, or JSON."""

import math
from collections.abc import Iterator
from typing import Any

from rulegen.analysis.areas import describe_rows
from rulegen.analysis.faults import find_gaps
from rulegen.analysis.layout import Block, Table
from rulegen.analysis.rules import Rule, list_rules, rule_ids
from rulegen.analysis.wording import (
    column_name,
    describe,
    describe_assumptions,
    describe_shares,
    describe_size,
    literal,
    printable,
)
from rulegen.errors import listing, plural
from rulegen.ir.conditions import In, conjuncts
from rulegen.ir.nodes import Node
from rulegen.ir.outcomes import probabilities
from rulegen.ir.tree import Tree
from rulegen.ir.values import CategorySet

# Deeper lines carry their level as a number, or a long chain would be nearly all spaces.
_DEEPEST_INDENT = 30


def rule_blocks(tree: Tree, output: str) -> Iterator[Block]:
    yield from _heading(tree)
    rules = list_rules(tree)
    rows = []
    for rule in rules:
        node = tree.nodes[rule.leaf]
        counts = (f"{node.stats.rows:,}", fit_text(tree, node)) if node.stats else ("", "")
        when = describe_rows(rule.condition, rule.after_earlier, tree.schema)
        answer, line = answer_text(tree, node, output), str(node.line or "")
        rows.append(
            (rule.id, answer, *counts, line, when, node.override or "", unseen_note(tree, rule))
        )
    fit = "Right" if tree.classes else "RMSE"
    if rows:
        yield Table(("Id", "Answer", "Rows", fit, "Line", "When", "Override", "Values"), rows, 2)
    if gaps := _gaps(tree):
        yield f"{plural(len(gaps), 'gap')}, where a row gets no answer:"
        yield Table(("Gap", "When"), [(str(number), gap) for number, gap in enumerate(gaps, 1)])
    yield from count_notes(tree)


def outline_text(tree: Tree, output: str) -> str:
    """The tree as nested if, else if and else."""
    ids = rule_ids(tree)

    def ending(index: int) -> str:
        if tree.nodes[index].conditions:
            return ""
        facts = [ids[index], *leaf_facts(tree, tree.nodes[index])] if index in ids else []
        return (
            f" {answer_text(tree, tree.nodes[index], output)}"
            + f"  [{', '.join(facts)}]" * bool(facts)
        )

    lines = [*_heading(tree), ""]
    stack = [(0, 0, "" if tree.nodes[0].conditions else "always")]
    while stack:
        index, depth, lead = stack.pop()
        conditions = tree.nodes[index].conditions
        # A split that is the last branch of another carries on at the same level.
        if lead and not (lead == "else" and conditions):
            level = f"({depth}) " * (depth > _DEEPEST_INDENT)
            lines.append(f"{'    ' * min(depth, _DEEPEST_INDENT)}{level}{lead}:{ending(index)}")
            depth += 1
        if conditions:
            leads = [f"else if {describe(condition, tree.schema)}" for condition in conditions]
            leads[0] = leads[0] if lead == "else" else leads[0].removeprefix("else ")
            arms = zip(tree.children(index), [*leads, "else"])
            stack += reversed([(child, depth, text) for child, text in arms])
    notes = [line for note in count_notes(tree) for line in ("", note)]
    return "\n".join(map(printable, lines + notes)) + "\n"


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
        "gaps": [*map(" ".join, _gaps(tree))],
        "notes": [*describe_assumptions(tree), *count_notes(tree)],
    }


def answer_text(tree: Tree, node: Node, output: str) -> str:
    if node.answer is None:
        return "no answer"
    if output == "probabilities" and (shares := probabilities(tree, node)):
        return describe_shares(zip(tree.classes, shares))
    return literal(node.answer)


def leaf_facts(tree: Tree, node: Node) -> list[str]:
    facts = [plural(node.stats.rows, "row")] if node.stats else []
    if fit := fit_text(tree, node):
        facts.append(f"{fit} right" if tree.classes else f"RMSE {fit}")
    return facts if node.override is None else [*facts, f"override: {node.override}"]


def _gaps(tree: Tree) -> list[list[str]]:
    areas = find_gaps(tree).areas
    return [describe_rows(area.condition, area.after_earlier, tree.schema) for area in areas]


def _heading(tree: Tree) -> list[str]:
    subject = f" for {tree.target}" if tree.target else ""
    return [f"{describe_size(tree)}{subject}.", *describe_assumptions(tree)]


def leaf_fit(tree: Tree, node: Node) -> float | None:
    """The share of the leaf's training rows that it answers rightly, or its RMSE on them."""
    stats = node.stats
    if stats is None or node.answer is None or not (total := sum(stats.weights)):
        return None
    if tree.classes:
        return stats.weights[tree.classes.index(node.answer)] / total
    if tree.criterion not in (None, "squared_error", "std") or stats.mean is None:
        return None
    return math.hypot(math.sqrt(max(stats.impurity or 0, 0)), stats.mean - float(node.answer))


def fit_text(tree: Tree, node: Node) -> str:
    if (fit := leaf_fit(tree, node)) is None:
        return ""
    # 100% is kept for rules that are never wrong.
    return f"{fit if fit == 1 else min(fit, 0.999):.1%}" if tree.classes else f"{fit:.4g}"


def count_notes(tree: Tree) -> Iterator[str]:
    """Where unseen values go, and what counts mean if not the training rows that meet each rule."""
    if any(feature.seen for feature in tree.used_features):
        yield "A category unseen in training passes <> and NOT IN, and fails = and IN."
    leaves = [tree.nodes[leaf] for leaf in tree.leaves]
    if not (counts := [node.stats for node in leaves if node.stats]):
        return
    if any(not math.isclose(sum(stats.weights), stats.rows) for stats in counts):
        yield "Training rows had weights: shares and errors are weighted, row counts are not."
    if any(node.override is not None and not node.stats for node in leaves):
        yield "Rows were counted before the overrides, which may now take some of them."
    if describe_assumptions(tree):
        yield "Rows were counted before the assumptions were made."


def unseen_note(tree: Tree, rule: Rule) -> str:
    """NOT IN the other way round: the known categories that the rule takes, with unseen ones."""
    notes = []
    for test in conjuncts(rule.condition):
        if isinstance(test, In) and isinstance(values := test.values, CategorySet):
            feature = tree.schema[test.feature]
            if feature.seen and values.negated and len(values.members) > 1:
                others = (name for name in feature.seen if name not in values.members)
                known = listing(others, 6)
                notes.append(f"{column_name(feature)} is {known}{' or ' * bool(known)}unseen")
    return "; ".join(notes)
