"""SQL: CASE expressions, in the form that they are deployed in."""

import re
from typing import NamedTuple

from rulegen.backends import sql_literals, sql_type_guard
from rulegen.backends.dialects import Dialect, find_dialect
from rulegen.backends.header import header_lines, remark
from rulegen.backends.lowering import Present, lower
from rulegen.backends.names import PLAIN_NAME
from rulegen.backends.options import Options
from rulegen.backends.rendering import render
from rulegen.backends.sql_answers import Answers
from rulegen.backends.sql_conditions import SqlSpeller
from rulegen.backends.sql_results import result_trees
from rulegen.errors import RulegenError
from rulegen.ir.conditions import Condition, In, nesting
from rulegen.ir.tree import Tree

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


def emit_sql(tree: Tree, options: Options, check_types: bool = True) -> str:
    """Leave out `check_types` only where the columns are known to hold the right kinds."""
    dialect = find_dialect(options.dialect)
    if dialect.columns_shadow_booleans and {"true", "false"} & {*map(str.lower, tree.schema)}:
        dialect = dialect._replace(booleans=("0", "1"))
    _check_names(options)
    _check_brackets(tree, dialect)
    speller = SqlSpeller(tree, dialect, options)
    results = [
        (_arms(part, speller, check_types), sql_literals.identifier(name, dialect) if name else "")
        for name, part in result_trees(tree, dialect, options)
    ]
    text = render(
        f"sql/{options.form}.sql.j2",
        options.templates,
        header=header_lines(tree, options.recorded(*_RECORDED), _notes(tree, dialect)),
        dialect=dialect,
        name=options.name,
        view=qualified(options.name, dialect) if options.form == "view" else "",
        table=qualified(options.from_table, dialect) if options.from_table else "",
        alias=options.table_alias,
        results=results,
        hide_from_jinja=lambda sql: _JINJA_ACTS_ON.sub(lambda at: f"{{{{ {at[0]!r} }}}}", sql),
    )
    _check_size(text, tree, dialect)
    return text


def qualified(name: str, dialect: Dialect) -> str:
    """The name of a table or view, in which dots part the schema from the rest."""
    return ".".join(sql_literals.identifier(part, dialect) for part in name.split("."))


def _arms(tree: Tree, speller: SqlSpeller, check_types: bool) -> list[Arm]:
    arms: list[Arm] = []
    has_text = any(feature.kind == "text" for feature in tree.used_features)
    levels = _MOST_LEVELS - has_text * speller.dialect.text_column_levels
    steps = lower(tree, speller.options.flat, levels, spare_guards=True)
    answers = Answers(tree, speller.dialect)
    for depth, condition, leaf, present, _ in steps:
        lines = [] if condition is None else _lines(condition, present, speller)
        if leaf is None:
            arms.append(Arm(depth, lines, "", ""))
        else:
            node = tree.nodes[leaf]
            arms.append(Arm(depth, lines, answers.text(node), remark(node)))
        if condition is None:
            _drop_empty_case(arms)
    guard = sql_type_guard.GUARDS.get(speller.dialect.name)
    if check_types and guard and len(arms) > 1 and (lines := guard.lines(tree, speller.operands)):
        arms.insert(0, Arm(0, lines, guard.answer, guard.comment))
    note = "Never true: it keeps the type of the result"
    arms[-1:-1] = [Arm(0, [speller.FALSE], text, note) for text in answers.setting_the_type()]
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


def _lines(condition: Condition, present: Present, speller: SqlSpeller) -> list[str]:
    """A long AND or OR has one part a line."""
    text, operator = speller.condition(condition, present)
    short = len(text) <= _LONGEST_LINE or speller.options.flat
    if short or isinstance(condition, In) or len(condition.parts) > _MOST_LINES:
        return [text]
    phrases = [speller.condition(part, present) for part in condition.parts]
    first, *others = [f"({text})" if inner else text for text, inner in phrases]
    return [first, *(f"{operator} {text}" for text in others)]


def _notes(tree: Tree, dialect: Dialect) -> list[str]:
    notes = [dialect.note]
    if not dialect.runs:
        notes.append(f"Follows the documentation of {dialect.title}, but is not tested on it.")
    if dialect.name == "mysql" and any(f.kind == "date" for f in tree.used_features):
        notes.append("On MariaDB, a TIMESTAMP column needs a UTC session.")
    return notes


def _check_names(options: Options) -> None:
    # An alias stays bare, so that the engine folds its case as it does in the user's own FROM.
    bare = {"--table-alias": options.table_alias, "--name": options.form == "dbt" and options.name}
    for option, name in bare.items():
        if name and not PLAIN_NAME.fullmatch(name):
            raise RulegenError(f"{option} must be letters, digits and _, not {name!r}.")


def _check_brackets(tree: Tree, dialect: Dialect) -> None:
    if dialect.most_brackets is None:
        return
    deepest = max(map(nesting, tree.conditions()), default=0)
    if deepest > dialect.most_brackets:
        raise RulegenError(
            f"A condition nests AND and OR {deepest} deep, and {dialect.title} can parse "
            f"{dialect.most_brackets}. Split it into several rules."
        )


def _check_size(text: str, tree: Tree, dialect: Dialect) -> None:
    size = len(text.encode())
    if dialect.most_bytes is not None and size > dialect.most_bytes:
        # With a margin, since the rules that pruning keeps may be the longer ones.
        leaves = max(1, int(0.8 * len(tree.leaves) * dialect.most_bytes / size))
        raise RulegenError(
            f"This SQL takes {size:,} bytes, and {dialect.title} accepts {dialect.most_bytes:,}. "
            f"Prune the tree first: rulegen prune RULES --max-leaves {leaves} -o OUT"
        )
