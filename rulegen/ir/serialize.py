"""The model file: versioned JSON with one node a line, so that version control diffs read well."""

from typing import Literal

import msgspec

from rulegen.errors import RulegenError
from rulegen.ir.comparisons import bound_at
from rulegen.ir.conditions import ALWAYS, And, Condition, In, Or
from rulegen.ir.model import Assumptions, Model, Task
from rulegen.ir.origin import Origin
from rulegen.ir.schema import Feature, Record, SqlLiterals
from rulegen.ir.tree import Answer, Node, Stats
from rulegen.ir.validate import validate
from rulegen.ir.values import CategorySet, NumberSet, after, from_spans

FORMAT = "rulegen"
VERSION = 1

_INFINITY = float("inf")


class _Range(Record, frozen=True, gc=False, rename={"gt": ">", "ge": ">=", "lt": "<", "le": "<="}):
    gt: float | None = None
    ge: float | None = None
    lt: float | None = None
    le: float | None = None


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
    line: int | None = None
    override: str | None = None
    probabilities: tuple[float, ...] | None = None
    literal: str | None = None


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
    literals: SqlLiterals | None = None
    features: tuple[Feature, ...]
    nodes: tuple[_Node, ...]


def encode(model: Model) -> str:
    validate(model)
    assumed = model.assumptions
    header = _File(
        format=FORMAT,
        version=VERSION,
        target=model.target,
        task=model.task,
        classes=model.classes,
        criterion=model.criterion,
        optimized_for=model.optimized_for,
        assume=None if assumed.condition == ALWAYS else _to_when(assumed.condition),
        decimals=assumed.decimals,
        gaps_filled=assumed.gaps_filled,
        origin=model.origin,
        literals=model.literals,
        features=(),
        nodes=(),
    )
    nodes = [
        _Node(tuple(map(_to_when, node.conditions)), *msgspec.structs.astuple(node)[1:])
        for node in model.tree.nodes
    ]
    to_json = msgspec.json.Encoder().encode
    fields = {name: to_json(value) for name, value in msgspec.to_builtins(header).items()}
    for name, items in (("features", model.features), ("nodes", nodes)):
        fields[name] = b"[\n%s\n]" % b",\n".join(map(to_json, items))
    lines = b",\n".join(b'"%s": %s' % (name.encode(), text) for name, text in fields.items())
    return "{\n" + lines.decode() + "\n}\n"


def decode(text: str, name: str = "The model") -> Model:
    """The tree in a model file's text. `name` is what messages call the file."""
    try:
        stamp = msgspec.json.decode(text, type=_Stamp)
        if stamp.format == FORMAT and stamp.version == VERSION:
            model = _to_tree(msgspec.json.decode(text, type=_File))
            validate(model)
            return model
    except (msgspec.DecodeError, RulegenError, RecursionError) as error:
        fault = "it nests too deeply" if isinstance(error, RecursionError) else error
        raise RulegenError(f"{name} is damaged: {fault}. Restore it, or make it again.") from None
    if stamp.format != FORMAT:
        raise RulegenError(f'{name} is not a rulegen model: it lacks "format": "{FORMAT}".')
    remedy = "Upgrade rulegen." if stamp.version > VERSION else "Restore it, or make it again."
    raise RulegenError(
        f"{name} has format version {stamp.version}; this rulegen reads version {VERSION}. {remedy}"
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
    if start != -_INFINITY:
        ends.update([bound_at(start, below=False)])
    if stop is not None:
        ends.update([bound_at(stop, below=True)])
    return _Range(*map(ends.get, (">", ">=", "<", "<=")))


def _to_tree(file: _File) -> Model:
    nodes = []
    for index, node in enumerate(file.nodes):
        conditions = tuple([_to_condition(when, index) for when in node.when])
        nodes.append(Node(conditions, *msgspec.structs.astuple(node)[1:]))
    assumed = ALWAYS if file.assume is None else _to_condition(file.assume, None)
    return Model.of(
        file.features,
        tuple(nodes),
        file.task,
        file.classes,
        file.target,
        file.criterion,
        file.optimized_for,
        Assumptions(assumed, file.decimals, file.gaps_filled),
        file.origin,
        file.literals,
    )


def _to_condition(when: _When, node: int | None) -> Condition:
    if (when.ranges, when.members, when.not_in, when.all, when.any).count(None) == 4:
        if when.column is None:
            if parts := tuple([_to_condition(part, node) for part in when.all or when.any or ()]):
                return And(parts) if when.all else Or(parts)
        elif when.ranges is not None:
            return In(when.column, from_spans(map(_to_span, when.ranges), when.missing))
        elif when.all is when.any is None:
            members = frozenset(when.members or when.not_in or ())
            return In(when.column, CategorySet(members, when.not_in is not None, when.missing))
    field = "assume" if node is None else f"nodes[{node}].when"
    raise RulegenError(f"{field}: it needs `all`, `any`, or a `column` with one list of values")


def _to_span(ends: _Range) -> tuple[float, float | None]:
    start = -_INFINITY if ends.ge is None else ends.ge
    if ends.gt is not None:
        start = max(start, after(ends.gt))
    if ends.le is None:
        return start, ends.lt
    return start, min(after(ends.le), _INFINITY if ends.lt is None else ends.lt)
