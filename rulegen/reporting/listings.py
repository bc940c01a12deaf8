"""The emitted code: to copy, and to run in the page."""

from typing import get_args

from msgspec import Struct
from msgspec.structs import replace

from rulegen.errors import RulegenError, flag
from rulegen.ir.model import Model
from rulegen.ir.schema import Feature
from rulegen.lower.plan import plan
from rulegen.options import EmitOptions, TargetName, with_defaults
from rulegen.rules.projection import member
from rulegen.syntax.dialects import DIALECTS
from rulegen.targets.emit_options import DEFAULTS
from rulegen.targets.javascript import emit_javascript
from rulegen.targets.targets import Target, find_target

# With more, a copy in every dialect and compiled language would be most of the file.
MOST_RULES_FOR_EVERY_DIALECT = 500


class Listing(Struct, frozen=True):
    """`note` says why there is no `code`, or what to know before using it."""

    title: str
    file: str
    code: str
    note: str


def listings(model: Model, dialect: str | None) -> dict[str, Listing]:
    """By language or dialect. The model is written as it is."""

    def listing(target: Target, title: str, dialect: str | None = None, note: str = "") -> Listing:
        # A Java file is named after its class.
        file = f"rules{next(iter(target.extensions))}".replace("rules.java", "Rules.java")
        try:
            options = with_defaults(EmitOptions, {"dialect": dialect})
            return Listing(title, file, target.code(plan(model, "label", False), options), note)
        except RulegenError as refusal:
            return Listing(title, file, "", str(refusal))

    found, is_large = dict[str, Listing](), model.n_leaves > MOST_RULES_FOR_EVERY_DIALECT
    for name in get_args(TargetName):
        target = find_target(name)
        if is_large and name in ("java", "c", "go"):
            note = f"For so large a model, use: rulegen emit RULES {flag('to')} {name}"
            found[name] = Listing(target.title, "", "", note)
        elif name != "sql":
            found[name] = listing(target, target.title)
    if dialect not in DIALECTS and is_large:
        note = f"For the SQL of so large a model, make the report again with {flag('dialect')}."
        return found | {"sql": Listing("SQL", "rules.sql", "", note)}
    for each in [DIALECTS[dialect]] if dialect in DIALECTS else DIALECTS.values():
        note = "" if each.runs else f"Untested: rulegen's SQL has never been run on {each.title}."
        found[each.name] = listing(find_target("sql"), each.title, each.name, note)
    return found


def features_to_try(model: Model, has_javascript: bool) -> tuple[Feature, ...]:
    """If the page cannot run the rules, each SQL expression is one more column of the form."""
    if has_javascript:
        return model.features
    return tuple(replace(each, expr=None) if each.opaque else each for each in model.features)


def router(model: Model, features: tuple[Feature, ...]) -> str:
    """JavaScript that gives the position of a row's leaf."""
    positions = member(model, 0, int)
    return emit_javascript(plan(Model(features, positions.trees), "label", False), DEFAULTS)
