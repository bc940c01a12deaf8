"""OneHotEncoder and OrdinalEncoder: which categories each output column stands for."""

import math
import operator
import warnings
from collections import defaultdict
from collections.abc import Sequence
from functools import cache, partial
from typing import Any

from sklearn.preprocessing import OneHotEncoder

from rulegen.importers.scikit.columns import MISSING, PASSED_ON, Column, natives
from rulegen.importers.scikit.raw import RawTable

# One key for every NaN, since no two are equal.
_NAN = object()
_UNSEEN = object()


def one_hot(encoder: Any, columns: Sequence[Column], raw: RawTable) -> list[Column]:
    outputs = []
    for position, column in enumerate(columns):
        known = _categories(encoder, position)
        codes, infrequent = _codes(encoder, position, known)
        grouped = infrequent is not None and _groups_unknown(encoder.handle_unknown)
        coded = _coded(encoder, column, raw, codes, infrequent if grouped else None)
        drop = None if encoder.drop_idx_ is None else encoder.drop_idx_[position]
        members = defaultdict(list)
        for value, code in coded.fixed.items():
            members[code].append(value)
        for code in sorted(set(codes.values()) - {None if drop is None else codes[known[drop]]}):
            if code == coded.others:
                output = coded.mapped(partial(operator.eq, code))
            else:
                output = coded._replace(fixed=dict.fromkeys(members[code], 1.0), others=0.0)
            ambiguous = code in (codes.get(None), codes.get(_NAN))
            fault = coded.fault if ambiguous else column.fault
            outputs.append(output._replace(sparse=encoder.sparse_output, fault=fault))
    return outputs


@cache
def _groups_unknown(handle_unknown: str) -> bool:
    """Whether a new category joins the infrequent ones. Under "warn", it depends on the release."""
    if handle_unknown != "warn":
        return handle_unknown == "infrequent_if_exist"
    encoder = OneHotEncoder(handle_unknown="warn", min_frequency=2).fit([[0], [0], [1]])
    with warnings.catch_warnings(action="ignore"):
        return bool(encoder.transform([[2]]).sum())


def ordinal(encoder: Any, columns: Sequence[Column], raw: RawTable) -> list[Column]:
    unknown = math.nan if encoder.handle_unknown == "error" else encoder.unknown_value
    outputs = []
    for position, column in enumerate(columns):
        known = _categories(encoder, position)
        codes, _ = _codes(encoder, position, [key for key in known if key is not _NAN])
        if _NAN in known:
            codes[_NAN] = encoder.encoded_missing_value
        outputs.append(_coded(encoder, column, raw, codes, unknown))
    return outputs


def _key(value: object) -> object:
    return _NAN if value != value else value


def _categories(encoder: Any, position: int) -> list[Any]:
    return [*map(_key, natives(encoder.categories_[position]))]


def _codes(encoder: Any, position: int, known: list[Any]) -> tuple[dict[Any, Any], int | None]:
    """Each category's number, and the number that the infrequent ones share, which is the last."""
    listed = getattr(encoder, "infrequent_categories_", None)
    rare = [] if listed is None or listed[position] is None else natives(listed[position])
    infrequent = set(map(_key, rare))
    frequent = [key for key in known if key not in infrequent]
    codes = dict.fromkeys(known, len(frequent)) | {key: at for at, key in enumerate(frequent)}
    return codes, len(frequent) if infrequent else None


def _coded(
    encoder: Any, column: Column, raw: RawTable, codes: dict[Any, Any], unknown: object
) -> Column:
    name = raw.names[column.source]
    present = [key for key in codes if key is not None and key is not _NAN]
    if column.others is PASSED_ON:
        raw.seen[name] = present
        raw.note_kind(column, present)
        column = raw.singling_out(column, present, encoder)._replace(others=_UNSEEN)
        if encoder.handle_unknown == "error":
            raw.strict.add(name)
    coded = column.mapped(lambda value: codes.get(_key(value), unknown))
    if None in codes:
        # To scikit-learn None is a category, which even an imputer leaves alone.
        coded.fixed[MISSING] = codes[None]
        if codes.get(_NAN, codes[None]) != codes[None]:
            fault = (
                f"{type(encoder).__name__} tells None from NaN in {name!r}, but to rules both are "
                "missing. Replace one with the other, and fit again."
            )
            return coded._replace(fault=fault)
    return coded
