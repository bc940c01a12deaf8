"""Refuse to write over a file that may hold more than rules, or that the command reads."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from importlib.resources import files
from pathlib import Path

from rulegen.errors import RulegenError
from rulegen.files import PathLike
from rulegen.frontends.source import excerpt
from rulegen.ir.serialize import is_model_file
from rulegen.syntax.header import checksum_holds, read_options
from rulegen.targets.targets import target_of

_TEXT_OR_COMMENT = re.compile(
    r"""(?s:/\*.*?\*/|"{3}.*?"{3})|(?://|\#).*|(["'])(?:\\.|(?!\1).)*\1"""
)
_CALLED_OR_EXPORTED = re.compile(r"(?<![\w$.])[a-zA-Z_$][\w$.]*(?=\()|export const [\w$]+")
# What version 0.2.0 called, apart from its helpers and the methods of its sets.
_CALLED_BEFORE = re.compile(
    r"(?:Math|Number)\.\w+|[\w$]+\.has|type|exp|max|min|abs"
    r"|_?(?:lower|upper|strip|trim|simpleLower|simpleUpper)(?:Text)?"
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
    """Refuse unless the file is known to hold nothing but rules, and what the replacement repeats.

    Its checksum shows that, in any language. Failing that, an importer must account for all of it.
    With no replacement yet, a file that rulegen generated passes. It is checked again later.
    """
    target = Path(os.path.realpath(path))
    if not target.is_file():
        return
    try:
        text = target.read_bytes().decode("utf-8-sig", errors="replace")
    except OSError as error:
        raise RulegenError(
            f"Cannot see what {path} holds: {error.strerror}. Name another file."
        ) from None
    if not text.strip() or text == replacement or is_model_file(text) or checksum_holds(text):
        return
    if replacement is None and read_options(text) is not None:
        return
    other_code = _OTHER_CODE.get(_language_of(target) or _language_of(Path(path)), _all_of_it)
    lost = [*other_code(text)]
    # A user's own templates put the same code around the rules each time.
    kept = {*other_code(replacement)} if lost and replacement else set()
    for code in lost:
        if code not in kept:
            cause = f"it holds more than rules, and {excerpt(code)} would be lost"
            if code == text and checksum_holds(text) is False:
                cause = "it was edited after rulegen wrote it, and may hold more than rules"
            raise RulegenError(
                f"Cannot write {path}: {cause}. Write to another file and copy the rules across, "
                "or delete this one first."
            )


def _language_of(path: Path) -> str:
    with suppress(RulegenError):
        return target.name if (target := target_of(path)) else ""
    return "python" if path.suffix.lower() == ".txt" else ""


def _all_of_it(text: str) -> Iterator[str]:
    yield text


def _other_python(text: str) -> Iterator[str]:
    from rulegen.frontends.python.importer import read
    from rulegen.frontends.python.parser import PythonSource
    from rulegen.frontends.python.surroundings import code_beside_rules

    options = read_options(text)
    try:
        source = PythonSource(text)
        rules = source.function((options or {}).get("name"))
    except RulegenError:
        yield text
        return
    yield from code_beside_rules(source, rules)
    try:
        read(text, "", {})
    except RulegenError:
        yield from _unknown_calls(text, "python") if "scoring" in (options or ()) else [text]


def _other_sql(text: str) -> Iterator[str]:
    from rulegen.frontends.sql.surroundings import code_beside_rules

    return code_beside_rules(text)


def _unknown_calls(text: str, language: str) -> Iterator[str]:
    """For files of version 0.2.0 that no importer reads, since it wrote no checksum."""
    if (options := read_options(text)) is None or checksum_holds(text) is False:
        yield text
        return
    templates = files("rulegen.templates").joinpath(language).iterdir()
    known = {x for each in templates for x in _CALLED_OR_EXPORTED.findall(each.read_text("utf-8"))}
    own = re.compile(rf"{re.escape(str(options.get('name', 'decide')))}(?:_\d+)?")
    for name in _CALLED_OR_EXPORTED.findall(_TEXT_OR_COMMENT.sub("", text)):
        if not (name in known or own.fullmatch(name) or _CALLED_BEFORE.fullmatch(name)):
            yield name


_OTHER_CODE: dict[str, Callable[[str], Iterator[str]]] = {
    "python": _other_python,
    "sql": _other_sql,
    "javascript": lambda text: _unknown_calls(text, "javascript"),
}
