"""JavaScript: an ES or CommonJS module, typed by JSDoc."""

import json
import re

from rulegen.analysis.projection import Result
from rulegen.codegen.emit_options import EmitOptions
from rulegen.codegen.functions import PLAIN_NAME, FunctionPrinter
from rulegen.codegen.lowering import Step, lower
from rulegen.codegen.templates import render
from rulegen.ir.comparisons import Bound, Comparison
from rulegen.ir.model import Model
from rulegen.ir.schema import Feature
from rulegen.ir.tree import Answer
from rulegen.ir.values import MAX_EXACT
from rulegen.syntax.header import header_lines
from rulegen.syntax.wording import Term

_KEYWORDS = """arguments await break case catch class const continue debugger default delete do else
enum eval export extends false finally for function if implements import in instanceof interface let
new null package private protected public return static super switch this throw true try typeof
undefined var void while with yield"""
_IN_USE = """row module exports require Date Infinity NaN Number Set String TypeError ISO_DATE
readNumber readRanked readText readBoolean readDate readAnything readNullable readTruth refuse
absent Object"""

_LONGEST_FUNCTION = 300
_MOST_MEMBERS_TO_SPELL_OUT = 4
_TAG_START = re.compile("<(?=[/!])")
_TYPE_NAMES = {str: "string", bool: "boolean", int: "number", float: "number", type(None): "null"}


def emit_javascript(model: Model, options: EmitOptions) -> str:
    script = _JavaScriptPrinter(model, options)
    steps = lower(model, options.flat)
    functions = [script.statements(part) for part in ([steps] if options.flat else _parts(steps))]
    return render(
        "javascript/module.js.j2",
        options.templates,
        header=header_lines(model, options.recorded("output", "name", "module", "rename")),
        module=options.module,
        functions=functions,
        sets=script.sets,
        member=_member,
        **script.context(),
    )


def _parts(steps: list[Step]) -> list[list[Step]]:
    """The steps as functions small enough for an engine to compile well; the first is the entry."""
    parts: list[list[Step]] = []
    # The rest of each open block, last step first.
    blocks: list[list[Step]] = []
    for step in reversed(steps):
        if step.condition is None:
            blocks.append([])
        elif step.leaf is None:
            inner = blocks.pop()
            blocks[-1] += inner
        blocks[-1].append(step)
        if len(blocks[-1]) > _LONGEST_FUNCTION and step is not steps[0]:
            parts.append(
                [each._replace(depth=each.depth - step.depth) for each in blocks[-1][::-1]]
            )
            blocks[-1] = [Step(step.depth, None, None, part=len(parts))]
    return [blocks[0][::-1], *parts]


class _JavaScriptPrinter(FunctionPrinter):
    LANGUAGE = "JavaScript"
    RESERVED = frozenset([*_KEYWORDS.split(), *_IN_USE.split()])
    AND, OR, TRUE, FALSE = "&&", "||", "true", "false"

    def __init__(self, model: Model, options: EmitOptions) -> None:
        super().__init__(model, options)
        # The name of each set that is too long to spell out, by its members.
        self.sets: dict[str, str] = {}
        whole = [result for result in self.results.values() if type(result) is int]
        self.big_integers = any(abs(result) >= MAX_EXACT for result in whole)

    def type_name(self, result: Result) -> str:
        if isinstance(result, dict):
            return "Record<string, number>"
        return "bigint" if self.big_integers and result is not None else _TYPE_NAMES[type(result)]

    def variable(self, words: list[str]) -> str:
        return words[0] + "".join(word.capitalize() for word in words[1:])

    def literal(self, value: Result) -> str:
        if isinstance(value, str):
            return _string(value)
        if isinstance(value, dict):
            pairs = [f"{_key(key)}: {self.literal(share)}" for key, share in value.items()]
            return f"{{ {', '.join(pairs)} }}"
        if isinstance(value, float):
            return repr(value).removesuffix(".0")
        return json.dumps(value) + ("n" if self.big_integers and value is not None else "")

    def negated(self, comparison: str) -> str:
        return f"!({comparison})"

    def is_missing(self, feature: Feature, missing: bool) -> Term:
        name = self.columns[feature.name].variable
        if feature.kind == "number":
            return f"{'' if missing else '!'}Number.isNaN({name})", ""
        return f"{name} {'===' if missing else '!=='} null", ""

    def compare(self, feature: Feature, comparison: Comparison) -> Term:
        name = self.columns[feature.name].variable
        if isinstance(comparison, Bound):
            return f"{name} {comparison.operator} {self.value(feature, comparison.value)}", ""
        members = [self.value(feature, value) for value in comparison.values]
        inside = comparison.operator == "in"
        if len(members) <= _MOST_MEMBERS_TO_SPELL_OUT:
            equalities = [(f"{name} {'===' if inside else '!=='} {one}", "") for one in members]
            return self.join(self.OR if inside else self.AND, equalities)
        constant = self.sets.setdefault(", ".join(members), f"{name.upper()}_{len(self.sets) + 1}")
        return f"{'' if inside else '!'}{constant}.has({name})", ""


def _string(text: str) -> str:
    """Safe inside a <script> element too."""
    quoted = _TAG_START.sub(r"\\u003c", json.dumps(text, ensure_ascii=False))
    if quoted.isprintable():
        return quoted
    return "".join(
        letter if letter.isprintable() else json.dumps(letter)[1:-1] for letter in quoted
    )


def _key(label: Answer) -> str:
    if label == "__proto__":
        return '["__proto__"]'  # Without brackets, it would set the object's prototype.
    return _string(property_name(label))


def property_name(label: Answer) -> str:
    """The key that a label has among the probabilities."""
    return label if isinstance(label, str) else json.dumps(label).removesuffix(".0")


def _member(key: str) -> str:
    """What follows `row` to read a column, given its name as a literal."""
    return f".{key[1:-1]}" if PLAIN_NAME.fullmatch(key[1:-1]) else f"[{key}]"
