"""Python: a typed module that imports only the standard library."""

import keyword
import pickle
import re
import sys
import tempfile
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from rulegen.ir.expr import TEXT_FUNCTIONS
from rulegen.ir.reference import Row
from rulegen.ir.tree import Answer
from rulegen.lower.plan import Plan
from rulegen.lower.program import If, statements_in
from rulegen.options import EmitOptions
from rulegen.syntax.header import header_lines
from rulegen.syntax.wording import printable
from rulegen.targets.child_process import run_driver
from rulegen.targets.emit_options import recorded
from rulegen.targets.language import Language
from rulegen.targets.reads import READERS
from rulegen.targets.statement_printer import StatementPrinter, result_type
from rulegen.targets.targets import Target
from rulegen.targets.templates import render

# What the template's own code refers to, and a name that linters take for the digit 1.
_IN_USE = """row type float str bool dict int isinstance isnan inf nan date datetime timedelta l
Any Mapping Decimal Real TypeError ValueError object repr
_number _ranked _text _trimmed _boolean _date _anything _nullable _truth _missing"""
_HELPERS = {name: f"_{name}" for name in ("is_null", *TEXT_FUNCTIONS)}
_COMPUTING = "exp log max min abs any map _divide _ieee_divide _like _not _unless_null"
_EXACT_TYPES = {"number": "float", "text": "str", "boolean": "bool", "truth": "bool"}

_PYTHON_DRIVER = """
import json, pickle, runpy, sys

module, name, rows, out = sys.argv[1:]
function = runpy.run_path(module)[name]

def attempt(row):
    try:
        result = function(row)
    except (Exception, SystemExit) as error:
        return f"{type(error).__name__}: {error}"
    return [list(result.items()) if isinstance(result, dict) else result]

with open(rows, "rb") as source:
    text = json.dumps([attempt(row) for row in pickle.load(source)], default=repr)
with open(out, "w") as results:
    results.write(text)
"""

_WIDTH = 88
# Black takes a millisecond or more for each line that it has to wrap.
_MOST_LINES_TO_WRAP = 100


def emit_python(plan: Plan, options: EmitOptions) -> str:
    printer = StatementPrinter(plan, PYTHON, options)
    header = header_lines(plan.model, recorded(options, "output", "name", "rename"))
    returns = result_type(plan, PYTHON, "dict[{}, {}]".format)
    lines = [f"def {options['name']}(row: Mapping[str, Any]) -> {returns}:", *printer.bodies[0]]
    # A character outside ASCII may be two columns wide.
    long = {x for x in lines if 2 * len(x) - len(x.encode("ascii", "ignore")) > _WIDTH}
    is_wrapped = len(long) <= _MOST_LINES_TO_WRAP
    wrapped = {line: _wrapped(line) for line in long if is_wrapped}
    signature, *body = [wrapped.get(line, line) for line in lines]
    chains = (x.arms for x in statements_in(printer.functions[0]) if isinstance(x, If))
    return render(
        "python/module.py.j2",
        options["templates"],
        header=[re.sub('"(?="")', '" ', line) for line in header],
        signature=signature,
        body="\n".join(body),
        is_wrapped=is_wrapped,
        # Linters would shorten `if x: return True`, and merge a card's lines of equal points.
        spells_out_truth=any(column.type == "boolean" for column in plan.columns),
        has_twins=any(a.body == b.body for arms in chains for a, b in pairwise(arms) if b.test),
        **printer.context(),
    )


def _wrapped(line: str) -> str:
    """One statement, or the head of one, as black wraps it."""
    statement = line.lstrip(" ")
    if statement.startswith("#"):
        return line
    import black

    indent = line[: -len(statement)]
    body = "\n    pass" if statement.endswith(":") else ""
    before = "if x:\n    pass\n" if statement.startswith("elif ") else ""
    mode = black.Mode(line_length=_WIDTH - len(indent))
    text = black.format_str(before + statement + body, mode=mode).removeprefix(before)
    return "\n".join(indent + piece for piece in text.removesuffix(f"{body}\n").split("\n"))


def _literal(value: Answer | None) -> str:
    # Whole thresholds keep their ".0": CPython compares two floats faster than a mixed pair.
    return _string(value) if isinstance(value, str) else repr(value).replace("e+", "e")


def _string(text: str) -> str:
    """In the quotes that black would choose."""
    quote = "'" if text.count('"') > text.count("'") else '"'
    escaped = text.replace("\\", "\\\\").replace(quote, f"\\{quote}")
    return f"{quote}{printable(escaped)}{quote}"


PYTHON = Language(
    title="Python",
    reserved=frozenset([*keyword.kwlist, *_IN_USE.split()]),
    helpers=frozenset([*_COMPUTING.split(), *_HELPERS.values()]),
    variable="_".join,
    types={"float": "float", "integer": "int", "text": "str", "boolean": "bool", None: "None"},
    literal=_literal,
    cell="row[{}]".format,
    readers={reader: f"_{reader}({{cell}}, {{key}})" for reader in READERS},
    reads={
        "": ("{variable} = {read}",),
        # A value of the usual type needs no call.
        **{
            reader: (
                f"if type({{variable}} := {{cell}}) is not {usual}:",
                "    {variable} = {reread}",
            )
            for reader, usual in _EXACT_TYPES.items()
        },
    },
    and_="and",
    or_="or",
    negated="not {}",
    is_missing={"number": ("isnan({})", "not isnan({})"), "": ("{} is None", "{} is not None")},
    equals={"boolean": ("{} is {}", "{} is not {}"), "": ("{} == {}", "{} != {}")},
    most_equalities=1,
    member={"": ("{name} in {{{members}}}", "{name} not in {{{members}}}")},
    chains_comparisons=True,
    calls={
        "=": "{} == {}",
        "greatest": "max({})",
        "least": "min({})",
        "/": "_divide({}, {})",
        "ieee_divide": "_ieee_divide({}, {})",
        "like": "_like({}, {})",
        "not_like": "_not(_like({}, {}))",
        **{name: f"{helper}({{}})" for name, helper in _HELPERS.items()},
    },
    unless_null="_unless_null({})",
    mapping="{{{}}}",
    entry="{}: {}",
    key=_literal,
    indent="    ",
    comment="# {}".format,
    end="",
    let="{name} = {value}",
    let_optional="{name}: {type} = {value}",
    if_="if {}",
    else_if="elif {}",
    opens=":",
    empty="pass",
)


def run_python(module: Path, name: str, rows: Sequence[Row]) -> list[object]:
    # Isolated and without site-packages, so that the module has the standard library alone.
    command = [sys.executable, "-I", "-S", "-B", "-c", _PYTHON_DRIVER, str(module)]
    with tempfile.TemporaryDirectory() as folder:
        return run_driver([*command, name], pickle.dumps(rows), Path(folder))


TARGET = Target("python", "Python", {".py": {}}, emit_python, run_python, "Python")
