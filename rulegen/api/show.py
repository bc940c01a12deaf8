"""`rulegen.show`."""

from collections.abc import Callable

from rulegen.api.arguments import public
from rulegen.collector import collector_paused
from rulegen.errors import RulegenError
from rulegen.ir.model import Model
from rulegen.ir.outputs import Output, check_output
from rulegen.options import ShowFormat
from rulegen.present.blocks import DEFAULT_WIDTH, as_json, as_markdown, as_text
from rulegen.rules.rule_table import as_shown, rule_table
from rulegen.rules.show import plain_blocks, rules_csv, rules_json, sql_blocks


@public
@collector_paused()
def show(
    model: Model,
    *,
    format: ShowFormat = "rules",
    output: Output = "label",
    optimize: bool = True,
    all: bool = False,
    width: int = DEFAULT_WIDTH,
) -> str:
    """Describe a model's rules.

    Args:
        model: The model.
        format: Rules in plain words (as text or Markdown) or in SQL, an indented tree, CSV, JSON,
            or a flowchart.
        output: Whether each rule gives its label or its probabilities.
        optimize: Shrink the model first, which never changes an answer.
        all: Give every value of a long list, every digit, and every tree of a large ensemble.
        width: The number of characters at which plain rules are wrapped.

    Returns:
        The text that `rulegen show` prints.

    Example:
        >>> golf = rulegen.load("samples/emitted/golf.json")
        >>> rulegen.show(golf, optimize=False).splitlines()[0]
        '5 rules and 4 tests for Decision.'
    """
    check_output(model, output)
    if width < 1:
        raise RulegenError(f"width must be 1 or more, not {width}.")
    shown, brief = as_shown(model, output) if optimize else model, not all
    if format in ("tree", "mermaid", "graphviz"):
        from rulegen.rules.diagrams import graphviz, mermaid, outline_text

        draw = {"tree": outline_text, "mermaid": mermaid, "graphviz": graphviz}[format]
        return draw(shown, output, brief)
    # A program that reads CSV or JSON needs every value.
    table = rule_table(
        shown, model, output, brief and format not in ("csv", "json"), all or format == "csv"
    )
    printers: dict[str, Callable[[], str]] = {
        "rules": lambda: as_text(plain_blocks(table, output), width),
        "markdown": lambda: as_markdown(plain_blocks(table, output)),
        "sql": lambda: as_text(sql_blocks(table, output, brief)),
        "csv": lambda: rules_csv(table, output),
        "json": lambda: as_json(rules_json(table, output)),
    }
    return printers[format]()
