"""JavaScript: an ES or CommonJS module, typed by JSDoc."""

import json
import math
import re
import shutil
import tempfile
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from rulegen.errors import RulegenError
from rulegen.ir.expr import TEXT_FUNCTIONS
from rulegen.ir.reference import Row
from rulegen.ir.tree import Answer
from rulegen.ir.values import MAX_EXACT
from rulegen.lower.plan import Plan
from rulegen.options import EmitOptions
from rulegen.syntax.header import header_lines
from rulegen.targets.child_process import run_driver
from rulegen.targets.emit_options import recorded
from rulegen.targets.identifiers import PLAIN_NAME
from rulegen.targets.language import Language, camel_case
from rulegen.targets.reads import READERS
from rulegen.targets.statement_printer import StatementPrinter, result_type
from rulegen.targets.targets import Target
from rulegen.targets.templates import render

_KEYWORDS = """arguments await break case catch class const continue debugger default delete do else
enum eval export extends false finally for function if implements import in instanceof interface let
new null package private protected public return static super switch this throw true try typeof
undefined var void while with yield"""
_IN_USE = """row module exports require Date Infinity NaN Number Set String TypeError ISO_DATE
readNumber readRanked readText readTrimmed readBoolean readDate readAnything readNullable readTruth
refuse absent Object"""
_HELPERS = {name: f"{name}Text" for name in TEXT_FUNCTIONS} | {
    "simple_lower": "simpleLowerText",
    "simple_upper": "simpleUpperText",
}
_COMPUTING = """Math divide isLike logicalNot unlessNull Map Int32Array Float64Array strikeLeaves
strikeBin addTrees binOf placeOf BINS STRUCK WORDS MASKS STARTS STOPS ROOTS OFFSETS VALUES"""

_TAG_START = re.compile("<(?=[/!])")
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


def emit_javascript(plan: Plan, options: EmitOptions) -> str:
    language, answer = JAVASCRIPT, _literal
    if abs(plan.largest_label) >= MAX_EXACT:
        language = language._replace(types={**language.types, "integer": "bigint"})
        answer = _big_literal
    printer = StatementPrinter(plan, language, options, answer)
    return render(
        "javascript/module.js.j2",
        options["templates"],
        header=header_lines(plan.model, recorded(options, "output", "name", "module", "rename")),
        module=options["module"],
        returns=result_type(plan, language, lambda _, values: f"Record<string, {values}>"),
        bodies=["\n".join(lines) for lines in printer.bodies],
        **printer.context(),
    )


def _literal(value: Answer | None) -> str:
    if isinstance(value, str):
        return _string(value)
    return repr(value).removesuffix(".0") if isinstance(value, float) else json.dumps(value)


def _big_literal(value: Answer | None) -> str:
    return _literal(value) + "n" * (type(value) is int)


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


def _cell(key: str) -> str:
    return f"row.{key[1:-1]}" if PLAIN_NAME.fullmatch(key[1:-1]) else f"row[{key}]"


JAVASCRIPT = Language(
    title="JavaScript",
    reserved=frozenset([*_KEYWORDS.split(), *_IN_USE.split()]),
    helpers=frozenset([*_COMPUTING.split(), *_HELPERS.values()]),
    variable=camel_case,
    types={
        "float": "number",
        "integer": "number",
        "text": "string",
        "boolean": "boolean",
        None: "null",
    },
    literal=_literal,
    cell=_cell,
    readers={reader: f"read{reader.capitalize()}({{cell}}, {{key}})" for reader in READERS},
    reads={"": ("const {variable} = {read};",)},
    and_="&&",
    or_="||",
    negated="!({})",
    is_missing={
        "number": ("Number.isNaN({})", "!Number.isNaN({})"),
        "": ("{} === null", "{} !== null"),
    },
    equals={"": ("{} === {}", "{} !== {}")},
    most_equalities=4,
    member={"": ("{constant}.has({name})", "!{constant}.has({name})")},
    chains_comparisons=False,
    calls={
        "=": "{} === {}",
        "add_trees": "addTrees({})",
        "exp": "Math.exp({})",
        "log": "Math.log({})",
        "greatest": "Math.max({})",
        "least": "Math.min({})",
        "/": "divide({}, {})",
        "ieee_divide": "{} / {}",
        "abs": "Math.abs({})",
        "is_null": "{} === null",
        "like": "isLike({}, {})",
        "not_like": "logicalNot(isLike({}, {}))",
        **{name: f"{helper}({{}})" for name, helper in _HELPERS.items()},
    },
    unless_null="unlessNull({})",
    mapping="{{ {} }}",
    entry="{}: {}",
    key=_key,
    indent="  ",
    comment="// {}".format,
    end=";",
    let="let {name} = {value}",
    let_optional="let {name} = /** @type {{{type}}} */ ({value})",
    if_="if ({})",
    else_if="else if ({})",
    opens=" {",
    closes="}",
    bare_statements=True,
    longest_function=300,
    # A page must download them.
    merges_masks=False,
    strike="strikeLeaves()",
    set_bin="BINS[{}] = {}",
    bins={
        "number": "{first} + binOf({constant}, {name})",
        "text": "{first} + placeOf({constant}, {name})",
    },
)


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
TARGET = Target(
    "javascript",
    "JavaScript",
    _EXTENSIONS,
    emit_javascript,
    run_javascript,
    "Node",
    lambda plan: [*map(property_name, plan.keys)],
)
