"""Long lines of Python, laid out as black lays them out.

Black takes about a millisecond a line, so it sees only the lines whose layout is not plain.
"""

import re
from functools import lru_cache

_WIDTH = 88
_INDENT = "    "

_STATEMENT = re.compile(r"( *)(if .*:|return .*|\w+ = .*|def .*:)")
_STRING = re.compile(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'""")
_INNERMOST_BRACKETS = re.compile(r"[({][^(){}]*[)}]")
_DEFINITIONS = "\n\n\ndef "


def fit_lines(module: str) -> str:
    preamble, start, code = module.partition(_DEFINITIONS)
    lines = (start + code).split("\n")
    return preamble + "\n".join(
        [line if len(line) <= _WIDTH and line.isascii() else _fit(line) for line in lines]
    )


@lru_cache(maxsize=4096)
def _fit(line: str) -> str:
    # No character is more than two columns wide.
    widest = 2 * len(line) - len(line.encode("ascii", "ignore"))
    if widest <= _WIDTH or not (found := _STATEMENT.fullmatch(line)):
        return line
    indent, statement = found.groups()
    width = _WIDTH - len(indent)
    pieces = _plain_layout(statement, width) if line.isascii() else None
    return "\n".join(indent + piece for piece in pieces or _black_layout(statement, width))


def _plain_layout(statement: str, width: int) -> list[str] | None:
    """One part a line, for a dict or a chain of conditions whose parts all fit."""
    room = width - len(_INDENT)
    if statement.startswith("return {"):
        inside = statement.removeprefix("return {").removesuffix("}")
        opening, parts, closing = "return {", [f"{p}," for p in _split(inside, ", ", "")], "}"
    elif statement.startswith("if "):
        inside = statement.removeprefix("if ").removesuffix(":")
        parts = _split(inside, " or ", "or ")
        if len(parts) == 1:
            parts = _split(inside, " and ", "and ")
        # With fewer parts, black may prefer to break at a bracket of one of them.
        if len(parts) < 3 and ("(" in inside or "{" in inside):
            return None
        opening, parts, closing = "if (", [inside] if len(inside) <= room else parts, "):"
    else:
        return None
    if max(map(len, parts)) > room:
        return None
    return [opening, *(_INDENT + part for part in parts), closing]


def _split(text: str, separator: str, prefix: str) -> list[str]:
    """At each separator outside strings and brackets. Parts after the first get the prefix."""
    masked, count = _STRING.sub(_blank, text), 1
    while count:
        masked, count = _INNERMOST_BRACKETS.subn(_blank, masked)
    parts, start = [], 0
    for piece in masked.split(separator):
        parts.append((prefix if start else "") + text[start : start + len(piece)])
        start += len(piece) + len(separator)
    return parts


def _blank(match: re.Match[str]) -> str:
    return "_" * len(match[0])


def _black_layout(statement: str, width: int) -> list[str]:
    import black

    body = f"\n{_INDENT}pass" if statement.endswith(":") else ""
    formatted = black.format_str(statement + body, mode=black.Mode(line_length=width))
    return formatted.removesuffix(f"{body}\n").split("\n")
