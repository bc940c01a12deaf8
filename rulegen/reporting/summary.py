"""What training and pruning did, in a few lines."""

from typing import NamedTuple

import numpy as np

from rulegen.analysis.show import has_weights
from rulegen.data.labels import LabelledRows
from rulegen.errors import plural
from rulegen.ir.model import Model
from rulegen.ir.rules import count_rules
from rulegen.learn.pruning.tree_arrays import to_arrays, training_score
from rulegen.passes.manager import optimized
from rulegen.runtime.metrics import TRAINING_ROWS, score
from rulegen.runtime.routing import answers_of
from rulegen.syntax.wording import describe_figure


class _Change(NamedTuple):
    """The scores before and after pruning, and how many of the rows changed answer."""

    old: float
    new: float
    changed: int
    rows: int


def training_summary(model: Model) -> list[str]:
    lines = [f"{_size(model)} for {model.target!r}: {'; '.join(model.origin.steps)}."]
    if found := model.origin.score:
        weights = model.tree.nodes[0].stats.weights if model.tree.nodes[0].stats else ()
        # Balanced classes can leave a lone leaf's total equal to its number of rows.
        weighted = has_weights(model) or any(weight % 1 for weight in weights)
        one_answer = repr(model.classes[np.argmax(weights)]) if model.classes else "the mean"
        lines.append(
            f"Scored on {found.method}: {_metric(model, weighted)} "
            f"{_figure(model, found.value)}; always answering {one_answer} gives "
            f"{_figure(model, found.baseline)}."
        )
    if left_out := model.origin.left_out:
        lines.append(f"Columns left out: {', '.join(repr(item.column) for item in left_out)}.")
    return lines + _one_label(model)


def pruning_summary(before: Model, after: Model, tables: dict[str, LabelledRows]) -> list[str]:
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


def _size(model: Model) -> str:
    lean = optimized(model, "label")
    size = f"{plural(count_rules(lean), 'rule')}, {plural(lean.n_tests, 'test')}"
    merged = model.n_leaves > count_rules(lean)
    return size + (f" (optimised from {model.n_leaves:,} leaves)" if merged else "")


def _metric(model: Model, weighted: bool) -> str:
    metric = "RMSE" if model.task == "regression" else "accuracy"
    return f"weighted {metric}" if weighted else metric


def _figure(model: Model, value: float) -> str:
    return describe_figure(value, 5) if model.task == "regression" else f"{value:.3f}"


def _one_label(model: Model) -> list[str]:
    answers = {node.answer for node in model.tree.leaf_nodes}
    if len(answers) > 1 or len(model.classes) < 2:
        return []
    return [
        f"These rules always answer {answers.pop()!r}. If rarer classes matter, try "
        "--class-weight balanced; to see the splits that were pruned, --prune none."
    ]


def _on_rows(before: Model, after: Model, rows: LabelledRows) -> _Change:
    old, new = (answers_of(model, rows.frame, object) for model in (before, after))
    changed = int(np.count_nonzero(old != new))
    return _Change(score(before, rows).value, score(after, rows).value, changed, len(old))


def _on_counts(before: Model, after: Model) -> _Change:
    """Without rows no subtree is raised, so each new leaf stands for a stretch of old nodes."""
    old, new = to_arrays(before), to_arrays(after)
    answers, start = np.empty(len(before.tree.nodes)), 0
    for node, answer in zip(after.tree.nodes, new.answers):
        stop = start + 1 if node.conditions else before.tree.ends[start]
        answers[start:stop], start = answer, stop
    changed = old.totals.rows[~old.splits & (old.answers != answers)].sum()
    rows = int(old.totals.rows[0])
    return _Change(training_score(before).value, training_score(after).value, int(changed), rows)
