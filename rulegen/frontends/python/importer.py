"""Import a Python function that chooses an answer, or adds up points, as a model."""

import ast
from collections.abc import Sequence
from itertools import compress

from rulegen.errors import RulegenError, option
from rulegen.frontends.additive import additive_model, outputs_named, unread_columns
from rulegen.frontends.assembly import assemble
from rulegen.frontends.python.cards import PythonCard, adds_up
from rulegen.frontends.python.choices import Statements
from rulegen.frontends.python.control_flow import ControlFlow
from rulegen.frontends.python.expressions import Scope
from rulegen.frontends.python.nodes import assignment, is_loaded, stored_names, walk
from rulegen.frontends.python.parser import PythonSource
from rulegen.frontends.python.printed_trees import is_export_text, read_export_text
from rulegen.frontends.python.semantics import lower_function
from rulegen.frontends.python.surroundings import check_surroundings
from rulegen.frontends.source import GeneratedComments, refusing_deep_nesting
from rulegen.ir.model import Model
from rulegen.ir.origin import Origin, Qualifier
from rulegen.ir.validate import validate
from rulegen.options import LoadOptions, as_list


def read(text: str, name: str, options: LoadOptions) -> Model:
    function, feature_names = options.get("function"), as_list(options.get("feature_names"))
    if is_export_text(text):
        return read_export_text(text, name)
    if "def score(input):" in text and "def add_vectors(" in text:
        raise RulegenError(
            "It is a forest as m2cgen writes one, which is not read. Import the fitted model."
        )
    source = PythonSource(text)
    comments = GeneratedComments(text)
    chosen = source.function(function or comments.option("name"))
    outputs = outputs_named(comments)
    unread = unread_columns(comments) if comments.is_sum else None
    if unread or (unread is None and outputs[1:]):
        _keep_columns(chosen, unread)
    model = read_function(source, chosen, comments, name, feature_names)
    return model.with_origin(outputs=outputs) if outputs[1:] else model


def _keep_columns(function: ast.FunctionDef, unread: set[str] | None) -> None:
    """Cut from emitted code the `unread` keys that it returns, and what only they need.

    For None, it returns the label alone, or else its first column.
    """
    for node in walk(function):
        if (
            isinstance(node, ast.Return)
            and isinstance(given := node.value, ast.Dict)
            and given.keys
        ):
            keys = [getattr(key, "value", None) for key in given.keys]
            if unread is None:
                node.value = dict(zip(keys, given.values)).get("prediction", given.values[0])
                continue
            kept = [key not in unread for key in keys]
            given.keys, given.values = (
                [*compress(given.keys, kept)],
                [*compress(given.values, kept)],
            )
    needed = set[str]()
    for statement in function.body[::-1]:
        stored = stored_names(statement)
        if stored and needed.isdisjoint(stored):
            function.body.remove(statement)
        else:
            needed |= {node.id for node in walk(statement) if is_loaded(node)}
    for node in walk(function):
        for block in (node.body, node.orelse) if isinstance(node, ast.If) else ():
            for at, statement in enumerate(block):
                if (assigned := assignment(statement)) and assigned[0] not in needed:
                    block[at] = ast.copy_location(ast.Pass(), statement)


@refusing_deep_nesting()
def read_function(
    source: PythonSource,
    chosen: ast.FunctionDef,
    comments: GeneratedComments,
    name: str,
    feature_names: Sequence[str],
) -> Model:
    positions = dict(enumerate(feature_names)) or source.names_by_position(chosen)
    if len(set(positions.values())) < len(positions):
        raise RulegenError(
            f"Two positions have the same name. Give each its own with {option('feature_names')}."
        )
    scope, origin = Scope(source, chosen, positions), comments.origin(name, "Python")
    if comments.is_sum or adds_up(chosen):
        card = PythonCard(scope, comments)
        model = additive_model(card.returned(chosen), card.lowered, comments, origin)
    else:
        model = _read_tree(Statements(scope, comments), origin)
    check_surroundings(source, chosen, comments.options is not None)
    rows = sorted(scope.row_of.items()) if scope.parameters[1:] else ()
    qualifiers = tuple(Qualifier(x, row, str(scope.parameters.index(row))) for x, row in rows)
    return model.with_origin(defaults=tuple(sorted(scope.defaults)), qualifiers=qualifiers)


def _read_tree(statements: Statements, origin: Origin) -> Model:
    body = statements.of(statements.scope.function)
    (tree,), features = lower_function(statements, lambda test: [ControlFlow(test).build(body)])
    model = assemble(tree.nodes, features, origin)
    if statements.classes:
        model = model.replace(task="classification", classes=statements.classes)
        model = model.with_origin(outputs=("probabilities",))
        validate(model, overrides_anywhere=True)
    return model
