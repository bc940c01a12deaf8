"""Trees and diffs in notebooks: short, and with no script, since notebooks may strip those."""

from itertools import islice

from rulegen.analysis.diff_report import MOST_LISTED, Diff, diff_blocks
from rulegen.analysis.rules import rule_ids
from rulegen.analysis.show import count_notes
from rulegen.ir.model import Model
from rulegen.passes.manager import optimized
from rulegen.reporting.html import render
from rulegen.reporting.tree_view import Palette, outline
from rulegen.syntax.wording import describe_assumptions, describe_size

MOST_LINES = 150


def model_html(model: Model) -> str:
    """The rules that `show` lists, as a tree that folds."""
    shown = optimized(model)
    lines = list(islice(outline(shown, Palette(shown), brief=True), MOST_LINES))
    return render(
        "notebook_tree.html.j2",
        model=shown,
        size=describe_size(shown),
        leaves=model.n_rules,
        lines=lines,
        ids=rule_ids(shown),
        more=sum(
            leaf > lines[-1].node and shown.tree.nodes[leaf].answer is not None
            for leaf in shown.tree.leaves
        ),
        notes=[*describe_assumptions(shown), *count_notes(shown)],
    )


def diff_html(diff: Diff) -> str:
    return render("notebook_diff.html.j2", blocks=list(diff_blocks(diff, MOST_LISTED)))
