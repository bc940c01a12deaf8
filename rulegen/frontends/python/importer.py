"""Import a Python function that chooses an answer, or adds up points, as a model."""

import ast
from collections.abc import Sequence

from rulegen.errors import RulegenError, option
from rulegen.frontends.additive import USE_THE_MODEL, additive_model, unread_columns
from rulegen.frontends.assembly import assemble
from rulegen.frontends.python.cards import PythonCard, adds_up, without_keys
from rulegen.frontends.python.choices import Statements
from rulegen.frontends.python.control_flow import ControlFlow
from rulegen.frontends.python.expressions import Scope
from rulegen.frontends.python.parser import PythonSource
from rulegen.frontends.python.printed_trees import is_export_text, read_export_text
from rulegen.frontends.python.semantics import lower_function
from rulegen.frontends.python.surroundings import check_surroundings
from rulegen.frontends.source import GeneratedComments
from rulegen.ir.model import Model
from rulegen.ir.origin import Origin
from rulegen.ir.validate import validate
from rulegen.lower.plan import output_names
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
    return read_function(source, chosen, comments, name, feature_names)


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
    try:
        if "scoring" in (comments.options or ()) or adds_up(chosen):
            function_read = without_keys(chosen, unread_columns(comments))
            card = PythonCard(scope, comments)
            model = additive_model(card.returned(function_read), card.lowered, comments, origin)
        elif output_names(comments.option("output") or "label")[1:]:
            raise RulegenError(
                f"Code that gives several outputs of one tree is not read back. {USE_THE_MODEL}"
            )
        else:
            model = _read_tree(Statements(scope, comments), origin)
        check_surroundings(source, chosen, comments.options is not None)
    except RecursionError:
        raise RulegenError("An expression in it nests too deeply. Split it up.") from None
    return model.with_origin(defaults=tuple(sorted(scope.defaults)))


def _read_tree(statements: Statements, origin: Origin) -> Model:
    body = statements.of(statements.scope.function)
    (tree,), features = lower_function(statements, lambda test: [ControlFlow(test).build(body)])
    model = assemble(tree.nodes, features, origin)
    if statements.classes:
        model = model.replace(task="classification", classes=statements.classes)
        validate(model, overrides_anywhere=True)
    return model
