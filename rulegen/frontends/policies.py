"""Policy files: read the overrides in one, and put them ahead of a model."""

import logging
import tomllib
from typing import Any, NamedTuple

from rulegen.errors import RulegenError, listing, nearest, unknown
from rulegen.frontends.assembly import is_answer
from rulegen.frontends.sql.where import parse_open_condition, warn_of_unknown_categories
from rulegen.ir.conditions import ALWAYS, NEVER, Condition
from rulegen.ir.model import Model
from rulegen.ir.overrides import Override, overrides_in, with_overrides
from rulegen.ir.schema import Feature
from rulegen.ir.tree import Answer
from rulegen.ir.values import MAX_EXACT

_KEYS = ("when", "answer", "reason")
_SHAPE = "Write each override as [[override]], followed by its when, answer and reason."
_TYPE_NAMES = {str: "text", bool: "true or false", int: "a whole number", float: "a number"}

logger = logging.getLogger("rulegen")


class Policy(NamedTuple):
    """First match wins. `features` are the model's, then any that only the policy reads."""

    overrides: list[Override]
    features: tuple[Feature, ...]


def read_policy(text: str, model: Model) -> Policy:
    model.require_constant_answers("An override")
    schema = dict(model.schema)
    overrides = []
    for number, table in enumerate(_tables(text), 1):
        try:
            _check_keys(table)
            condition = _condition(table["when"], schema)
            warn_of_unknown_categories(condition, model, f"Override {number}")
            overrides.append(Override(condition, _answer(table["answer"], model), table["reason"]))
        except RulegenError as error:
            raise RulegenError(f"Override {number}: {error}") from None
    if added := [name for name in schema if name not in model.schema]:
        logger.info(f"The policy reads {listing(added)}, which the model does not.")
    return Policy(overrides, tuple(schema.values()))


def conditions_in(text: str) -> list[str]:
    return [table["when"] for table in _tables(text) if isinstance(table.get("when"), str)]


def _tables(text: str) -> list[dict[str, Any]]:
    try:
        document = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        cause = "it nests too deeply" if isinstance(error, RecursionError) else error
        raise RulegenError(f"It is not valid TOML: {cause}. {_SHAPE}") from None
    if "when" in document:
        return [document]
    # One list, under any name: the order of several would not be the order in the file.
    match [*document.values()]:
        case [[_, *_] as tables] if all(isinstance(table, dict) for table in tables):
            return list(tables)
        case []:
            raise RulegenError(f"It holds no overrides. {_SHAPE}")
    raise RulegenError(f"It holds {listing(document)}, not one list of overrides. {_SHAPE}")


def _check_keys(table: dict[str, Any]) -> None:
    for key in table:
        if key not in _KEYS:
            raise unknown("key", key, _KEYS)
    for key in _KEYS:
        if key not in table:
            raise RulegenError(f"It has no {key}. {_SHAPE}")
        if key != "answer" and not (isinstance(table[key], str) and table[key].strip()):
            raise RulegenError(f"Its {key} must be some text, in quotes.")


def _condition(when: str, schema: dict[str, Feature]) -> Condition:
    """Columns that the schema lacks are added to it, unless they look like slips of the pen."""
    condition, added = parse_open_condition(when, schema)
    if condition == NEVER:
        logger.warning(f"No row meets {when}, so that override is left out.")
    if condition == ALWAYS:
        raise RulegenError("Its when is true of every row, which leaves no model. Narrow it.")
    known = list(schema)
    for feature in added:
        name = feature.name
        near = nearest(name, known, cutoff=0.8)
        if near and not feature.opaque and f'"{name}"' not in when:
            raise RulegenError(
                f"The model has no column {name!r}. Did you mean {near!r}? "
                f'If it is another column, write it in double quotes: "{name}".'
            )
        schema[name] = feature
    return condition


def _answer(answer: object, model: Model) -> Answer:
    sample = model.classes[0] if model.classes else next(model.answers(), 0)
    sample = 0.0 if model.is_additive and not model.classes else sample
    if type(sample) is float and type(answer) is int and abs(answer) <= MAX_EXACT:
        answer = float(answer)
    if not is_answer(answer) or answer is None or type(answer) is not type(sample):
        raise RulegenError(
            f"Its answer must be {_TYPE_NAMES[type(sample)]}, like the model's {sample!r}, "
            f"not {answer!r}."
        )
    if model.classes and answer not in model.labels:
        logger.warning(f"{answer!r} is a new label. The model's are {listing(model.classes)}.")
    return answer


def place(policy: Policy, model: Model) -> Model:
    """Earlier overrides come after the new ones, less those that a new one restates."""
    restated = {each.condition for each in policy.overrides}
    earlier = [each for each in overrides_in(model) if each.condition not in restated]
    return with_overrides(model.replace(features=policy.features), policy.overrides + earlier)
