"""A diff in words: the verdict first, then totals, then the largest details."""

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, get_args

from rulegen.analysis.answers import Given
from rulegen.analysis.areas import describe_example, describe_rows
from rulegen.analysis.differences import Change, Kind, kind_of
from rulegen.analysis.layout import Block, Cell, Table, left_out
from rulegen.analysis.moves import Effect, Move
from rulegen.analysis.rules import Rule
from rulegen.analysis.wording import (
    describe,
    describe_assumptions,
    describe_figure,
    describe_shares,
    literal,
)
from rulegen.errors import plural
from rulegen.ir.assuming import limits_rows
from rulegen.ir.conditions import count_tests
from rulegen.ir.tree import Tree

if TYPE_CHECKING:
    from rulegen.analysis.comparison import Diff

MOST_LISTED = 10

_KINDS: tuple[Kind, ...] = get_args(Kind)
_SUBJECTS = {"label": "answer", "probabilities": "probabilities", "rule": "rule"}


def diff_blocks(diff: "Diff", most: int | None) -> Iterator[Block]:
    yield _headline(diff)
    yield from diff_notes(diff)
    effect = diff.effect
    if effect:
        excuse = " Those rows break an assumption." if diff.same and effect.moved else ""
        yield _effect_line(effect) + excuse
    regions = Counter(_direction(diff, change) for change in diff.changes)
    rows: Counter[tuple[str, str]] = Counter()
    for move in effect.moves if effect else ():
        rows[_direction(diff, move)] += move.rows
    ways = sorted({**regions, **rows}, key=lambda way: (-rows[way], -regions[way]))
    if len(diff.changes) > MOST_LISTED or rows:
        totals = [(*way, f"{regions[way]:,}", f"{rows[way]:,}" if effect else "") for way in ways]
        most_totals = None if most is None else 2 * most
        yield Table(("Before", "After", "Regions", "Rows"), totals[:most_totals])
        yield from left_out(len(ways), most_totals)
    if effect and effect.moves:
        yield "The rules that the rows leave and join:"
        listed = [_move_row(diff, move, most) for move in effect.moves[:most]]
        yield Table(("Rows", "Before", "After", "From", "To", "Ids"), listed, details=3)
        yield from left_out(len(effect.moves), most)

    def importance(change: Change) -> tuple[int, int]:
        return -rows[_direction(diff, change)], count_tests(change.condition)

    for kind in _KINDS:
        if changes := sorted((each for each in diff.changes if each.kind == kind), key=importance):
            yield f"{kind.capitalize()}:"
            listed = [_change_row(change, most) for change in changes[:most]]
            yield Table(("Before", "After", "When", "Example", "Note"), listed, details=2)
            yield from left_out(len(changes), most)


def diff_notes(diff: "Diff") -> Iterator[str]:
    if diff.changes and not diff.complete:
        yield "The search reached its limit, so there may be more differences than these."
    old, new = describe_assumptions(diff.first), describe_assumptions(diff.second)
    if old != new:
        yield "The two have different assumptions."
    for subject, own, other in (("The first", old, new), ("The second", new, old)):
        yield from (_said_of(subject, line) for line in own if line not in other)
    yield from (_said_of("Each", line) for line in old if line in new)
    if _limits_rows(diff):
        yield "The proof and the regions cover only rows that keep to every assumption."
    if flags := diff.changes and diff.changes[0].nan_flags:
        yield f"Only one of the two ranks NaN above every number in: {', '.join(flags.values())}."


def _said_of(subject: str, assumption: str) -> str:
    return f"{subject} assumes{assumption.removeprefix('Assumes')}"


def _limits_rows(diff: "Diff") -> bool:
    return any(limits_rows(tree.assumptions) for tree in (diff.first, diff.second))


def _headline(diff: "Diff") -> str:
    sizes = f"{plural(diff.first.n_rules, 'rule')} before and {diff.second.n_rules:,} after"
    within = f", within {literal(diff.tolerance)}," if diff.tolerance else ""
    if diff.same:
        rows = "row that keeps to the assumptions" if _limits_rows(diff) else "possible row"
        return f"Same: {sizes} give the same {_SUBJECTS[diff.output]}{within} on every {rows}."
    if diff.same is None:
        return (
            "Undecided: the search ran out of budget before it found a difference or proved that "
            "there is none. Raise --budget."
        )
    kinds = Counter(change.kind for change in diff.changes)
    counts = ", ".join(f"{kinds[kind]:,} {kind}" for kind in _KINDS if kinds[kind])
    return f"Different: {sizes} disagree in {plural(len(diff.changes), 'region')} ({counts})."


def _effect_line(effect: Effect) -> str:
    share = f" ({effect.moved / effect.rows:.1%})" if effect.moved else ""
    line = f"Of {plural(effect.rows, 'row')} of data, {effect.moved:,} changed{share}."
    if effect.scores:
        before, after = effect.scores
        old, new = describe_figure(before.value), describe_figure(after.value)
        line += f" The {before.metric} was {old} and is now {new}."
    return line


def _direction(diff: "Diff", change: Change | Move) -> tuple[str, str]:
    """The line of the totals that it counts towards. Amounts and ids are too many to list."""
    old, new = change.before, change.after
    tasks = (diff.first.task, diff.second.task)
    if diff.output == "label" and "regression" not in tasks:
        return _given(old), _given(new)
    if kind_of(old, new) != "changed":
        return ("no answer", "any") if old is None else ("any", "no answer")
    if isinstance(old, int | float) and isinstance(new, int | float):
        return "any", "higher" if new > old else "lower"
    return "any", "another"


def _given(given: Given) -> str:
    if given is None:
        return "no answer"
    return describe_shares(given) if isinstance(given, tuple) else literal(given)


def _change_row(change: Change, most: int | None) -> tuple[Cell, ...]:
    area, schema = change.area, change.schema
    return (
        _given(change.before),
        _given(change.after),
        describe_rows(area.condition, area.after_earlier, schema, brief=most is not None),
        describe_example(area, change.example, schema),
        area.caveat(schema),
    )


def _move_row(diff: "Diff", move: Move, most: int | None) -> tuple[Cell, ...]:
    ids = ", ".join(map(str, move.ids[:most]))
    more = move.rows - len(move.ids[:most]) if move.ids else 0
    return (
        f"{move.rows:,}",
        _given(move.before),
        _given(move.after),
        _rule_text(move.rule_before, diff.first, most),
        _rule_text(move.rule_after, diff.second, most),
        f"{ids} and {more:,} more" if more else ids,
    )


def _rule_text(rule: Rule | None, tree: Tree, most: int | None) -> str:
    if rule is None:
        return "a gap"
    return f"{rule.id}, {describe(rule.condition, tree.schema, brief=most is not None)}"
