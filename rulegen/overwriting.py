"""Refuse to write over a file that holds more than rules, or that the command reads."""

import ast
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rulegen.errors import RulegenError
from rulegen.files import PathLike
from rulegen.frontends.source import LineError, excerpt, split_lines
from rulegen.syntax.dialects import DIALECTS
from rulegen.syntax.header import read_options
from rulegen.targets.javascript import JAVASCRIPT
from rulegen.targets.python import PYTHON
from rulegen.targets.targets import target_of

if TYPE_CHECKING:
    from rulegen.frontends.sql.parser import Tokens


# A file with no sign of code, such as an empty placeholder, has none to lose.
_SIGN_OF_CODE = re.compile(
    r"[=(]|\{[{%]|\b(?:case|select|from|import|export|class|create|alter|drop|grant)\s",
    re.IGNORECASE,
)
_DEFINITION = re.compile(r"^(?:export )?(?:def |function |const |(?=\w+ =))([\w$]+)", re.MULTILINE)
_READERS = {"python": "python/readers.py.j2", "javascript": "javascript/readers.js.j2"}

# The layouts of templates/sql, as patterns over the types of the outermost tokens.
_RESULT = r"(?:CASE |(?:(?!(?:CASE|NESTED|QUERY|SELECT|FROM|WHERE|COMMA|SEMICOLON|ALIAS) )\w+ )+)"
_FORMULA = r"(?:(?!(?:QUERY|SELECT|FROM|WHERE|COMMA|SEMICOLON|ALIAS) )\w+ )+"
_NAME = r"\w+ (?:DOT \w+ )*"
_SELECT = rf"SELECT (?:\w+ DOT )?STAR COMMA {{0}}FROM {_NAME}(?:ALIAS \w+ )?"
_LAYOUTS = {"select": _SELECT, "view": f"CREATE VIEW {_NAME}ALIAS {_SELECT}"}

_JAVASCRIPT_COMMENT = re.compile(r"^\s*(?:/\*.*?\*/|//[^\n]*)", re.DOTALL | re.MULTILINE)
_JAVASCRIPT_FRAME = re.compile(
    r"""[}\])]+;?|["']use strict["'];|module\.exports = \{ [\w$]+ \};|const \w+ = new Set\(\[.*"""
)
_SUM_VARIABLE = r"(?:(?:score|subtotal|points|calibration)(?:_\d+)?|best)"
_JAVASCRIPT_RULE = re.compile(
    r"\s+(?:else )?(?:if \(|return |const [\w$]+ = read|\)|.*[^;]$"
    rf"|(?:let )?{_SUM_VARIABLE} [-+]?= )"
)


def check_not_read(outputs: Sequence[PathLike], inputs: Iterable[PathLike]) -> None:
    """Refuse an output that is one of the inputs, or a file in one that is a folder."""
    for source in inputs:
        for output in outputs:
            # Neither a new output nor an input that is no file can be lost.
            with suppress(OSError):
                read = os.fstat(0) if os.fspath(source) == "-" else os.stat(source)
                target = Path(os.path.realpath(output))
                if any(os.path.samestat(read, each.stat()) for each in (target, *target.parents)):
                    raise RulegenError(
                        f"Cannot write {output}: it is also read, as {source}. Name another file."
                    )


def check_only_rules(path: PathLike, replacement: str | None) -> None:
    """Refuse if the file holds code beside its rules, which the replacement lacks.

    With no replacement yet, a file that rulegen generated passes. It is checked again later.
    """
    target = Path(os.path.realpath(path))
    language = target.is_file() and (_language_of(target) or _language_of(Path(path)))
    if not language:
        return
    try:
        text = target.read_bytes().decode("utf-8-sig", errors="replace")
    except OSError as error:
        raise RulegenError(
            f"Cannot see what {path} holds: {error.strerror}. Name another file."
        ) from None
    if text == replacement or (replacement is None and read_options(text) is not None):
        return
    known = {"python": _other_python, "sql": _other_sql, "javascript": _other_javascript}
    other_code = known.get(language, _unless_generated)
    lost = [*other_code(text)] if _SIGN_OF_CODE.search(text) else []
    # A user's own templates put the same code around the rules each time.
    kept = {*other_code(replacement)} if lost and replacement else set()
    for code in lost:
        if code not in kept:
            raise RulegenError(
                f"Cannot write {path}: it holds more than rules, and {excerpt(code)} would be "
                "lost. Write to another file and copy the rules across, or delete this one first."
            )


def _language_of(path: Path) -> str | None:
    with suppress(RulegenError):
        return target.name if (target := target_of(path)) else None
    return "python" if path.suffix.lower() == ".txt" else None


def _unless_generated(text: str) -> Iterator[str]:
    if read_options(text) is None:
        yield text


def _helpers(language: str) -> list[str]:
    """The names that emitted code defines beside the rules."""
    readers = files("rulegen.templates").joinpath(_READERS[language]).read_text("utf-8")
    return [*_DEFINITION.findall(readers), *PYTHON.helpers, *JAVASCRIPT.helpers]


def _other_python(text: str) -> Iterator[str]:
    from rulegen.frontends.python.importer import read
    from rulegen.frontends.python.parser import PythonSource

    options = read_options(text)
    try:
        source = PythonSource(text)
    except RulegenError:
        yield text
        return
    body, rules, used = source.module.body, None, set[str]()
    with suppress(RulegenError):
        if options and "scoring" in options:
            rules = source.function(options.get("name"))
            yield from _other_statements(rules)
        else:
            read(text, "", {})
            rules = source.function((options or {}).get("name"))
    if rules and any(isinstance(node, ast.Assign | ast.AnnAssign) for node in body):
        names = (node for node in ast.walk(source.module) if isinstance(node, ast.Name))
        used = {name.id for name in names if isinstance(name.ctx, ast.Load)}
    helpers = [] if options is None else _helpers("python")
    for node in body:
        match node:
            case ast.Expr(ast.Constant()):
                pass
            case ast.Import() | ast.ImportFrom() if rules or options is not None:
                pass
            case ast.FunctionDef(name):
                if node is not rules and name not in helpers:
                    yield f"def {name}"
            case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)):
                if name not in used and name not in helpers:
                    yield f"{name} = ..."
            case _:
                yield ast.unparse(node)


def _other_statements(function: ast.FunctionDef) -> Iterator[str]:
    """What the function of an additive model holds, beyond what rulegen writes there."""
    calls = {*_helpers("python"), "type", "isnan", "exp", "log", "max", "min"}
    for node in ast.walk(function):
        match node:
            case ast.Assign([target], value) | ast.AugAssign(target, _, value):
                is_read = isinstance(value, ast.Call) and ast.unparse(value.func).startswith("_")
                if not (is_read or re.fullmatch(_SUM_VARIABLE, ast.unparse(target))):
                    yield ast.unparse(node)
            case ast.Call(called) if ast.unparse(called) not in calls:
                yield ast.unparse(node)
            case ast.If() | ast.Return() | ast.Pass() | ast.Expr(ast.Constant()):
                pass
            case ast.stmt() if node is not function:
                yield ast.unparse(node)
    yield from map(ast.unparse, function.decorator_list)


def _other_javascript(text: str) -> Iterator[str]:
    """rulegen has no parser for JavaScript, so this goes by the lines that it writes itself."""
    if (options := read_options(text)) is None:
        yield text
        return
    helpers = _helpers("javascript")
    rules = re.compile(rf"{re.escape(str(options.get('name', 'decide')))}(?:_\d+)?")
    in_rules = False
    for line in filter(str.strip, split_lines(_JAVASCRIPT_COMMENT.sub("", text))):
        if line[0].isspace():
            if in_rules and not _JAVASCRIPT_RULE.match(line):
                yield line
        elif _JAVASCRIPT_FRAME.fullmatch(line):
            in_rules = False
        elif defined := _DEFINITION.match(line):
            in_rules = bool(rules.fullmatch(defined[1]))
            if not in_rules and defined[1] not in helpers:
                yield defined[0]
        else:
            yield line


def _other_sql(text: str) -> Iterator[str]:
    from rulegen.frontends.sql.dbt import count_tags, without_jinja
    from rulegen.frontends.sql.parser import SqlParser

    options = read_options(text)
    named = (options or {}).get("dialect")
    # A file that names no dialect may be in any, whatever is about to be written.
    for dialect in [named] if named in [*DIALECTS] else [None, *DIALECTS]:
        with suppress(LineError):
            tokens = without_jinja(text, SqlParser(dialect))
            break
    else:
        yield text
        return
    outline = "".join(_outline(tokens, generated=options is not None))
    if outline and not re.fullmatch(_layout(options), outline):
        yield " ".join(_around_cases(tokens))
    if count_tags(tokens) != (2 if options and options.get("form") == "dbt" else 0):
        yield "{% ... %}"


def _outline(tokens: "Tokens", generated: bool) -> Iterator[str]:
    """The types of the outermost tokens. Brackets are NESTED or QUERY by what they hold."""
    span = tokens.span() if generated else tokens.span().unbracketed()
    for at, kind in span.outermost():
        inside = [each.name for each in tokens.types[at + 1 : tokens.past[at]]]
        if kind.name == "CASE" or not {"CASE", "SELECT"}.intersection(inside):
            yield f"{kind.name} "
        else:
            # rulegen's own subquery, which names a sum, has two SELECTs.
            own = sum(token.text == "rulegen_named" for token in tokens.all[at : tokens.past[at]])
            yield "QUERY " if inside.count("SELECT") > 2 * own else "NESTED "


def _layout(options: dict[str, Any] | None) -> str:
    """The outline of a bare CASE, or of what rulegen writes with a header's options."""
    if options is None:
        return "CASE (?:SEMICOLON )?"
    form = str(options.get("form"))
    result = _FORMULA if "scoring" in options else _RESULT
    results = rf"{result}ALIAS \w+ "
    if options.get("output") in ("probabilities", "points", "score"):
        results = f"(?:{results}(?:COMMA {results})*|{result})"
    elif form not in _LAYOUTS:
        results = result + ("(?:EQ NUMBER )?" if form == "where" else "")
    return _LAYOUTS.get(form, "{0}").format(results) + "(?:SEMICOLON )?"


def _around_cases(tokens: "Tokens") -> Iterator[str]:
    at = 0
    while at < len(tokens.all):
        is_case = tokens.types[at].name == "CASE"
        yield "CASE ... END" if is_case else tokens.span().cut(at, at + 1).text
        at = tokens.past[at] if is_case else at + 1
