"""The columns that emitted SQL gives: one tree for each, whose leaves hold that column's value."""

import itertools
from collections.abc import Mapping

from rulegen.analysis.rules import rule_ids
from rulegen.analysis.wording import literal
from rulegen.backends.dialects import Dialect
from rulegen.backends.options import Options
from rulegen.backends.sql_literals import fits_as_name
from rulegen.errors import unknown
from rulegen.ir.nodes import Answer, Node
from rulegen.ir.outcomes import probabilities
from rulegen.ir.tree import Tree
from rulegen.passes.pipeline import optimized


def result_trees(tree: Tree, dialect: Dialect, options: Options) -> list[tuple[str, Tree]]:
    """Each with its column's name, which is empty where the form names none."""
    if options.output == "probabilities":
        shares = {leaf: probabilities(tree, tree.nodes[leaf]) for leaf in tree.leaves}
        results = []
        for place, name in enumerate(_probability_columns(tree, dialect)):
            column = {leaf: row[place] for leaf, row in shares.items() if row}
            results.append((name, _simpler(tree, column, options)))
        return results
    if options.form == "where":
        label = find_label(tree, options.label)
        chosen = {leaf: int(tree.nodes[leaf].answer == label) for leaf in tree.leaves}
        return [("", _simpler(tree, chosen, options))]
    name = "prediction" if options.output == "label" else "rule"
    if options.form == "select" and options.name != Options().name:
        name = options.name
    if options.output == "rule":
        tree = answering(tree, rule_ids(tree))
    return [(name if options.form in ("select", "view") else "", tree)]


def find_label(tree: Tree, label: Answer | None) -> Answer:
    """The answer that a user means, who on the command line can only type text."""
    labels = list(dict.fromkeys([*tree.classes, *tree.answers()]))
    for known in labels:
        spellings = [known] if isinstance(known, str) else [known, str(known), literal(known)]
        if label in spellings or (isinstance(known, bool) and label == str(known).lower()):
            return known
    raise unknown("label", label, labels)


def _probability_columns(tree: Tree, dialect: Dialect) -> list[str]:
    """A label that cannot be part of a distinct name there gives way to its position."""
    names: dict[str, str] = {}
    for place, label in enumerate(tree.classes):
        numbered = (f"probability_{'_' * extra}{place}" for extra in itertools.count())
        for name in itertools.chain([f"probability_{label}"], numbered):
            if fits_as_name(name, dialect) and name.lower() not in names:
                names[name.lower()] = name
                break
    return list(names.values())


def _simpler(tree: Tree, answers: Mapping[int, Answer | None], options: Options) -> Tree:
    """Leaves that differ in the tree may agree in one column."""
    changed = answering(tree, answers)
    return optimized(changed, "label") if options.optimize else changed


def answering(tree: Tree, answers: Mapping[int, Answer | None]) -> Tree:
    """The same splits, with these answers by leaf position."""
    nodes = tuple(
        Node(node.conditions, answers.get(index), override=node.override)
        for index, node in enumerate(tree.nodes)
    )
    return tree.replace(nodes=nodes, task=None, classes=(), optimized_for=None, literals=None)
