"""Java: one final class, for Java 8 or later."""

import re
from collections.abc import Sequence
from itertools import chain, count
from pathlib import Path

from rulegen.errors import RulegenError, option
from rulegen.ir.expr import TEXT_FUNCTIONS, Type
from rulegen.ir.tree import Answer
from rulegen.lower.plan import Plan
from rulegen.options import EmitOptions
from rulegen.targets.c_family import literals, octal
from rulegen.targets.compiled import Toolchain
from rulegen.targets.identifiers import PLAIN_NAME
from rulegen.targets.language import Language, Maybe, Typing, camel_case
from rulegen.targets.targets import Target
from rulegen.targets.typed import emit_typed, typed_keys

_KEYWORDS = """abstract assert boolean break byte case catch char class const continue default do
double else enum extends false final finally float for goto if implements import instanceof int
interface long native new null package private protected public return short static strictfp super
switch synchronized this throw throws transient true try var void volatile while yield _"""
_CLASSES = """Row Result State Arrays Boolean Character Double HashMap Instant Integer Long Map
Math Object Objects Optional String StringBuilder java record sealed permits"""
_BOXES = {"int": "Integer", "String": "String"}
# A class holds no string of over 65,535 bytes, and a letter may take six.
_LINE, _LINES_A_STRING = 90, 100


def emit_java(plan: Plan, options: EmitOptions) -> str:
    """The `name` is that of the method, after any package and class."""
    package, owner = _package_and_class(options["name"])
    for part in (*package, owner):
        is_taken = part in _KEYWORDS.split() or re.fullmatch(r"Part\d+", part)
        if not PLAIN_NAME.fullmatch(part) or is_taken or owner in _CLASSES.split():
            raise RulegenError(
                f"A Java class is named after its file, and {'.'.join([*package, owner])!r} cannot "
                "be one's name. Use a name such as CreditRules.java."
            )
    names = {"package": ".".join(package), "owner": owner}
    return emit_typed(plan, JAVA, options, "java/class.java.j2", packed=_packed, **names)


def _package_and_class(name: str) -> tuple[list[str], str]:
    *package, owner = name.split(".")[:-1] or ["Rules"]
    return package, owner


def _name_at(path: Path, name: str) -> str:
    """The class is named after the file, and is in the package that Maven's layout implies."""
    if "." in name:
        if _package_and_class(name)[1] != path.stem:
            raise RulegenError(f"Java needs the class in {option('name', name)} to be {path.stem}.")
        return name
    source = re.search(r".*/src/\w+/java/(.+)/", path.absolute().as_posix())
    # A dot in the file's name is refused later, as any other sign is.
    parts = [*(source[1].split("/") if source else ()), path.stem.replace(".", "-")]
    return name if parts == ["Rules"] else ".".join([*parts, name])


def _escape(letter: str) -> str:
    """In ASCII, since javac reads a file in the machine's own encoding."""
    if letter.isascii():
        return letter if letter.isprintable() else octal(letter)
    units = letter.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    return "".join(f"\\u{unit}" for unit in units)


def _comment(text: str) -> str:
    """Java obeys `\\u` even in a comment, unless the backslash is doubled."""
    return "// " + "".join(x if x.isascii() else _escape(x) for x in text.replace("\\", "\\\\"))


def _packed(values: Sequence[Answer]) -> str:
    """Strings that hold a list, with its separator first. An array would count as code."""
    texts = [*map(str, values)]
    used = {*"".join(texts)}
    separator = next(x for x in chain(",;/", map(chr, count(0x100))) if x not in used)
    text = separator.join(["", *texts])
    lines = [_literal(text[at : at + _LINE]) for at in range(0, len(text), _LINE)]
    strings = (lines[at : at + _LINES_A_STRING] for at in range(0, len(lines), _LINES_A_STRING))
    return ",\n        ".join("\n        + ".join(string) for string in strings)


def _boxed(type: Type, name: str) -> Maybe:
    return Maybe(_BOXES.get(name, name.capitalize()), "{}", "null")


def _optional(type: Type, name: str) -> Maybe:
    return Maybe(f"Optional<{_boxed(type, name).type}>", "Optional.of({})", "Optional.empty()")


_literal = literals(
    _escape,
    {"inf": "Double.POSITIVE_INFINITY", "-inf": "Double.NEGATIVE_INFINITY", "nan": "Double.NaN"},
)

JAVA = Language(
    title="Java",
    reserved=frozenset([*_KEYWORDS.split(), "row", "state", "bins", "struck", "java"]),
    helpers=frozenset(),
    variable=camel_case,
    types={"float": "double", "integer": "int", "text": "String", "boolean": "boolean"},
    literal=_literal,
    cell="row.{}".format,
    readers={
        "number": "number({cell})",
        "ranked": "number({cell})",
        "date": "seconds({cell})",
        "text": "{cell}",
        "boolean": "{cell}",
    },
    reads={
        "number": ("double {variable} = {read};",),
        "text": ("String {variable} = {read};",),
        "boolean": ("Boolean {variable} = {read};",),
    },
    and_="&&",
    or_="||",
    negated="!({})",
    is_missing={
        "number": ("Double.isNaN({})", "!Double.isNaN({})"),
        "": ("{} == null", "{} != null"),
    },
    equals={
        "number": ("{} == {}", "{} != {}"),
        "text": ("{1}.equals({0})", "!{1}.equals({0})"),
        "boolean": ("Objects.equals({}, {})", "!Objects.equals({}, {})"),
    },
    most_equalities=4,
    member={
        "number": ("has({constant}, {name})", "!has({constant}, {name})"),
        "text": ("{constant}.containsKey({name})", "!{constant}.containsKey({name})"),
    },
    chains_comparisons=False,
    calls={
        "=": "{} == {}",
        "/": "divide({}, {})",
        "ieee_divide": "{} / {}",
        "is_null": "{}",
        "like": "like({}, {})",
        "not_like": "not(like({}, {}))",
        "add_trees": "addTrees(state, {})",
        **{name: f"Math.{name}({{}})" for name in ("exp", "log", "abs")},
        **dict.fromkeys(["least", "least_integer"], "Math.min({})"),
        **dict.fromkeys(["greatest", "greatest_integer"], "Math.max({})"),
        **{name: f"{camel_case(name.split('_'))}({{}})" for name in TEXT_FUNCTIONS},
    },
    unless_null="ranked({}, {})",
    mapping="new Result({})",
    entry="{1}",
    key=str,
    indent="    ",
    comment=_comment,
    end=";",
    let="{type} {name} = {value}",
    let_optional="{type} {name} = {value}",
    if_="if ({})",
    else_if="else if ({})",
    opens=" {",
    closes="}",
    bare_statements=True,
    # HotSpot compiles no method of over 8,000 bytes.
    longest_function=150,
    delegate="Part{group}.{name}{number}({arguments})",
    word_bits=64,
    strike="strike(state)",
    set_bin="state.bins[{}] = {}",
    bins=dict.fromkeys(["number", "text"], "{first} + bin({constant}, {name})"),
    typing=Typing(
        field=camel_case,
        columns={
            "number": "Double",
            "ranked": "Double",
            "text": "String",
            "boolean": "Boolean",
            "date": "Instant",
        },
        is_null="{} == null",
        optional=_boxed,
        no_answer=_optional,
        wide_integer=("long", "{}L"),
        state="state.{}",
        most_terms=3000,
    ),
)

TOOLCHAIN = Toolchain(
    JAVA,
    driver="java/driver.java.j2",
    # Each file has a package of its own, so that their classes may have one name.
    place=lambda number, name, text: (
        f"file{number}/{_package_and_class(name)[1]}.java",
        f"package file{number}; " + re.sub(r"(?m)^package [\w.]+;", "", text, count=1),
    ),
    build=lambda files: [
        "javac",
        "-J-XX:TieredStopAtLevel=1",
        "-encoding",
        "UTF-8",
        "-d",
        ".",
        *files,
    ],
    run=["java", "-XX:TieredStopAtLevel=1", "-cp", ".", "Driver"],
    needs="a JDK",
)
TARGET = Target(
    "java", "Java", {".java": {}}, emit_java, TOOLCHAIN.call, "Java", typed_keys, _name_at
)
