"""The fields of the form for trying a row."""

import statistics
from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct

from rulegen.ir.derived import columns_read, is_derived
from rulegen.ir.model import Model
from rulegen.ir.schema import Feature, Kind
from rulegen.ir.values import CategorySet, NumberSet, ValueSet, compare
from rulegen.solver.examples import example_value
from rulegen.syntax.plain import plain_value
from rulegen.syntax.wording import literal, printable


class Field(Struct, frozen=True):
    """A list of `choices`, each with its words and value; or a box, with an `example` for it."""

    name: str
    label: str
    kind: Kind
    choices: list[tuple[str, str | bool | None]] = []
    example: str = ""


def fields(model: Model) -> Iterator[Field]:
    """One for each column that the model reads."""
    tested: dict[str, list[ValueSet]] = defaultdict(list)
    for test in model.tests():
        tested[test.feature].append(test.values)
    # Any text may matter to an expression, so its columns get a box and not a list.
    inputs = {name for each in model.used_features if is_derived(each) for name in each.columns}
    for feature in columns_read(model.used_features):
        name = feature.name
        if feature.ordered:
            yield Field(
                name, printable(name), feature.kind, example=_example(feature, tested[name])
            )
        elif feature.kind == "text" and name in inputs:
            yield Field(name, printable(name), feature.kind)
        else:
            choices = [("missing", None), *_choices(feature, tested[name])]
            yield Field(name, printable(name), feature.kind, choices)


def _example(feature: Feature, sets: list[ValueSet]) -> str:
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
    return [
        *((printable(plain_value(each)), each) for each in known),
        ("any other value", str(other)),
    ]
