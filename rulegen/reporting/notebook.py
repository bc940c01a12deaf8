"""Results in notebooks: short, and with no script, since notebooks may strip those."""

from collections.abc import Iterable

from rulegen.ir.model import Model
from rulegen.present.blocks import Block
from rulegen.reporting.html import render
from rulegen.rules.rule_table import as_shown, rule_table
from rulegen.rules.show import plain_blocks

MOST_LINES = 100


def blocks_html(blocks: Iterable[Block]) -> str:
    return render("notebook.html.j2", blocks=list(blocks))


def model_html(model: Model) -> str:
    """What `show` prints."""
    return blocks_html(plain_blocks(rule_table(as_shown(model), model), "label", MOST_LINES))
