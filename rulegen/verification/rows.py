"""Generate rows that reach every rule, and on which a fault in any one test changes the answer."""

import itertools
import logging
import math
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cache

from rulegen.errors import option
from rulegen.ir.binary import BinaryNode, Leaf, Subtree, preorder, to_binary
from rulegen.ir.comparisons import bound_at
from rulegen.ir.conditions import ALWAYS, And, Condition, In, negate
from rulegen.ir.model import Model
from rulegen.ir.raw_values import on_raw_values
from rulegen.ir.schema import Feature, from_seconds, to_seconds
from rulegen.ir.tree import Node
from rulegen.ir.values import (
    CategorySet,
    ValueSet,
    after,
    before,
    everything,
    only,
    only_missing,
    round_down,
    round_up,
)
from rulegen.rules.flattening import leaf_paths
from rulegen.rules.projection import LeafOutput, leaf_outputs, member
from rulegen.solver.equivalence import EquivalenceChecker
from rulegen.solver.examples import Value, example_value
from rulegen.solver.path import Box
from rulegen.solver.search import Solver

UNSEEN = "never seen before"


def boundary_values(feature: Feature, values: ValueSet, places: int | None = None) -> list[Value]:
    """Missing, and values at every edge of the set. `places` is the column's assumed decimals."""
    if feature.kind == "boolean":
        return [None, False, True]
    if isinstance(values, CategorySet):
        members = sorted(map(str, values.members))
        # What a careless collation would take for the same text.
        lookalikes = [text for word in members[:2] for text in (word.swapcase(), f"{word} ")]
        if feature.is_trimmed:
            lookalikes += [text for word in members[:2] for text in (f"  {word}", f"\t{word}\xa0")]
        return [None, UNSEEN, *members, *lookalikes]
    found: list[Value] = [None]
    for cut in values.cuts:
        threshold = bound_at(cut, below=True).value
        if feature.kind == "date":
            # Centuries from 1970, float64 seconds are coarser than microseconds.
            least = math.ceil(math.ulp(threshold) * 1e6)
            for step in (-least, 0, least):
                with suppress(OverflowError):
                    found.append(from_seconds(threshold) + timedelta(microseconds=step))
        elif places is None:
            found += [before(threshold), threshold, after(threshold)]
        else:
            found += [round_down(before(cut), places), round_up(cut, places)]
    return found


def special_values(feature: Feature) -> list[Value]:
    """Values worth trying in a column, whatever it is tested against."""
    if feature.kind == "number":
        return [None, math.nan, math.inf, -math.inf, 0.0, -0.0]
    return [None, "", *feature.seen] if feature.kind == "text" else [None]


def set_of(value: Value, feature: Feature) -> ValueSet:
    """The set that holds just this value."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return only_missing(feature.ordered)
    return only(to_seconds(value) if isinstance(value, datetime) else value)


Row = dict[str, Value]

_STEPS_PER_PROBE = 120
_MOST_LEAVES_TO_OUTLINE = 500
_MOST_EDGES = 12
# Preferring values that are present takes a search for each column, on top of the leaf's own.
_MOST_LEAVES_TO_TIDY = 64
_MIXED_ROWS = 2000


class RowGenerator:
    """`results` gives what each leaf answers. Rows hold the `features`, and no other column.

    `partial` rows hold only the columns that matter to the tree.
    """

    def __init__(
        self,
        model: Model,
        results: Mapping[int, LeafOutput],
        features: Sequence[Feature],
        partial: bool = False,
    ) -> None:
        self.model, self.features, self.partial = model, features, partial
        self.root = to_binary(model, "label")
        leaves = (subtree for subtree in preorder(self.root) if isinstance(subtree, Leaf))
        self.results = {leaf: results.get(at) for leaf, at in zip(leaves, model.tree.leaves)}
        self.solver = Solver(model.assumptions)
        self.checker = EquivalenceChecker(self.solver)
        self.example = cache(lambda name, values: example_value(values, model.schema[name]))
        self.anywhere = {f.name: self.example(f.name, everything(f.ordered)) for f in features}
        # For each leaf that a row can reach, a box of such rows.
        solver = Solver(model.assumptions)
        tidy = len(model.tree.leaves) <= _MOST_LEAVES_TO_TIDY
        boxes = (solver.sample(tidy=tidy) for _ in leaf_paths(model, solver))
        self.boxes = [box for box in boxes if box is not None]

    def rule_rows(self, leaves: int = 0) -> Iterator[Row]:
        """One row for each leaf; in a model of few `leaves`, also rows beside its edges."""
        for box in self.boxes:
            yield (row := self._row(box))
            if (leaves or len(self.boxes)) <= _MOST_LEAVES_TO_OUTLINE:
                for name in filter(row.__contains__, box):
                    edges = self._probes(In(name, box[name]))[:_MOST_EDGES]
                    yield from ({**row, name: value} for value in edges)

    def test_rows(self) -> Iterator[Row]:
        """For each test and each of its boundary values, a row whose answer hangs on that test."""
        model, solver = self.model, self.solver
        for split in self._splits():
            start = len(solver.steps)
            for test, context in _decisive(split.condition):
                feature = model.schema[test.feature]
                for value in self._probes(test):
                    solver.push(And((In(feature.name, set_of(value, feature)), *context)))
                    if (box := self._where_sides_differ(split)) is not None:
                        yield (row := {**self._row(box), feature.name: value})
                        if value is None and feature.kind == "number":
                            yield {**row, feature.name: math.nan}
                    solver.rewind(start)

    def mixed_rows(self, literals: Sequence[float | str], tests: Iterable[In]) -> Iterator[Row]:
        """Seeded rows all over each leaf, with a file's own `literals`, to show up other models."""
        pools = {feature.name: special_values(feature) for feature in self.features}
        for test in dict.fromkeys(tests):
            pools[test.feature] += self._probes(test)
        numbers = [x + step for x in literals if isinstance(x, float) for step in (-0.01, 0, 0.01)]
        foreign: dict[str, Sequence[Value]] = {
            "number": numbers,
            "text": [literal for literal in literals if isinstance(literal, str)],
        }
        chance = random.Random(0)
        count = max(_MIXED_ROWS, len(self.boxes))
        for box in itertools.islice(itertools.cycle(self.boxes), count):
            row = self._row(box)
            for feature in self.features:
                name = feature.name
                pool = chance.choice([pools[name], foreign.get(feature.kind) or pools[name]])
                for value in chance.choices(pool, k=3):
                    if name not in box or not (set_of(value, feature) & box[name]).empty:
                        row[name] = value
                        break
            yield row

    def _where_sides_differ(self, split: BinaryNode) -> Box | None:
        """Rows that get one answer if the arm is taken and another if not; failing that, any."""
        solver = self.solver
        if not solver.has_rows():
            return None
        for pair in self.checker.disagreements(split.yes, split.no, self._agree, _STEPS_PER_PROBE):
            if pair and (box := solver.sample(tidy=False)) is not None:
                return box
        return solver.sample(tidy=False)

    def _agree(self, one: Leaf, other: Leaf) -> bool:
        return self.results[one] == self.results[other]

    def _splits(self) -> Iterator[BinaryNode]:
        """Each arm that rows may come to, with the search leading to it."""
        solver, start = self.solver, len(self.solver.steps)
        waiting: list[tuple[Subtree, int, Condition, bool]] = [(self.root, start, ALWAYS, True)]
        while waiting:
            subtree, length, condition, holds = waiting.pop()
            solver.rewind(length)
            solver.push(condition, holds)
            solver.update()
            if isinstance(subtree, BinaryNode) and not solver.blocked:
                waiting.append((subtree.no, length + 1, subtree.condition, False))
                waiting.append((subtree.yes, length + 1, subtree.condition, True))
                yield subtree
        solver.rewind(start)

    def _probes(self, test: In) -> list[Value]:
        places = self.solver.decimals.get(test.feature)
        return boundary_values(self.model.schema[test.feature], test.values, places)

    def _row(self, box: Box) -> Row:
        known = {name: self.example(name, box[name]) for name in box if name in self.anywhere}
        return known if self.partial else self.anywhere | known


def _decisive(condition: Condition) -> Iterator[tuple[In, tuple[Condition, ...]]]:
    """Each test, with what must hold for the whole condition to hang on it."""
    if isinstance(condition, In):
        yield condition, ()
        return
    parts = condition.parts
    neutral = parts if isinstance(condition, And) else tuple(map(negate, parts))
    for place, part in enumerate(parts):
        for test, context in _decisive(part):
            yield test, (*context, *neutral[:place], *neutral[place + 1 :])


# A large model is probed until it has about this many rows.
_MOST_PROBES = 20_000
_MOST_CANDIDATES = 100_000
_MOST_BACKGROUNDS = 200


def additive_rows(
    model: Model,
    features: Sequence[Feature],
    literals: Sequence[float | str],
    closeness: Callable[[Sequence[Row]], Sequence[tuple[object, float]]] | None,
) -> list[Row]:
    """Rows for each leaf and test of each tree, with the other columns taken from mixed rows.

    A fault in one tree changes a label only near a tie. So, given a function for each row's label
    and distance from a tie, each probe is tried on many backgrounds and the closest are kept.
    """
    model = on_raw_values(model)
    anywhere = Model.of(model.features, [Node()], assumptions=model.assumptions)
    mixed = list(RowGenerator(anywhere, {}, features).mixed_rows(literals, model.tests()))
    probes = _probes_of_trees(model, features)
    if not (mixed and probes):
        return mixed
    backgrounds, tries = mixed, 1
    if closeness:
        distances = [distance for _, distance in closeness(mixed)]
        order = sorted(range(len(mixed)), key=distances.__getitem__)
        backgrounds = [mixed[at] for at in order[: len(order) // 2 + 1]]
        tries = min(_MOST_BACKGROUNDS, _MOST_CANDIDATES // len(probes) + 1)
    cycle = itertools.cycle(backgrounds)
    rows = [next(cycle) | probe for probe in probes for _ in range(tries)]
    if closeness:
        closest: dict[tuple[int, object], tuple[float, int]] = {}
        for at, (label, distance) in enumerate(closeness(rows)):
            key = at // tries, label
            closest[key] = min(closest.get(key, (distance, at)), (distance, at))
        rows = [rows[at] for _, at in closest.values()]
    return rows + mixed


def _probes_of_trees(model: Model, features: Sequence[Feature]) -> list[Row]:
    """Partial rows. The overrides go first, since the rows may run out before the last tree."""
    probes: list[Row] = []
    for done, number in enumerate(reversed(range(len(model.all_trees)))):
        if len(probes) > _MOST_PROBES:
            logging.getLogger("rulegen").warning(
                f"The model is large, so rows were made for the tests of {done:,} of its "
                f"{len(model.all_trees):,} trees. Add {option('data')} to try real rows too."
            )
            break
        tree = member(model, number, int)
        generator = RowGenerator(tree, leaf_outputs(tree, "label"), features, partial=True)
        probes += [*generator.rule_rows(model.n_leaves), *generator.test_rows()]
    return list({tuple(probe.items()): probe for probe in probes}.values())
