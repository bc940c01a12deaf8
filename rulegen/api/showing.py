"""`rulegen.show`."""

from collections.abc import Callable

from rulegen.analysis.diagrams import graphviz, mermaid
from rulegen.analysis.layout import as_json, as_text
from rulegen.analysis.listing import outline_text, rule_blocks, rules_json
from rulegen.api.arguments import require_tree
from rulegen.collector import collector_paused
from rulegen.errors import unknown
from rulegen.ir.outcomes import Output, check_output
from rulegen.ir.tree import Tree
from rulegen.passes.pipeline import optimized

_PRINTERS: dict[str, Callable[[Tree, str, bool], str]] = {
    "rules": lambda tree, output, brief: as_text(rule_blocks(tree, output, brief)),
    "tree": outline_text,
    "json": lambda tree, output, _: as_json(rules_json(tree, output)),
    "mermaid": mermaid,
    "graphviz": graphviz,
}


@collector_paused()
def show(
    tree: Tree,
    *,
    format: str = "rules",
    output: Output = "label",
    optimize: bool = True,
    all: bool = False,
) -> str:
    """The rules as text: flat "rules", an indented "tree", "json", "mermaid" or "graphviz".

    A long list of values is cut short, except in JSON or with `all`.
    """
    require_tree(tree)
    if format not in _PRINTERS:
        raise unknown("format", format, _PRINTERS)
    check_output(tree, output)
    return _PRINTERS[format](optimized(tree, output) if optimize else tree, output, not all)
