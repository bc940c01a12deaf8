"""Giving a column another kind, where its tests allow that."""

from collections.abc import Callable, Mapping

from msgspec.structs import replace

from rulegen.ir.conditions import Condition, In, map_tests
from rulegen.ir.model import Model
from rulegen.ir.schema import Feature
from rulegen.ir.tree import Node, Tree
from rulegen.ir.values import NumberSet, ValueSet, boolean, everything, size


def compared_columns(model: Model) -> set[str]:
    """The columns that are compared with values, and not only tested for being missing."""
    return {test.feature for test in model.tests_and_assumptions() if size(test.values)}


def untyped(model: Model) -> set[str]:
    """Imported columns of unknown kind: only tested for being missing, and recorded as text."""
    guessed = {
        f.name
        for f in model.used_features
        if f.kind == "text" and not (f.seen or f.literals or f.expr)
    }
    return guessed - compared_columns(model) if guessed else guessed


def retyped(model: Model, features: Mapping[str, Feature]) -> Model:
    """The model with these features in place of the untyped ones of the same names."""

    def convert(test: In) -> In:
        feature = features.get(test.feature)
        return test if feature is None else In(test.feature, as_kind(test.values, feature))

    def typed(old: Feature) -> Feature:
        new = features.get(old.name, old)
        ranked = new.nan_is_largest or (old.nan_is_largest and new.kind != "date")
        return replace(new, nan_is_largest=ranked, nan_in_frames=old.nan_in_frames)

    changed = tuple(map(typed, model.features))
    return with_tests(model, convert).replace(features=changed) if features else model


def as_kind(values: ValueSet, feature: Feature) -> ValueSet:
    """Convert a set to the feature's kind. It must test 0 against 1, or only missing values."""
    if isinstance(values, NumberSet) and values.has(0.0) != values.has(1.0):
        return boolean(values.has(1.0), values.missing)
    present = values.has(0.0) if isinstance(values, NumberSet) else values.negated
    whole = everything(feature.ordered)
    return (whole if present else ~whole).with_missing(values.missing)


def with_tests(model: Model, change: Callable[[In], Condition]) -> Model:
    def changed(node: Node) -> Node:
        conditions = tuple([map_tests(condition, change) for condition in node.conditions])
        return replace(node, conditions=conditions) if conditions else node

    trees = tuple(Tree(tuple(map(changed, tree.nodes))) for tree in model.trees)
    if model.overrides:
        model = model.replace(overrides=Tree(tuple(map(changed, model.overrides.nodes))))
    assumed = replace(model.assumptions, condition=map_tests(model.assumptions.condition, change))
    return model.replace(trees=trees, assumptions=assumed)
