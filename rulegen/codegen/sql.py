"""The SQL target: CASE expressions, in the form that they are deployed in."""

import itertools
import re
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import NamedTuple

from rulegen.analysis.projection import (
    LeafValues,
    Part,
    column_names,
    member,
    overrides_of,
    parts_of,
    project,
    result_keys,
    with_answers,
)
from rulegen.codegen.emit_options import DEFAULTS, column_types, recorded
from rulegen.codegen.functions import PLAIN_NAME
from rulegen.codegen.lowering import lower
from rulegen.codegen.sql_answers import Answers
from rulegen.codegen.sql_conditions import SqlPrinter
from rulegen.codegen.sums import LONG_SUM, Arithmetic, Sums, call
from rulegen.codegen.targets import Target
from rulegen.codegen.templates import render
from rulegen.errors import RulegenError, unknown
from rulegen.ir.cleaning import on_raw_values
from rulegen.ir.conditions import Condition, In, nesting
from rulegen.ir.model import Model
from rulegen.ir.outputs import TREES_PER_GROUP, Output
from rulegen.ir.tree import Answer, scores_changed
from rulegen.options import EmitOptions
from rulegen.passes.manager import optimized
from rulegen.syntax import sql_literals, sql_type_guard
from rulegen.syntax.dialects import Dialect, find_dialect
from rulegen.syntax.header import header_lines, remark
from rulegen.syntax.printer import Present
from rulegen.syntax.sql_literals import fits_as_name
from rulegen.syntax.wording import literal


def result_trees(model: Model, options: EmitOptions) -> list[Model]:
    """For a single tree: each column of the result, as a tree."""
    columns = list(project(model, options["output"]).values())
    if options["output"] == "probabilities":
        return [_column_tree(model, values, options) for values in columns]
    [values] = columns
    if options["form"] == "where":
        model.require_constant_answers("--form where")
        label = find_label(model, options["label"])
        return [_column_tree(model, lambda leaf: int(values(leaf) == label), options)]
    return [model if options["output"] == "label" else with_answers(model, values)]


def result_names(model: Model, dialect: Dialect, options: EmitOptions) -> list[str]:
    """The names of the result's columns. A lone one is empty, unless the form needs it.

    A label that cannot be part of a distinct name there gives way to its position.
    """
    wanted, form = column_names(model, options["output"]), options["form"]
    if not result_keys(model, options["output"]):
        if form == "select" and options["name"] != DEFAULTS["name"]:
            return [options["name"]]
        return wanted if form in ("select", "view") else [""]
    names: dict[str, str] = {}
    for place, own in enumerate(wanted):
        stem = own.partition("_")[0]
        numbered = (f"{stem}_{'_' * extra}{place}" for extra in itertools.count())
        for name in itertools.chain([own], numbered):
            if fits_as_name(name, dialect) and name.lower() not in names:
                names[name.lower()] = name
                break
    return list(names.values())


def find_label(model: Model, label: Answer | None) -> Answer:
    """The answer that a user means, who on the command line can only type text."""
    labels = list(dict.fromkeys([*model.classes, *model.answers()]))
    for known in labels:
        spellings = [known] if isinstance(known, str) else [known, str(known), literal(known)]
        if label in spellings or (isinstance(known, bool) and label == str(known).lower()):
            return known
    raise unknown("label", label, labels)


def _column_tree(model: Model, values: LeafValues, options: EmitOptions) -> Model:
    """Leaves that differ in the model may agree in one column, so it is optimised again."""
    tree = with_answers(model, values)
    return optimized(tree, "label") if options["optimize"] else tree


# SQL Server's limit, which also keeps within what SQLite before 3.46 can parse inside a view.
_MOST_LEVELS = 10
_LONGEST_LINE = 80
_MOST_LINES = 64

_FEWER_TREES = "Fit fewer or smaller trees, or imitate the model with: rulegen train --teacher"

_RECORDED = ("dialect", "output", "name", "form", "label", "from_table", "table_alias", "rename")
_TYPES_NOTE = "Assumes that the columns have the types in column_type."
_JINJA_ACTS_ON = re.compile(r"\{(?=[{%#])|\r")


class Arm(NamedTuple):
    """WHEN the condition, THEN the answer. An empty answer opens a CASE.

    The condition is a list of lines. An empty one is the ELSE, which ends its CASE.
    """

    depth: int
    condition: list[str]
    answer: str
    comment: str


def emit_sql(model: Model, options: EmitOptions) -> str:
    _check_names(options)
    printer = _printer(model, options)
    dialect = printer.dialect
    names = result_names(model, dialect, options)
    check_width(len(names), dialect)
    if model.is_additive:
        margin = "  " if options["form"] in ("select", "view") else ""
        texts = SumWriter(model, options).columns(options["output"])
        columns = [[Arm(0, [], indented(text, margin), "")] for text in texts]
    else:
        trees = map(on_raw_values, result_trees(model, options))
        columns = [_arms(tree, printer, tree) for tree in trees]
    settings, notes = recorded(options, *_RECORDED), _notes(model, dialect)
    if types := column_types(model, options):
        settings["column_type"] = types
        notes.append(_TYPES_NOTE)
    quoted = (sql_literals.identifier(name, dialect) if name else "" for name in names)
    text = render(
        f"sql/{options['form']}.sql.j2",
        options["templates"],
        header=header_lines(model, settings, notes),
        dialect=dialect,
        name=options["name"],
        view=qualified(options["name"], dialect) if options["form"] == "view" else "",
        table=qualified(options["from_table"], dialect) if options["from_table"] else "",
        alias=options["table_alias"],
        results=list(zip(columns, quoted)),
        hide_from_jinja=lambda sql: _JINJA_ACTS_ON.sub(lambda at: f"{{{{ {at[0]!r} }}}}", sql),
    )
    _check_size(text, model, dialect)
    return text


def _printer(model: Model, options: EmitOptions) -> SqlPrinter:
    dialect = find_dialect(options["dialect"])
    if dialect.columns_shadow_booleans and {"true", "false"} & {*map(str.lower, model.schema)}:
        dialect = dialect._replace(booleans=("0", "1"))
    _check_brackets(model, dialect)
    return SqlPrinter(on_raw_values(model), dialect, options)


def qualified(name: str, dialect: Dialect) -> str:
    """The name of a table or view, in which dots part the schema from the rest."""
    return ".".join(sql_literals.identifier(part, dialect) for part in name.split("."))


def _arms(model: Model, printer: SqlPrinter, checked: Model | None, outer: int = 0) -> list[Arm]:
    """One tree's CASE, inside `outer` levels. It checks the column types of `checked`, if given."""
    arms: list[Arm] = []
    has_text = any(feature.kind == "text" for feature in model.used_features)
    levels = _MOST_LEVELS - outer - has_text * printer.dialect.text_column_levels
    steps = lower(model, printer.options["flat"], levels, fewest_guards=True)
    answers = Answers(model, printer.dialect, printer.options)
    for depth, condition, leaf, present, _ in steps:
        lines = [] if condition is None else _lines(condition, present, printer)
        if leaf is None:
            arms.append(Arm(depth, lines, "", ""))
        else:
            node = model.tree.nodes[leaf]
            arms.append(Arm(depth, lines, answers.text(node), remark(node)))
        if condition is None:
            _drop_empty_case(arms)
    guard = sql_type_guard.GUARDS.get(printer.dialect.name)
    if checked and guard and len(arms) > 1 and (lines := guard.lines(checked, printer.unchecked)):
        arms.insert(0, Arm(0, lines, guard.answer, guard.comment))
    note = "Never true: it keeps the type of the result"
    arms[-1:-1] = [Arm(0, [printer.FALSE], text, note) for text in answers.setting_the_type()]
    return arms


# Marks where lines start, so that text can be indented without touching a name that has a line
# break in it. No name or literal can hold this character.
_MARGIN = "\0"
# Up to two CASEs pick the label, and SQL Server counts COALESCE as another.
_LEVELS_AROUND_A_SUM = 3
# Each adds a level to the expression. SQLite and DuckDB allow 1,000, and Spark runs out of stack.
_MOST_GROUPS = 200
_MOST_REPEATED_BYTES = 2_000_000
_VOTES = "rulegen_votes"
# SQLite allows 127.
_MOST_ARGUMENTS = 100


class SumWriter:
    """Writes an additive model's columns. A sum is repeated wherever a formula needs it.

    A subquery names it only for isotonic calibration and large forests, where the engine allows.
    Each line of its text starts with a mark, which `indented` replaces with a margin.
    """

    def __init__(self, model: Model, options: EmitOptions) -> None:
        self.printer, self.options = _printer(model, options), options
        self.model, self.dialect = on_raw_values(model), self.printer.dialect
        greatest, least = (
            partial(nested_call, f) for f in (self.dialect.greatest, self.dialect.least)
        )
        self.sums = Sums(
            self.model, Arithmetic(self._float, "EXP", greatest, least), self._repeated, _cases
        )
        opaque = any(feature.opaque for feature in model.used_features)
        self._long_sum = (
            self.dialect.long_sum if model.n_leaves >= LONG_SUM and not opaque else "{}"
        )
        self._named: dict[str, str] = {}
        if len(self.sums.groups) > _MOST_GROUPS:
            raise RulegenError(
                f"This model has {len(model.trees):,} trees, and SQL engines can parse a sum of "
                f"{_MOST_GROUPS * TREES_PER_GROUP:,}. {_FEWER_TREES}"
            )

    def columns(self, output: Output) -> list[str]:
        """The text of each column."""
        model = self.model
        if output == "points":
            return [self._points(part) for part in parts_of(model)]
        if output == "score":
            return self._used_once
        if output == "probabilities":
            texts = [*map(self._with_names, self.sums.probabilities(self.totals))]
        elif not model.classes:
            if self.options["form"] == "where":
                raise RulegenError("--form where selects rows by label, and this model has none.")
            texts = [self.sums.value(self._used_once[0])]
        elif self.options["form"] == "where":
            wanted = find_label(model, self.options["label"])
            selects = partial(_is_label, int, wanted)
            return [self.overridden(self.label(selects), selects)]
        else:
            texts = [self.label(lambda label: label)]
        if output == "label":
            return [self.overridden(texts[0], lambda answer: answer)]
        return [
            self.overridden(text, partial(_is_label, float, label))
            for text, label in zip(texts, model.classes)
        ]

    def label(self, result: Callable[[Answer], Answer]) -> str:
        """The `result` of the label that the sums give."""
        totals, clear, source = self._used_once, [], ""
        if self.sums.checkpoints and self.dialect.names_in_subquery and _MARGIN in totals[1]:
            # The first sum is then worked out only for the few rows that are near a tie.
            totals, source = [totals[0], _VOTES], self._votes()
            clear = self.sums.settled(self.sums.checkpoints[-1], _VOTES)
        tests, merits = self.sums.choice(totals)
        dialect, greatest = self.dialect, self.sums.arithmetic.greatest

        def spelt(label: Answer) -> str:
            return sql_literals.answer(result(label), dialect)

        def case(operand: str, arms: list[tuple[str, Answer]], rest: str) -> str:
            return _cases([(test, spelt(label)) for test, label in arms], rest, operand)

        rest = spelt(merits[-1][1])
        if len(merits) > 1 and dialect.label_of_greatest:
            entries = [
                dialect.labelled.format(merit, -place, spelt(label))
                for place, (merit, label) in enumerate(merits)
            ]
            rest = dialect.label_of_greatest.format(greatest(entries))
        elif len(merits) > 1:
            rest = case(greatest([merit for merit, _ in merits]), merits[:-1], rest)
        text = case("", clear + tests, rest) if tests else rest
        return f"(SELECT {text}{source})" if source else self._with_names(text)

    def _votes(self) -> str:
        """A FROM clause that adds up a forest's second sum, and stops once the label is settled."""
        source, done = "", None
        for checkpoint in self.sums.checkpoints:
            trees = range(done.trees if done else 0, checkpoint.trees)
            total = self._long_sum.format(self._sum(1, trees, _VOTES if done else self._base(1)))
            if done:
                unsettled = f"{_VOTES} BETWEEN {self._float(done.low)} AND {self._float(done.high)}"
                total = _cases([(unsettled, total)], _VOTES)
            source, done = self._from(f"{total} AS {_VOTES}{source}"), checkpoint
        return source

    def _from(self, selected: str) -> str:
        return f" FROM (SELECT {selected}{self.dialect.fence}) AS rulegen_named"

    def _with_names(self, text: str) -> str:
        named = ", ".join(f"{formula} AS {name}" for formula, name in self._named.items())
        return f"(SELECT {text}{self._from(named)})" if named else text

    @cached_property
    def _used_once(self) -> list[str]:
        """The sums in the form that is quickest to plan, in which the engine sees no repeats."""
        return [self._long_sum.format(x) if x[0] == "(" else x for x in self.totals]

    def overridden(self, text: str, result: Callable[[Answer], Answer]) -> str:
        """The `result` of the override's answer where there is one, and otherwise the text."""
        if (overrides := overrides_of(self.model)) is None or not overrides.n_leaves:
            return text
        nodes = overrides.tree.nodes

        def value(leaf: int) -> Answer | None:
            answer = nodes[leaf].answer
            if answer is None:
                return None
            return result(answer if self.model.classes else float(answer))

        first = self._case(with_answers(overrides, value))
        return _block("COALESCE(", [f"{first},", text], ")")

    def tree(self, number: int, values: LeafValues) -> str:
        """One of `model.all_trees` as a CASE with these answers."""
        return self._case(member(self.model, number, values))

    def _case(self, tree: Model) -> str:
        arms = _arms(tree, self.printer, tree, _LEVELS_AROUND_A_SUM)
        return self._render([[arms]], bracketed=False)

    def _points(self, part: Part) -> str:
        if part.tree is None:
            return self._base(part.score)
        return self._case(self.sums.term(part.tree, part.score))

    def _base(self, score: int) -> str:
        return sql_literals.answer(self.sums.amount(self.model.base_score[score]), self.dialect)

    def _repeated(self, formula: str, mentions: int) -> str:
        if mentions > 1 and self.dialect.names_in_subquery and _MARGIN in formula:
            return self._named.setdefault(formula, f"rulegen_score_{len(self._named)}")
        if mentions > 1 and len(formula) * mentions > _MOST_REPEATED_BYTES:
            raise RulegenError(
                f"This model's calibration would repeat its trees {mentions:,} times, in over "
                f"{_MOST_REPEATED_BYTES:,} bytes of SQL. Calibrate with method='sigmoid', or run: "
                "rulegen predict --database URL --view NAME"
            )
        return f"({formula})"

    def _float(self, number: float) -> str:
        return sql_literals.answer(float(number), self.dialect)

    @cached_property
    def totals(self) -> list[str]:
        """The text of each sum. A caller that has named the sums may put their names here."""
        trees = range(len(self.model.trees))
        return [self._sum(score, trees, self._base(score)) for score in range(len(self._terms))]

    def _sum(self, score: int, trees: range, start: str) -> str:
        terms = self._terms[score]
        groups = [
            [terms[n] for n in group if n in trees and n in terms] for group in self.sums.groups
        ]
        groups[0].insert(0, [Arm(0, [], start, "")])
        return self._render([*filter(None, groups)], bracketed=True)

    @cached_property
    def _terms(self) -> list[dict[int, list[Arm]]]:
        """For each score, the CASE of each tree that changes it."""
        terms: list[dict[int, list[Arm]]] = [{} for _ in self.model.base_score]
        # The first CASE of each sum checks the types of all the columns.
        checked: list[Model | None] = [self.model] * len(terms)
        for number, tree in enumerate(self.model.trees):
            for score in scores_changed(tree):
                term = self.sums.term(number, score)
                arms = _arms(term, self.printer, checked[score], _LEVELS_AROUND_A_SUM)
                terms[score][number] = arms
                if len(arms) > 1:
                    checked[score] = None
        return terms

    def _render(self, groups: list[list[list[Arm]]], bracketed: bool) -> str:
        folder = self.options["templates"]
        text = render("sql/sum.sql.j2", folder, groups=groups, bracketed=bracketed, margin=_MARGIN)
        return text.strip()


def _is_label(number: Callable[[bool], float], label: Answer, answer: Answer) -> float:
    return number(answer == label)


def indented(text: str, margin: str = "") -> str:
    return text.replace(_MARGIN, margin)


def _cases(arms: Sequence[tuple[str, str]], rest: str, operand: str = "") -> str:
    lines = [f"WHEN {test} THEN {result}" for test, result in arms]
    return _block(f"CASE {operand}".rstrip(" "), [*lines, f"ELSE {rest}"], "END")


def _block(opening: str, parts: list[str], closing: str) -> str:
    inner = (f"\n{_MARGIN}{part}".replace(_MARGIN, f"{_MARGIN}  ") for part in parts)
    return f"{opening}{''.join(inner)}\n{_MARGIN}{closing}"


def nested_call(function: str, arguments: Sequence[str]) -> str:
    """The greatest or the least of any number of arguments."""
    if len(arguments) > _MOST_ARGUMENTS:
        starts = range(0, len(arguments), _MOST_ARGUMENTS)
        arguments = [nested_call(function, arguments[at : at + _MOST_ARGUMENTS]) for at in starts]
        return nested_call(function, arguments)
    return arguments[0] if len(arguments) == 1 else call(function)(arguments)


def _drop_empty_case(arms: list[Arm]) -> None:
    """Make the CASE just ended a plain NULL if it gives nothing else, as it has no type."""
    depth, start = arms[-1].depth, len(arms)
    while start and arms[start - 1].depth == depth and arms[start - 1].answer == "NULL":
        start -= 1
    if start == 0:
        del arms[:-1]
    elif arms[start - 1].depth < depth:
        arms[start - 1 :] = [arms[start - 1]._replace(answer="NULL")]


def _lines(condition: Condition, present: Present, printer: SqlPrinter) -> list[str]:
    """A long AND or OR has one part a line."""
    text, operator = printer.condition(condition, present)
    short = len(text) <= _LONGEST_LINE or printer.options["flat"]
    if short or isinstance(condition, In) or len(condition.parts) > _MOST_LINES:
        return [text]
    phrases = [printer.condition(part, present) for part in condition.parts]
    first, *others = [f"({text})" if inner else text for text, inner in phrases]
    return [first, *(f"{operator} {text}" for text in others)]


def _notes(model: Model, dialect: Dialect) -> list[str]:
    notes = [dialect.note]
    if not dialect.runs:
        notes.append(f"Follows the documentation of {dialect.title}, but is not tested on it.")
    if dialect.name == "mysql" and any(f.kind == "date" for f in model.used_features):
        notes.append("On MariaDB, a TIMESTAMP column needs a UTC session.")
    return notes


def _check_names(options: EmitOptions) -> None:
    # An alias stays bare, so that the engine folds its case as it does in the user's own FROM.
    bare = {
        "--table-alias": options["table_alias"],
        "--name": options["form"] == "dbt" and options["name"],
    }
    for option, name in bare.items():
        if name and not PLAIN_NAME.fullmatch(name):
            raise RulegenError(f"{option} must be letters, digits and _, not {name!r}.")


def _check_brackets(model: Model, dialect: Dialect) -> None:
    if dialect.most_brackets is None:
        return
    deepest = max(map(nesting, model.conditions()), default=0)
    if deepest > dialect.most_brackets:
        raise RulegenError(
            f"A condition nests AND and OR {deepest} deep, and {dialect.title} can parse "
            f"{dialect.most_brackets}. Split it into several rules."
        )


def check_width(columns: int, dialect: Dialect) -> None:
    if dialect.most_columns is not None and columns > dialect.most_columns:
        raise RulegenError(
            f"This SQL has {columns:,} columns, and {dialect.title} accepts "
            f"{dialect.most_columns:,}. Choose another --output."
        )


def _check_size(text: str, model: Model, dialect: Dialect) -> None:
    size = len(text.encode())
    if dialect.most_bytes is not None and size > dialect.most_bytes:
        remedy = _FEWER_TREES
        if not model.is_additive:
            # With a margin, since the rules that pruning keeps may be the longer ones.
            leaves = max(1, int(0.8 * len(model.tree.leaves) * dialect.most_bytes / size))
            remedy = f"Prune the tree first: rulegen prune RULES --max-leaves {leaves} -o OUT"
        raise RulegenError(
            f"This SQL takes {size:,} bytes, and {dialect.title} accepts {dialect.most_bytes:,}. "
            + remedy
        )


TARGET = Target("sql", "SQL", {".sql": {}}, emit_sql)
