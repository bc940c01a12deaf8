"""What `show` prints: rules in plain words or in SQL, CSV or JSON."""

from collections.abc import Callable, Iterator
from typing import Any

from msgspec.structs import asdict, replace

from rulegen.errors import flag, listing, plural
from rulegen.ir.conditions import Condition, In, conjuncts
from rulegen.ir.model import Model
from rulegen.ir.outputs import apply_link, probabilities
from rulegen.ir.tree import Node
from rulegen.ir.values import CategorySet
from rulegen.present.blocks import Block, TextTable, as_csv
from rulegen.rules.card import (
    column_counts,
    cutoff_of,
    describe_additive,
    has_relativities,
    instructions,
    points_headings,
    points_texts,
    rate_unit,
    summary_blocks,
    teacher_advice,
)
from rulegen.rules.flattening import Rule, exact_conditions
from rulegen.rules.gaps import find_gaps
from rulegen.rules.leaf_figures import base_rate, count_notes, leaf_fit, rate_of
from rulegen.rules.projection import has_whole_scores
from rulegen.rules.regions import UNLESS_EARLIER, describe_rows
from rulegen.rules.rule_columns import (
    ANSWER,
    ID,
    LINE,
    OVERRIDE,
    TABLE,
    TRAINING_ROWS,
    WHEN,
    RuleColumn,
    fit_column,
    points_columns,
    reason_codes,
    relativity,
    text_table,
)
from rulegen.rules.rule_table import (
    FIRST_MATCH_NOTE,
    OVERRIDES_NOTE,
    SHARED_NOTE,
    RuleTable,
    otherwise_rule,
)
from rulegen.syntax.plain import plain_value
from rulegen.syntax.wording import (
    column_name,
    describe,
    describe_assumptions,
    describe_cleaning,
    describe_figure,
    describe_size,
    literal,
)

# A rule's exact condition, and whether the rows of earlier rules are still to be excepted.
Exact = Callable[[Rule], tuple[Condition, bool]]


def heading(model: Model) -> list[str]:
    if model.is_additive:
        size = describe_additive(model)
    else:
        size = describe_size(model) + (f" for {model.target}." if model.target else ".")
    return [size, *describe_assumptions(model)]


def plain_blocks(table: RuleTable, output: str, most: int | None = None) -> Iterator[Block]:
    """Up to `most` rules are listed."""
    model, rules = table.model, table.rules[len(table.overrides) :]
    yield from heading(model)
    if table.overrides:
        yield f"{OVERRIDES_NOTE}:"
        yield _plain_table(table, table.overrides, "label")
        yield "For all other rows:"
    if not table.trees:
        yield from summary_blocks(model)
        return
    yield from how_to_read(table)
    if table.otherwise == 1:
        rules[-1] = replace(rules[-1], when=f"otherwise: {rules[-1].when}")
    elif table.otherwise:
        rules.insert(-table.otherwise, otherwise_rule(table))
    if rules:
        yield _plain_table(table, rules[:most], output)
    if more := sum(bool(x.id or x.table) for x in rules[len(rules[:most]) :]):
        yield f"And {plural(more, 'more rule')}, which rulegen.show and rulegen.report list."
    if find_gaps(model, written=True).regions:
        yield "The rules have a gap: some rows get no answer. `rulegen optimize` has examples."
    yield from table.notes()
    if model.is_additive and not has_whole_scores(model):
        figures = "Relativities" if has_relativities(model) else "Points"
        yield f"{figures} are rounded here. {flag('json')} has them exactly."


def how_to_read(table: RuleTable) -> list[str]:
    """How the lines give an answer, unless a row simply matches one of them."""
    if table.model.is_additive:
        return [instructions(table.model)]
    notes = [FIRST_MATCH_NOTE] * table.in_order
    if table.model.exposure and (base := base_rate(table.model)) is not None:
        rate = f"{describe_figure(base)} {rate_unit(table.model)}"
        notes.append(f"Each answer is a rate: the base rate, {rate}, times its relativity.")
    return notes


def _plain_table(table: RuleTable, rules: list[Rule], output: str) -> TextTable:
    model, focus = table.model, table.focus
    firsts = {rule.table: rule for rule in reversed(rules)}
    number = TABLE._replace(text=lambda x: TABLE.text(x) if firsts[x.table] is x else "")
    shares = [_probabilities_column(model, focus)] if output == "probabilities" else []
    columns = [ID, number, ANSWER, *points_columns(model), *shares, fit_column(model, focus)]
    code = RuleColumn("Code", lambda x: reason_codes(model, x))
    columns += [TRAINING_ROWS, LINE, code, WHEN, OVERRIDE._replace(heading="Reason")]
    return text_table(columns, rules, details=1)


def _probabilities_column(model: Model, focus: int | None) -> RuleColumn:
    def text(rule: Rule) -> str:
        shares = _shares(model, rule) or ()
        if shares and focus is not None:
            return f"{shares[focus]:.4f}"
        return ", ".join(f"{plain_value(x)} {p:.3f}" for x, p in zip(model.classes, shares))

    name = "Probabilities" if focus is None else f"P({plain_value(model.classes[focus])})"
    return RuleColumn(name, text)


def _shares(model: Model, rule: Rule) -> tuple[float, ...] | None:
    return None if rule.node.answer is None else probabilities(model, rule.node)


def sql_blocks(table: RuleTable, output: str, brief: bool) -> Iterator[Block]:
    """The rules in the tree's order, each with the SQL that is true on exactly its rows."""
    model, exact, rules = table.model, _exact(table), _in_tree_order(table)
    yield from heading(model)

    def sql(rule: Rule) -> str:
        condition, after_earlier = exact(rule)
        return describe(condition, model.schema, brief) + f" /* {UNLESS_EARLIER} */" * after_earlier

    answer = ANSWER._replace(text=lambda x: "" if x.table else answer_text(model, x.node, output))
    columns = [ID, TABLE, answer, *points_columns(model), TRAINING_ROWS, fit_column(model, None)]
    columns += [LINE, RuleColumn("When", sql), OVERRIDE]
    columns.append(RuleColumn("Values", lambda rule: _unseen_note(model, exact(rule)[0])))
    answering, lines = [x for x in rules if not x.table], [x for x in rules if x.table]
    if answering:
        yield text_table(columns, answering, details=2, words=False)
    if answering and (lines or not table.trees):
        yield "For all other rows:"
    if not table.trees:
        yield from summary_blocks(model)
        return
    if lines:
        yield from (instructions(model), text_table(columns, lines, details=2, words=False))
    if gaps := _gaps(model, brief):
        yield f"{plural(len(gaps), 'gap')}, where a row gets no answer:"
        yield TextTable(("Gap", "When"), [(str(at), gap) for at, gap in enumerate(gaps, 1)])
    if any(rule.counted_together for rule in rules):
        yield SHARED_NOTE
    yield from sql_notes(model)


def _in_tree_order(table: RuleTable) -> list[Rule]:
    """Every line but the gaps."""
    rules = (x for each in table.sections for x in sorted(each.rules, key=lambda x: x.leaf))
    return [rule for rule in rules if not rule.is_gap]


def _exact(table: RuleTable) -> Exact:
    """A rule leaves out the rows that overrides take. A card's line adds its points regardless."""
    forced = exact_conditions(table.policy.model) if table.policy else {}
    if table.model.is_additive:
        return lambda rule: (rule.own, False) if rule.table else forced[rule.leaf]
    [(ruled, _)] = table.trees
    whole = ruled.replace(overrides=table.model.overrides) if table.policy else ruled
    found, skipped = exact_conditions(whole), len(whole.tree.nodes) - len(ruled.tree.nodes)
    return lambda x: found[x.leaf + skipped] if x.override is None else forced[x.leaf]


def sql_notes(model: Model) -> Iterator[str]:
    yield from describe_cleaning(model)
    if any(feature.seen for feature in model.used_features):
        yield "A category unseen in training passes <> and NOT IN, and fails = and IN."
    yield from count_notes(model)


def _unseen_note(model: Model, condition: Condition) -> str:
    """NOT IN the other way round: the known categories that the rule takes, with unseen ones."""
    notes = []
    for test in conjuncts(condition):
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


def rules_json(table: RuleTable, output: str) -> dict[str, Any]:
    """A large ensemble whose trees are not in the table has no `rules`."""
    model = table.model
    found = {"target": model.target, "classes": model.classes, "tests": model.n_tests}
    notes = [*describe_assumptions(model), *sql_notes(model)]
    records = [*_records(table, _in_tree_order(table), output)]
    if not model.is_additive:
        gaps = [*map(" ".join, _gaps(model, brief=False))]
        return found | {"rules": records, "gaps": gaps, "notes": notes}
    summarised = not table.trees
    return found | {
        "trees": len(model.trees),
        "base_score": model.base_score,
        "score_offset": model.score_offset,
        "score_scale": model.score_scale,
        "link": model.link,
        **_settings(model),
        "columns": [each._asdict() for each in column_counts(model)],
        "overrides": records[: len(table.overrides)],
        "rules": None if summarised else records[len(table.overrides) :],
        "notes": [*notes, " ".join(teacher_advice(model)) if summarised else instructions(model)],
    }


def _settings(model: Model) -> dict[str, Any]:
    """Those of a card's settings that it has."""
    rate = apply_link(model, model.base_score)[0] if has_relativities(model) else None
    settings = {
        "cutoff": cutoff_of(model),
        "scale": model.scale and asdict(model.scale),
        "grades": {each.name: each.lowest for each in model.grades} or None,
        "base_rate": rate,
    }
    return {name: value for name, value in settings.items() if value is not None}


def _base_record(model: Model) -> dict[str, Any]:
    """The points that every row starts with, as a line of table 0, with the card's settings."""
    record = {"table": 0, "when": "TRUE", "text": "base points", "points": model.base_score}
    for name, value in _settings(model).items():
        parts = value.items() if isinstance(value, dict) else ()
        flat = {f"{name.removesuffix('s')}_{key}": "-inf" if x is None else x for key, x in parts}
        record |= flat or {name: value}
    return record


def _records(table: RuleTable, rules: list[Rule], output: str) -> Iterator[dict[str, Any]]:
    model, exact = table.model, _exact(table)
    for rule in rules:
        node, rows = rule.node, rule.training_rows
        rated = {"relativity": relativity(model, rule)} if model.exposure else {}
        if rule.table:
            texts = {"when": describe(rule.own, model.schema), "text": rule.when}
            code = {"reason": codes} if (codes := reason_codes(model, rule)) else {}
            yield {"table": rule.table, **texts, "points": node.scores, "rows": rows} | rated | code
            continue
        optional = {
            "rate": None if table.focus is None else rate_of(node.stats, table.focus),
            "counted_together": rule.counted_together or None,
            "probabilities": _shares(model, rule) if output == "probabilities" else None,
            "line": node.line,
            "override": node.override,
        }
        yield {
            "id": rule.id,
            "when": " ".join(describe_rows(*exact(rule), model.schema)),
            "text": rule.when,
            "answer": node.answer,
            "rows": rows,
            "right" if model.classes else "rmse": leaf_fit(model, node),
            **rated,
            **{key: value for key, value in optional.items() if value is not None},
        }


def rules_csv(table: RuleTable, output: str) -> str:
    """The records of JSON, in the order of the plain list. A list of numbers is a column each."""
    model = table.model
    records = [*_records(table, [rule for rule in table.rules if not rule.is_gap], output)]
    if model.is_additive:
        records.insert(len(table.overrides), _base_record(model))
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
