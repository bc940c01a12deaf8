"""The SQL target: CASE expressions, in the form that they are deployed in."""

import itertools
import re
from typing import NamedTuple

from rulegen.analysis.projection import LeafValues, project, with_answers
from rulegen.codegen.emit_options import DEFAULTS, recorded
from rulegen.codegen.functions import PLAIN_NAME
from rulegen.codegen.lowering import lower
from rulegen.codegen.sql_answers import Answers
from rulegen.codegen.sql_conditions import SqlPrinter
from rulegen.codegen.targets import Target
from rulegen.codegen.templates import render
from rulegen.errors import RulegenError, unknown
from rulegen.ir.cleaning import on_raw_values
from rulegen.ir.conditions import Condition, In, nesting
from rulegen.ir.model import Model
from rulegen.ir.tree import Answer
from rulegen.options import EmitOptions
from rulegen.passes.manager import optimized
from rulegen.syntax import sql_literals, sql_type_guard
from rulegen.syntax.dialects import Dialect, find_dialect
from rulegen.syntax.header import header_lines, remark
from rulegen.syntax.printer import Present
from rulegen.syntax.sql_literals import fits_as_name
from rulegen.syntax.wording import literal


def result_trees(model: Model, dialect: Dialect, options: EmitOptions) -> list[tuple[str, Model]]:
    """A tree for each column of the result, with its name if the form gives it one."""
    columns, form = project(model, options["output"]), options["form"]
    if options["output"] == "probabilities":
        trees = (_column_tree(model, values, options) for values in columns.values())
        return list(zip(_probability_columns(model, dialect), trees))
    [(name, values)] = columns.items()
    if form == "where":
        model.require_constant_answers("--form where")
        label = find_label(model, options["label"])
        return [("", _column_tree(model, lambda leaf: int(values(leaf) == label), options))]
    if form == "select" and options["name"] != DEFAULTS["name"]:
        name = options["name"]
    tree = model if options["output"] == "label" else with_answers(model, values)
    return [(name if form in ("select", "view") else "", tree)]


def find_label(model: Model, label: Answer | None) -> Answer:
    """The answer that a user means, who on the command line can only type text."""
    labels = list(dict.fromkeys([*model.classes, *model.answers()]))
    for known in labels:
        spellings = [known] if isinstance(known, str) else [known, str(known), literal(known)]
        if label in spellings or (isinstance(known, bool) and label == str(known).lower()):
            return known
    raise unknown("label", label, labels)


def _probability_columns(model: Model, dialect: Dialect) -> list[str]:
    """A label that cannot be part of a distinct name there gives way to its position."""
    names: dict[str, str] = {}
    for place, label in enumerate(model.classes):
        numbered = (f"probability_{'_' * extra}{place}" for extra in itertools.count())
        for name in itertools.chain([f"probability_{label}"], numbered):
            if fits_as_name(name, dialect) and name.lower() not in names:
                names[name.lower()] = name
                break
    return list(names.values())


def _column_tree(model: Model, values: LeafValues, options: EmitOptions) -> Model:
    """Leaves that differ in the model may agree in one column, so it is optimised again."""
    tree = with_answers(model, values)
    return optimized(tree, "label") if options["optimize"] else tree


# SQL Server's limit, which also keeps within what SQLite before 3.46 can parse inside a view.
_MOST_LEVELS = 10
_LONGEST_LINE = 80
_MOST_LINES = 64

_RECORDED = ("dialect", "output", "name", "form", "label", "from_table", "table_alias", "rename")
_JINJA_ACTS_ON = re.compile(r"\{(?=[{%#])|\r")


class Arm(NamedTuple):
    """WHEN the condition, THEN the answer. An empty answer opens a CASE.

    The condition is a list of lines. An empty one is the ELSE, which ends its CASE.
    """

    depth: int
    condition: list[str]
    answer: str
    comment: str


def emit_sql(model: Model, options: EmitOptions, check_types: bool = True) -> str:
    """Leave out `check_types` only where the columns are known to hold the right kinds."""
    dialect = find_dialect(options["dialect"])
    if dialect.columns_shadow_booleans and {"true", "false"} & {*map(str.lower, model.schema)}:
        dialect = dialect._replace(booleans=("0", "1"))
    _check_names(options)
    _check_brackets(model, dialect)
    printer = SqlPrinter(on_raw_values(model), dialect, options)
    results = [
        (
            _arms(on_raw_values(part), printer, check_types),
            sql_literals.identifier(name, dialect) if name else "",
        )
        for name, part in result_trees(model, dialect, options)
    ]
    text = render(
        f"sql/{options['form']}.sql.j2",
        options["templates"],
        header=header_lines(model, recorded(options, *_RECORDED), _notes(model, dialect)),
        dialect=dialect,
        name=options["name"],
        view=qualified(options["name"], dialect) if options["form"] == "view" else "",
        table=qualified(options["from_table"], dialect) if options["from_table"] else "",
        alias=options["table_alias"],
        results=results,
        hide_from_jinja=lambda sql: _JINJA_ACTS_ON.sub(lambda at: f"{{{{ {at[0]!r} }}}}", sql),
    )
    _check_size(text, model, dialect)
    return text


def qualified(name: str, dialect: Dialect) -> str:
    """The name of a table or view, in which dots part the schema from the rest."""
    return ".".join(sql_literals.identifier(part, dialect) for part in name.split("."))


def _arms(model: Model, printer: SqlPrinter, check_types: bool) -> list[Arm]:
    arms: list[Arm] = []
    has_text = any(feature.kind == "text" for feature in model.used_features)
    levels = _MOST_LEVELS - has_text * printer.dialect.text_column_levels
    steps = lower(model, printer.options["flat"], levels, spare_guards=True)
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
    if check_types and guard and len(arms) > 1 and (lines := guard.lines(model, printer.operands)):
        arms.insert(0, Arm(0, lines, guard.answer, guard.comment))
    note = "Never true: it keeps the type of the result"
    arms[-1:-1] = [Arm(0, [printer.FALSE], text, note) for text in answers.setting_the_type()]
    return arms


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


def _check_size(text: str, model: Model, dialect: Dialect) -> None:
    size = len(text.encode())
    if dialect.most_bytes is not None and size > dialect.most_bytes:
        # With a margin, since the rules that pruning keeps may be the longer ones.
        leaves = max(1, int(0.8 * len(model.tree.leaves) * dialect.most_bytes / size))
        raise RulegenError(
            f"This SQL takes {size:,} bytes, and {dialect.title} accepts {dialect.most_bytes:,}. "
            f"Prune the tree first: rulegen prune RULES --max-leaves {leaves} -o OUT"
        )


TARGET = Target("sql", "SQL", {".sql": {}}, emit_sql)
