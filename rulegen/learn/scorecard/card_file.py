"""The card file: what a business fixes about a scorecard."""

import logging
import math
import os
import tomllib
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from datetime import date
from functools import reduce
from numbers import Real
from operator import or_
from pathlib import Path
from typing import Any, NamedTuple

from rulegen.errors import RulegenError, listing, option, unknown
from rulegen.files import refuse_url
from rulegen.ir.cleaning_steps import clean
from rulegen.ir.model import Characteristic, Grade, Model, Scale
from rulegen.ir.scaling import characteristic_of, with_cutoff, with_scale
from rulegen.ir.schema import Feature, to_seconds
from rulegen.ir.tree import Answer
from rulegen.ir.validate import LARGEST
from rulegen.ir.values import (
    ValueSet,
    after,
    boolean,
    categories,
    from_spans,
    points,
    spans_between,
)
from rulegen.learn.decisions import DECIDING
from rulegen.learn.scorecard.points import EVEN_ODDS, POINTS_TO_DOUBLE
from rulegen.options import TrainOptions
from rulegen.syntax.wording import find_label

_SCALE_KEYS = ("points", "odds", "pdo", "cutoff")
_COLUMN_KEYS = ("special", "cuts", "groups", "required", "reason")


class CardFile(NamedTuple):
    """Its three parts, whose keys are checked. What a column's values mean depends on its type."""

    scale: Mapping[str, float] = {}
    grades: tuple[Grade, ...] = ()
    columns: Mapping[str, Mapping[str, Any]] = {}

    def applied_to(self, model: Model) -> Model:
        """The model with these settings in place of its own. It keeps those that are not given.

        Its points stay as they are, so under a new scale they must be learnt again.
        """
        named = {name: self._characteristic(model, name) for name in self.columns}
        kept = {each.column: each for each in model.characteristics}
        model = model.replace(characteristics=(*(kept | named).values(),))
        if self.grades and len(model.classes) > 2:
            raise _fault("[grades]", "needs one score, and this card has one for each class")
        model = model.replace(grades=self.grades or model.grades)
        if not self.scale:
            return model
        if len(model.classes) != 2:
            raise _fault("[scale]", f"is for two classes, and the label has {len(model.classes)}")
        return self.with_cutoff(with_scale(model, self.scale_for(model)))

    def scale_for(self, model: Model) -> Scale:
        old = model.scale or Scale(EVEN_ODDS, 1, POINTS_TO_DOUBLE)
        return Scale(*(float(self.scale.get(key, getattr(old, key))) for key in _SCALE_KEYS[:3]))

    def with_cutoff(self, model: Model) -> Model:
        return with_cutoff(model, self.scale["cutoff"]) if "cutoff" in self.scale else model

    def check_columns(self, known: Collection[str]) -> None:
        for name in self.columns:
            if name not in known:
                raise RulegenError(f"In the card file: {unknown('column', name, known)}")

    def check_decision(self, options: TrainOptions) -> None:
        for name in DECIDING if "cutoff" in self.scale else ():
            if options.get(name) is not None:
                raise RulegenError(
                    f"The card file's cutoff and {option(name)} do the same job. Give one of them."
                )

    def bands(self, model: Model) -> dict[str, list[ValueSet]]:
        """For each of the model's columns that has cuts or groups, the values of those lines."""
        found: dict[str, list[ValueSet]] = {}
        for name, given in self.columns.items():
            if "cuts" in given:
                found[name] = _between_cuts(_feature(model, name), given["cuts"])
            elif "groups" in given:
                found[name] = _groups(_feature(model, name), given["groups"])
        return found

    def _characteristic(self, model: Model, name: str) -> Characteristic:
        given, old = self.columns[name], characteristic_of(model, name)
        special = old.special
        if "special" in given and name in model.schema:
            if (feature := model.schema[name]).kind not in ("number", "text"):
                raise _fault(f"[columns.{name}]", f"has special codes, but holds {feature.kind}s")
            special = tuple(dict.fromkeys(_value(feature, x) for x in given["special"]))
        fixed = old.fixed or "cuts" in given or "groups" in given
        required, reason = given.get("required", old.required), given.get("reason", old.reason)
        return Characteristic(name, special, fixed, required, str(reason))


def positive_for_scale(classes: Sequence[Answer], named: Answer | None) -> Answer:
    """The class that gets fewer points. Of 0 and 1 it is 1, but words do not say which."""
    if named is not None:
        return find_label(Model((), (), classes=tuple(classes)), named)
    if isinstance(classes[0], str):
        raise RulegenError(
            f"More points are safer, so name the class to avoid with {option('positive')}: one of "
            f"{listing(classes)}."
        )
    return classes[-1]


def read_card_file(card: str | os.PathLike[str] | Mapping[str, Any] | None) -> CardFile:
    if card is None:
        return CardFile()
    parts = _keyed(
        _loaded(card) if isinstance(card, str | os.PathLike) else card, "", CardFile._fields
    )
    scale = _keyed(parts.get("scale", {}), "[scale]", _SCALE_KEYS)
    for key, number in scale.items():
        if not (_is_number(number) and abs(number) <= 1e9):
            raise _fault(f"{key} in [scale]", f"must be a number up to a billion, not {number!r}")
        if key in ("odds", "pdo") and number <= 0:
            raise _fault(f"{key} in [scale]", f"must be above 0, not {number!r}")
    columns = _keyed(parts.get("columns", {}), "[columns]")
    return CardFile(
        scale,
        _grades(_keyed(parts.get("grades", {}), "[grades]")),
        {name: _column(given, f"[columns.{name}]") for name, given in columns.items()},
    )


def _loaded(path: str | os.PathLike[str]) -> dict[str, Any]:
    refuse_url(path)
    try:
        raw = Path(path).read_bytes()
        is_utf16 = raw[:2] in (b"\xff\xfe", b"\xfe\xff")
        return tomllib.loads(raw.decode("utf-16" if is_utf16 else "utf-8-sig"))
    except OSError as error:
        raise RulegenError(f"Cannot read {path}: {error.strerror}. Check the name.") from None
    except UnicodeDecodeError:
        raise RulegenError(f"{path} is not UTF-8 text. Save it as that.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise RulegenError(f"{path} is not valid TOML: {error}.") from None


def _fault(where: str, what: str) -> RulegenError:
    return RulegenError(f"In the card file, {where} {what}.")


def _keyed(given: object, where: str, keys: Collection[str] = ()) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        raise _fault(where or "the whole", f"must be a table of keys, not {given!r}")
    for key in given if keys else ():
        if key not in keys:
            raise RulegenError(f"In {where or 'the card file'}: {unknown('key', key, keys)}")
    return {str(key): value for key, value in given.items()}


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and value == value


def _grades(given: Mapping[str, Any]) -> tuple[Grade, ...]:
    for name, lowest in given.items():
        if not (_is_number(lowest) and (abs(lowest) <= LARGEST or lowest == -math.inf)):
            raise _fault(f"{name} in [grades]", f"must be a score or -inf, not {lowest!r}")
    if len({*given.values()}) < len(given):
        raise _fault("[grades]", "gives two grades the same lowest score")
    ranked = sorted(given.items(), key=lambda grade: -grade[1])
    return tuple(Grade(name, None if x == -math.inf else float(x)) for name, x in ranked)


def _column(table: object, where: str) -> dict[str, Any]:
    given = _keyed(table, where, _COLUMN_KEYS)
    if "cuts" in given and "groups" in given:
        raise _fault(where, "has both cuts and groups. Give one of them")
    for key in given.keys() & {"special", "cuts", "groups"}:
        if not _is_list(given[key]):
            raise _fault(f"{key} in {where}", f"must be a list, not {given[key]!r}")
        given[key] = [*given[key]]
    if not all(_is_list(group) and len(group) for group in given.get("groups", ())):
        raise _fault(f"groups in {where}", 'must be lists of values, as in [["a", "b"], ["c"]]')
    if not isinstance(given.get("required", False), bool):
        raise _fault(f"required in {where}", "must be true or false")
    if type(given.get("reason", "")) not in (str, int):
        raise _fault(f"reason in {where}", 'must be text, such as "R04"')
    return given


def _is_list(value: object) -> bool:
    return isinstance(value, Collection) and not isinstance(value, str | Mapping)


def _feature(model: Model, name: str) -> Feature:
    if name not in model.schema:
        raise _fault(f"[columns.{name}]", "has bands, but the model has no such column")
    return model.schema[name]


def _value(feature: Feature, given: Any) -> Any:
    """A code or a category as the model holds it, once cells are cleaned."""
    where = f"[columns.{feature.name}]"
    if feature.kind == "text" and isinstance(given, str | int) and not isinstance(given, bool):
        given = str(given)
    elif feature.kind == "number" and _is_number(given) and abs(given) <= LARGEST:
        given = float(given)
    elif not (feature.kind == "boolean" and isinstance(given, bool)):
        raise _fault(where, f"lists {given!r}, but the column holds {feature.kind} values")
    if (cleaned := clean(feature.expr, given) if feature.is_cleaned else given) is None:
        raise _fault(
            where,
            f"lists {given!r}, which is read as a missing value. Leave it out here, or out of "
            + option("missing"),
        )
    return cleaned


def _between_cuts(feature: Feature, given: list[Any]) -> list[ValueSet]:
    where = f"cuts in [columns.{feature.name}]"
    if not feature.ordered:
        raise _fault(where, f"are for numbers and dates. For {feature.kind} values, give groups")
    cuts = []
    for cut in given:
        if feature.kind == "date" and isinstance(cut, date):
            cuts.append(to_seconds(cut))
        elif feature.kind == "number" and _is_number(cut) and abs(cut) <= LARGEST:
            cuts.append(float(cut))
        else:
            raise _fault(where, f"must be {feature.kind}s without quotes, not {cut!r}")
    if cuts != sorted({*cuts}):
        raise _fault(where, "must rise, with no repeats")
    return [from_spans([span]) for span in spans_between([*map(after, cuts)])]


def _groups(feature: Feature, given: list[Any]) -> list[ValueSet]:
    groups = [{_value(feature, member) for member in group} for group in given]
    if repeated := [x for x, n in Counter(x for group in groups for x in group).items() if n > 1]:
        raise _fault(f"groups in [columns.{feature.name}]", f"list {listing(repeated)} twice")
    if feature.seen and (new := sorted(set().union(*groups) - {*feature.seen})):
        logging.getLogger("rulegen").warning(
            f"The card file's groups list {listing(new)}, which {feature.name!r} never holds."
        )
    if feature.kind == "boolean":
        return [reduce(or_, map(boolean, group)) for group in groups]
    return [points(group) if feature.ordered else categories(group) for group in groups]
