"""What training and pruning did, in a few lines."""

import shlex
from typing import NamedTuple

import numpy as np

from rulegen.data.labels import LabelledRows
from rulegen.errors import flag, option, plural
from rulegen.execute.memory.frame_groups import score
from rulegen.execute.memory.metrics import TRAINING_ROWS
from rulegen.execute.memory.predictor import predict_columns
from rulegen.ir.model import Model
from rulegen.ir.origin import Score
from rulegen.ir.outputs import Output, answer_from_scores
from rulegen.ir.rules import count_rules
from rulegen.ir.tree import Answer
from rulegen.learn.decisions import Goal
from rulegen.learn.pruning.tree_arrays import to_arrays, training_score
from rulegen.learn.validation import VALIDATION
from rulegen.passes.manager import optimized
from rulegen.rules.card import changed_settings, describe_tree_count
from rulegen.rules.flattening import nodes_under_leaves
from rulegen.rules.leaf_figures import is_weighted
from rulegen.syntax.wording import describe_figure

_MUCH_WORSE = 0.05
_LEAST_FLAG_RATE = 0.01
_LEAST_ROWS_TO_RANK = 100


class _Change(NamedTuple):
    """The scores before and after pruning, and how many of the rows changed answer."""

    old: Score
    new: Score
    changed: int
    rows: int


def training_summary(model: Model, output: Output = "label", data: str = "...") -> list[str]:
    """`output` is what the rules are counted for, and `data` is the table as a command names it."""
    lines = [f"{_size(model, output)} for {model.target!r}: {'; '.join(model.origin.steps)}."]
    if found := model.origin.score:
        lines.append(f"Scored on {found.method}{_scores(model, found)}")
    lines += _imitation(model)
    if left_out := model.origin.left_out:
        lines.append(f"Columns left out: {', '.join(repr(item.column) for item in left_out)}.")
    return lines + _on_latest_rows(model) + _one_label(model, f"train {data}")


def _imitation(model: Model) -> list[str]:
    if (found := model.origin.imitation) is None:
        return []
    lines = [f"On {found.method}, it gives the teacher's label for {found.agreement:.1%} of rows."]
    if not model.classes:
        lines = [f"On {found.method}, its R squared against the teacher is {found.agreement:.3f}."]
    if found.score:
        caution = "" if found.method == VALIDATION else " It may have been trained on those rows."
        lines.append(f"The teacher there{_scores(model, found.score)}{caution}")
    return lines


def warnings_about(model: Model) -> list[str]:
    """The lines of the summary that a caller who sees none must not miss."""
    latest, found = model.origin.latest_score, model.origin.score
    worse = latest is not None and found is not None and _is_much_worse(model, latest, found)
    return (_on_latest_rows(model) if worse else []) + _one_label(model, "train")


def _is_much_worse(model: Model, latest: Score, found: Score) -> bool:
    if model.task == "regression":
        return latest.value > found.value * (1 + _MUCH_WORSE)
    return max(found.value - latest.value, (found.auc or 0) - (latest.auc or 1)) > _MUCH_WORSE


def _on_latest_rows(model: Model) -> list[str]:
    if (latest := model.origin.latest_score) is None:
        return []
    return [
        "These rules test a date. Learnt from earlier rows and scored on "
        f"{latest.method}{_scores(model, latest, 'the best one answer')} To validate forward in "
        f"time, give {option('time')}."
    ]


def _scores(model: Model, found: Score, one_answer: str = "") -> str:
    """What follows the name of the rows that were scored."""
    weighted = model.origin.growth is not None and model.origin.growth.weight is not None
    plain = f"{_metric(model, weighted)} {_figure(model, found.value)}"
    if found.positive is not None:
        return f", for {found.positive!r}: {_ranking(found)}; {plain}."
    if not one_answer:
        root = model.trees[0].nodes[0].stats if model.trees else None
        likeliest = repr(model.classes[np.argmax(root.weights)]) if root and model.classes else ""
        one_answer = (
            f"always answering {likeliest or ('one class' if model.classes else 'the mean')}"
        )
    auc = "" if found.auc is None else f" AUC {found.auc:.3f}."
    return f": {plain}; {one_answer} gives {_figure(model, found.baseline)}.{auc}"


def _ranking(found: Score) -> str:
    figures = {"AUC": found.auc, "precision": found.precision, "recall": found.recall}
    parts = [f"{name} {value:.3f}" for name, value in figures.items() if value is not None]
    flagged = f"{found.flagged or 0:.1%} flagged (base rate {found.rate or 0:.1%})"
    return ", ".join([*parts, flagged])


def pruning_summary(before: Model, after: Model, tables: dict[str, LabelledRows]) -> list[str]:
    steps = after.origin.steps[len(before.origin.steps) :]
    lines = [
        f"Before: {_size(before)}.",
        f"After:  {_size(after)}; {'; '.join(steps) or 'no pruning'}.",
    ]
    lines += _shrinkage(before, after)
    results = {name: _on_rows(before, after, rows) for name, rows in tables.items()}
    if tables:
        weighted = any(_has_own_weights(rows) for rows in tables.values())
    elif after.is_additive:
        return lines + _one_label(after, "")
    else:
        results, weighted = {TRAINING_ROWS: _on_counts(before, after)}, is_weighted(before)
    metric = _metric(after, weighted)
    for name, (old, new, changed, rows) in results.items():
        if new.positive is not None:
            lines.append(f"On {name}, for {new.positive!r}: {_ranking(new)}.")
        lines.append(
            f"On {name}: {metric} {_figure(after, old.value)} before, {_figure(after, new.value)} "
            f"after; {changed:,} of {plural(rows, 'row')} changed answer."
        )
    if (found := after.origin.score) and found.method not in tables:
        ranking = "" if found.positive is None else f"{_ranking(found)}; "
        lines.append(f"On {found.method}: {ranking}{metric} {_figure(after, found.value)}.")
    return lines + _one_label(after, "")


def refitting_summary(before: Model | None, after: Model, rows: LabelledRows | None) -> list[str]:
    """Without `before`, the old answers cannot be compared with the labels."""
    from rulegen.learn.refit_model import REFITTED

    if rows is None:
        assert before
        return [*changed_settings(before, after)] or ["Nothing changed."]
    step = next(step for step in reversed(after.origin.steps) if step.startswith(REFITTED))
    lines = [f"{_size(after)} for {after.target!r}: {step}."]
    if before is None or before.exposure != after.exposure:
        return [*lines, f"On those rows{_scores(after, score(after, rows))}"]
    old, new, changed, count = _on_rows(before, after, rows)
    metric = _metric(after, _has_own_weights(rows))
    figures = [f"{metric} {_figure(after, old.value)} before, {_figure(after, new.value)} after"]
    if old.auc is not None and new.auc is not None:
        figures.insert(0, f"AUC {old.auc:.3f} before, {new.auc:.3f} after")
    figures += [f"{changed:,} of {plural(count, 'row')} changed answer"] * bool(after.classes)
    lines.append(f"On those rows, which flatter it: {'; '.join(figures)}.")
    return lines + [*changed_settings(before, after)] * after.is_additive + _one_label(after, "")


def _shrinkage(before: Model, after: Model) -> list[str]:
    if (found := after.origin.shrinkage) is None:
        return []
    if after.trees == before.trees:
        tests, loss = min(found.curve[:-1] or found.curve, key=lambda point: point[1])
        other = "" if found.basis == "labels" else f", or {option('validation')} rows with labels"
        return [
            f"No smaller model was within {option('max_loss')} on {found.method}. The best had "
            f"{plural(tests, 'test')}, at {found.rise(loss):+.1%}. Allow more, or give "
            f"{option('max_tests')}{other}."
        ]
    rise = f"{found.rise(found.after):+.1%}"
    losses = (describe_figure(loss, 4) for loss in (found.before, found.after))
    line = {
        "labels": "{} {} before, {} after".format(found.loss, *losses) + f" ({rise})",
        "predictions": f"{found.loss} {rise}, taking the original's predictions as true",
        "spread": f"{found.loss} against the original is {rise[1:]} of that of its mean",
    }[found.basis]
    if found.changed is not None:
        line += f"; {found.changed:.1%} of labels change (at most {found.changed_limit:.1%}, with "
        line += "95% confidence)"
    from rulegen.learn.scorecard.shrinking import MADE_UP

    if found.method == MADE_UP:
        return [f"On {found.method}: {line}.", f"Real rows may differ. Give {option('data')}."]
    return [f"On {found.method}: {line}."]


def _has_own_weights(rows: LabelledRows) -> bool:
    return rows.weights is not None and bool(np.any(rows.weights != rows.counts))


def _size(model: Model, output: Output = "label") -> str:
    if model.is_additive:
        return f"{describe_tree_count(model)}, {plural(model.n_tests, 'test')}"
    lean = optimized(model, "probabilities" if output == "probabilities" else "label")
    size = f"{plural(count_rules(lean), 'rule')}, {plural(lean.n_tests, 'test')}"
    merged = model.n_leaves > count_rules(lean)
    return size + (f" (optimised from {model.n_leaves:,} leaves)" if merged else "")


def _metric(model: Model, weighted: bool) -> str:
    metric = "RMSE" if model.task == "regression" else "accuracy"
    return f"weighted {metric}" if weighted else metric


def _figure(model: Model, value: float) -> str:
    return describe_figure(value, 5) if model.task == "regression" else f"{value:.3f}"


def _only_label(model: Model) -> Answer | None:
    """The label that every row gets, if the model plainly gives no other."""
    if not model.is_additive:
        answers = model.tree.leaf_answers
        return None if any(answer != answers[0] for answer in answers) else answers[0]
    if model.link != "logistic" or model.overrides:
        return None
    points = [[node.scores[0] for node in t.leaf_nodes if node.scores] for t in model.trees]
    ends = (model.base_score[0] + sum(map(end, points)) for end in (min, max))
    lowest, highest = (answer_from_scores(model, [total]) for total in ends)
    return lowest if lowest == highest else None


def _one_label(model: Model, command: str) -> list[str]:
    """Warn of rules that give one label, and say what would help. After pruning, no `command`."""
    if len(model.classes) < 2:
        return []
    if (only := _only_label(model)) is None and not model.is_additive:
        return []
    root, found = model.trees[0].nodes[0].stats, model.origin.score
    always = f"These rules always answer {only!r}"
    decided = not Goal(decision=model.decision).takes_likeliest
    if only is None:
        # A card can reach another label on paper, with points that hardly any row collects.
        no_better = found is not None and found.value <= found.baseline
        if not (no_better and root and command) or decided:
            return []
        only = model.classes[np.argmax(root.weights)]
        always = f"These rules are no more accurate than always answering {only!r}"
    ranks = len({(n.probabilities, n.scores) for n in model.trees[0].leaf_nodes}) > 1
    if decided and ranks and command:
        return [
            f"{always}: no rule's probability calls for another label. Try a larger "
            f"{option('flag_rate')}."
        ]
    if not (ranks and root and command and root.rows >= _LEAST_ROWS_TO_RANK):
        if model.is_additive:
            return [
                f"{always}. Set the decision afresh, with {option('threshold')} or "
                f"{option('flag_rate')}."
            ]
        return [
            f"{always}. If rarer classes matter, train with {option('class_weight', 'balanced')}, "
            f"or with {option('positive')} and {option('flag_rate')}; to see the splits that were "
            f"pruned, {option('prune', 'none')}."
        ]
    others = [pair for pair in zip(root.weights, model.classes) if pair[1] != only]
    weight, label = min(others, key=lambda pair: (pair[1] != model.decision.positive, pair[0]))
    rate = float(f"{max(weight / sum(root.weights), _LEAST_FLAG_RATE):.1g}")
    lead = f"{always}, but their probabilities rank the rows. To flag the likeliest {100 * rate:g}%"
    if command == "train":
        return [f"{lead}, give {option('positive', repr(label))} and {option('flag_rate', rate)}."]
    words = [
        flag("target"),
        str(model.target),
        *[flag("algorithm"), "scorecard"] * model.is_additive,
    ]
    words += [flag("positive"), str(label), flag("flag_rate"), str(rate)]
    return [f"{lead}: rulegen {command} {shlex.join(words)}"]


def _on_rows(before: Model, after: Model, rows: LabelledRows) -> _Change:
    old, new = (predict_columns(model, rows.frame)["prediction"] for model in (before, after))
    counts = np.ones(len(old)) if rows.counts is None else rows.counts
    changed, count = int(counts[old != new].sum()), int(counts.sum())
    return _Change(score(before, rows), score(after, rows), changed, count)


def _on_counts(before: Model, after: Model) -> _Change:
    """Without rows no subtree is raised, so each new leaf stands for a stretch of old nodes."""
    old, new = to_arrays(before), to_arrays(after)
    answers = old.answers.copy()
    for leaf, nodes in nodes_under_leaves(after, before).items():
        answers[nodes] = new.answers[leaf]
    changed = old.totals.rows[~old.splits & (old.answers != answers)].sum()
    rows = int(old.totals.rows[0])
    return _Change(training_score(before), training_score(after), int(changed), rows)
