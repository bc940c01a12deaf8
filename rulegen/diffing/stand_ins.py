"""Tell when two sets of rules have one logic, and differ only in what they apply it to."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice, permutations
from typing import TYPE_CHECKING

from rulegen.diffing.differences import Change, answered_column
from rulegen.ir.conditions import In, conjuncts
from rulegen.ir.expr import ColumnRef, Sql, terms_in
from rulegen.ir.model import Model
from rulegen.ir.renaming import respelt, with_column_names, with_features
from rulegen.ir.values import only
from rulegen.solver.alignment import moved_columns
from rulegen.syntax.wording import literal

if TYPE_CHECKING:
    from rulegen.diffing.diff import Diff

# It gives None if one name has two types.
Compare = Callable[[Model, Model], "Diff | None"]

# Every way to pair three columns is tried, and of more only the first few.
_MOST_PAIRINGS = 6
_STRING = r"'(?:[^']|'')*'"
_TAG = re.compile(r"\{\{.*?\}\}", re.DOTALL)
_CAST = re.compile(r"\(?(?:cast\((.+) AS [\w (),]+\)|(.+)::[\w (),]+)\)?")
_CONSTANT = re.compile(rf"{_STRING}|\b\d[\d.]*")


def renaming(diff: "Diff", compare: Compare) -> "tuple[dict[str, str], Diff] | None":
    """New names for columns that explain some differences, and the comparison under them."""
    moved = moved_columns(diff.first, diff.second)
    first, second = (model.with_origin(qualifiers=()) for model in (diff.first, diff.second))
    old, new = _only_in_each(_columns(first), _columns(second))
    if len(old) != len(new) or not (old or moved) or any(map(_TAG.search, (*old, *new))):
        return None
    best, fewest = None, len(diff.changes)
    for order in islice(permutations(new), _MOST_PAIRINGS):
        names = dict(zip(old, order))
        found = compare(with_column_names(first, names), second)
        if found and found.same is not None and len(found.changes) < fewest:
            best, fewest = (names | moved, found), len(found.changes)
        if not fewest:
            break
    return best


def rewritten_expressions(first: Model, second: Model, compare: Compare) -> dict[str, str]:
    """The new text of each expression, if the rules are the same so long as those are.

    Only expressions that may well be equal count: they have the same columns and constants, and
    differ in a part that rulegen does not know.
    """
    first, second = (model.with_origin(qualifiers=()) for model in (first, second))
    before, after = _expressions(first), _expressions(second)
    old, new = _only_in_each(before, after)
    names: dict[str, str] = {}
    for name in old:
        if twin := next((x for x in new if _may_be_equal(before[name], after[x])), None):
            names[name] = twin
            new.remove(twin)
    if not names:
        return {}
    features = {x: second.schema[y] for x, y in names.items() if y in second.schema}
    if any(x not in first.schema or first.schema[x].kind != y.kind for x, y in features.items()):
        return {}
    changed = respelt(with_features(first, features), str, lambda text: names.get(text, text))
    found = compare(changed, second)
    return names if found and found.same else {}


def rewritten_answers(diff: "Diff") -> dict[str, str]:
    """The new text of each answer, if every change is of a constant to what may well equal it."""
    models = [
        model.replace(features=tuple(diff.changes[0].schema.values()))
        for model in (diff.first, diff.second)
    ]
    if all(_may_be_constant(change, models) for change in diff.changes):
        return {literal(change.before): literal(change.after) for change in diff.changes}
    return {}


def _may_be_constant(change: Change, models: list[Model]) -> bool:
    """As `cast(0 AS REAL)` may be 0, and `zone` may be 'N' on the rows where `zone = 'N'`."""
    sql, value = sorted((change.before, change.after), key=lambda x: not isinstance(x, Sql))
    if not (isinstance(sql, Sql) and isinstance(value, str | int | float)):
        return False
    if column := answered_column(sql, *models):
        return In(column.name, only(value)) in conjuncts(change.condition)
    cast = _CAST.fullmatch(sql.text)
    return bool(cast and literal(value) in cast.groups())


def _only_in_each(old: Iterable[str], new: Iterable[str]) -> tuple[list[str], list[str]]:
    before, after = ({name.lower(): name for name in names} for names in (old, new))
    return [before[x] for x in before if x not in after], [
        after[x] for x in after if x not in before
    ]


def _columns(model: Model) -> Iterator[str]:
    return (name for sql in _expressions(model).values() for name in sql.columns)


def _expressions(model: Model) -> dict[str, Sql]:
    """All that the rules test or answer with, in order."""
    features = {x.name: x.opaque or Sql(x.name, None, x.columns) for x in model.used_features}
    return features | {sql.text: sql for sql in model.answer_exprs}


def _may_be_equal(one: Sql, other: Sql) -> bool:
    if _unknown_parts(one) == _unknown_parts(other):
        return False
    if _TAG.search(one.text + other.text):
        return _numbers(one) == _numbers(other) and _mentions(one, other) and _mentions(other, one)
    columns, constants = (
        [{name.lower() for name in sql.columns} for sql in (one, other)],
        [{*_CONSTANT.findall(sql.text)} for sql in (one, other)],
    )
    return columns[0] == columns[1] and constants[0] == constants[1]


def _mentions(sql: Sql, other: Sql) -> bool:
    """Whether it has all the other's columns, perhaps as a macro's arguments."""
    return all(name.lower() in sql.text.lower() for name in other.columns if "{{" not in name)


def _numbers(sql: Sql) -> set[str]:
    return {text for text in _CONSTANT.findall(sql.text) if text[0] != "'"}


def _unknown_parts(sql: Sql) -> set[str]:
    terms = terms_in(sql.call) if sql.call else [sql]
    texts = (
        x.text if isinstance(x, Sql) else x.name for x in terms if isinstance(x, Sql | ColumnRef)
    )
    return {text for text in texts if not text.strip("()").replace(".", "").isidentifier()}
