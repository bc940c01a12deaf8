"""Rows that reach every rule, and on which a fault in any one test changes the answer."""

import itertools
import math
import random
from collections.abc import Iterator, Mapping, Sequence
from functools import cache

from rulegen.analysis.answers import Result
from rulegen.analysis.rules import leaf_paths
from rulegen.ir.conditions import ALWAYS, And, Condition, In, negate
from rulegen.ir.examples import Value, example_value
from rulegen.ir.path import Box
from rulegen.ir.places import ROOT, Place, condition_at, sides
from rulegen.ir.schema import Feature
from rulegen.ir.search import Search
from rulegen.ir.tree import Tree
from rulegen.ir.values import everything
from rulegen.verification.probes import oddities, probes, set_of

Row = dict[str, Value]

_STEPS_PER_PROBE = 120
_MOST_LEAVES_TO_OUTLINE = 500
_MOST_EDGES = 12
# Preferring values that are present takes a search for each column, on top of the leaf's own.
_MOST_LEAVES_TO_TIDY = 64
_MIXED_ROWS = 2000


class RowMaker:
    """`results` gives what each leaf answers. Rows hold the `features`, and no other column."""

    def __init__(
        self, tree: Tree, results: Mapping[int, Result], features: Sequence[Feature]
    ) -> None:
        self.tree, self.results, self.features = tree, results, features
        self.search = Search(tree.assumptions)
        self.steps_left = 0
        self.example = cache(lambda name, values: example_value(values, tree.schema[name]))
        self.anywhere = {f.name: self.example(f.name, everything(f.ordered)) for f in features}
        # For each leaf that a row can reach, a box of such rows.
        search = Search(tree.assumptions)
        tidy = len(tree.leaves) <= _MOST_LEAVES_TO_TIDY
        boxes = (search.sample(tidy=tidy) for _ in leaf_paths(tree, search))
        self.boxes = [box for box in boxes if box is not None]

    def rule_rows(self) -> Iterator[Row]:
        """One row for each leaf; in a small tree, also rows on both sides of each of its edges."""
        for box in self.boxes:
            yield (row := self._row(box))
            if len(self.boxes) <= _MOST_LEAVES_TO_OUTLINE:
                for name in filter(row.__contains__, box):
                    edges = self._probes(In(name, box[name]))[:_MOST_EDGES]
                    yield from ({**row, name: value} for value in edges)

    def test_rows(self) -> Iterator[Row]:
        """For each test and each of its telling values, a row whose answer hangs on that test."""
        tree, search = self.tree, self.search
        for place in self._walk(ROOT, every_arm=True):
            index, arm, _ = place
            start = len(search.steps)
            for test, context in _decisive(tree.nodes[index].conditions[arm]):
                feature = tree.schema[test.feature]
                for value in self._probes(test):
                    search.push(And((In(feature.name, set_of(value, feature)), *context)))
                    if (box := self._where_sides_differ(place)) is not None:
                        yield (row := {**self._row(box), feature.name: value})
                        if value is None and feature.kind == "number":
                            yield {**row, feature.name: math.nan}
                    search.rewind(start)

    def mixed_rows(self, literals: Sequence[float | str]) -> Iterator[Row]:
        """Seeded rows all over each leaf, with a file's own `literals`, to show up other trees."""
        pools = {feature.name: oddities(feature) for feature in self.features}
        for test in dict.fromkeys(self.tree.tests()):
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

    def _where_sides_differ(self, place: Place) -> Box | None:
        """Rows that get one answer if the arm is taken and another if not; failing that, any."""
        search, results = self.search, self.results
        if not search.has_rows():
            return None
        start, self.steps_left = len(search.steps), _STEPS_PER_PROBE
        inner, onward = sides(self.tree, place)
        for taken, _, _ in self._walk(inner):
            for passed, _, _ in self._walk(onward):
                if results[taken] == results[passed]:
                    continue
                if (box := search.sample(tidy=False)) is not None:
                    return box
        search.rewind(start)
        return search.sample(tidy=False)

    def _walk(self, first: Place, every_arm: bool = False) -> Iterator[Place]:
        """The leaves from this arm onward, or else the arms, each with the search leading to it."""
        search, start = self.search, len(self.search.steps)
        waiting: list[tuple[Place, int, Condition, bool]] = [(first, start, ALWAYS, True)]
        while waiting and (every_arm or self.steps_left > 0):
            self.steps_left -= 1
            place, length, condition, holds = waiting.pop()
            search.rewind(length)
            search.push(condition, holds)
            search.update()
            if search.blocked:
                continue
            if (tested := condition_at(self.tree, place)) is not None:
                inner, onward = sides(self.tree, place)
                waiting.append((onward, length + 1, tested, False))
                waiting.append((inner, length + 1, tested, True))
            if every_arm == (tested is not None):
                yield place
        search.rewind(start)

    def _probes(self, test: In) -> list[Value]:
        places = self.search.decimals.get(test.feature)
        return probes(self.tree.schema[test.feature], test.values, places)

    def _row(self, box: Box) -> Row:
        known = {name: self.example(name, box[name]) for name in box if name in self.anywhere}
        return self.anywhere | known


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
