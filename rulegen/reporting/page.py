"""The report: its parts gathered, and poured into one page."""

import hashlib

from rulegen import __version__
from rulegen.analysis.account import account_blocks, check_blocks
from rulegen.analysis.comparison import Diff
from rulegen.analysis.faults import find_dead_branches, find_gaps
from rulegen.analysis.leaves import count_notes
from rulegen.analysis.verdict import diff_blocks
from rulegen.errors import listing
from rulegen.ir.codec import encode
from rulegen.ir.tree import Tree
from rulegen.passes.pipeline import optimized
from rulegen.passes.self_check import proved_optimization
from rulegen.reporting.confusion import confusion_of
from rulegen.reporting.counts import Counts, all_counts
from rulegen.reporting.curve import pruning_chart
from rulegen.reporting.form import fields
from rulegen.reporting.headline import notices, tiles
from rulegen.reporting.html import render
from rulegen.reporting.importance import importances
from rulegen.reporting.listings import listings
from rulegen.reporting.outline import Palette
from rulegen.reporting.passes import pass_rows
from rulegen.reporting.residuals import residual_charts
from rulegen.reporting.rule_table import figure_headings, rule_rows
from rulegen.reporting.sample import Sample
from rulegen.reporting.views import pruning_view, rules_view


def page(
    tree: Tree,
    title: str,
    sample: Sample | None,
    diff: Diff | None,
    dialect: str | None,
    optimize: bool,
    most: int | None,
) -> str:
    """`diff` is from the earlier rules to these. Changes and removals are listed up to `most`."""
    optimization = proved_optimization(tree) if optimize else None
    shown = tree
    if optimization:
        # Whether or not its proof got to the end, rule ids and code are those of every pass.
        shown = optimized(tree) if optimization.unproved else optimization.after
    counts = all_counts(tree, shown, sample)
    labelled = next((each for each in reversed(counts) if each.labelled), None)
    counted = counts[-1].shown if counts else shown
    palette, brief = Palette(counted), most is not None
    views = [rules_view(counted, palette, brief)]
    if diff and (pruning := pruning_view(diff.first, tree, palette, sample, brief)):
        views.append(pruning)
    gaps, dead = find_gaps(shown), find_dead_branches(tree)
    code = listings(shown, dialect)
    read = {feature.name for feature in shown.used_features}
    unread = [name for name in tree.schema if name not in read]
    return render(
        "page.html.j2",
        title=title,
        version=__version__,
        tree=tree,
        shown=shown,
        tiles=tiles(tree, shown, counts, diff),
        notices=list(notices(shown, gaps, dead, counts)),
        views=views,
        counts=[(each, figure_headings(each)) for each in counts],
        notes=list(count_notes(shown)),
        labelled=labelled,
        **_errors(labelled),
        curve=pruning_chart(tree, labelled),
        importances=importances(shown, labelled.given if labelled else None),
        faults=list(check_blocks(dead, gaps, shown)) if any((*dead, *gaps)) else [],
        unread=listing(unread, 40),
        proof=next(account_blocks(optimization, most)) if optimization else "",
        passes=pass_rows(optimization, most) if optimization else [],
        changes=list(diff_blocks(diff, most)) if diff else [],
        fingerprints=[_fingerprint(each) for each in ([tree, diff.first] if diff else [tree])],
        javascript=code["javascript"].code,
        data={
            "views": [{"lines": view.lines, "other": view.other} for view in views],
            "rules": list(rule_rows(shown, counts, palette, brief)),
            "fields": list(fields([view.tree for view in views])),
            "listings": list(code.values()),
        },
    )


def _errors(counts: Counts | None) -> dict[str, object]:
    if counts and counts.shown.classes:
        return {"confusion": confusion_of(counts.shown), "residuals": []}
    return {"confusion": None, "residuals": residual_charts(counts) if counts else []}


def _fingerprint(tree: Tree) -> str:
    """The SHA-256 of the model file that holds the tree."""
    return hashlib.sha256(encode(tree).encode()).hexdigest()
