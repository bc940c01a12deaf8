"""The fields of the form for trying a row."""

import statistics
from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct

from rulegen.ir.model import Model
from rulegen.ir.schema import Feature, Kind
from rulegen.ir.values import CategorySet, NumberSet, ValueSet, compare
from rulegen.solver.alignment import aligned
from rulegen.solver.examples import example_value
from rulegen.syntax.wording import literal, printable


class Field(Struct, frozen=True):
    """A list of `choices`, each with its words and its value; or a box that `start` is typed in."""

    name: str
    label: str
    kind: Kind
    choices: list[tuple[str, str | bool | None]] = []
    start: str = ""


def fields(trees: list[Model]) -> Iterator[Field]:
    """One for each column that any of the trees tests, of the kind that suits them all."""
    shared = aligned(trees[0], trees[-1])[0].schema
    features = {each.name: shared[each.name] for model in trees for each in model.used_features}
    tested: dict[str, list[ValueSet]] = defaultdict(list)
    for model in trees:
        for test in model.tests():
            tested[test.feature].append(test.values)
    for name, feature in features.items():
        if feature.ordered:
            yield Field(name, printable(name), feature.kind, start=_start(feature, tested[name]))
        else:
            choices = [*_choices(feature, tested[name]), ("missing", None)]
            yield Field(name, printable(name), feature.kind, choices)


def _start(feature: Feature, sets: list[ValueSet]) -> str:
    """A plain value just past the middle threshold."""
    cuts = [cut for values in sets if isinstance(values, NumberSet) for cut in values.cuts]
    value = example_value(compare(">=", statistics.median_low(cuts or [0.0])), feature)
    return literal(value) if feature.kind == "number" else str(value).removesuffix(" 00:00:00")


def _choices(feature: Feature, sets: list[ValueSet]) -> list[tuple[str, str | bool | None]]:
    if feature.kind == "boolean":
        return [("false", False), ("true", True)]
    named = (each for values in sets if isinstance(values, CategorySet) for each in values.members)
    known = sorted({*map(str, feature.seen), *map(str, named)})
    # Every value that the rules do not name goes the same way, so one stands for all.
    other = example_value(CategorySet(frozenset(known), negated=True), feature)
    return [*((printable(literal(each)), each) for each in known), ("any other value", str(other))]
