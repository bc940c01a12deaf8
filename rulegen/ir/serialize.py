"""The model file: versioned JSON with one node a line, so that version control diffs read well."""

import logging
import math
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

import msgspec
from msgspec import UNSET, UnsetType
from msgspec.structs import astuple, replace

from rulegen.errors import RulegenError
from rulegen.ir.cleaning_steps import without_recoding
from rulegen.ir.comparisons import bound_at
from rulegen.ir.conditions import ALWAYS, And, Condition, In, Or
from rulegen.ir.expr import Sql
from rulegen.ir.migrations import upgraded
from rulegen.ir.model import (
    LIKELIEST_CLASS,
    Assumptions,
    Calibrator,
    Characteristic,
    Decision,
    Grade,
    Model,
    Scale,
    Task,
)
from rulegen.ir.origin import Origin, after_edit, stale_counts_note
from rulegen.ir.overrides import lifted
from rulegen.ir.schema import Feature, Record, SqlLiterals
from rulegen.ir.tree import Answer, Cover, Node, Span, Stats, Tree
from rulegen.ir.validate import baseline_fits, validate
from rulegen.ir.values import CategorySet, Interval, NumberSet, after, from_spans

FORMAT = "rulegen"
VERSION = 3


class _Range(Record, frozen=True, gc=False, rename={"gt": ">", "ge": ">=", "lt": "<", "le": "<="}):
    gt: float | UnsetType = UNSET
    ge: float | UnsetType = UNSET
    lt: float | UnsetType = UNSET
    le: float | UnsetType = UNSET


class _When(Record, frozen=True, gc=False, rename={"members": "in"}):
    column: str | None = None
    ranges: tuple[_Range, ...] | None = None
    members: tuple[str | bool, ...] | None = None
    not_in: tuple[str | bool, ...] | None = None
    missing: bool = False
    all: tuple["_When", ...] | None = None
    any: tuple["_When", ...] | None = None


class _Node(Record, frozen=True, gc=False):
    when: tuple[_When, ...] = ()
    answer: Answer | None = None
    stats: Stats | None = None
    span: Span | None = None
    override: str | None = None
    probabilities: tuple[float, ...] | None = None
    scores: tuple[float, ...] | None = None
    literal: str | None = None
    cover: Cover | None = None
    input: int | None = None
    neutral: bool = False


class _Stamp(msgspec.Struct):
    format: str = ""
    version: int = 0


class _File(Record, frozen=True, kw_only=True):
    format: str
    version: int
    target: str | None = None
    task: Task | None = None
    classes: tuple[Answer, ...] = ()
    criterion: str | None = None
    optimized_for: Literal["label", "probabilities"] | None = None
    assume: _When | None = None
    decimals: tuple[tuple[str, int], ...] = ()
    gaps_filled: bool = False
    origin: Origin = Origin()
    tests_checksum: int | None = None
    answers_checksum: int | None = None
    base_score: tuple[float, ...] = ()
    score_offset: float = 0.0
    score_scale: float = 1.0
    link: str = "identity"
    calibrators: tuple[Calibrator, ...] = ()
    decision: Decision = LIKELIEST_CLASS
    scale: Scale | None = None
    grades: tuple[Grade, ...] = ()
    characteristics: tuple[Characteristic, ...] = ()
    exposure: str | None = None
    literals: SqlLiterals | None = None
    answer_exprs: tuple[Sql, ...] = ()
    features: tuple[Feature, ...]
    trees: tuple[tuple[_Node, ...], ...]
    overrides: tuple[_Node, ...] = ()


# The fields that the file holds just as the model does.
_SHARED = [
    name
    for name in Model.__struct_fields__
    if name in _File.__struct_fields__ and name not in ("features", "trees", "overrides")
]


def encode(model: Model) -> str:
    validate(model)
    model = model.replace(origin=_origin_to_save(model))
    trees, assumed = [*map(_to_nodes, model.trees)], model.assumptions
    header = _File(
        format=FORMAT,
        version=VERSION,
        assume=None if assumed.condition == ALWAYS else _to_when(assumed.condition),
        decimals=assumed.decimals,
        gaps_filled=assumed.gaps_filled,
        tests_checksum=_checksum(trees),
        answers_checksum=_answers_checksum(model),
        features=(),
        trees=(),
        **{name: getattr(model, name) for name in _SHARED},
    )
    to_json = msgspec.json.Encoder().encode

    def one_a_line(items: Iterable[bytes]) -> bytes:
        return b"[\n%s\n]" % b",\n".join(items)

    fields = {name: to_json(value) for name, value in msgspec.to_builtins(header).items()}
    fields["features"] = one_a_line(map(to_json, _features_to_save(model)))
    fields["trees"] = one_a_line(one_a_line(map(to_json, nodes)) for nodes in trees)
    if model.overrides:
        fields["overrides"] = one_a_line(map(to_json, _to_nodes(model.overrides)))
    lines = b",\n".join(b'"%s": %s' % (name.encode(), text) for name, text in fields.items())
    return "{\n" + lines.decode() + "\n}\n"


def _to_nodes(tree: Tree) -> list[_Node]:
    return [_Node(tuple(map(_to_when, node.conditions)), *astuple(node)[1:]) for node in tree.nodes]


def _checksum(trees: Sequence[Sequence[_Node]]) -> int | None:
    """Of the tests that rows were counted under, so that an edit shows. None without counts."""
    if not any(node.stats or node.cover for nodes in trees for node in nodes):
        return None
    return zlib.crc32(msgspec.json.encode([[node.when for node in nodes] for nodes in trees]))


def _answers_checksum(model: Model) -> int | None:
    """Of all that turns a leaf into an answer. None if nothing was measured or promised of it."""
    if not (model.origin.growth or model.origin.score):
        return None
    leaves = [[(x.answer, x.probabilities, x.scores) for x in t.leaf_nodes] for t in model.trees]
    sums = model.base_score, model.score_offset, model.score_scale, model.link, model.calibrators
    text = msgspec.json.encode([leaves, sums, model.decision])
    # Another program may have written 1.0 as 1.
    return zlib.crc32(text.replace(b".0,", b",").replace(b".0]", b"]").replace(b".0}", b"}"))


def _checked_for_edits(model: Model, file: _File, name: str) -> Model:
    tests = file.tests_checksum is not None and _checksum(file.trees) not in (
        None,
        file.tests_checksum,
    )
    answers = file.answers_checksum is not None and _answers_checksum(model) not in (
        None,
        file.answers_checksum,
    )
    if tests or answers:
        model = model.replace(origin=after_edit(model.origin, tests, answers))
    logger = logging.getLogger("rulegen")
    if not baseline_fits(model):
        logger.warning(f"{name} has damaged bands for drift, so they are dropped.")
        model = model.with_origin(baseline=None)
    if model.origin.stale_counts:
        logger.warning(f"{name} was edited. {stale_counts_note()}", extra={"advises": "refit"})
    elif answers:
        logger.warning(f"{name} was edited, so its recorded scores and constraints are dropped.")
    return model


def _features_to_save(model: Model) -> Iterator[Feature]:
    """A column that no rule tests may hold personal data, so none of its values is saved."""
    tested = {test.feature for test in model.tests_and_assumptions()}
    growth = model.origin.growth
    constrained = (*growth.increasing, *growth.decreasing) if growth else ()
    for feature in model.features:
        if feature.name in tested:
            yield feature
        else:
            categorical = feature.categorical or (feature.kind == "number" and bool(feature.seen))
            expr = feature.expr and without_recoding(feature.expr)
            # A constraint means nothing without its column's order.
            order = feature.order if feature.name in constrained else ()
            yield replace(
                feature, seen=(), expr=expr, literals=None, categorical=categorical, order=order
            )


def _origin_to_save(model: Model) -> Origin:
    """Nor are such a column's bands."""
    if (baseline := model.origin.baseline) is None:
        return model.origin
    tested = {feature.name for feature in model.used_features}
    columns = tuple(each for each in baseline.columns if each.name in tested)
    return replace(model.origin, baseline=replace(baseline, columns=columns))


def is_model_file(text: str) -> bool:
    try:
        return msgspec.json.decode(text, type=_Stamp).format == FORMAT
    except (msgspec.MsgspecError, RecursionError):
        return False


def decode(text: str, name: str = "The model") -> Model:
    """The model in a file's text, of any released version. Messages call the file `name`."""
    try:
        stamp = msgspec.json.decode(text, type=_Stamp)
        if stamp.format == FORMAT and 1 <= stamp.version <= VERSION:
            current = text if stamp.version == VERSION else upgraded(text, stamp.version)
            model = _to_model(file := msgspec.json.decode(current, type=_File))
            if stamp.version < 3:
                validate(model, overrides_anywhere=True)
                model = lifted(model)
            validate(model)
            return _checked_for_edits(model, file, name)
    except (msgspec.DecodeError, RulegenError, RecursionError) as error:
        fault = "it nests too deeply" if isinstance(error, RecursionError) else error
        raise RulegenError(f"{name} is damaged: {fault}. Restore it, or make it again.") from None
    if stamp.format != FORMAT:
        raise RulegenError(f'{name} is not a rulegen model: it lacks "format": "{FORMAT}".')
    remedy = "Upgrade rulegen." if stamp.version > VERSION else "Restore it, or make it again."
    raise RulegenError(
        f"{name} has format version {stamp.version}; this rulegen reads versions 1 to {VERSION}. "
        f"{remedy}"
    )


def _to_when(condition: Condition) -> _When:
    if not isinstance(condition, In):
        parts = tuple(map(_to_when, condition.parts))
        return _When(all=parts) if isinstance(condition, And) else _When(any=parts)
    name, values = condition.feature, condition.values
    if isinstance(values, NumberSet):
        ranges = tuple([_to_range(start, stop) for start, stop in values.spans()])
        return _When(name, ranges, missing=values.missing)
    listed = tuple(sorted(values.members))
    if values.negated:
        return _When(name, not_in=listed, missing=values.missing)
    return _When(name, members=listed, missing=values.missing)


def _to_range(start: float, stop: float | None) -> _Range:
    ends: dict[str, float] = {}
    if start != -math.inf:
        ends.update([bound_at(start, below=False)])
    if stop is not None:
        ends.update([bound_at(stop, below=True)])
    return _Range(*[ends.get(operator, UNSET) for operator in (">", ">=", "<", "<=")])


def _to_model(file: _File) -> Model:
    assumed = ALWAYS if file.assume is None else _to_condition(file.assume, "assume")
    return Model(
        file.features,
        tuple(_to_tree(nodes, f"trees[{number}]") for number, nodes in enumerate(file.trees)),
        overrides=_to_tree(file.overrides, "overrides") if file.overrides else None,
        assumptions=Assumptions(assumed, file.decimals, file.gaps_filled),
        **{name: getattr(file, name) for name in _SHARED},
    )


def _to_tree(stored: tuple[_Node, ...], field: str) -> Tree:
    nodes = []
    for index, node in enumerate(stored):
        where = f"{field}[{index}].when" if node.when else ""
        conditions = tuple([_to_condition(when, where) for when in node.when])
        nodes.append(Node(conditions, *astuple(node)[1:]))
    return Tree(tuple(nodes))


def _to_condition(when: _When, field: str) -> Condition:
    if (when.ranges, when.members, when.not_in, when.all, when.any).count(None) == 4:
        if when.column is None:
            if when.all == ():
                return ALWAYS
            if parts := tuple([_to_condition(part, field) for part in when.all or when.any or ()]):
                return And(parts) if when.all else Or(parts)
        elif when.ranges is not None:
            return In(when.column, from_spans(map(_to_span, when.ranges), when.missing))
        elif when.all is when.any is None:
            members = frozenset(when.members or when.not_in or ())
            return In(when.column, CategorySet(members, when.not_in is not None, when.missing))
    raise RulegenError(f"{field}: it needs `all`, `any`, or a `column` with one list of values")


def _to_span(ends: _Range) -> Interval:
    start = -math.inf if ends.ge is UNSET else ends.ge
    if ends.gt is not UNSET:
        start = max(start, after(ends.gt))
    stop = None if ends.lt is UNSET else ends.lt
    if ends.le is UNSET:
        return start, stop
    return start, min(after(ends.le), math.inf if stop is None else stop)
