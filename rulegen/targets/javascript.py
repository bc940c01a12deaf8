"""JavaScript: an ES or CommonJS module, typed by JSDoc."""

import json
import math
import re
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path

from rulegen.errors import RulegenError
from rulegen.ir.comparisons import Bound, Comparison
from rulegen.ir.evaluate import Row
from rulegen.ir.model import Model
from rulegen.ir.schema import Feature
from rulegen.ir.tree import Answer
from rulegen.ir.values import MAX_EXACT
from rulegen.options import EmitOptions
from rulegen.rules.projection import Result
from rulegen.syntax.header import header_lines
from rulegen.syntax.printer import Term
from rulegen.targets.child_process import run_driver
from rulegen.targets.emit_options import recorded
from rulegen.targets.function_sums import SumWriter
from rulegen.targets.functions import PLAIN_NAME, FunctionPrinter
from rulegen.targets.lowering import Step, lower
from rulegen.targets.sums import Arithmetic, call
from rulegen.targets.targets import Target
from rulegen.targets.templates import render

_KEYWORDS = """arguments await break case catch class const continue debugger default delete do else
enum eval export extends false finally for function if implements import in instanceof interface let
new null package private protected public return static super switch this throw true try typeof
undefined var void while with yield"""
_IN_USE = """row module exports require Date Infinity NaN Number Set String TypeError ISO_DATE
readNumber readRanked readText readTrimmed readBoolean readDate readAnything readNullable readTruth
refuse absent Object"""

_LONGEST_FUNCTION = 300
_MOST_MEMBERS_TO_SPELL_OUT = 4
_TAG_START = re.compile("<(?=[/!])")
_TYPE_NAMES = {str: "string", bool: "boolean", int: "number", float: "number", type(None): "null"}


_EXPORTS = re.compile(r"^\s*export\b", re.MULTILINE)
_NODE_DRIVER = """
import { readFileSync, writeFileSync } from "node:fs";
import { pathToFileURL } from "node:url";

const [file, name, rows, out] = process.argv.slice(1);
const loaded = await import(pathToFileURL(file));
const decide = loaded[name] ?? loaded.default?.[name];
if (!decide) throw new Error(`it exports no ${name}`);

function attempt(pairs) {
  const values = pairs.map(([key, value]) => [key, Array.isArray(value) ? Number(value) : value]);
  try {
    const result = decide(Object.fromEntries(values));
    if (result === undefined || Number.isNaN(result)) return `it returned ${result}`;
    if (typeof result === "bigint") return [{ bigint: String(result) }];
    return [result && typeof result === "object" ? Object.entries(result) : result];
  } catch (error) {
    return String(error);
  }
}

writeFileSync(out, JSON.stringify(JSON.parse(readFileSync(rows, "utf8")).map(attempt)));
"""


def emit_javascript(model: Model, options: EmitOptions) -> str:
    script = _JavaScriptPrinter(model, options)
    body: dict[str, object]
    if model.is_additive:
        body = {"paragraphs": SumWriter(script).paragraphs()}
    else:
        steps = lower(script.model, options["flat"])
        parts = [steps] if options["flat"] else _parts(steps)
        body = {"functions": [*map(script.statements, parts)]}
    return render(
        "javascript/module.js.j2",
        options["templates"],
        header=header_lines(model, recorded(options, "output", "name", "module", "rename")),
        module=options["module"],
        sets=script.sets,
        member=_member,
        **body,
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
    MATHS, EQUALS = frozenset(["Math"]), "==="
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
            return self.mapping((key, self.literal(share)) for key, share in value.items())
        if isinstance(value, float):
            return repr(value).removesuffix(".0")
        return json.dumps(value) + ("n" if self.big_integers and value is not None else "")

    def mapping(self, pairs: Iterable[tuple[Answer, str]]) -> str:
        return "{ " + ", ".join(f"{_key(key)}: {value}" for key, value in pairs) + " }"

    def declare(self, variable: str, value: str) -> str:
        return f"let {variable} = {value}"

    def arithmetic(self) -> Arithmetic:
        functions = "Math.exp", "Math.log", call("Math.max"), call("Math.min")
        return Arithmetic(lambda number: self.literal(float(number)), *functions)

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


def run_javascript(module: Path, name: str, rows: Sequence[Row]) -> list[object]:
    if (node := shutil.which("node")) is None:
        raise RulegenError(f"Cannot run {module}: node is not on the PATH. Install Node.js.")
    encoded = json.dumps([[(key, _as_json(value)) for key, value in row.items()] for row in rows])
    with tempfile.TemporaryDirectory() as folder:
        # Node decides what a .js file is by a package.json that may lie only where it is deployed.
        guessed = ".mjs" if _EXPORTS.search(module.read_text("utf-8-sig")) else ".cjs"
        copy = Path(folder, f"rules{module.suffix.lower().replace('.js', guessed)}")
        shutil.copyfile(module, copy)
        command = [node, "--input-type=module", "-e", _NODE_DRIVER, str(copy)]
        return run_driver([*command, name], encoded.encode(), Path(folder))


def _as_json(value: object) -> object:
    if isinstance(value, float) and not math.isfinite(value):
        return [json.dumps(value)]
    return value.isoformat() if isinstance(value, datetime) else value


_EXTENSIONS: dict[str, EmitOptions] = {
    ".js": {},
    ".mjs": {"module": "esm"},
    ".cjs": {"module": "commonjs"},
}
TARGET = Target("javascript", "JavaScript", _EXTENSIONS, emit_javascript, run_javascript, "Node")
