"""The emitted code: to copy, and to run in the page."""

from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace

from rulegen.codegen.emit_options import EmitOptions
from rulegen.codegen.javascript import emit_javascript
from rulegen.codegen.python import emit_python
from rulegen.codegen.sql import emit_sql
from rulegen.errors import RulegenError
from rulegen.ir.model import Model
from rulegen.ir.tree import Node
from rulegen.syntax.dialects import DIALECTS, find_dialect

# With more, eight copies of the SQL would be most of the file.
MOST_RULES_FOR_EVERY_DIALECT = 500

_Emitter = Callable[[Model, EmitOptions], str]


class Listing(Struct, frozen=True):
    """`note` says why there is no `code`, or what to know before using it."""

    title: str
    file: str
    code: str
    note: str


def listings(model: Model, dialect: str | None) -> dict[str, Listing]:
    """By language or dialect. The tree is written as it is."""

    def listing(
        title: str, file: str, emit: _Emitter, dialect: str = "", note: str = ""
    ) -> Listing:
        try:
            return Listing(title, file, emit(model, EmitOptions(dialect or None)), note)
        except RulegenError as refusal:
            return Listing(title, file, "", str(refusal))

    found = {
        "python": listing("Python", "rules.py", emit_python),
        "javascript": listing("JavaScript", "rules.js", emit_javascript),
    }
    if dialect is None and model.n_rules > MOST_RULES_FOR_EVERY_DIALECT:
        note = "For the SQL of so many rules, make the report again with --dialect."
        return found | {"sql": Listing("SQL", "rules.sql", "", note)}
    for each in DIALECTS.values() if dialect is None else [find_dialect(dialect)]:
        note = "" if each.runs else f"Untested: rulegen's SQL has never been run on {each.title}."
        found[each.name] = listing(each.title, "rules.sql", emit_sql, each.name, note)
    return found


def router(model: Model) -> str:
    """JavaScript that gives the position of a row's leaf. An opaque test is one more column."""
    nodes = [
        Node(node.conditions, None if node.conditions else index)
        for index, node in enumerate(model.tree.nodes)
    ]
    features = tuple(replace(feature, opaque=None) for feature in model.features)
    return emit_javascript(Model.of(features, tuple(nodes)), EmitOptions())
