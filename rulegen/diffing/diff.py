"""Compare two models: the regions where they differ, and the rows of a table that change."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

from msgspec import Struct

from rulegen.collector import collector_paused
from rulegen.errors import RulegenError, option
from rulegen.ir.binary import Leaf, Subtree, preorder, to_binary
from rulegen.ir.conditions import Condition
from rulegen.ir.model import Assumptions, Model, combine_assumptions
from rulegen.ir.origin import History, Score
from rulegen.ir.schema import Feature
from rulegen.ir.tree import Answer
from rulegen.rules.flattening import Rule, list_rules
from rulegen.rules.projection import (
    LeafOutput,
    Tolerance,
    column_names,
    leaf_outputs,
    result_keys,
)
from rulegen.rules.regions import Region, describe_rows, join_regions, region_at
from rulegen.solver.alignment import aligned, with_tables_apart
from rulegen.solver.equivalence import MOST_UNDECIDED, tree_disagreements
from rulegen.solver.examples import Value, example_row
from rulegen.solver.path import PathCondition
from rulegen.solver.search import Solver

# Two unrelated trees can differ in as many regions as the product of their sizes.
MOST_REGIONS = 200_000
# Examples that avoid missing values take searching, and few people read past this many.
_TIDY_EXAMPLES = 200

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


@collector_paused()
def find_differences(
    first: Model, second: Model, output: str, alike: Tolerance, budget: int
) -> Differences:
    """Among the rows that keep to both trees' assumptions."""
    first, second = with_tables_apart(first, second)
    given = [leaf_outputs(first, output), leaf_outputs(second, output)]
    first, second, nan_flags = aligned(first, second)
    assumptions = shared_assumptions(first, second)
    solver, assumed = Solver(assumptions, budget), PathCondition(assumptions)
    roots = [to_binary(model, "label") for model in (first, second)]
    answers = by_leaf(roots[0], given[0]) | by_leaf(roots[1], given[1])

    is_possible = _possibility(first, second, Solver(assumptions, budget))
    found: list[tuple[tuple[LeafOutput, LeafOutput], Region]] = []
    undecided = 0
    for pair in tree_disagreements(
        roots[0], roots[1], solver, lambda old, new: alike(answers[old], answers[new])
    ):
        if pair and (region := region_at(solver, assumed, tidy=len(found) < _TIDY_EXAMPLES)):
            if is_possible(region):
                found.append(((answers[pair[0]], answers[pair[1]]), region))
        else:
            undecided += 1
        if len(found) == MOST_REGIONS or undecided == MOST_UNDECIDED:
            break
    changes = [Change(*key, region, first.schema, nan_flags) for key, region in join_regions(found)]
    return Differences(changes, not undecided and len(found) < MOST_REGIONS)


def _possibility(first: Model, second: Model, solver: Solver) -> Callable[[Region], bool]:
    """A test that fails a region if its opaque tests contradict each other."""
    if not any(feature.opaque for feature in first.features):
        return lambda _: True
    from rulegen.solver.relations import Relations

    relations = Relations(first, second)
    return lambda region: solver.allows(relations.rewritten(region.condition)) is not False


def shared_assumptions(first: Model, second: Model) -> Assumptions:
    assumptions = combine_assumptions([first.assumptions, second.assumptions])
    if Solver(assumptions).has_rows() is False:
        raise RulegenError(
            "The two rule sets' assumptions leave no row in common. Compare the models that they "
            "were made from."
        )
    return assumptions


def by_leaf(root: Subtree, given: Mapping[int, LeafOutput]) -> dict[Leaf, LeafOutput]:
    return dict(zip((part for part in preorder(root) if isinstance(part, Leaf)), given.values()))


class LeafPair(NamedTuple):
    """The rows that reach one leaf of each tree, by position; and their ids, if they are wanted."""

    before: int
    after: int
    rows: int
    ids: Sequence[object] = ()


class Move(NamedTuple):
    """Rows that pass from one rule to another, and get another answer. A gap has no rule.

    Beside an additive model there are no rules. A move then has all the rows that change in one
    direction, and amounts and probabilities are their means.
    """

    before: LeafOutput
    after: LeafOutput
    rule_before: Rule | None
    rule_after: Rule | None
    rows: int
    ids: Sequence[object]


class Effect(NamedTuple):
    """`moves` has the largest first. `scores` is before and after, if the rows have labels.

    reached: for two single trees, how many rows reach each leaf of the first, and of the second.
    history: whether either model learnt from the table.
    held_out: each model's own score on rows that it was not trained on, if it records one.
    """

    rows: int
    moves: list[Move]
    scores: tuple[Score, Score] | None = None
    reached: tuple[Mapping[int, int], ...] = ()
    history: History = "unknown"
    held_out: tuple[Score | None, Score | None] = (None, None)

    @property
    def moved(self) -> int:
        return sum(move.rows for move in self.moves)


def effect_of(
    first: Model, second: Model, routes: Iterable[LeafPair], output: str, alike: Tolerance
) -> Effect:
    """The models must be those of `rule_model`, which the routes were counted on."""
    old, new = leaf_outputs(first, output), leaf_outputs(second, output)
    old_rules, new_rules = ({rule.leaf: rule for rule in list_rules(t)} for t in (first, second))
    reached, moves = (Counter[int](), Counter[int]()), []
    for before, after, rows, ids in sorted(routes, key=lambda route: (-route.rows, *route[:2])):
        reached[0][before] += rows
        reached[1][after] += rows
        if not alike(old[before], new[after]):
            rules = old_rules.get(before), new_rules.get(after)
            moves.append(Move(old[before], new[after], *rules, rows, ids))
    return Effect(reached[0].total(), moves, reached=reached)


def in_order(moves: Iterable[Move]) -> list[Move]:
    return sorted(moves, key=lambda move: (-move.rows, repr(move[:2])))


def compares_labels(first: Model, second: Model, output: str) -> bool:
    return output == "label" and "regression" not in (first.task, second.task)


def typical_answer(model: Model) -> Answer:
    """A value of the type that the model answers with."""
    if model.is_additive:
        return model.classes[0] if model.classes else 0.0
    return next(model.answers(), "")


def number_columns(
    first: Model, second: Model, output: str
) -> tuple[list[Answer], list[list[str | None]]]:
    """For amounts, probabilities or scores: the classes of either model, if each has a number.

    Also each model's name for the column of each class, or of the one number. None if it has none.
    """
    models = first, second
    own = [result_keys(model, output) for model in models]
    is_text = output == "label" and any(isinstance(typical_answer(m), str | bool) for m in models)
    if is_text or bool(own[0]) != bool(own[1]):
        raise RulegenError(
            "The two models give different kinds of value, so every row changes. Leave out "
            f"{option('data')}."
        )
    keys = list(dict.fromkeys([*own[0], *own[1]]))
    names = [column_names(model, output) for model in models]
    if not keys:
        return keys, [[*each] for each in names]
    return keys, [[*map(dict(zip(labels, each)).get, keys)] for labels, each in zip(own, names)]


def keyed_means(keys: Sequence[Answer], means: Sequence[float | None]) -> LeafOutput:
    """The mean of each of `number_columns` as one output. Rows in a gap have None or NaN."""
    known = [mean for mean in means if mean is not None and not math.isnan(mean)]
    if len(known) < len(means):
        return None
    return tuple(zip(keys, known)) if keys else known[0]
