"""A condition in standard SQL, as `show` prints one, for assumptions and overrides."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress

from rulegen.errors import RulegenError, listing, nearest, unknown
from rulegen.frontends.logic import Formula, Test, infer_features, lower, tests_in
from rulegen.frontends.source import excerpt
from rulegen.frontends.sql.case import read_formula
from rulegen.frontends.sql.known_functions import texts_by_column, with_sql
from rulegen.frontends.sql.parser import SqlParser
from rulegen.frontends.sql.predicates import Predicate, Predicates
from rulegen.ir.conditions import Condition, In, tests_of
from rulegen.ir.model import Model
from rulegen.ir.retyping import retyped, untyped
from rulegen.ir.schema import Feature
from rulegen.ir.values import CategorySet

_EXAMPLES = {"number": "2.5", "text": "'abc'", "boolean": "TRUE", "date": "DATE '2024-01-05'"}


def parse_condition(text: str, schema: Mapping[str, Feature]) -> Condition:
    """True on the rows that `WHERE text` would keep. It may read only features of `schema`."""
    condition, added = parse_open_condition(text, schema)
    for feature in added:
        if feature.opaque:
            raise RulegenError(
                f"rulegen cannot reason about {excerpt(feature.name)}. Compare columns with "
                "constants, using =, <>, <, <=, >, >=, BETWEEN, IN, IS NULL, AND, OR and NOT."
            )
        raise unknown("column", feature.name, schema)
    return condition


def parse_open_condition(
    text: str, schema: Mapping[str, Feature]
) -> tuple[Condition, list[Feature]]:
    """The same, and the features that it reads beyond those of `schema`."""
    formula, opaque = _read(text, schema)
    features = infer_features(tests_in(formula)) | opaque
    added = [feature for name, feature in features.items() if name not in schema]

    def lowering(test: Test, wanted: bool) -> In:
        assert isinstance(test, Predicate)
        feature = schema.get(test.column) or features[test.column]
        if not test.suits(feature.kind) or (test.passing == "truthy" and feature.kind != "boolean"):
            raise RulegenError(
                f"{excerpt(test.text)} does not suit the {feature.kind} column {feature.name!r}. "
                f"Compare it with a value such as {_EXAMPLES[feature.kind]}."
            )
        return In(feature.name, test.values_where(wanted, feature))

    return lower(formula, lowering), added


def typed_by(model: Model, texts: Iterable[str]) -> Model:
    """The model with each untyped column given the kind that these conditions reveal."""
    if not (names := untyped(model)):
        return model
    tests: list[Test] = []
    for text in texts:
        with suppress(RulegenError):  # Whoever reads the condition itself says what is wrong.
            tests += tests_in(_read(text, model.schema)[0])
    return retyped(model, infer_features(test for test in tests if test.column in names))


def warn_of_unknown_categories(condition: Condition, model: Model, subject: str) -> None:
    """Point out text that the model was not trained on and never tests, which may be misspelt.

    Imported rules need not name every category, so there only a near miss is pointed out.
    """
    named = _categories_in(model.conditions())
    for name, categories in _categories_in([condition]).items():
        seen = model.schema[name].seen if name in model.schema else ()
        known = sorted({*map(str, seen), *named[name]})
        for category in sorted(categories.difference(known)):
            near = nearest(category, known, cutoff=0.6 if seen else 0.8)
            if near is None and not seen:
                continue
            hint = f"It knows {listing(known)}." if near is None else f"Did you mean {near!r}?"
            logging.getLogger("rulegen").warning(
                f"{subject} compares {name!r} with {category!r}, which the model does not know. "
                f"Text must match exactly. {hint}"
            )


def _categories_in(conditions: Iterable[Condition]) -> defaultdict[str, set[str]]:
    found = defaultdict[str, set[str]](set)
    for test in (test for condition in conditions for test in tests_of(condition)):
        if isinstance(test.values, CategorySet):
            found[test.feature].update(m for m in test.values.members if isinstance(m, str))
    return found


def _read(text: str, schema: Mapping[str, Feature]) -> tuple[Formula, dict[str, Feature]]:
    """The condition as written, and its features that are not columns."""
    parser = SqlParser(None)
    span = parser.tokens(text).span()
    if not span.size:
        raise RulegenError("The condition is empty. Write one such as: age >= 18")
    predicates = Predicates(span, parser, schema)
    formula = read_formula(span, predicates)
    typed, texts = infer_features(tests_in(formula)), texts_by_column(tests_in(formula))
    computed = {
        name: with_sql(typed[name], sql, texts[name])
        for name, sql in predicates.expressions.items()
    }
    return formula, computed | predicates.opaque
