"""What `show` prints: flat rules, an indented tree, or JSON."""

import math
from collections.abc import Container, Iterator
from typing import Any

from rulegen.analysis.blocks import Block, TextTable
from rulegen.analysis.lint import find_gaps
from rulegen.analysis.regions import describe_rows
from rulegen.analysis.rules import Rule, list_rules, rule_ids
from rulegen.errors import listing, plural
from rulegen.ir.conditions import Condition, In, conjuncts
from rulegen.ir.model import Model
from rulegen.ir.outputs import probabilities
from rulegen.ir.tree import Node
from rulegen.ir.values import CategorySet
from rulegen.syntax.wording import (
    column_name,
    describe,
    describe_assumptions,
    describe_cleaning,
    describe_figure,
    describe_percent,
    describe_shares,
    describe_size,
    literal,
    printable,
)

# The node that a line leads to, the line's depth, its first words, and its test.
Branch = tuple[int, int, str, Condition | None]


def branches(model: Model, pruned: Container[int] = ()) -> Iterator[Branch]:
    """A split under an `else` carries on at its depth, unless the `pruned` nodes start there."""
    stack: list[Branch] = [(0, 0, "always", None)]
    while stack:
        index, depth, lead, _ = branch = stack.pop()
        conditions = model.tree.nodes[index].conditions
        carries_on = lead == "else" and (index in pruned) == (index + 1 in pruned)
        if not (conditions and (carries_on or index == 0)):
            yield branch
            depth += 1
        if conditions:
            first = "else if" if carries_on else "if"
            leads = [first, *["else if"] * (len(conditions) - 1), "else"]
            arms = zip(model.tree.children(index), leads, [*conditions, None])
            stack += reversed([(child, depth, words, test) for child, words, test in arms])


def answer_text(model: Model, node: Node, output: str) -> str:
    if node.answer is None:
        return "no answer"
    if output == "probabilities" and (shares := probabilities(model, node)):
        return describe_shares(zip(model.classes, shares))
    return str(node.answer) if model.answer_exprs else literal(node.answer)


def leaf_facts(model: Model, node: Node) -> list[str]:
    facts = [plural(node.stats.rows, "row")] if node.stats else []
    if fit := fit_text(model, node):
        facts.append(f"{fit} right" if model.classes else f"RMSE {fit}")
    return facts if node.override is None else [*facts, f"override: {node.override}"]


def leaf_fit(model: Model, node: Node) -> float | None:
    """The share of the leaf's training rows that it answers rightly, or its RMSE on them."""
    stats = node.stats
    if stats is None or node.answer is None or not (total := sum(stats.weights)):
        return None
    if model.classes:
        return stats.weights[model.classes.index(node.answer)] / total
    if model.criterion not in (None, "squared_error", "std") or stats.mean is None:
        return None
    return math.hypot(math.sqrt(max(stats.impurity or 0, 0)), stats.mean - float(node.answer))


def fit_text(model: Model, node: Node) -> str:
    if (fit := leaf_fit(model, node)) is None:
        return ""
    return describe_percent(fit) if model.classes else describe_figure(fit)


def count_notes(model: Model) -> Iterator[str]:
    """Where unseen values go, and what counts mean if not the training rows that meet each rule."""
    yield from describe_cleaning(model)
    if any(feature.seen for feature in model.used_features):
        yield "A category unseen in training passes <> and NOT IN, and fails = and IN."
    if not any(node.stats for node in model.tree.leaf_nodes):
        return
    if has_weights(model):
        yield "Training rows had weights: shares and errors are weighted, row counts are not."
    if counted_before_overrides(model):
        yield "Rows were counted before the overrides, which may now take some of them."
    if describe_assumptions(model):
        yield "Rows were counted before the assumptions were made."


def unseen_note(model: Model, rule: Rule) -> str:
    """NOT IN the other way round: the known categories that the rule takes, with unseen ones."""
    notes = []
    for test in conjuncts(rule.condition):
        if isinstance(test, In) and isinstance(values := test.values, CategorySet):
            feature = model.schema[test.feature]
            if feature.seen and values.negated and len(values.members) > 1:
                others = [name for name in feature.seen if name not in values.members]
                known = f"{listing(others, 6)} or " if others else ""
                notes.append(f"{column_name(feature)} is {known}unseen")
    return "; ".join(notes)


def has_weights(model: Model) -> bool:
    """Whether training weighed some rows more than others."""
    counts = (node.stats for node in model.tree.leaf_nodes if node.stats)
    return any(not math.isclose(sum(stats.weights), stats.rows) for stats in counts)


def counted_before_overrides(model: Model) -> bool:
    return any(node.override is not None and not node.stats for node in model.tree.leaf_nodes)


# Deeper lines carry their level as a number, or a long chain would be nearly all spaces.
_DEEPEST_INDENT = 30


def rule_blocks(model: Model, output: str, brief: bool) -> Iterator[Block]:
    yield from _heading(model)
    rules = list_rules(model)
    rows = []
    for rule in rules:
        node = model.tree.nodes[rule.leaf]
        counts = (f"{node.stats.rows:,}", fit_text(model, node)) if node.stats else ("", "")
        when = describe_rows(rule.condition, rule.after_earlier, model.schema, brief)
        answer, line = answer_text(model, node, output), str(node.line or "")
        rows.append(
            (rule.id, answer, *counts, line, when, node.override or "", unseen_note(model, rule))
        )
    fit = "Right" if model.classes else "RMSE"
    if rows:
        yield TextTable(
            ("Id", "Answer", "Rows", fit, "Line", "When", "Override", "Values"), rows, 2
        )
    if gaps := _gaps(model, brief):
        yield f"{plural(len(gaps), 'gap')}, where a row gets no answer:"
        yield TextTable(("Gap", "When"), [(str(number), gap) for number, gap in enumerate(gaps, 1)])
    yield from count_notes(model)


def outline_text(model: Model, output: str, brief: bool) -> str:
    """The tree as nested if, else if and else."""
    ids = rule_ids(model)
    lines = [*_heading(model), ""]
    for index, depth, lead, condition in branches(model):
        node = model.tree.nodes[index]
        indent = "    " * min(depth, _DEEPEST_INDENT)
        level = f"({depth}) " if depth > _DEEPEST_INDENT else ""
        test = "" if condition is None else f" {describe(condition, model.schema, brief)}"
        line = f"{indent}{level}{lead}{test}:"
        if not node.conditions:
            line += f" {answer_text(model, node, output)}"
        if index in ids:
            line += f"  [{', '.join([ids[index], *leaf_facts(model, node)])}]"
        lines.append(line)
    for note in count_notes(model):
        lines += ["", note]
    return "\n".join(map(printable, lines)) + "\n"


def rules_json(model: Model, output: str) -> dict[str, Any]:
    def record(rule: Rule) -> dict[str, Any]:
        node = model.tree.nodes[rule.leaf]
        shares = probabilities(model, node) if output == "probabilities" else None
        optional = {"probabilities": shares, "line": node.line, "override": node.override}
        return {
            "id": rule.id,
            "when": " ".join(describe_rows(rule.condition, rule.after_earlier, model.schema)),
            "answer": rule.answer,
            "rows": node.stats and node.stats.rows,
            "right" if model.classes else "rmse": leaf_fit(model, node),
            **{key: value for key, value in optional.items() if value is not None},
        }

    return {
        "target": model.target,
        "classes": model.classes,
        "tests": model.n_tests,
        "rules": [*map(record, list_rules(model))],
        "gaps": [*map(" ".join, _gaps(model, brief=False))],
        "notes": [*describe_assumptions(model), *count_notes(model)],
    }


def _gaps(model: Model, brief: bool) -> list[list[str]]:
    regions = find_gaps(model).regions
    return [
        describe_rows(region.condition, region.after_earlier, model.schema, brief)
        for region in regions
    ]


def _heading(model: Model) -> list[str]:
    subject = f" for {model.target}" if model.target else ""
    return [f"{describe_size(model)}{subject}.", *describe_assumptions(model)]
