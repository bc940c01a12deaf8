"""The SQL target: CASE expressions, in the form that they are deployed in."""

import itertools
import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from rulegen.errors import RulegenError, option
from rulegen.ir.model import Model
from rulegen.lower.formulas import Formulas
from rulegen.lower.plan import Plan, output_names
from rulegen.options import EmitOptions
from rulegen.syntax import sql_literals
from rulegen.syntax.dialects import Dialect
from rulegen.syntax.header import header_lines
from rulegen.syntax.indenting import Text, laid_out
from rulegen.syntax.sql_literals import fits_as_name, qualified
from rulegen.syntax.wording import find_label
from rulegen.targets.emit_options import DEFAULTS, column_types, recorded, renamed
from rulegen.targets.identifiers import PLAIN_NAME
from rulegen.targets.sql_limits import (
    TooLarge,
    check_length,
    check_operands,
    check_width,
    size_notes,
)
from rulegen.targets.sql_terms import SqlWriter
from rulegen.targets.targets import Target
from rulegen.targets.templates import render


def fitting_names(wanted: Sequence[str], dialect: Dialect) -> list[str]:
    """A label that cannot be part of a distinct name there gives way to its position."""
    names, places = dict[str, str](), Counter[str]()
    for own in wanted:
        stem = own.partition("_")[0]
        numbered = (f"{stem}_{'_' * extra}{places[stem]}" for extra in itertools.count())
        for name in itertools.chain([own], numbered):
            if fits_as_name(name, dialect) and name.lower() not in names:
                names[name.lower()] = name
                break
        places[stem] += 1
    return list(names.values())


def _result_names(plan: Plan, dialect: Dialect, options: EmitOptions) -> list[str]:
    """A lone column has no name, unless the form needs one."""
    wanted, form = [column.name for column in plan.columns], options["form"]
    if plan.keys:
        return fitting_names(wanted, dialect)
    if is_query(options) and form != "view" and options["name"] != DEFAULTS["name"]:
        return [options["name"]]
    return wanted if is_query(options) else [""]


def is_query(options: EmitOptions) -> bool:
    """Whether the SQL has a FROM of its own. A dbt macro of several outputs is given its table."""
    if options["form"] == "dbt":
        return bool(options["from_table"] or output_names(options["output"])[1:])
    return options["form"] in ("select", "view")


class _Layer(NamedTuple):
    """Named values, in the pieces that `Dialect.lateral` and the templates put together."""

    names: str
    values: str
    unnamed: str
    arrays: str
    entries: str

    @classmethod
    def of(cls, layer: Mapping[str, str], writer: SqlWriter) -> "_Layer":
        named = [f"{text} AS {name}" for name, text in layer.items()]
        entries = [
            patterns[writer.types[name]].format(name=name, value=text, at=at)
            for at, (name, text) in enumerate(layer.items())
            if (patterns := writer.dialect.lateral_entries)
        ]
        lists = named, layer.values(), [f"ARRAY[{text}]" for text in layer.values()], entries
        return cls(", ".join(layer), *("\n  " + ",\n  ".join(x) + "\n" for x in lists))


_RECORDED = ("dialect", "output", "name", "form", "label", "from_table", "table_alias", "rename")
_TYPES_NOTE = "Assumes that the columns have the types in column_type."
_JINJA_ACTS_ON = re.compile(r"\{(?=[{%#])|\r")


def emit_sql(plan: Plan, options: EmitOptions) -> str:
    _check_names(options)
    try:
        return _statement(plan, options)
    except TooLarge as refusal:
        if options["form"] not in ("select", "where") and _fits_as_select(plan, options):
            raise RulegenError(
                f"{refusal.cause} It fits as a query, with {option('form', 'select')} and "
                f"{option('from_table', 'TABLE')}. Or make the model smaller with: "
                + refusal.pruning
            ) from None
        raise


def _fits_as_select(plan: Plan, options: EmitOptions) -> bool:
    try:
        return bool(_statement(plan, {**options, "form": "select", "from_table": "t"}))
    except RulegenError:
        return False


def _statement(plan: Plan, options: EmitOptions) -> str:
    model, terms = plan.model, plan.terms
    if options["form"] == "where":
        model.require_constant_answers(option("form", "where"))
        if model.is_additive and not model.classes:
            raise RulegenError(
                f"{option('form', 'where')} selects rows by label, and this model has none."
            )
        terms = [Formulas(model).has_label(find_label(model, options["label"]))]
    writer = SqlWriter(model, terms, options)
    dialect = writer.dialect
    names = _result_names(plan, dialect, options)
    # The table has at least the columns that the rules read.
    read = {renamed(name, options) for f in writer.tested.used_features for name in f.columns}
    check_width(len(names) + len(read) * is_query(options), dialect, options["form"] == "view")
    if dialect.aliases_shadow_columns and (clash := read.intersection(names)):
        raise RulegenError(
            f"{dialect.title} would read the result {min(clash)!r} in place of the column of that "
            f"name. Give the column another with {option('rename', 'OLD NEW')}."
        )
    if is_query(options):
        shared, texts = writer.joined() if dialect.lateral_entries else writer.layered("_r")
    else:
        shared, texts = [], writer.expressions()
    is_ambiguous = not {*map(str.lower, read)}.isdisjoint(dialect.lateral_columns.split())
    if shared and is_ambiguous and not options["table_alias"]:
        return _statement(plan, options | {"table_alias": "t"})
    layers = [
        {name: laid_out(text, "  ") for name, text in part}
        for layer in shared
        for part in _parts([*layer.items()], dialect.most_stored_columns)
    ]
    columns = [laid_out(text, "  " * is_query(options)) for text in texts]
    expressions = [*columns, *(text for layer in layers for text in layer.values())]
    check_operands(expressions, model, dialect)
    settings, notes = recorded(options, *_RECORDED), _notes(model, dialect)
    if options["form"] == "dbt" and is_query(options) and not options["from_table"]:
        notes.append(f'It is a whole SELECT. Give it a table: {options["name"]}(ref("TABLE")).')
    if types := column_types(model, options):
        settings["column_type"] = types
        notes.append(_TYPES_NOTE)
    quoted = (sql_literals.identifier(name, dialect) if name else "" for name in names)
    inert = _hidden_from_jinja if options["form"] == "dbt" else str
    rendered = partial(
        render,
        f"sql/{options['form']}.sql.j2",
        options["templates"],
        dialect=dialect,
        name=options["name"],
        is_macro=not options["from_table"],
        view=qualified(options["name"], dialect) if options["form"] == "view" else "",
        table=_table(options, dialect),
        alias=options["table_alias"] or ("t" if layers else None),
        layers=[_Layer(*map(inert, _Layer.of(layer, writer))) for layer in layers],
        results=[*zip(map(inert, columns), map(inert, quoted))],
    )
    text = rendered(header=header_lines(model, settings, notes))
    if more := size_notes(len(text.encode()), model, dialect):
        text = rendered(header=header_lines(model, settings, [*notes, *more]))
    check_length(text, model, dialect, options["form"] == "view")
    return text


def _parts(layer: list[tuple[str, Text]], most: int | None) -> list[list[tuple[str, Text]]]:
    """A layer is a subquery, so it too may have only so many columns."""
    return [layer[at : at + most] for at in range(0, len(layer), most)] if most else [layer]


def _table(options: EmitOptions, dialect: Dialect) -> str:
    name = options["from_table"]
    if options["form"] == "dbt" and is_query(options):
        return f"{{{{ ref({json.dumps(name)}) }}}}" if name else "{{ relation }}"
    return qualified(name, dialect) if name else ""


def _hidden_from_jinja(sql: str) -> str:
    return _JINJA_ACTS_ON.sub(lambda at: f"{{{{ {at[0]!r} }}}}", sql)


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
        "table_alias": options["table_alias"],
        "name": options["form"] == "dbt" and options["name"],
    }
    for keyword, name in bare.items():
        if name and not PLAIN_NAME.fullmatch(name):
            raise RulegenError(f"{option(keyword)} must be letters, digits and _, not {name!r}.")


TARGET = Target("sql", "SQL", {".sql": {}}, emit_sql)
