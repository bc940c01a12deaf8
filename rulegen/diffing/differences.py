"""Find the rows on which two models differ, by walking their trees together.

A leaf either gives its output outright, or leaves the row to the model's sum. A single tree has
only the first kind, and an additive model with no overrides is one leaf of the second.
"""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple

from msgspec import Struct

from rulegen.errors import RulegenError
from rulegen.ir.binary import Leaf, preorder, to_binary
from rulegen.ir.conditions import Condition, In
from rulegen.ir.expr import Sql
from rulegen.ir.model import Model, combine_assumptions
from rulegen.ir.overrides import grafted, policy_of
from rulegen.ir.schema import Feature
from rulegen.ir.tree import Node
from rulegen.ir.values import only_missing
from rulegen.rules.projection import LeafOutput, Tolerance, leaf_outputs
from rulegen.rules.regions import Region, describe_rows, join_regions, region_at
from rulegen.solver.alignment import aligned, with_tables_apart
from rulegen.solver.equivalence import MOST_UNDECIDED, tree_disagreements
from rulegen.solver.examples import Value, example_row
from rulegen.solver.path import PathCondition
from rulegen.solver.search import Solver
from rulegen.syntax.dialects import DIALECTS

if TYPE_CHECKING:
    from rulegen.diffing.sum_differences import SumDifferences
    from rulegen.solver.relations import Relations

# Two unrelated trees can differ in as many regions as the product of their sizes.
MOST_REGIONS = 200_000
# Examples that avoid missing values take searching, which stops after this many clauses in all.
_CLAUSES_TO_TIDY = 1_500

ChangeKind = Literal["changed", "newly answered", "no longer answered"]


class Change(Struct, frozen=True, dict=True):
    """A region in which every row had the answer `before` and now has `after`."""

    before: LeafOutput
    after: LeafOutput
    region: Region
    schema: Mapping[str, Feature]
    nan_flags: Mapping[str, str]

    def __repr__(self) -> str:
        return f"Change(before={self.before!r}, after={self.after!r})"

    @property
    def kind(self) -> ChangeKind:
        return kind_of(self.before, self.after)

    @property
    def condition(self) -> Condition:
        return self.region.condition

    @property
    def when(self) -> str:
        return " ".join(describe_rows(self.condition, self.region.after_earlier, self.schema))

    @cached_property
    def example(self) -> dict[str, Value]:
        """A whole row of the region."""
        row = example_row(self.region.box, self.schema.values())
        for flag, name in self.nan_flags.items():
            if row.pop(flag) and flag in self.region.box and row[name] is None:
                row[name] = math.nan
        return row


def kind_of(before: LeafOutput, after: LeafOutput) -> ChangeKind:
    if before is None:
        return "newly answered"
    return "no longer answered" if after is None else "changed"


class Differences(NamedTuple):
    """`complete` is false if there may be more: the search or the list ran past its limit."""

    changes: list[Change]
    complete: bool


class Walk:
    """Two models over one set of features, on the rows that keep to the assumptions of both.

    `given` has what each leaf of `answering` gives. It is None in a gap, and where a sum answers.
    """

    def __init__(
        self, first: Model, second: Model, output: str, alike: Tolerance, budget: int
    ) -> None:
        self.output, self.alike, self.budget = output, alike, budget
        first, second = with_tables_apart(grafted(first), grafted(second))
        self.given = [outputs_by_leaf(model, output) for model in (first, second)]
        self.first, self.second, self.nan_flags = aligned(first, second)
        self.assumptions = combine_assumptions([self.first.assumptions, self.second.assumptions])
        if Solver(self.assumptions).has_rows() is False:
            raise RulegenError(
                "The two rule sets' assumptions leave no row in common. Compare the models that "
                "they were made from."
            )
        self.solver, self._assumed = (
            Solver(self.assumptions, budget),
            PathCondition(self.assumptions),
        )

    def differences(
        self, sums: "SumDifferences | None" = None, overridden: bool | None = None
    ) -> Differences:
        """Every region in which both answer outright, and what `sums` finds in the others.

        `overridden` limits it to the rows that an override of either takes, or that none does.
        """
        models, alike = (self.first, self.second), self.alike
        roots = [to_binary(answering(model, self.output), "label") for model in models]
        given: dict[Leaf, LeafOutput] = {}
        summed: set[Leaf] = set()
        for model, root, own in zip(models, roots, self.given):
            leaves = [part for part in preorder(root) if isinstance(part, Leaf)]
            given.update(zip(leaves, own.values()))
            summed.update(leaf for leaf in leaves if model.is_additive and given[leaf] is None)

        def agree(old: Leaf, new: Leaf) -> bool:
            if overridden is (old.node.override is None and new.node.override is None):
                return True
            if sums and (old in summed or new in summed):
                return sums.is_settled(old in summed and new in summed)
            return alike(given[old], given[new])

        found: list[tuple[tuple[LeafOutput, LeafOutput], Region]] = []
        undecided = clauses = 0
        for pair in tree_disagreements(roots[0], roots[1], self.solver, agree):
            if pair and sums and not summed.isdisjoint(pair):
                sums.search_region(*((leaf in summed, given[leaf]) for leaf in pair))
            elif pair and (region := self.region(tidy=clauses < _CLAUSES_TO_TIDY)):
                clauses += self.solver.live.bit_count()
                answers = given[pair[0]], given[pair[1]]
                if self.is_possible(region) and not self._are_both_null(answers):
                    found.append((answers, region))
            else:
                undecided += 1
            if len(found) == MOST_REGIONS or undecided == MOST_UNDECIDED:
                break
        changes = [self.change(*key, region) for key, region in join_regions(found)]
        complete = not undecided and len(found) < MOST_REGIONS
        if sums is None:
            return Differences(changes, complete)
        complete &= not (sums.found or sums.search.gave_up)
        return Differences([*sums.found.values(), *changes], complete)

    def region(self, tidy: bool = True) -> Region | None:
        """The rows that the solver is at. None if it finds none within its budget."""
        return region_at(self.solver, self._assumed, tidy)

    def change(self, before: LeafOutput, after: LeafOutput, region: Region) -> Change:
        return Change(before, after, region, self.first.schema, self.nan_flags)

    def is_possible(self, region: Region) -> bool:
        """False if the region's opaque tests contradict each other."""
        if self._related is None:
            return True
        relations, solver = self._related
        return solver.allows(relations.rewritten(region.condition)) is not False

    def _are_both_null(self, answers: tuple[LeafOutput, LeafOutput]) -> bool:
        """Whether one is no answer, and the other a column that is NULL where the solver is."""
        if None not in answers or not isinstance(sql := answers[0] or answers[1], Sql):
            return False
        column = answered_column(sql, self.first, self.second)
        # A missing number may be NaN, which is an answer.
        if column is None or column.name in self.nan_flags.values() or _may_hide_nan(column):
            return False
        return self.solver.allows(In(column.name, ~only_missing(column.ordered))) is False

    @cached_property
    def _related(self) -> "tuple[Relations, Solver] | None":
        if not any(feature.opaque for feature in self.first.features):
            return None
        from rulegen.solver.relations import Relations

        return Relations(self.first, self.second), Solver(self.assumptions, self.budget)


def answered_column(answer: Sql, *models: Model) -> Feature | None:
    """The column that is the whole of an answer, if the rules also test it."""
    for model in models:
        for sql in model.answer_exprs:
            if sql.text == answer.text and len(sql.columns) == 1:
                is_bare = sql.text.strip("()").lower() == sql.columns[0].lower()
                column = model.schema.get(sql.columns[0]) if is_bare else None
                if column and not column.is_cleaned:
                    return column
    return None


def _may_hide_nan(column: Feature) -> bool:
    dialect = column.literals and DIALECTS[column.literals.dialect]
    has_nan = bool(dialect and dialect.nan != "absent")
    return has_nan and column.kind == "number" and not column.nan_is_largest


def overrides_alone(model: Model) -> Model:
    """As a tree, which has a gap where they pass a row on."""
    policy = policy_of(model) or Model.of(
        model.features, [Node()], model.task, model.classes, decision=model.decision
    )
    return policy.replace(origin=model.origin)


def answering(model: Model, output: str) -> Model:
    """The tree whose leaves give the output outright. No override gives a score."""
    if not model.is_additive:
        return grafted(model)
    return overrides_alone(model.replace(overrides=None) if output == "score" else model)


def outputs_by_leaf(model: Model, output: str) -> dict[int, LeafOutput]:
    """What each leaf of `answering` gives."""
    return leaf_outputs(answering(model, output), "label" if output == "score" else output)
