"""Giving columns and expressions other names, wherever a model mentions them."""

import re
from collections.abc import Callable, Mapping
from functools import cache

from msgspec.structs import replace

from rulegen.ir.conditions import In
from rulegen.ir.expr import Call, ColumnRef, Sql, Term
from rulegen.ir.model import Model
from rulegen.ir.retyping import with_tests
from rulegen.ir.schema import Feature
from rulegen.ir.tree import Node, Tree

# A name in quotes or a dotted one, outside Jinja and strings, that is not a function's.
_NAME = re.compile(r"""\{\{.*?\}\}|'(?:[^']|'')*'|["`]([^"`]+)["`]|((?:\w+\.)*\w+)\b(?![(.])""")


def with_column_names(model: Model, names: Mapping[str, str]) -> Model:
    """`names` has the new name of each column that gets one."""
    lowered = {old.lower(): new for old, new in names.items()}

    def word(found: re.Match[str]) -> str:
        if (name := lowered.get((found[1] or found[2] or "").lower())) is None:
            return found[0]
        # In foreign SQL, a bare column is in lower case.
        return f"{found[0][0]}{name}{found[0][-1]}" if found[1] else name.lower()

    return respelt(model, lambda x: lowered.get(x.lower(), x), lambda x: _NAME.sub(word, x))


def respelt(model: Model, column: Callable[[str], str], sql: Callable[[str], str]) -> Model:
    """`column` gives a column's new name, and `sql` the new text of foreign SQL."""

    def term(old: Term) -> Term:
        if isinstance(old, Call):
            return call(old)
        if isinstance(old, Sql):
            return foreign(old)
        return ColumnRef(column(old.name)) if isinstance(old, ColumnRef) else old

    def call(old: Call) -> Call:
        return Call(old.function, tuple(map(term, old.arguments)))

    @cache
    def foreign(old: Sql) -> Sql:
        columns = tuple(sorted(map(column, old.columns)))
        parts = {"call": old.call and call(old.call), "written": old.written and call(old.written)}
        return replace(old, text=sql(old.text), columns=columns, **parts)

    def feature(old: Feature) -> Feature:
        name = sql(old.name) if old.opaque else column(old.name)
        return replace(old, name=name, expr=old.expr and term(old.expr))

    def node(old: Node) -> Node:
        return replace(old, answer=answers[old.answer].text) if old.answer in answers else old

    answers: dict[object, Sql] = {each.text: foreign(each) for each in model.answer_exprs}
    model = with_features(model, {each.name: feature(each) for each in model.features})
    trees = tuple(Tree(tuple(map(node, tree.nodes))) for tree in model.trees)
    return model.replace(trees=trees, answer_exprs=tuple(answers.values()))


def with_features(model: Model, features: Mapping[str, Feature]) -> Model:
    """The model with these features in place of those that have the keys' names."""

    def convert(test: In) -> In:
        return In(features[test.feature].name, test.values) if test.feature in features else test

    if not features:
        return model
    changed = tuple(features.get(each.name, each) for each in model.features)
    names = {name: feature.name for name, feature in features.items()}
    model = with_tests(model, convert)
    decimals = tuple((names.get(name, name), n) for name, n in model.assumptions.decimals)
    return model.replace(
        features=changed, assumptions=replace(model.assumptions, decimals=decimals)
    )
