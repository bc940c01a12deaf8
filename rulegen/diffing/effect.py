"""What a change of model does to the rows of a table."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from rulegen.diffing.differences import outputs_by_leaf
from rulegen.errors import RulegenError, option
from rulegen.ir.conditions import Condition
from rulegen.ir.model import Model
from rulegen.ir.origin import History, Score
from rulegen.ir.outputs import check_output
from rulegen.ir.schema import Feature
from rulegen.ir.tree import Answer
from rulegen.rules.flattening import Rule, list_rules
from rulegen.rules.projection import LeafOutput, Tolerance, result_keys
from rulegen.solver.examples import Value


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


class Measure(NamedTuple):
    """One number that both models give a row: an output, and its key if it has several."""

    output: str
    key: Answer | None = None

    def of(self, given: LeafOutput) -> float:
        """NaN in a gap."""
        if isinstance(given, tuple):
            return next((number for key, number in given if key == self.key), 0.0)
        return given if isinstance(given, int | float) else math.nan


class MovedRow(NamedTuple):
    """A row of the table, with its measure under each model. No report prints its cells."""

    before: float
    after: float
    row: Mapping[str, Value]
    id: object = None


class ColumnShift(NamedTuple):
    """A column's effect is how far a row moves, on average, when it takes another row's value.

    `change` is the mean size of the difference between the two models' moves.
    """

    feature: Feature
    before: float
    after: float
    change: float


class Segment(NamedTuple):
    """The rows of the table that meet a condition, and their mean measure under each model."""

    condition: Condition
    rows: int
    before: float
    after: float


class Shift(NamedTuple):
    """How one number moves on a table, where a model adds up trees.

    before, after: its means. `mean_move` is the mean size of a row's move.
    largest: the rows that moved most, in order.
    columns: those whose effect on `columns_of` changed, most first, judged from a sample of rows.
    segments: those that moved most. They are learnt from a sample, and measured on every row.
    """

    measure: Measure
    before: float
    after: float
    mean_move: float
    largest: list[MovedRow]
    columns_of: Measure
    columns: list[ColumnShift]
    segments: list[Segment]
    schema: Mapping[str, Feature]


class Effect(NamedTuple):
    """`moves` has the largest first. `scores` is before and after, if the rows have labels.

    reached: for two single trees, how many rows reach each leaf of the first, and of the second.
    history: whether either model learnt from the table.
    held_out: each model's own score on rows that it was not trained on, if it records one.
    shift: how far the rows move, if a model adds up trees and any row does.
    """

    rows: int
    moves: list[Move]
    scores: tuple[Score, Score] | None = None
    reached: tuple[Mapping[int, int], ...] = ()
    history: History = "unknown"
    held_out: tuple[Score | None, Score | None] = (None, None)
    shift: Shift | None = None

    @property
    def moved(self) -> int:
        return sum(move.rows for move in self.moves)


def effect_of(
    first: Model, second: Model, routes: Iterable[LeafPair], output: str, alike: Tolerance
) -> Effect:
    """The models must be those of `rule_model`, which the routes were counted on."""
    old, new = outputs_by_leaf(first, output), outputs_by_leaf(second, output)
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


def measures_of(first: Model, second: Model, output: str) -> list[Measure]:
    """The numbers that may show how far the output moves. For labels, those are probabilities."""
    if output == "label" and (first.classes or second.classes):
        output = "probabilities"
    try:
        for model in (first, second):
            check_output(model, output)
        keys = number_keys(first, second, output)
    except RulegenError:
        return []
    shared = [key for key in result_keys(first, output) if key in result_keys(second, output)]
    if output == "probabilities" and second.decision.positive in shared:
        shared = [second.decision.positive]
    elif output == "probabilities" and len(keys) == 2:
        shared = shared[-1:]
    return [Measure(output, key) for key in shared] if keys else [Measure(output)]


def typical_answer(model: Model) -> Answer:
    """A value of the type that the model answers with."""
    if model.is_additive:
        return model.classes[0] if model.classes else 0.0
    return next(model.answers(), "")


def number_keys(first: Model, second: Model, output: str) -> list[Answer]:
    """For amounts, probabilities or scores: the classes of either model, if each has a number."""
    models = first, second
    own = [result_keys(model, output) for model in models]
    is_text = output == "label" and any(isinstance(typical_answer(m), str | bool) for m in models)
    if is_text or bool(own[0]) != bool(own[1]):
        raise RulegenError(
            "The two models give different kinds of value, so every row changes. Leave out "
            f"{option('data')}."
        )
    return list(dict.fromkeys([*own[0], *own[1]]))


def keyed_means(keys: Sequence[Answer], means: Sequence[float | None]) -> LeafOutput:
    """The mean for each key, or of the one number, as one output. A gap has None or NaN."""
    known = [mean for mean in means if mean is not None and not math.isnan(mean)]
    if len(known) < len(means):
        return None
    return tuple(zip(keys, known)) if keys else known[0]
