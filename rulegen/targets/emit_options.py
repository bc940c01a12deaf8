"""Check the options of `emit` against a model, and apply them to names."""

from rulegen.errors import RulegenError, option, unknown
from rulegen.ir.model import Model
from rulegen.ir.retyping import untyped
from rulegen.lower.plan import output_names
from rulegen.options import EmitOptions, with_defaults

DEFAULTS = with_defaults(EmitOptions, {})
# The types that a column can be said to have, and the kinds of feature that each can hold.
_COLUMN_TYPES = {"integer": ("number", "boolean"), "float": ("number",), "varchar": ("text",)}


def renamed(column: str, options: EmitOptions) -> str:
    """What a column of the model is called where the code runs."""
    return (options["rename"] or {}).get(column, column)


def column_types(model: Model, options: EmitOptions) -> dict[str, str]:
    """The types that the options give to the columns that the model tests."""
    given = options["column_type"] or {}
    return {f.name: given[f.name] for f in model.used_features if f.name in given and not f.opaque}


def recorded(options: EmitOptions, *names: str) -> dict[str, object]:
    """Those of the named options that differ from the default, for a file's header."""
    rename = dict(sorted((options["rename"] or {}).items())) or None
    output = ",".join(output_names(options["output"]))
    chosen: dict[str, object] = {**options, "rename": rename, "output": output}
    return {name: chosen[name] for name in names if chosen[name] != DEFAULTS.get(name)}


def check_emit_options(model: Model, options: EmitOptions) -> None:
    """Refuse options that do not suit the model or each other."""
    form = options["form"]
    if (form == "where") != (options["label"] is not None):
        raise RulegenError(
            f"{option('form', 'where')} and {option('label')} go together: give both or neither."
        )
    if form == "where" and output_names(options["output"]) != ("label",):
        raise RulegenError(
            f"{option('form', 'where')} selects rows by label. Leave out {option('output')}."
        )
    if form in ("select", "view") and not options["from_table"]:
        raise RulegenError(
            f"{option('form', form)} needs a table to read. Add {option('from_table', 'NAME')}."
        )
    answered = [column for sql in model.answer_exprs for column in sql.columns]
    columns = dict.fromkeys(
        [*(c for feature in model.features for c in feature.columns), *answered]
    )
    for name in [*(options["rename"] or ()), *(options["column_type"] or ())]:
        if name not in columns:
            raise unknown("column", name, columns)
    _check_column_types(model, options)
    owners: dict[str, str] = {}
    for name in [*(c for feature in model.used_features for c in feature.columns), *answered]:
        if (owner := owners.setdefault(renamed(name, options), name)) != name:
            raise RulegenError(
                f"{option('rename')} gives {owner!r} and {name!r} the same name. Give each its own."
            )


def _check_column_types(model: Model, options: EmitOptions) -> None:
    for given in (options["column_type"] or {}).values():
        if given not in _COLUMN_TYPES:
            raise unknown("column type", given, _COLUMN_TYPES)
    for name, given in column_types(model, options).items():
        kind = model.schema[name].kind
        if kind not in _COLUMN_TYPES[given] and name not in untyped(model):
            raise RulegenError(
                f"{option('column_type')} says that {name!r} is {given}, but the rules test it "
                f"for {kind} values. Leave that column out."
            )
