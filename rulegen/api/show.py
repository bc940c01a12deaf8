"""`rulegen.show`."""

from collections.abc import Callable

from rulegen.analysis.blocks import as_json, as_text
from rulegen.analysis.diagrams import graphviz, mermaid
from rulegen.analysis.show import outline_text, rule_blocks, rules_json
from rulegen.api.arguments import require_model
from rulegen.collector import collector_paused
from rulegen.errors import unknown
from rulegen.ir.model import Model
from rulegen.ir.outputs import Output, check_output
from rulegen.passes.manager import optimized

_PRINTERS: dict[str, Callable[[Model, str, bool], str]] = {
    "rules": lambda model, output, brief: as_text(rule_blocks(model, output, brief)),
    "tree": outline_text,
    "json": lambda model, output, _: as_json(rules_json(model, output)),
    "mermaid": mermaid,
    "graphviz": graphviz,
}


@collector_paused()
def show(
    model: Model,
    *,
    format: str = "rules",
    output: Output = "label",
    optimize: bool = True,
    all: bool = False,
) -> str:
    """The rules as text: flat "rules", an indented "tree", "json", "mermaid" or "graphviz".

    A long list of values is cut short, except in JSON or with `all`.
    """
    require_model(model)
    if format not in _PRINTERS:
        raise unknown("format", format, _PRINTERS)
    check_output(model, output)
    return _PRINTERS[format](optimized(model, output) if optimize else model, output, not all)
