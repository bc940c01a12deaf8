"""The parts of a diff's report that only an additive model has."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from rulegen.diffing.change_words import (
    Wording,
    direction_of,
    example_of,
    move_blocks,
    outputs_of,
    points_text,
    told_apart,
)
from rulegen.diffing.effect import Effect, Measure, Shift, compares_labels, measures_of
from rulegen.errors import flag, plural
from rulegen.ir.model import Decision
from rulegen.present.blocks import Block, TextTable, left_out
from rulegen.rules.card import is_card
from rulegen.rules.projection import LeafOutput
from rulegen.syntax.plain import plain_name, plain_value
from rulegen.syntax.wording import (
    describe_figure,
    literal,
)

if TYPE_CHECKING:
    from rulegen.diffing.diff import Diff
    from rulegen.diffing.paired_trees import ScoreChanges, ScoreRange
    from rulegen.diffing.worst_row import WorstRow


# A bound is printed only if it is within this many times a move that some row makes.
_TELLING_BOUND = 3


def decision_change(diff: "Diff") -> Iterator[str]:
    if diff.decisions:
        old, new = map(_decision_text, diff.decisions)
        yield f"The decision changed. It was {old}, and is now {new}."


def _decision_text(decision: Decision) -> str:
    if decision.threshold is not None:
        return f"{plain_value(decision.positive)} above a probability of {decision.threshold:.6g}"
    costs = ", ".join(f"{plain_value(label)} {cost:g}" for label, cost in decision.costs)
    return f"the most probability times cost ({costs})" if costs else "the likeliest class"


def shift_summary(diff: "Diff", effect: Effect, shift: Shift, share: str, wording: Wording) -> str:
    """Nearly every number moves a little, so their count is given only where it tells something."""
    before, after, _, id = shift.largest[0]
    text = _text_of(shift.measure, wording)
    unit = " percentage points" * (text is _percent)
    mean, most = (text(x, 3).removesuffix("%") for x in (shift.mean_move, abs(after - before)))
    largest = f"{most} at most" + ("" if id is None else f" (id {id})")
    old, new = told_apart(text, shift.before, shift.after)
    sentences = [
        f"On {plural(effect.rows, 'row')} of data, {_subject(shift.measure)} moves by "
        f"{mean}{unit} on average, and by {largest}.",
        f"Its mean was {old} and is now {new}.",
    ]
    if measures_of(diff.first, diff.second, diff.output)[1:]:
        sentences.append("Of the classes, this one moves most.")
    moved = f"{plural(effect.moved, 'row')}{share}"
    if compares_labels(diff.first, diff.second, diff.output):
        sentences.append(f"The answer changes on {moved}.")
    elif diff.tolerance:
        sentences.append(f"The move is over {literal(diff.tolerance)} on {moved}.")
    elif effect.moved < 0.9 * effect.rows:
        sentences.append(f"It moves on {moved}.")
    return " ".join(sentences)


def sum_blocks(diff: "Diff", wording: Wording, most: int | None) -> Iterator[Block]:
    effect, shift = diff.effect, diff.effect.shift if diff.effect else None
    by_label = compares_labels(diff.first, diff.second, diff.output)
    # The lines of two cards on one scale say exactly how far a row can move.
    is_exact = diff.scores and diff.scores.ranges and is_card(diff.first) and is_card(diff.second)
    worst = None if is_exact else diff.worst
    if shift:
        yield from _shift_blocks(shift, wording, most)
    if effect and effect.moves and (by_label or not shift or any(x.ids for x in effect.moves)):
        yield "The rows that changed:"
        yield from move_blocks(diff, effect.moves, wording, most)
    if worst:
        yield from _worst_blocks(worst, wording)
    if diff.scores:
        yield from _score_blocks(diff, diff.scores, wording, most)
    # The worst row is example enough of a number's change, and a table's rows of a label's.
    seen = {direction_of(diff, move) for move in effect.moves} if effect else set()
    changes = [
        change
        for change in diff.changes
        if direction_of(diff, change) not in seen
        and (by_label or not worst or change.kind != "changed")
    ]
    if changes:
        yield "An example of each kind of change" + (" that the data lacks:" if seen else ":")
        examples = [(*outputs_of(diff, change), *example_of(change)) for change in changes[:most]]
        yield TextTable(("Before", "After", "Row", "Note"), examples, details=1)
        yield from left_out(len(changes), most)
    if worst and not effect:
        yield f"To see how far real rows move, and which, give {flag('data')}."


def _subject(measure: Measure) -> str:
    noun = {"label": "answer", "probabilities": "probability"}.get(measure.output, measure.output)
    if measure.key is None:
        return f"the {noun}"
    return f"the {noun} {'for' if noun == 'score' else 'of'} {plain_value(measure.key)}"


def _figure(number: LeafOutput, digits: int) -> str:
    assert isinstance(number, int | float)
    return describe_figure(number, digits)


def _percent(number: LeafOutput, digits: int) -> str:
    assert isinstance(number, int | float)
    return f"{number:.{max(digits - 3, 1)}%}" if abs(number) >= 0.001 else f"{100 * number:.2g}%"


def _text_of(measure: Measure, wording: Wording) -> Callable[[LeafOutput, int], str]:
    return _percent if wording.percent and measure.output == "probabilities" else _figure


def _move_cells(
    text: Callable[[LeafOutput, int], str], before: LeafOutput, after: LeafOutput
) -> tuple[str, str, str]:
    assert isinstance(before, int | float) and isinstance(after, int | float)
    move = "+" * (after > before) + text(after - before, 3)
    return move, *told_apart(text, before, after)


def _shift_blocks(shift: Shift, wording: Wording, most: int | None) -> Iterator[Block]:
    if shift.columns:
        yield (
            "The columns whose effect changed. A column's effect is how far "
            f"{_subject(shift.columns_of)} moves, on average, when a row takes another row's value."
        )
        columns = [
            (
                *(_figure(x, 3) for x in (each.change, each.before, each.after)),
                plain_name(each.feature),
            )
            for each in shift.columns[:most]
        ]
        yield TextTable(("Change", "Before", "After", "Column"), columns)
        yield from left_out(len(shift.columns), most)
    if shift.segments:
        yield f"The segments where {_subject(shift.measure)} moves most, on average:"
        # What training saw says nothing of a segment, so no test is marked.
        schema = {name: replace(x, seen=(), complete=False) for name, x in shift.schema.items()}
        segments = [
            (
                *_move_cells(_text_of(shift.measure, wording), each.before, each.after),
                f"{each.rows:,}",
                wording.of(each.condition, schema),
            )
            for each in shift.segments
        ]
        yield TextTable(("Move", "Before", "After", "Rows", "When"), segments)


def _worst_blocks(worst: "WorstRow", wording: Wording) -> Iterator[Block]:
    change = worst.change
    yield f"The largest move in {_subject(worst.measure)} that a search of possible rows found:"
    row = (
        *_move_cells(_text_of(worst.measure, wording), change.before, change.after),
        *example_of(change),
    )
    yield TextTable(("Move", "Before", "After", "Row", "Note"), [row], details=1)


def _score_blocks(
    diff: "Diff", scores: "ScoreChanges", wording: Wording, most: int | None
) -> Iterator[Block]:
    are_cards = is_card(diff.first) and is_card(diff.second)
    counts = [f"{count:,} {state}" for state, count in tree_counts(scores).items() if count]
    # Which trees pair up says nothing once all have been refitted.
    is_edit = are_cards or scores.equal > 0
    sentences = [f"{'Tables' if are_cards else 'Trees'}: {', '.join(counts)}."] * is_edit
    old, new = told_apart(points_text, *scores.base)
    if old != new and scores.ranges and is_edit:
        sentences.append(f"The base score was {old} and is now {new}.")
    if not scores.ranges:
        sentences.append("The two models' scores are not on one scale.")
    elif not any(each.lowest or each.highest for each in scores.ranges):
        sentences.append("No row's score changes.")
    else:
        sentences += map(_range_text, _telling(scores.ranges, diff.worst))
    if sentences:
        yield " ".join(sentences)
    if (lines := scores.lines) and most is not None and len(lines) > 2 * most and not are_cards:
        yield f"The scores of {len(lines):,} leaves changed, which {flag('all')} lists."
    elif lines:
        yield "The lines whose points changed:"
        rows = [
            (*told_apart(points_text, line.before, line.after), wording.of_region(line))
            for line in lines[: None if most is None else 2 * most]
        ]
        yield TextTable(("Before", "After", "When"), rows)
        yield from left_out(len(lines), len(rows))


def tree_counts(scores: "ScoreChanges") -> dict[str, int]:
    return {state: getattr(scores, state) for state in ("equal", "changed", "removed", "added")}


def _telling(ranges: Sequence["ScoreRange"], worst: "WorstRow | None") -> list["ScoreRange"]:
    """A bound that lies far beyond the worst row found would only alarm."""
    made = max(abs(new - old) for old, new in zip(*worst.scores)) if worst else math.inf
    return [x for x in ranges if x.reached or max(-x.lowest, x.highest) <= _TELLING_BOUND * made]


def _range_text(moved: "ScoreRange") -> str:
    subject = "A row's score" + ("" if moved.label is None else f" for {literal(moved.label)}")
    lowest, highest = (f"{end:+,.6g}" if end else "0" for end in (moved.lowest, moved.highest))
    if lowest == highest:
        return f"{subject} changes by {lowest}."
    if moved.reached:
        return f"{subject} changes by {lowest} to {highest}."
    return f"{subject} changes by no less than {lowest} and no more than {highest}."
