"""What `show` prints: rules in plain words or in SQL, CSV or JSON."""

from collections.abc import Iterator
from typing import Any

from rulegen.errors import listing, plural
from rulegen.ir.conditions import ALWAYS, Condition, In, conjuncts
from rulegen.ir.model import Model
from rulegen.ir.outputs import probabilities
from rulegen.ir.overrides import grafted
from rulegen.ir.tree import Node
from rulegen.ir.values import CategorySet
from rulegen.passes.manager import optimized
from rulegen.present.blocks import Block, TextTable, as_csv
from rulegen.rules.card import (
    card_lines,
    card_table,
    column_counts,
    describe_additive,
    instructions,
    is_card,
    override_list,
    points_headings,
    points_texts,
    summary_blocks,
    teacher_advice,
)
from rulegen.rules.gaps import find_gaps
from rulegen.rules.regions import UNLESS_EARLIER, describe_rows
from rulegen.rules.rule_list import (
    FIRST_MATCH_NOTE,
    OVERRIDES_NOTE,
    SHARED_NOTE,
    Line,
    RuleList,
    count_notes,
    figure_heading,
    figure_text,
    leaf_fit,
    plain_answer,
    rate_of,
    rule_list,
)
from rulegen.rules.rules import Rule, is_counted, list_rules
from rulegen.syntax.plain import plain, plain_value
from rulegen.syntax.wording import (
    column_name,
    describe,
    describe_assumptions,
    describe_cleaning,
    describe_size,
    literal,
)


def as_shown(model: Model, output: str = "label") -> Model:
    """The model optimised, unless it is a large ensemble, which would be slow and gain little."""
    if is_summarised(model, brief=True):
        return model
    return grafted(keeping_counts(model, optimized(model, output)))


def keeping_counts(model: Model, lean: Model) -> Model:
    """`lean`, unless it merged a card's tables into lines for which training has no counts."""
    loses = model.is_additive and all(map(is_counted, model.trees))
    return model if loses and not all(map(is_counted, lean.trees)) else lean


def is_summarised(model: Model, brief: bool) -> bool:
    return brief and model.is_additive and not is_card(model)


def heading(model: Model) -> list[str]:
    if model.is_additive:
        size = describe_additive(model)
    else:
        size = describe_size(model) + (f" for {model.target}." if model.target else ".")
    return [size, *describe_assumptions(model)]


def plain_blocks(
    model: Model, source: Model, output: str, brief: bool, most: int | None = None
) -> Iterator[Block]:
    """`model` is `source` optimised, or is `source` itself. Up to `most` rules are listed."""
    yield from heading(model)
    listed = override_list(model) if model.is_additive else rule_list(model, source, output)
    if listed and listed.overrides:
        yield f"{OVERRIDES_NOTE}:"
        yield _plain_table(listed, listed.overrides, "label", brief)
        yield "For all other rows:"
    if is_summarised(model, brief):
        yield from summary_blocks(model)
    elif model.is_additive:
        table, notes = card_table(model, brief)
        yield instructions(model)
        if table.rows:
            yield table
        yield from notes
    elif listed:
        rest = [Line(-1, "", listed.otherwise_node(), ALWAYS)] if listed.otherwise[1:] else []
        lines = [*listed.rules, *rest, *listed.otherwise]
        if listed.in_order:
            yield FIRST_MATCH_NOTE
        if lines:
            yield _plain_table(listed, lines[:most], output, brief)
        if more := sum(bool(line.id) for line in lines[len(lines[:most]) :]):
            yield f"And {plural(more, 'more rule')}, which rulegen.show and rulegen.report list."
        if find_gaps(model, written=True).regions:
            yield "The rules have a gap: some rows get no answer. `rulegen optimize` has examples."
        yield from listed.notes()


def _plain_table(listed: RuleList, lines: list[Line], output: str, brief: bool) -> TextTable:
    model, focus, rows = listed.model, listed.focus, []
    for line in lines:
        node = line.node
        rows.append(
            (
                line.id,
                plain_answer(model, node),
                _plain_shares(listed, node) if output == "probabilities" else "",
                figure_text(model, node, focus),
                line.rows_text,
                str(node.line or ""),
                _when(listed, line, brief),
                node.override or "",
            )
        )
    shares = "Probabilities" if focus is None else f"P({plain_value(model.classes[focus])})"
    figure = figure_heading(model, focus)
    headings = "Id", "Answer", shares, figure, "Rows", "Line", "When", "Reason"
    return TextTable(headings, rows, details=1, words=True)


def _when(listed: RuleList, line: Line, brief: bool) -> str:
    if line.leaf < 0:
        return f"otherwise (the {len(listed.otherwise):,} rules below, together)"
    return "otherwise: " * (listed.otherwise == [line]) + listed.when(line, brief)


def _plain_shares(listed: RuleList, node: Node) -> str:
    shares = probabilities(listed.model, node) or ()
    if shares and listed.focus is not None:
        return f"{shares[listed.focus]:.4f}"
    return ", ".join(f"{plain_value(x)} {p:.3f}" for x, p in zip(listed.model.classes, shares))


def sql_blocks(model: Model, source: Model, output: str, brief: bool) -> Iterator[Block]:
    """The rules in the tree's order, each with the SQL that is true on exactly its rows."""
    yield from heading(model)
    if is_summarised(model, brief):
        yield from summary_blocks(model)
        return
    if model.is_additive:
        if policy := override_list(model):
            yield from (_sql_table(policy, "label", brief), "For all other rows:")
        rows = [
            (str(number), *points_texts(line.node.scores), _sql(model, line.condition, brief))
            for number, line in _all_card_lines(model)
        ]
        yield instructions(model)
        if rows:
            yield TextTable(("Table", *points_headings(model), "When"), rows)
    else:
        listed = rule_list(model, source, output)
        if any(line.id for line in listed.lines):
            yield _sql_table(listed, output, brief)
        if gaps := _gaps(model, brief):
            yield f"{plural(len(gaps), 'gap')}, where a row gets no answer:"
            yield TextTable(("Gap", "When"), [(str(at), gap) for at, gap in enumerate(gaps, 1)])
        if any(line.shared for line in listed.lines):
            yield SHARED_NOTE
    yield from sql_notes(model)


def _sql_table(listed: RuleList, output: str, brief: bool) -> TextTable:
    model, rows = listed.model, []
    for rule, line in _exact_rules(listed):
        node = line.node
        rows.append(
            (
                rule.id,
                answer_text(model, node, output),
                line.rows_text,
                figure_text(model, node),
                str(node.line or ""),
                _sql(model, rule.condition, brief, rule.after_earlier),
                node.override or "",
                _unseen_note(model, rule),
            )
        )
    fit = figure_heading(model, None)
    return TextTable(("Id", "Answer", "Rows", fit, "Line", "When", "Override", "Values"), rows, 2)


def _exact_rules(listed: RuleList) -> Iterator[tuple[Rule, Line]]:
    lines = {line.leaf: line for line in listed.lines}
    return ((rule, lines[rule.leaf]) for rule in list_rules(listed.model))


def _all_card_lines(model: Model) -> Iterator[tuple[int, Line]]:
    """With the number of each line's table, from 1."""
    return ((at + 1, line) for at in range(len(model.trees)) for line in card_lines(model, at))


def _sql(model: Model, condition: Condition, brief: bool, after_earlier: bool = False) -> str:
    caveat = f" /* {UNLESS_EARLIER} */" if after_earlier else ""
    return describe(condition, model.schema, brief) + caveat


def sql_notes(model: Model) -> Iterator[str]:
    yield from describe_cleaning(model)
    if any(feature.seen for feature in model.used_features):
        yield "A category unseen in training passes <> and NOT IN, and fails = and IN."
    yield from count_notes(model)


def _unseen_note(model: Model, rule: Rule) -> str:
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


def _gaps(model: Model, brief: bool) -> list[list[str]]:
    return [
        describe_rows(region.condition, region.after_earlier, model.schema, brief)
        for region in find_gaps(model, written=True).regions
    ]


def rules_json(model: Model, source: Model, output: str, brief: bool) -> dict[str, Any]:
    """Lists of values are never cut short. `brief` leaves out the trees of a large ensemble."""
    found = {"target": model.target, "classes": model.classes, "tests": model.n_tests}
    notes = [*describe_assumptions(model), *sql_notes(model)]
    if not model.is_additive:
        rules = [*_rule_records(rule_list(model, source, output), output)]
        gaps = [*map(" ".join, _gaps(model, brief=False))]
        return found | {"rules": rules, "gaps": gaps, "notes": notes}
    policy, summarised = override_list(model), is_summarised(model, brief)
    return found | {
        "trees": len(model.trees),
        "base_score": model.base_score,
        "score_offset": model.score_offset,
        "score_scale": model.score_scale,
        "link": model.link,
        "columns": [dict(zip(("name", "tests", "trees"), each)) for each in column_counts(model)],
        "overrides": [*_rule_records(policy, "label")] if policy else [],
        "rules": None if summarised else [*_card_records(model)],
        "notes": [*notes, " ".join(teacher_advice(model)) if summarised else instructions(model)],
    }


def _rule_records(listed: RuleList, output: str) -> Iterator[dict[str, Any]]:
    model = listed.model
    for rule, line in _exact_rules(listed):
        node = line.node
        optional = {
            "rate": None if listed.focus is None else rate_of(node, listed.focus),
            "counted_together": line.shared or None,
            "probabilities": probabilities(model, node) if output == "probabilities" else None,
            "line": node.line,
            "override": node.override,
        }
        yield {
            "id": rule.id,
            "when": " ".join(describe_rows(rule.condition, rule.after_earlier, model.schema)),
            "text": listed.when(line, brief=False),
            "answer": rule.answer,
            "rows": node.stats and node.stats.rows,
            "right" if model.classes else "rmse": leaf_fit(model, node),
            **{key: value for key, value in optional.items() if value is not None},
        }


def _card_records(model: Model) -> Iterator[dict[str, Any]]:
    for number, (_, _, node, condition, _) in _all_card_lines(model):
        yield {
            "table": number,
            "when": describe(condition, model.schema),
            "text": plain(condition, model.schema),
            "points": node.scores,
            "rows": node.stats and node.stats.rows,
        }


def rules_csv(model: Model, source: Model, output: str) -> str:
    """The records of JSON, in the order of the plain list. A list of numbers is a column each."""
    listed = override_list(model) if model.is_additive else rule_list(model, source, output)
    records = []
    if listed:
        by_id = {each["id"]: each for each in _rule_records(listed, output)}
        records = [by_id[line.id] for line in listed.lines if line.id]
    records += _card_records(model) if model.is_additive else ()
    for record in records:
        for key, stem in (("probabilities", "probability"), ("points", "points")):
            numbers = record.pop(key, ())
            labels = points_headings(model) if key == "points" else model.classes
            names = [f"{stem}_{label}" for label in labels] if numbers[1:] else [stem]
            record.update(zip(names, numbers))
    headings = [*dict.fromkeys(key for record in reversed(records) for key in record)]
    return as_csv(headings, ([*map(record.get, headings)] for record in records))


def answer_text(model: Model, node: Node, output: str) -> str:
    if node.scores is not None:
        return ", ".join(points_texts(node.scores))
    if node.answer is None:
        return "no answer"
    if output == "probabilities" and (shares := probabilities(model, node)):
        return ", ".join(f"{literal(label)} {p:.4g}" for label, p in zip(model.classes, shares))
    return str(node.answer) if model.answer_exprs else literal(node.answer)
