"""`rulegen.show`."""

from collections.abc import Callable

from rulegen.analysis.blocks import as_json, as_text
from rulegen.analysis.diagrams import graphviz, mermaid
from rulegen.analysis.show import outline_text, rule_blocks, rules_json
from rulegen.api.arguments import public
from rulegen.collector import collector_paused
from rulegen.ir.model import Model
from rulegen.ir.outputs import Output, check_output
from rulegen.options import ShowFormat
from rulegen.passes.manager import optimized

_PRINTERS: dict[str, Callable[[Model, str, bool], str]] = {
    "rules": lambda model, output, brief: as_text(rule_blocks(model, output, brief)),
    "tree": outline_text,
    "json": lambda model, output, _: as_json(rules_json(model, output)),
    "mermaid": mermaid,
    "graphviz": graphviz,
}


@public
@collector_paused()
def show(
    model: Model,
    *,
    format: ShowFormat = "rules",
    output: Output = "label",
    optimize: bool = True,
    all: bool = False,
) -> str:
    """Describe a model's rules.

    Args:
        model: The model.
        format: Flat rules, an indented tree, JSON, or a flowchart.
        output: Whether each rule gives its label or its probabilities.
        optimize: Shrink the model first, which never changes an answer.
        all: List every value of a long list.

    Returns:
        The text that `rulegen show` prints.

    Example:
        >>> golf = rulegen.load("samples/emitted/golf.json")
        >>> rulegen.show(golf, optimize=False).splitlines()[0]
        '5 rules and 4 tests for Decision.'
    """
    check_output(model, output)
    return _PRINTERS[format](optimized(model, output) if optimize else model, output, not all)
