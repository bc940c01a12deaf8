"""Derived features: expressions such as `a / b`, which every target works out from columns."""

from collections.abc import Iterable

from rulegen.ir.expr import Call, Sql, reads_text
from rulegen.ir.schema import Feature, Kind


def is_derived(feature: Feature) -> bool:
    return isinstance(feature.expr, Sql) and feature.expr.portable


def formula_of(feature: Feature) -> Call:
    assert feature.opaque and feature.opaque.call
    return feature.opaque.call


def input_kind(feature: Feature) -> Kind:
    """The kind of the columns that a derived feature reads."""
    return "text" if reads_text(formula_of(feature)) else "number"


def columns_read(features: Iterable[Feature]) -> list[Feature]:
    """The features, with the columns that each derived one reads in its place."""
    found: dict[str, Feature] = {}
    # Any kind of value may be NULL, so another use of the column says which it is.
    guessed = set[str]()
    for feature in features:
        if not is_derived(feature):
            if feature.name not in found or feature.name in guessed:
                found[feature.name] = feature
            guessed.discard(feature.name)
            continue
        kind, is_guess = input_kind(feature), formula_of(feature).function == "is_null"
        keeps_nan = feature.nan_is_largest or is_guess
        for name in feature.columns:
            if name not in found or (found[name].kind != kind and not is_guess):
                own = feature.nan_in_frames
                found[name] = Feature(name, kind, nan_is_largest=keeps_nan, nan_in_frames=own)
                guessed = guessed | {name} if is_guess else guessed - {name}
    return list(found.values())
