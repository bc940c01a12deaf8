"""The result of `diff`, as text, Markdown and JSON."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, get_args

import msgspec

from rulegen.diffing.diff import Change, ChangeKind, Effect, Move, compares_labels, kind_of
from rulegen.diffing.rule_changes import (
    RuleChange,
    RuleChangeKind,
    RuleChanges,
    describe_moves,
    rule_changes,
)
from rulegen.errors import flag, plural
from rulegen.ir.conditions import Condition, count_tests, tests_of
from rulegen.ir.expr import Sql
from rulegen.ir.model import Model, limits_rows
from rulegen.ir.origin import HISTORY_NOTES
from rulegen.ir.overrides import overrides_in
from rulegen.ir.rules import is_ordered
from rulegen.ir.schema import Feature
from rulegen.present.blocks import Block, Cell, TextTable, as_json, as_markdown, as_text, left_out
from rulegen.rules.card import changed_settings, describe_tree_count, is_card
from rulegen.rules.flattening import Rule, flat_alternatives
from rulegen.rules.leaf_figures import counted_before_overrides
from rulegen.rules.projection import LeafOutput, Tolerance
from rulegen.rules.regions import UNLESS_EARLIER, describe_example
from rulegen.solver.alignment import computed_differently, trimmed_by_one
from rulegen.syntax.plain import mark_notes, plain, plain_value
from rulegen.syntax.wording import describe, describe_assumptions, describe_figure, literal

if TYPE_CHECKING:
    from rulegen.diffing.paired_trees import ScoreChanges, ScoreRange

MOST_LISTED = 10

_KINDS: tuple[ChangeKind, ...] = get_args(ChangeKind)
_RULE_CHANGES: dict[RuleChangeKind, str] = {
    "added": "added",
    "removed": "removed",
    "moved": "moved",
    "new answer": "with a new answer",
}
_SUBJECTS = {"label": "answer", "probabilities": "probabilities", "rule": "rule", "score": "score"}


def diff_blocks(diff: "Diff", most: int | None) -> list[Block]:
    return [*diff_summary(diff), *diff_details(diff, most)]


def diff_summary(diff: "Diff") -> Iterator[str]:
    """The verdict, what it covers, and the effect on a table."""
    yield _headline(diff)
    yield from diff_notes(diff)
    if effect := diff.effect:
        reason = " Those rows break an assumption." if diff.same and effect.moved else ""
        yield _effect_line(diff, effect) + reason
        if effect.scores and effect.history == "training":
            yield _held_out_line(diff, effect, effect.scores[0].metric)
        elif effect.scores:
            yield HISTORY_NOTES[effect.history]


def diff_details(diff: "Diff", most: int | None) -> Iterator[Block]:
    wording = _Wording(brief=most is not None)
    yield from (_additive_blocks if diff.is_additive else _tree_blocks)(diff, wording, most)
    yield from wording.notes


class _Wording:
    """Puts conditions in plain words, and keeps the notes that those need."""

    def __init__(self, brief: bool) -> None:
        self.brief = brief
        self.notes: dict[str, None] = {}

    def of(self, condition: Condition, schema: Mapping[str, Feature]) -> str:
        self.notes |= dict.fromkeys(mark_notes([condition], schema))
        return plain(condition, schema, self.brief)

    def of_rule(self, diff: "Diff", later: bool, leaf: int, own: Condition) -> str:
        if leaf == diff.rules.otherwise[later]:
            return "otherwise"
        return self.of(own, (diff.second if later else diff.first).schema)

    def of_region(self, change: Change) -> list[str]:
        region = change.region
        first, *others = (self.of(x, change.schema) for x in flat_alternatives(region.condition))
        caveat = [UNLESS_EARLIER] if region.after_earlier else []
        return [first, *(f"or {other}" for other in others), *caveat]


def _tree_blocks(diff: "Diff", wording: _Wording, most: int | None) -> Iterator[Block]:
    effect = diff.effect
    regions = Counter(direction_of(diff, change) for change in diff.changes)
    rows: Counter[tuple[str, str]] = Counter()
    for move in effect.moves if effect else ():
        rows[direction_of(diff, move)] += move.rows
    ways = sorted({**regions, **rows}, key=lambda way: (-rows[way], -regions[way]))
    if diff.changes:
        yield from _rule_blocks(diff, wording, most)
    if len(diff.changes) > MOST_LISTED or rows:
        totals = [(*way, f"{regions[way]:,}", f"{rows[way]:,}" if effect else "") for way in ways]
        most_totals = None if most is None else 2 * most
        yield "How the answers change:"
        yield TextTable(("Before", "After", "Regions", "Rows"), totals[:most_totals])
        yield from left_out(len(ways), most_totals)
    if effect and effect.moves:
        yield "The rows that changed, by their old rule and their new one:"
        yield from _move_blocks(diff, effect.moves, wording, most)

    def importance(change: Change) -> tuple[int, int]:
        return -rows[direction_of(diff, change)], count_tests(change.condition)

    for kind in _KINDS:
        if changes := sorted((each for each in diff.changes if each.kind == kind), key=importance):
            yield f"{kind.capitalize()}, by region:"
            listed = [
                (*_outputs(diff, each), wording.of_region(each), *_example(each, tested_only=True))
                for each in changes[:most]
            ]
            yield TextTable(("Before", "After", "When", "Example", "Note"), listed, details=2)
            yield from left_out(len(changes), most)


def _rule_blocks(diff: "Diff", wording: _Wording, most: int | None) -> Iterator[Block]:
    """Rules that change the most rows of the table come first, and then those that hold most."""
    changes, unchanged, *_ = diff.rules
    if not changes:
        return
    kinds = Counter(change.kind for change in changes)
    counts = [(kinds[kind], words) for kind, words in _RULE_CHANGES.items()]
    listed = [f"{n:,} {words}" for n, words in [*counts, (unchanged, "unchanged")] if n]
    yield f"Rules: {', '.join(listed)}."
    moves: dict[tuple[int, int], set[int]] = defaultdict(set)
    for number, move in enumerate(diff.effect.moves if diff.effect else ()):
        for side, rule in enumerate((move.rule_before, move.rule_after)):
            moves[side, rule.leaf if rule else -1].add(number)

    def changed(change: RuleChange) -> int:
        own = {n for side, line in enumerate(change) if line for n in moves[side, line.leaf]}
        return sum(diff.effect.moves[number].rows for number in own) if diff.effect else 0

    def row(change: RuleChange) -> tuple[Cell, ...]:
        (before, after), old, new = change, diff.first.schema, diff.second.schema
        lines = [line for line in change if line]
        moved = describe_moves(before, after, old, new) if before and after else ()
        return (
            change.kind,
            _arrow(_outputs_told_apart(diff, lines[0].output, lines[-1].output)),
            _arrow(f"{count:,}" for count in _rows_of(diff, change) if count is not None),
            f"{changed(change):,}" if diff.effect else "",
            wording.of_rule(diff, after is not None, lines[-1].leaf, lines[-1].condition),
            "; ".join(moved),
        )

    ranked = sorted(changes, key=lambda x: (-changed(x), -max(n or 0 for n in _rows_of(diff, x))))
    rows = "Rows" if diff.effect else "Training rows"
    headings = ("Change", "Answer", rows, "Rows changed", "Rule", "Moved")
    yield TextTable(headings, [*map(row, ranked[:most])], details=1)
    yield from left_out(len(changes), most)


def _rows_of(diff: "Diff", change: RuleChange) -> list[int | None]:
    """The rule's rows before and after: those of the table if there is one, else of training."""
    if not diff.effect:
        return [line and line.rows for line in change]
    return [line and rows.get(line.leaf, 0) for line, rows in zip(change, diff.effect.reached)]


def _arrow(texts: Iterable[str]) -> str:
    return " → ".join(dict.fromkeys(texts))


def _additive_blocks(diff: "Diff", wording: _Wording, most: int | None) -> Iterator[Block]:
    if diff.first.is_additive and diff.second.is_additive:
        yield from _override_blocks(diff, wording)
    if diff.effect and diff.effect.moves:
        yield from _move_blocks(diff, diff.effect.moves, wording, most)
    if diff.scores:
        yield from _score_blocks(
            diff.scores, wording, most, is_card(diff.first) and is_card(diff.second)
        )
    if diff.changes:
        yield "An example of each kind of change:"
        examples = [(*_outputs(diff, change), *_example(change)) for change in diff.changes]
        yield TextTable(("Before", "After", "Row", "Note"), examples, details=1)


def _override_blocks(diff: "Diff", wording: _Wording) -> Iterator[Block]:
    def rows_of(model: Model) -> list[tuple[str, str, str]]:
        return [
            (plain_value(answer), wording.of(condition, model.schema), reason)
            for condition, answer, reason in overrides_in(model)
        ]

    old, new = rows_of(diff.first), rows_of(diff.second)
    rows = [("added", *row) for row in new if row not in old]
    rows += [("removed", *row) for row in old if row not in new]
    if rows:
        yield "Overrides:"
        yield TextTable(("Change", "Answer", "When", "Reason"), rows, details=1)


def _score_blocks(
    scores: "ScoreChanges", wording: _Wording, most: int | None, are_cards: bool
) -> Iterator[Block]:
    counts = [f"{count:,} {state}" for state, count in _tree_counts(scores).items() if count]
    sentences = [f"{'Tables' if are_cards else 'Trees'}: {', '.join(counts)}."]
    old, new = _told_apart(_points_text, *scores.base)
    if old != new and scores.ranges:
        sentences.append(f"The base score was {old} and is now {new}.")
    if not scores.ranges:
        sentences.append("The two models' scores are not on one scale.")
    elif not any(each.lowest or each.highest for each in scores.ranges):
        sentences.append("No row's score changes.")
    else:
        sentences += map(_range_text, scores.ranges)
    yield " ".join(sentences)
    if (lines := scores.lines) and most is not None and len(lines) > 2 * most and not are_cards:
        yield f"The scores of {len(lines):,} leaves changed, which {flag('all')} lists."
    elif lines:
        yield "The lines whose points changed:"
        rows = [
            (*_told_apart(_points_text, line.before, line.after), wording.of_region(line))
            for line in lines[: None if most is None else 2 * most]
        ]
        yield TextTable(("Before", "After", "When"), rows)
        yield from left_out(len(lines), len(rows))


def _tree_counts(scores: "ScoreChanges") -> dict[str, int]:
    return {state: getattr(scores, state) for state in ("equal", "changed", "removed", "added")}


def _range_text(moved: "ScoreRange") -> str:
    subject = "A row's score" + ("" if moved.label is None else f" for {literal(moved.label)}")
    lowest, highest = (f"{end:+,.6g}" if end else "0" for end in (moved.lowest, moved.highest))
    if lowest == highest:
        return f"{subject} changes by {lowest}."
    if moved.reached:
        return f"{subject} changes by {lowest} to {highest}."
    return f"{subject} changes by no less than {lowest} and no more than {highest}."


def _points_text(points: LeafOutput, digits: int) -> str:
    if isinstance(points, tuple):
        parts = (f"{plain_value(key)} {_points_text(x, digits)}" for key, x in points if x)
        return ", ".join(parts) or "0"
    return describe_figure(points, digits) if isinstance(points, float) else "-"


def _told_apart(
    text: Callable[[LeafOutput, int], str], before: LeafOutput, after: LeafOutput
) -> tuple[str, str]:
    """Two outputs in words, rounded as `show` rounds them unless that hides their difference."""
    for digits in (4, 6, 9):
        old, new = text(before, digits), text(after, digits)
        if old != new or Tolerance()(before, after):
            return old, new
    return _exact_text(before), _exact_text(after)


def _exact_text(given: LeafOutput) -> str:
    if isinstance(given, tuple):
        return ", ".join(f"{literal(label)} {literal(number)}" for label, number in given)
    return literal(given)


def diff_notes(diff: "Diff") -> Iterator[str]:
    if diff.changes and not (diff.complete or diff.is_additive):
        yield "The search reached its limit, so there may be more differences than these."
    if diff.first.is_additive and diff.second.is_additive:
        yield from changed_settings(diff.first, diff.second)
    old, new = describe_assumptions(diff.first), describe_assumptions(diff.second)
    if old != new:
        yield "The two have different assumptions."
    for subject, own, other in (("The first", old, new), ("The second", new, old)):
        yield from (_with_subject(subject, line) for line in own if line not in other)
    yield from (_with_subject("Each", line) for line in old if line in new)
    if _limits_rows(diff):
        yield "The proof and the regions cover only rows that keep to every assumption."
    if diff.changes and (diff.first.answer_exprs or diff.second.answer_exprs):
        yield "Answers that are expressions were compared as text, so some may still be equal."
    if diff.changes and (names := trimmed_by_one(diff.first, diff.second)):
        yield f"Only one of the two trims {', '.join(names)}. One value with spaces stands for all."
    if flags := diff.changes and diff.changes[0].nan_flags:
        yield f"NaN is told apart from NULL in: {', '.join(flags.values())}."
    for where in computed_differently(diff.first, diff.second):
        lead = "The proof does not cover the rows" if diff.same else "The two may also differ"
        yield f"{lead} where {where}."


def _with_subject(subject: str, assumption: str) -> str:
    return f"{subject} assumes{assumption.removeprefix('Assumes')}"


def _limits_rows(diff: "Diff") -> bool:
    return any(limits_rows(model.assumptions) for model in (diff.first, diff.second))


def _headline(diff: "Diff") -> str:
    if diff.is_additive:
        sizes = f"{_size(diff.first)} before and {_size(diff.second)} after"
    else:
        models = diff.first, diff.second
        old, new = diff.rules.sizes if diff.changes else (model.n_rules for model in models)
        sizes = f"{plural(old, 'rule')} before and {new:,} after"
    within = f", within {literal(diff.tolerance)}," if diff.tolerance else ""
    if diff.same:
        rows = "row that keeps to the assumptions" if _limits_rows(diff) else "possible row"
        if any(computed_differently(diff.first, diff.second)):
            rows += ", with the exceptions below"
        return f"Same: {sizes} give the same {_SUBJECTS[diff.output]}{within} on every {rows}."
    if diff.same is None:
        return (
            "Undecided: the search ran out of budget before it found a difference or proved that "
            f"there is none. Raise {flag('budget')}."
        )
    if diff.is_additive or not diff.changes:
        return f"Different: {sizes} do not give every row the same {_SUBJECTS[diff.output]}."
    kinds = Counter(change.kind for change in diff.changes)
    counts = ", ".join(f"{kinds[kind]:,} {kind}" for kind in _KINDS if kinds[kind])
    detail = "" if kinds.keys() == {"changed"} else f" ({counts})"
    return f"Different: {sizes} disagree in {plural(len(diff.changes), 'region')}{detail}."


def _size(model: Model) -> str:
    return describe_tree_count(model) if model.is_additive else plural(model.n_rules, "rule")


def _effect_line(diff: "Diff", effect: Effect) -> str:
    share = f" ({effect.moved / effect.rows:.1%})" if effect.moved else ""
    line = f"Of {plural(effect.rows, 'row')} of data, {effect.moved:,} changed{share}."
    if effect.scores:
        before, after = effect.scores
        line += f" The {before.metric} {_was_and_is(before.value, after.value)}."
    return line + (f" The AUC {_was_and_is(*aucs)}." if (aucs := _aucs(diff)) else "")


def _held_out_line(diff: "Diff", effect: Effect, metric: str) -> str:
    warning = "These are the training rows, which flatter a larger model."
    old, new = (x.value if x and x.metric == metric else None for x in effect.held_out)
    has_overrides = any(map(counted_before_overrides, (diff.first, diff.second)))
    held_out = "Held out and without overrides" if has_overrides else "Held out"
    if old is not None and new is not None:
        return f"{warning} {held_out}, the {metric} {_was_and_is(old, new)}."
    remedy = f"For a fair comparison, give {flag('data')} rows that neither was trained on."
    if (known := new if old is None else old) is None:
        return f"{warning} {remedy}"
    return (
        f"{warning} {held_out}, the {'second' if old is None else 'first'} model's {metric} is "
        f"{describe_figure(known)}. The other has no such score. {remedy}"
    )


def _was_and_is(before: float, after: float) -> str:
    return f"was {describe_figure(before)} and is now {describe_figure(after)}"


def _aucs(diff: "Diff") -> list[float]:
    """Before and after; empty if a tree was optimised for labels, which coarsens its ranking."""
    scores = diff.effect.scores or () if diff.effect else ()
    found = [score.auc for score in scores if score.auc is not None]
    ranks = diff.output == "probabilities" or (diff.first.is_additive and diff.second.is_additive)
    return found if ranks and len(found) == 2 else []


def direction_of(diff: "Diff", change: Change | Move) -> tuple[str, str]:
    """What a change is totalled under: its two labels, or else whether it rose or fell."""
    old, new = change.before, change.after
    if compares_labels(diff.first, diff.second, diff.output):
        return _outputs(diff, change)
    if kind_of(old, new) != "changed":
        return ("no answer", "any") if old is None else ("any", "no answer")
    if isinstance(old, int | float) and isinstance(new, int | float):
        return "", "higher" if new > old else "lower"
    return "", "another"


def _output_text(diff: "Diff", given: LeafOutput, digits: int) -> str:
    if given is None:
        return "no answer"
    if diff.output == "score":
        return _points_text(given, digits)
    if isinstance(given, tuple):
        return ", ".join(f"{plain_value(label)} {share:.{digits}g}" for label, share in given)
    if isinstance(given, float) and not diff.is_written:
        return describe_figure(given, digits)
    return literal(given) if isinstance(given, Sql) else plain_value(given)


def _outputs(diff: "Diff", change: Change | Move) -> tuple[str, str]:
    return _outputs_told_apart(diff, change.before, change.after)


def _outputs_told_apart(diff: "Diff", before: LeafOutput, after: LeafOutput) -> tuple[str, str]:
    return _told_apart(partial(_output_text, diff), before, after)


def _example(change: Change, tested_only: bool = False) -> tuple[str, str]:
    """A region that was joined from several may no longer test a column that its example has."""
    region = change.region
    if tested_only and not (region.after_earlier or change.nan_flags):
        tested = {test.feature for test in tests_of(region.condition)}
        region = region._replace(box={x: own for x, own in region.box.items() if x in tested})
    return describe_example(region, change.schema, change.example)


def _move_blocks(
    diff: "Diff", moves: Sequence[Move], wording: _Wording, most: int | None
) -> Iterator[Block]:
    def rule_text(rule: Rule | None, later: bool) -> str:
        if rule is None:
            return "" if diff.is_additive else "a gap"
        return f"{rule.id}, {wording.of_rule(diff, later, rule.leaf, rule.own)}"

    rows = []
    for move in moves[:most]:
        old, new = rule_text(move.rule_before, later=False), rule_text(move.rule_after, later=True)
        new = "the same rule" if new and new == old else new
        rows.append((f"{move.rows:,}", *_outputs(diff, move), old, new, describe_ids([move], most)))
    are_means = diff.is_additive and not compares_labels(diff.first, diff.second, diff.output)
    before, after = ("Mean before", "Mean after") if are_means else ("Before", "After")
    yield TextTable(("Rows", before, after, "From", "To", "Ids"), rows, details=3)
    yield from left_out(len(moves), most)


def describe_ids(moves: Sequence[Move], most: int | None) -> str:
    ids = [id for move in moves for id in move.ids[:most]][:most]
    more = sum(move.rows for move in moves) - len(ids)
    return ", ".join(map(str, ids)) + (f" and {more:,} more" if ids and more else "")


class Diff(msgspec.Struct, frozen=True, dict=True):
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
    scores: "ScoreChanges | None" = None

    @property
    def is_additive(self) -> bool:
        return self.first.is_additive or self.second.is_additive

    @cached_property
    def is_written(self) -> bool:
        """Whether both were imported from source code, whose amounts are never rounded."""
        return not self.is_additive and is_ordered(self.first.tree) and is_ordered(self.second.tree)

    @cached_property
    def rules(self) -> RuleChanges:
        """The rules that were added, removed or changed. None are, beside an additive model."""
        if self.is_additive:
            return RuleChanges([], 0, (0, 0))
        return rule_changes(self.first, self.second, self.output, Tolerance(self.tolerance))

    @property
    def same(self) -> bool | None:
        """True is a proof for every possible row. None means that the search could not decide."""
        if self.changes or self.complete:
            return not self.changes
        # A row of the table settles it too, unless it may be one that breaks an assumption.
        return False if self.effect and self.effect.moved and not _limits_rows(self) else None

    def text(self, most: int | None = MOST_LISTED, width: int | None = None) -> str:
        return as_text(diff_blocks(self, most), width)

    def markdown(self, most: int | None = MOST_LISTED) -> str:
        return as_markdown(diff_blocks(self, most))

    def json(self) -> str:
        record: dict[str, Any] = {
            "same": self.same,
            "complete": self.complete,
            "notes": list(diff_notes(self)),
            "changes": [*map(_change_record, self.changes)],
        }
        if self.changes and not self.is_additive:
            record["rules"] = [_rule_record(self, change) for change in self.rules.changes]
        if self.scores:
            record["scores"] = _scores_record(self.scores)
        return as_json(
            record | ({"data": _effect_record(self, self.effect)} if self.effect else {})
        )

    __repr__ = text


def _change_record(change: Change) -> dict[str, Any]:
    import json

    # JSON has no NaN or infinity.
    example = {
        name: json.dumps(value) if isinstance(value, float) and not math.isfinite(value) else value
        for name, value in change.example.items()
    }
    return {
        "kind": change.kind,
        "before": _json_value(change.before),
        "after": _json_value(change.after),
        "when": change.when,
        "example": example,
        "opaque": change.region.opaque(change.schema),
    }


def _rule_record(diff: "Diff", change: RuleChange) -> dict[str, Any]:
    record: dict[str, Any] = {"kind": change.kind}
    sides = zip(change._fields, change, (diff.first, diff.second), _rows_of(diff, change))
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
        "trees": _tree_counts(scores),
        "base": dict(zip(("before", "after"), map(_json_value, scores.base))),
        "lines": None if scores.lines is None else lines,
        "ranges": [each._asdict() for each in scores.ranges],
    }


def _effect_record(diff: "Diff", effect: Effect) -> dict[str, Any]:
    score: dict[str, Any] | None = None
    if effect.scores:
        before, after = effect.scores
        score = {"metric": before.metric, "before": before.value, "after": after.value}
        score |= dict(zip(("auc_before", "auc_after"), _aucs(diff)))
        held_out = (found and found.value for found in effect.held_out)
        score |= dict(zip(("held_out_before", "held_out_after"), held_out))
        score |= {"history": effect.history, "on_training_rows": effect.history == "training"}
    moves = [*map(_move_record, effect.moves)]
    return {"rows": effect.rows, "moved": effect.moved, "score": score, "moves": moves}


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
