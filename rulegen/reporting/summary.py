"""What training and pruning did, in a few lines."""

from typing import NamedTuple

import numpy as np

from rulegen.analysis.leaves import has_weights
from rulegen.analysis.wording import describe_figure
from rulegen.errors import plural
from rulegen.ir.tree import Tree
from rulegen.passes.pipeline import optimized
from rulegen.prediction.routing import answers_of
from rulegen.prediction.scores import score
from rulegen.pruning.counting import skeleton_of
from rulegen.reporting.scores import TRAINING_ROWS, training_score
from rulegen.tables.labels import Labelled


class _Change(NamedTuple):
    """The scores before and after pruning, and how many of the rows changed answer."""

    old: float
    new: float
    changed: int
    rows: int


def training_summary(tree: Tree) -> list[str]:
    lines = [f"{_size(tree)} for {tree.target!r}: {'; '.join(tree.origin.steps)}."]
    if found := tree.origin.score:
        weights = tree.nodes[0].stats.weights if tree.nodes[0].stats else ()
        # Balanced classes can leave a lone leaf's total equal to its number of rows.
        weighted = has_weights(tree) or any(weight % 1 for weight in weights)
        one_answer = repr(tree.classes[np.argmax(weights)]) if tree.classes else "the mean"
        lines.append(
            f"Scored on {found.method}: {_metric(tree, weighted)} "
            f"{_figure(tree, found.value)}; always answering {one_answer} gives "
            f"{_figure(tree, found.baseline)}."
        )
    if left_out := tree.origin.left_out:
        lines.append(f"Columns left out: {', '.join(repr(item.column) for item in left_out)}.")
    return lines + _one_label(tree)


def pruning_summary(before: Tree, after: Tree, tables: dict[str, Labelled]) -> list[str]:
    steps = after.origin.steps[len(before.origin.steps) :]
    lines = [
        f"Before: {_size(before)}.",
        f"After:  {_size(after)}; {'; '.join(steps) or 'no pruning'}.",
    ]
    results = {name: _on_rows(before, after, rows) for name, rows in tables.items()}
    results = results or {TRAINING_ROWS: _on_counts(before, after)}
    given_weights = any(rows.weights is not None for rows in tables.values())
    metric = _metric(after, given_weights if tables else has_weights(before))
    for name, (old, new, changed, rows) in results.items():
        lines.append(
            f"On {name}: {metric} {_figure(after, old)} before, {_figure(after, new)} after; "
            f"{changed:,} of {plural(rows, 'row')} changed answer."
        )
    if (found := after.origin.score) and found.method not in tables:
        lines.append(f"On {found.method}: {metric} {_figure(after, found.value)}.")
    return lines + _one_label(after)


def _size(tree: Tree) -> str:
    lean = optimized(tree, "label")
    size = f"{plural(lean.n_rules, 'rule')}, {plural(lean.n_tests, 'test')}"
    merged = tree.n_rules != lean.n_rules
    return size + (f" (optimised from {tree.n_rules:,} leaves)" if merged else "")


def _metric(tree: Tree, weighted: bool) -> str:
    metric = "RMSE" if tree.task == "regression" else "accuracy"
    return f"weighted {metric}" if weighted else metric


def _figure(tree: Tree, value: float) -> str:
    return describe_figure(value, 5) if tree.task == "regression" else f"{value:.3f}"


def _one_label(tree: Tree) -> list[str]:
    answers = {node.answer for node in tree.leaf_nodes}
    if len(answers) > 1 or len(tree.classes) < 2:
        return []
    return [
        f"These rules always answer {answers.pop()!r}. If rarer classes matter, try "
        "--class-weight balanced; to see the splits that were pruned, --prune none."
    ]


def _on_rows(before: Tree, after: Tree, rows: Labelled) -> _Change:
    old, new = (answers_of(tree, rows.frame, object) for tree in (before, after))
    changed = int(np.count_nonzero(old != new))
    return _Change(score(before, rows).value, score(after, rows).value, changed, len(old))


def _on_counts(before: Tree, after: Tree) -> _Change:
    """Without rows no subtree is raised, so each new leaf stands for a stretch of old nodes."""
    old, new = skeleton_of(before), skeleton_of(after)
    answers, start = np.empty(len(before.nodes)), 0
    for node, answer in zip(after.nodes, new.answers):
        stop = start + 1 if node.conditions else before.ends[start]
        answers[start:stop], start = answer, stop
    changed = old.totals.rows[~old.splits & (old.answers != answers)].sum()
    rows = int(old.totals.rows[0])
    return _Change(training_score(before).value, training_score(after).value, int(changed), rows)
