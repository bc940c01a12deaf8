"""Trees and diffs in notebooks: short, and with no script, since notebooks may strip those."""

from itertools import islice

from rulegen.analysis.comparison import Diff
from rulegen.analysis.leaves import count_notes
from rulegen.analysis.rules import rule_ids
from rulegen.analysis.verdict import MOST_LISTED, diff_blocks
from rulegen.analysis.wording import describe_assumptions, describe_size
from rulegen.ir.tree import Tree
from rulegen.passes.pipeline import optimized
from rulegen.reporting.html import render
from rulegen.reporting.outline import Palette, outline

MOST_LINES = 150


def tree_html(tree: Tree) -> str:
    """The rules that `show` lists, as a tree that folds."""
    shown = optimized(tree)
    lines = list(islice(outline(shown, Palette(shown), brief=True), MOST_LINES))
    return render(
        "notebook_tree.html.j2",
        tree=shown,
        size=describe_size(shown),
        leaves=tree.n_rules,
        lines=lines,
        ids=rule_ids(shown),
        more=sum(
            leaf > lines[-1].node and shown.nodes[leaf].answer is not None for leaf in shown.leaves
        ),
        notes=[*describe_assumptions(shown), *count_notes(shown)],
    )


def diff_html(diff: Diff) -> str:
    return render("notebook_diff.html.j2", blocks=list(diff_blocks(diff, MOST_LISTED)))
