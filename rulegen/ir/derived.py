"""Derived features: expressions such as `a / b`, which every target works out from columns."""

from collections.abc import Iterable

from rulegen.ir.expr import Sql
from rulegen.ir.schema import Feature, Kind


def is_derived(feature: Feature) -> bool:
    return isinstance(feature.expr, Sql) and feature.expr.portable


def columns_read(features: Iterable[Feature]) -> list[Feature]:
    """The features, with the columns that each derived one reads in its place."""
    found: dict[str, Feature] = {}
    for feature in features:
        if not is_derived(feature):
            found.setdefault(feature.name, feature)
            continue
        kind: Kind = "text" if feature.kind == "text" else "number"
        keeps_nan = feature.nan_is_largest or feature.kind == "boolean"
        for name in feature.columns:
            if name not in found or found[name].kind != kind:
                found[name] = Feature(name, kind, nan_is_largest=keeps_nan)
    return list(found.values())
