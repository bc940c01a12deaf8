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
    for feature in features:
        if not is_derived(feature):
            found.setdefault(feature.name, feature)
            continue
        kind = input_kind(feature)
        keeps_nan = feature.nan_is_largest or (feature.kind, kind) == ("boolean", "number")
        for name in feature.columns:
            if name not in found or found[name].kind != kind:
                found[name] = Feature(name, kind, nan_is_largest=keeps_nan)
    return list(found.values())
