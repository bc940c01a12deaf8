"""A Python rule file as a tree."""

from collections.abc import Sequence

from rulegen.errors import RulegenError
from rulegen.importers.assembly import assemble
from rulegen.importers.files import LineError
from rulegen.importers.formulas import Test, infer_features
from rulegen.importers.generated import Comments
from rulegen.importers.python.expressions import Scope
from rulegen.importers.python.flow import Flow
from rulegen.importers.python.source import Source
from rulegen.importers.python.statements import Statements
from rulegen.ir.conditions import In
from rulegen.ir.tree import Tree
from rulegen.ir.verifier import check_tree


def read_python(
    text: str, name: str, function: str | None, feature_names: Sequence[str] | None
) -> Tree:
    source = Source(text)
    comments = Comments(text)
    chosen = source.function(function or comments.option("name"))
    positions = dict(enumerate(feature_names or ())) or source.names_by_position(chosen)
    if len(set(positions.values())) < len(positions):
        raise RulegenError(
            "Two positions have the same name. Give each its own with --feature-names."
        )
    statements = Statements(Scope(source, chosen, positions), comments)
    try:
        body = statements.of(chosen)
        features = infer_features(sorted(statements.tests, key=lambda test: test.line))
        features |= statements.scope.declared

        def lowering(test: Test, wanted: bool) -> In:
            feature = features[test.column]
            if not test.suits(feature.kind):
                raise LineError(
                    test.line,
                    f"{test.column!r} is tested as {test.kind} here, but as {feature.kind} "
                    "elsewhere. Compare it with values of one type.",
                )
            return In(test.column, test.values_where(wanted, feature))

        root = Flow(lowering).draft(body)
    except RecursionError:
        raise RulegenError("An expression in it nests too deeply. Split it up.") from None
    tree = assemble(root, features.values(), comments.origin(name, "Python"))
    if statements.classes:
        tree = tree.replace(task="classification", classes=statements.classes)
        check_tree(tree)
    return tree
