"""Two trees over one set of features, though each may read a shared column in its own way."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import count

from msgspec.structs import replace

from rulegen.errors import RulegenError
from rulegen.ir.cleaning_steps import recoded
from rulegen.ir.conditions import Condition, In, all_of, any_of, negate
from rulegen.ir.derived import formula_of, input_kind, is_derived
from rulegen.ir.expr import Call, ColumnRef, Sql, Term, terms_in
from rulegen.ir.model import Model
from rulegen.ir.origin import Qualifier
from rulegen.ir.raw_values import on_raw_values, tested_on_removed_values
from rulegen.ir.renaming import with_column_names, with_features
from rulegen.ir.retyping import as_kind, compared_columns, untyped, with_tests
from rulegen.ir.rules import is_ordered
from rulegen.ir.schema import Feature
from rulegen.ir.values import CategorySet, NumberSet, boolean, only_missing
from rulegen.syntax.dialects import READ_DIALECTS
from rulegen.syntax.wording import column_name


def aligned(first: Model, second: Model) -> tuple[Model, Model, dict[str, str]]:
    """Both trees with the same features, and the column that each added NaN flag stands for.

    Where only one tree takes NaN for a value, NaN is a missing value with its flag set.
    """
    first, second = _cleaned_alike(first, _computed_like(_spelt_like(second, first), first))
    # A model file keeps the categories of tested columns only.
    features = second.schema | first.schema
    tested = {feature.name for feature in first.used_features}
    features |= {f.name: f for f in second.used_features if f.name not in tested}
    flags: dict[str, str] = {}
    for name in sorted(first.schema.keys() & second.schema.keys()):
        one, other = first.schema[name], second.schema[name]
        if one.kind != other.kind:
            features[name] = _shared_kind(first, second, name)
        if one.nan_is_largest != other.nan_is_largest and _can_be_nan(first, second, name):
            features[name] = replace(features[name], nan_is_largest=False)
            flags[name] = f"isnan({column_name(one)})"
    # BigQuery's `x IS NULL` stays SQL where NaN goes its own way. Here it is a test of x again.
    null_tests = {
        name: feature.columns[0]
        for name, feature in features.items()
        if is_derived(feature)
        and (feature.kind, input_kind(feature)) == ("boolean", "number")
        and (column := features.get(feature.columns[0]))
        and (not column.nan_is_largest or column.name in flags)
    }
    flags |= {name: f"isnan({column_name(features[name])})" for name in null_tests.values()}
    shared = (*features.values(), *(Feature(flag, "boolean") for flag in flags.values()))

    def converted(model: Model) -> Model:
        def convert(test: In) -> Condition:
            own, feature = model.schema[test.feature], features[test.feature]
            if name := null_tests.get(test.feature):
                missing = In(name, only_missing(features[name].ordered))
                null = all_of([missing, In(flags[name], ~boolean(True))])
                ways = ((null, test.values.has(True)), (negate(null), test.values.has(False)))
                return any_of(way for way, passes in ways if passes)
            if own.kind != feature.kind:
                test = In(test.feature, as_kind(test.values, feature))
            ranked = own.nan_is_largest and own.name in flags
            return _with_flag(test, flags[own.name]) if ranked else test

        alike = not flags and all(features[each.name].kind == each.kind for each in model.features)
        return (model if alike else with_tests(model, convert)).replace(features=shared)

    return converted(first), converted(second), {flag: name for name, flag in flags.items()}


def _spelt_like(model: Model, other: Model) -> Model:
    """Between two SQL files, names that differ only in case are one, unless the engine minds."""
    read_as = [READ_DIALECTS.get(each.origin.dialect or "") for each in (model, other)]
    are_sql = model.origin.dialect and other.origin.dialect
    if not are_sql or any(each and not each.names_ignore_case for each in read_as):
        return model
    spare = {f.name.lower(): f.name for f in other.features if f.name not in model.schema}
    names = {
        f.name: spare.pop(f.name.lower())
        for f in model.features
        if not f.expr and f.name not in other.schema and f.name.lower() in spare
    }
    if not names:
        return model
    return with_features(
        model, {old: replace(model.schema[old], name=new) for old, new in names.items()}
    )


def _computed_like(model: Model, other: Model) -> Model:
    """A formula in Python is the SQL that has its structure, however that was written."""
    theirs = {
        formula_of(f): f for f in other.features if is_derived(f) and f.name not in model.schema
    }
    features = {
        f.name: replace(f, name=twin.name)
        for f in model.features
        if is_derived(f)
        and f.name not in other.schema
        and (twin := theirs.pop(formula_of(f), None))
        and "python" in (each.opaque and each.opaque.dialect for each in (f, twin))
    }
    return with_features(model, features)


def with_tables_apart(first: Model, second: Model) -> tuple[Model, Model]:
    """A column that two queries take from different tables gets its qualifier back in each."""
    first, second = _qualified_like(first, second), _qualified_like(second, first)
    if not (moved := _moved(first, second)):
        return first, second
    return _qualified(first, (x for x, _ in moved)), _qualified(second, (x for _, x in moved))


def _qualified_like(model: Model, other: Model) -> Model:
    """`o.zone` is read as `zone` unless the rules also read another, as only the other's may."""
    theirs = {name for f in other.features for name in f.columns}
    theirs |= {name for sql in other.answer_exprs for name in sql.columns}
    names = {
        x.column: name for x in model.origin.qualifiers if (name := _full_name(x).lower()) in theirs
    }
    if not names:
        return model
    kept = tuple(x for x in model.origin.qualifiers if x.column not in names)
    model = with_column_names(model, names).with_origin(qualifiers=kept)
    # Such a column is an expression to the importer.
    shared = (other.schema[x] for x in names.values() if x in model.schema and x in other.schema)
    return with_features(
        model, {f.name: replace(model.schema[f.name], expr=f.expr) for f in shared}
    )


def moved_columns(first: Model, second: Model) -> dict[str, str]:
    """For each of those columns, its new name by its old one."""
    return {_full_name(old): _full_name(new) for old, new in _moved(first, second)}


def _moved(first: Model, second: Model) -> list[tuple[Qualifier, Qualifier]]:
    own, other = ({x.column.lower(): x for x in m.origin.qualifiers} for m in (first, second))
    # A query's tables have no bearing on a function's parameters.
    is_alike = (first.origin.dialect is None) == (second.origin.dialect is None)
    pairs = ((own[name], other[name]) for name in sorted(own.keys() & other.keys()) if is_alike)
    return [(a, b) for a, b in pairs if a.alias != b.alias and not (a.table and a.table == b.table)]


def _full_name(qualifier: Qualifier) -> str:
    return f"{qualifier.alias or qualifier.table}.{qualifier.column}"


def _qualified(model: Model, qualifiers: Iterable[Qualifier]) -> Model:
    names = {x.column: _full_name(x) for x in qualifiers}

    def qualified(sql: Sql) -> Sql:
        read = ", ".join(names[name] for name in sql.columns if name in names)
        return Sql(f"{sql.text} /* {read} */", sql.dialect, sql.columns) if read else sql

    features = {}
    for feature in model.features:
        if names.keys() & feature.columns:
            sql = qualified(feature.opaque) if feature.opaque else Sql(names[feature.name])
            features[feature.name] = replace(feature, name=sql.text, expr=sql)
    if not model.answer_exprs:
        return with_features(model, features)
    answers: dict[object, str] = {sql.text: qualified(sql).text for sql in model.answer_exprs}
    exprs = tuple(map(qualified, model.answer_exprs))
    nodes = (replace(x, answer=answers.get(x.answer, x.answer)) for x in model.trees[0].nodes)
    return with_features(model.with_nodes(nodes, answer_exprs=exprs), features)


def trimmed_by_one(first: Model, second: Model) -> list[str]:
    shared = sorted(first.schema.keys() & second.schema.keys())
    return [n for n in shared if first.schema[n].is_trimmed != second.schema[n].is_trimmed]


def computed_differently(first: Model, second: Model) -> Iterator[str]:
    """In words, where an expression that both test may have another value in each.

    `aligned` takes expressions with the same text for one feature, so no proof covers those rows.
    """
    answers = {sql.text: sql.dialect for sql in second.answer_exprs if sql.columns}
    for sql in first.answer_exprs:
        if sql.dialect and (dialect := answers.get(sql.text)) and dialect != sql.dialect:
            yield f"{sql.dialect} and {dialect} work out {sql.text} differently"
    yield from _flags_read_differently(first, second)
    old, new = (dict(model.origin.defaults) for model in (first, second))
    defaults = Counter(name for name, _ in {*first.origin.defaults, *second.origin.defaults})
    yield from (f"a row has no {x!r}" for x in old if x in new and defaults[x] > 1)
    theirs = {feature.name: feature.opaque for feature in second.used_features}
    for feature in first.used_features:
        one, other = feature.opaque, theirs.get(feature.name)
        if not (one and other):
            continue
        if not (one.portable and other.portable and one.call and other.call):
            if one.dialect and other.dialect and one.dialect != other.dialect:
                yield f"{one.dialect} and {other.dialect} work out {one.text} differently"
        elif one.call != other.call:
            from rulegen.syntax.text_functions import letters_changed_differently

            constants = _named_texts(feature.name, first, second)
            if letters := letters_changed_differently(one.call, other.call, constants):
                yield f"{one.text} meets a letter such as {letters[0]}"
            elif any(map(_may_divide_by_zero, terms_in(one.call))):
                yield f"{one.text} divides by zero"


def _flags_read_differently(first: Model, second: Model) -> Iterator[str]:
    """2 passes `flag`, and fails `flag = 1` and, where booleans are numbers, `flag = TRUE`."""
    if first.origin.dialect != second.origin.dialect:
        return
    is_written = all(is_ordered(model.trees[0]) for model in (first, second))
    for one in first.used_features:
        other = second.schema.get(one.name, one)
        literals = one.literals or other.literals
        is_flag = one.kind == other.kind == "boolean" and None in (one.literals, other.literals)
        is_true = literals and any(each.value is True for each in literals.items)
        is_mixed = {one.kind, other.kind} == {"boolean", "number"} and is_written
        if is_mixed or (
            is_flag and literals and is_true and literals.dialect in ("mysql", "sqlite")
        ):
            yield f"{one.name} is a number other than 0 or 1"


def _may_divide_by_zero(term: Term) -> bool:
    match term:
        case Call("/" | "ieee_divide", (_, divisor)):
            return not (isinstance(divisor, float) and divisor)
    return False


def _cleaned_alike(first: Model, second: Model) -> tuple[Model, Model]:
    """Both come to test raw cells where their cleaned values cannot be compared directly."""
    tested = {feature.name for feature in (*first.used_features, *second.used_features)}
    shared = first.schema.keys() & second.schema.keys() & tested
    names = {name for name in shared if first.schema[name].expr != second.schema[name].expr}
    names |= tested_on_removed_values(first) | tested_on_removed_values(second)
    if not names:
        return first, second
    first, second = on_raw_values(first, names), on_raw_values(second, names)
    for name in trimmed_by_one(first, second):
        named = _named_texts(name, first, second)
        # Padded texts that neither names are all alike to both, so one of each is enough.
        paddings = ((" " * width + text for width in count(1)) for text in sorted(named))
        named |= {next(text for text in padded if text not in named) for padded in paddings}
        first, second = (_untrimmed(model, name, named) for model in (first, second))
    return first, second


def _named_texts(name: str, *models: Model) -> set[str]:
    return {
        str(member)
        for model in models
        for test in model.tests_and_assumptions()
        if test.feature == name and isinstance(test.values, CategorySet)
        for member in test.values.members
    }


def _untrimmed(model: Model, name: str, texts: set[str]) -> Model:
    """The model with trimming replaced by a list of these texts' trimmed forms."""
    if not model.schema[name].is_trimmed:
        return model
    listed = recoded(ColumnRef(name), ((text, text.strip(" ")) for text in sorted(texts)))
    features = [replace(f, expr=listed) if f.name == name else f for f in model.features]
    return on_raw_values(model.replace(features=tuple(features)), {name})


def _can_be_nan(first: Model, second: Model, name: str) -> bool:
    """SQL has NaN only among numbers, but pandas puts it in any column."""
    return any(model.schema[name].nan_in_frames for model in (first, second)) or all(
        model.schema[name].kind == "number" or name in untyped(model) for model in (first, second)
    )


def _shared_kind(first: Model, second: Model, name: str) -> Feature:
    one, other = first.schema[name], second.schema[name]
    if name not in compared_columns(second):
        return one
    if name not in compared_columns(first):
        return other
    if {one.kind, other.kind} == {"boolean", "number"}:
        return one if one.kind == "boolean" else other
    raise RulegenError(
        f"The first rules read {name!r} as {one.kind} and the second as {other.kind}, so no row "
        "suits both. Give the column one type."
    )


def _with_flag(test: In, flag: str) -> Condition:
    values = test.values
    ordered = isinstance(values, NumberSet)
    nan_passes = values.has(math.inf) if isinstance(values, NumberSet) else values.has(True)
    if nan_passes == values.missing:
        return test
    unranked = all_of([In(test.feature, only_missing(ordered)), In(flag, boolean(True))])
    if values.missing:
        return all_of([test, negate(unranked)])
    return any_of([test, unranked])
