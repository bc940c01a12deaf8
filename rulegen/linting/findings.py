"""Find the dead branches, holes and values listed twice in one model."""

import re
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from rulegen.ir.conditions import (
    ALWAYS,
    NEVER,
    Condition,
    In,
    all_of,
    alternatives,
    conjuncts,
    negate,
    tests_of,
)
from rulegen.ir.model import Model
from rulegen.ir.tree import Span, Tree
from rulegen.ir.values import NumberSet, from_spans
from rulegen.linting.holes import Hole, assess, holes_between
from rulegen.solver.examples import Value, example_value
from rulegen.solver.path import truth_in_box
from rulegen.solver.relations import Relations
from rulegen.solver.search import Solver
from rulegen.syntax.wording import and_list, describe_value

Severity = Literal["error", "note"]

_MOST_NAMED = 6


class LintFinding(Struct, frozen=True):
    """Something wrong in the rules, in one sentence. In a model file, `line` is 1.

    Attributes:
        code: one of those that the manual lists, such as dead-branch or hole.
        fixable: whether `fix` removes it. Its author can have meant nothing by such an arm.
        rows: for not-monotonic, two rows that differ only in the column.
        condition: that of a dead branch, or the values in a hole.
        related: for a hole, the arm on its other side.
        tree: in an additive model, the tree that holds it.
        guess: it holds only if a column is plain text, as the message says.
        repeats: how many findings show this same pattern, counting this one.
    """

    code: str
    severity: Severity
    message: str
    condition: Condition
    span: Span | None
    fixable: bool = False
    rows: Sequence[Mapping[str, Value]] = ()
    related: Span | None = None
    tree: int | None = None
    guess: bool = False
    file: str = ""
    repeats: int = 1

    @property
    def line(self) -> int:
        return self.span.line if self.span else 1

    @property
    def column(self) -> int:
        return (self.span and self.span.column) or 1

    @property
    def end_line(self) -> int:
        return (self.span and self.span.end_line) or self.line


class Findings(NamedTuple):
    """If `undecided`, the search ran out of budget, and there may be more."""

    found: list[LintFinding]
    undecided: bool

    @property
    def dead(self) -> list[LintFinding]:
        return [each for each in self.found if each.code in ("dead-branch", "dead-else")]

    @property
    def holes(self) -> list[LintFinding]:
        return [each for each in self.found if each.code == "hole"]


class _Step(NamedTuple):
    """On the way to a branch: an arm that rows passed or failed, and the node that it leads to."""

    condition: Condition
    holds: bool
    child: int


def lint_model(model: Model, labels: Mapping[str, str] | None = None) -> Findings:
    """Dead branches and holes. `labels` are other names for features, to use in messages."""
    labels = labels or {}
    # Most rules have no finding even if every quoted column is text, and need no second look.
    as_text = Relations(model, guess=True)
    guessed = _findings(model, as_text, labels)
    if as_text.knows_nothing or not guessed.found:
        return guessed
    suspects = {each.condition for each in guessed.dead}
    found, undecided = _findings(model, Relations(model), labels, suspects)
    sure = {_identity(each) for each in found}
    found += [as_guess(x, model, labels) for x in guessed.found if _identity(x) not in sure]
    return Findings(_in_order(found), undecided or guessed.undecided)


def _findings(
    model: Model,
    relations: Relations,
    labels: Mapping[str, str],
    suspects: Container[Condition] | None = None,
) -> Findings:
    solver, found = Solver(model.assumptions), list[LintFinding]()
    for number, tree in enumerate(model.all_trees):
        own = _TreeLinter(model, tree, relations, solver, labels).findings(suspects)
        found += [replace(each, tree=number) for each in own] if model.is_additive else own
    return Findings(_in_order(found), solver.gave_up)


def labelled(text: str, labels: Mapping[str, str]) -> str:
    return labels.get(text) or re.sub(r"\w+", lambda word: labels.get(word[0], word[0]), text)


def some_of(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMED
    return and_list([*names[:_MOST_NAMED], f"{more:,} more"] if more > 0 else names)


def _in_order(found: list[LintFinding]) -> list[LintFinding]:
    return sorted(found, key=lambda each: (each.line, each.column))


def _identity(finding: LintFinding) -> object:
    place = (finding.span, finding.related) if finding.span else finding.condition
    return finding.code, finding.tree, place


def as_guess(finding: LintFinding, model: Model, labels: Mapping[str, str]) -> LintFinding:
    tested = (model.schema.get(test.feature) for test in tests_of(finding.condition))
    names = [x for f in tested if f and not f.ordered for x in f.columns]
    named = [*dict.fromkeys(labels.get(name, name) for name in names)]
    subject = f"{named[0]} is" if len(named) == 1 else "each column is"
    guess = f"That holds if {subject} plain text in the default collation, which is a guess."
    message = f"{finding.message} {guess}"
    return replace(finding, severity="note", message=message, fixable=False, guess=True)


class _TreeLinter:
    def __init__(
        self,
        model: Model,
        tree: Tree,
        relations: Relations,
        solver: Solver,
        labels: Mapping[str, str],
    ) -> None:
        self.model, self.tree, self.nodes = model, tree, tree.nodes
        self.relations, self.solver, self.labels = relations, solver, labels
        self.steps: list[_Step] = []
        self._places: dict[Condition, int] = {}
        # For each split and each value that its arms have named so far, those arms' children.
        self._listers = defaultdict[tuple[int, str], set[int]](set)

    @cached_property
    def scratch(self) -> Solver:
        """For questions about part of the path."""
        return Solver(self.model.assumptions)

    def findings(self, suspects: Container[Condition] | None) -> Iterator[LintFinding]:
        """`suspects`, if given, are the only arms of the outermost split that may be dead."""
        solver, steps, base = self.solver, self.steps, len(self.solver.steps)
        # A split, one of its arms, that arm's child, and the steps that come before the arm.
        waiting: list[tuple[int, int, int, int, _Step | None]] = [(0, 0, 1, 0, None)]
        while waiting and self.nodes[0].conditions:
            split, arm, child, depth, step = waiting.pop()
            del steps[depth:]
            solver.rewind(base + depth)
            if step:
                self._places[step.condition] = len(steps)
                steps.append(step)
                solver.push(step.condition, step.holds)
            conditions, node = self.nodes[split].conditions, self.nodes[child]
            if arm == len(conditions):
                may_answer = node.conditions or node.scores or node.answer is not None
                if node.is_unanswered:
                    yield from self._holes(split)
                elif may_answer and solver.has_rows() is False:
                    yield self._dead_else(split, child)
                elif node.conditions:
                    waiting.append((child, 0, child + 1, len(steps), None))
                continue
            condition = self.relations.rewritten(conditions[arm])
            is_cleared = split == 0 and suspects is not None and conditions[arm] not in suspects
            is_plain = is_cleared or (condition != NEVER and solver.plainly_splits(condition))
            is_dead = not is_plain and solver.allows(condition) is False
            if not is_dead and len(conditions) > 1:
                yield from self._listed_twice(split, conditions[arm], child)
            failed = None if is_dead else _Step(condition, False, child)
            waiting.append((split, arm + 1, self.tree.ends[child], len(steps), failed))
            if not is_dead and node.conditions:
                waiting.append((child, 0, child + 1, len(steps), _Step(condition, True, child)))
            elif is_dead and not node.is_unanswered:
                yield self._dead(split, conditions[arm], condition, child)
        solver.rewind(base)

    def _dead_else(self, split: int, child: int) -> LintFinding:
        message = "No row is left for this last branch."
        condition = negate(self.nodes[split].conditions[-1])
        return LintFinding("dead-else", "note", message, condition, self.nodes[child].span)

    def _dead(
        self, split: int, written: Condition, condition: Condition, child: int
    ) -> LintFinding:
        def finding(severity: Severity, message: str, fixable: bool = False) -> LintFinding:
            span = self.nodes[child].span
            return LintFinding("dead-branch", severity, message, written, span, fixable)

        if self._rule_out(condition, []):
            if written == NEVER:
                return finding("note", "This arm is switched off by a constant condition.")
            assumed = " under the assumptions" * (self.model.assumptions.condition != ALWAYS)
            *_, rest = self.tree.children(split)
            # As in `WHEN NULL THEN 0 ELSE 0`, where the ELSE does what the arm was meant to.
            severity: Severity = "note" if self._same_answer(child, rest) else "error"
            return finding(severity, f"This arm's condition is never true{assumed}.")
        causes = self._causes(condition, child)
        earlier = [step.child for step in causes if not step.holds]
        if not earlier:
            outer = self._arms([step.child for step in causes])
            return finding(
                "error", f"This arm is never reached: it contradicts {outer}, around it."
            )
        hidden = f"This arm is never reached: its rows are taken by {self._arms(earlier)}"
        if all(self._same_answer(arm, child) for arm in earlier):
            fixable = all(self._same_answer(arm, child, spelt=True) for arm in earlier)
            return finding("note", f"{hidden}, with the same answer.", fixable)
        return finding("error", f"{hidden}, with a different answer.")

    def _listed_twice(self, split: int, written: Condition, child: int) -> Iterator[LintFinding]:
        """Values that a live arm names in vain, since earlier ones name them for another answer."""
        lost: dict[str, list[int]] = {}
        ways = alternatives(written)
        for way in ways:
            for test in conjuncts(way):
                listed = self.relations.listed(test) if isinstance(test, In) else {}
                for value, alone in listed.items():
                    earlier = self._listers[split, value]
                    if (ways[1:] or len(listed) > 1) and earlier - {child}:
                        rows = all_of([self.relations.rewritten(way), alone()])
                        if arms := self._rivals(rows, earlier, child):
                            lost[value] = arms
                    earlier.add(child)
        if lost:
            values = some_of([*map(self._label, lost)])
            others = self._arms(sorted({arm for arms in lost.values() for arm in arms}))
            message = f"This arm lists {values} in vain: those rows are taken by {others}, with a "
            span = self.nodes[child].span
            yield LintFinding("listed-twice", "error", f"{message}different answer.", written, span)

    def _rivals(self, rows: Condition, listers: set[int], child: int) -> list[int]:
        """If earlier arms take all these rows, those that list the value and disagree."""
        if self.solver.allows(rows) is not False or self._rule_out(rows, []):
            return []
        arms = (step.child for step in self._causes(rows, child) if not step.holds)
        return [arm for arm in arms if arm in listers and not self._same_answer(arm, child)]

    def _causes(self, condition: Condition, child: int) -> list[_Step]:
        """Few steps that between them leave the arm no row: if possible, arms with its answer."""
        place = self._places.get(condition, len(self.steps))
        repeated = [
            step for step in self.steps[place : place + 1] if step[:2] == (condition, False)
        ]
        if repeated:
            return repeated
        scratch = self.scratch
        scratch.push(condition)
        scratch.update()
        near = [s for s in self.steps if truth_in_box(s.condition, scratch.box) is not s.holds]
        scratch.rewind(1)
        outer = [step for step in near if step.holds]
        earlier = [step for step in near if not step.holds]
        alike = [step for step in earlier if self._same_answer(step.child, child)]
        for steps in (outer, outer + alike, outer + earlier):
            if self._rule_out(condition, steps):
                return self._needed(condition, steps)
        return near

    def _needed(self, condition: Condition, steps: list[_Step]) -> list[_Step]:
        """The steps that the proof needs. Each round bisects for the first that completes it."""
        needed: list[_Step] = []
        while steps and not self._rule_out(condition, needed):
            low, high = 0, len(steps) - 1
            while low < high:
                middle = (low + high) // 2
                if self._rule_out(condition, needed + steps[: middle + 1]):
                    high = middle
                else:
                    low = middle + 1
            needed, steps = [steps[low], *needed], steps[:low]
        return needed

    def _rule_out(self, condition: Condition, steps: Sequence[_Step]) -> bool:
        scratch = self.scratch
        scratch.push(condition)
        for step in steps:
            scratch.push(step.condition, step.holds)
        found = scratch.has_rows()
        scratch.rewind(1)
        return found is False

    def _same_answer(self, one: int, other: int, spelt: bool = False) -> bool:
        def contents(index: int) -> list[object]:
            nodes = self.nodes[index : self.tree.ends[index]]
            return [(n.conditions, n.answer, n.scores, spelt and n.literal) for n in nodes]

        return contents(one) == contents(other)

    def _label(self, name: str) -> str:
        return labelled(name, self.labels)

    def _arms(self, children: list[int]) -> str:
        lines = sorted({line for child in children if (line := self.nodes[child].line)})
        if not lines:
            return "an earlier test" if len(children) == 1 else "earlier tests"
        arms = "arms" if len(children) > 1 else "arm"
        return (
            f"the {arms} on {'lines' if len(lines) > 1 else 'line'} {some_of([*map(str, lines)])}"
        )

    def _holes(self, split: int) -> Iterator[LintFinding]:
        """Values that lie between the ranges of two arms, and that no arm answers."""
        arms = zip(self.nodes[split].conditions, self.tree.children(split))
        reported: set[object] = set()
        for hole in holes_between(arms, self.relations.as_range):
            below, above = hole.below, hole.above
            by_arms = hole.feature, below.arm, above.arm
            by_values = hole.feature, below.stop, above.start
            is_known = by_arms in reported or (hole.contexts_differ and by_values in reported)
            if is_known or self._same_answer(below.arm, above.arm):
                continue
            if finding := self._hole_finding(hole):
                reported |= {by_arms, by_values}
                yield finding

    def _hole_finding(self, hole: Hole) -> LintFinding | None:
        name, solver, depth = hole.feature, self.solver, len(self.solver.steps)
        feature, given = self.relations.dates.get(name) or (self.model.schema[name], ALWAYS)
        between = In(name, from_spans([(hole.below.stop, hole.above.start)]))
        solver.push(all_of([self.relations.rewritten(hole.context), given, between]))
        box = solver.sample()
        solver.rewind(depth)
        if box is None or not isinstance(values := box[name], NumberSet):
            return None
        if (assessed := assess(hole, values, feature)) is None:
            return None
        tested = (self.model.schema[test.feature] for test in tests_of(hole.context))
        others = [each for each in dict.fromkeys(tested) if not each.opaque and each.name in box]
        own, *rest = (
            f"{self._label(each.name)} = {describe_value(example_value(x, each))}"
            for each, x in ((feature, assessed.values), *((f, box[f.name]) for f in others))
        )
        sides = sorted((hole.below.arm, hole.above.arm))
        message = f"No arm answers {own}{' where ' * bool(rest)}{' and '.join(rest)}, "
        message += f"between {self._arms(sides)}"
        message += "." if assessed.can_occur else ", if it can have such a value."
        first, second = (self.nodes[side].span for side in sides)
        severity: Severity = "error" if assessed.is_mistake else "note"
        return LintFinding("hole", severity, message, between, second, related=first)
