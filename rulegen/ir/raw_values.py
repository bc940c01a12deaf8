"""Rewrite tests of cleaned features as tests of the raw cells.

All cleaning but trimming maps finitely many values, so it can be folded into the value sets:
`nullif(x, -999) <= 5` is `x <= 5 AND x <> -999`. Targets then need no function but `trim`.
"""

from collections.abc import Container, Iterable

from msgspec.structs import replace

from rulegen.ir.cache import cached
from rulegen.ir.cleaning_steps import constants_of, own_markers, spellings_of, steps_of, trimmed
from rulegen.ir.conditions import In
from rulegen.ir.expr import Call, Scalar
from rulegen.ir.model import Model
from rulegen.ir.retyping import with_tests
from rulegen.ir.schema import Feature
from rulegen.ir.values import CategorySet, ValueSet, categories, only_missing, points


def on_raw_values(model: Model, names: Container[str] | None = None) -> Model:
    """The same answers from the same leaves, with only `trim` left in these features, or in all."""
    folded = {
        feature.name: feature
        for feature in model.features
        if _foldable(feature) and (names is None or feature.name in names)
    }
    if not folded:
        return model

    def raw_test(test: In) -> In:
        feature = folded.get(test.feature)
        return test if feature is None else In(test.feature, preimage(feature, test.values))

    features = [_raw_feature(each) if each.name in folded else each for each in model.features]
    return with_tests(model, raw_test).replace(features=tuple(features))


@cached
def raw_model(model: Model) -> Model:
    return on_raw_values(model)


def preimage(feature: Feature, values: ValueSet) -> ValueSet:
    """The values that the feature's cleaning, after any trimming, turns into members."""
    for step in _foldable(feature):
        if step.function == "coalesce":
            values = values.with_missing(not (values & _set_of(constants_of(step), feature)).empty)
        elif step.function == "null_if":
            markers = _set_of(own_markers(step), feature)
            values = values | markers if values.missing else values - markers
        else:
            assert isinstance(values, CategorySet)
            spellings = spellings_of(step)
            passing = categories(old for old, new in spellings.items() if values.has(new))
            values = values - categories(spellings) | passing
    return values


def _foldable(feature: Feature) -> list[Call]:
    return [step for step in steps_of(feature.expr) if step.function != "trim"]


def tested_on_removed_values(model: Model) -> set[str]:
    """The features with a test that may single out a value which their cleaning never gives."""
    found = set()
    for test in model.tests() if any(each.is_cleaned for each in model.features) else ():
        feature, values = model.schema[test.feature], test.values
        if feature.is_cleaned:
            named = values.members if isinstance(values, CategorySet) else values.cuts
            singles = [only_missing(feature.ordered), *(_set_of([each], feature) for each in named)]
            if any(not each.empty and preimage(feature, each).empty for each in singles):
                found.add(feature.name)
    return found


def _set_of(members: Iterable[Scalar], feature: Feature) -> ValueSet:
    """Those of the members that are of the feature's kind."""
    if feature.ordered:
        return points(member for member in members if not isinstance(member, str))
    return categories(map(str, members if feature.kind == "text" else ()))


def _raw_feature(feature: Feature) -> Feature:
    return replace(feature, expr=trimmed(feature.name) if feature.is_trimmed else None)
