"""The result of `diff`, as JSON."""

import json
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import msgspec

from rulegen.diffing.diff_report import aucs_of, diff_notes, rows_of_rule
from rulegen.diffing.differences import Change
from rulegen.diffing.effect import Effect, Move, Shift
from rulegen.diffing.rule_changes import (
    RuleChange,
)
from rulegen.diffing.sum_report import tree_counts
from rulegen.ir.expr import Sql
from rulegen.present.blocks import as_json
from rulegen.rules.projection import LeafOutput
from rulegen.solver.examples import Value
from rulegen.syntax.wording import (
    describe,
)

if TYPE_CHECKING:
    from rulegen.diffing.diff import Diff
    from rulegen.diffing.paired_trees import ScoreChanges


def diff_json(diff: "Diff") -> str:
    record: dict[str, Any] = {
        "same": diff.same,
        "complete": diff.complete,
        "notes": list(diff_notes(diff)),
        "changes": [*map(change_record, diff.changes)],
        "renamed": diff.renamed,
        "overrides_differ": diff.overrides_differ,
    }
    if diff.changes and not diff.is_additive:
        record["rules"] = [_rule_record(diff, change) for change in diff.rules.changes]
    if decisions := diff.decisions:
        record["decision"] = dict(zip(("before", "after"), decisions))
    if diff.scores:
        record["scores"] = _scores_record(diff.scores)
    if diff.worst:
        record["worst"] = {"of": diff.worst.measure._asdict(), **change_record(diff.worst.change)}
    return as_json(record | ({"data": _effect_record(diff, diff.effect)} if diff.effect else {}))


def _row_record(row: Mapping[str, Value]) -> dict[str, Value]:
    """JSON has no NaN or infinity."""
    return {
        name: json.dumps(value) if isinstance(value, float) and not math.isfinite(value) else value
        for name, value in row.items()
    }


def _shift_record(shift: Shift) -> dict[str, Any]:
    largest = [
        {"before": before, "after": after, "id": msgspec.to_builtins(id, enc_hook=str)}
        for before, after, _, id in shift.largest
    ]
    columns = [
        {"column": feature.name, "before": before, "after": after, "change": change}
        for feature, before, after, change in shift.columns
    ]
    segments = [
        {"when": describe(condition, shift.schema), "rows": rows, "before": before, "after": after}
        for condition, rows, before, after in shift.segments
    ]
    return {
        "of": shift.measure._asdict(),
        "before": shift.before,
        "after": shift.after,
        "mean_move": shift.mean_move,
        "largest": largest,
        "columns_of": shift.columns_of._asdict(),
        "columns": columns,
        "segments": segments,
    }


def change_record(change: Change) -> dict[str, Any]:
    return {
        "kind": change.kind,
        "before": _json_value(change.before),
        "after": _json_value(change.after),
        "when": change.when,
        "example": _row_record(change.example),
        "opaque": change.region.opaque(change.schema),
    }


def _rule_record(diff: "Diff", change: RuleChange) -> dict[str, Any]:
    record: dict[str, Any] = {"kind": change.kind}
    sides = zip(change._fields, change, (diff.first, diff.second), rows_of_rule(diff, change))
    for side, line, model, rows in sides:
        record[side] = line and {
            "id": line.id,
            "when": describe(line.condition, model.schema),
            "answer": _json_value(line.output),
            "rows": rows,
        }
    return record


def _scores_record(scores: "ScoreChanges") -> dict[str, Any]:
    lines = [
        {"before": _json_value(line.before), "after": _json_value(line.after), "when": line.when}
        for line in scores.lines or ()
    ]
    return {
        "trees": tree_counts(scores),
        "base": dict(zip(("before", "after"), map(_json_value, scores.base))),
        "lines": None if scores.lines is None else lines,
        "ranges": [each._asdict() for each in scores.ranges],
    }


def _effect_record(diff: "Diff", effect: Effect) -> dict[str, Any]:
    score: dict[str, Any] | None = None
    if effect.scores:
        before, after = effect.scores
        score = {"metric": before.metric, "before": before.value, "after": after.value}
        score |= dict(zip(("auc_before", "auc_after"), aucs_of(diff)))
        held_out = (found and found.value for found in effect.held_out)
        score |= dict(zip(("held_out_before", "held_out_after"), held_out))
        score |= {"history": effect.history, "on_training_rows": effect.history == "training"}
    moves = [*map(_move_record, effect.moves)]
    record = {"rows": effect.rows, "moved": effect.moved, "score": score, "moves": moves}
    return record | ({"shift": _shift_record(effect.shift)} if effect.shift else {})


def _move_record(move: Move) -> dict[str, Any]:
    return {
        "before": _json_value(move.before),
        "after": _json_value(move.after),
        "rows": move.rows,
        "rule_before": move.rule_before and move.rule_before.id,
        "rule_after": move.rule_after and move.rule_after.id,
        "ids": msgspec.to_builtins(move.ids, enc_hook=str),
    }


def _json_value(given: LeafOutput) -> object:
    """JSON's keys are text, so labels that are not are spelt as JSON spells them."""
    if not isinstance(given, tuple):
        return {"sql": given.text} if isinstance(given, Sql) else given
    return {str(name).lower() if isinstance(name, bool) else str(name): p for name, p in given}
