"""The result of `diff`, as text, Markdown and JSON."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, get_args

from rulegen.diffing.change_words import (
    Wording,
    direction_of,
    example_of,
    move_blocks,
    outputs_of,
    outputs_told_apart,
)
from rulegen.diffing.differences import Change, ChangeKind
from rulegen.diffing.effect import Effect
from rulegen.diffing.rule_changes import (
    RuleChange,
    RuleChangeKind,
    describe_moves,
)
from rulegen.diffing.sum_report import decision_change, shift_summary, sum_blocks
from rulegen.errors import flag, plural
from rulegen.ir.conditions import conjuncts
from rulegen.ir.expr import Sql
from rulegen.ir.model import Model
from rulegen.ir.origin import HISTORY_NOTES
from rulegen.ir.overrides import overrides_in
from rulegen.present.blocks import Block, Cell, TextTable, left_out
from rulegen.rules.card import changed_settings, describe_tree_count, is_card
from rulegen.rules.leaf_figures import counted_before_overrides
from rulegen.solver.alignment import trimmed_by_one
from rulegen.syntax.plain import plain_value
from rulegen.syntax.wording import (
    and_list,
    describe_assumptions,
    describe_percent,
    literal,
)

if TYPE_CHECKING:
    from rulegen.diffing.diff import Diff

MOST_LISTED = 10

_KINDS: tuple[ChangeKind, ...] = get_args(ChangeKind)
_RULE_CHANGES: dict[RuleChangeKind, str] = {
    "added": "added",
    "removed": "removed",
    "moved": "moved",
    "new answer": "with a new answer",
}
# Matching rules needs both trees optimised, which for more tests takes longer than the proof.
_MOST_TESTS_TO_MATCH = 5_000


def diff_blocks(diff: "Diff", most: int | None) -> list[Block]:
    return [*diff_summary(diff), *diff_details(diff, most)]


def diff_summary(diff: "Diff", percent: bool = False) -> Iterator[str]:
    """The verdict, what it covers, and the effect on a table."""
    wording = Wording(True, percent)
    yield _headline(diff)
    yield from diff_notes(diff)
    if effect := diff.effect:
        reason = " Those rows break an assumption." if diff.same and effect.moved else ""
        yield _effect_line(diff, effect, wording) + reason
        if effect.scores and effect.history == "training":
            yield _held_out_line(diff, effect, effect.scores[0].metric, wording)
        elif effect.scores:
            yield HISTORY_NOTES[effect.history]


def diff_details(diff: "Diff", most: int | None, percent: bool = False) -> Iterator[Block]:
    if diff.renamed and most is not None and not diff.effect:
        return
    wording = Wording(most is not None, percent)
    yield from _override_blocks(diff, wording)
    yield from (sum_blocks if diff.is_additive else _tree_blocks)(diff, wording, most)
    yield from wording.notes


def _override_blocks(diff: "Diff", wording: Wording) -> Iterator[Block]:
    def rows_of(model: Model) -> list[tuple[str, str, str]]:
        return [
            (plain_value(answer), wording.of(condition, model.schema), reason)
            for condition, answer, reason in overrides_in(model)
        ]

    if not diff.overrides_differ:
        return
    old, new = rows_of(diff.first), rows_of(diff.second)
    rows = [("added", *row) for row in new if row not in old]
    rows += [("removed", *row) for row in old if row not in new]
    yield "Overrides:"
    moved = [("moved", *row) for row, was in zip(new, old) if row != was]
    listed = rows or moved or [("reads other rows", *row) for row in new]
    yield TextTable(("Change", "Answer", "When", "Reason"), listed, details=1)


def _is_large(diff: "Diff") -> bool:
    return not diff.effect and diff.first.n_tests + diff.second.n_tests > _MOST_TESTS_TO_MATCH


def _tree_blocks(diff: "Diff", wording: Wording, most: int | None) -> Iterator[Block]:
    effect = diff.effect
    examples = {(change.before, change.after): change for change in diff.changes}
    directions = {outputs: direction_of(diff, change) for outputs, change in examples.items()}
    regions = Counter(directions[change.before, change.after] for change in diff.changes)
    rows: Counter[tuple[str, str]] = Counter()
    for move in effect.moves if effect else ():
        rows[direction_of(diff, move)] += move.rows
    ways = sorted({**regions, **rows}, key=lambda way: (-rows[way], -regions[way]))
    if diff.changes and most is not None and _is_large(diff):
        yield f"With so many tests, the rules that changed are listed only with {flag('all')}."
    elif diff.changes:
        yield from _rule_blocks(diff, wording, most)
    if len(diff.changes) > MOST_LISTED or rows:
        totals = [(*way, f"{regions[way]:,}", f"{rows[way]:,}" if effect else "") for way in ways]
        most_totals = None if most is None else 2 * most
        yield "How the answers change:"
        yield TextTable(("Before", "After", "Regions", "Rows"), totals[:most_totals])
        yield from left_out(len(ways), most_totals)
    if effect and effect.moves:
        yield "The rows that changed, by their old rule and their new one:"
        yield from move_blocks(diff, effect.moves, wording, most)

    def importance(change: Change) -> tuple[int, bool, int]:
        moved = rows[directions[change.before, change.after]]
        return -moved, change.region.after_earlier, len(conjuncts(change.condition))

    for kind in _KINDS:
        if changes := sorted((each for each in diff.changes if each.kind == kind), key=importance):
            yield f"{kind.capitalize()}, by region:"
            listed = [
                (
                    *outputs_of(diff, each),
                    wording.of_region(each),
                    *example_of(each, tested_only=True),
                )
                for each in changes[:most]
            ]
            yield TextTable(("Before", "After", "When", "Example", "Note"), listed, details=2)
            yield from left_out(len(changes), most)


def _rule_blocks(diff: "Diff", wording: Wording, most: int | None) -> Iterator[Block]:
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
            _arrow(outputs_told_apart(diff, lines[0].output, lines[-1].output)),
            _arrow(f"{count:,}" for count in rows_of_rule(diff, change) if count is not None),
            f"{changed(change):,}" if diff.effect else "",
            wording.of_rule(diff, after is not None, lines[-1].leaf, lines[-1].condition),
            "; ".join(moved),
        )

    ranked = sorted(
        changes, key=lambda x: (-changed(x), -max(n or 0 for n in rows_of_rule(diff, x)))
    )
    rows = "Rows" if diff.effect else "Training rows"
    headings = ("Change", "Answer", rows, "Rows changed", "Rule", "Moved")
    yield TextTable(headings, [*map(row, ranked[:most])], details=1)
    yield from left_out(len(changes), most)


def rows_of_rule(diff: "Diff", change: RuleChange) -> list[int | None]:
    """The rule's rows before and after: those of the table if there is one, else of training."""
    if not diff.effect:
        return [line and line.rows for line in change]
    return [line and rows.get(line.leaf, 0) for line, rows in zip(change, diff.effect.reached)]


def _arrow(texts: Iterable[str]) -> str:
    return " → ".join(dict.fromkeys(texts))


def diff_notes(diff: "Diff") -> Iterator[str]:
    if diff.changes and diff.ran_out and not diff.is_additive:
        yield "The search reached its limit, so there may be more differences than these."
    if diff.first.is_additive and diff.second.is_additive:
        yield from decision_change(diff)
        yield from changed_settings(diff.first, diff.second)
    old, new = describe_assumptions(diff.first), describe_assumptions(diff.second)
    if old != new:
        yield "The two have different assumptions."
    for subject, own, other in (("The first", old, new), ("The second", new, old)):
        yield from (_with_subject(subject, line) for line in own if line not in other)
    yield from (_with_subject("Each", line) for line in old if line in new)
    if diff.limits_rows:
        also = ", and those that an override takes" if diff.overrides_differ else ""
        yield f"The proof and the regions cover only rows that keep to every assumption{also}."
    if diff.rewritten:
        yield describe_rewriting(diff)
    elif not diff.renamed and any(Sql in (type(x.before), type(x.after)) for x in diff.changes):
        yield "Answers that are expressions were compared as text, so some may still be equal."
    if diff.changes and (names := trimmed_by_one(diff.first, diff.second)):
        yield f"Only one of the two trims {', '.join(names)}. One value with spaces stands for all."
    if flags := diff.changes and diff.changes[0].nan_flags:
        yield f"NaN is told apart from NULL in: {', '.join(flags.values())}."
    yield from (f"The two may differ where {where}." for where in diff.exceptions)


def _with_subject(subject: str, assumption: str) -> str:
    return f"{subject} assumes{assumption.removeprefix('Assumes')}"


def _headline(diff: "Diff") -> str:
    sizes, subject = _sizes(diff), "answer" if diff.output == "label" else diff.output
    within = f", within {literal(diff.tolerance)}," if diff.tolerance else ""
    if diff.same:
        rows = "row that keeps to the assumptions" if diff.limits_rows else "possible row"
        return f"Same: {sizes} give the same {subject}{within} on every {rows}."
    if diff.same is None and diff.ran_out and not diff.changes:
        return (
            "Undecided: the search ran out of budget before it found a difference or proved that "
            f"there is none. Raise {flag('budget')}."
        )
    if diff.same is None:
        return f"Undecided: {sizes} agree{within} except perhaps on the rows below."
    if diff.overrides_differ and not diff.changes:
        return f"Different: the overrides differ, though no row was found whose {subject} does."
    if diff.renamed:
        return f"Renamed: {sizes} have the same logic, with {describe_renaming(diff)}."
    if diff.is_additive or not diff.changes:
        return f"Different: {sizes} do not give every row the same {subject}."
    kinds = Counter(change.kind for change in diff.changes)
    counts = ", ".join(f"{kinds[kind]:,} {kind}" for kind in _KINDS if kinds[kind])
    detail = "" if kinds.keys() == {"changed"} else f" ({counts})"
    return f"Different: {sizes} disagree in {plural(len(diff.changes), 'region')}{detail}."


def describe_renaming(diff: "Diff") -> str:
    names = diff.renaming[0] if diff.renaming else {}
    return and_list([f"{new} in place of {old}" for old, new in names.items()])


def describe_rewriting(diff: "Diff") -> str:
    pairs = [f"{new} equals {old}" for old, new in diff.rewritten.items()]
    return f"The answers are the same if {and_list(pairs)}, which rulegen cannot tell."


def _sizes(diff: "Diff") -> str:
    first, second = diff.first, diff.second
    if diff.is_additive:
        return f"{_size(first)} before and {_size(second)} after"
    if _is_large(diff):
        return f"{plural(first.n_leaves, 'leaf', 'leaves')} before and {second.n_leaves:,} after"
    old, new = diff.rules.sizes if diff.changes else (first.n_rules, second.n_rules)
    return f"{plural(old, 'rule')} before and {new:,} after"


def _size(model: Model) -> str:
    if not model.is_additive:
        return plural(model.n_rules, "rule")
    tests = "" if is_card(model) else f" ({plural(model.n_tests, 'test')})"
    return describe_tree_count(model) + tests


def _effect_line(diff: "Diff", effect: Effect, wording: Wording) -> str:
    share = f" ({describe_percent(effect.moved / effect.rows)})" if effect.moved else ""
    line = f"Of {plural(effect.rows, 'row')} of data, {effect.moved:,} changed{share}."
    if effect.shift:
        line = shift_summary(diff, effect, effect.shift, share, wording)
    if effect.scores:
        before, after = effect.scores
        line += f" The {_was_and_is(wording, before.metric, before.value, after.value)}."
    return line + (f" The {_was_and_is(wording, 'AUC', *aucs)}." if (aucs := aucs_of(diff)) else "")


def _held_out_line(diff: "Diff", effect: Effect, metric: str, wording: Wording) -> str:
    warning = "These are the training rows, which flatter a larger model."
    old, new = (x.value if x and x.metric == metric else None for x in effect.held_out)
    has_overrides = any(map(counted_before_overrides, (diff.first, diff.second)))
    held_out = "Held out and without overrides" if has_overrides else "Held out"
    if old is not None and new is not None:
        return f"{warning} {held_out}, the {_was_and_is(wording, metric, old, new)}."
    remedy = f"For a fair comparison, give {flag('data')} rows that neither was trained on."
    if (known := new if old is None else old) is None:
        return f"{warning} {remedy}"
    return (
        f"{warning} {held_out}, the {'second' if old is None else 'first'} model's {metric} is "
        f"{wording.of_score(metric, known)}. The other has no such score. {remedy}"
    )


def _was_and_is(wording: Wording, metric: str, *scores: float) -> str:
    before, after = (wording.of_score(metric, score) for score in scores)
    return f"{metric} was {before} and is now {after}"


def aucs_of(diff: "Diff") -> list[float]:
    """Before and after; empty if a tree was optimised for labels, which coarsens its ranking."""
    scores = diff.effect.scores or () if diff.effect else ()
    found = [score.auc for score in scores if score.auc is not None]
    ranks = diff.output.startswith("probabilit") or (
        diff.first.is_additive and diff.second.is_additive
    )
    return found if ranks and len(found) == 2 else []
