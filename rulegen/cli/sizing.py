"""What `train` and `prune` share: the options that size a tree, and the plot and summary of it."""

from pathlib import Path

import click

from rulegen.cli.options import Option, option_group, task_option
from rulegen.errors import RulegenError
from rulegen.ir.tree import Tree
from rulegen.outputs import write_lines
from rulegen.pruning.options import RISKS, SELECTIONS


def _count(name: str, text: str) -> Option:
    return click.option(name, type=int, metavar="N", help=text)


def _amount(name: str, text: str) -> Option:
    return click.option(name, type=float, metavar="X", help=text)


def _plot_path(_context: object, _option: object, path: Path | None) -> Path | None:
    if path and path.suffix.lower() not in (".png", ".pdf"):
        raise click.BadParameter("name a .png or .pdf file.")
    return path


sizing_options = option_group(
    task_option(),
    click.option("--weight", metavar="COL", help="The column of row weights."),
    click.option(
        "--class-weight", type=click.Choice(["balanced"]), help="Give every class equal weight."
    ),
    _count("--max-depth", "At most N tests in a row."),
    _count("--max-leaves", "The best tree of at most N rules."),
    _count("--max-nodes", "At most N nodes, largest gain first."),
    _count("--min-samples-split", "Split only nodes of N rows or more."),
    _count("--min-samples-leaf", "Leave at least N rows in every leaf."),
    _amount("--min-gain", "Split only to lower the tree's impurity by X or more."),
    _amount("--min-impurity", "Split only nodes of impurity X or more."),
    _amount("--min-std-ratio", "Stop below X times the label's standard deviation."),
    _amount("--alpha", "Cost-complexity: the price of a leaf."),
    click.option("--risk", type=click.Choice(RISKS), help="What alpha is weighed against."),
    _count("--folds", "Folds of cross-validation."),
    click.option("--select", type=click.Choice(SELECTIONS), help="How the folds choose alpha."),
    click.option("--validation", type=Path, metavar="DATA", help="Rows to prune against."),
    _amount("--holdout", "Prune against this share of the rows, held out."),
    _amount("--confidence", "Pessimistic: lower prunes more (default: 0.25)."),
    click.option(
        "--plot", type=Path, metavar="FILE", callback=_plot_path, help="Draw the pruning curve."
    ),
    _count("--seed", "For drawing folds (default: 0)."),
    _count("--threads", "Default: one for each core."),
)


def plot_file(tree: Tree, path: Path | None) -> dict[Path, bytes]:
    if path is None:
        return {}
    if not tree.origin.curve:
        raise RulegenError("--plot draws the path of cost-complexity pruning. Choose that method.")
    from rulegen.pruning.plot import plot

    return {path: plot(tree, path.suffix[1:].lower())}


def write_summary(lines: list[str], saved: bool) -> None:
    write_lines(lines if saved else [*lines, "Nothing was saved; -o FILE does that."])
