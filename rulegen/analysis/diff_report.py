"""The result of `diff`, as text, Markdown and JSON."""

import json
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, get_args

import msgspec

from rulegen.analysis.additive_diff import ScoreChanges, ScoreRange
from rulegen.analysis.blocks import Block, Cell, TextTable, as_json, as_markdown, as_text, left_out
from rulegen.analysis.diff import Change, ChangeKind, Effect, Move, compares_labels, kind_of
from rulegen.analysis.projection import LeafOutput
from rulegen.analysis.regions import describe_example, describe_rows
from rulegen.analysis.rules import Rule
from rulegen.errors import plural
from rulegen.ir.conditions import count_tests
from rulegen.ir.expr import Sql
from rulegen.ir.model import Model, limits_rows
from rulegen.solver.alignment import trimmed_by_one
from rulegen.syntax.wording import (
    describe,
    describe_assumptions,
    describe_figure,
    describe_shares,
    literal,
)

MOST_LISTED = 10

_KINDS: tuple[ChangeKind, ...] = get_args(ChangeKind)
_SUBJECTS = {"label": "answer", "probabilities": "probabilities", "rule": "rule", "score": "score"}


def diff_blocks(diff: "Diff", most: int | None) -> Iterator[Block]:
    yield _headline(diff)
    yield from diff_notes(diff)
    effect = diff.effect
    if effect:
        excuse = " Those rows break an assumption." if diff.same and effect.moved else ""
        yield _effect_line(diff, effect) + excuse
    if diff.is_additive:
        yield from _additive_blocks(diff, most)
        return
    regions = Counter(_direction(diff, change) for change in diff.changes)
    rows: Counter[tuple[str, str]] = Counter()
    for move in effect.moves if effect else ():
        rows[_direction(diff, move)] += move.rows
    ways = sorted({**regions, **rows}, key=lambda way: (-rows[way], -regions[way]))
    if len(diff.changes) > MOST_LISTED or rows:
        totals = [(*way, f"{regions[way]:,}", f"{rows[way]:,}" if effect else "") for way in ways]
        most_totals = None if most is None else 2 * most
        yield TextTable(("Before", "After", "Regions", "Rows"), totals[:most_totals])
        yield from left_out(len(ways), most_totals)
    if effect and effect.moves:
        yield "The rules that the rows leave and join:"
        listed = [_move_row(diff, move, most) for move in effect.moves[:most]]
        yield TextTable(("Rows", "Before", "After", "From", "To", "Ids"), listed, details=3)
        yield from left_out(len(effect.moves), most)

    def importance(change: Change) -> tuple[int, int]:
        return -rows[_direction(diff, change)], count_tests(change.condition)

    for kind in _KINDS:
        if changes := sorted((each for each in diff.changes if each.kind == kind), key=importance):
            yield f"{kind.capitalize()}:"
            listed = [_change_row(diff, change, most) for change in changes[:most]]
            yield TextTable(("Before", "After", "When", "Example", "Note"), listed, details=2)
            yield from left_out(len(changes), most)


def _additive_blocks(diff: "Diff", most: int | None) -> Iterator[Block]:
    if diff.effect and (moves := diff.effect.moves):
        before, after = ("Before", "After")
        if not compares_labels(diff.first, diff.second, diff.output):
            before, after = "Mean before", "Mean after"
        listed = [_move_row(diff, move, most) for move in moves[:most]]
        yield TextTable(("Rows", before, after, "From", "To", "Ids"), listed, details=3)
        yield from left_out(len(moves), most)
    if diff.scores:
        yield from _score_blocks(diff.scores, most)
    if diff.changes:
        yield "For example:"
        rows = (_change_row(diff, change, most) for change in diff.changes)
        examples = [(before, after, example, note) for before, after, _, example, note in rows]
        yield TextTable(("Before", "After", "Row", "Note"), examples, details=1)


def _score_blocks(scores: ScoreChanges, most: int | None) -> Iterator[Block]:
    counts = [f"{count:,} {state}" for state, count in zip(scores._fields, scores[:4]) if count]
    sentences = [f"Trees: {', '.join(counts)}."]
    if scores.base[0] != scores.base[1]:
        old, new = map(_points_text, scores.base)
        sentences.append(f"The base score was {old} and is now {new}.")
    if not scores.ranges:
        sentences.append("The two models' scores are not on one scale.")
    elif not any(each.lowest or each.highest for each in scores.ranges):
        sentences.append("No row's score changes.")
    else:
        sentences += map(_range_text, scores.ranges)
    yield " ".join(sentences)
    if lines := scores.lines:
        yield "The lines whose points changed:"
        rows: list[tuple[Cell, ...]] = []
        for line in lines[: None if most is None else 2 * most]:
            region = line.region
            when = describe_rows(region.condition, region.after_earlier, line.schema, bool(most))
            rows.append((_points_text(line.before), _points_text(line.after), when))
        yield TextTable(("Before", "After", "When"), rows)
        yield from left_out(len(lines), len(rows))


def _range_text(moved: ScoreRange) -> str:
    subject = "A row's score" + ("" if moved.label is None else f" for {literal(moved.label)}")
    lowest, highest = (f"{end:+,.6g}" if end else "0" for end in (moved.lowest, moved.highest))
    if lowest == highest:
        return f"{subject} changes by {lowest}."
    if moved.reached:
        return f"{subject} changes by {lowest} to {highest}."
    return f"{subject} changes by no less than {lowest} and no more than {highest}."


def _points_text(points: LeafOutput) -> str:
    if isinstance(points, tuple):
        return ", ".join(f"{literal(label)} {_points_text(x)}" for label, x in points if x) or "0"
    return literal(int(points) if points % 1 == 0 else points) if isinstance(points, float) else "-"


def diff_notes(diff: "Diff") -> Iterator[str]:
    if diff.changes and not (diff.complete or diff.is_additive):
        yield "The search reached its limit, so there may be more differences than these."
    old, new = describe_assumptions(diff.first), describe_assumptions(diff.second)
    if old != new:
        yield "The two have different assumptions."
    for subject, own, other in (("The first", old, new), ("The second", new, old)):
        yield from (_said_of(subject, line) for line in own if line not in other)
    yield from (_said_of("Each", line) for line in old if line in new)
    if _limits_rows(diff):
        yield "The proof and the regions cover only rows that keep to every assumption."
    if diff.changes and (diff.first.answer_exprs or diff.second.answer_exprs):
        yield "Answers that are expressions were compared as text, so some may still be equal."
    if diff.changes and (names := trimmed_by_one(diff.first, diff.second)):
        yield f"Only one of the two trims {', '.join(names)}. One padded value stands for all such."
    if flags := diff.changes and diff.changes[0].nan_flags:
        yield f"Only one of the two ranks NaN above every number in: {', '.join(flags.values())}."


def _said_of(subject: str, assumption: str) -> str:
    return f"{subject} assumes{assumption.removeprefix('Assumes')}"


def _limits_rows(diff: "Diff") -> bool:
    return any(limits_rows(model.assumptions) for model in (diff.first, diff.second))


def _headline(diff: "Diff") -> str:
    sizes = f"{plural(diff.first.n_rules, 'rule')} before and {diff.second.n_rules:,} after"
    if diff.is_additive:
        sizes = f"{_size(diff.first)} before and {_size(diff.second)} after"
    within = f", within {literal(diff.tolerance)}," if diff.tolerance else ""
    if diff.same:
        rows = "row that keeps to the assumptions" if _limits_rows(diff) else "possible row"
        return f"Same: {sizes} give the same {_SUBJECTS[diff.output]}{within} on every {rows}."
    if diff.same is None:
        return (
            "Undecided: the search ran out of budget before it found a difference or proved that "
            "there is none. Raise --budget."
        )
    if diff.is_additive or not diff.changes:
        return f"Different: {sizes} do not give every row the same {_SUBJECTS[diff.output]}."
    kinds = Counter(change.kind for change in diff.changes)
    counts = ", ".join(f"{kinds[kind]:,} {kind}" for kind in _KINDS if kinds[kind])
    return f"Different: {sizes} disagree in {plural(len(diff.changes), 'region')} ({counts})."


def _size(model: Model) -> str:
    return plural(len(model.trees), "tree") if model.is_additive else plural(model.n_rules, "rule")


def _effect_line(diff: "Diff", effect: Effect) -> str:
    share = f" ({effect.moved / effect.rows:.1%})" if effect.moved else ""
    line = f"Of {plural(effect.rows, 'row')} of data, {effect.moved:,} changed{share}."
    if effect.scores:
        before, after = effect.scores
        old, new = describe_figure(before.value), describe_figure(after.value)
        line += f" The {before.metric} was {old} and is now {new}."
        if aucs := _aucs(diff):
            old, new = map(describe_figure, aucs)
            line += f" The AUC was {old} and is now {new}."
    return line


def _aucs(diff: "Diff") -> list[float]:
    """Before and after. None where a tree was scored by its labels, which merge its leaves."""
    scores = diff.effect.scores or () if diff.effect else ()
    found = [score.auc for score in scores if score.auc is not None]
    ranks = diff.output == "probabilities" or (diff.first.is_additive and diff.second.is_additive)
    return found if ranks and len(found) == 2 else []


def _direction(diff: "Diff", change: Change | Move) -> tuple[str, str]:
    """The line of the totals that it counts towards. Amounts and ids are too many to list."""
    old, new = change.before, change.after
    if compares_labels(diff.first, diff.second, diff.output):
        return _output_text(old), _output_text(new)
    if kind_of(old, new) != "changed":
        return ("no answer", "any") if old is None else ("any", "no answer")
    if isinstance(old, int | float) and isinstance(new, int | float):
        return "any", "higher" if new > old else "lower"
    return "any", "another"


def _output_text(given: LeafOutput, output: str = "label") -> str:
    if given is None:
        return "no answer"
    if output == "score":
        return _points_text(given)
    return describe_shares(given) if isinstance(given, tuple) else literal(given)


def _change_row(diff: "Diff", change: Change, most: int | None) -> tuple[Cell, ...]:
    region, schema = change.region, change.schema
    return (
        _output_text(change.before, diff.output),
        _output_text(change.after, diff.output),
        describe_rows(region.condition, region.after_earlier, schema, brief=most is not None),
        describe_example(region, change.example, schema),
        region.caveat(schema),
    )


def _move_row(diff: "Diff", move: Move, most: int | None) -> tuple[Cell, ...]:
    ids = ", ".join(map(str, move.ids[:most]))
    more = move.rows - len(move.ids[:most]) if move.ids else 0
    return (
        f"{move.rows:,}",
        _output_text(move.before, diff.output),
        _output_text(move.after, diff.output),
        "" if diff.is_additive else _rule_text(move.rule_before, diff.first, most),
        "" if diff.is_additive else _rule_text(move.rule_after, diff.second, most),
        f"{ids} and {more:,} more" if more else ids,
    )


def _rule_text(rule: Rule | None, model: Model, most: int | None) -> str:
    if rule is None:
        return "a gap"
    return f"{rule.id}, {describe(rule.condition, model.schema, brief=most is not None)}"


@dataclass(frozen=True, repr=False)
class Diff:
    """How two rule sets differ. Printing it gives the report that the command prints.

    complete: there is no difference beyond `changes`. Beside an additive model, `changes` has
        only an example of each direction.
    effect: what the changes do to the rows of a table, if one was given.
    scores: how the trees differ, if both models are additive.
    """

    first: Model
    second: Model
    output: str
    tolerance: float
    changes: list[Change]
    complete: bool
    effect: Effect | None = None
    scores: ScoreChanges | None = None

    @property
    def is_additive(self) -> bool:
        return self.first.is_additive or self.second.is_additive

    @property
    def same(self) -> bool | None:
        """True is a proof for every possible row. None means that the search could not decide."""
        if self.changes or self.complete:
            return not self.changes
        # A row of the table settles it too, unless it may be one that breaks an assumption.
        return False if self.effect and self.effect.moved and not _limits_rows(self) else None

    def text(self, most: int | None = MOST_LISTED) -> str:
        return as_text(diff_blocks(self, most))

    def markdown(self, most: int | None = MOST_LISTED) -> str:
        return as_markdown(diff_blocks(self, most))

    def json(self) -> str:
        record: dict[str, Any] = {
            "same": self.same,
            "complete": self.complete,
            "notes": list(diff_notes(self)),
            "changes": [*map(_change_record, self.changes)],
        }
        if self.scores:
            record["scores"] = _scores_record(self.scores)
        return as_json(
            record | ({"data": _effect_record(self, self.effect)} if self.effect else {})
        )

    __repr__ = text


def _change_record(change: Change) -> dict[str, Any]:
    # JSON has no NaN or infinity.
    example = {
        name: json.dumps(value) if isinstance(value, float) and not math.isfinite(value) else value
        for name, value in change.example.items()
    }
    return {
        "kind": change.kind,
        "before": _plain(change.before),
        "after": _plain(change.after),
        "when": change.when,
        "example": example,
        "opaque": change.region.opaque(change.schema),
    }


def _scores_record(scores: ScoreChanges) -> dict[str, Any]:
    lines = [
        {"before": _plain(line.before), "after": _plain(line.after), "when": line.when}
        for line in scores.lines or ()
    ]
    return {
        "trees": dict(zip(scores._fields, scores[:4])),
        "base": dict(zip(("before", "after"), map(_plain, scores.base))),
        "lines": None if scores.lines is None else lines,
        "ranges": [each._asdict() for each in scores.ranges],
    }


def _effect_record(diff: "Diff", effect: Effect) -> dict[str, Any]:
    score = None
    if effect.scores:
        before, after = effect.scores
        score = {"metric": before.metric, "before": before.value, "after": after.value}
        score |= dict(zip(("auc_before", "auc_after"), _aucs(diff)))
    moves = [*map(_move_record, effect.moves)]
    return {"rows": effect.rows, "moved": effect.moved, "score": score, "moves": moves}


def _move_record(move: Move) -> dict[str, Any]:
    return {
        "before": _plain(move.before),
        "after": _plain(move.after),
        "rows": move.rows,
        "rule_before": move.rule_before and move.rule_before.id,
        "rule_after": move.rule_after and move.rule_after.id,
        "ids": msgspec.to_builtins(move.ids, enc_hook=str),
    }


def _plain(given: LeafOutput) -> object:
    """JSON's keys are text, so labels that are not are spelt as JSON spells them."""
    if not isinstance(given, tuple):
        return {"sql": given.text} if isinstance(given, Sql) else given
    return {str(name).lower() if isinstance(name, bool) else str(name): p for name, p in given}
