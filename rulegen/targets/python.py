"""Python: a typed module that imports only the standard library."""

import keyword
import pickle
import re
import sys
import tempfile
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path

from rulegen.ir.comparisons import Bound, Comparison
from rulegen.ir.conditions import count_tests, negate
from rulegen.ir.evaluate import Row
from rulegen.ir.model import Model
from rulegen.ir.outputs import is_linked
from rulegen.ir.schema import Feature
from rulegen.ir.tree import Answer
from rulegen.options import EmitOptions
from rulegen.rules.projection import Result
from rulegen.syntax.header import header_lines
from rulegen.syntax.printer import Term
from rulegen.syntax.wording import printable
from rulegen.targets.child_process import run_driver
from rulegen.targets.emit_options import recorded
from rulegen.targets.function_sums import SumWriter
from rulegen.targets.functions import FunctionPrinter, Statement
from rulegen.targets.lowering import Step, lower
from rulegen.targets.sums import Arithmetic, call
from rulegen.targets.targets import Target
from rulegen.targets.templates import render

# What the template's own code refers to, and a name that linters take for the digit 1.
_IN_USE = """row type float str bool dict int isinstance isnan inf nan date datetime timedelta l
Any Mapping Decimal Real TypeError ValueError object repr
_number _ranked _text _trimmed _boolean _date _anything _nullable _truth _missing"""

# Rough sizes, in words of bytecode.
_LONGEST_SHORT_JUMP, _READ_SIZE, _TEST_SIZE, _RETURN_SIZE = 255, 45, 7, 2
# Up to this many steps, people may read the code, and that counts for more than the last of speed.
_READABLE = 100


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
_STATEMENT = re.compile(r"( *)((?:el)?if .*:|return .*|\w+ = .*|def .*:)")
_TOKEN = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[(){}]| and | or """)
# Black takes a millisecond or more for each line that it has to wrap.
_MOST_LINES_TO_WRAP = 100


def emit_python(model: Model, options: EmitOptions) -> str:
    script = _PythonPrinter(model, options)
    header = header_lines(model, recorded(options, "output", "name", "rename"))
    text = render(
        "python/module.py.j2",
        options["templates"],
        header=[re.sub('"(?="")', '" ', line) for line in header],
        **(_sum_body(script) if model.is_additive else _tree_body(script)),
        **script.context(),
    )
    return _formatted(text)


def _tree_body(script: FunctionPrinter) -> dict[str, object]:
    steps = lower(script.model, script.options["flat"])
    statements = script.statements(steps)
    under_else = _long_blocks(steps, statements) if len(steps) > _READABLE else set()
    for position in under_else:
        _, condition, _, present, _ = steps[position]
        assert condition is not None
        opposite, _ = script.condition(negate(condition), present)
        statements[position] = statements[position]._replace(condition=opposite)
    spells_out_truth = any(
        {one.answer, other.answer} == {"True", "False"} and one.condition and not other.condition
        for one, other in pairwise(statements)
    )
    return {
        "statements": statements,
        "under_else": under_else,
        "spells_out_truth": spells_out_truth,
    }


def _sum_body(script: FunctionPrinter) -> dict[str, object]:
    model, output = script.model, script.options["output"]
    uses_exp = is_linked(model, output) and model.link != "identity"
    if model.link == "calibrated" and output in ("label", "probabilities"):
        uses_exp = any(each.logistic or not each.knots for each in model.calibrators)
    paragraphs = SumWriter(script).paragraphs()
    branches = [branch for paragraph in paragraphs for branch in paragraph]
    # Linters would merge a card's lines that have equal points.
    has_twins = any(
        other.keyword == "elif" and (one.depth, one.actions) == (other.depth, other.actions)
        for one, other in pairwise(branches)
    )
    return {
        "paragraphs": paragraphs,
        "has_twins": has_twins,
        "uses_exp": uses_exp,
        "uses_log": uses_exp and any(each.least_odds for each in model.calibrators),
        "under_else": (),
        "spells_out_truth": output == "label" and any(type(x) is bool for x in model.classes),
    }


def _formatted(module: str) -> str:
    """Black wraps the long statements. If there are many, it is told to leave the code alone."""
    preamble, start, code = module.partition("\n\n\ndef ")
    lines = (start + code).split("\n")
    # A character outside ASCII may be two columns wide.
    widths = (2 * len(line) - len(line.encode("ascii", "ignore")) for line in lines)
    long = {line for line, width in zip(lines, widths) if width > _WIDTH}
    if len(long) > _MOST_LINES_TO_WRAP:
        return f"{preamble}\n\n\n# fmt: off\ndef {code}"
    wrapped = {line: _wrapped(line) for line in long}
    return preamble + "\n".join([wrapped.get(line, line) for line in lines])


def _wrapped(line: str) -> str:
    if not (found := _STATEMENT.fullmatch(line)):
        return line
    indent, statement = found.groups()
    if lines := _one_test_a_line(statement, _WIDTH - len(indent)):
        return "\n".join(indent + piece for piece in lines)
    import black

    body = "\n    pass" if statement.endswith(":") else ""
    before = "if x:\n    pass\n" if statement.startswith("elif ") else ""
    mode = black.Mode(line_length=_WIDTH - len(indent))
    text = black.format_str(before + statement + body, mode=mode).removeprefix(before)
    return "\n".join(indent + piece for piece in text.removesuffix(f"{body}\n").split("\n"))


def _one_test_a_line(statement: str, width: int) -> list[str] | None:
    """The usual long line, an `if` with several tests, as black wraps it. Black is slow to load."""
    keyword, _, condition = statement.removesuffix(":").partition(" ")
    if keyword not in ("if", "elif") or not condition.isascii():
        return None
    starts, depth = [0], 0
    for token in _TOKEN.finditer(condition):
        depth += (token[0] in "({") - (token[0] in ")}")
        if depth == 0 and token[0] in (" and ", " or "):
            starts.append(token.start() + 1)
    # Black may break a pair of tests at a bracket that starts or ends it.
    if len(starts) < 3 and (len(starts) < 2 or condition[0] == "(" or condition[-1] in ")}"):
        return None
    tests = [condition[start:stop].rstrip() for start, stop in pairwise([*starts, None])]
    for lines in ([condition], tests):
        if max(map(len, lines)) + 4 <= width:
            return [f"{keyword} (", *(f"    {line}" for line in lines), "):"]
    return None


def _long_blocks(steps: Sequence[Step], statements: Sequence[Statement]) -> set[int]:
    """The positions of the steps whose blocks take a long jump to pass, and so go under `else`.

    CPython 3.11 speeds up a comparison only if the jump after it is short.
    """
    long, opened, size = set(), [], 0
    for position, (step, statement) in enumerate(zip(steps, statements)):
        tests = 0 if step.condition is None else count_tests(step.condition)
        size += _READ_SIZE * len(statement.reads) + _TEST_SIZE * tests + _RETURN_SIZE
        if step.leaf is None:
            opened.append((position, size))
        elif step.condition is None and opened:
            opening, start = opened.pop()
            if size - start > _LONGEST_SHORT_JUMP:
                long.add(opening)
    return long


class _PythonPrinter(FunctionPrinter):
    LANGUAGE = "Python"
    RESERVED = frozenset([*keyword.kwlist, *_IN_USE.split()])
    MATHS, EQUALS = frozenset(["exp", "log", "max", "min"]), "=="
    AND, OR, TRUE, FALSE = "and", "or", "True", "False"

    def type_name(self, result: Result) -> str:
        if isinstance(result, dict):
            return f"dict[{', '.join(map(self.type_name, next(iter(result.items()))))}]"
        return "None" if result is None else type(result).__name__

    def variable(self, words: list[str]) -> str:
        return "_".join(words)

    def literal(self, value: Result) -> str:
        if isinstance(value, str):
            return _string(value)
        if isinstance(value, dict):
            return self.mapping((key, self.literal(share)) for key, share in value.items())
        # Whole thresholds keep their ".0": CPython compares two floats faster than a mixed pair.
        return repr(value).replace("e+", "e")

    def mapping(self, pairs: Iterable[tuple[Answer, str]]) -> str:
        return "{" + ", ".join(f"{self.literal(key)}: {value}" for key, value in pairs) + "}"

    def declare(self, variable: str, value: str) -> str:
        return f"{variable} = {value}"

    def arithmetic(self) -> Arithmetic:
        return Arithmetic(lambda x: self.literal(float(x)), "exp", "log", call("max"), call("min"))

    def negated(self, comparison: str) -> str:
        return f"not {comparison}"

    def is_missing(self, feature: Feature, missing: bool) -> Term:
        name = self.columns[feature.name].variable
        if feature.kind != "number":
            return f"{name} is None" if missing else f"{name} is not None", ""
        return f"isnan({name})" if missing else f"not isnan({name})", ""

    def compare(self, feature: Feature, comparison: Comparison) -> Term:
        name = self.columns[feature.name].variable
        if isinstance(comparison, Bound):
            return f"{name} {comparison.operator} {self.value(feature, comparison.value)}", ""
        members = [self.value(feature, value) for value in comparison.values]
        if len(members) > 1:
            return f"{name} {comparison.operator} {{{', '.join(members)}}}", ""
        equals = "is" if feature.kind == "boolean" else "=="
        return f"{name} {equals if comparison.operator == 'in' else '!='} {members[0]}", ""

    def all_hold(self, feature: Feature, parts: list[Comparison]) -> Term:
        match parts:
            case [Bound(operator, low), Bound() as high, *holes]:
                below, _ = self.compare(feature, high)
                between = f"{self.value(feature, low)} {operator.replace('>', '<')} {below}"
                others = [self.compare(feature, hole) for hole in holes]
                return self.join(self.AND, [(between, ""), *others])
        return super().all_hold(feature, parts)


def _string(text: str) -> str:
    """In the quotes that black would choose."""
    quote = "'" if text.count('"') > text.count("'") else '"'
    escaped = text.replace("\\", "\\\\").replace(quote, f"\\{quote}")
    return f"{quote}{printable(escaped)}{quote}"


def run_python(module: Path, name: str, rows: Sequence[Row]) -> list[object]:
    # Isolated and without site-packages, so that the module has the standard library alone.
    command = [sys.executable, "-I", "-S", "-B", "-c", _PYTHON_DRIVER, str(module)]
    with tempfile.TemporaryDirectory() as folder:
        return run_driver([*command, name], pickle.dumps(rows), Path(folder))


TARGET = Target("python", "Python", {".py": {}}, emit_python, run_python, "Python")
