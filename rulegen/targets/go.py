"""Go: one file as gofmt leaves it, for Go 1.18 or later."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from rulegen.errors import RulegenError, option
from rulegen.ir.expr import TEXT_FUNCTIONS, Type
from rulegen.lower.plan import Plan
from rulegen.options import EmitOptions
from rulegen.targets.c_family import literals, octal
from rulegen.targets.compiled import Toolchain
from rulegen.targets.identifiers import PLAIN_NAME
from rulegen.targets.language import Language, Maybe, Typing, camel_case
from rulegen.targets.targets import Target
from rulegen.targets.typed import emit_typed, typed_keys

_KEYWORDS = """break case chan const continue default defer else fallthrough for func go goto if
import interface map package range return select struct switch type var _"""
_IN_USE = "row state bins struck strike addTrees math nil true false bool string int int64 float64"
_PACKAGE = re.compile(r"^package (\w+)", re.MULTILINE)
# What encoding/json takes as a key in a tag.
_JSON_KEY = re.compile(r"(?!-$)[\w !#$%&()*+./:;<=>?@\[\]^{|}~-]+", re.ASCII)
_ZEROS = {"text": '""', "boolean": "false"}


def emit_go(plan: Plan, options: EmitOptions) -> str:
    """The `name` is that of the function, after any package. It is exported."""
    package, _, name = options["name"].rpartition(".")
    if not (_is_name(package or "rules") and name[:1].isalpha()):
        raise RulegenError(f"Give Go a {option('name')} such as decide or credit.decide.")
    own, public = name[0].lower() + name[1:], name[0].upper() + name[1:]
    language = GO.named(own)._replace(mapping=f"{public}Result{{{{{{}}}}}}")
    names = {"package": package or "rules", "own": own, "public": public}
    return emit_typed(
        plan, language, options, "go/file.go.j2", aligned=_aligned, tagged=_tagged, **names
    )


def _is_name(name: str) -> bool:
    return bool(PLAIN_NAME.fullmatch(name)) and name not in _KEYWORDS.split()


def _name_at(path: Path, name: str) -> str:
    """The package is that of the other files in the folder, or else is named after this one."""
    others = (x for x in sorted(path.parent.glob("*.go")) if x.is_file() and x != path)
    texts = (x.read_text("utf-8", "replace") for x in others if not x.stem.endswith("_test"))
    found = Counter(name for text in texts for name in _PACKAGE.findall(text)[:1])
    package = max(found, key=found.__getitem__, default=re.sub(r"[\W_]", "", path.stem.lower()))
    return (
        name if "." in name or package == "rules" or not _is_name(package) else f"{package}.{name}"
    )


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """The lines of a struct, in columns."""
    widths = [max(map(len, column)) for column in zip(*rows)]
    return [" ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _tagged(fields: Sequence[tuple[str, str, str]]) -> list[tuple[str, str, str]]:
    return [(name, type, _tag(column)) for name, type, column in fields]


def _tag(column: str) -> str:
    if _JSON_KEY.fullmatch(column):
        return f'`json:"{column}"`'
    return _literal(f"column:{_literal(column)}")


def _pointer(type: Type, name: str) -> Maybe:
    return Maybe(f"*{name}", f"$Some[{name}]({{}})", "nil")


def _comma_ok(type: Type, name: str) -> Maybe:
    return Maybe(f"({name}, bool)", "{}, true", f"{_ZEROS.get(type, 0)}, false")


_literal = literals(
    lambda letter: letter if letter.isprintable() else octal(letter),
    {
        "inf": "math.Inf(1)",
        "-inf": "math.Inf(-1)",
        "nan": "math.NaN()",
        "-0.0": "math.Copysign(0, -1)",
    },
)

GO = Language(
    title="Go",
    reserved=frozenset([*_KEYWORDS.split(), *_IN_USE.split()]),
    helpers=frozenset(),
    variable=camel_case,
    types={"float": "float64", "integer": "int", "text": "string", "boolean": "bool"},
    literal=_literal,
    cell="row.{}".format,
    readers={
        "number": "$Number({cell})",
        "ranked": "$Number({cell})",
        "date": "$Seconds({cell})",
        "text": "{cell}",
        "boolean": "{cell}",
    },
    reads={"": ("{variable} := {read}",)},
    and_="&&",
    or_="||",
    negated="!({})",
    is_missing={"number": ("math.IsNaN({})", "!math.IsNaN({})"), "": ("{} == nil", "{} != nil")},
    equals={"number": ("{} == {}", "{} != {}"), "": ("$Is({}, {})", "!$Is({}, {})")},
    most_equalities=4,
    member={
        "number": ("{constant}[{name}] > 0", "{constant}[{name}] == 0"),
        "text": ("$Has({constant}, {name})", "!$Has({constant}, {name})"),
    },
    chains_comparisons=False,
    calls={
        "=": "{} == {}",
        "/": "$Divide({}, {})",
        "ieee_divide": "{} / {}",
        "float": "float64({})",
        "rounded": "float64({})",
        "least": "math.Min({})",
        "greatest": "math.Max({})",
        "is_null": "$Some({})",
        "not_like": "$Not($Like({}, {}))",
        "add_trees": "state.addTrees({})",
        **{name: f"math.{name.capitalize()}({{}})" for name in ("exp", "log", "abs")},
        **{
            name: camel_case(["$", *name.split("_")]) + "({})"
            for name in (*TEXT_FUNCTIONS, "like", "least_integer", "greatest_integer")
        },
    },
    unless_null="$Ranked({}, {})",
    mapping="",
    entry="{}: {}",
    key=str,
    indent="\t",
    # It would be taken for a build constraint.
    comment=lambda text: "// " + text.replace("+build", "+ build"),
    end="",
    let="{name} := {value}",
    let_optional="var {name} {type} = {value}",
    if_="if {}",
    else_if="else if {}",
    opens=" {",
    closes="}",
    tight_arithmetic=True,
    constant="$List{number}",
    longest_function=1000,
    delegate="$Part{number}({arguments})",
    word_bits=64,
    strike="state.strike()",
    set_bin="state.bins[{}] = {}",
    bins={
        "number": "{first} + $Bin({constant}, {name})",
        "text": "{first} + $Place({constant}, {name})",
    },
    typing=Typing(
        field=lambda words: camel_case(["", *words]),
        columns={
            "number": "*float64",
            "ranked": "*float64",
            "text": "*string",
            "boolean": "*bool",
            "date": "*time.Time",
        },
        is_null="{} == nil",
        optional=_pointer,
        no_answer=_comma_ok,
        wide_integer=("int64", "{}"),
        state="state.{}",
    ),
    prefix="$",
)

TOOLCHAIN = Toolchain(
    GO,
    driver="go/driver.go.j2",
    place=lambda number, name, text: (f"file{number}.go", _PACKAGE.sub("package main", text, 1)),
    build=lambda files: ["go", "build", "-o", "driver", *files],
    run=["./driver"],
    needs="Go",
)
TARGET = Target("go", "Go", {".go": {}}, emit_go, TOOLCHAIN.call, "Go", typed_keys, _name_at)
