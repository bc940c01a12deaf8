"""Find the dead branches, holes and gaps in one model."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

from rulegen.ir.conditions import ALWAYS, NEVER, Condition, In, all_of, negate, tests_of
from rulegen.ir.expr import Call, ColumnRef
from rulegen.ir.model import Model
from rulegen.ir.retyping import with_tests
from rulegen.ir.tree import Node, Span, Tree
from rulegen.ir.values import NumberSet, from_spans, only_missing
from rulegen.linting.holes import Hole, holes_between, judge
from rulegen.passes.context import Finding
from rulegen.rules.regions import Region, region_at
from rulegen.rules.rules import leaf_paths
from rulegen.solver.examples import Value, example_value
from rulegen.solver.path import PathCondition, truth_in_box
from rulegen.solver.search import Solver
from rulegen.syntax.wording import and_list, describe_value

if TYPE_CHECKING:
    from rulegen.solver.relations import Relations

Severity = Literal["error", "note"]

_MOST_LINES_NAMED = 6


class Fault(NamedTuple):
    """Something wrong in the rules, in one sentence.

    removable: a dead branch whose removal loses nothing that its author can have meant.
    related: for a hole, the arm on its other side.
    rows: those that show the fault, if it takes whole rows.
    tree: in an additive model, the tree that holds it.
    """

    code: str
    severity: Severity
    message: str
    condition: Condition
    span: Span | None
    removable: bool = False
    related: Span | None = None
    rows: Sequence[Mapping[str, Value]] = ()
    tree: int | None = None


class Faults(NamedTuple):
    """If `undecided`, the search ran out of budget, and there may be more."""

    found: list[Fault]
    undecided: bool


class _Step(NamedTuple):
    """On the way to a branch: an arm that rows passed or failed, and the node that it leads to."""

    condition: Condition
    holds: bool
    child: int


def find_faults(model: Model, labels: Mapping[str, str] | None = None) -> Faults:
    """Dead branches and holes. `labels` are other names for features, to use in messages."""
    relations, solver = _relations(model), Solver(model.assumptions)
    found: list[Fault] = []
    for number, tree in enumerate(model.all_trees):
        own = _TreeLinter(model, tree, relations, solver, labels or {}).faults()
        found += [each._replace(tree=number) for each in own] if model.is_additive else own
    return Faults(found, solver.gave_up)


def _relations(model: Model) -> "Relations":
    from rulegen.solver.relations import Relations  # Rules with no gap do not wait for it.

    return Relations(model)


def is_gap(node: Node) -> bool:
    """Whether it is a leaf with no answer. A NULL that someone wrote is an answer."""
    return not node.conditions and node.answer is None and not (node.scores or node.span)


class _TreeLinter:
    def __init__(
        self,
        model: Model,
        tree: Tree,
        relations: "Relations",
        solver: Solver,
        labels: Mapping[str, str],
    ) -> None:
        self.model, self.tree, self.nodes = model, tree, tree.nodes
        self.relations, self.solver, self.labels = relations, solver, labels
        # For questions about part of the path.
        self.scratch = Solver(model.assumptions)
        self.steps: list[_Step] = []
        self._places: dict[Condition, int] = {}

    def faults(self) -> Iterator[Fault]:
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
                if is_gap(node):
                    yield from self._holes(split)
                elif may_answer and solver.has_rows() is False:
                    yield self._dead_else(split, child)
                elif node.conditions:
                    waiting.append((child, 0, child + 1, len(steps), None))
                continue
            condition = self.relations.rewritten(conditions[arm])
            is_plain = condition != NEVER and solver.plainly_splits(condition)
            is_dead = not is_plain and solver.allows(condition) is False
            failed = None if is_dead else _Step(condition, False, child)
            waiting.append((split, arm + 1, self.tree.ends[child], len(steps), failed))
            if not is_dead and node.conditions:
                waiting.append((child, 0, child + 1, len(steps), _Step(condition, True, child)))
            elif is_dead and not is_gap(node):
                yield self._dead(split, conditions[arm], condition, child)
        solver.rewind(base)

    def _dead_else(self, split: int, child: int) -> Fault:
        message = "No row is left for this last branch."
        condition = negate(self.nodes[split].conditions[-1])
        return Fault("dead-else", "note", message, condition, self.nodes[child].span)

    def _dead(self, split: int, written: Condition, condition: Condition, child: int) -> Fault:
        def fault(severity: Severity, message: str, removable: bool = False) -> Fault:
            span = self.nodes[child].span
            return Fault("dead-branch", severity, message, written, span, removable)

        if self._rule_out(condition, []):
            if written == NEVER:
                return fault("note", "This arm is switched off by a constant condition.")
            assumed = " under the assumptions" * (self.model.assumptions.condition != ALWAYS)
            *_, rest = self.tree.children(split)
            # As in `WHEN NULL THEN 0 ELSE 0`, where the ELSE does what the arm was meant to.
            severity: Severity = "note" if self._same_answer(child, rest) else "error"
            return fault(severity, f"This arm's condition is never true{assumed}.")
        causes = self._causes(condition, child)
        earlier = [step.child for step in causes if not step.holds]
        if not earlier:
            outer = self._arms([step.child for step in causes])
            return fault("error", f"This arm is never reached: it contradicts {outer}, around it.")
        hidden = f"This arm is never reached: its rows are taken by {self._arms(earlier)}"
        if all(self._same_answer(arm, child) for arm in earlier):
            removable = all(self._same_answer(arm, child, spelt=True) for arm in earlier)
            return fault("note", f"{hidden}, with the same answer.", removable)
        return fault("error", f"{hidden}, with a different answer.")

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

    def _arms(self, children: list[int]) -> str:
        lines = sorted({line for child in children if (line := self.nodes[child].line)})
        if not lines:
            return "an earlier test" if len(children) == 1 else "earlier tests"
        named = [*map(str, lines[:_MOST_LINES_NAMED])]
        if more := len(lines) - len(named):
            named.append(f"{more:,} more")
        arms = "arms" if len(children) > 1 else "arm"
        return f"the {arms} on {'lines' if len(lines) > 1 else 'line'} {and_list(named)}"

    def _holes(self, split: int) -> Iterator[Fault]:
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
            if fault := self._hole_fault(hole):
                reported |= {by_arms, by_values}
                yield fault

    def _hole_fault(self, hole: Hole) -> Fault | None:
        name, solver, depth = hole.feature, self.solver, len(self.solver.steps)
        feature, given = self.relations.dates.get(name) or (self.model.schema[name], ALWAYS)
        between = In(name, from_spans([(hole.below.stop, hole.above.start)]))
        solver.push(all_of([self.relations.rewritten(hole.context), given, between]))
        box = solver.sample()
        solver.rewind(depth)
        if box is None or not isinstance(values := box[name], NumberSet):
            return None
        if (verdict := judge(hole, values, feature)) is None:
            return None
        tested = (self.model.schema[test.feature] for test in tests_of(hole.context))
        others = [each for each in dict.fromkeys(tested) if not each.opaque and each.name in box]
        own, *rest = (
            f"{self.labels.get(each.name, each.name)} = {describe_value(example_value(x, each))}"
            for each, x in ((feature, verdict.values), *((f, box[f.name]) for f in others))
        )
        sides = sorted((hole.below.arm, hole.above.arm))
        message = f"No arm answers {own}{' where ' * bool(rest)}{' and '.join(rest)}, "
        message += f"between {self._arms(sides)}"
        message += "." if verdict.can_occur else ", if it can have such a value."
        first, second = (self.nodes[side].span for side in sides)
        severity: Severity = "error" if verdict.is_mistake else "note"
        return Fault("hole", severity, message, between, second, related=first)


class DeadBranches(NamedTuple):
    """If `undecided`, the search ran out of budget, and there may be more."""

    findings: list[Finding]
    undecided: bool


def find_dead_branches(model: Model, is_wanted: Callable[[Fault], bool] = bool) -> DeadBranches:
    """Those of `find_faults`, as the optimiser's report lists them."""
    faults, undecided = find_faults(model)
    dead = [
        Finding(f.message, f.condition, f.span, f.tree)
        for f in faults
        if f.code != "hole" and is_wanted(f)
    ]
    return DeadBranches(dead, undecided)


class Gaps(NamedTuple):
    """`undecided` counts the places with no answer that the search could not rule in or out.

    `holes` are the parts of the gaps that lie between two ranges.
    """

    regions: list[Region]
    undecided: int
    holes: Sequence[Fault] = ()


def find_gaps(model: Model, written: bool = False) -> Gaps:
    """With `written`, also the rows for which someone wrote NULL."""

    def is_wanted(leaf: Node) -> bool:
        return leaf.answer is None if written else is_gap(leaf)

    regions: list[Region] = []
    undecided = 0
    if model.is_additive or not any(map(is_wanted, model.tree.leaf_nodes)):
        return Gaps(regions, undecided)
    holes = [fault for fault in find_faults(model).found if fault.code == "hole"]
    plain = _with_nan_as_null(model)
    related = with_tests(plain, _relations(plain).rewritten)
    solver, checker = Solver(model.assumptions), Solver(model.assumptions)
    assumed = PathCondition(model.assumptions)
    for (leaf, _), _ in zip(leaf_paths(plain, solver), leaf_paths(related, checker)):
        if is_wanted(model.tree.nodes[leaf]) and (found := checker.has_rows()) is not False:
            if found and (region := region_at(solver, assumed)):
                regions.append(region)
            else:
                undecided += 1
    return Gaps(regions, undecided, holes)


def _with_nan_as_null(model: Model) -> Model:
    """BigQuery's `x IS NULL` as a test of x, where it is kept as SQL to tell NULL from NaN."""

    def convert(test: In) -> Condition:
        sql = model.schema[test.feature].opaque
        match sql and sql.call:
            case Call("is_null", (ColumnRef(name),)) if name in model.schema:
                missing = only_missing(model.schema[name].ordered)
                return In(name, missing if test.values.has(True) else ~missing)
        return test

    return with_tests(model, convert) if any(f.opaque for f in model.features) else model
